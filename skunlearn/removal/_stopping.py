"""Telling when the steps may stop, at as little cost as can be."""

from __future__ import annotations

import math

import numpy as np

from .._glm import Iterate, Objective
from .._typing import Floats
from ._error_bound import ErrorBound, quick_bound, safe_inverse, summation_error

# The share of the radius that rounding may take, and still leave the steps room.
_ROOM = 0.7
# Most runs end by then, before it is worth asking whether rounding holds them up.
_EARLY_STEPS = 4


class QuickCheck:
    """Works out ``quick_bound`` only at iterates where it may settle the matter."""

    def __init__(self, objective: Objective, radius: float) -> None:
        self._objective, self._radius = objective, radius
        self._sampled = _SampledCurvature(objective)
        self._likely_mu = float(np.min(objective.penalty))
        self._rounding, self._n_calls = 0.0, 0

    def __call__(self, iterate: Iterate) -> ErrorBound | None:
        """A bound within the radius, or one that rounding keeps above it, or None."""
        objective, sampled, radius = self._objective, self._sampled, self._radius
        self._n_calls += 1
        if self._n_calls % 16 == _EARLY_STEPS:
            self._rounding = summation_error(objective, iterate)
        mu = max(self._likely_mu, sampled.estimate(iterate.outputs))
        if not np.linalg.norm(iterate.gradient) <= max(0.95 * mu * radius, self._rounding):
            return None
        bound = quick_bound(objective, iterate, sampled.at(iterate.outputs))
        if not bound.floor <= _ROOM * radius and sampled.draw(3):
            bound = quick_bound(objective, iterate, sampled.at(iterate.outputs))
        if bound.value <= radius or not bound.floor <= _ROOM * radius:
            return bound
        self._likely_mu, self._rounding = bound.mu, 0.0
        return None


class _SampledCurvature:
    """A lower bound on the Hessian's least eigenvalue, from a sample of many rows.

    Each row only adds curvature. Where rows far outnumber parameters, this is much
    better than what the penalty gives, and cheaper.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._mu = objective, 0.0
        self._sample: Objective | None = None
        self._anchor: Floats | None = None
        size = objective.penalties.size
        # About as cheap as a pass.
        if size * max(size, 64) <= np.count_nonzero(objective.weights):
            self.draw(10)

    def draw(self, rows_per_parameter: int) -> bool:
        """Take a sample, unless there is one or it would be a quarter of the rows."""
        remaining = np.flatnonzero(self._objective.weights > 0)
        stride = len(remaining) // (rows_per_parameter * self._objective.penalties.size)
        if self._sample is not None or stride < 4:
            return False
        self._rows = remaining[::stride]
        self._sample = self._objective.restricted(self._rows)
        return True

    def estimate(self, outputs: Floats) -> float:
        """No bound, but the last one found, wherever that was."""
        return self.at(outputs) if self._anchor is None else self._mu

    def at(self, outputs: Floats) -> float:
        if self._sample is None:
            return 0.0
        own, bend = outputs[self._rows], math.inf
        if self._anchor is not None:
            moved = np.linalg.norm(own - self._anchor, axis=1).max()
            bend = self._sample.loss.concordance * moved
        if not bend <= 0.5:
            inverse = safe_inverse(self._sample, own)
            self._anchor, self._mu, bend = own, 1 / inverse.norm() if inverse else 0.0, 0
        return self._mu * math.exp(-bend)
