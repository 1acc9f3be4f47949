"""Random removal, the baseline."""

from .._typing import Floats
from ._problem import Problem
from ._strategy import BuiltIn


class Random(BuiltIn):
    """Delete forget rows uniformly at random."""

    _name = "random"
    _reads_rows = False

    def _scores(self, problem: Problem) -> Floats:
        return problem.rng.random(problem.samples.n_forget)
