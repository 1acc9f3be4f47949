"""The Blackwell order: by rule where one exists, and else by comparing the curves."""

import numpy as np

from .._typing import Floats
from ._counts import BinomialCurve, PoissonCurve
from ._curve import Growth, TradeOff
from ._extremes import LowerHull, UpperBound
from ._location import ShiftCurve
from ._piecewise import Piecewise
from ._product import Product

# Relative allowances for rounding, in parameters and in the values of curves.
_RULE_ROUNDING = 1e-13
_CURVE_ROUNDING = 1e-9
# The envelopes of a numerical product say nothing about errors smaller than this.
_NUMERICAL_RESOLUTION = 1e-9


def lies_below(f: TradeOff, g: TradeOff) -> bool:
    """Whether ``f(x) <= g(x)`` for all x. For envelopes: whether they prove it."""
    if (verdict := _by_rule(f, g)) is not None:
        return verdict
    f, g = f._simplest(), g._simplest()
    if g._tail() == (Growth.BOUNDED, 0) or f._tail() == (Growth.INFINITE, 1):
        return True
    if (verdict := _by_rule(f, g)) is not None:
        return verdict
    if isinstance(g, LowerHull):
        return all(f <= curve for curve in g.curves)
    if isinstance(f, UpperBound):
        return all(curve <= g for curve in f.curves)
    if isinstance(g, UpperBound) and any(f <= curve for curve in g.curves):
        return True
    if isinstance(f, LowerHull) and any(curve <= g for curve in f.curves):
        return True
    return _left_half_below(f, g) and _left_half_below(f.inverse(), g.inverse())


def _at_most(a: float, b: float) -> bool:
    return a <= b + _RULE_ROUNDING * abs(b)


def _by_rule(f: TradeOff, g: TradeOff) -> bool | None:
    if f == g:
        return True
    if isinstance(f, ShiftCurve) and isinstance(g, ShiftCurve):
        if (f.noise.name, f.noise.shapes) != (g.noise.name, g.noise.shapes):
            return None
        # All shifts beyond the width of the support are alike.
        f_shift, g_shift = (min(c.shift, c.noise.width) / c.noise.scale for c in (f, g))
        return _at_most(g_shift, f_shift)
    if isinstance(f, PoissonCurve) and isinstance(g, PoissonCurve):
        return _thins_to(f.a, f.b, g.a, g.b)
    if isinstance(f, BinomialCurve) and isinstance(g, BinomialCurve) and f.n == g.n:
        return _garbles_to(f, g)
    if isinstance(f, Product) and isinstance(g, Product) and f.copies == g.copies:
        # Ordered factors give ordered products. Failure decides nothing.
        return all(map(lies_below, f.factors, g.factors)) or None
    return None


def _thins_to(a: float, b: float, c: float, d: float) -> bool:
    """Whether thinning the counts and adding others can turn (a, b) into (c, d)."""
    rounding = _RULE_ROUNDING * max(a, b, c, d)
    return c == d or (
        (a != b and (a < b) == (c < d))
        and abs(d - c) <= abs(b - a) + rounding
        and _at_most(max(c, d) * min(a, b), max(a, b) * min(c, d))
    )


def _garbles_to(f: BinomialCurve, g: BinomialCurve) -> bool:
    """Whether the likelihood ratios of one trial of g lie between those of f."""
    if g.a == g.b or f.a == f.b:
        return g.a == g.b
    for one, other in [(f, g), (f.inverse(), g.inverse())]:
        (p, q), (other_p, other_q) = one._telling_outcome(), other._telling_outcome()
        if not _at_most(other_q * p, q * other_p):
            return False
    return True


def _left_half_below(f: TradeOff, g: TradeOff) -> bool:
    """Compare for x <= 1/2; the inverses cover the rest, without losing digits."""
    f_tail, g_tail = f._tail(), g._tail()
    if f_tail and g_tail and (f_tail[0], f_tail[1] * (1 + _CURVE_ROUNDING)) < g_tail:
        return False
    exact = f.upper is f.lower and g.upper is g.lower
    floor = 1e-290 if exact else _NUMERICAL_RESOLUTION
    f, g = f.upper, g.lower

    def margins(x: Floats) -> Floats:
        """Negative where f is above g, in type II error or in power, beyond rounding."""
        more, stretch = x * (1 + _CURVE_ROUNDING) + floor, 1 + _CURVE_ROUNDING
        pairs = [(f(more), g(x)), (g._power(x), f._power(more))]
        return np.min([1 - low / (high * stretch + floor) for low, high in pairs], axis=0)

    # The convex f is below an edge of g if it is below both its ends.
    x = np.append([0, 0.5], g._bracket()[1].corners[0])
    if isinstance(g, Piecewise):
        return bool(margins(x[x <= 0.5]).min() >= 0)
    x = np.unique([*x, *f._bracket()[1].corners[0], *np.geomspace(1e-280, 0.5, 500)])
    x = x[x <= 0.5]
    # A smooth g may dip below f between two points, so zoom in on the closest call.
    for _ in range(3):
        found = margins(x)
        if found.min() < 0:
            return False
        at = int(np.argmin(found))
        x = np.linspace(x[max(at - 1, 0)], x[min(at + 1, len(x) - 1)], 101)
    return True
