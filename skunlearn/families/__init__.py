"""Parametric families: their curves, feasible regions, frontiers and certificates."""

from ._binomial import Bernoulli, Binomial
from ._family import Family
from ._gaussian import Gaussian
from ._log_concave import Laplace, LogConcave, Logistic, Uniform
from ._poisson import Poisson
from ._region import Region
from ._signals import HilbertGaussian, WhiteNoise

__all__ = [
    "Bernoulli",
    "Binomial",
    "Family",
    "Gaussian",
    "HilbertGaussian",
    "Laplace",
    "LogConcave",
    "Logistic",
    "Poisson",
    "Region",
    "Uniform",
    "WhiteNoise",
]
