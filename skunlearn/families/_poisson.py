"""The Poisson family."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import gammainccinv, gammaincinv

from .._checks import check_option, check_range
from .._typing import Floats
from ..tradeoff import PoissonCurve, poisson
from ._counts import CountFamily
from ._region import Intervals, LineRegion, Populations, Region

_POSITIVE = np.finfo(float).tiny, math.inf


class Poisson(CountFamily):
    """Poisson laws; a parameter is a rate.

    A level ``l`` stands for ``poisson(1, l)``, so 1 asks nothing of removal and
    everything of preservation. The curves are not symmetric, which makes regions
    one-sided: ``alpha > 1`` asks for a rate below the forget rate, and ``epsilon > 1``
    allows one below the retain rate. A certificate has curves but no such levels.

    Examples
    --------
    >>> from skunlearn.families import Poisson
    >>> Poisson().feasible_region(forget=6, retain=2, alpha=2, epsilon=0.5)
    Region([2, 2.5])
    """

    _largest_count = math.inf

    def tradeoff(self, a: float, b: float) -> PoissonCurve:
        return poisson(a, b)

    def baseline(self, level: float) -> PoissonCurve:
        """``poisson(1, level)``."""
        return poisson(1, level)

    def feasible_region(
        self, forget: ArrayLike, retain: ArrayLike, alpha: ArrayLike, epsilon: ArrayLike
    ) -> Region:
        sides = Populations.both_on_line(
            forget, retain, alpha, epsilon, _POSITIVE, _POSITIVE
        )
        conditions = [_removing(*each) for each in sides[0].scalars()]
        conditions += [[_preserving(*each)] for each in sides[1].scalars()]
        return LineRegion(conditions, *sides)

    def pareto_frontier(
        self, forget: float, retain: float, epsilon: ArrayLike, *, side: str = "above"
    ) -> Any:
        """The most demanding feasible ``alpha`` "above" 1, or "below" it; 1 if none is."""
        forget, retain = check_range([forget, retain], "Rates", *_POSITIVE)
        low, high = _preserving(retain, check_range(epsilon, "epsilon", *_POSITIVE))
        if check_option(side, "side", ["above", "below"]) == "above":
            return np.maximum(np.minimum(forget / low, forget + 1 - low), 1)
        return np.minimum(np.maximum(forget / high, forget + 1 - high), 1)

    def _parameter(self, mean: Any) -> Any:
        return mean

    def _crossing(self, low: Floats, high: Floats) -> Floats:
        return (high - low) / np.log1p((high - low) / low)

    def _interval(self, total: float, n_rows: int, failure: float) -> tuple[float, float]:
        """Garwood's exact interval."""
        low = gammaincinv(total, failure / 2) if total else 0.0
        return low / n_rows, gammainccinv(total + 1, failure / 2) / n_rows

    def _law(self, mean: Any) -> Any:
        return stats.poisson(mean)


def _removing(rate: float, alpha: float) -> Intervals:
    """The rates that remove ``rate`` (Pandey and Kulkarni, Proposition 5)."""
    ends = rate / alpha, rate + (1 - alpha)
    if alpha < 1:
        return [(max(ends), math.inf)]
    return [(0, min(ends) if alpha > 1 else math.inf)]


def _preserving(rate: float, epsilon: Any) -> tuple[Any, Any]:
    ends = rate / epsilon, rate + (1 - epsilon)
    return np.minimum(np.maximum(*ends), rate), np.maximum(np.minimum(*ends), rate)
