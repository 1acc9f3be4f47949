"""The weaker of two readings of the rows, which holds if either reading is right."""

from collections.abc import Iterator

import numpy as np

from .._data.ranking import Ranking
from .._typing import Floats, Positions
from ..tradeoff import TradeOff, lower_hull, upper_bound
from ..tradeoff._piecewise import convex_minorant
from ._evidence import REMOVAL_LEVELS, Evidence, Summary
from ._guarantee import Levels


class WeakerEvidence(Evidence):
    """Its state is the first reading's, followed by the second's."""

    def __init__(self, first: Evidence, second: Evidence) -> None:
        self._readings = first, second
        self.subject, self.assumptions = first.subject, first.assumptions
        # Copies would make any chance skew of the sample look like a misfit.
        self.misfits, self.holds_rows = second.misfits, first.holds_rows
        self.min_path_step, self.estimate = first.min_path_step, first.estimate

    @property
    def _state_length(self) -> int:
        return sum(each._state_length for each in self._readings)

    def states(
        self, ranking: Ranking, budgets: Positions, known: tuple[int, Floats] | None = None
    ) -> Floats:
        if known is None:
            return np.hstack([each.states(ranking, budgets) for each in self._readings])
        pairs = self._divide(known[1])
        return np.hstack(
            [each.states(ranking, budgets, (known[0], own)) for each, own in pairs]
        )

    def rows_to_gain(self, shortfall: float) -> int:
        return min(each.rows_to_gain(shortfall) for each in self._readings)

    def summary(self, budgets: Positions, states: Floats) -> Summary:
        first, second = (each.summary(budgets, own) for each, own in self._divide(states))
        return {
            name: (np.minimum if name in REMOVAL_LEVELS else np.maximum)(
                first[name], second[name]
            )
            for name in first
        }

    def exact_summary(self, budgets: Positions, states: Floats) -> Summary:
        """Where two curves cross, their maximum shows less than either. Shifts never do."""
        summary = self.summary(budgets, states)
        if "alpha" not in summary:
            for at in np.flatnonzero(summary["removal_tv"]):
                summary["removal_tv"][at] = self._levels(budgets[at], states[at]).removal_tv
        return summary

    def _levels(self, n_removed: int, state: Floats) -> Levels:
        first, second = (each._levels(n_removed, own) for each, own in self._divide(state))
        removals = map(_above_both, first.removals, second.removals)
        preservations = map(lower_hull, first.preservations, second.preservations)
        return Levels(n_removed, tuple(removals), tuple(preservations))

    def _divide(self, states: Floats) -> Iterator[tuple[Evidence, Floats]]:
        parts = np.split(states, [self._readings[0]._state_length], axis=-1)
        return zip(self._readings, parts, strict=True)


def _above_both(first: TradeOff, second: TradeOff) -> TradeOff:
    """Their maximum, as a polygon if they cross, so that JSON can hold it."""
    highest = upper_bound(first, second)
    if highest is first or highest is second:
        return highest
    return convex_minorant(*highest._bracket()[1].corners)
