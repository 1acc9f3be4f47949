"""Shifts of symmetric log-concave noise on the line."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_option, check_positive, check_range
from .._data.moments import Whitening
from ..tradeoff import TradeOff
from ..tradeoff._noise import Noise
from ._family import Family, Observed, single_columns
from ._misfit import noise_misfits
from ._radii import line_radius
from ._region import Populations, Region, shift_region
from ._shift import ShiftEstimate, shift_curve


class LineShifts(Family):
    """A parameter is a centre, and levels are distances in the units of the data."""

    estimator = "mean"

    @property
    @abstractmethod
    def _noise(self) -> Noise: ...

    @property
    def _statistic(self) -> str:  # type: ignore[override]
        return check_option(self.estimator, "estimator", ["mean", "median"])

    def distance(self, a: float, b: float) -> float:
        """``abs(a - b)``."""
        return abs(np.subtract(*check_range([a, b], "Centres")).item())

    def tradeoff(self, a: float, b: float) -> TradeOff:
        return self.baseline(self.distance(a, b))

    def baseline(self, level: float) -> TradeOff:
        """The curve of the noise against itself plus ``level``."""
        return shift_curve(self._noise, float(level))

    def feasible_region(
        self, forget: ArrayLike, retain: ArrayLike, alpha: ArrayLike, epsilon: ArrayLike
    ) -> Region:
        sides = Populations.both_on_line(forget, retain, alpha, epsilon, (-np.inf, np.inf))
        return shift_region(*sides, width=self._noise.width)

    def pareto_frontier(self, forget: float, retain: float, epsilon: ArrayLike) -> Any:
        """``Delta + epsilon``; infinite once that spans the support: any alpha is met."""
        alpha = self.distance(forget, retain) + check_range(epsilon, "epsilon", 0)
        return np.where(alpha >= self._noise.width, math.inf, alpha)[()]

    def _estimate(self, observed: Observed, delta: float) -> ShiftEstimate:
        noise, columns = self._noise, single_columns(self, observed)
        origin = columns[-1][:1]
        locate: Any = np.median if self._statistic == "median" else np.mean
        sizes = np.array([len(values) for values in columns])
        return ShiftEstimate(
            origin,
            np.vstack([locate(values - origin) for values in columns]),
            (f"Each set is a shift of the known noise {noise}, centred at zero.",),
            noise_misfits(observed, columns, noise),
            line_radius(sizes, noise, self._statistic, delta / len(sizes), tight=True),
            noise,
            Whitening(np.ones(1)),
        )


class LogConcave(LineShifts):
    """Shifts of any known symmetric log-concave noise.

    A parameter is a centre, and levels are distances in the units of the data.

    Parameters
    ----------
    noise : SciPy continuous distribution
        Such as ``scipy.stats.hypsecant(scale=2)``. Its own centre is ignored.
    estimator : {"mean", "median"}, default="mean"
        How a certificate locates the edited data. With "median" it weighs the medians
        of the kept forget rows and of the retain rows by their counts.
    """

    def __init__(self, noise: Any, *, estimator: str = "mean") -> None:
        self.noise = noise
        self.estimator = estimator

    @property
    def _noise(self) -> Noise:
        return Noise.of(self.noise)


class Laplace(LineShifts):
    """:class:`LogConcave` with the density ``exp(-abs(t) / scale) / (2 * scale)``.

    Parameters
    ----------
    scale : float, default=1.0
    estimator : {"mean", "median"}, default="mean"
        The median is the maximum-likelihood estimate, and has the smaller radius.
    """

    def __init__(self, scale: float = 1.0, *, estimator: str = "mean") -> None:
        self.scale = scale
        self.estimator = estimator

    @property
    def _noise(self) -> Noise:
        return Noise("laplace", (), check_positive(self.scale, "scale"))


class Logistic(LineShifts):
    """:class:`LogConcave` with the distribution function ``expit(t / scale)``.

    Parameters
    ----------
    scale : float, default=1.0
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    @property
    def _noise(self) -> Noise:
        return Noise("logistic", (), check_positive(self.scale, "scale"))


class Uniform(LineShifts):
    """:class:`LogConcave` with noise uniform on ``[-half_width, half_width]``.

    Parameters
    ----------
    half_width : float, default=1.0

    Examples
    --------
    All distances beyond the width of the support are alike:

    >>> from skunlearn.families import Uniform
    >>> Uniform().feasible_region(forget=0, retain=2, alpha=3, epsilon=0.5)
    Region([2, 2.5])
    """

    def __init__(self, half_width: float = 1.0) -> None:
        self.half_width = half_width

    @property
    def _noise(self) -> Noise:
        return Noise("uniform", (), 2 * check_positive(self.half_width, "half_width"))
