"""Selective removal: the rows farthest from the retain mean go first."""

from .._typing import Floats
from ._metrics import METRICS
from ._problem import Problem


def selective_scores(problem: Problem) -> Floats:
    scores = METRICS[problem.metric](problem.forget, problem.retain)
    problem.forget.check_finite(scores)
    return scores
