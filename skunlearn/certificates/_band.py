"""Upper confidence bands for a tail probability, at all thresholds together."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betainccinv, rel_entr

from .._typing import Floats, Positions


@lru_cache(maxsize=256)
def tail_counts(n: int) -> Positions:
    """The small counts at which an exact binomial bound beats a uniform margin."""
    return np.unique(np.geomspace(1, max(n / 6, 1), 16).astype(np.intp)) - 1


def upper_band(counts: Positions, n: int, failure: float) -> Floats:
    """Bound the probabilities of tails that hold ``counts`` of ``n`` i.i.d. rows.

    The bounds hold together for all upper tails of one score, whatever its law, with
    probability ``1 - failure``. Half of ``failure`` goes to the one-sided DKW
    inequality (Massart's constant). The rest goes to a few order statistics, whose
    tail mass is at most Beta distributed: for well separated samples their bounds
    shrink like 1/n, not 1/sqrt(n).
    """
    if not n:  # A population of few and unequal units may have no measured row at all.
        return np.ones(counts.shape)
    uniform = counts / n + math.sqrt(math.log(2 / failure) / (2 * n))
    steps, exact = _exact_steps(n, failure)
    return np.minimum(uniform, exact[np.searchsorted(steps, counts)])


@lru_cache(maxsize=2048)
def _exact_steps(n: int, failure: float) -> tuple[Positions, Floats]:
    steps = tail_counts(n)
    return steps, np.append(
        betainccinv(steps + 1, n - steps, failure / (2 * len(steps))), 1
    )


class MixtureBand:
    """``upper_band`` for populations that are mixed in known ``shares``.

    ``n_rows`` has the number of measured rows of each. One band for the mixture is far
    narrower than the mixture of a band for each.
    """

    def __init__(self, shares: Floats, n_rows: Positions, failure: float) -> None:
        self._weights = np.repeat(shares / np.maximum(n_rows, 1), n_rows)
        self._failure, self._steps = failure, None
        if len(shares) > 1 and n_rows.any():
            levels, bounds = _weighted_steps(self._weights, failure)
            # A population without measured rows may lie wholly in any tail.
            self._steps = levels, np.append(bounds + shares[n_rows == 0].sum(), 1)

    def __call__(self, descending: Positions, counts: Positions) -> Floats:
        """Bound the tails that hold the first ``counts`` of the rows ``descending``.

        The rows are numbered through the populations in turn.
        """
        if self._steps is None:
            return upper_band(counts, len(self._weights), self._failure)
        levels, bounds = self._steps
        tails = np.append(0, self._weights[descending].cumsum())[counts]
        return bounds[levels.searchsorted(tails)]


def _weighted_steps(weights: Floats, failure: float) -> tuple[Floats, Floats]:
    """Levels of a tail's weight, and a bound on its mean if it is within each.

    The rows are independent, but have different laws. So each level gets an equal part of
    ``failure``, and the better of Hoeffding's (1963) Theorems 1 and 2.
    """
    n_rows, n_levels = len(weights), 4 * math.isqrt(len(weights))
    levels = weights.sum() * (np.arange(n_levels) / n_levels) ** 2
    surprise, most = math.log(n_levels / failure), n_rows * weights.max()
    seen = levels / most
    low, high = seen, np.ones(n_levels)
    for _ in range(20):
        middle = (low + high) / 2
        divergence = rel_entr(seen, middle) + rel_entr(1 - seen, 1 - middle)
        is_plausible = n_rows * divergence < surprise
        low, high = (
            np.where(is_plausible, middle, low),
            np.where(is_plausible, high, middle),
        )
    margin = math.sqrt(surprise * weights.dot(weights) / 2)
    return levels, np.minimum(most * high, levels + margin)
