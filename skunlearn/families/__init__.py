"""Parametric families, under which a certificate has the levels (alpha, epsilon)."""

from ._gaussian import Gaussian

__all__ = ["Gaussian"]
