"""Scoring a model on the forget and the retain domain apart."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils.metadata_routing import UNUSED

from .._data.aligned import check_mask
from .._data.flagged import flag_rows
from .._data.tables import as_table, take_rows
from .._meta import routing_enabled, transform_by, unwrap
from .._typing import Estimator, Mask, Table


def unlearning_scorer(
    scoring: str | Callable | None = None, *, forget_label: Any = None
) -> "UnlearningScorer":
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
        model, front = _find_pipeline(estimator)
        flagged = self._flag(model, front, X, y, forget_mask)
        n_removed = _count_removed(estimator)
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
        model: Estimator,
        front: list[Estimator],
        X: Table,
        y: Table,
        forget_mask: Table,
    ) -> Mask:
        if forget_mask is not None:
            return check_mask(forget_mask, "forget_mask", X)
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
        return flag_rows(transform_by(front, X), None, model.forget)

    def _scorer(self, estimator: Estimator) -> Callable:
        scoring = self.scoring
        if scoring is None and is_classifier(estimator):
            scoring = "accuracy"
        elif scoring is None and is_regressor(estimator):
            scoring = "r2"
        if isinstance(scoring, str) and routing_enabled():
            return get_scorer(scoring).set_score_request(sample_weight=True)
        return check_scoring(estimator, scoring)


def _count_removed(estimator: Estimator) -> int:
    """The rows that a pipeline deleted, or that a CertifiedUnlearner has removed in all."""
    for _, model in unwrap(estimator):
        if (certificate := getattr(model, "certify_", None)) is not None:
            return getattr(certificate, "n_removed_in_all", certificate.n_removed)
    return 0


def _find_pipeline(estimator: Estimator) -> tuple[Estimator, list[Estimator]]:
    """The UnlearningPipeline in a fitted estimator, or None, and the steps before it."""
    for front, model in unwrap(estimator):
        if hasattr(model, "unlearner_"):
            return model, front
    return None, []
