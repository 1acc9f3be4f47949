"""Confidence bounds on the means of bounded numbers, by betting against a claim.

If a bet's gain is at least -1 and its mean is at most 0, the wealth after staking a fixed
share on each row has a mean of at most 1. So a wealth of ``1 / failure`` refutes that
mean (Waudby-Smith and Ramdas, 2024). The bounds adapt to the variance.
"""

import math

import numpy as np
from scipy.special import logsumexp

from .._typing import Floats

# The wealth is divided among these stakes. High ones suit numbers that vary little.
_STAKES = np.array([0.98, 0.8, 0.55, 0.3, 0.14, 0.06, 0.02])
# Bounds are worked out to this precision, always on the safe side.
_STEP = 2.0**-10


def upper_mean(values: Floats, failure: float) -> float:
    """An upper bound on the mean of the law of ``values``, which lie in [0, 1]."""
    levels, counts = np.unique(np.ceil(values / _STEP) * _STEP, return_counts=True)
    low, high = 0.0, 1.0
    while high - low > _STEP / 8:
        claim = (low + high) / 2
        gains = (claim - np.minimum(levels, 1)) / (1 - claim)
        if _refutes(np.log1p(np.outer(_STAKES, gains)) @ counts, failure):
            high = claim
        else:
            low = claim
    return high


def upper_imprint(model: Floats, original: Floats, floor: Floats, failure: float) -> float:
    """An upper bound on ``(model - floor) / (original - floor)`` in the means.

    The gaps lie in [0, 1]. It is infinite unless the denominator is shown to be positive.
    """

    def log_wealth(place: float) -> Floats:
        # A place up to 1 is the imprint itself, and from there to 2 is 2 - 1 / imprint.
        # On either stretch the gain is linear in the place, and has mean 0 at the truth.
        gains = min(place, 1) * (original - floor) + min(2 - place, 1) * (floor - model)
        return np.log1p(np.outer(_STAKES, gains)).sum(axis=1)

    def highest(low: float, high: float) -> float | None:
        """The top of the places in this stretch that are not refuted."""
        # Each stake's log wealth is concave, and so is least at one of the ends.
        if _refutes(np.minimum(log_wealth(low), log_wealth(high)), failure):
            return None
        if high - low <= _STEP:
            return high
        return highest((low + high) / 2, high) or highest(low, (low + high) / 2)

    place = highest(1, 2) or highest(0, 1) or 0.0
    return place if place <= 1 else math.inf if place == 2 else 1 / (2 - place)


def _refutes(log_wealths: Floats, failure: float) -> bool:
    return bool(logsumexp(log_wealths) >= math.log(len(_STAKES) / failure))
