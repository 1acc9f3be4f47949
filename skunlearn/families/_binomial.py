"""The binomial and Bernoulli families."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.special import betainccinv, betaincinv

from .._checks import check_count, check_range
from .._typing import Floats
from ..tradeoff import BinomialCurve, binomial
from ._counts import CountFamily
from ._region import Intervals, LineRegion, Populations, Region


class Binomial(CountFamily):
    """Counts of successes in ``n_trials``; a parameter is a success probability.

    A level ``l`` stands for ``binomial(n_trials, 1/2, l)``, so ``l`` and ``1 - l`` are
    the same level and regions do not depend on ``n_trials``. A certificate has curves
    but no such levels.

    Parameters
    ----------
    n_trials : int

    Examples
    --------
    >>> from skunlearn.families import Binomial
    >>> Binomial(5).feasible_region(forget=0.8, retain=0.3, alpha=0.7, epsilon=0.4)
    Region([0.25, 0.375])
    """

    def __init__(self, n_trials: int) -> None:
        self.n_trials = n_trials

    @property
    def _largest_count(self) -> int:
        return check_count(self.n_trials, "n_trials")

    def tradeoff(self, a: float, b: float) -> BinomialCurve:
        return binomial(self._largest_count, a, b)

    def baseline(self, level: float) -> BinomialCurve:
        """``binomial(n_trials, 1/2, level)``."""
        return self.tradeoff(0.5, level)

    def feasible_region(
        self, forget: ArrayLike, retain: ArrayLike, alpha: ArrayLike, epsilon: ArrayLike
    ) -> Region:
        sides = Populations.both_on_line(forget, retain, alpha, epsilon, (0, 1), (0, 1))
        conditions = [_removing(*each) for each in sides[0].scalars()]
        conditions += [[_preserving(*each)] for each in sides[1].scalars()]
        # Levels near 0 or 1 magnify the rounding of the edges.
        return LineRegion(conditions, *sides, rounding=1e-11)

    def pareto_frontier(self, forget: float, retain: float, epsilon: ArrayLike) -> Any:
        """The largest feasible ``alpha``, which is at least 1/2."""
        forget, retain = check_range([forget, retain], "Probabilities", 0, 1)
        ends = np.array(_preserving(retain, check_range(epsilon, "epsilon", 0, 1)))
        return (1 + np.max(np.abs(ends - forget) / np.maximum(ends, 1 - ends), axis=0)) / 2

    def _parameter(self, mean: Any) -> Any:
        return mean / self.n_trials

    def _crossing(self, low: Floats, high: Floats) -> Floats:
        per_failure = np.log1p((high - low) / (self.n_trials - high))
        return self.n_trials / (1 + np.log1p((high - low) / low) / per_failure)

    def _interval(self, total: float, n_rows: int, failure: float) -> tuple[float, float]:
        """The exact interval of Clopper and Pearson."""
        rest = n_rows * self.n_trials - total
        low = betaincinv(total, rest + 1, failure / 2) if total else 0.0
        high = betainccinv(total + 1, rest, failure / 2) if rest else 1.0
        return self.n_trials * low, self.n_trials * high

    def _law(self, mean: Any) -> Any:
        return stats.binom(self.n_trials, self._parameter(mean))


class Bernoulli(Binomial):
    """:class:`Binomial` with one trial: a single column of zeros and ones."""

    n_trials = 1

    def __init__(self) -> None:
        pass


def _edges(chance: float, level: Any) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """Where either likelihood ratio against ``chance`` meets one of the level's.

    Two points below ``chance`` and two above. At level 0 or 1 one may be 0 / 0, which
    is no condition.
    """
    size = np.abs(2 * np.asarray(level) - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        below = chance / (1 + size), (chance - size) / (1 - size)
        return below, (chance / (1 - size), (chance + size) / (1 + size))


def _removing(chance: float, alpha: float) -> Intervals:
    """The chances that remove ``chance``, on both sides (Pandey and Kulkarni, Lemma 34)."""
    below, above = _edges(chance, alpha)
    return [(0, 1)] if alpha == 0.5 else [(0, np.fmin(*below)), (np.fmax(*above), 1)]


def _preserving(chance: float, epsilon: Any) -> tuple[Any, Any]:
    below, above = _edges(chance, epsilon)
    return np.fmax(*below), np.fmin(*above)
