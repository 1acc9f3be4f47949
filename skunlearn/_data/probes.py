"""Choosing a few columns that tell a table's rows apart, and finding them in another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Table
from .hashing import Digest, Keys, cell_keys, mix, row_keys
from .matrices import as_array, as_grid, column_at
from .tables import column_names, is_frame, series_name, take_columns, take_rows

#: The position that stands for whole rows.
ALL_COLUMNS = -1

_N_CANDIDATES = 32
# So many cells are hashed in about a millisecond. A large table still gets two columns,
# since sorting by one of them can move the rows that tie in it.
_MAX_CELLS, _MIN_COLUMNS, _MAX_COLUMNS = 2**17, 2, 8
# The sample has runs of consecutive rows, because a sorted table keeps its ties together.
_N_RUNS, _RUN_LENGTH = 32, 8


@dataclass(frozen=True)
class Probes:
    """The ``positions`` of the columns to hash, among the ``width`` of some features.

    Columns are rounded to float32, so that they are still known after such a cast.
    """

    #: A name for each column, one name for a column of vectors, or none.
    names: tuple[Hashable, ...]
    width: int
    positions: tuple[int, ...]
    #: Whether whole rows are rounded as well. They are not if that would make ties.
    rounds_rows: bool = True

    @classmethod
    def choose(cls, features: Table, grid: Table, n_rows: int) -> Probes:
        """``grid`` is ``as_grid(features)``, which may be only some of the ``n_rows``."""
        names, (length, width) = _names(features), grid.shape
        starts = np.arange(_N_RUNS)[:, np.newaxis] * length // _N_RUNS
        rows = np.unique(np.minimum(starts + np.arange(_RUN_LENGTH), length - 1))
        sample, n_distinct = take_rows(grid, rows), 0
        chosen: list[int] = []
        if not sparse.issparse(grid):
            count = int(np.clip(_MAX_CELLS // n_rows, _MIN_COLUMNS, _MAX_COLUMNS))
            chosen, n_distinct = _most_varied(sample, count)
            if n_distinct == len(rows):
                return cls(names, width, tuple(chosen))
        exact, rounded = (
            len(np.unique(row_keys(sample, rounded=each))) for each in (False, True)
        )
        # Only whole rows can show that a table of mostly equal rows is unchanged.
        if n_distinct < exact or (2 * n_distinct < 1.5 * len(rows) and width > len(chosen)):
            chosen.append(ALL_COLUMNS)
        return cls(names, width, tuple(chosen), rounded == exact)

    def digests(self, grid: Table, id_keys: Keys | None) -> dict[Any, Digest]:
        """The digest of each probe, from a grid that is laid out like the features."""
        return {at: Digest.of(self._keys(grid, at), id_keys) for at in self.positions}

    def columns(self) -> Sequence[Hashable]:
        """The names of the columns that are hashed."""
        if ALL_COLUMNS in self.positions or len(self.names) != self.width:
            return self.names
        return [self.names[at] for at in self.positions]

    def find(self, table: Table) -> dict[int, Keys]:
        """The keys of those probes that ``table`` has: by name, or else by position."""
        shared = set(self.names) & set(column_names(table) or ())
        if shared and len(self.names) == self.width:
            found = {
                at: row_keys(table[self.names[at]], rounded=True)
                for at in self.positions
                if at != ALL_COLUMNS and self.names[at] in shared
            }
            if ALL_COLUMNS in self.positions and len(shared) == self.width:
                found[ALL_COLUMNS] = self._keys(
                    take_columns(table, self.names), ALL_COLUMNS
                )
            return found
        grid = as_grid(table[self.names[0]] if shared else table)
        positions = self.positions if grid.shape[1] == self.width else ()
        return {at: self._keys(grid, at) for at in positions}

    def are_named_in(self, table: Table) -> bool:
        return not set(self.names).isdisjoint(column_names(table) or ())

    def describe(self, position: int) -> str:
        if position == ALL_COLUMNS or len(self.names) != self.width:
            return "the features"
        return f"the values of column {self.names[position]!r}"

    def _keys(self, grid: Table, position: int) -> Keys:
        if position == ALL_COLUMNS:
            return row_keys(grid, rounded=self.rounds_rows)
        return cell_keys(as_array(column_at(grid, position)), True)


def _names(table: Table) -> tuple[Hashable, ...]:
    name = series_name(table)
    return tuple(column_names(table) or ([] if name is None else [name]))


def _most_varied(sample: Table, count: int) -> tuple[list[int], int]:
    """The positions of some columns, and how many rows they tell apart together."""
    width = sample.shape[1]
    candidates = np.arange(0, width, -(-width // _N_CANDIDATES))
    if is_frame(sample) or sample.dtype == object:
        keys = np.array(
            [cell_keys(as_array(column_at(sample, at)), True) for at in candidates.tolist()]
        )
    else:
        keys = cell_keys(sample.T[candidates].ravel(), True).reshape(len(candidates), -1)
    variety = np.count_nonzero(np.diff(np.sort(keys)), axis=1)
    best = np.argsort(-variety, kind="stable")[:count]
    return candidates[best].tolist(), len(np.unique(join_keys(keys[best])))


def join_keys(columns: Iterable[Keys]) -> Keys:
    """One key for each row, from the keys of its columns."""
    return reduce(lambda joined, keys: mix(joined + keys), columns, np.zeros(1, np.uint64))
