"""What every family offers, to users and to the parametric certificate."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._data.rows import Rows
from .._typing import Floats, Positions
from ..tradeoff import TradeOff
from ._region import Region


@dataclass(frozen=True)
class Observed:
    """A sample of each population, taken before any deletion: forget ones first."""

    samples: Sequence[Rows]
    #: What to call each in a message, such as "forget rows".
    names: Sequence[str]
    n_forget_populations: int
    columns: list[Hashable] | None
    rng: np.random.Generator


@dataclass(frozen=True)
class Estimate(ABC):
    """Confidence regions for the parameters of all populations, which hold together.

    ``estimates`` has a row for each population. It and every ``centre`` below are
    relative to ``origin``.
    """

    origin: Floats
    estimates: Floats
    assumptions: tuple[str, ...]
    misfits: tuple[str, ...]

    @abstractmethod
    def removal(self, centre: Floats, population: int) -> TradeOff:
        """A curve above T(member at ``centre``, each member of the region)."""

    @abstractmethod
    def preservation(self, centre: Floats, population: int) -> TradeOff:
        """A curve below T(member at ``centre``, each member of the region)."""

    @abstractmethod
    def summary(
        self, centres: Floats, forgotten: Positions, retained: Positions
    ) -> dict[str, Floats]:
        """At each centre, the weakest levels of these populations' curves."""


class Family(BaseEstimator, ABC):
    """A set of laws, each given by one parameter: a centre, a rate or a probability."""

    #: The statistic of the edited data that the certified member is fitted by.
    _statistic = "mean"

    @abstractmethod
    def tradeoff(self, a: Any, b: Any) -> TradeOff:
        """The trade-off function of the member ``a`` against the member ``b``."""

    @abstractmethod
    def baseline(self, level: float) -> TradeOff:
        """The curve that a level ``alpha`` or ``epsilon`` stands for."""

    @abstractmethod
    def feasible_region(
        self, forget: Any, retain: Any, alpha: ArrayLike, epsilon: ArrayLike
    ) -> Region:
        """The members that unlearn ``forget`` and preserve ``retain``.

        These are the ``m`` with ``tradeoff(m, forget) <= baseline(alpha)`` and
        ``tradeoff(m, retain) >= baseline(epsilon)``.

        Parameters
        ----------
        forget, retain : parameter or sequence of parameters
            The laws of the populations.
        alpha, epsilon : float or sequence of floats
            The levels: one for all, or one for each population. Where a parameter
            can be a vector, a flat sequence is one vector unless it comes with a
            sequence of levels.
        """

    @abstractmethod
    def pareto_frontier(self, forget: Any, retain: Any, epsilon: ArrayLike) -> Any:
        """The largest ``alpha`` whose region is not empty, for each ``epsilon``."""

    @abstractmethod
    def _estimate(self, observed: Observed, delta: float) -> Estimate: ...


def single_columns(family: Family, observed: Observed) -> list[Floats]:
    """The values of each sample, for a family on the line."""
    if (width := observed.samples[0].n_features) != 1:
        raise ValueError(
            f"{type(family).__name__} is a family on the line and needs exactly one "
            f"feature; got {width}. Certify each feature apart and compose the "
            "certificates, or reduce them to one with an embedder."
        )
    return [rows.column() for rows in observed.samples]
