"""A Dask collection as a table of known length, read one partition at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._extras import require
from ._typing import Mask, Positions, Table


def is_dask(table: Table) -> bool:
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def delayed(function: Any) -> Any:
    # Not pure, or Dask would hash every argument to name the task.
    return require("dask", "dask").delayed(function, pure=False)


def compute(*tasks: Any) -> tuple:
    """On whichever scheduler is active."""
    return require("dask", "dask").compute(*tasks)


class Partitioned:
    """Making one counts the rows: from the chunks if known, else by reading the index.

    A column of the same frame as the table ``beside`` needs no count of its own.
    """

    def __init__(self, collection: Table, beside: Partitioned | None = None) -> None:
        self._is_frame = not hasattr(collection, "chunks")
        self.index_sums: tuple[int, int] | None = None
        self.lengths: Positions
        self._use(collection)
        self._index_name: Any = (
            _index(collection).__dask_keys__()[0] if self._is_frame else None
        )
        if self._is_frame and beside is not None and beside._index_name == self._index_name:
            self.lengths, self.index_sums = beside.lengths, beside.index_sums
        elif self._is_frame:
            found = compute(*map(delayed(_survey), _partitions(_index(collection))))
            self.lengths = np.array([length for length, _ in found])
            self.index_sums = _join_index_sums(found)
        elif np.isnan(collection.chunks[0]).any():
            self.lengths = np.array(compute(*map(delayed(_length), self.parts)))
        else:
            self.lengths = np.array(collection.chunks[0])
        self.starts = np.append(0, self.lengths.cumsum())

    def _use(self, collection: Table) -> None:
        self.collection, self.parts = collection, _partitions(collection)
        self.name = getattr(collection, "name", None) if self._is_frame else None
        self.__dict__.pop("columns", None)
        if self._is_frame and collection.ndim == 2:
            self.columns = list(collection.columns)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, columns: Any) -> Partitioned:
        return self._like(self.collection[columns])

    @property
    def index(self) -> Partitioned | None:
        return self._like(_index(self.collection)) if self._is_frame else None

    def _like(self, collection: Table) -> Partitioned:
        other = copy.copy(self)
        other._use(collection)
        return other

    def divide(self, positions: Positions | None) -> Iterator[tuple[Any, slice]]:
        """The task of each partition that has some of the ascending ``positions``.

        It gives the partition and a mask of them, or None for all; the slice says which
        of the positions they are.
        """
        ends = self.starts if positions is None else np.searchsorted(positions, self.starts)
        for at, (part, length) in enumerate(
            zip(self.parts, self.lengths.tolist(), strict=True)
        ):
            own, bits = slice(int(ends[at]), int(ends[at + 1])), None
            if positions is not None:
                chosen = np.zeros(length, dtype=bool)
                chosen[positions[own] - self.starts[at]] = True
                bits = np.packbits(chosen)
            if own.stop > own.start:
                yield (part, length, bits), own

    def values(self, positions: Positions | None = None) -> NDArray:
        """One column's values at the ascending ``positions``, on the client."""
        tasks = [delayed(_values)(*piece) for piece, _ in self.divide(positions)]
        return np.concatenate(compute(*tasks)) if tasks else np.empty(0, dtype=np.intp)

    def filter(self, keep: Mask) -> Table:
        """The rows ``keep``, as a lazy collection of the same kind."""
        masks = np.split(keep, self.starts[1:-1])
        pieces = [
            delayed(_pick)(part, len(mask), np.packbits(mask))
            for part, mask in zip(self.parts, masks, strict=True)
        ]
        meta = self.collection._meta
        if self._is_frame:
            dask, frames = require("dask", "dask"), require("dask.dataframe", "dask")
            # The conversion would turn a column of lists into one of strings.
            with dask.config.set({"dataframe.convert-string": False}):
                divisions = (
                    self.collection.divisions if self.collection.known_divisions else None
                )
                return frames.from_delayed(pieces, meta, divisions, verify_meta=False)
        arrays, rest = require("dask.array", "dask"), self.collection.shape[1:]
        return arrays.concatenate(
            [
                arrays.from_delayed(piece, (int(mask.sum()), *rest), meta=meta)
                for piece, mask in zip(pieces, masks, strict=True)
            ]
        )


def chosen_positions(part: Table, length: int, bits: NDArray | None) -> Positions | None:
    """On a worker: the positions in a partition that ``divide`` packed."""
    if _length(part) != length:
        raise ValueError(
            f"A partition has {_length(part)} rows, where it had {length}. The Dask "
            "collection must give the same rows each time: write it out, or persist it."
        )
    return None if bits is None else np.flatnonzero(np.unpackbits(bits, count=length))


def index_sums(index: pd.Index) -> tuple[int, int]:
    """The sums of the labels' hashes, plain and times position. Partitions' sums join."""
    keys = pd.util.hash_pandas_object(index).to_numpy()
    return int(keys.sum()), int(keys.dot(np.arange(len(keys), dtype=np.uint64)))


def _index(collection: Table) -> Table:
    # Asked for the index of a column, Dask reads the column. Its frame need read nothing.
    if type(collection.expr).__name__ == "Projection":
        return _as_collection(collection.expr.frame).index
    return collection.index


def _survey(index: pd.Index) -> tuple[int, tuple[int, int]]:
    return len(index), index_sums(index)


def _join_index_sums(found: Sequence[tuple[int, tuple[int, int]]]) -> tuple[int, int]:
    start = total = weighted = 0
    for length, (own_total, own_weighted) in found:
        total, weighted = total + own_total, weighted + own_weighted + start * own_total
        start += length
    return total % 2**64, weighted % 2**64


def _partitions(collection: Table) -> list:
    if hasattr(collection, "chunks"):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        split = any(len(chunks) > 1 for chunks in collection.chunks[1:])
        return list(
            (collection.rechunk(whole_rows) if split else collection).to_delayed().ravel()
        )
    # Dask's usual optimisation, less the step that merges partitions: it would merge
    # them differently for the index than for the features.
    fused = collection.expr.simplify().lower_completely().fuse()
    return _as_collection(fused).to_delayed(optimize_graph=False)


def _as_collection(expression: Any) -> Table:
    return require("dask.dataframe.dask_expr", "dask").new_collection(expression)


def _length(part: Table) -> int:
    return int(part.shape[0])


def _pick(part: Table, length: int, bits: NDArray | None) -> Table:
    if (positions := chosen_positions(part, length, bits)) is None:
        return part
    return part.iloc[positions] if hasattr(part, "iloc") else part[positions]


def _values(part: Table, length: int, bits: NDArray | None) -> NDArray:
    return np.asarray(_pick(part, length, bits))
