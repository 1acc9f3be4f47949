"""The threshold that the hidden flags give, and what else they show.

The hidden flags are a random sample of the domain's unflagged units, whatever score was
learned from the others. A threshold at the j-th lowest of their scores misses more than a
share s of the domain only if fewer than j of them fall in its lowest share s. That has at
most a binomial probability, which counts the domain as endless; a finite one does better,
since its flagged units are found in any case.
"""

import math

import numpy as np
from scipy import stats

from .._typing import Floats

# No score can be learned from fewer flags than this.
MIN_KNOWN = 5
# In standard errors. With less, the least of many noisy estimates comes out too low.
_NOISE_PENALTY = 4


def n_hidden_needed(recall: float, delta: float) -> int:
    return math.ceil(math.log(delta) / math.log(recall) - 1e-12)


def n_allowed_below(n_hidden: int, recall: float, delta: float) -> int:
    """How many hidden units may lie below the threshold; -1 if even none is too many."""
    chances = stats.binom.cdf(np.arange(n_hidden), n_hidden, 1 - recall)
    return int(np.count_nonzero(chances <= delta)) - 1


def count_to_hide(n_flagged: int, recall: float, delta: float) -> int:
    """About half, less any that would not raise the threshold, and at least enough."""
    count = max(n_flagged // 2, needed := n_hidden_needed(recall, delta))
    allowed, counts = n_allowed_below(count, recall, delta), np.arange(needed, count + 1)
    return int(counts[stats.binom.cdf(allowed, counts, 1 - recall) <= delta][0])


def estimate_unflagged(hidden: Floats, unflagged: Floats) -> float:
    """How many of the ``unflagged`` rows are in the domain, from the sorted scores.

    Where the scores are highest nearly every row is in the domain, so the rows above a
    threshold are as large a share of the domain as the ``hidden`` ones are of theirs. Any
    other rows only add to that estimate, so the least one is taken, with a penalty for its
    noise.
    """
    shares = 1 - np.searchsorted(hidden, hidden) / len(hidden)
    counts = len(unflagged) - np.searchsorted(unflagged, hidden)
    noise = np.sqrt((1 - shares) / (shares * len(hidden)) + 1 / (counts + 1))
    estimates = counts / shares
    upper = np.where(
        shares >= 0.4, (estimates + 1) * np.exp(_NOISE_PENALTY * noise), np.inf
    )
    return float(estimates[np.argmin(upper)])
