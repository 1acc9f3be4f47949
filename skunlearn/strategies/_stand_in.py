"""A ridge model that stands in for the downstream one, refitted as rows go."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from .._data.centred import column_moments, subtract_from_rows
from .._data.rows import Rows
from .._glm._curvature import InverseHessian
from .._glm._design import Design
from .._glm._losses import Loss, softmax
from .._glm._objective import Objective
from .._glm._quasi_newton import Iterate, descend
from .._typing import Floats, Mask, Matrix

# Up to this many features, each output's Hessian is cheap to invert at every step.
_MAX_FACTORED = 160
# The objective is in nats, so a fit within this of its optimum is as good as exact.
_TOLERANCE = 0.1
# For the scores, a sigmoid nearly as sharp as accuracy; for their slopes, a wider one.
_SCORE_TEMPERATURE, _SLOPE_TEMPERATURE = 0.3, 0.7


@dataclass(frozen=True)
class Assessment:
    """How the stand-in does, and what deleting each forget row would change.

    Scores are smoothed accuracies.
    """

    forget_score: float
    retain_score: float
    #: How far the forget score would fall, less the price of any fall in the retain score.
    gains: Floats


class StandIn:
    """Fitted to ``values``, whose first ``n_forget`` rows are those that may go."""

    def __init__(
        self,
        values: Matrix,
        n_forget: int,
        weights: Floats,
        loss: Loss,
        targets: Floats,
        regularization: float,
        penalty: float | None = None,
    ) -> None:
        """A ``penalty``, in the units of ``values``, overrides ``regularization``."""
        _, means, variances = column_moments(values)
        # Constant columns teach nothing, and in hashed text most columns are empty.
        if 0 < len(used := np.flatnonzero(variances)) < len(variances):
            values, means, variances = values[:, used], means[used], variances[used]
        # Only mostly filled columns are this far off centre, so sparse rows stay sparse.
        values = subtract_from_rows(values, np.where(means**2 > 1.5 * variances, means, 0))
        # To a total variance of 1, in which a few columns in large units do not count.
        if len(varying := variances[variances > 0]):
            total = np.minimum(varying, 30 * np.median(varying)).sum()
            values = values / np.sqrt(total)
            regularization = penalty / total if penalty else regularization
        self.values, self.weights, self._n_forget = values, weights, n_forget
        self.forget = Design(Rows(values[:n_forget], "forget"), intercept=True)
        design = Design(Rows(values, "forget"), intercept=True)
        self._objective = Objective(design, loss, targets, weights, regularization)
        self._parameters = self._direction = np.zeros_like(self._objective.penalties)
        self._outputs = np.zeros_like(targets)
        self._refit(self._objective, rounds=10)
        self._original = self._parameters, self._outputs

    def reset(self) -> None:
        self._parameters, self._outputs = self._original
        self._direction = np.zeros_like(self._direction)

    def fit(self, kept: Mask, tolerance: float) -> tuple[Objective, Floats]:
        """Refit on the forget rows ``kept``, and give the objective and all the outputs."""
        objective = self._keeping(kept)
        self._refit(objective, rounds=10, tolerance=tolerance)
        return objective, self._outputs

    def assess(self, kept: Floats, retain_price: float) -> Assessment:
        """Refit with each forget row weighted by ``kept``, in [0, 1]."""
        n, objective = self._n_forget, self._keeping(kept)
        inverse = self._refit(objective, rounds=3)
        margins, axes, slopes, curvatures = _margins(objective, self._outputs)

        # A kept row flatters the model that it trained. New rows of its domain fare as
        # it would if left out, which one Newton step estimates.
        leverage = (inverse.leverages(self.forget) * axes[:n] ** 2).sum(axis=1)
        influence = slopes[:n] / np.maximum(1 - kept * curvatures[:n] * leverage, 0.2)
        margins[:n] += kept * leverage * influence

        forget_score, forget_slopes = _score(margins, slice(n))
        retain_score, retain_slopes = _score(margins, slice(n, None))
        pulls = (
            np.append(forget_slopes, -retain_price * retain_slopes)[:, np.newaxis] * axes
        )
        gradient = objective.design.transposed_times(pulls)
        self._direction = self._solve(objective, inverse, gradient)
        response = self.forget.times(self._direction)
        on_others = (response * axes[:n]).sum(axis=1) - forget_slopes * leverage
        return Assessment(forget_score, retain_score, -influence * on_others)

    def _keeping(self, kept: Floats | Mask) -> Objective:
        weights = self.weights.copy()
        weights[: self._n_forget] *= kept
        return replace(self._objective, weights=weights)

    def _refit(
        self, objective: Objective, rounds: int, tolerance: float = _TOLERANCE
    ) -> InverseHessian:
        current = Iterate.at(objective, self._parameters)
        for _ in range(rounds):
            side = min(_MAX_FACTORED, objective.design.n_parameters)
            inverse = InverseHessian(objective, current.outputs, side)
            steps = zip(descend(objective, current, inverse), range(30), strict=False)
            for (current, decrement), _ in steps:  # noqa: B007
                if decrement < tolerance:
                    break
            if decrement < tolerance:
                break
        self._parameters, self._outputs = current.parameters, current.outputs
        return inverse

    def _solve(
        self, objective: Objective, inverse: InverseHessian, gradient: Floats
    ) -> Floats:
        """The Hessian's inverse times ``gradient``, by conjugate gradients."""
        shape, size = gradient.shape, (gradient.size, gradient.size)
        multiply = objective.hessian_product(self._outputs)
        hessian = LinearOperator(
            size, lambda v: multiply(v.reshape(shape)).ravel(), dtype=float
        )
        guess = LinearOperator(
            size, lambda v: inverse(v.reshape(shape)).ravel(), dtype=float
        )
        start = self._direction.ravel()
        solution, _ = cg(hessian, gradient.ravel(), start, rtol=0.03, maxiter=30, M=guess)
        return solution.reshape(shape)


def _margins(
    objective: Objective, outputs: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's loss is a function of one margin: the log-odds of its label.

    Returns the margins, their gradients in the outputs, and the losses' first two
    derivatives in the margins.
    """
    targets = objective.targets
    axes: Floats
    if objective.loss.coupled:
        rivals = np.where(targets > 0, -np.inf, outputs)
        shares, strongest = softmax(rivals), rivals.max(axis=1)
        margins = (outputs * targets).sum(axis=1) - strongest + np.log(shares.max(axis=1))
        axes = targets - shares
    else:
        margins, axes = (outputs * targets)[:, 0], targets
    wrong = expit(-margins)
    return margins, axes, -wrong, wrong * (1 - wrong)


def _score(margins: Floats, rows: slice) -> tuple[float, Floats]:
    """The score of some rows, and its slope in each of their margins."""
    margins = margins[rows]
    right = expit(margins / _SLOPE_TEMPERATURE)
    slopes = right * (1 - right) / (_SLOPE_TEMPERATURE * len(margins))
    return float(expit(margins / _SCORE_TEMPERATURE).mean()), slopes
