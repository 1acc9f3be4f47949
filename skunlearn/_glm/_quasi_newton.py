"""Quasi-Newton steps from an approximate inverse Hessian, at one pass each."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtrs

from .._typing import Floats
from ._objective import Objective

# Each trial shortens the step by up to a factor of ten.
_MAX_TRIALS = 40
# While no row's curvature changes by more than e to this power, a parabola fits.
_QUADRATIC = 0.5


@dataclass(frozen=True)
class Iterate:
    parameters: Floats
    gradient: Floats
    outputs: Floats

    @classmethod
    def at(cls, objective: Objective, parameters: Floats) -> "Iterate":
        parameters = objective.centre(parameters)
        return cls(parameters, *objective.gradient(parameters))

    def towards(self, other: "Iterate", share: float) -> "Iterate":
        """Interpolate, which is only as exact as the objective is quadratic."""
        if share == 1:
            return other
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Iterate(*[own + share * (theirs - own) for own, theirs in pairs])


def descend(
    objective: Objective, start: Iterate, precondition: Callable[[Floats], Floats]
) -> Iterator[tuple[Iterate, float]]:
    """Yield L-BFGS iterates from ``start`` on, with about the squared Newton decrement.

    It ends when rounding leaves no direction of descent. Steps are judged by slopes
    alone, since the objective's values lose their digits long before its gradient does.
    """
    while True:
        end = yield from _descend_once(objective, start, precondition)
        # An interpolated gradient can vanish where the true one does not, as it always
        # does with one parameter. So start again, for as long as that helps.
        end = Iterate.at(objective, end.parameters)
        if not np.linalg.norm(end.gradient) < np.linalg.norm(start.gradient) / 2:
            return
        start = end


def _descend_once(
    objective: Objective, start: Iterate, precondition: Callable[[Floats], Floats]
) -> Generator[tuple[Iterate, float], None, Iterate]:
    history = _History(start.gradient.size, objective.design.n_stored)
    base, guess = start, precondition(start.gradient)
    yield start, float(np.vdot(start.gradient, guess))
    while True:
        direction = -history.apply(base.gradient.ravel(), guess.ravel()).reshape(
            guess.shape
        )
        slope = float(np.vdot(base.gradient, direction))
        if not slope < 0 or (found := _step(objective, base, direction, slope)) is None:
            return base
        trial, best = found
        step, change = trial.parameters - base.parameters, trial.gradient - base.gradient
        if not np.vdot(step, change) > 0:
            return base
        new_guess = precondition(trial.gradient)
        yield trial, float(np.vdot(trial.gradient, new_guess))
        history.add(step, change, new_guess - guess)
        base, guess = base.towards(trial, best), guess + best * (new_guess - guess)


class _History:
    """Recent steps, the change of gradient over each, and that change preconditioned."""

    def __init__(self, size: int, n_stored: int) -> None:
        # Going through the history should cost less than a pass over the rows.
        capacity = int(np.clip(min(2**22, max(n_stored, 2**16)) // size, 6, 40))
        self._vectors = np.empty((3, capacity, size))
        # Each step times each later change.
        self._products = np.zeros((capacity, capacity))
        self._count = 0

    def add(self, *vectors: Floats) -> None:
        if (count := self._count) == len(self._products):
            count //= 2
            self._vectors[:, :count] = self._vectors[:, -count:]
            self._products[:count, :count] = self._products[-count:, -count:]
        for store, vector in zip(self._vectors, vectors, strict=True):
            store[count] = vector.ravel()
        self._count = count + 1
        self._products[: count + 1, count] = self._vectors[0, : count + 1].dot(
            self._vectors[1, count]
        )

    def apply(self, gradient: Floats, guess: Floats) -> Floats:
        """Do the two-loop recursion of L-BFGS, as two triangular solves.

        The preconditioner is linear, so its ``guess`` for the gradient is all it must give.
        """
        if not (count := self._count):
            return guess
        steps, changes, guessed = self._vectors[:, :count]
        products = self._products[:count, :count]
        amounts = dtrtrs(products, steps.dot(gradient))[0]
        result = guess - amounts.dot(guessed)
        if (scale := changes[-1].dot(guessed[-1])) > 0:
            result *= products[-1, -1] / scale
        rest = np.diag(products) * amounts - changes.dot(result)
        return result + dtrtrs(products, rest, trans=1)[0].dot(steps)


def _step(
    objective: Objective, base: Iterate, direction: Floats, slope: float
) -> tuple[Iterate, float] | None:
    """A point along ``direction``, and how far towards it the least value lies."""
    length = 1.0
    for _ in range(_MAX_TRIALS):
        trial = Iterate.at(objective, base.parameters + length * direction)
        with np.errstate(invalid="ignore", over="ignore"):
            new_slope = float(np.vdot(trial.gradient, direction))
        secant = slope / (slope - new_slope) if slope < new_slope < np.inf else 0.0
        # No row's curvature changed by more than e to this power.
        log_drift = objective.loss.concordance * np.abs(trial.outputs - base.outputs).max()
        if log_drift < _QUADRATIC and secant:
            return trial, min(secant, 3.0)
        # Where losses level off into straight lines, a gentle slope can hide a long climb.
        if new_slope <= (-0.3 * slope if log_drift < 2 else 0):
            return trial, 1.0
        length *= min(max(secant, 0.1), 0.9)
    return None
