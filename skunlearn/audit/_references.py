"""Training the models that an audit compares with."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._data.embedding import allow_unknown_categories
from .._data.flagged import FlaggedTable
from .._meta import is_active, nested_estimators, seeded_copy
from .._pipeline.pipeline import UnlearningPipeline
from .._pipeline.steps import find_unlearner
from .._typing import Estimator, Mask

# One second reference's gap varies thirtyfold from draw to draw, and the median far less.
N_SECOND_REFERENCES = 5
_LEFT_OUT_SHARE = 0.01


def plan_fits(
    model: UnlearningPipeline, flagged: Mask, rng: np.random.Generator
) -> list[tuple[UnlearningPipeline, Mask]]:
    """Copies and their rows: the original, the reference, and the second references."""
    retain = np.flatnonzero(~flagged)
    n_left_out = min(max(round(_LEFT_OUT_SHARE * len(retain)), 1), len(retain) - 1)
    plan = [(seeded_copy(model, int(rng.integers(2**31))), np.ones_like(flagged))]
    for number in range(1 + N_SECOND_REFERENCES):
        copy, keep = clone(model), ~flagged
        if number:
            keep[rng.choice(retain, n_left_out, replace=False)] = False
        # With the model's own seed, a reference would be closer to it than a refit is.
        for part in nested_estimators(copy):
            if "random_state" in part.get_params(deep=False):
                part.set_params(random_state=int(rng.integers(2**31)))
        # It must answer for the forget rows, whose categories it may never have seen.
        allow_unknown_categories(copy)
        plan.append((copy, keep))
    return plan


def fit_on(
    model: UnlearningPipeline, keep: Mask, table: FlaggedTable, params: dict[str, Any]
) -> Estimator:
    """The steps other than the unlearner, fitted on the rows ``keep``."""
    model._fit_kept(table, keep, params, model.steps[find_unlearner(model.steps)][1])
    if model._categories or (model._vanished and model._vanished.renumbered):
        return model  # Only it translates between its steps' numbering and the table's.
    steps = [step for _, step in model.pipeline_.steps if is_active(step)]
    return steps[0] if len(steps) == 1 else model.pipeline_
