"""A computed bound on the distance from some parameters to the exact minimiser.

Let H be the Hessian at the parameters, with least eigenvalue at least mu, and nu the
gradient's length under the inverse of H. If a step of length t under H changes the
Hessian by a factor of at most exp(kappa t), the distance is at most

    -log(1 - kappa nu) / (kappa sqrt(mu)).

Rounding is part of nu. An error in a row's output acts as an offset in that row's loss,
and so adds only its length under that row's curvature.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from .._data.moments import MAX_COVARIANCE_FEATURES
from .._glm._curvature import InverseHessian
from .._glm._design import DesignBlock
from .._glm._objective import Objective
from .._glm._quasi_newton import Iterate
from .._typing import Floats

_EPS = np.finfo(np.float64).eps
# For the rounding of the bound's own arithmetic, and of the curvatures in it.
_SAFETY = 1.01


@dataclass(frozen=True)
class ErrorBound:
    gradient_part: float
    rounding_part: float
    mu: float
    #: Kappa times the square root of mu: per unit of Euclidean distance.
    kappa: float
    #: How far the parameters are from the subspace that the argument works in.
    offset: float

    @property
    def value(self) -> float:
        return self._distance(self.gradient_part + self.rounding_part)

    @property
    def floor(self) -> float:
        """What it would be at a gradient of zero."""
        return self._distance(self.rounding_part)

    def _distance(self, nu: float) -> float:
        linear = _SAFETY * nu / math.sqrt(self.mu) if self.mu > 0 else math.inf
        if not self.kappa * linear < 1:
            return math.inf
        curved = -math.log1p(-self.kappa * linear) / self.kappa if self.kappa else linear
        return curved + self.offset


def summation_error(objective: Objective, iterate: Iterate) -> float:
    """A bound on the rounding of the gradient, given the rows' outputs."""
    design = objective.design
    with np.errstate(over="ignore", invalid="ignore"):
        sizes = _lengths(objective.residuals(iterate.outputs))
        terms = sizes.dot(np.where(objective.weights > 0, design.row_norms, 0))
    depth = design.summation_depth + iterate.outputs.shape[1] + 8
    return float(
        _EPS * (depth * terms + np.linalg.norm(_penalty_error(objective, iterate)))
    )


def quick_bound(objective: Objective, iterate: Iterate, mu: float = 0.0) -> ErrorBound:
    """The bound from norms alone, and any ``mu`` that is known. It costs at most a pass."""
    design = objective.design
    if mu < np.min(objective.penalty):
        mu = max(mu, _least_curvature(objective, iterate.outputs))
    scale = 1 / math.sqrt(mu) if mu > 0 else math.inf
    magnitudes = design.row_norms * np.linalg.norm(iterate.parameters)
    drift = _output_error(objective, iterate, magnitudes, design.n_parameters)
    rounding = scale * summation_error(objective, iterate) + drift
    return _bound(
        objective, iterate, scale * np.linalg.norm(iterate.gradient), rounding, mu
    )


class CarefulObjective(Objective):
    """Its gradient is summed almost exactly, at several times the cost."""

    @classmethod
    def of(cls, plain: Objective) -> Self:
        return cls(plain.design, plain.loss, plain.targets, plain.weights, plain.penalty)

    def gradient(self, parameters: Floats) -> tuple[Floats, Floats]:
        outputs = self.design.times(parameters)
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = self.residuals(outputs)
            # On this grid, sums of the terms' leading parts are exact in any order.
            grid = np.ldexp(4.0, np.frexp(_term_magnitudes(self, residuals))[1])
            leading, rest = self.design.sum(
                lambda block: _split_sums(block, residuals, grid)
            )
            return (leading + self.penalties * parameters) + rest, outputs


def careful_bound(
    objective: CarefulObjective,
    iterate: Iterate,
    inverse: InverseHessian | None,
    slack: float,
) -> ErrorBound:
    """The bound taken term by term, which the columns' units do not affect.

    ``inverse``, if there is one, times ``slack`` is at least the inverse Hessian.
    """
    design, size = objective.design, np.abs(iterate.parameters)
    residuals = np.abs(objective.residuals(iterate.outputs))
    # One rounding for each product, and the plain sum of what the grid left over.
    leftover = 8 * _EPS * len(design) * design.summation_depth
    errors = _EPS * ((0.5 + leftover) * _term_magnitudes(objective, residuals))
    errors += _EPS * (_penalty_error(objective, iterate) + np.abs(iterate.gradient))
    if inverse is None:
        mu = _least_curvature(objective, iterate.outputs)
        scale = 1 / math.sqrt(mu) if mu > 0 else math.inf
        gradient_part = scale * np.linalg.norm(iterate.gradient)
        rounding = scale * np.linalg.norm(errors)
        reaches = scale * design.row_norms[:, np.newaxis]
    else:
        mu = 1 / (slack * inverse.norm())
        gradient_part = math.sqrt(
            slack * abs(np.vdot(iterate.gradient, inverse(iterate.gradient)))
        )
        rounding = np.vdot(errors, np.sqrt(slack * inverse.diagonal()))
        reaches, residuals, ordinary = _reaches(objective, iterate, inverse, slack)
        rounding += ordinary
    rounding += (
        _EPS * (residuals.shape[1] + 3) * np.sum(residuals * reaches, where=residuals > 0)
    )
    magnitudes = _lengths(design.times(size, np.abs))
    n_terms = design.times(np.ones(len(size)), lambda values: np.abs(np.sign(values)))
    rounding += _output_error(objective, iterate, magnitudes, n_terms)
    return _bound(objective, iterate, gradient_part, rounding, mu)


