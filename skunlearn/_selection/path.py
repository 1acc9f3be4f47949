"""The certified levels against the budget."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.ranking import Ranking
from ..certificates._evidence import Evidence

_N_STEPS = 100


class Path:
    """Worked out when first asked for, or now if that needs the rows themselves."""

    def __init__(self, evidence: Evidence, ranking: Ranking, n_removed: int) -> None:
        self._source: tuple[Evidence, Ranking, int] | None = evidence, ranking, n_removed
        if evidence.holds_rows:
            self._columns  # noqa: B018

    def __getstate__(self) -> dict[str, Any]:
        return {"_columns": self._columns, "_source": None}

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns)

    @cached_property
    def _columns(self) -> dict[str, NDArray]:
        """Arrays, because skops cannot save a frame."""
        assert self._source is not None
        evidence, ranking, n_removed = self._source
        n_forget, n_units, spacing = len(ranking), ranking.n_units, evidence.min_path_step
        n_steps = min(_N_STEPS, 2 * evidence.batch_size, max(n_units // spacing, 1))
        grid = np.arange(n_steps + 1) * n_units // n_steps
        grid = grid[np.abs(grid - ranking.units_in(n_removed)) >= spacing]
        budgets = np.union1d(ranking.rows_in(grid), [0, n_removed, n_forget])
        summary = evidence.exact_summary(budgets, evidence.states(ranking, budgets))
        self._source = None
        return {"n_removed": budgets, "share": budgets / n_forget} | summary
