"""What every trade-off function offers."""

import math
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_positive
from .._typing import Floats
from ._atoms import Atoms


class Growth(IntEnum):
    """How heavy the upper tail of the log-likelihood ratio is."""

    BOUNDED = 0
    GAUSSIAN = 1
    POISSON = 2
    INFINITE = 3


#: A growth and its size: the bound, the shift, the log-ratio per count, or the mass
#: at infinity. Near x = 0 the greater tail has the lower curve, if only at 1e-1000.
Tail: TypeAlias = tuple[Growth, float]


class TradeOff(ABC):
    """The trade-off function ``T(P, Q)`` of two laws.

    ``f(x)`` is the least type II error, under Q, of any test whose type I error,
    under P, is at most ``x``. The lower the curve, the easier P and Q are to tell
    apart; ``1 - x`` means that they are equal.

    ``f <= g`` is the Blackwell order: ``f(x) <= g(x)`` for every ``x``. It is partial,
    so ``f <= g`` and ``g <= f`` may both be false. ``f == g`` asks whether two curves
    were built alike.
    """

    def __call__(self, x: ArrayLike) -> Any:
        """The type II error at each type I error ``x`` in [0, 1]."""
        x = check_errors(x)
        return self._evaluate(np.atleast_1d(x)).reshape(x.shape)[()]

    @abstractmethod
    def inverse(self) -> "TradeOff":
        """``T(Q, P)``, the curve mirrored in the diagonal."""

    @abstractmethod
    def tv(self) -> float:
        """The total variation distance between P and Q."""

    @abstractmethod
    def kl(self) -> float:
        """The divergence KL(Q || P), in nats."""

    def renyi(self, order: float) -> float:
        """The Rényi divergence of Q from P, in nats. At order 1 it is :meth:`kl`.

        Times ``order - 1`` it is the logarithm of the Hellinger transform, the integral of
        ``q ** order * p ** (1 - order)``.
        """
        if check_positive(order, "order") == 1:
            return self.kl()
        return max(0.0, self._log_transform(float(order)) / (order - 1))

    def hellinger(self) -> float:
        """The Hellinger distance between P and Q, from 0 if equal to 1 if disjoint."""
        return math.sqrt(-math.expm1(-self.renyi(0.5) / 2))

    @property
    def lower(self) -> "TradeOff":
        """An envelope from below: the curve itself, unless it is numerical."""
        return self

    @property
    def upper(self) -> "TradeOff":
        """An envelope from above: the curve itself, unless it is numerical."""
        return self

    def tensor(self, other: "TradeOff") -> "TradeOff":
        """The curve of this pair and an independent one, observed together."""
        from ._product import tensor

        return tensor(self, other)

    def __pow__(self, copies: int) -> "TradeOff":
        from ._product import tensor

        return tensor(self, copies=copies)

    def __le__(self, other: "TradeOff") -> bool:
        from ._order import lies_below

        return lies_below(self, other) if isinstance(other, TradeOff) else NotImplemented

    @abstractmethod
    def _evaluate(self, x: Floats) -> Floats: ...

    @abstractmethod
    def _power(self, x: Floats) -> Floats:
        """``1 - f(x)``, accurate where it is tiny."""

    @abstractmethod
    def _bracket(self) -> tuple[Atoms, Atoms]:
        """Two discrete pairs, whose curves lie just below and just above this one."""

    @abstractmethod
    def _tail(self) -> Tail | None:
        """The upper tail of the log-likelihood ratio, or None if it is not known."""

    def _log_transform(self, order: float) -> float:
        """The logarithm of the Hellinger transform, at a positive order other than 1."""
        return self._bracket()[1].log_transform(order)

    def _simplest(self) -> "TradeOff":
        """The same curve, in the form that has the most closed-form rules."""
        return self


def check_errors(x: ArrayLike) -> Floats:
    x = np.asarray(x, dtype=np.float64)
    if x.size and not (x.min() >= 0 and x.max() <= 1):
        outside = x[~((x >= 0) & (x <= 1))].flat[0]
        raise ValueError(f"x is a type I error and must be in [0, 1]; got {outside}.")
    return x
