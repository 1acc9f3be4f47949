"""Certified curves in the families of counts."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Floats, Positions
from ..tradeoff import TradeOff, lower_hull
from ._family import Estimate, Family, Observed, single_columns
from ._misfit import count_misfits


class CountFamily(Family):
    """A family on the integers, whose parameter is proportional to the mean count."""

    @property
    @abstractmethod
    def _largest_count(self) -> float: ...

    @abstractmethod
    def _parameter(self, mean: Any) -> Any: ...

    @abstractmethod
    def _crossing(self, low: Floats, high: Floats) -> Floats:
        """The count at which the laws with these means have equal mass."""

    @abstractmethod
    def _interval(self, total: float, n_rows: int, failure: float) -> tuple[float, float]:
        """An exact two-sided confidence interval for the mean count."""

    @abstractmethod
    def _law(self, mean: Any) -> Any:
        """The frozen SciPy distribution."""

    def _tv(self, a: Floats, b: Floats) -> Floats:
        """The total variation for these means. The best test cuts where the laws cross."""
        low, high = np.minimum(a, b), np.maximum(a, b)
        with np.errstate(divide="ignore", invalid="ignore"):
            cut = self._crossing(low, high)
        cut = np.minimum(np.where(np.isnan(cut), low, cut), self._largest_count - 1)
        return self._law(low).cdf(cut) - self._law(high).cdf(cut)

    def _estimate(self, observed: Observed, delta: float) -> "CountEstimate":
        columns = single_columns(self, observed)
        for name, counts in zip(observed.names, columns, strict=True):
            invalid = (counts < 0) | (counts > self._largest_count) | (counts % 1 != 0)
            if invalid.any():
                raise ValueError(
                    f"{self!r} needs whole counts from 0 to {self._largest_count:g}, but "
                    f"the {name} hold {counts[invalid][0]:g}."
                )
        failure = delta / len(columns)
        return CountEstimate(
            np.zeros(1),
            np.array([[counts.mean()] for counts in columns]),
            (f"Each set has a law of the family {self!r}.",),
            count_misfits(observed, columns, self._law),
            np.array([self._interval(float(c.sum()), len(c), failure) for c in columns]),
            self,
        )


@dataclass(frozen=True)
class CountEstimate(Estimate):
    """An interval for each mean count.

    On either side of a member, the farther of two others is the easier to tell from it.
    """

    intervals: Floats
    family: CountFamily

    def removal(self, centre: Floats, population: int) -> TradeOff:
        return self._against(centre, np.clip(centre, *self.intervals[population]).item())

    def preservation(self, centre: Floats, population: int) -> TradeOff:
        return lower_hull(
            *(self._against(centre, end) for end in self.intervals[population])
        )

    def summary(
        self, centres: Floats, forgotten: Positions, retained: Positions
    ) -> dict[str, Floats]:
        means = np.clip(centres, 0, self.family._largest_count)
        nearest = np.clip(means, *self.intervals[forgotten].T)
        removal = self.family._tv(means, nearest).min(axis=1)
        preservation = self.family._tv(means, self.intervals[retained].ravel()).max(axis=1)
        return {"removal_tv": removal, "preservation_tv": preservation}

    def _against(self, centre: Floats, mean: float) -> TradeOff:
        own = float(np.clip(centre.item(), 0, self.family._largest_count))
        return self.family.tradeoff(*map(self.family._parameter, (own, mean)))
