"""Certified removal of rows from a trained model."""

from ._certificate import RemovalCertificate
from ._estimator import CertifiedUnlearner
from ._newton import newton_steps_needed

__all__ = ["CertifiedUnlearner", "RemovalCertificate", "newton_steps_needed"]
