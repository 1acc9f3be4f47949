"""The order in which forget rows go."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .._typing import Floats, Mask, Positions

# Scores that agree to about 12 digits are tied. Otherwise rounding, which differs
# between dense and sparse arithmetic, would break ties in place of position.
_IGNORED_BITS = 13


class Ranking:
    """Rows by descending score, ties by position.

    One budget needs only a partition, so the sort waits until ``order`` is asked
    for. From then on, and in every pickle, the scores are gone: with one feature a
    score would give its row away.
    """

    def __init__(self, scores: Floats, stops: Positions | None = None) -> None:
        #: If rows go in units: the numbers of rows at which a unit ends, from 0 on.
        self.stops = stops
        keys = np.subtract(0.0, scores, dtype=np.float64)
        bits = keys.view(np.int64)
        bits += 1 << (_IGNORED_BITS - 1)
        bits &= -1 << _IGNORED_BITS
        self._keys: Floats | None = keys
        self._length = len(keys)
        self._last: tuple[int, Mask] | None = None

    @classmethod
    def of_units(cls, scores: Floats, units: Positions) -> Self:
        """Rank the units by their mean scores, and keep the rows of each together."""
        codes, _ = pd.factorize(units)
        sizes = np.bincount(codes)
        order = cls(np.bincount(codes, scores / sizes[codes])).order
        rows = np.argsort(np.argsort(order)[codes], kind="stable")
        return cls(scores_for(rows), np.append(0, sizes[order].cumsum()))

    @property
    def n_units(self) -> int:
        return len(self) if self.stops is None else len(self.stops) - 1

    def rows_in(self, n_units: Any) -> Any:
        """The number of rows in the first ``n_units``."""
        return n_units if self.stops is None else self.stops[n_units]

    def units_in(self, n_rows: int) -> int:
        """The number of whole units among the first ``n_rows``."""
        if self.stops is None:
            return n_rows
        return int(self.stops.searchsorted(n_rows, "right")) - 1

    def whole_units(self, budget: int) -> int:
        """The rows that go if units do so until the next would pass the ``budget``."""
        return int(self.rows_in(self.units_in(budget)))

    def __len__(self) -> int:
        return self._length

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"order": self.order, "_keys": None, "_last": None}

    @cached_property
    def order(self) -> Positions:
        assert self._keys is not None
        # A stable sort is several times slower than two that need not be.
        order = np.argsort(self._keys)
        distinct = np.diff(self._keys[order], prepend=-np.inf) != 0
        if not distinct.all():
            order = np.sort(distinct.cumsum() * len(self) + order) % len(self)
        order.flags.writeable = False
        self._keys = None
        return order

    def first(self, count: int) -> Mask:
        """A mask of the ``count`` rows that go first."""
        if count in (0, len(self)):
            return np.full(len(self), count > 0)
        if self._last is not None and self._last[0] == count:
            return self._last[1]
        if self._keys is None:
            chosen = np.zeros(len(self), dtype=bool)
            chosen[self.order[:count]] = True
            return chosen
        cut = np.partition(self._keys, count - 1)[count - 1]
        chosen = self._keys <= cut
        if surplus := np.count_nonzero(chosen) - count:
            chosen[np.flatnonzero(self._keys == cut)[-surplus:]] = False
        self._last = count, chosen
        return chosen

    def stages(self, budgets: Positions) -> Positions:
        """For each row, how many of the ascending ``budgets`` keep it."""
        stages: Positions
        if len(budgets) <= 3:
            stages = np.full(len(self), np.count_nonzero(budgets == 0), dtype=np.uint8)
            for count in budgets[(budgets > 0) & (budgets < len(self))]:
                stages += ~self.first(count)
            return stages
        stages = np.empty(len(self), dtype=np.uint16)
        lengths = np.diff(budgets, prepend=0, append=len(self))
        stages[self.order] = np.repeat(np.arange(len(lengths), dtype=np.uint16), lengths)
        return stages

    def top(self, count: int) -> Positions:
        """The first ``count`` of ``order``, without sorting the others."""
        if self._keys is None:
            return self.order[:count]
        chosen = np.flatnonzero(self.first(count))
        return chosen[np.argsort(self._keys[chosen], kind="stable")]


def scores_for(order: Positions) -> Floats:
    """Scores that rank the rows in this order."""
    scores = np.empty(len(order))
    scores[order] = np.arange(len(order), 0, -1)
    return scores


def batch_sizes(n_rows: int, n_batches: int) -> list[int]:
    """Nearly equal sizes, none of them zero, that add up to ``n_rows``."""
    n_batches = min(n_batches, n_rows)
    return np.diff(np.arange(n_batches + 1) * n_rows // n_batches).tolist()
