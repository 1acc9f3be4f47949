"""Random removal, the baseline."""

from .._typing import Floats
from ._problem import Problem


def random_scores(problem: Problem) -> Floats:
    return problem.rng.random(problem.samples.n_forget)
