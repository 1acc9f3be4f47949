"""Feasible regions, and the exact ones on the line."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .._checks import check_range
from .._typing import Floats

Intervals: TypeAlias = list[tuple[float, float]]

#: Boundaries belong to a region up to this relative error, so that a level computed
#: as ``Delta + epsilon`` is feasible.
ROUNDING = 1e-14


@dataclass(frozen=True)
class Populations:
    """The parameters of the forget or of the retain populations, with their levels."""

    parameters: Floats
    levels: Floats

    @classmethod
    def both_on_line(
        cls,
        forget: Any,
        retain: Any,
        alpha: Any,
        epsilon: Any,
        parameter_range: tuple[float, float],
        level_range: tuple[float, float] = (0, math.inf),
    ) -> "tuple[Populations, Populations]":
        def side(parameters: Any, name: str, levels: Any, level: str) -> Populations:
            if np.ndim(parameters) > 1:
                raise ValueError(f"{name} must be a number or a sequence of numbers.")
            column = check_range(parameters, name, *parameter_range).reshape(-1, 1)
            return cls.in_space(column, check_range(levels, level, *level_range), name)

        return side(forget, "forget", alpha, "alpha"), side(
            retain, "retain", epsilon, "epsilon"
        )

    @classmethod
    def in_space(cls, parameters: Floats, levels: Floats, name: str) -> "Populations":
        if parameters.ndim < 2:
            parameters = parameters.reshape((-1, 1) if levels.ndim else (1, -1))
        if (
            parameters.ndim > 2
            or not parameters.size
            or levels.shape not in [(), (len(parameters),)]
        ):
            raise ValueError(
                f"{name} must be one or more parameters, with one level for all or one "
                f"for each; got shapes {parameters.shape} and {levels.shape}."
            )
        return cls(parameters, np.broadcast_to(levels, len(parameters)))

    def scalars(self) -> list[tuple[float, float]]:
        return list(zip(self.parameters[:, 0].tolist(), self.levels.tolist(), strict=True))


class Region(ABC):
    """The parameters of the members that meet a removal and a preservation baseline.

    ``m in region`` tests one parameter. Boundaries are included.
    """

    forget: Populations
    retain: Populations

    @abstractmethod
    def __contains__(self, parameter: Any) -> bool: ...

    @property
    @abstractmethod
    def point(self) -> Any:
        """A parameter in the region, or None if none is known."""

    @property
    @abstractmethod
    def is_empty(self) -> bool | None:
        """None if a search could neither find a point nor prove that there is none."""

    @property
    def status(self) -> str:
        """One of "feasible" (at ``point``), "empty" and "unknown"."""
        return {False: "feasible", True: "empty", None: "unknown"}[self.is_empty]

    @property
    def intervals(self) -> Intervals:
        """On the line, the region as sorted closed intervals, perhaps single points."""
        raise AttributeError("Only a region on the line has intervals.")


class LineRegion(Region):
    """The points that lie in one interval of each of the ``conditions``."""

    def __init__(
        self,
        conditions: Iterable[Intervals],
        forget: Populations,
        retain: Populations,
        rounding: float = ROUNDING,
    ) -> None:
        self.forget, self.retain = forget, retain
        magnitude = max(np.abs(each.parameters).max() for each in (forget, retain))
        self._allowance = rounding * float(magnitude)
        # In pairs, so that many populations cost no more than sorting them.
        sets = [*conditions, [(-math.inf, math.inf)], [(-math.inf, math.inf)]]
        while len(sets) > 1:
            odd_one_out = sets[len(sets) // 2 * 2 :]
            sets = [*map(self._intersect, sets[::2], sets[1::2]), *odd_one_out]
        self._intervals = sets[0]

    def _in_order(self, low: float, high: float) -> bool:
        return low <= high or math.isclose(
            low, high, rel_tol=ROUNDING, abs_tol=self._allowance
        )

    def _intersect(self, first: Intervals, second: Intervals) -> Intervals:
        """Intersect two ascending lists in one sweep."""
        overlaps, i, j = [], 0, 0
        while i < len(first) and j < len(second):
            low, high = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
            if self._in_order(low, high) and low < math.inf and high > -math.inf:
                overlaps.append((float(min(low, high)), float(high)))
            i, j = (i + 1, j) if first[i][1] < second[j][1] else (i, j + 1)
        return overlaps

    def __contains__(self, parameter: Any) -> bool:
        m = check_range(parameter, "A parameter").item()
        return any(
            self._in_order(a, m) and self._in_order(m, b) for a, b in self._intervals
        )

    def __repr__(self) -> str:
        pieces = " + ".join(f"[{low:g}, {high:g}]" for low, high in self._intervals)
        return f"Region({pieces or 'empty'})"

    @property
    def intervals(self) -> Intervals:
        return list(self._intervals)

    @property
    def is_empty(self) -> bool:
        return not self._intervals

    @property
    def point(self) -> float | None:
        if not self._intervals:
            return None
        widest = max(self._intervals, key=lambda ends: ends[1] - ends[0])
        finite = [end for end in widest if math.isfinite(end)]
        return sum(finite) / len(finite) if finite else 0.0


def shift_region(
    forget: Populations, retain: Populations, unit: float = 1.0, width: float = math.inf
) -> LineRegion:
    """The region of a shift family. The gaps between forbidden intervals stay feasible.

    A level counts in ``unit``, and stops counting at the ``width`` of the support.
    """
    conditions = [
        [(centre - unit * level, centre + unit * level)]
        for centre, level in retain.scalars()
        if level < width
    ]
    for centre, level in forget.scalars():
        if reach := unit * min(level, width):
            conditions.append([(-math.inf, centre - reach), (centre + reach, math.inf)])
    return LineRegion(conditions, forget, retain)
