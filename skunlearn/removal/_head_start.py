"""What one call keeps in memory to speed up the next.

It depends on removed rows, so it stays out of pickles. It only steers the steps: the
error bound never rests on it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .._glm import InverseHessian, Objective
from .._threads import serial_blas
from .._typing import Floats

_MAX_FACTORED = 4096


@dataclass(frozen=True)
class Preconditioner:
    """An inverse Hessian, plus ``correction.T @ correction`` for rows removed since."""

    inverse: InverseHessian
    correction: Floats | None = None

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
        if self.correction is None:
            return self.inverse(gradient)
        return self.inverse(gradient) + self.correction.T.dot(self.correction.dot(gradient))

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


def head_start(
    objective: Objective,
    start: Floats,
    removed_weights: Floats,
    stored: Preconditioner | None,
) -> tuple[Floats, Preconditioner | None]:
    """A better start and preconditioner, from the removed rows alone, if they are few."""
    if stored is None or stored.inverse.shape != start.shape:
        return start, None
    gone, n_rows, size = np.flatnonzero(removed_weights), len(removed_weights), len(start)
    if not stored.inverse.is_exact or not 0 < 10 * len(gone) <= n_rows:
        return start, stored
    with serial_blas():
        removed = replace(objective, weights=removed_weights, penalty=0.0).restricted(gone)
        pull, outputs = removed.gradient(start)
        if not np.isfinite(pull).all():
            return start, stored
        # With few rows for each feature, every removed row would cost a step of its own.
        rank = len(gone) + (0 if stored.correction is None else len(stored.correction))
        if start.shape[1] == 1 and n_rows <= 10 * size and 2 * rank <= size:
            stored = stored.without(removed, outputs)
        else:
            pull *= n_rows / (n_rows - len(gone))  # For the curvature that they take along.
        # If the start was the optimum, their gradient is all that is out of balance.
        step = stored(pull)
        change = np.abs(removed.design.map(lambda part: part.times(step))).max()
    return start + step if objective.loss.concordance * change < 1 else start, stored
