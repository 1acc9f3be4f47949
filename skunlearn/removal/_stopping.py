"""Telling when the steps may stop, at as little cost as can be."""

from __future__ import annotations

import numpy as np

from .._glm import Iterate, Objective
from ._error_bound import ErrorBound, quick_bound, summation_error

# The share of the radius that rounding may take, and still leave the steps room.
_ROOM = 0.7
# Most runs end by then, before it is worth asking whether rounding holds them up.
_EARLY_STEPS = 4


class QuickCheck:
    """Works out ``quick_bound`` only at iterates where it may settle the matter."""

    def __init__(self, objective: Objective, radius: float) -> None:
        self._objective, self._radius = objective, radius
        self._likely_mu = float(np.min(objective.penalty))
        self._rounding, self._n_calls = 0.0, 0

    def __call__(self, iterate: Iterate) -> ErrorBound | None:
        """A bound within the radius, or one that rounding keeps above it, or None."""
        objective, radius = self._objective, self._radius
        self._n_calls += 1
        if self._n_calls % 16 == _EARLY_STEPS:
            self._rounding = summation_error(objective, iterate)
        worth_checking = max(0.95 * self._likely_mu * radius, self._rounding)
        if not np.linalg.norm(iterate.gradient) <= worth_checking:
            return None
        bound = quick_bound(objective, iterate)
        if bound.value <= radius or not bound.floor <= _ROOM * radius:
            return bound
        self._likely_mu, self._rounding = bound.mu, 0.0
        return None
