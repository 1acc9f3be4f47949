"""An approximate inverse Hessian that follows the objective as rows go.

It only steers the steps: the error bound never rests on it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._glm._curvature import InverseHessian
from .._glm._objective import Objective
from .._typing import Floats, Mask, Positions

# An inverse of this side takes 134 MB, and some seconds to form.
_MAX_FACTORED = 4096
# A factor saves at least so many steps, and about as many remain with it.
_STEPS_SAVED = 6
_N_SAMPLED = 4000


@dataclass(frozen=True)
class Preconditioner:
    """``inverse``, less ``sign * outer(row, row)`` for each row of ``correction``."""

    inverse: InverseHessian
    correction: Floats
    signs: Floats
    #: The curvature that it credits each row with, if it can be revised row by row.
    curvatures: Floats | None = None
    #: Multiplies by the Hessian of the rows that are going, and so holds those rows.
    lost: Callable[[Floats], Floats] | None = None
    #: For a diagonal that stands in for a factor: the steps that it may still cost.
    steps_before_factoring: float = math.inf

    @classmethod
    def cheapest(
        cls, objective: Objective, outputs: Floats, worth: float = 2 * _STEPS_SAVED
    ) -> "Preconditioner":
        """The diagonal, unless a factor costs at most the steps that it is ``worth``."""
        cost = _factor_cost(objective)
        if cost <= worth:
            return cls.at(objective, outputs)
        # Dense rows are alike enough for a sample to give the diagonal.
        step = 1 if objective.design.rows.is_sparse else max(len(outputs) // _N_SAMPLED, 1)
        if step > 1:
            rows = np.arange(0, len(outputs), step)
            objective, outputs = objective.restricted(rows), outputs[rows]
            objective = replace(objective, weights=step * objective.weights)
        inverse, size = (
            InverseHessian(objective, outputs, 0, centred=True),
            len(objective.penalties),
        )
        is_possible = size <= _affordable_side(objective, step)
        allowance = cost + _STEPS_SAVED if is_possible else math.inf
        return cls(inverse, np.empty((0, size)), np.empty((0, 1)), None, None, allowance)

    @classmethod
    def at(
        cls, objective: Objective, outputs: Floats, *, stalled: bool = False
    ) -> "Preconditioner":
        """As much of the inverse as costs about a pass to apply, unless ``stalled``."""
        limit = _MAX_FACTORED if stalled else _affordable_side(objective)
        try:
            inverse = InverseHessian(objective, outputs, limit, centred=True)
        except np.linalg.LinAlgError:
            inverse = InverseHessian(objective, outputs, 0, centred=True)
        size, n_outputs = inverse.shape
        # With few rows for each feature, one row's change can cost a step of its own.
        revisable = inverse.is_exact and n_outputs == 1 and len(outputs) <= 10 * size
        curvatures = objective.curvatures(outputs)[:, 0] if revisable else None
        return cls(inverse, np.empty((0, size)), np.empty((0, 1)), curvatures)

    def __call__(self, gradient: Floats) -> Floats:
        step = self._solve(gradient)
        # Two terms of the series for the inverse of a difference.
        return step if self.lost is None else step + self._solve(self.lost(step))

    def after(self, n_steps: int) -> "Preconditioner":
        """Steps that a factor would have saved count towards making one."""
        wasted = max(n_steps - _STEPS_SAVED, 0)
        return replace(self, steps_before_factoring=self.steps_before_factoring - wasted)

    def can_revise(self, n_rows: int) -> bool:
        """Whether that is possible, and cheaper than a new factor."""
        return self.curvatures is not None and 0 < 2 * n_rows <= self.inverse.shape[0]

    def without(self, objective: Objective, gone: Positions) -> "Preconditioner":
        """A copy with the rows ``gone`` taken out, which ``can_revise`` must allow."""
        return self._revised(objective, gone, np.zeros(len(gone)))

    def refreshed(
        self, objective: Objective, outputs: Floats, n_rows: int
    ) -> "Preconditioner":
        """A copy with the curvature at ``outputs`` for the most outdated rows."""
        assert self.curvatures is not None
        new = objective.curvatures(outputs)[:, 0]
        # A row that curves less than this is lost beside the penalty.
        slight = 5 * objective.penalty / np.maximum(objective.design.row_norms**2, 1e-150)
        staleness = np.abs(np.log((new + slight) / (self.curvatures + slight)))
        stalest = np.argsort(-staleness)[:n_rows]
        return self._revised(objective, stalest, new[stalest])

    def for_survivors(self, keep: Mask | None) -> "Preconditioner":
        """What the next call starts from. ``keep`` is None if its rows will not line up."""
        if keep is None or self.curvatures is None:
            return replace(self, curvatures=None, lost=None)
        return replace(self, curvatures=self.curvatures[keep], lost=None)

    def _solve(self, gradient: Floats) -> Floats:
        step = self.inverse(gradient)
        if len(self.signs):
            step -= self.correction.T.dot(self.signs * self.correction.dot(gradient))
        return step

    def _revised(
        self, objective: Objective, rows: Positions, new: Floats
    ) -> "Preconditioner":
        """Give some rows a ``new`` curvature, by Woodbury's identity."""
        if 2 * (len(self.signs) + len(rows)) > self.inverse.shape[0] and len(self.signs):
            # A longer correction would cost more to apply than the inverse does.
            merged = self.inverse.minus(self.correction.T @ (self.signs * self.correction))
            plain = Preconditioner(
                merged, self.correction[:0], self.signs[:0], self.curvatures
            )
            return plain._revised(objective, rows, new)
        curvatures = np.array(self.curvatures)
        change, curvatures[rows] = new - curvatures[rows], new
        values = objective.design.rows.read(rows)
        values = values.toarray() if sparse.issparse(values) else values
        ones = np.ones((int(objective.design.intercept), len(rows)))
        scaled = np.vstack([values.T, ones]) * np.sqrt(np.abs(change))
        pulled = self._solve(scaled)
        core, axes = np.linalg.eigh(scaled.T @ pulled + np.diag(np.copysign(1, change)))
        correction = (axes / np.sqrt(np.maximum(np.abs(core), 1e-6))).T @ pulled.T
        correction = np.vstack([self.correction, correction])
        signs = np.vstack([self.signs, np.sign(core)[:, np.newaxis]])
        return replace(self, correction=correction, signs=signs, curvatures=curvatures)


def _affordable_side(objective: Objective, multiple: int = 1) -> int:
    """The side of an inverse that costs about as much to apply as ``multiple`` passes."""
    n_products = multiple * objective.design.n_stored * objective.targets.shape[1]
    return min(max(512, math.isqrt(8 * n_products)), _MAX_FACTORED)


def _factor_cost(objective: Objective) -> float:
    """The time to form and invert the Hessian, in steps. The constants were measured."""
    design, n_outputs = objective.design, objective.targets.shape[1]
    is_whole = objective.hessian_side <= _affordable_side(objective)
    side = objective.hessian_side if is_whole else design.n_parameters
    n_blocks = n_outputs * (n_outputs + 1) / 2 if side > design.n_parameters else n_outputs
    per_value = design.n_stored / len(design) * (2 if design.rows.is_sparse else 1 / 16) + 2
    # A step on a small table is mostly the interpreter's time.
    step = design.n_stored * math.sqrt(n_outputs) + 300_000
    return (n_blocks * design.n_stored * per_value + side**3 / 20) / step
