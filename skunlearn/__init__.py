"""Distributional unlearning for scikit-learn, with certificates."""

from . import families, metrics, tradeoff
from ._pipeline import UnlearningPipeline, make_unlearning_pipeline
from ._selection import Selection
from ._unlearner import DistributionalUnlearner
from ._version import __version__
from .certificates import Certificate, FamilyMisfitWarning

__all__ = [
    "Certificate",
    "DistributionalUnlearner",
    "FamilyMisfitWarning",
    "Selection",
    "UnlearningPipeline",
    "__version__",
    "families",
    "make_unlearning_pipeline",
    "metrics",
    "tradeoff",
]
