"""Trade-off functions: the least type II error at each type I error.

Curves are callable and immutable. ``f <= g`` is the Blackwell order, ``f.tensor(g)``
the curve of independent pairs taken together, and ``f ** n`` that of ``n`` copies.
"""

from ._counts import BinomialCurve, PoissonCurve, bernoulli, binomial, poisson
from ._curve import TradeOff
from ._extremes import LowerHull, UpperBound, lower_hull, upper_bound
from ._limits import Limit, gaussian_limit, poisson_limit
from ._location import GaussianCurve, LocationCurve, gaussian, location
from ._piecewise import DiscreteCurve, Polygon, discrete
from ._product import Product, convolve, tensor

__all__ = [
    "BinomialCurve",
    "DiscreteCurve",
    "GaussianCurve",
    "Limit",
    "LocationCurve",
    "LowerHull",
    "PoissonCurve",
    "Polygon",
    "Product",
    "TradeOff",
    "UpperBound",
    "bernoulli",
    "binomial",
    "convolve",
    "discrete",
    "gaussian",
    "gaussian_limit",
    "location",
    "lower_hull",
    "poisson",
    "poisson_limit",
    "tensor",
    "upper_bound",
]
