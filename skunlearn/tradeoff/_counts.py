"""Curves of Poisson and binomial pairs."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.special import kl_div

from .._typing import Floats
from ._atoms import Atoms
from ._curve import Growth, Tail
from ._piecewise import Piecewise

MAX_COUNT = 10**9


class CountCurve(Piecewise):
    """Two laws of one family on the integers, with the parameters ``a`` and ``b``."""

    a: float
    b: float

    @abstractmethod
    def _masses(self, parameter: float) -> tuple[int, Floats]:
        """The first count with any mass, and the masses from there on."""

    def _list_atoms(self) -> Atoms:
        (p_start, p), (q_start, q) = self._masses(self.a), self._masses(self.b)
        # A gap between the two ranges holds no mass, and can be closed.
        offset = int(np.clip(q_start - p_start, -len(q), len(p)))
        p, q = np.pad(p, (max(-offset, 0), 0)), np.pad(q, (max(offset, 0), 0))
        length = max(len(p), len(q))
        return Atoms.sort(np.pad(p, (0, length - len(p))), np.pad(q, (0, length - len(q))))

    def _evaluate(self, x: Floats) -> Floats:
        values = super()._evaluate(x)
        # P's masses underflow long before they vanish, so the atoms cannot tell.
        if (tail := self._tail()) is not None and tail[0] != Growth.INFINITE:
            values[x == 0] = 1
        return values


@dataclass(frozen=True)
class PoissonCurve(CountCurve):
    """``T(Poisson(a), Poisson(b))``; see :func:`poisson`."""

    a: float
    b: float

    def __post_init__(self) -> None:
        if not (0 <= self.a <= MAX_COUNT and 0 <= self.b <= MAX_COUNT):
            raise ValueError(
                f"Poisson rates must be between 0 and {MAX_COUNT:,}; got {self.a} and "
                f"{self.b}."
            )

    def inverse(self) -> "PoissonCurve":
        return PoissonCurve(self.b, self.a)

    def kl(self) -> float:
        return _relative_entropy(self.b, self.a)

    def _log_transform(self, order: float) -> float:
        return _excess_over_mixture(self.a, self.b, order)

    def _masses(self, parameter: float) -> tuple[int, Floats]:
        return _unimodal(parameter, parameter, math.inf, lambda k: parameter / k)

    def _tail(self) -> Tail:
        if self.b <= self.a:
            return Growth.BOUNDED, self.a - self.b
        if self.a == 0:
            return Growth.INFINITE, -math.expm1(-self.b)
        return Growth.POISSON, math.log(self.b / self.a)


@dataclass(frozen=True)
class BinomialCurve(CountCurve):
    """``T(Binomial(n, a), Binomial(n, b))``; see :func:`binomial`."""

    n: int
    a: float
    b: float

    def __post_init__(self) -> None:
        if not 1 <= self.n <= MAX_COUNT:
            raise ValueError(f"n must be between 1 and {MAX_COUNT:,}; got {self.n}.")
        if not (0 <= self.a <= 1 and 0 <= self.b <= 1):
            raise ValueError(
                f"Success probabilities must be in [0, 1]; got {self.a} and {self.b}."
            )

    def inverse(self) -> "BinomialCurve":
        return BinomialCurve(self.n, self.b, self.a)

    def kl(self) -> float:
        a, b = self.a, self.b
        return self.n * (_relative_entropy(b, a) + _relative_entropy(1 - b, 1 - a))

    def _log_transform(self, order: float) -> float:
        pairs = (self.a, self.b), (1 - self.a, 1 - self.b)
        excess = sum(_excess_over_mixture(a, b, order) for a, b in pairs)
        return self.n * math.log1p(excess) if excess > -1 else -math.inf

    def _telling_outcome(self) -> tuple[float, float]:
        """The chances under P and Q of the outcome of one trial that speaks for Q."""
        return (self.a, self.b) if self.b >= self.a else (1 - self.a, 1 - self.b)

    def _evaluate(self, x: Floats) -> Floats:
        p, q = self._telling_outcome()
        if self.n > 1 or not 0 < p < 1:
            return super()._evaluate(x)
        # Successes and failures swap roles with the order of a and b.
        low = (1 - self.b) / (1 - self.a) if self.b >= self.a else self.b / self.a
        return np.maximum(1 - q / p * x, low * (1 - x))

    def _masses(self, parameter: float) -> tuple[int, Floats]:
        if parameter == 1:
            return self.n, np.ones(1)
        mean, odds = self.n * parameter, parameter / (1 - parameter)
        variance = mean * (1 - parameter)
        return _unimodal(mean, variance, self.n, lambda k: odds * (self.n + 1 - k) / k)

    def _tail(self) -> Tail:
        p, q = self._telling_outcome()
        if p == q:
            return Growth.BOUNDED, 0.0
        if p == 0:
            return Growth.INFINITE, -math.expm1(self.n * math.log1p(-q)) if q < 1 else 1.0
        return Growth.BOUNDED, self.n * math.log(q / p)


def _unimodal(
    mean: float, variance: float, largest: float, step: Callable[[Floats], Floats]
) -> tuple[int, Floats]:
    """All masses that do not underflow, from ``step(k) = mass(k) / mass(k - 1)``.

    Products of steps from the mean keep their digits where factorials would cancel.
    """
    reach, middle = 38 * math.sqrt(variance) + 300, int(mean)
    first, last = max(0, int(mean - reach)), int(min(largest, mean + reach))
    below = np.cumprod(1 / step(np.arange(middle, first, -1.0)))[::-1]
    above = np.cumprod(step(np.arange(middle + 1.0, last + 1)))
    masses = np.concatenate([below, [1], above])
    return first, masses / masses.sum()


def _excess_over_mixture(a: float, b: float, order: float) -> float:
    """``a ** (1 - order) * b ** order``, less the arithmetic mean with those weights."""
    if not (a and b):
        return math.inf if b and order > 1 else -(1 - order) * a - order * b
    with np.errstate(over="ignore"):
        return float(a * np.expm1(order * math.log(b / a)) - order * (b - a))


def _relative_entropy(b: float, a: float) -> float:
    """``b log(b / a) - b + a``, by its series where the terms cancel."""
    if a > 0 and abs(excess := (b - a) / a) < 1e-4:
        return a * excess**2 * (1 / 2 - excess / 6 + excess**2 / 12)
    return float(kl_div(b, a))


def poisson(a: float, b: float) -> PoissonCurve:
    """The curve of a Poisson law of rate ``a`` against one of rate ``b``.

    Examples
    --------
    >>> from skunlearn.tradeoff import poisson
    >>> poisson(2, 6) <= poisson(1, 2), poisson(10, 19) <= poisson(1, 2)
    (True, False)
    """
    return PoissonCurve(float(a), float(b))


def binomial(n: int, a: float, b: float) -> BinomialCurve:
    """The curve of ``n`` trials with success probability ``a`` against ``b``."""
    if not isinstance(n, Integral) or isinstance(n, bool):
        raise ValueError(f"n must be an int; got {n!r}.")
    return BinomialCurve(int(n), float(a), float(b))


def bernoulli(a: float, b: float) -> BinomialCurve:
    """The curve of one trial with success probability ``a`` against ``b``."""
    return binomial(1, a, b)
