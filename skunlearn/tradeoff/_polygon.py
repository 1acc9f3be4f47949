"""Piecewise linear curves, given by their corners."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import rel_entr

from .._typing import Floats
from ._curve import TradeOff


@dataclass(frozen=True)
class Polygon(TradeOff):
    """The curve that joins the corners ``(x, y)``, from ``x = 0`` to ``(1, 0)``."""

    x: tuple[float, ...]
    y: tuple[float, ...]

    def __post_init__(self) -> None:
        x, y = np.array(self.x), np.array(self.y)
        if not (x.shape == y.shape and x.ndim == 1 and len(x) >= 2):
            raise ValueError("x and y must list the same two or more corners.")
        dx, dy = np.diff(x), np.diff(y)
        ends = x[0] == 0 and x[-1] == 1 and y[0] <= 1 and y[-1] == 0
        turns = dx[:-1] * dy[1:] - dy[:-1] * dx[1:]
        if not (ends and all(dx > 0) and all(dy <= 0) and all(turns > -1e-12)):
            raise ValueError(
                "The corners must make a convex, non-increasing curve from x = 0, "
                "y <= 1 to x = 1, y = 0."
            )

    def __repr__(self) -> str:
        return f"Polygon({len(self.x)} corners, tv={self.tv():.4g})"

    def _evaluate(self, x: Floats) -> Floats:
        return np.interp(x, self.x, self.y)

    def tv(self) -> float:
        return float(np.max(1 - np.add(self.x, self.y)))

    def kl(self) -> float:
        # Each edge is an atom; a drop at x = 0 is mass that only Q has.
        p, q = np.diff(self.x, prepend=0), -np.diff(self.y, prepend=1)
        return max(0.0, float(rel_entr(q, p).sum()))


def lower_hull(x: Floats, y: Floats) -> Polygon:
    """The highest trade-off function that passes on or below each point ``(x, y)``."""
    useful = x + y < 1
    x, y = np.append(x[useful], [0, 1]), np.append(y[useful], [1, 0])
    order = np.lexsort((y, x))
    x, y = x[order], y[order]
    stairs = np.append(True, y[1:] < np.minimum.accumulate(y)[:-1])
    stairs[-1] = True
    x, y = x[stairs], y[stairs]
    # The slopes of the convex minorant are the isotonic fit to the slopes.
    corners = isotonic_regression(np.diff(y) / np.diff(x), weights=np.diff(x)).blocks
    return Polygon(tuple(x[corners].tolist()), tuple(y[corners].tolist()))
