"""Looking inside users' estimators, copying them, and passing calls on to them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._typing import Estimator, Floats, Matrix, Table

# Where searches, an UnlearningPipeline and a CertifiedUnlearner keep their fitted model.
_WRAPPED = ("best_estimator_", "pipeline_", "estimator_")


def private_copy(estimator: Estimator) -> Estimator:
    """An unfitted copy without caches, which would write rows to disk that may yet go."""
    copy = clone(estimator, safe=False)
    for part in nested_estimators(copy):
        if getattr(part, "memory", None) is not None:
            part.set_params(memory=None)
    return copy


def seeded_copy(estimator: Estimator, seed: int) -> Estimator:
    """A private copy in which ``seed`` stands for every missing random_state."""
    copy = private_copy(estimator)
    for part in nested_estimators(copy):
        if part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=seed)
    return copy


def is_frozen(estimator: Estimator) -> bool:
    return isinstance(estimator, FrozenEstimator)


def walk(estimator: Estimator) -> list[tuple[str, Estimator]]:
    """The named steps that a row passes through, in order, with skipped ones left out.

    Nested stock Pipelines are opened up. Any other estimator is one step.
    """
    if not isinstance(estimator, Pipeline):
        return [("", estimator)] if is_active(estimator) else []
    inner = [(name, walk(step)) for name, step in estimator.steps]
    return [(own or name, step) for name, steps in inner for own, step in steps]


def unwrap(estimator: Estimator) -> Iterator[tuple[list[Estimator], Estimator]]:
    """Look for the model inside a fitted estimator, from the outside inwards.

    It yields each wrapper, such as a search or an UnlearningPipeline, and at last the
    model. With each come the steps that transform a row on its way there.
    """
    front: list[Estimator] = []
    while steps := [step for _, step in walk(estimator)]:
        front = front + steps[:-1]
        yield front, steps[-1]
        inner = (getattr(steps[-1], name, None) for name in _WRAPPED)
        estimator = next((each for each in inner if each is not None), None)


def transform_by(steps: Iterable[Estimator], X: Table) -> Table:
    for step in steps:
        X = step.transform(X)
    return X


def is_active(step: Estimator) -> bool:
    """Whether a pipeline's step is an estimator, and not None or "passthrough"."""
    return step is not None and not isinstance(step, str)


def is_stateless(transformer: Estimator) -> bool:
    """Whether fitting teaches ``transformer`` nothing about the rows."""
    if not is_active(transformer) or isinstance(
        transformer, FrozenEstimator | HashingVectorizer
    ):
        return True
    if isinstance(transformer, Pipeline):
        return all(is_stateless(step) for _, step in walk(transformer))
    if isinstance(transformer, FeatureUnion):
        return all(is_stateless(part) for _, part in transformer.transformer_list)
    if isinstance(transformer, ColumnTransformer):
        parts = [transformer.remainder, *(part for _, part, _ in transformer.transformers)]
        # A function that picks the columns may look at their values.
        picked = any(callable(columns) for *_, columns in transformer.transformers)
        return not picked and all(map(is_stateless, parts))
    tagged = hasattr(transformer, "__sklearn_tags__")
    return tagged and not get_tags(transformer).requires_fit


def nested_estimators(estimator: Estimator, *, frozen: bool = False) -> Iterator[Estimator]:
    """An estimator and those inside it. Frozen ones are shared, so only if asked."""
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from nested_estimators(item, frozen=frozen)
    elif is_frozen(estimator):
        yield from [estimator] if frozen else []
    elif hasattr(estimator, "get_params") and not isinstance(estimator, type):
        yield estimator
        inner = list(estimator.get_params(deep=False).values())
        yield from nested_estimators(inner, frozen=frozen)


def without_learning(
    state: dict[str, Any], fitted: str, names: list[str]
) -> dict[str, Any]:
    """A state to pickle: once it has the attribute ``fitted``, ``names`` are unfitted.

    The user may have handed us estimators that were fitted to the removed rows.
    """
    if fitted not in state:
        return state
    return state | {name: clone(state[name], safe=False) for name in names}


def delegate(method: str, fitted: str) -> Any:
    """A method that exists if the ``estimator`` parameter has it, and is to be refitted."""

    def call(self: Estimator, X: Table, *args: Any, **params: Any) -> Any:
        check_is_fitted(self, fitted)
        X = self._as_model_input(X) if hasattr(self, "_as_model_input") else X
        return getattr(getattr(self, fitted), method)(X, *args, **params)

    def score(self: Estimator, X: Table, y: Table = None, **params: Any) -> float:
        return call(self, X, y, **params)

    function: Any = score if method == "score" else call
    function.__name__, function.__doc__ = method, f"Call ``{method}`` of ``{fitted}``."
    return available_if(
        lambda self: getattr(self, "refit", True) and hasattr(self.estimator, method)
    )(function)


def forward(name: str, fitted: str) -> property:
    def get(self: Estimator) -> Any:
        check_is_fitted(self, fitted)
        return getattr(getattr(self, fitted), name)

    return property(get, doc=f"The ``{name}`` of ``{fitted}``.")


def classifier_scores(classifier: Estimator, values: Matrix) -> Floats:
    """A fitted binary classifier's finest response, which is high for class 1."""
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(values)
    elif hasattr(classifier, "predict_proba"):
        scores = classifier.predict_proba(values)[:, 1]
    else:
        scores = classifier.predict(values)
    scores = np.asarray(scores, dtype=np.float64).ravel()
    if np.isnan(scores).any():
        raise ValueError(f"{classifier!r} scored a row as NaN.")
    return np.clip(scores, -1e300, 1e300)


def residuals_of(model: Estimator, X: Table, y: NDArray, classes: Any) -> Floats:
    """Targets less predictions, with a column for each of the sorted ``classes`` if any.

    Several outputs of a classifier each get their own columns, for the predicted labels.
    """
    y = y.reshape(len(y), -1)
    if classes is not None and y.shape[1] == 1 and hasattr(model, "predict_proba"):
        residuals = 1.0 * (y == classes)
        residuals[:, np.searchsorted(classes, model.classes_)] -= model.predict_proba(X)
        return residuals
    said = np.reshape(model.predict(X), y.shape)
    if classes is None:
        return y - said
    labels = classes if y.shape[1] == 1 else np.unique(y)
    wanted, given = (each[:, :, np.newaxis] == labels for each in (y, said))
    return (1.0 * wanted - given).reshape(len(y), -1)


def routing_enabled() -> bool:
    return bool(get_config()["enable_metadata_routing"])
