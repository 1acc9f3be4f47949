"""Rules that rank the forget rows, first to go first."""

from collections.abc import Callable

from .._typing import Floats
from ._metrics import METRICS
from ._problem import Problem
from ._random import random_scores
from ._selective import selective_scores

STRATEGIES: dict[str, Callable[[Problem], Floats]] = {
    "random": random_scores,
    "selective": selective_scores,
}

__all__ = ["METRICS", "STRATEGIES", "Problem"]
