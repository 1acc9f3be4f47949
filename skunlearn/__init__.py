"""Distributional unlearning for scikit-learn, with certificates."""

from . import (
    audit,
    bounds,
    certificates,
    families,
    finder,
    metrics,
    plot,
    removal,
    strategies,
    tradeoff,
)
from ._pipeline.pipeline import UnlearningPipeline, make_unlearning_pipeline
from ._pipeline.search import BudgetSearchCV
from ._selection.selection import Selection
from ._selection.target import Target
from ._selection.unlearner import DistributionalUnlearner
from ._version import __version__
from .audit import Auditor, ModelCertificate
from .certificates import Certificate, FamilyMisfitWarning, compose
from .finder import DomainCertificate, DomainFinder
from .removal import CertifiedUnlearner

__all__ = [
    "Auditor",
    "BudgetSearchCV",
    "Certificate",
    "CertifiedUnlearner",
    "DistributionalUnlearner",
    "DomainCertificate",
    "DomainFinder",
    "FamilyMisfitWarning",
    "ModelCertificate",
    "Selection",
    "Target",
    "UnlearningPipeline",
    "__version__",
    "audit",
    "bounds",
    "certificates",
    "compose",
    "families",
    "finder",
    "make_unlearning_pipeline",
    "metrics",
    "plot",
    "removal",
    "strategies",
    "tradeoff",
]
