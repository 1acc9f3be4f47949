"""Curves of a law against its own shift."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .._typing import Floats
from ._curve import TradeOff


@dataclass(frozen=True)
class GaussianCurve(TradeOff):
    """``T(N(0, 1), N(shift, 1))``; see :func:`gaussian`."""

    shift: float

    def __post_init__(self) -> None:
        if not self.shift >= 0:
            raise ValueError(f"shift must be a distance; got {self.shift!r}.")

    def _evaluate(self, x: Floats) -> Floats:
        if math.isinf(self.shift):
            return np.zeros_like(x)
        return ndtr(-self.shift - ndtri(x))

    def tv(self) -> float:
        return math.erf(self.shift / math.sqrt(8))

    def kl(self) -> float:
        return self.shift * self.shift / 2


def gaussian(shift: float) -> GaussianCurve:
    """The curve of two unit Gaussians whose means are ``shift`` apart.

    Examples
    --------
    >>> from skunlearn.tradeoff import gaussian
    >>> print(f"{gaussian(1.0)(0.05):.4f}")
    0.7405
    """
    return GaussianCurve(abs(float(shift)))
