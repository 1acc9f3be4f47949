"""Rules that rank the forget rows, first to go first.

A name such as ``strategy="influence"`` stands for the class with its defaults.
"""

from ._influence import Influence
from ._likelihood_ratio import LikelihoodRatio
from ._matching import Matching
from ._random import Random
from ._selective import Selective
from ._strategy import Strategy

__all__ = ["Influence", "LikelihoodRatio", "Matching", "Random", "Selective", "Strategy"]
