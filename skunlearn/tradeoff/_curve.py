"""What every trade-off function offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Floats


class TradeOff(ABC):
    """The trade-off function ``T(P, Q)`` of two laws.

    ``f(x)`` is the least type II error, under Q, of any test whose type I error,
    under P, is at most ``x``. The lower the curve, the easier P and Q are to tell
    apart; ``1 - x`` means that they are equal.
    """

    def __call__(self, x: ArrayLike) -> Any:
        """The type II error at each type I error ``x`` in [0, 1]."""
        x = np.asarray(x, dtype=np.float64)
        if x.size and not (x.min() >= 0 and x.max() <= 1):
            outside = x[~((x >= 0) & (x <= 1))].flat[0]
            raise ValueError(f"x is a type I error and must be in [0, 1]; got {outside}.")
        return self._evaluate(np.atleast_1d(x)).reshape(x.shape)[()]

    @abstractmethod
    def _evaluate(self, x: Floats) -> Floats: ...

    @abstractmethod
    def tv(self) -> float:
        """The total variation distance between P and Q."""

    @abstractmethod
    def kl(self) -> float:
        """The divergence KL(Q || P), in nats."""
