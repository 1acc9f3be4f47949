"""Losses of a row's linear outputs ``z``. Arrays have a column for each output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from .._typing import Floats, Positions


@dataclass(frozen=True)
class Loss:
    #: It is 0 at a perfect fit, given z and the target.
    value: Callable[[Floats, Floats], Floats]
    #: The derivative in z, to a few units of rounding, given z and the target.
    residual: Callable[[Floats, Floats], Floats]
    #: Values ``a``: the second derivative is ``diag(a)``, less ``a a'`` if coupled.
    curvature: Callable[[Floats], Floats]
    #: A step of length t in z changes the second derivative by a factor of at most
    #: ``exp(concordance * t)``.
    concordance: float
    coupled: bool = False


softmax = partial(special.softmax, axis=1)


def _multinomial_residual(z: Floats, one_hot: Floats) -> Floats:
    # The true class's p - 1 is summed from the others, which does not cancel.
    others = softmax(z) * (1 - one_hot)
    return others - one_hot * others.sum(axis=1, keepdims=True)


def _logistic_residual(z: Floats, sign: Floats) -> Floats:
    # NumPy's exp is vectorised, and several times faster than SciPy's expit.
    return sign / (-1 - np.exp(np.minimum(sign * z, 700)))


def _logistic_curvature(z: Floats) -> Floats:
    odds = np.exp(-np.abs(z))
    return odds / np.square(1 + odds)


#: Its targets are the signs -1 and 1.
LOGISTIC = Loss(
    lambda z, sign: -special.log_expit(sign * z),
    _logistic_residual,
    _logistic_curvature,
    1.0,
)
MULTINOMIAL = Loss(
    lambda z, one_hot: -special.log_softmax(z, axis=1) * one_hot,
    _multinomial_residual,
    softmax,
    math.sqrt(2),
    coupled=True,
)
POISSON = Loss(
    lambda z, y: special.kl_div(y, np.exp(z)), lambda z, y: np.exp(z) - y, np.exp, 1.0
)
SQUARED = Loss(lambda z, y: np.square(z - y) / 2, np.subtract, np.ones_like, 0.0)


def encode_classes(codes: Positions, n_classes: int) -> tuple[Loss, Floats]:
    """The loss and the targets for class numbers: one output for two classes."""
    if n_classes == 2:
        return LOGISTIC, (2.0 * codes - 1)[:, np.newaxis]
    return MULTINOMIAL, (codes[:, np.newaxis] == np.arange(n_classes)).astype(np.float64)
