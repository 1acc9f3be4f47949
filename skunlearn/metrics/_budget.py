"""Choosing the smallest budget that forgets enough, from a search's scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._checks import is_number
from .._typing import Floats, Mask
from ._cv_results import split_scores


def forget_goal(original: Any, ratio: float) -> Any:
    """``ratio`` of a score; for a negated loss, that loss divided by ``ratio``."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(
            np.greater_equal(original, 0), original * ratio, np.divide(original, ratio)
        )[()]


class UnreachedError(ValueError):
    """No candidate of a search forgets enough."""


def smallest_budget(
    max_forget_ratio: float = 0.5, *, max_retain_drop: float | None = None
) -> "SmallestBudget":
    """A ``refit`` rule that picks the fewest deletions that forget enough.

    Each candidate is compared with the one that deletes nothing and has the same
    parameters outside the unlearner, so the grid must include ``n_r=0``. Ties go to
    the better retain score. If no candidate qualifies, the rule raises a ValueError.

    Parameters
    ----------
    max_forget_ratio : float, default=0.5
        The forget score may be at most this share of what it is with nothing deleted.
        A negative score, such as a negated loss, must instead grow in size by its
        inverse: 0.5 asks for twice the loss.
    max_retain_drop : float or None, default=None
        How far the retain score may fall, in its own units.

    Returns
    -------
    refit : callable
        For the ``refit`` of a search that scores with :func:`unlearning_scorer`.
    """
    return SmallestBudget(max_forget_ratio, max_retain_drop)


@dataclass(frozen=True)
class SmallestBudget:
    """See :func:`smallest_budget`."""

    max_forget_ratio: float | None
    max_retain_drop: float | None
    #: The highest value of any other scores, by their names.
    limits: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        drop = self.max_retain_drop
        for name, level in self.goals.items():
            if not is_number(level) or not 0 <= level <= 1:
                raise ValueError(f"{name} must be in [0, 1]; got {level!r}.")
        if drop is not None and not (is_number(drop) and drop >= 0):
            raise ValueError(f"max_retain_drop must be None or >= 0; got {drop!r}.")

    @property
    def goals(self) -> dict[str, Any]:
        goals = {f"max_{name}": limit for name, limit in self.limits.items()}
        if self.max_forget_ratio is None and goals:
            return goals
        return {"max_forget_ratio": self.max_forget_ratio} | goals

    def __call__(self, cv_results: Mapping[str, Any]) -> int:
        if "mean_test_n_removed" not in cv_results:
            raise ValueError("smallest_budget needs scoring=unlearning_scorer(...).")
        removed, forget, retain = (
            split_scores(cv_results, name).mean(axis=0)
            for name in ("n_removed", "forget", "retain")
        )
        usable = np.isfinite(removed + forget + retain)
        if not usable.any():
            raise ValueError(
                "No candidate has both a forget and a retain score. The search's "
                "warnings, or error_score='raise', show why scoring failed."
            )
        base = _baselines(cv_results["params"], usable, removed, retain)
        drop = retain[base] - retain
        limit = np.inf if self.max_retain_drop is None else self.max_retain_drop
        allowed = usable & (drop <= limit + 1e-12)
        scores = {name: split_scores(cv_results, name).mean(axis=0) for name in self.limits}
        if np.isnan(scores.get("imprint", 0)).all():
            raise UnreachedError(
                "The flagged rows left no measurable imprint in any fold, so there is "
                "nothing to lower. Use max_forget_ratio, or choose n_r yourself."
            )
        met = [scores[name] <= highest for name, highest in self.limits.items()]
        if self.max_forget_ratio is not None:
            goal = forget_goal(forget[base], self.max_forget_ratio)
            met.append(forget <= goal + 1e-12 * np.abs(goal))
            scores["forget score"] = forget
        reached = np.flatnonzero(allowed & np.all(met, axis=0))
        if len(reached):
            return int(min(reached, key=lambda i: (removed[i], -retain[i])))
        # The goal that the fewest candidates meet is the one to report.
        name, values = list(scores.items())[int(np.argmin(np.sum(allowed & met, axis=1)))]
        best = min(np.flatnonzero(allowed), key=lambda i: values[i])
        goals = " and ".join(f"{key}={level}" for key, level in self.goals.items())
        deletes_all = any(
            isinstance(value, float) and value == 1 and name.endswith("__n_r")
            for at in np.flatnonzero(usable)
            for name, value in cv_results["params"][at].items()
        )
        advice = (
            "Even deleting every flagged row misses it, so"
            if deletes_all
            else "Add larger budgets or"
        )
        raise UnreachedError(
            f"No candidate reaches {goals} within max_retain_drop="
            f"{self.max_retain_drop}. The closest, {cv_results['params'][best]}, takes "
            f"the {name} from {values[base[best]]:.4g} to {values[best]:.4g}. "
            f"{advice} relax the target; refit=False gives all the scores."
        )


def _baselines(
    candidates: list[dict[str, Any]], usable: Mask, removed: Floats, retain: Floats
) -> Any:
    """For each candidate, the position of its counterpart that deletes nothing."""
    budgets = {key for params in candidates for key in params if key.endswith("__n_r")}
    unlearner = tuple(key.removesuffix("n_r") for key in budgets)
    models = [
        repr(sorted((k, v) for k, v in params.items() if not k.startswith(unlearner)))
        for params in candidates
    ]
    undeleted = np.flatnonzero(usable & (removed == 0))
    by_model = {models[i]: i for i in sorted(undeleted, key=lambda i: retain[i])}
    for i in np.flatnonzero(usable):
        if models[i] not in by_model:
            raise ValueError(
                f"smallest_budget compares {candidates[i]} with the same model when "
                "nothing is deleted, but has no scores for that. Add n_r=0 to the grid."
            )
    return np.array([by_model.get(model, 0) for model in models])
