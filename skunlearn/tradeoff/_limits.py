"""What a product of many factors tends to, with bounds that certify."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .._typing import Floats
from ._counts import BinomialCurve, poisson
from ._curve import TradeOff, check_errors
from ._location import gaussian
from ._product import count_factors, tensor

_BERRY_ESSEEN = 0.56


@dataclass(frozen=True)
class Limit:
    """An approximation to a product, and envelopes that contain the product.

    Attributes
    ----------
    curve : TradeOff
        The limiting curve. Alone it certifies nothing.
    error, type_two_error : float
        How far the product may lie from the envelopes' centre, in type I and in type
        II error. They are equal for symmetric factors.
    """

    curve: TradeOff
    error: float
    type_two_error: float
    _centre: Callable[[Floats], Floats] = field(repr=False, compare=False)

    def lower(self, x: ArrayLike) -> Any:
        """A lower bound on the product at each ``x``."""
        return self._envelope(check_errors(x), -1)

    def upper(self, x: ArrayLike) -> Any:
        """An upper bound on the product at each ``x``."""
        return self._envelope(check_errors(x), 1)

    def _envelope(self, x: Floats, side: int) -> Any:
        centre = self._centre(np.clip(x - side * self.error, 0, 1))
        return np.clip(centre + side * self.type_two_error, 0, 1 - x)[()]


def gaussian_limit(*curves: TradeOff, copies: int = 1) -> Limit:
    """The central limit of the product of ``curves``, all taken ``copies`` times.

    Its ``curve`` is ``gaussian(mu)`` with ``mu = 2 K / sqrt(V)``, from the mean and
    variance of the log-likelihood ratio. Its ``error`` is the Berry-Esseen bound,
    which does not vanish for rare events: see :func:`poisson_limit`.

    Examples
    --------
    >>> from skunlearn.tradeoff import bernoulli, gaussian_limit
    >>> limit = gaussian_limit(bernoulli(0.45, 0.55), copies=100)
    >>> print(f"{limit.curve.shift:.4f} {limit.error:.4f}")
    2.0101 0.0568
    """
    counted = count_factors(curves, copies)
    if not counted:
        return Limit(gaussian(0), 0.0, 0.0, gaussian(0))
    under_p, under_q = sum(count * _moments(curve) for curve, count in counted)  # type: ignore[misc]
    errors = (
        _BERRY_ESSEEN * third / variance**1.5 for _, variance, third in (under_p, under_q)
    )
    centre = partial(
        _two_normals, under_q[0] - under_p[0], *np.sqrt([under_p[1], under_q[1]])
    )
    mu = -2 * under_p[0] / math.sqrt(under_p[1])
    return Limit(gaussian(mu), float(next(errors)), float(next(errors)), centre)


def _moments(curve: TradeOff) -> Floats:
    """The log-ratio's mean, variance and third absolute moment, under P and under Q."""
    atoms = curve._bracket()[1].finite()
    masses = np.stack([atoms.p, atoms.q])
    if masses.sum(axis=1).min() < 1 - 1e-12:
        raise ValueError(
            f"{curve!r} has no Gaussian limit: one of its laws has mass where the other "
            "has none, so the log-likelihood ratio is infinite."
        )
    means = masses @ atoms.log_ratios
    deviations = np.abs(atoms.log_ratios - means[:, np.newaxis])
    return np.stack([means, *(np.vecdot(masses, deviations**k) for k in (2, 3))], axis=1)


def _two_normals(gap: float, p_spread: float, q_spread: float, x: Floats) -> Floats:
    return ndtr((-p_spread * ndtri(x) - gap) / q_spread)


def poisson_limit(*curves: BinomialCurve, copies: int = 1) -> Limit:
    """The limit of a product of Bernoulli or binomial curves with rare successes.

    ``copies`` of ``bernoulli(a / copies, b / copies)`` tend to ``poisson(a, b)``. The
    errors are the total variation between the counts and their Poisson limits, as
    Barbour and Hall bound it.
    """
    limits, errors = [], np.zeros(2)
    for curve, count in count_factors(curves, copies):
        if not isinstance(curve, BinomialCurve):
            raise ValueError(f"A Poisson limit needs Bernoulli factors; got {curve!r}.")
        chances = np.array([curve.a, curve.b])
        limits.append(poisson(*(count * curve.n * chances)))
        errors -= chances * np.expm1(-count * curve.n * chances)
    limit = tensor(*limits)
    x = np.concatenate([atoms.corners[0] for atoms in limit._bracket()])
    gap = float(np.max(limit.upper(x) - limit.lower(x)))
    return Limit(limit, float(errors[0]), float(errors[1]) + gap, limit)
