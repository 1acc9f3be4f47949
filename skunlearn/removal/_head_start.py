"""What one call keeps in memory to speed up the next.

It depends on removed rows, so it stays out of pickles. It only steers the steps: the
error bound never rests on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._glm import InverseHessian, Objective
from .._typing import Floats

_MAX_FACTORED = 4096


@dataclass(frozen=True)
class Preconditioner:
    """An inverse Hessian, plus ``correction.T @ correction`` for rows removed since."""

    inverse: InverseHessian
    correction: Floats | None = None
    #: Multiplies by the Hessian of the rows that are going, and so holds those rows.
    lost: Callable[[Floats], Floats] | None = None

    @classmethod
    def at(
        cls, objective: Objective, outputs: Floats, *, stalled: bool = False
    ) -> Preconditioner:
        """As much of the inverse as costs about a pass to apply, unless ``stalled``."""
        affordable = max(512, math.isqrt(8 * objective.design.n_stored * outputs.shape[1]))
        size = _MAX_FACTORED if stalled else min(affordable, _MAX_FACTORED)
        try:
            return cls(InverseHessian(objective, outputs, size))
        except np.linalg.LinAlgError:
            return cls(InverseHessian(objective, outputs, 0))

    def __call__(self, gradient: Floats) -> Floats:
        step = self._solve(gradient)
        # Two terms of the series for the inverse of a difference.
        return step if self.lost is None else step + self._solve(self.lost(step))

    def lasting(self) -> Preconditioner:
        """What may be kept after the call."""
        return replace(self, lost=None)

    def _solve(self, gradient: Floats) -> Floats:
        step = self.inverse(gradient)
        if self.correction is not None:
            step += self.correction.T.dot(self.correction.dot(gradient))
        return step

    def without(self, removed: Objective, outputs: Floats) -> Preconditioner:
        """Take some rows out by Woodbury's identity, for a model with one output."""
        identity = np.eye(len(outputs)) * np.sqrt(removed.curvatures(outputs))
        rows = removed.design.sum(lambda part: part.transposed_times(identity[part.rows]))
        pulled = self(rows)
        leverages, axes = np.linalg.eigh(rows.T @ pulled)
        correction = (pulled @ (axes / np.sqrt(np.maximum(1 - leverages, 0.01)))).T
        if self.correction is not None:
            correction = np.vstack([self.correction, correction])
        return replace(self, correction=correction)


@dataclass(frozen=True)
class Cache:
    """Each part may be missing, as all are after pickling."""

    preconditioner: Preconditioner | None = None
    row_norms: Floats | None = None
    #: What training left of the gradient. After a release it would give the noise away.
    gradient: Floats | float = 0.0


def head_start(
    objective: Objective, start: Floats, removed_weights: Floats, cache: Cache
) -> tuple[Floats, Preconditioner | None]:
    """A better start and preconditioner, from the removed rows alone, if they are few."""
    stored = cache.preconditioner
    if stored is None or stored.inverse.shape != start.shape:
        return start, None
    gone, n_rows, size = np.flatnonzero(removed_weights), len(removed_weights), len(start)
    if not stored.inverse.is_exact or not 0 < 10 * len(gone) <= n_rows:
        return start, stored
    removed = replace(objective, weights=removed_weights, penalty=0.0).restricted(gone)
    pull, outputs = removed.gradient(start)
    if not np.isfinite(pull).all():
        return start, stored
    # With few rows for each feature, every removed row would cost a step of its own.
    rank = len(gone) + (0 if stored.correction is None else len(stored.correction))
    if start.shape[1] == 1 and n_rows <= 10 * size and 2 * rank <= size:
        stored = stored.without(removed, outputs)
    else:
        stored = replace(stored, lost=removed.hessian_product(outputs))
    step = stored(pull - cache.gradient)
    change = np.abs(removed.design.map(lambda part: part.times(step))).max()
    return start + step if objective.loss.concordance * change < 1 else start, stored
