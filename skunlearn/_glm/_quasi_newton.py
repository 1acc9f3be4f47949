"""Quasi-Newton steps from an approximate inverse Hessian, at one pass each."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._typing import Floats
from ._objective import Objective

_MEMORY = 25
_MAX_TRIALS = 40


@dataclass(frozen=True)
class Iterate:
    parameters: Floats
    gradient: Floats
    outputs: Floats

    @classmethod
    def at(cls, objective: Objective, parameters: Floats) -> Iterate:
        parameters = objective.centre(parameters)
        return cls(parameters, *objective.gradient(parameters))


def descend(
    objective: Objective, start: Iterate, precondition: Callable[[Floats], Floats]
) -> Iterator[tuple[Iterate, float]]:
    """Yield L-BFGS iterates from ``start`` on, each with its squared Newton decrement.

    It ends when rounding leaves no direction of descent. Steps are judged by slopes
    alone, since the objective's values lose their digits long before its gradient does.
    """
    # Each step, the change of gradient over it, and that change preconditioned.
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_MEMORY)
    current, guess = start, precondition(start.gradient)
    while True:
        direction = -_apply_inverse(current.gradient, guess, history)
        slope = float(np.vdot(current.gradient, direction))
        yield current, -slope
        if not slope < 0 or (trial := _step(objective, current, direction, slope)) is None:
            return
        step, change = (
            trial.parameters - current.parameters,
            trial.gradient - current.gradient,
        )
        if not np.vdot(step, change) > 0:
            return
        new_guess = precondition(trial.gradient)
        history.append((step, change, new_guess - guess))
        current, guess = trial, new_guess


def _apply_inverse(
    gradient: Floats, guess: Floats, history: deque[tuple[Floats, Floats, Floats]]
) -> Floats:
    """The two-loop recursion. The preconditioner is linear, so it is not applied again."""
    rest, result, amounts = gradient.copy(), guess.copy(), []
    for step, change, guessed in reversed(history):
        curvature = np.vdot(step, change)
        amount = np.vdot(step, rest) / curvature
        rest -= amount * change
        result -= amount * guessed
        amounts.append((amount, curvature))
    if history and (scale := np.vdot(*history[-1][1:])) > 0:
        result *= amounts[0][1] / scale
    for (step, change, _), (amount, curvature) in zip(
        history, reversed(amounts), strict=True
    ):
        result += (amount - np.vdot(change, result) / curvature) * step
    return result


def _step(
    objective: Objective, current: Iterate, direction: Floats, slope: float
) -> Iterate | None:
    """The full step, or a shorter one if that climbs far up the other side."""
    length = 1.0
    for _ in range(_MAX_TRIALS):
        trial = Iterate.at(objective, current.parameters + length * direction)
        with np.errstate(invalid="ignore", over="ignore"):
            new_slope = float(np.vdot(trial.gradient, direction))
        # Where losses level off into straight lines, a gentle slope can hide a long climb.
        bend = objective.loss.concordance * np.abs(trial.outputs - current.outputs).max()
        if new_slope <= (-0.9 * slope if bend < 0.1 else -0.3 * slope if bend < 2 else 0):
            return trial
        secant = slope / (slope - new_slope) if np.isfinite(new_slope) else 0.0
        length *= min(max(secant, 0.1), 0.9)
    return None