def _reaches(
    objective: Objective, iterate: Iterate, inverse: InverseHessian, slack: float
) -> tuple[Floats, Floats, float]:
    """The lengths under the inverse Hessian of some rows, and those rows' residuals.

    The last number bounds what rounding in the residuals of all the other rows adds to nu.
    As with an output, that is their length under the inverse of the rows' curvatures, which
    needs no pass. It is of no use where a residual is far larger than its curvature.
    """
    residuals, design = np.abs(objective.residuals(iterate.outputs)), objective.design
    ordinary = 0.0
    if not objective.loss.coupled:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.square(residuals) / objective.curvatures(iterate.outputs)
        ratios = np.where(residuals > 0, ratios, 0).sum(axis=1)
        is_extreme = ~(ratios <= 1e3 * np.quantile(np.minimum(ratios, 1e300), 0.9))
        ordinary = _EPS * (residuals.shape[1] + 3) * math.sqrt(ratios[~is_extreme].sum())
        # One row is measured in any case, so that there is always a design.
        rows = np.union1d(np.flatnonzero(is_extreme), [0])
        residuals, design = residuals[rows], design.subset(rows)
    return np.sqrt(slack * np.abs(inverse.leverages(design))), residuals, ordinary


def safe_inverse(objective: Objective, outputs: Floats) -> InverseHessian | None:
    """A matrix above the inverse Hessian, or None if that is too large or singular."""
    size = objective.hessian_side
    if size > MAX_COVARIANCE_FEATURES:
        return None
    margin = _EPS * size * (objective.design.summation_depth + size)
    try:
        return InverseHessian(objective, outputs, size, margin)
    except np.linalg.LinAlgError:
        return None


def _bound(
    objective: Objective, iterate: Iterate, gradient_part: float, rounding: float, mu: float
) -> ErrorBound:
    longest = objective.design.row_norms[objective.weights > 0].max()
    off_centre = iterate.parameters - objective.centre(iterate.parameters)
    offset = np.linalg.norm(off_centre) + 4 * _EPS * np.linalg.norm(iterate.parameters)
    kappa = float(objective.loss.concordance * longest)
    return ErrorBound(float(gradient_part), float(rounding), mu, kappa, float(offset))


def _least_curvature(objective: Objective, outputs: Floats) -> float:
    """A lower bound on the Hessian's least eigenvalue. Only the rows hold the intercept."""
    penalty = float(np.min(objective.penalty))
    if not objective.design.intercept:
        return penalty
    weights = objective.curvatures(outputs).min(axis=1, keepdims=True)
    sums = objective.design.transposed_times(weights)[:, 0]
    if not 0 < (total := sums[-1]) < math.inf:
        return 0.0
    return float(penalty / (penalty / total + np.square(sums / total).sum()))


def curvature_of_few_rows(objective: Objective, outputs: Floats, n_rows: int) -> float:
    """Another such bound, from a small part of the rows: each only adds curvature.

    On a long table the penalty alone is too little to outweigh the rounding.
    """
    remaining = np.flatnonzero(objective.weights > 0)
    if len(remaining) < 4 * n_rows:
        return 0.0
    rows = remaining[:: len(remaining) // n_rows]
    inverse = safe_inverse(objective.restricted(rows), outputs[rows])
    return 1 / inverse.norm() if inverse else 0.0


def log_drift(objective: Objective, outputs: Floats, earlier: Floats) -> float:
    """Between these outputs the Hessian changes by a factor of at most exp of this."""
    if not objective.loss.concordance:
        return 0.0
    moves = outputs - earlier
    longest = np.einsum("ij,ij->i", moves, moves).max(
        where=objective.weights > 0, initial=0
    )
    return objective.loss.concordance * math.sqrt(longest)


def _output_error(
    objective: Objective, iterate: Iterate, magnitudes: Floats, n_terms: Floats | int
) -> float:
    """What rounding in the rows' outputs, and in the exponentials of them, adds to nu."""
    errors = _EPS * ((n_terms / 2 + 2) * magnitudes + 2 * objective.loss.concordance)
    curvatures = objective.curvatures(iterate.outputs).max(axis=1)
    return math.sqrt(np.sum(curvatures * np.square(errors), where=curvatures > 0))


def _lengths(rows: Floats) -> Floats:
    return np.abs(rows[:, 0]) if rows.shape[1] == 1 else np.linalg.norm(rows, axis=1)


def _penalty_error(objective: Objective, iterate: Iterate) -> Floats:
    return 8 * objective.penalties * np.abs(iterate.parameters)


def _term_magnitudes(objective: Objective, residuals: Floats) -> Floats:
    return objective.design.transposed_times(np.abs(residuals), np.abs)


def _split_sums(block: DesignBlock, residuals: Floats, grid: Floats) -> Floats:
    """The gradient's terms, summed in two: their parts on the grid, and the rest."""
    sums, width = np.zeros((2, *grid.shape)), block.values.shape[1]
    for k, residual in enumerate(residuals[block.rows].T):
        terms = block.scaled(residual)
        if sparse.issparse(terms):
            pieces = _split(terms.data, grid[terms.indices, k])
            sums[:, :width, k] = [
                np.bincount(terms.indices, each, width) for each in pieces
            ]
        else:
            ones = np.ones(len(terms))
            sums[:, :width, k] = [ones.dot(each) for each in _split(terms, grid[:width, k])]
        if len(grid) > width:
            sums[:, -1, k] = [each.sum() for each in _split(residual.copy(), grid[-1, k])]
    return sums


def _split(terms: Floats, grid: Floats) -> tuple[Floats, Floats]:
    """The parts on the grid, and the rest in place of ``terms``."""
    leading = terms + grid
    leading -= grid
    terms -= leading
    return leading, terms
