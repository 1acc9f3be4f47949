"""The folds of a search: how they are made, and the work on each."""

import time
import traceback
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from .._checks import count_budget
from .._data.flagged import FlaggedTable
from .._data.hashing import row_keys
from .._data.tables import take_per_row, take_rows
from .._typing import Estimator, Positions, Table
from ..metrics._scorer import UnlearningScorer
from .pipeline import UnlearningPipeline
from .yardstick import Yardstick


def split_rows(
    cv: Any, table: FlaggedTable, split_params: dict[str, Any]
) -> list[tuple[Positions, Positions]]:
    """Each fold's training and test rows, checked to hold both domains."""
    if cv is None or isinstance(cv, Integral):
        units = split_params.get("groups")
        units = table.units if units is None else units
        splits = _default_splits(check_cv(cv).get_n_splits(), table, units)
    else:
        splitter = check_cv(cv, table.y, classifier=table.task == "classification")
        splits = list(splitter.split(table.X, table.y, **split_params))
    advice = "Use fewer folds, or an int as cv, which spreads the flagged rows over them."
    for number, (train, _) in enumerate(splits):
        if table.flagged[train].all() or not table.flagged[train].any():
            lacking = "unflagged" if table.flagged[train].any() else "flagged"
            raise ValueError(
                f"The training rows of fold {number} have no {lacking} row. {advice}"
            )
    if blind := [
        at for at, (_, test) in enumerate(splits) if not table.flagged[test].any()
    ]:
        names = ", ".join(f"fold {number}" for number in blind)
        message = f"The test rows of {names} have no flagged row, and give no forget score."
        warnings.warn(f"{message} {advice}", stacklevel=3)
    return splits


def _default_splits(
    n_splits: int, table: FlaggedTable, units: Table
) -> list[tuple[Positions, Positions]]:
    """Spread the flagged rows, and any classes, over the folds. A unit stays in one."""
    strata = table.flagged.astype(np.intp)
    if table.task == "classification" and not sparse.issparse(table.y):
        by_class = 2 * pd.factorize(row_keys(table.y))[0] + strata
        # A stratum with fewer rows than folds cannot be spread, so those are pooled.
        strata = np.where(np.bincount(by_class)[by_class] >= n_splits, by_class + 2, strata)
    splitter = StratifiedKFold if units is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter(n_splits).split(strata, strata, units))


@dataclass(frozen=True)
class Fold:
    model: UnlearningPipeline
    table: FlaggedTable
    params: dict[str, Any]
    weights: Table
    train: Positions
    test: Positions

    def count(self, budget: float) -> int:
        n_forget = int(self.table.flagged[self.train].sum())
        try:
            return count_budget(budget, n_forget)
        except ValueError as error:
            raise ValueError(
                f"budgets does not suit every training fold. {error}"
            ) from None

    def rank(self, budgets: list[Any]) -> list[Positions]:
        """The training rows that go at each budget."""
        unlearner, table, params = self._training()
        ranking = unlearner._rank_table(table, self.model._embedding(params))
        order = table.forget_positions[ranking.order]
        return [order[: ranking.whole_units(self.count(budget))] for budget in budgets]

    def yardstick(self, names: tuple[str, ...]) -> Yardstick:
        if not names:
            return Yardstick([], names, regression=False)
        return Yardstick.fit(self.model, *self._training()[1:], names)

    def score(
        self,
        removed: Positions,
        scorer: UnlearningScorer,
        yardstick: Yardstick,
        error_score: Any,
    ) -> tuple[dict[str, float], str | None]:
        """The times and the scores, and the error if the fit or the scoring failed."""
        start = fitted = time.perf_counter()
        unlearner, table, params = self._training()
        keep_mask = np.ones(len(self.train), dtype=bool)
        keep_mask[removed], failure = False, None
        try:
            model = clone(self.model)._fit_kept(table, keep_mask, params, unlearner)
            fitted, weights = time.perf_counter(), take_rows(self.weights, self.test)
            test = self._rows(self.test)
            scores = scorer._by_domain(model, *test, weights) | yardstick.measure(
                model, *test
            )
        except Exception as error:
            if error_score == "raise":
                raise
            scores = dict.fromkeys(["retain", "forget", *yardstick.names], error_score)
            failure = "".join(traceback.format_exception_only(error)).strip()
        times = {"fit_time": fitted - start, "score_time": time.perf_counter() - fitted}
        if yardstick.names:
            scores["share_removed"] = len(removed) / len(table.forget_positions)
        return times | scores | {"n_removed": len(removed)}, failure

    def _rows(self, positions: Positions) -> tuple[Table, Table, Any]:
        X, y, flagged = self.table.X, self.table.y, self.table.flagged
        return take_rows(X, positions), take_rows(y, positions), flagged[positions]

    def _training(self) -> tuple[Estimator, FlaggedTable, dict[str, Any]]:
        params = take_per_row(self.params, len(self.table.flagged), self.train)
        units = take_rows(self.table.units, self.train)
        return self.model._prepare(*self._rows(self.train), None, units, params)
