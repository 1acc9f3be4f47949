"""Choosing a few columns that tell a table's rows apart, and finding them in another."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._typing import Table
from .hashing import KeySource, cell_keys, join_keys, key_source, row_keys
from .matrices import as_grid, as_matrix, column_at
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
    def choose(cls, features: Table, grid: Table, n_rows: int) -> "Probes":
        """``grid`` has the values of ``features``, which may be some of ``n_rows``."""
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

    @classmethod
    def whole(cls, features: Table) -> "Probes":
        """Every column, to the last bit."""
        return cls(_names(features), as_grid(features).shape[1], (ALL_COLUMNS,), False)

    def sources(self, grid: Table) -> dict[int, KeySource]:
        """The keys of each probe, if ``grid`` is laid out like the features."""
        positions = self.positions if grid.shape[1] == self.width else ()
        return {
            at: key_source(grid, rounded=self.rounds_rows)
            if at == ALL_COLUMNS
            else key_source(column_at(grid, at), rounded=True)
            for at in positions
        }

    def find(self, table: Table, grid: Table) -> dict[int, KeySource]:
        """The keys of those probes that a table has: by name, or else by position."""
        shared = set(self.names) & set(column_names(table) or ())
        if not shared or not is_frame(grid):
            return self.sources(grid)
        if len(self.names) != self.width:  # Some column holds vectors.
            with suppress(ValueError):
                chosen = take_columns(
                    table, [name for name in self.names if name in shared]
                )
                return self.sources(as_matrix(chosen, "table"))
            return {}
        found = {
            at: key_source(table[self.names[at]], rounded=True)
            for at in self.positions
            if at != ALL_COLUMNS and self.names[at] in shared
        }
        if ALL_COLUMNS in self.positions and len(shared) == self.width:
            found[ALL_COLUMNS] = key_source(
                take_columns(table, self.names), rounded=self.rounds_rows
            )
        return found

    def cover(self, table: Table, width: int, positions: tuple[int, ...]) -> bool:
        """Whether the probes at ``positions`` take in every column of a table."""
        has_others = self.are_named_in(table) and {*_names(table)} != {*self.names}
        has_all = ALL_COLUMNS in positions or len(positions) == self.width
        return width == self.width and has_all and not has_others

    def are_named_in(self, table: Table) -> bool:
        return not set(self.names).isdisjoint(column_names(table) or ())

    def describe(self, position: int) -> str:
        if position == ALL_COLUMNS or len(self.names) != self.width:
            return "the features"
        return f"the values of column {self.names[position]!r}"


def _names(table: Table) -> tuple[Hashable, ...]:
    name = series_name(table)
    return tuple(column_names(table) or ([] if name is None else [name]))


def _most_varied(sample: Table, count: int) -> tuple[list[int], int]:
    """The positions of some columns, and how many rows they tell apart together."""
    width = sample.shape[1]
    candidates = np.arange(0, width, -(-width // _N_CANDIDATES))
    if is_frame(sample) or sample.dtype == object:
        columns = (column_at(sample, at) for at in candidates.tolist())
        keys = np.array([row_keys(column, rounded=True) for column in columns])
    else:
        keys = cell_keys(sample.T[candidates].ravel(), True).reshape(len(candidates), -1)
    variety = np.count_nonzero(np.diff(np.sort(keys)), axis=1)
    best = np.argsort(-variety, kind="stable")[:count]
    return candidates[best].tolist(), len(np.unique(join_keys(keys[best])))
