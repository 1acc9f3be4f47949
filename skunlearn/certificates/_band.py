"""An upper confidence band for a tail probability, at all thresholds together."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import betainccinv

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
    uniform = counts / n + math.sqrt(math.log(2 / failure) / (2 * n))
    steps, exact = _exact_steps(n, failure)
    return np.minimum(uniform, exact[np.searchsorted(steps, counts)])


@lru_cache(maxsize=2048)
def _exact_steps(n: int, failure: float) -> tuple[Positions, Floats]:
    steps = tail_counts(n)
    return steps, np.append(
        betainccinv(steps + 1, n - steps, failure / (2 * len(steps))), 1
    )
