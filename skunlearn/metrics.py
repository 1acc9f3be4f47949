"""Scoring a model on both domains, choosing a budget, and comparing with a refit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import check_scoring, get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import UNUSED

from ._cv_results import split_scores
from ._flags import flag_rows
from ._goal import forget_goal
from ._pipeline import UnlearningPipeline
from ._steps import routing_enabled
from ._tables import as_table, take_rows
from ._typing import Estimator, Floats, Mask, Table
from ._validation import check_per_row, is_number

__all__ = ["generalization_error_divergence", "smallest_budget", "unlearning_scorer"]


def unlearning_scorer(
    scoring: str | Callable | None = None, *, forget_label: Any = None
) -> UnlearningScorer:
    """A scorer that gives the scores "retain" and "forget", and "n_removed".

    It finds the forget rows of the test set from the ``forget_mask`` if metadata
    routing is on, else from ``forget_label``, else from the pipeline's ``forget``
    rule. A test set without rows of one domain scores NaN on it.

    Parameters
    ----------
    scoring : str, callable or None, default=None
        The scikit-learn scorer to apply to each domain. The default is accuracy for
        a classifier, which is recall where the domain is a class, and R² for a
        regressor.
    forget_label : label, list of labels or None, default=None
        The value of y that marks the forget rows.

    Returns
    -------
    scorer : callable
        For the ``scoring`` of GridSearchCV or cross_validate. Under routing it
        requests ``forget_mask`` and ``sample_weight``; see its ``set_score_request``.
    """
    return UnlearningScorer(scoring, forget_label)


class UnlearningScorer(BaseEstimator):
    """See :func:`unlearning_scorer`. It is an estimator only to take part in routing."""

    __metadata_request__score = {  # noqa: RUF012
        "estimator": UNUSED,
        "forget_mask": True,
        "sample_weight": True,
    }

    def __init__(self, scoring: str | Callable | None, forget_label: Any) -> None:
        self.scoring = scoring
        self.forget_label = forget_label

    def score(
        self,
        estimator: Estimator,
        X: Table,
        y: Table = None,
        *,
        forget_mask: Table = None,
        sample_weight: Table = None,
    ) -> dict[str, float]:
        X, y = as_table(X, "X"), None if y is None else as_table(y, "y")
        model, front = _unwrap(estimator)
        flagged = self._flag(model, front, X, y, forget_mask)
        n_removed = 0 if model is None else model.certify_.n_removed
        return self._by_domain(estimator, X, y, flagged, sample_weight) | {
            "n_removed": n_removed
        }

    __call__ = score

    def _by_domain(
        self, estimator: Estimator, X: Table, y: Table, flagged: Mask, sample_weight: Table
    ) -> dict[str, float]:
        scorer = self._scorer(estimator)

        def on(domain: Mask) -> float:
            rows = np.flatnonzero(domain)
            if not len(rows):
                return np.nan
            weights = {}
            if sample_weight is not None:
                weights["sample_weight"] = np.asarray(sample_weight)[rows]
            return scorer(estimator, take_rows(X, rows), take_rows(y, rows), **weights)

        return {"retain": on(~flagged), "forget": on(flagged)}

    def _flag(
        self,
        model: UnlearningPipeline | None,
        front: list[Pipeline],
        X: Table,
        y: Table,
        forget_mask: Table,
    ) -> Mask:
        if forget_mask is not None:
            return flag_rows(X, forget_mask, None)
        if self.forget_label is not None:
            labels = np.atleast_1d(np.asarray(self.forget_label, dtype=object))
            classes = getattr(model, "classes_", None)
            if classes is not None and not set(labels) <= set(classes.tolist()):
                raise ValueError(
                    f"forget_label={self.forget_label!r} is not among the model's "
                    f"classes, {classes.tolist()}."
                )
            return np.isin(np.asarray(y, dtype=object).reshape(-1), labels)
        if model is None or model.forget is None:
            raise ValueError(
                "unlearning_scorer cannot tell which test rows to forget. Give it "
                "forget_label=, give the pipeline forget=, or turn on metadata routing "
                "with sklearn.set_config(enable_metadata_routing=True), without which "
                "a search does not hand forget_mask to its scorer."
            )
        for steps in front:
            X = steps.transform(X)
        return flag_rows(X, None, model.forget)

    def _scorer(self, estimator: Estimator) -> Callable:
        scoring = self.scoring
        if scoring is None and is_classifier(estimator):
            scoring = "accuracy"
        elif scoring is None and is_regressor(estimator):
            scoring = "r2"
        if isinstance(scoring, str) and routing_enabled():
            return get_scorer(scoring).set_score_request(sample_weight=True)
        return check_scoring(estimator, scoring)


def _unwrap(estimator: Estimator) -> tuple[UnlearningPipeline | None, list[Pipeline]]:
    """The UnlearningPipeline at the end of searches and Pipelines, and what precedes."""
    front = []
    while not isinstance(estimator, UnlearningPipeline):
        if hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif isinstance(estimator, Pipeline):
            front += [estimator[:-1]] if len(estimator) > 1 else []
            estimator = estimator[-1]
        else:
            return None, []
    return estimator, front


class UnreachedError(ValueError):
    """No candidate of a search forgets enough."""


def smallest_budget(
    max_forget_ratio: float = 0.5, *, max_retain_drop: float | None = None
) -> SmallestBudget:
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

    max_forget_ratio: float
    max_retain_drop: float | None

    def __post_init__(self) -> None:
        ratio, drop = self.max_forget_ratio, self.max_retain_drop
        if not is_number(ratio) or not 0 <= ratio <= 1:
            raise ValueError(f"max_forget_ratio must be in [0, 1]; got {ratio!r}.")
        if drop is not None and not (is_number(drop) and drop >= 0):
            raise ValueError(f"max_retain_drop must be None or >= 0; got {drop!r}.")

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
        ratio = self.max_forget_ratio
        goal = forget_goal(forget[base], ratio)
        drop = retain[base] - retain
        allowed = usable & (drop <= (self._allowed_drop() + 1e-12))
        reached = np.flatnonzero(allowed & (forget <= goal + 1e-12 * np.abs(goal)))
        if len(reached):
            return int(min(reached, key=lambda i: (removed[i], -retain[i])))
        best = min(np.flatnonzero(allowed), key=lambda i: forget[i])
        raise UnreachedError(
            f"No candidate reaches max_forget_ratio={ratio} within max_retain_drop="
            f"{self.max_retain_drop}. The closest, {cv_results['params'][best]}, takes "
            f"the forget score from {forget[base[best]]:.4g} to {forget[best]:.4g}. Add "
            "larger budgets or relax the target; refit=False gives all the scores."
        )

    def _allowed_drop(self) -> float:
        return np.inf if self.max_retain_drop is None else self.max_retain_drop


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


def generalization_error_divergence(
    estimator: Estimator, refit: Estimator, X: Table, y: Table
) -> float:
    """The mean absolute difference between two models' losses on new rows (Zou et al.).

    The loss is the log-loss for classifiers, the Poisson negative log-likelihood for a
    PoissonRegressor, and the squared error for other regressors.

    Parameters
    ----------
    estimator, refit : fitted estimators
        The unlearned model, and one trained from scratch on the remaining rows.
    X, y : array-like, sparse matrix or frame
        Rows that neither was trained on.

    Returns
    -------
    divergence : float
    """
    labels = np.asarray(check_per_row(y, "y", as_table(X, "X"), "X"))
    model = getattr(refit, "estimator_", refit)
    counts = isinstance(
        model[-1] if isinstance(model, Pipeline) else model, PoissonRegressor
    )

    def losses(fitted: Estimator) -> Floats:
        if is_classifier(fitted):
            own = labels.reshape(-1, 1) == fitted.classes_
            if not own.any(axis=1).all():
                raise ValueError(
                    f"y has labels outside the classes {fitted.classes_.tolist()}."
                )
            return -np.log(np.maximum(fitted.predict_proba(X)[own], np.finfo(float).tiny))
        predicted = fitted.predict(X).reshape(len(labels), -1)
        targets = labels.reshape(predicted.shape)
        each = (
            predicted - targets * np.log(predicted)
            if counts
            else (predicted - targets) ** 2
        )
        return each.sum(axis=1)

    return float(np.mean(np.abs(losses(estimator) - losses(refit))))
