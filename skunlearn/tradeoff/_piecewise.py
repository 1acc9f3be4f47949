"""Piecewise linear curves, which are those of discrete pairs."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import kl_div

from .._typing import Floats
from ._atoms import Atoms
from ._curve import Growth, Tail, TradeOff


class Piecewise(TradeOff):
    """A curve with one edge for each atom, by the Neyman-Pearson lemma."""

    @cached_property
    def _atoms(self) -> Atoms:
        return self._list_atoms()

    @abstractmethod
    def _list_atoms(self) -> Atoms: ...

    def tv(self) -> float:
        return min(1.0, float(np.abs(self._atoms.q - self._atoms.p).sum() / 2))

    def kl(self) -> float:
        return max(0.0, float(kl_div(self._atoms.q, self._atoms.p).sum()))

    def _evaluate(self, x: Floats) -> Floats:
        return self._atoms.type_two(x)

    def _power(self, x: Floats) -> Floats:
        return self._atoms.power(x)

    def _bracket(self) -> tuple[Atoms, Atoms]:
        return self._atoms, self._atoms

    def _tail(self) -> Tail | None:
        if self._atoms.p[0] == 0:
            return Growth.INFINITE, float(self._atoms.q[self._atoms.p == 0].sum())
        return Growth.BOUNDED, float(self._atoms.log_ratios[0])


class _FromArrays(Piecewise):
    """A dataclass of read-only arrays, compared by value."""

    def __post_init__(self) -> None:
        for field in fields(self):  # type: ignore[arg-type]
            array = np.array(getattr(self, field.name), dtype=np.float64) + 0.0
            array.flags.writeable = False
            object.__setattr__(self, field.name, array)

    def _arrays(self) -> tuple[Floats, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]

    def __reduce__(self) -> tuple:
        return type(self), self._arrays()

    def __eq__(self, other: Any) -> bool:
        alike = type(other) is type(self)
        return alike and all(map(np.array_equal, self._arrays(), other._arrays()))

    def __hash__(self) -> int:
        return hash(tuple(array.tobytes() for array in self._arrays()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self._atoms)} edges, tv={self.tv():.4g})"


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteCurve(_FromArrays):
    """The curve of two probability vectors; see :func:`discrete`."""

    p: Floats
    q: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p.shape != self.q.shape or self.p.ndim != 1:
            raise ValueError(
                f"p and q must be vectors of one length; got shapes {self.p.shape} and "
                f"{self.q.shape}."
            )
        for name, masses in [("p", self.p), ("q", self.q)]:
            if not (np.all(masses >= 0) and abs(masses.sum() - 1) < 1e-6):
                raise ValueError(f"{name} must be probabilities that add up to 1.")

    def inverse(self) -> "DiscreteCurve":
        return DiscreteCurve(self.q, self.p)

    def _list_atoms(self) -> Atoms:
        return Atoms.sort(self.p / self.p.sum(), self.q / self.q.sum())


@dataclass(frozen=True, eq=False, repr=False)
class Polygon(_FromArrays):
    """The curve that joins the corners ``(x, y)``, from ``x = 0`` to ``(1, 0)``."""

    x: Floats
    y: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        x, y = self.x, self.y
        if not (x.shape == y.shape and x.ndim == 1 and len(x) >= 2):
            raise ValueError("x and y must list the same two or more corners.")
        dx, dy = x[1:] - x[:-1], y[1:] - y[:-1]
        ends = x[0] == 0 and x[-1] == 1 and y[0] <= 1 and y[-1] == 0
        turns = dx[:-1] * dy[1:] - dy[:-1] * dx[1:]
        if not (ends and dx.min() > 0 and dy.max() <= 0 and (turns > -1e-12).all()):
            raise ValueError(
                "The corners must make a convex, non-increasing curve from x = 0, "
                "y <= 1 to x = 1, y = 0."
            )

    def tv(self) -> float:
        return float(np.max(1 - (self.x + self.y)))

    def inverse(self) -> "Polygon":
        # A level run at y = 0 becomes a drop at x = 0, which is left unsaid.
        count = int(np.argmax(self.y == 0)) + 1
        x, y = self.y[:count][::-1], self.x[:count][::-1]
        return Polygon(x, y) if x[-1] == 1 else Polygon(np.append(x, 1), np.append(y, 0))

    def _list_atoms(self) -> Atoms:
        # Each edge is an atom; a drop at x = 0 is mass that only Q has.
        p, q = np.diff(self.x, prepend=0), np.abs(np.diff(self.y, prepend=1))
        first = int(q[0] == 0)
        return Atoms(p[first:], q[first:])


def discrete(p: ArrayLike, q: ArrayLike) -> DiscreteCurve:
    """The curve of two probability vectors over the same outcomes.

    Examples
    --------
    >>> from skunlearn.tradeoff import discrete
    >>> print(f"{discrete([0.5, 0.3, 0.2], [0.2, 0.3, 0.5]).tv():.2f}")
    0.30
    """
    return DiscreteCurve(np.asarray(p), np.asarray(q))


def convex_minorant(x: Floats, y: Floats) -> Polygon:
    """The highest trade-off function that passes on or below each point ``(x, y)``."""
    useful = x + y < 1
    x, y = np.concatenate([x[useful], [0, 1]]), np.concatenate([y[useful], [1, 0]])
    order = np.lexsort((y, x))
    x, y = x[order], y[order]
    stairs = np.ones(len(y), dtype=bool)
    stairs[1:-1] = y[1:-1] < np.minimum.accumulate(y)[:-2]
    x, y = x[stairs], y[stairs]
    # The slopes of the convex minorant are the isotonic fit to the slopes.
    widths = x[1:] - x[:-1]
    corners = isotonic_regression((y[1:] - y[:-1]) / widths, weights=widths).blocks
    return Polygon(x[corners], y[corners])
