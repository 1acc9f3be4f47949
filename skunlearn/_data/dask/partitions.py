"""A Dask collection as a table of known length, whose partitions are checked when read."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._typing import Matrix, Positions, Table
from ..hashing import Digest
from ..matrices import as_matrix
from ..probes import Probes
from ..survey import Survey, add_surveys, take_survey
from ..tables import check_shape, count_rows, index_of, is_pandas
from . import collection as lazy

# A cluster's workers give the memory of longer arrays back to the system at once, and
# getting it again would cost more than hashing them.
_CHUNK = 8000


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

    Making one fetches those columns and the index, and reads one partition. ``surveys``
    has what each partition has shown so far, which every later read must show again.
    """

    def __init__(self, table: Table, name: str, **beside: Table) -> None:
        self.name, self.beside, self.index = name, beside, None
        self._roles = [role for role in beside if lazy.can_join(table, beside[role])]
        self._parts = lazy.partitions(name, table, *map(beside.get, self._roles))
        self.surveys = list(map(Survey, lazy.known_lengths(table))) or self._fetch(table)
        for role in [role for role in beside if lazy.is_dask(beside[role])]:
            found = lazy.compute(*lazy.partitions(role, beside[role]))
            beside[role] = _concatenate([lazy.pieces(part)[0] for part in found])
        self.lengths = np.array([survey.n_rows for survey in self.surveys])
        self.starts, n_rows = np.append(0, self.lengths.cumsum()), int(self.lengths.sum())
        check_shape((n_rows,), name)
        task = lazy.delayed(_describe)(self._parts[self.lengths.argmax()], name, n_rows)
        self.probes, self.dtype, self.is_sparse = lazy.compute(task)[0]
        self.shape, self.size = (n_rows, self.probes.width), n_rows * self.probes.width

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
        """A task that gives the partition's survey, in a list, and the result."""
        checks = self.name, self._roles, self.probes, self.surveys[number]
        return lazy.delayed(partial(_read, *checks, function))(self._parts[number])

    def probe_digests(self) -> dict[Any, Digest]:
        """The digest of each probe over all the partitions, reading any that it must."""
        for number, _, _ in self.divide(None):
            if self.probes.positions[0] not in self.surveys[number].digests:
                (self.surveys[number],), _ = lazy.compute(self.task(number, np.shape))[0]
        digests = add_surveys(self.surveys).digests
        return {at: digests[at] for at in self.probes.positions}

    def _fetch(self, table: Table) -> list[Survey]:
        """Count each partition's rows, and fetch the index and the joined columns."""
        narrow = [self.beside[role] for role in self._roles]
        narrow += [table.index] if lazy.is_dask_frame(table) and not narrow else []
        fetch = partial(_fetch_columns, self.name, self._roles)
        found = lazy.read_cheaply(self.name, self._parts, narrow, fetch)
        surveys, indexes, *columns = zip(*found, strict=True)
        self.index = None if indexes[0] is None else _concatenate(indexes)
        for role, parts in zip(self._roles, columns, strict=True):
            self.beside[role] = _concatenate(parts).set_axis(self.index)
        return list(surveys)


def check_unchanged(name: str, found: Survey, expected: Survey) -> None:
    changed = any(found.digests.get(key) != own for key, own in expected.digests.items())
    if changed or found.n_rows != expected.n_rows:
        raise ValueError(
            f"A partition of {name} gave other rows, or another order, than when it was "
            f"read before. A Dask collection must be the same each time. {lazy.PERSIST}"
        )


def _read(
    name: str, roles: list, probes: Probes, expected: Survey, function: Callable, part: Any
) -> tuple[list[Survey], Any]:
    matrix = as_matrix(lazy.pieces(part)[0], name)
    if matrix.shape[1] != probes.width:
        raise ValueError(f"The rows of {name} have unequal lengths.")
    columns = _small_columns(name, roles, part)
    survey = take_survey(matrix.shape[0], columns, probes.sources(matrix), chunk=_CHUNK)
    check_unchanged(name, survey, expected)
    return [survey], function(matrix)


def _small_columns(name: str, roles: list[str], part: Any) -> dict[str, Table]:
    """A partition's index, and its joined columns by their role."""
    tables, index = lazy.pieces(part), index_of(lazy.pieces(part)[0])
    columns = dict(zip(roles, tables[len(tables) - len(roles) :], strict=True))
    for role in (role for role in roles if not index_of(columns[role]).equals(index)):
        raise ValueError(
            f"{role} has another index than {name} in some partition, so their rows may "
            "not correspond. Take both from one frame."
        )
    return {"index": index} | columns


def _fetch_columns(name: str, roles: list[str], part: Any) -> tuple:
    columns = _small_columns(name, roles, part)
    survey = take_survey(count_rows(lazy.pieces(part)[0]), columns, {}, chunk=_CHUNK)
    return survey, columns["index"], *(pd.Series(columns[role].array) for role in roles)


def _describe(part: Any, name: str, n_rows: int) -> tuple[Probes, np.dtype, bool]:
    matrix = as_matrix(table := lazy.pieces(part)[0], name)
    return Probes.choose(table, matrix, n_rows), matrix.dtype, sparse.issparse(matrix)


def _concatenate(columns: Sequence[Table]) -> Table:
    # An empty partition may have another type, which would spread to the others.
    filled = [each for each in columns if len(each)] or [columns[0]]
    if isinstance(filled[0], pd.Index):
        return filled[0].append(filled[1:])
    return pd.concat(filled) if is_pandas(filled[0]) else np.concatenate(filled)
