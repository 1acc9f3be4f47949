"""Fitting a classifier, and reading its output, when deletion has emptied some classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._data.matrices import as_array
from .._meta import nested_estimators, routing_enabled
from .._typing import Estimator, Floats, Mask, Table
from .steps import params_for
from .validation import restrict_validation_sets

# Below any real decision value, yet finite in sums: ranking metrics refuse infinity.
_LOWEST_DECISION = float(np.finfo(np.float32).min)
_FILL = {
    "predict_proba": 0.0,
    "predict_log_proba": -np.inf,
    "decision_function": _LOWEST_DECISION,
}
# XGBoost and LightGBM have other names for their objectives and metrics with two classes.
_FOR_TWO_CLASSES = {
    "multi:softprob": "binary:logistic",
    "multi:softmax": "binary:logistic",
    "mlogloss": "logloss",
    "merror": "error",
    "multiclass": "binary",
    "multi_logloss": "binary_logloss",
    "multi_error": "binary_error",
}


def is_xgboost(model: Estimator) -> bool:
    return any(kind.__module__.split(".")[0] == "xgboost" for kind in type(model).__mro__)


@dataclass(frozen=True)
class VanishedClasses:
    """All the ``classes`` before the deletion, and those ``remaining`` after it."""

    classes: NDArray
    remaining: NDArray
    #: Whether the model is given the remaining classes as 0, 1, 2, ..., as XGBoost needs.
    renumbered: bool

    @classmethod
    def find(cls, pipeline: Pipeline, y: Table, y_kept: Table) -> Self | None:
        """None unless ``y`` is a single output, of which ``y_kept`` lacks some class."""
        if sparse.issparse(y) or (labels := as_array(y)).size != len(labels):
            return None
        classes, remaining = np.unique(labels), np.unique(as_array(y_kept))
        if len(remaining) == len(classes):
            return None
        renumbered = any(map(is_xgboost, nested_estimators(pipeline)))
        return cls(classes, remaining, renumbered and len(remaining) > 1)

    def fit(
        self, pipeline: Pipeline, X: Table, y: Table, params: dict[str, Any]
    ) -> Pipeline:
        if len(self.remaining) == 1:
            return _fit_sole_class(pipeline, X, y, params)
        self.adapt_settings(pipeline)
        params = {name: self._adapt(name.split("__")[-1], v) for name, v in params.items()}
        params = restrict_validation_sets(params, self._is_remaining, self.encode)
        return pipeline.fit(X, self.encode(y), **params)

    def adapt_settings(self, estimator: Estimator) -> None:
        """Change the settings that speak of all the classes, in place."""
        for part in nested_estimators(estimator):
            settings = part.get_params(deep=False)
            adapted = {name: self._adapt(name, value) for name, value in settings.items()}
            if changed := {k: v for k, v in adapted.items() if v is not settings[k]}:
                part.set_params(**changed)

    def encode(self, y: Table) -> Table:
        """The labels as the model knows them. A class that it does not know is -1."""
        if not self.renumbered:
            return y
        numbers = np.searchsorted(self.remaining, as_array(y).ravel())
        return np.where(self._is_remaining(y), numbers, -1)

    def decode(self, predicted: NDArray) -> NDArray:
        return self.remaining[predicted] if self.renumbered else predicted

    def widen(
        self, pipeline: Pipeline, method: str, X: Table, params: dict[str, Any]
    ) -> Floats:
        """Call ``method``, and spread its output for the remaining classes over all."""
        if len(self.remaining) == 1:
            certain = float(method == "predict_proba")
            output = np.full((len(pipeline.predict(X)), 1), certain)
        else:
            output = getattr(pipeline, method)(X, **params)
        decision = method == "decision_function"
        if decision and output.ndim == 1:
            output = np.column_stack([-output, output])
        if output.shape[1] != len(self.remaining):
            raise ValueError(
                f"{method} gives {output.shape[1]} columns for {len(self.remaining)} "
                "classes, so those that were deleted in full cannot be added to it."
            )
        wide = np.full((len(output), len(self.classes)), _FILL[method], dtype=output.dtype)
        wide[:, np.searchsorted(self.classes, self.remaining)] = output
        return wide[:, 1] - wide[:, 0] if decision and len(self.classes) == 2 else wide

    def _is_remaining(self, y: Table) -> Mask:
        return np.isin(as_array(y).ravel(), self.remaining)

    def _adapt(self, name: str, value: Any) -> Any:
        """A setting that speaks of all the classes, as it is for the remaining ones."""
        is_binary, left = len(self.remaining) == 2, np.isin(self.classes, self.remaining)
        if name == "class_weight" and isinstance(value, Mapping):
            gone = self.classes[~left].tolist()
            labels = [label for label in value if label not in gone]
            weights = zip(self.encode(labels), map(value.get, labels), strict=True)
            return dict(weights) or None
        if name == "param_grid":
            return [
                {
                    key: [self._adapt(key.split("__")[-1], v) for v in each]
                    for key, each in grid.items()
                }
                for grid in ([value] if isinstance(value, Mapping) else value)
            ]
        if name in ("priors", "class_prior") and np.shape(value) == left.shape:
            return np.compress(left, value) / np.compress(left, value).sum()
        if name == "num_class" and value is not None:
            return None if is_binary else len(self.remaining)
        if name in ("objective", "eval_metric", "metric") and is_binary:
            if isinstance(value, list):
                return [self._adapt(name, each) for each in value]
            return _FOR_TWO_CLASSES.get(value, value) if isinstance(value, str) else value
        return value


def _fit_sole_class(
    pipeline: Pipeline, X: Table, y: Table, params: dict[str, Any]
) -> Pipeline:
    """Stand in for a classifier's pipeline, which cannot be fitted to one class."""

    def unsupervised(named: tuple[str, Estimator]) -> bool:
        tagged = hasattr(named[1], "__sklearn_tags__")
        return not (tagged and get_tags(named[1]).target_tags.required)

    *transformers, (last, _) = pipeline.steps
    front = clone(list(takewhile(unsupervised, transformers)), safe=False)
    if front:
        fitted = Pipeline([*front, (last, "passthrough")])
        front = fitted.fit(X, y, **params_for(fitted, params)).steps[:-1]
    skipped = [(name, "passthrough") for name, _ in transformers[len(front) :]]
    constant = DummyClassifier(strategy="prior").fit(X, y)
    if routing_enabled():
        constant.set_score_request(sample_weight=True)
    return Pipeline([*front, *skipped, (last, constant)])
