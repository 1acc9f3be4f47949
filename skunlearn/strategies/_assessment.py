"""How well the stand-in knows a class, and what deleting each of its rows would change."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from .._glm._curvature import InverseHessian
from .._glm._losses import softmax
from .._glm._objective import Objective
from .._typing import Floats
from ._stand_in import StandIn

# For the scores, a sigmoid nearly as sharp as accuracy; for their slopes, a wider one.
_SCORE_TEMPERATURE, _SLOPE_TEMPERATURE = 0.3, 0.7


@dataclass(frozen=True)
class Assessment:
    """The scores are smoothed accuracies."""

    forget_score: float
    retain_score: float
    #: How far the forget score would fall, less the price of any fall in the retain score.
    gains: Floats


class Assessor:
    """With ``moved_threshold``, the forget score is the recall that a threshold gets back.

    That threshold flags as many retain rows as the model with all the rows did.
    """

    def __init__(self, stand_in: StandIn, moved_threshold: bool) -> None:
        self.stand_in, self._n_forget = stand_in, len(stand_in.forget)
        self._moved_threshold, self._false_rate = moved_threshold, 0.0
        self.reset()

    def reset(self) -> None:
        self.stand_in.reset()
        self._direction = np.zeros_like(self.stand_in.objective.penalties)

    def __call__(self, kept: Floats, retain_price: float) -> Assessment:
        """Refit with each forget row weighted by ``kept``, in [0, 1]."""
        n, stand_in = self._n_forget, self.stand_in
        inverse = stand_in.refit(kept, rounds=3)
        objective, weights = stand_in.objective, stand_in.weights
        margins, axes = _log_odds(objective, stand_in.outputs, objective.targets)
        wrong, own = expit(-margins[:n]), objective.weights[:n]

        # A kept row flatters the model that it trained. New rows of its domain fare as
        # it would if left out, which one Newton step estimates.
        leverage = (inverse.leverages(stand_in.forget) * axes[:n] ** 2).sum(axis=1)
        pull = wrong / np.maximum(1 - own * wrong * (1 - wrong) * leverage, 0.2)
        margins[:n] -= own * leverage * pull

        retain_score, retain_slopes = _score(margins[n:], weights[n:])
        on_retain = -retain_price * retain_slopes[:, np.newaxis] * axes[n:]
        threshold, shift = self._threshold() if self._moved_threshold else (0.0, None)
        forget_score, slopes = _score(margins[:n] - threshold, weights[:n])
        if shift is not None:
            on_retain -= slopes.sum() * shift
        gradient = objective.design.transposed_times(
            np.vstack([slopes[:, np.newaxis] * axes[:n], on_retain])
        )
        response = stand_in.forget.times(self._solve(inverse, gradient))
        on_others = (response * axes[:n]).sum(axis=1) - slopes * leverage
        return Assessment(forget_score, retain_score, weights[:n] * pull * on_others)

    def _threshold(self) -> tuple[float, Floats]:
        """The threshold on the domain's log-odds, and its slope in the retain outputs."""
        n, objective = self._n_forget, self.stand_in.objective
        domain = objective.targets[:n].max(axis=0, keepdims=True)
        odds, axes = _log_odds(objective, self.stand_in.outputs[n:], domain)
        weights = objective.weights[n:]
        # The first call has all the rows. A rate of 0 would need an infinite threshold.
        self._false_rate = self._false_rate or float(
            np.clip(_score(odds, weights)[0], 1e-4, 1 - 1e-4)
        )
        threshold = brentq(
            lambda cut: _score(odds - cut, weights)[0] - self._false_rate,
            odds.min() - 5,
            odds.max() + 5,
            xtol=0.01,
        )
        slopes = _score(odds - threshold, weights)[1]
        return threshold, (slopes / (slopes.sum() or 1))[:, np.newaxis] * axes

    def _solve(self, inverse: InverseHessian, gradient: Floats) -> Floats:
        """The Hessian's inverse times ``gradient``, by conjugate gradients."""
        shape, size = gradient.shape, (gradient.size, gradient.size)
        multiply = self.stand_in.objective.hessian_product(self.stand_in.outputs)
        hessian = LinearOperator(
            size, lambda v: multiply(v.reshape(shape)).ravel(), dtype=float
        )
        guess = LinearOperator(
            size, lambda v: inverse(v.reshape(shape)).ravel(), dtype=float
        )
        start = self._direction.ravel()
        solution, _ = cg(hessian, gradient.ravel(), start, rtol=0.03, maxiter=30, M=guess)
        self._direction = solution.reshape(shape)
        return self._direction


def _log_odds(
    objective: Objective, outputs: Floats, targets: Floats
) -> tuple[Floats, Floats]:
    """Each row's log-odds of the classes that ``targets`` marks, and their gradients."""
    if not objective.loss.coupled:
        return (outputs * targets)[:, 0], np.broadcast_to(targets, outputs.shape)
    chances = softmax(outputs) + 1e-300
    inside = chances * targets
    outside = chances - inside
    own, others = inside.sum(axis=1, keepdims=True), outside.sum(axis=1, keepdims=True)
    return (np.log(own) - np.log(others))[:, 0], inside / own - outside / others


def _score(margins: Floats, weights: Floats) -> tuple[float, Floats]:
    """The score of some rows, and its slope in each of their margins."""
    # NumPy's tanh is vectorised, and several times faster than SciPy's expit.
    wide, sharp = (
        np.tanh(margins / (2 * each)) for each in (_SLOPE_TEMPERATURE, _SCORE_TEMPERATURE)
    )
    shares = weights / weights.sum()
    slopes = shares * (1 - wide**2) / (4 * _SLOPE_TEMPERATURE)
    return float(1 + shares.dot(sharp)) / 2, slopes
