"""Trade-off functions: the least type II error at each type I error."""

from ._curve import TradeOff
from ._location import GaussianCurve, gaussian
from ._polygon import Polygon

__all__ = ["GaussianCurve", "Polygon", "TradeOff", "gaussian"]
