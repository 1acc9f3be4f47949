"""Curves of a law against its own shift (Pandey and Kulkarni, Lemmas 15 and 16)."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from scipy.integrate import quad
from scipy.special import erf, ndtr, ndtri

from .._typing import Floats
from ._atoms import Atoms, spread_to_ends
from ._curve import Growth, Tail, TradeOff
from ._noise import Noise
from ._piecewise import discrete

STANDARD_NORMAL = Noise("norm", (), 1.0)


class ShiftCurve(TradeOff):
    """``T(X, X + shift)`` for symmetric log-concave noise X."""

    noise: Noise
    shift: float

    def __post_init__(self) -> None:
        if not self.shift >= 0:
            raise ValueError(f"shift must be a distance; got {self.shift!r}.")

    def inverse(self) -> Self:
        return self

    def _evaluate(self, x: Floats) -> Floats:
        if math.isinf(self.shift):
            return np.zeros_like(x)
        return self._cdf(-self.shift - self._ppf(x))

    def _power(self, x: Floats) -> Floats:
        if math.isinf(self.shift):
            return np.ones_like(x)
        return self._cdf(self.shift + self._ppf(x))

    def _cdf(self, t: Floats) -> Floats:
        return self.noise.cdf(t)

    def _ppf(self, u: Floats) -> Floats:
        return self.noise.ppf(u)

    def _bracket(self) -> tuple[Atoms, Atoms]:
        """Cut the line into cells. In each, the likelihood ratio is monotone."""
        half = self._ppf(ndtr(np.linspace(-9, 0, 1000)))
        body = np.concatenate([half, -half])
        cuts = np.unique([*body, *(body + self.shift), *np.linspace(0, self.shift, 500)])
        edges = np.concatenate([[-np.inf], cuts, [np.inf]])
        p, q = self._cell_masses(edges), self._cell_masses(edges - self.shift)
        with np.errstate(invalid="ignore"):
            ratios = self.noise.logpdf(cuts - self.shift) - self.noise.logpdf(cuts)
        present = (p > 0) | (q > 0)
        low = np.append(-np.inf, np.where(np.isnan(ratios), -np.inf, ratios))[present]
        high = np.append(np.where(np.isnan(ratios), np.inf, ratios), np.inf)[present]
        ends = spread_to_ends(Atoms(p[present], q[present]), low, np.maximum(low, high))
        return Atoms.sort(*np.concatenate(ends, axis=1)), Atoms.sort(p, q)

    def _cell_masses(self, edges: Floats) -> Floats:
        # By symmetry, the right half is measured from its own small end.
        left, right = np.diff(self._cdf(edges)), -np.diff(self._cdf(-edges))
        return np.maximum(np.where(edges[1:] > 0, right, left), 0)


@dataclass(frozen=True)
class GaussianCurve(ShiftCurve):
    """``T(N(0, 1), N(shift, 1))``; see :func:`gaussian`."""

    noise: ClassVar[Noise] = STANDARD_NORMAL  # type: ignore[misc]
    shift: float

    def tv(self) -> float:
        return math.erf(self.shift / math.sqrt(8))

    def kl(self) -> float:
        return self.shift * self.shift / 2

    def _log_transform(self, order: float) -> float:
        return order * (order - 1) * self.kl()

    def _cdf(self, t: Floats) -> Floats:
        return ndtr(t)

    def _ppf(self, u: Floats) -> Floats:
        return ndtri(u)

    def _tail(self) -> Tail:
        if math.isinf(self.shift):
            return Growth.INFINITE, 1.0
        return Growth.GAUSSIAN if self.shift else Growth.BOUNDED, self.shift


@dataclass(frozen=True)
class LocationCurve(ShiftCurve):
    """``T(X, X + shift)``; see :func:`location`."""

    noise: Noise
    shift: float

    def tv(self) -> float:
        return float(shift_tv(self.noise, self.shift))

    def kl(self) -> float:
        s = self.shift / self.noise.scale
        if s == 0 or math.isinf(s) or math.isfinite(self.noise.width):
            return math.inf if s else 0.0
        match self.noise.name:
            case "norm":
                return s * s / 2
            case "laplace":
                return (
                    s + math.expm1(-s) if s > 1e-4 else s * s * (1 / 2 - s / 6 + s * s / 24)
                )
            case "logistic":
                return (
                    s / math.tanh(s / 2) - 2 if s > 1e-2 else s * s * (1 / 6 - s * s / 360)
                )
        return self._integrate_kl()

    def _log_transform(self, order: float) -> float:
        shift, noise = self.shift, self.noise
        if not shift or shift >= noise.width or (order > 1 and noise.width < math.inf):
            return math.copysign(math.inf, order - 1) if shift else 0.0
        if noise.name == "norm":
            return GaussianCurve(shift / noise.scale)._log_transform(order)

        def log_integrand(t: Any) -> Any:
            logs = noise.logpdf(t - shift), noise.logpdf(t)
            with np.errstate(invalid="ignore"):
                return np.where(
                    np.isfinite(sum(logs)), order * logs[0] + (1 - order) * logs[1], -np.inf
                )

        # Above order 1 the mass moves far out, so the peak is looked for on a wide grid.
        reach = -noise.ppf(1e-18)
        grid = np.linspace(-reach, reach + 8 * max(order, 1) * shift, 20_001)
        if noise.width < math.inf:
            grid = np.linspace(shift - reach, reach, 20_001)
        logs = log_integrand(grid)
        body, top = grid[logs > logs.max() - 45], logs.max()
        inner = np.clip([0, shift, grid[logs.argmax()]], body[0], body[-1])
        cuts = pairwise(np.unique([body[0], *inner, body[-1]]))
        parts = (quad(lambda t: np.exp(log_integrand(t) - top), *cut)[0] for cut in cuts)
        return float(top + math.log(sum(parts)))

    def _integrate_kl(self) -> float:
        # KL is symmetric here, so it is half of Jeffreys's, whose integrand is positive.
        def integrand(t: float) -> float:
            log_p, log_q = self.noise.logpdf(t), self.noise.logpdf(t - self.shift)
            return -math.exp(log_p) * math.expm1(log_q - log_p) * (log_p - log_q)

        start = self.noise.ppf(1e-18)
        stop = min(self.shift / 2, -start)
        return sum(quad(integrand, *part, epsabs=0)[0] for part in [(start, 0), (0, stop)])

    def _tail(self) -> Tail | None:
        s = self.shift / self.noise.scale
        if s == 0 or self.noise.name == "norm" or math.isinf(s):
            return gaussian(s)._tail()
        if math.isfinite(self.noise.width):
            return Growth.INFINITE, float(self._power(np.zeros(1))[0])
        return (Growth.BOUNDED, s) if self.noise.name in ("laplace", "logistic") else None

    def _simplest(self) -> TradeOff:
        s = self.shift / self.noise.scale
        if self.shift >= self.noise.width:
            return gaussian(math.inf)
        if self.noise.name == "norm" or s == 0:
            return gaussian(s)
        return (
            discrete([s, 1 - s, 0], [0, 1 - s, s]) if self.noise.name == "uniform" else self
        )


def shift_tv(noise: Noise, shift: Any) -> Any:
    """The total variation between the noise and each of its shifts."""
    s = np.divide(shift, noise.scale)
    match noise.name:
        case "norm":
            return erf(s / math.sqrt(8))
        case "laplace":
            return -np.expm1(-s / 2)
        case "logistic":
            return np.tanh(s / 4)
        case "uniform":
            return np.minimum(s, 1)
    return 1 - 2 * noise.cdf(np.divide(shift, -2))


def gaussian(shift: float) -> GaussianCurve:
    """The curve of two unit Gaussians whose means are ``shift`` apart.

    Examples
    --------
    >>> from skunlearn.tradeoff import gaussian
    >>> print(f"{gaussian(1.0)(0.05):.4f}")
    0.7405
    >>> gaussian(3).tensor(gaussian(4))
    GaussianCurve(shift=5.0)
    """
    return GaussianCurve(abs(float(shift)))


def location(noise: Any, shift: float) -> LocationCurve:
    """The curve of symmetric log-concave noise against itself plus ``shift``.

    Parameters
    ----------
    noise : SciPy continuous distribution
        Such as ``scipy.stats.laplace(scale=2)``. Its centre does not matter. One
        that is not symmetric and log-concave is refused.
    shift : float
        In the units of the noise's values.

    Examples
    --------
    >>> from scipy import stats
    >>> from skunlearn.tradeoff import location
    >>> print(f"{location(stats.laplace, 1.0)(0.1):.4f}")
    0.7282
    """
    return LocationCurve(Noise.of(noise), abs(float(shift)))
