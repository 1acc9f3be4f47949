"""One curve below, or above, each of several."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._typing import Floats
from ._atoms import Atoms
from ._curve import Tail, TradeOff
from ._piecewise import Piecewise, convex_minorant


@dataclass(frozen=True)
class _Extreme(Piecewise):
    curves: tuple[TradeOff, ...]

    def __post_init__(self) -> None:
        if not self.curves:
            raise ValueError("At least one curve is needed.")

    def inverse(self) -> Self:
        return type(self)(tuple(curve.inverse() for curve in self.curves))

    def _tails(self) -> list[Tail]:
        """The tails of all the curves, or none if one is not known."""
        tails = [tail for curve in self.curves if (tail := curve._tail()) is not None]
        return tails if len(tails) == len(self.curves) else []


class LowerHull(_Extreme):
    """The convex hull of the lowest of ``curves``; see :func:`lower_hull`."""

    def tv(self) -> float:
        return max(curve.tv() for curve in self.curves)

    def _list_atoms(self) -> Atoms:
        corners = [curve._bracket()[0].corners for curve in self.curves]
        return convex_minorant(*np.concatenate(corners, axis=1))._atoms

    def _power(self, x: Floats) -> Floats:
        # The hull's corners cannot hold a power of less than 1e-16; the curves can.
        powers = [curve._power(x) for curve in self.curves]
        return np.max([super()._power(x), *powers], axis=0)

    def _tail(self) -> Tail | None:
        return max(self._tails(), default=None)


class UpperBound(_Extreme):
    """The highest of ``curves`` at each point; see :func:`upper_bound`."""

    def _evaluate(self, x: Floats) -> Floats:
        return np.max([curve.upper(x) for curve in self.curves], axis=0)

    def _power(self, x: Floats) -> Floats:
        return np.min([curve.upper._power(x) for curve in self.curves], axis=0)

    def _list_atoms(self) -> Atoms:
        """The corners of all the curves, and the points where one overtakes another."""
        x = np.unique(np.concatenate([c._bracket()[1].corners[0] for c in self.curves]))
        values = np.array([curve.upper(x) for curve in self.curves])
        leaders = values.argmax(axis=0)
        at = np.flatnonzero(np.diff(leaders))
        before, after = (
            values[leaders[at], i] - values[leaders[at + 1], i] for i in (at, at + 1)
        )
        crossings = x[at] + (x[at + 1] - x[at]) * before / (before - after)
        # Rounding could push a crossing beyond the end of the curves.
        x = np.append(x, np.minimum(crossings, x[at + 1]))
        return convex_minorant(x, self._evaluate(x))._atoms

    def _tail(self) -> Tail | None:
        return min(self._tails(), default=None)


def lower_hull(*curves: TradeOff) -> TradeOff:
    """The highest trade-off function on or below all of ``curves``.

    It is one of them if that one is the lowest. Smooth curves that cross are rounded
    downward to a fine polygon.
    """
    if len(curves) == 1:
        return curves[0]
    lowest = min(curves, key=lambda curve: (-curve.tv(), -getattr(curve, "shift", 0)))
    return lowest if all(lowest <= curve for curve in curves) else LowerHull(curves)


def upper_bound(*curves: TradeOff) -> TradeOff:
    """The lowest trade-off function on or above all of ``curves``: their maximum.

    It is one of them if that one is the highest.
    """
    if len(curves) == 1:
        return curves[0]
    highest = min(curves, key=lambda curve: (curve.tv(), getattr(curve, "shift", 0)))
    return highest if all(curve <= highest for curve in curves) else UpperBound(curves)
