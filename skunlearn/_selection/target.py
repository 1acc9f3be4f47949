"""A budget given as the guarantee that it must reach."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .._checks import check_range, is_number
from .._data.ranking import Ranking
from .._typing import Floats
from ..certificates._evidence import REMOVAL_LEVELS, Evidence, Summary
from ..certificates._report import round_down, round_up
from .path import Path


@dataclass(frozen=True, kw_only=True, repr=False)
class Target:
    """Levels to certify; as ``n_r`` it takes the smallest budget that certifies all.

    A certificate holds for all budgets at once, so choosing one this way is safe.
    With several populations, each must reach the levels.

    Parameters
    ----------
    alpha, epsilon : float or None, default=None
        The least distance from the forget law, and the greatest from the retain law.
        They need a Gaussian or log-concave family.
    removal_tv, preservation_tv : float or None, default=None
        The same in total variation, for any certificate.

    Examples
    --------
    >>> import numpy as np
    >>> from skunlearn import DistributionalUnlearner, Target
    >>> rng = np.random.default_rng(0)
    >>> forget, retain = rng.normal(3, 1, 1000), rng.normal(0, 1, 1000)
    >>> DistributionalUnlearner(Target(preservation_tv=0.2)).fit(forget, retain).n_r_
    750
    """

    alpha: float | None = None
    epsilon: float | None = None
    removal_tv: float | None = None
    preservation_tv: float | None = None

    def __post_init__(self) -> None:
        if not self._levels:
            raise ValueError(
                "A Target needs alpha, epsilon, removal_tv or preservation_tv."
            )
        for name, level in self._levels.items():
            if not is_number(level):
                raise ValueError(f"{name} must be a number or None; got {level!r}.")
            check_range(level, name, 0, 1 if name.endswith("_tv") else math.inf)

    def __repr__(self) -> str:
        return f"Target({', '.join(f'{k}={v}' for k, v in self._levels.items())})"

    @property
    def _levels(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: level for name, level in given.items() if level is not None}

    def _shortfalls(self, summary: Summary) -> tuple[Floats, Floats]:
        """By how much each budget misses the removal and the preservation levels."""
        if missing := self._levels.keys() - summary.keys():
            raise ValueError(
                f"n_r={self!r} asks for {' and '.join(sorted(missing))}, which only a "
                "Gaussian or log-concave family certifies. Name one, or use removal_tv "
                "and preservation_tv."
            )
        removal = preservation = np.zeros(len(summary["removal_tv"]))
        for name, level in self._levels.items():
            if name in REMOVAL_LEVELS:
                removal = np.maximum(removal, level - summary[name])
            else:
                preservation = np.maximum(preservation, summary[name] - level)
        return removal, preservation


def smallest_certified_budget(target: Target, evidence: Evidence, ranking: Ranking) -> int:
    """Levels are not monotone in the budget, so try each that could succeed, in turn."""
    last, first = len(ranking), 0
    known = 0, evidence.states(ranking, np.array([0]))[0]
    closest: tuple[float, float, int, dict[str, float]] | None = None
    while True:
        stop = min(first + evidence.batch_size, ranking.n_units + 1)
        budgets = ranking.rows_in(np.arange(first, stop))
        states = evidence.states(ranking, budgets, known)
        summary = evidence.summary(budgets, states)
        removal, preservation = target._shortfalls(summary)
        for at in np.flatnonzero(removal + preservation <= 1e-9):
            # The certificate has the last word on rounding, and takes the path's sums.
            Path(evidence, ranking, int(budgets[at]))
            levels = evidence.levels(ranking, budgets[at : at + 1])[0]
            if not any(
                target._shortfalls({k: np.array([getattr(levels, k)]) for k in summary})
            ):
                return int(budgets[at])
        at = np.lexsort((removal, preservation))[0]
        if closest is None or (preservation[at], removal[at]) < closest[:2]:
            exact = evidence.exact_summary(budgets[at : at + 1], states[at : at + 1])
            reached = {name: float(exact[name][0]) for name in target._levels}
            closest = preservation[at], removal[at], int(budgets[at]), reached
        if budgets[-1] == last:
            raise _out_of_reach(target, *closest[2:], last)
        known = int(budgets[-1]), states[-1]
        hopeless = evidence.rows_to_gain(max(removal[-1], preservation[-1]))
        first = max(ranking.units_in(min(known[0] + hopeless, last)), stop)


def _out_of_reach(
    target: Target, budget: int, reached: dict[str, float], n_forget: int
) -> ValueError:
    best = ", ".join(
        f"{name}={(round_down if name in REMOVAL_LEVELS else round_up)(level)}"
        for name, level in reached.items()
    )
    return ValueError(
        f"No budget certifies n_r={target!r}. The best within reach is Target({best}), "
        f"with {budget:,} of the {n_forget:,} forget rows deleted."
    )
