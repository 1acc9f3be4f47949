"""scikit-learn's linear models as objectives, and back."""

import copy
import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.utils.class_weight import compute_class_weight

from .._checks import check_range
from .._glm._design import Design
from .._glm._losses import POISSON, SQUARED, encode_classes
from .._glm._objective import Objective
from .._glm._penalty import penalty_strength
from .._meta import is_stateless, transform_by, walk
from .._typing import Estimator, Floats, Mask, Table

_DEFAULTS = {
    kind: kind().get_params() for kind in (LogisticRegression, Ridge, PoissonRegressor)
}
# A later scikit-learn may add a parameter that changes the objective. Any that is not
# listed here must therefore be left at its default.
_UNDERSTOOD = {
    *("alpha", "C", "penalty", "l1_ratio", "positive", "class_weight", "multi_class"),
    *("fit_intercept", "intercept_scaling", "solver", "dual", "tol", "max_iter"),
    *("warm_start", "random_state", "copy_X", "n_jobs", "verbose"),
}


def linear_part(estimator: Estimator) -> Estimator:
    """The model at the end of any pipelines, checked to be one that is covered."""
    *front, (_, model) = walk(estimator) or [("", estimator)]
    for name, step in front:
        # A sampler has no transform, and would change the rows that the model sees.
        if not (is_stateless(step) and hasattr(step, "transform")):
            raise ValueError(
                f"The step {name!r} learns from the rows, so it would keep what the "
                "removed ones taught it. Use a stateless step such as HashingVectorizer, "
                "or a FrozenEstimator fitted on other data, or refit with "
                "make_unlearning_pipeline."
            )
    if type(model) not in _DEFAULTS:
        raise ValueError(
            "Certified removal covers LogisticRegression, Ridge and PoissonRegressor, "
            f"alone or at the end of a stock Pipeline; got {type(model).__name__}."
        )
    if (obstacle := _obstacle(model)) is not None:
        raise ValueError(f"Certified removal does not cover {model!r}: {obstacle}.")
    return model


def _obstacle(model: Estimator) -> str | None:
    """Why the model's objective is not one that the error bound covers, if it is not."""
    settings = vars(model)
    for name, default in _DEFAULTS[type(model)].items():
        if name not in _UNDERSTOOD and settings[name] != default:
            return f"the effect of {name} on the objective is not known"
    if settings.get("positive"):
        return "positive=True adds constraints to the objective"
    # Until scikit-learn 1.8, l1_ratio counted only with penalty="elasticnet".
    penalty = settings.get("penalty", "deprecated")
    only_l2 = penalty == "l2" or (penalty == "deprecated" and not settings.get("l1_ratio"))
    if not (only_l2 and np.all(penalty_strength(model) > 0)):
        return "it needs an L2 penalty, and no other, to bound the distance to a refit"
    if model.solver == "liblinear" and model.fit_intercept:
        return "liblinear penalises the intercept, which is another objective; use lbfgs"
    return None


def features_for(estimator: Estimator, X: Table) -> Table:
    """What the model at the end of ``estimator`` sees of ``X``."""
    return transform_by((step for _, step in walk(estimator)[:-1]), X)


def fit_weighted(estimator: Estimator, X: Table, y: Table, sample_weight: Table) -> None:
    """Fit step by step, so that the weights reach the model with routing on or off."""
    *front, (_, model) = walk(estimator)
    for _, step in front:
        X = step.fit(X, y).transform(X)
    model.fit(X, y, sample_weight=sample_weight)


def check_labels(model: Estimator, y: NDArray) -> None:
    """Refuse labels that the fitted ``model`` cannot have been trained on."""
    if isinstance(model, LogisticRegression):
        if not np.array_equal(found := np.unique(y), model.classes_):
            raise ValueError(
                f"y has the classes {found.tolist()!s:.80}, but the model was trained on "
                f"{model.classes_.tolist()!s:.80}."
            )
        n_outputs = 1
    else:
        check_range(
            y.astype(np.float64), "y", 0 if isinstance(model, PoissonRegressor) else -np.inf
        )
        n_outputs = len(np.atleast_2d(model.coef_))
    if y.size != n_outputs * len(y):
        raise ValueError(
            f"y must have {n_outputs} column(s), like the model; got shape {y.shape}."
        )


