"""What a certificate is earned from."""

from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from .._data.ranking import Ranking
from .._typing import Floats, Positions
from ._guarantee import Levels

#: For each name of a level, its value at each of some budgets.
Summary: TypeAlias = dict[str, Floats]
#: The levels for which more is better.
REMOVAL_LEVELS = ("alpha", "removal_tv")


class Evidence(ABC):
    """Confidence regions that do not involve the selection.

    They therefore hold for every strategy and all budgets at once. A selection enters
    only through its *state*, a vector of sums over the forget rows that it keeps.
    """

    subject: str
    assumptions: tuple[str, ...] = ()
    misfits: tuple[str, ...] = ()
    #: Under a family, its confidence regions.
    estimate: Any = None
    #: Whether it needs the forget rows, and so must not outlive the fit.
    holds_rows: bool
    #: The fewest rows between two budgets whose levels may be stored together.
    min_path_step = 1

    @property
    @abstractmethod
    def _state_length(self) -> int: ...

    @property
    def batch_size(self) -> int:
        """How many states to hold at a time."""
        return int(np.clip(2**19 // max(self._state_length, 1), 2, 4096))

    @abstractmethod
    def states(
        self, ranking: Ranking, budgets: Positions, known: tuple[int, Floats] | None = None
    ) -> Floats:
        """The state at each ascending budget, perhaps from a ``known`` earlier one."""

    def levels(self, ranking: Ranking, budgets: Positions) -> list[Levels]:
        states = self.states(ranking, budgets)
        return list(map(self._levels, budgets.tolist(), states))

    def rows_to_gain(self, shortfall: float) -> int:
        """At least this many more rows must go before a level moves by ``shortfall``."""
        return 1

    @abstractmethod
    def summary(self, budgets: Positions, states: Floats) -> Summary:
        """The numbers of ``levels`` or slightly better ones, without building curves."""

    def exact_summary(self, budgets: Positions, states: Floats) -> Summary:
        """The very numbers that the certificates of a few budgets would state."""
        return self.summary(budgets, states)

    @abstractmethod
    def _levels(self, n_removed: int, state: Floats) -> Levels: ...


class TalliedEvidence(Evidence):
    """Evidence whose states are added up from the rows that go between two budgets."""

    #: The states that a pass gave, by budget. The certificate's are among the path's.
    _found: dict[int, Floats] | None = None

    def states(
        self, ranking: Ranking, budgets: Positions, known: tuple[int, Floats] | None = None
    ) -> Floats:
        if known is None:
            if self._found is None or self._found.keys() < {
                *self._found,
                *budgets.tolist(),
            }:
                tallies = self._tally(ranking.stages(budgets), len(budgets) + 1, None)
                states = tallies[:0:-1].cumsum(axis=0)[::-1]
                self._found = dict(zip(budgets.tolist(), states, strict=True))
            return np.array([self._found[budget] for budget in budgets.tolist()])
        start, state = known
        rows = ranking.order[start : budgets[-1]]
        stages = np.searchsorted(budgets, np.arange(start, budgets[-1]), "right")
        return state - self._tally(stages, len(budgets), rows).cumsum(axis=0)

    @abstractmethod
    def _tally(self, stages: Positions, n_stages: int, rows: Positions | None) -> Floats:
        """The sums over each stage, given that of each of the ``rows``, or of all."""
