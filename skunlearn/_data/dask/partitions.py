"""A Dask collection as a table of known length, read one partition at a time."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype

from ..._extras import require
from ..._typing import Mask, Positions, Table
from .tasks import Parts, compute, delayed, in_waves, index_collection


def is_dask(table: Table) -> bool:
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


class Choice:
    """Some of a partition's rows, or all for None, packed for the way to a worker."""

    def __init__(self, n_rows: int, positions: Positions | None) -> None:
        self.n_rows, self._bits, self._positions = n_rows, None, positions
        if positions is not None and positions.nbytes > n_rows // 8:
            chosen = np.zeros(n_rows, dtype=bool)
            chosen[positions] = True
            self._bits, self._positions = np.packbits(chosen), None

    def among(self, part: Table) -> Positions | None:
        """On the worker: their positions."""
        if _length(part) != self.n_rows:
            raise ValueError(
                f"A partition has {_length(part)} rows, where it had {self.n_rows}. The "
                "Dask collection must give the same rows each time: write it out, or "
                "persist it."
            )
        if self._bits is None:
            return self._positions
        return np.flatnonzero(np.unpackbits(self._bits, count=self.n_rows).view(bool))


class Partitioned:
    """Making one counts the rows: from the chunks if known, else by reading the index.

    A column of the same frame as the table ``beside`` needs no count of its own. A
    boolean column is small, and is fetched in the pass that counts it.
    """

    _index_name: Any = None

    def __init__(self, collection: Table, beside: Table = None) -> None:
        self._is_frame = not hasattr(collection, "chunks")
        self.index_sums: tuple[int, int] | None = None
        self.lengths: Positions
        self._use(collection)
        if self._is_frame:
            self._count_frame(beside)
        elif np.isnan(collection.chunks[0]).any():
            self.lengths = np.array(self.parts.map(_length))
        else:
            self.lengths = np.array(collection.chunks[0])
        self.starts = np.append(0, self.lengths.cumsum())

    def _use(self, collection: Table) -> None:
        self.collection, self.parts = collection, Parts(collection)
        self.name = getattr(collection, "name", None) if self._is_frame else None
        self._flags: NDArray | None = None
        self.__dict__.pop("columns", None)
        if self._is_frame and collection.ndim == 2:
            self.columns = list(collection.columns)

    def _count_frame(self, beside: Table) -> None:
        index = index_collection(self.collection)
        self._index_name = index.__dask_keys__()[0]
        if isinstance(beside, Partitioned) and beside._index_name == self._index_name:
            self.lengths, self.index_sums = beside.lengths, beside.index_sums
            return
        if self.collection.ndim == 1 and is_bool_dtype(self.collection.dtype):
            surveys, flags = zip(*self.parts.map(_survey_flags), strict=True)
            self._flags = np.concatenate([each for each in flags if len(each)] or flags)
        else:
            surveys = Parts(index).map(_survey)
        self.lengths = np.array([length for length, _ in surveys])
        self.index_sums = _join_index_sums(surveys)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, columns: Any) -> Partitioned:
        return self._like(self.collection[columns])

    @property
    def index(self) -> Partitioned | None:
        return self._like(index_collection(self.collection)) if self._is_frame else None

    def _like(self, collection: Table) -> Partitioned:
        other = copy.copy(self)
        other._use(collection)
        return other

    def divide(self, positions: Positions | None) -> Iterator[tuple[int, Choice, slice]]:
        """The number of each partition that has some of the ascending ``positions``.

        With it come its own rows, and which of the positions those are.
        """
        ends = self.starts if positions is None else np.searchsorted(positions, self.starts)
        for number in np.flatnonzero(np.diff(ends)).tolist():
            own = slice(int(ends[number]), int(ends[number + 1]))
            within = None if positions is None else positions[own] - self.starts[number]
            yield number, Choice(int(self.lengths[number]), within), own

    def values(self, positions: Positions | None = None) -> NDArray:
        """One column's values at the ascending ``positions``, on the client."""
        if self._flags is not None and positions is None:
            return self._flags
        tasks, n_rows = [], []
        for number, choice, own in self.divide(positions):
            tasks.append(self.parts.task(number, _values, choice))
            n_rows.append(own.stop - own.start)
        found = [values for wave in in_waves(tasks, n_rows) for values in compute(*wave)]
        return np.concatenate(found) if found else np.empty(0, dtype=np.intp)

    def filter(self, keep: Mask) -> Table:
        """The rows ``keep``, as a lazy collection of the same kind."""
        masks = np.split(keep, self.starts[1:-1])
        pieces = [
            delayed(_pick)(part, Choice(len(mask), np.flatnonzero(mask)))
            for part, mask in zip(self.parts.delayed, masks, strict=True)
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


def index_sums(index: pd.Index) -> tuple[int, int]:
    """The sums of the labels' hashes, plain and times position. Partitions' sums join."""
    keys = pd.util.hash_pandas_object(index).to_numpy()
    return int(keys.sum()), int(keys.dot(np.arange(len(keys), dtype=np.uint64)))


def _survey(index: pd.Index) -> tuple[int, tuple[int, int]]:
    return len(index), index_sums(index)


def _survey_flags(column: pd.Series) -> tuple[tuple[int, tuple[int, int]], NDArray]:
    return _survey(column.index), np.asarray(column)


def _join_index_sums(found: Sequence[tuple[int, tuple[int, int]]]) -> tuple[int, int]:
    start = total = weighted = 0
    for length, (own_total, own_weighted) in found:
        total, weighted = total + own_total, weighted + own_weighted + start * own_total
        start += length
    return total % 2**64, weighted % 2**64


def _length(part: Table) -> int:
    return int(part.shape[0])


def _pick(part: Table, choice: Choice) -> Table:
    if (positions := choice.among(part)) is None:
        return part
    return part.iloc[positions] if hasattr(part, "iloc") else part[positions]


def _values(part: Table, choice: Choice) -> NDArray:
    return np.asarray(_pick(part, choice))
