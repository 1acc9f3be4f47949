"""Selective removal, the distance rule of Pandey and Kulkarni."""

from .._typing import Floats
from ._metrics import METRICS
from ._problem import Problem
from ._strategy import BuiltIn


class Selective(BuiltIn):
    """Delete the rows farthest from the retain mean first.

    It loses its edge over random removal as the dimension grows.
    """

    _name = "selective"

    def _scores(self, problem: Problem) -> Floats:
        distances = METRICS[problem.metric](problem.retain)
        return distances(problem.forget, problem.retain.mean)
