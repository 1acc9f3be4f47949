"""A ridge model that stands in for the downstream one, refitted as rows go."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data.centred import column_moments, subtract_from_rows
from .._data.rows import Rows, lay_out_by_content
from .._glm._curvature import InverseHessian
from .._glm._design import Design
from .._glm._objective import Objective
from .._glm._quasi_newton import Iterate, descend
from .._typing import Floats, Mask, Matrix
from ._subspace import telling_subspace
from ._targets import Targets

# Up to this many features, each output's Hessian is cheap to invert at every step.
MAX_FACTORED = 160
# The objective is in nats, so a fit within this of its optimum is as good as exact.
_TOLERANCE = 0.1
# The variances that set the penalty's scale are estimated from so many dense rows.
_N_MEASURED = 2000


class StandIn:
    """Fitted to ``values``, whose first ``n_forget`` rows are those that may go.

    ``objective`` and ``outputs`` are those of the last fit.
    """

    def __init__(
        self,
        values: Matrix,
        n_forget: int,
        weights: Floats,
        targets: Targets,
        regularization: float,
        penalty: float | None,
        rng: np.random.Generator,
    ) -> None:
        """A ``penalty``, in the units of ``values``, overrides ``regularization``."""
        if values.shape[1] > MAX_FACTORED:
            values = lay_out_by_content(values, MAX_FACTORED)
        #: Whether it sees only a subspace, and so cannot predict just as a real model does.
        self.is_projected = not sparse.issparse(values) and values.shape[1] > MAX_FACTORED
        step = -(-len(weights) // _N_MEASURED) if self.is_projected else 1
        _, means, variances = column_moments(values[::step])
        # A total variance in which a few columns in large units do not count.
        varying = variances[variances > 0]
        total = np.minimum(varying, 30 * np.median(varying)).sum() if len(varying) else 1
        penalty = penalty or regularization * total
        if self.is_projected:
            values = telling_subspace(values, n_forget, targets, penalty, rng)
        else:
            values = _centred(values, means, variances)
        self.values, self.weights = values / np.sqrt(total), weights
        self.forget = Design(Rows(self.values[:n_forget], "forget"), intercept=True)
        design = Design(Rows(self.values, "forget"), intercept=True)
        self.objective = Objective(
            design, targets.loss, targets.values, weights, penalty / total
        )
        self._parameters = np.zeros_like(self.objective.penalties)
        self.refit(np.ones(n_forget), rounds=10)
        self._original = self._parameters

    def reset(self) -> None:
        """Have the next fit start from the one with all the rows."""
        self._parameters = self._original

    def refit(
        self, kept: Floats | Mask, rounds: int, tolerance: float = _TOLERANCE
    ) -> InverseHessian:
        """Fit with each forget row's weight multiplied by ``kept``."""
        weights = self.weights.copy()
        weights[: len(kept)] *= kept
        objective = replace(self.objective, weights=weights)
        current = Iterate.at(objective, self._parameters)
        for _ in range(rounds):
            side = min(MAX_FACTORED + 1, objective.design.n_parameters)
            inverse = InverseHessian(objective, current.outputs, side)
            steps = zip(descend(objective, current, inverse), range(30), strict=False)
            for (current, decrement), _ in steps:  # noqa: B007
                if decrement < tolerance:
                    break
            if decrement < tolerance:
                break
        self._parameters, self.outputs = current.parameters, current.outputs
        self.objective = objective
        return inverse


def _centred(values: Matrix, means: Floats, variances: Floats) -> Matrix:
    # Constant columns teach nothing, and in hashed text most columns are empty.
    if 0 < len(used := np.flatnonzero(variances)) < len(variances):
        values, means, variances = values[:, used], means[used], variances[used]
    # Only mostly filled columns are this far off centre, so sparse rows stay sparse.
    return subtract_from_rows(values, np.where(means**2 > 1.5 * variances, means, 0))