def build_objective(
    model: Estimator, design: Design, y: NDArray, weights: Floats, keep: Mask
) -> tuple[Objective, NDArray | None]:
    """What a refit on the rows ``keep`` would minimise, and the classes it would have."""
    weights = np.where(keep, weights, 0)
    if isinstance(model, LogisticRegression):
        return _classification(model, design, y.ravel(), weights, keep)
    targets = y.reshape(len(y), -1).astype(np.float64)
    if isinstance(model, Ridge):
        return Objective(design, SQUARED, targets, weights, penalty_strength(model)), None
    if model.fit_intercept and not targets[weights > 0].any():
        raise ValueError("Only zero counts would be left, so no refit exists.")
    # PoissonRegressor averages its losses, so its penalty grows with the rows.
    return Objective(design, POISSON, targets, weights, model.alpha * weights.sum()), None


def _classification(
    model: Estimator, design: Design, y: NDArray, weights: Floats, keep: Mask
) -> tuple[Objective, NDArray]:
    codes = np.searchsorted(model.classes_, y)
    present = np.zeros(len(model.classes_), dtype=bool)
    present[codes[keep]] = True
    classes = model.classes_[present]
    if len(classes) < 2:
        raise ValueError(
            f"Only the class {classes.tolist()[0]!r} would be left, so no refit exists."
        )
    scheme = getattr(model, "multi_class", None)
    one_against_rest = len(classes) > 2 and (scheme == "ovr" or model.solver == "liblinear")
    if one_against_rest or (len(classes) == 2 and scheme == "multinomial"):
        raise ValueError(
            f"With {len(classes)} classes, {model!r} has another objective than the "
            "binary or multinomial one that is certified. Use the default solver and "
            "multi_class."
        )
    if not present.all():
        codes = np.maximum(present.cumsum() - 1, 0)[codes]
    if model.class_weight is not None and np.bincount(codes, weights).min() > 0:
        # scikit-learn's "balanced" counts the sample weights from 1.7 on.
        counted = "sample_weight" in inspect.signature(compute_class_weight).parameters
        extra = {"sample_weight": weights[keep]} if counted else {}
        by_class = compute_class_weight(
            model.class_weight, classes=classes, y=y[keep], **extra
        )
        weights = weights * by_class[codes]
    if (totals := np.bincount(codes, weights)).min() <= 0:
        raise ValueError(
            f"The class {classes.tolist()[totals.argmin()]!r} would be left with no "
            "weight, so no refit exists."
        )
    loss, targets = encode_classes(codes, len(classes))
    return Objective(design, loss, targets, weights, penalty_strength(model)), classes


def read_parameters(model: Estimator, classes: NDArray | None) -> Floats:
    """The model's parameters, with a column for each output that ``classes`` need."""
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    parameters = np.atleast_2d(coef).T.astype(np.float64)
    if model.fit_intercept:
        parameters = np.vstack([parameters, np.ravel(model.intercept_)])
    if classes is None or len(classes) == len(model.classes_):
        return parameters
    parameters = parameters[:, np.isin(model.classes_, classes)]
    return np.diff(parameters) if len(classes) == 2 else parameters


def with_parameters(
    estimator: Estimator, parameters: Floats, classes: NDArray | None
) -> Estimator:
    """A copy of ``estimator`` that holds these parameters, and nothing of its old fit."""
    estimator = copy.deepcopy(estimator)
    model: Any = linear_part(estimator)
    coef = np.array(parameters[: model.n_features_in_].T, order="C")
    intercept = parameters[-1].copy() if model.fit_intercept else np.zeros(len(coef))
    if classes is not None:
        model.classes_, model.coef_, model.intercept_ = classes, coef, intercept
    else:
        model.coef_ = coef.reshape(model.coef_.shape)
        if model.fit_intercept:
            model.intercept_ = intercept.reshape(np.shape(model.intercept_))[()]
    if model.n_iter_ is not None:
        model.n_iter_ = model.n_iter_ * 0
    return estimator
