"""A fold's original and reference models, against which each budget is measured."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._data.flagged import FlaggedTable
from .._data.tables import take_rows
from .._typing import Estimator, Mask, Table
from ..audit._answers import answers, as_labels, gaps, imprint_of, median_position
from ..audit._references import fit_on, plan_fits
from ..audit._threshold import recover
from .pipeline import UnlearningPipeline


@dataclass(frozen=True)
class Yardstick:
    #: The original, and for an imprint the reference and the second references.
    models: list[Estimator]
    #: Which of "imprint" and "recovered_ratio" to measure.
    names: tuple[str, ...]
    regression: bool

    @classmethod
    def fit(
        cls,
        model: UnlearningPipeline,
        table: FlaggedTable,
        params: dict[str, Any],
        names: tuple[str, ...],
    ) -> Self:
        plan = plan_fits(model, table.flagged, np.random.default_rng(0))
        plan = plan if "imprint" in names else plan[: len(names)]
        models = [fit_on(copy, keep, table, params) for copy, keep in plan]
        return cls(models, names, table.task == "regression")

    def measure(
        self, model: Estimator, X: Table, y: Table, flagged: Mask
    ) -> dict[str, float]:
        """The estimates that an audit on these rows would give, or NaN."""
        found = dict.fromkeys(self.names, np.nan)
        if "imprint" in found and flagged.any():
            forget = take_rows(X, np.flatnonzero(flagged))
            said = answers([model, *self.models], forget, self.regression)
            own, original, _, *floors = (
                gaps(each, said[2], self.regression) for each in said
            )
            floor = floors[median_position(floors)]
            found["imprint"] = imprint_of(
                *(float(g.mean()) for g in (own, original, floor))
            )
        if "recovered_ratio" in found and flagged.any() and not flagged.all():
            classes = np.unique(as_labels(y)[flagged]).tolist()
            original_labels = as_labels(self.models[0].predict(X))
            found["recovered_ratio"] = recover(
                model, X, flagged, classes, original_labels
            ).ratio
        return found
