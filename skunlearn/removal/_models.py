"""scikit-learn's linear models as objectives, and back."""

import copy
import inspect

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from .._checks import check_range
from .._glm._design import Design
from .._glm._losses import POISSON, SQUARED, encode_classes
from .._glm._objective import Objective
from .._glm._penalty import penalty_strength
from .._meta import walk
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


class NoBoundError(ValueError):
    """Newton steps cannot be certified for this problem, so it takes a refit."""


def last_step(estimator: Estimator) -> Estimator:
    return (walk(estimator) or [("", estimator)])[-1][1]


def why_no_steps(estimator: Estimator) -> str | None:
    """Why Newton steps are not known to lead to the estimator's refit, or else None."""
    for name, step in walk(estimator)[:-1]:
        if not hasattr(step, "transform") or hasattr(step, "fit_resample"):
            return f"the step {name!r} changes the rows that the model sees"
    if type(model := last_step(estimator)) not in _DEFAULTS:
        kinds = "LogisticRegression, Ridge and PoissonRegressor"
        return f"they cover {kinds}; got {type(model).__name__}"
    return _obstacle(model)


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
    known = model.classes_
    codes = (y == known[1]).astype(np.intp) if len(known) == 2 else known.searchsorted(y)
    present = np.bincount(codes, keep, len(known)) > 0
    classes = model.classes_[present]
    if len(classes) < 2:
        raise ValueError(
            f"Only the class {classes.tolist()[0]!r} would be left, so no refit exists."
        )
    scheme = getattr(model, "multi_class", None)
    one_against_rest = len(classes) > 2 and (scheme == "ovr" or model.solver == "liblinear")
    if one_against_rest or (len(classes) == 2 and scheme == "multinomial"):
        raise NoBoundError(
            f"With {len(classes)} classes, {model!r} has another objective than the "
            "binary or multinomial one that Newton steps cover."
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
    model: Estimator, parameters: Floats, classes: NDArray | None, features: Table
) -> Estimator:
    """A copy of ``model`` that holds these parameters, and nothing of its old fit.

    If the steps before it were refitted, ``features`` has what they now give.
    """
    model = copy.deepcopy(model)
    if features is not None:
        validate_data(model, features, skip_check_array=True)
    coef = np.array(parameters[: model.n_features_in_].T, order="C")
    intercept = parameters[-1].copy() if model.fit_intercept else np.zeros(len(coef))
    if classes is not None:
        model.classes_, model.coef_, model.intercept_ = classes, coef, intercept
    else:
        model.coef_ = coef.reshape(*model.coef_.shape[:-1], -1)
        if model.fit_intercept:
            model.intercept_ = intercept.reshape(np.shape(model.intercept_))[()]
    if model.n_iter_ is not None:
        model.n_iter_ = model.n_iter_ * 0
    return model
