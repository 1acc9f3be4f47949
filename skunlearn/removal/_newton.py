"""Stepping from the old model to the minimiser for the remaining rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from .._checks import check_count
from .._data.moments import MAX_COVARIANCE_FEATURES
from .._glm._curvature import InverseHessian
from .._glm._objective import Objective
from .._glm._quasi_newton import Iterate, descend
from .._typing import Floats
from ._error_bound import (
    CarefulObjective,
    ErrorBound,
    careful_bound,
    curvature_of_few_rows,
    log_drift,
    quick_bound,
    safe_inverse,
    summation_error,
)
from ._models import NoBoundError
from ._preconditioner import Preconditioner

# Problems that converge at all need a handful of each.
_MAX_RENEWALS, _MAX_CAREFUL_STEPS = 30, 40
# Revising rows pays if this many steps shrink the gradient by less than this factor.
_FIRST_STEPS, _GOOD_PROGRESS = 8, 300
# The share of the radius that rounding may take, and still leave the steps room.
_ROOM = 0.7
# Most runs end by then, before it is worth asking whether rounding holds them up.
_EARLY_STEPS = 4


@dataclass(frozen=True)
class Solution:
    parameters: Floats
    error_bound: float
    n_steps: int
    preconditioner: Preconditioner | None


class QuickCheck:
    """Works out ``quick_bound`` only at iterates where it may settle the matter."""

    def __init__(self, objective: Objective, start: Iterate, radius: float) -> None:
        self._objective, self._radius = objective, radius
        size = objective.penalties.size
        # On a table this long, the Hessian of a sample costs about as much as a pass.
        is_long = np.count_nonzero(objective.weights) >= size * max(size, 64)
        self._n_sampled = (10 if is_long else 3) * size
        self._sampled_at, self._sampled_mu = start.outputs, 0.0
        if is_long:
            self._sample(start)
        self._likely_mu = max(float(np.min(objective.penalty)), self._sampled_mu)
        self._rounding, self._n_calls = 0.0, 0

    @property
    def likely_enough(self) -> float:
        """The length of a gradient that would probably give a bound within the radius."""
        return 0.95 * self._likely_mu * self._radius

    def __call__(self, iterate: Iterate) -> ErrorBound | None:
        """A bound within the radius, or one that rounding keeps above it, or None."""
        objective, radius = self._objective, self._radius
        self._n_calls += 1
        if self._n_calls % 16 == _EARLY_STEPS:
            self._rounding = summation_error(objective, iterate)
        worth_checking = max(self.likely_enough, self._rounding)
        if not np.linalg.norm(iterate.gradient) <= worth_checking:
            return None
        mu = self._sampled_mu
        if mu:
            mu *= math.exp(-log_drift(objective, iterate.outputs, self._sampled_at))
        if mu < self._sampled_mu / 2:
            mu = self._sample(iterate)
        bound = quick_bound(objective, iterate, mu)
        if not (mu or bound.floor <= _ROOM * radius):
            bound = quick_bound(objective, iterate, self._sample(iterate))
        if bound.value <= radius or not bound.floor <= _ROOM * radius:
            return bound
        self._likely_mu, self._rounding = bound.mu, 0.0
        return None

    def _sample(self, iterate: Iterate) -> float:
        self._sampled_at = outputs = iterate.outputs
        self._sampled_mu = curvature_of_few_rows(self._objective, outputs, self._n_sampled)
        return self._sampled_mu


def converge(
    objective: Objective,
    current: Iterate,
    preconditioner: Preconditioner | None,
    radius: float,
) -> Solution:
    """Step until the error bound is at most ``radius``, or raise."""
    preconditioner = preconditioner or Preconditioner.cheapest(objective, current.outputs)
    check = QuickCheck(objective, current, radius)
    steps = _renewing_steps(objective, current, preconditioner, check.likely_enough)
    for n_steps, (current, preconditioner) in enumerate(steps):
        if (bound := check(current)) is None:
            continue
        if bound.value <= radius:
            stored = preconditioner.after(n_steps)
            return Solution(current.parameters, bound.value, n_steps, stored)
        break
    parameters, error_bound, more = _converge_carefully(
        objective, current, radius, preconditioner
    )
    return Solution(parameters, error_bound, n_steps + more, preconditioner)


def _renewing_steps(
    objective: Objective, current: Iterate, preconditioner: Preconditioner, goal: float
) -> Iterator[tuple[Iterate, Preconditioner]]:
    """The start and the steps after it, with a better preconditioner whenever that pays.

    ``goal`` is the length of the gradient at which the steps are likely to end.
    """
    yield current, preconditioner
    # Refactoring pays once the steps since the last factor have cost as much.
    patience = int(np.clip(current.parameters.size // 8, 10, 200))
    n_revised = len(current.parameters) // 7
    for n_renewals in range(_MAX_RENEWALS):
        lengths = [np.linalg.norm(current.gradient)]
        steps = islice(descend(objective, current, preconditioner), 1, None)
        for n_taken, (current, _) in enumerate(steps, 1):
            yield current, preconditioner
            lengths.append(np.linalg.norm(current.gradient))
            allowance = max(preconditioner.steps_before_factoring, 0)
            if allowance < math.inf and _steps_left(lengths, goal) > allowance:
                preconditioner = Preconditioner.at(objective, current.outputs)
                break
            slow = n_taken == _FIRST_STEPS and lengths[-1] > lengths[0] / _GOOD_PROGRESS
            if slow and not n_renewals and preconditioner.can_revise(n_revised):
                preconditioner = preconditioner.refreshed(
                    objective, current.outputs, n_revised
                )
                break
            if n_taken == patience:
                preconditioner = Preconditioner.at(objective, current.outputs, stalled=True)
                break
        else:
            return


def _steps_left(lengths: list, goal: float) -> float:
    """A forecast from the last few lengths of the gradient, or 0 if it is too early."""
    if len(lengths) <= _EARLY_STEPS + 1 or not lengths[-1] > goal > 0:
        return 0.0
    recent = lengths[len(lengths) // 3 :]
    rate = math.log(max(recent[0] / min(recent), 1.01)) / (len(recent) - 1)
    return math.log(lengths[-1] / goal) / rate


def _converge_carefully(
    objective: Objective, current: Iterate, radius: float, fallback: Preconditioner
) -> tuple[Floats, float, int]:
    """Go on where rounding hides the answer from the quick bound, as in unscaled data."""
    careful = CarefulObjective.of(objective)
    current = Iterate.at(careful, current.parameters)
    factored, inverse = current.outputs, safe_inverse(careful, current.outputs)
    steps, best = descend(careful, current, inverse or fallback), math.inf
    for n_steps in range(_MAX_CAREFUL_STEPS):
        if (step := next(steps, None)) is None:
            break
        current = step[0]
        drift = log_drift(objective, current.outputs, factored)
        if drift > 0.1 and inverse is not None:
            factored, drift = current.outputs, 0
            inverse = safe_inverse(careful, factored)
            steps = islice(descend(careful, current, inverse or fallback), 1, None)
        bound = careful_bound(careful, current, inverse, math.exp(min(drift, 1)))
        if bound.value <= radius:
            return current.parameters, bound.value, n_steps
        best = min(best, bound.value)
        if bound.floor > radius and bound.gradient_part <= bound.rounding_part:
            break
    reached = f"came within {best:.2g}" if best < math.inf else "found no bound"
    raise NoBoundError(f"The radius is {radius:.2g}, and the steps {reached}.")


def exact_newton(objective: Objective, current: Iterate, n_steps: int) -> Solution:
    """Take full steps with the exact Hessian, as Zou et al. do, whatever error is left."""
    size = objective.hessian_side
    if size > MAX_COVARIANCE_FEATURES:
        raise ValueError(
            f"n_steps forms the whole Hessian, which is limited to "
            f"{MAX_COVARIANCE_FEATURES:,} parameters; got {size:,}. Use n_steps=None."
        )
    for _ in range(n_steps):
        step = InverseHessian(objective, current.outputs, size)(current.gradient)
        current = Iterate.at(objective, current.parameters - step)
    return Solution(current.parameters, _best_bound(objective, current), n_steps, None)


def _best_bound(objective: Objective, current: Iterate) -> float:
    bound = quick_bound(objective, current)
    if not objective.design.intercept:
        # The penalty alone then holds every parameter, however far away the minimiser.
        return replace(bound, kappa=0).value
    careful = CarefulObjective.of(objective)
    current = Iterate(current.parameters, *careful.gradient(current.parameters))
    inverse = safe_inverse(careful, current.outputs)
    return min(bound.value, careful_bound(careful, current, inverse, 1).value)


def newton_steps_needed(n_rows: int, n_removed: int) -> int:
    """The exact Newton steps that Zou et al. need when the features grow with the rows.

    It is the least ``T > 1 + log2((1 + a) / (1 - 3 a))``, with
    ``a = log(n_removed) / log(n_rows)``. The result is asymptotic, and certifies nothing
    for one data set: :class:`CertifiedUnlearner` computes its error instead.

    Examples
    --------
    >>> from skunlearn.removal import newton_steps_needed
    >>> newton_steps_needed(250, 1), newton_steps_needed(10**6, 50)
    (2, 5)
    """
    n_rows = check_count(n_rows, "n_rows", 2)
    n_removed = check_count(n_removed, "n_removed")
    if n_removed**3 >= n_rows:
        raise ValueError(
            f"The formula needs n_removed below the cube root of n_rows; got {n_removed} "
            f"of {n_rows}."
        )
    exponent = math.log(n_removed) / math.log(n_rows)
    return math.floor(1 + math.log2((1 + exponent) / (1 - 3 * exponent))) + 1
