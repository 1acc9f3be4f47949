"""Noticing training rows among rows that should have been held out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from .._data.flagged import FlaggedTable
from .._data.hashing import Keys, row_keys
from .._data.matrices import as_array, as_grid, column_at
from ..certificates._copies import is_on_a_grid

# Rows that the training table has more often than this say little about a leak.
_MAX_COUNT = 5
# The chance that rows which were truly held out fail any one comparison.
_FALSE_ALARM = 1e-5
_N_COLUMNS_EXAMINED = 16


@dataclass(frozen=True)
class TrainingRows:
    """The ``keys`` of the training table's rows, and its ``ids`` if it had any."""

    keys: Keys
    flagged: np.ndarray
    ids: np.ndarray | None
    #: Whether two rows can be equal at all without being the same row.
    can_recur: bool

    @classmethod
    def of(cls, table: FlaggedTable) -> Self:
        keys, grid = row_keys(table.X, rounded=True), as_grid(table.X)
        width = 0 if sparse.issparse(grid) else min(grid.shape[1], _N_COLUMNS_EXAMINED)
        columns = (as_array(column_at(grid, at)) for at in range(width))
        n_continuous = sum(map(_is_continuous, columns))
        can_recur = n_continuous < 2 or len(np.unique(keys)) < len(keys)
        ids = None if table.ids is None else table.ids.unique().to_numpy()
        return cls(keys, table.flagged, ids, can_recur)

    def refuse_overlap(self, table: FlaggedTable) -> None:
        advice = "An audit needs rows that none of the models was trained on."
        has_ids = self.ids is not None and table.ids is not None
        if has_ids and (n_shared := table.ids.unique().isin(self.ids).sum()):
            raise ValueError(f"{n_shared:,} of the ids are training ids. {advice}")
        keys = row_keys(table.X, rounded=True)
        for side in (True, False):
            seen, held_out = self.keys[self.flagged == side], keys[table.flagged == side]
            if self._are_too_many(seen, held_out):
                raise ValueError(
                    f"{np.isin(keys, self.keys).sum():,} of the rows are training rows, "
                    f"which is more than repeats in the training table explain. {advice}"
                )

    def _are_too_many(self, seen: Keys, held_out: Keys) -> bool:
        """Whether more rows match than in the training table, each row left out in turn.

        A new row matches one that was seen j times about as often as a training row is one
        of j + 1 equal ones, which is the Good-Turing estimate.
        """
        counts = pd.Series(seen).value_counts()
        matched = counts[counts.index.isin(held_out)].to_numpy()
        if not self.can_recur:
            return bool(len(matched))
        if len(counts) > 1 and np.array_equal(seen, held_out):
            return True
        times = np.arange(1, _MAX_COUNT + 1)
        found = np.bincount(matched, minlength=_MAX_COUNT + 1)[times]
        repeats = np.bincount(counts, minlength=_MAX_COUNT + 2)[times + 1]
        rates = (times + 1) * len(held_out) / len(seen)
        chances = stats.nbinom.sf(found - 1, repeats + 1, 1 / (1 + rates))
        return bool(chances.min() < _FALSE_ALARM)


def _is_continuous(values: NDArray) -> bool:
    """Amounts that are mostly zero lie on no grid, and still recur."""
    if values.dtype.kind != "f" or is_on_a_grid(values):
        return False
    return len(np.unique(values)) > 0.9 * len(values)
