"""What a moved threshold gets back of a class that a model no longer predicts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from .._typing import Estimator, Floats, Mask, Table
from ._answers import as_labels, has_probabilities


@dataclass(frozen=True)
class Recovery:
    """Estimates of how well the forgotten class can still be told from the others.

    Attributes
    ----------
    original_recall : float
    recall : float
        The model's, with its threshold moved to the original's false-positive rate.
    auc : float
    """

    original_recall: float
    recall: float
    auc: float

    @property
    def ratio(self) -> float:
        """The share of the original's recall that comes back."""
        return self.recall / self.original_recall if self.original_recall else 0.0


def recover(
    model: Estimator, X: Table, flagged: Mask, classes: list, original_labels: NDArray
) -> Recovery:
    """The most that any of the model's responses gives away."""
    said = np.isin(original_labels, classes)
    n_false, found = int(said[~flagged].sum()), []
    for response in _responses(model, X, classes):
        threshold = np.append(np.sort(response[~flagged])[::-1], -np.inf)[n_false]
        recall = float(np.mean(response[flagged] > threshold))
        found.append((recall, float(roc_auc_score(flagged, response))))
    return Recovery(float(said[flagged].mean()), *max(found))


def _responses(model: Estimator, X: Table, classes: list) -> Iterator[Floats]:
    yield np.isin(as_labels(model.predict(X)), classes).astype(np.float64)
    own = np.isin(getattr(model, "classes_", []), classes)
    if not own.any() or own.all():
        return
    if has_probabilities(model):
        yield np.asarray(model.predict_proba(X), np.float64)[:, own].sum(axis=1)
    # A probability that was pushed far enough down rounds to 0, and these do not.
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), np.float64)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if scores.shape[1] == len(own):
            yield np.nan_to_num(scores[:, own].max(axis=1) - scores[:, ~own].max(axis=1))
