"""A Dask collection as a table of known length, whose partitions are checked when read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._typing import Matrix, Positions, Table
from ..hashing import Digest, add_digests, digest_rows, row_keys
from ..matrices import as_grid, as_matrix
from ..probes import Probes
from ..tables import check_shape, column_names, count_rows, index_of, is_frame, is_pandas
from .collection import (
    PERSIST,
    compute,
    delayed,
    is_dask,
    is_dask_frame,
    known_lengths,
    partitions,
    pieces,
    read_cheaply,
)


class Choice:
    """Some of a partition's rows, or all for None, packed for the way to a worker."""

    def __init__(self, n_rows: int, positions: Positions | None) -> None:
        self._n_rows, self._bits, self._positions = n_rows, None, positions
        if positions is not None and positions.nbytes > n_rows // 8:
            chosen = np.zeros(n_rows, dtype=bool)
            chosen[positions] = True
            self._bits, self._positions = np.packbits(chosen), None

    def positions(self) -> Any:
        if self._bits is None:
            return self._positions
        return np.flatnonzero(np.unpackbits(self._bits, count=self._n_rows).view(bool))


class Partitioned:
    """The numeric rows of a collection, with the small columns that go ``beside`` it.

    Making one fetches those columns and the index, and reads one partition. Every later
    read of a partition must show the same index, columns and probes as the first.
    """

    def __init__(
        self, collection: Table, name: str, beside: dict[str, Table] | None = None
    ) -> None:
        self.name, self.beside, self.index = name, dict(beside or {}), None
        joined = {
            role: column
            for role, column in self.beside.items()
            if is_dask_frame(collection)
            and is_dask_frame(column)
            and column_names(column) is None
            and column.npartitions == collection.npartitions
        }
        self._roles, self._parts = (
            list(joined),
            partitions(name, collection, *joined.values()),
        )
        self._digests = self._survey(collection, list(joined.values()))
        for role, column in self.beside.items():
            if is_dask(column):
                found = compute(*partitions(role, column))
                self.beside[role] = _concatenate([pieces(part)[0] for part in found])
        self.lengths = np.array([digests[0].n_rows for digests in self._digests])
        self.starts = np.append(0, self.lengths.cumsum())
        check_shape((int(self.starts[-1]),), name)
        describe = delayed(_describe)(self._parts[self.lengths.argmax()], name, len(self))
        self.probes, width, self.dtype, self.is_sparse = compute(describe)[0]
        self.shape, self.size = (len(self), width), len(self) * width

    def __len__(self) -> int:
        return int(self.starts[-1])

    def divide(self, positions: Positions | None) -> Iterator[tuple[int, Choice, slice]]:
        """Yield the number of each partition that has some of the ascending ``positions``.

        With it come its own rows, and which of the positions those are.
        """
        ends = self.starts if positions is None else np.searchsorted(positions, self.starts)
        for number in np.flatnonzero(np.diff(ends)).tolist():
            own = slice(int(ends[number]), int(ends[number + 1]))
            within = None if positions is None else positions[own] - self.starts[number]
            yield number, Choice(int(self.lengths[number]), within), own

    def task(self, number: int, function: Callable[[Matrix], Any]) -> Any:
        """A task that gives the partition's digests, in a list, and the result."""
        checks = self.name, self._roles, self.probes, self._digests[number]
        return delayed(partial(_read, *checks, function))(self._parts[number])

    def record(self, number: int, digests: list[Digest]) -> None:
        self._digests[number] = digests

    def probe_digests(self) -> dict[Any, Digest]:
        """The digest of each probe over all partitions. Unread ones are read for it."""
        first, filled = 1 + len(self._roles), np.flatnonzero(self.lengths).tolist()
        unread = [number for number in filled if len(self._digests[number]) == first]
        found = compute(*(self.task(number, np.shape) for number in unread))
        for number, ([digests], _) in zip(unread, found, strict=True):
            self.record(number, digests)
        columns = zip(*(self._digests[number][first:] for number in filled), strict=True)
        return dict(zip(self.probes.positions, map(add_digests, columns), strict=True))

    def _survey(self, collection: Table, joined: list[Table]) -> list[list[Digest]]:
        """Count each partition's rows, and fetch the index and the joined columns."""
        if lengths := known_lengths(collection):
            return [[Digest(length)] for length in lengths]
        narrow = (joined or [collection.index]) if is_dask_frame(collection) else []
        fetch = partial(_fetch, self.name, self._roles)
        found = read_cheaply(self.name, self._parts, narrow, fetch)
        digests, indexes, *columns = zip(*found, strict=True)
        if indexes[0] is not None:
            self.index = _concatenate(indexes)
        for role, parts in zip(self._roles, columns, strict=True):
            self.beside[role] = _concatenate(parts).set_axis(self.index)
        return list(digests)


def _read(
    name: str,
    roles: list[str],
    probes: Probes,
    expected: list[Digest],
    function: Callable,
    part: Any,
) -> tuple[list[list[Digest]], Any]:
    tables = pieces(part)
    digests = _digest_columns(name, roles, tables)
    check_unchanged(name, digests, expected[: len(digests)])
    grid = as_grid(tables[0])
    matrix = as_matrix(grid, name)
    if not is_frame(grid) and matrix.shape[1] != probes.width:
        raise ValueError(f"The rows of {name} have unequal lengths.")
    id_keys = row_keys(tables[1 + roles.index("ids")]) if "ids" in roles else None
    digests += probes.digests(grid, id_keys).values()
    check_unchanged(name, digests[: len(expected)], expected)
    return [digests], function(matrix)


def check_unchanged(name: str, found: Any, expected: Any) -> None:
    if found != expected:
        raise ValueError(
            f"A partition of {name} gave other rows, or another order, than when it was "
            f"read before. A Dask collection must be the same each time. {PERSIST}"
        )


def _digest_columns(name: str, roles: list[str], tables: tuple) -> list[Digest]:
    """Digest a partition's index, or just its length, and the joined columns."""
    index, columns = index_of(tables[0]), tables[len(tables) - len(roles) :]
    for role, column in zip(roles, columns, strict=True):
        if not index_of(column).equals(index):  # type: ignore[union-attr]
            raise ValueError(
                f"{role} has another index than {name} in some partition, so their "
                "rows may not correspond. Take both from one frame."
            )
    first = Digest(count_rows(tables[0])) if index is None else digest_rows(index)
    return [first, *map(digest_rows, columns)]


def _fetch(name: str, roles: list[str], part: Any) -> tuple:
    tables = pieces(part)
    columns = (
        pd.Series(each.array, name=each.name) for each in tables[len(tables) - len(roles) :]
    )
    return _digest_columns(name, roles, tables), index_of(tables[0]), *columns


def _describe(part: Any, name: str, n_rows: int) -> tuple[Probes, int, np.dtype, bool]:
    table = pieces(part)[0]
    matrix, probes = as_matrix(table, name), Probes.choose(table, as_grid(table), n_rows)
    return probes, matrix.shape[1], matrix.dtype, sparse.issparse(matrix)


def _concatenate(columns: Sequence[Table]) -> Table:
    # An empty partition may have another type, which would spread to the others.
    filled = [each for each in columns if len(each)] or columns[:1]
    if isinstance(filled[0], pd.Index):
        return filled[0].append(list(filled[1:]))
    return pd.concat(filled) if is_pandas(filled[0]) else np.concatenate(filled)
