"""Certified levels in families whose members differ by a shift."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.moments import Whitening
from .._typing import Floats, Positions
from ..tradeoff import GaussianCurve, LocationCurve, TradeOff
from ..tradeoff._location import STANDARD_NORMAL, shift_tv
from ..tradeoff._noise import Noise
from ._family import Estimate


@dataclass(frozen=True)
class ShiftEstimate(Estimate):
    """A confidence ball around each estimate; the triangle inequality does the rest.

    True distances lie within a factor ``1 +- stretch`` of those under ``whitening``.
    """

    radii: Floats
    noise: Noise
    whitening: Whitening
    stretch: float = 0.0

    def alpha(self, centres: Floats, population: int) -> Any:
        distance = self.whitening.norm(centres - self.estimates[population], at_least=True)
        radius = self.radii[population]
        return np.maximum((1 - self.stretch) * distance - radius, 0)

    def epsilon(self, centres: Floats, population: int) -> Any:
        distance = self.whitening.norm(centres - self.estimates[population])
        return (1 + self.stretch) * distance + self.radii[population]

    def removal(self, centre: Floats, population: int) -> TradeOff:
        return shift_curve(self.noise, float(self.alpha(centre, population)))

    def preservation(self, centre: Floats, population: int) -> TradeOff:
        return shift_curve(self.noise, float(self.epsilon(centre, population)))

    def summary(
        self, centres: Floats, forgotten: Positions, retained: Positions
    ) -> dict[str, Floats]:
        alpha = np.min([self.alpha(centres, each) for each in forgotten], axis=0)
        epsilon = np.max([self.epsilon(centres, each) for each in retained], axis=0)
        return {
            "alpha": alpha,
            "epsilon": epsilon,
            "removal_tv": shift_tv(self.noise, alpha),
            "preservation_tv": shift_tv(self.noise, epsilon),
        }


def shift_curve(noise: Noise, shift: float) -> TradeOff:
    return GaussianCurve(shift) if noise == STANDARD_NORMAL else LocationCurve(noise, shift)
