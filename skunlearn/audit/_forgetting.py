"""A lower bound on the trade-off function between two classifiers' answers."""

import numpy as np

from .._typing import Floats
from ..tradeoff import Polygon
from ..tradeoff._piecewise import convex_minorant
from ._betting import upper_mean

# The curve gets an edge of each of these slopes, and of each one's inverse.
_SLOPES = np.array([1, 1.25, 1.6, 2.2, 4, 8, 20, 100])


def forgetting_curve(model: Floats, reference: Floats, failure: float) -> Polygon:
    """The curve for a row and one answer drawn from these class probabilities.

    A hockey-stick divergence is the mean of a number in [0, 1] for each row, and a bound
    on it is a line that the curve lies above.
    """

    def divergences(first: Floats, second: Floats) -> Floats:
        by_row = (np.maximum(first - slope * second, 0).sum(axis=1) for slope in _SLOPES)
        return np.array([upper_mean(each, failure / (2 * len(_SLOPES))) for each in by_row])

    steep, flat = 1 - divergences(reference, model), 1 - divergences(model, reference)
    heights = np.concatenate([steep, flat / _SLOPES, [0]])
    slopes = np.concatenate([_SLOPES, 1 / _SLOPES, [0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        crossings = np.subtract.outer(heights, heights) / np.subtract.outer(slopes, slopes)
    x = np.append(0, crossings[(crossings > 0) & (crossings < 1)])
    # Crossings that differ only by rounding would give edges of any slope.
    x = np.unique(x.round(9))
    return convex_minorant(x, np.max(heights - np.outer(x, slopes), axis=1))
