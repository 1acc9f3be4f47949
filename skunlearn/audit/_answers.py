"""What several models say about the same rows, in a form that can be compared."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._checks import check_range
from .._data.hashing import row_keys
from .._data.matrices import as_array
from .._typing import Estimator, Floats, Table


def as_labels(y: Table) -> NDArray:
    """One label for each row. Several outputs count as one label together."""
    labels = y.toarray() if sparse.issparse(y) else as_array(y)
    return labels.ravel() if labels.size == len(labels) else row_keys(labels)


def as_values(y: Table, name: str) -> Floats:
    """A regression's targets or predictions, with a column for each output."""
    values = check_range(as_array(y).astype(np.float64), name)
    return values.reshape(len(values), -1)


def answers(models: Sequence[Estimator], X: Table, regression: bool) -> list[Floats]:
    """Each regressor's predictions, or each classifier's chances of all the classes.

    If any classifier has no probabilities, every one gives its label the chance 1.
    """
    if regression:
        return [as_values(model.predict(X), "A model's predictions") for model in models]
    if all(map(has_probabilities, models)):
        parts = [
            pd.DataFrame(np.asarray(model.predict_proba(X)), columns=list(model.classes_))
            for model in models
        ]
    else:
        parts = [pd.get_dummies(as_labels(model.predict(X))) for model in models]
    classes = list(dict.fromkeys(label for part in parts for label in part.columns))
    tables = (part.reindex(columns=classes, fill_value=0).to_numpy(float) for part in parts)
    return [check_range(table, "A model's probabilities", 0, 1 + 1e-6) for table in tables]


def has_probabilities(model: Estimator) -> bool:
    """Whether it gives each row one distribution over its classes."""
    classes = getattr(model, "classes_", None)
    has_one_output = classes is not None and np.ndim(classes[0]) == 0
    is_multilabel = getattr(model, "multilabel_", False)
    return has_one_output and not is_multilabel and hasattr(model, "predict_proba")


def gaps(model: Floats, reference: Floats, regression: bool) -> Floats:
    """For each row the absolute difference of two answers, or their total variation."""
    differences = np.abs(model - reference)
    return differences.mean(axis=1) if regression else np.minimum(differences.sum(1) / 2, 1)


def median_position(floors: Sequence[Floats]) -> int:
    """Which of these gaps has the median mean; of two in the middle, the lower."""
    return int(np.argsort([floor.mean() for floor in floors])[(len(floors) - 1) // 2])


def imprint_of(model_gap: float, original_gap: float, floor: float) -> float:
    if not original_gap > floor:
        return np.nan
    return max((model_gap - floor) / (original_gap - floor), 0.0)
