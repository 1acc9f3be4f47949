"""Fitting users' estimators again, whole or only the steps in front of the model."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from .._meta import is_active, is_frozen, is_stateless, routing_enabled, transform_by, walk
from .._typing import Estimator, Floats, Table


def front_of(estimator: Estimator) -> list[Estimator]:
    return [step for _, step in walk(estimator)[:-1]]


def features_for(estimator: Estimator, X: Table) -> Table:
    """What the model at the end of ``estimator`` sees of ``X``."""
    return transform_by(front_of(estimator), X)


def front_has_learned(estimator: Estimator) -> bool:
    return not all(map(is_stateless, front_of(estimator)))


def fit_whole(
    estimator: Estimator, X: Table, y: Table, weights: Table, params: dict[str, Any]
) -> Estimator:
    """Fit it. The weights go to the steps that request them, or else to the last one."""
    if weights is None or _requests_weights(estimator):
        params = params if weights is None else params | {"sample_weight": weights}
        return estimator.fit(X, y, **params)
    name = "__".join([*_path_to_model(estimator), "sample_weight"])
    with config_context(enable_metadata_routing=False):
        return estimator.fit(X, y, **params, **{name: weights})


def fit_front(estimator: Estimator, X: Table, y: Table, weights: Table) -> Table:
    """Fit the steps before the model as a Pipeline does, and give what the model sees."""
    for step in front_of(estimator):
        wanted = weights is not None and _requests_weights(step)
        params = {"sample_weight": weights} if wanted else {}
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, y, **params)
        else:
            X = step.fit(X, y, **params).transform(X)
    return X


def with_model(estimator: Estimator, model: Estimator) -> Estimator:
    """``estimator`` with this model at its end. A pipeline is changed in place."""
    if not isinstance(estimator, Pipeline):
        return model
    return estimator.set_params(**{"__".join(_path_to_model(estimator)): model})


def carry_over(parameters: Floats, old: Estimator, new: Estimator, width: int) -> Floats:
    """The parameters for the ``width`` features that the ``new`` steps give, as a start."""
    old_width = walk(old)[-1][1].n_features_in_
    positions = np.arange(width) if width == old_width else np.full(width, -1)
    with suppress(AttributeError, ValueError, pd.errors.InvalidIndexError):
        # Not every step can name its output, and then the start is merely worse.
        positions = pd.Index(_names_out(old), dtype=object).get_indexer(_names_out(new))
    if len(positions) != width:
        positions = np.full(width, -1)
    carried = np.where(positions[:, np.newaxis] < 0, 0, parameters[positions])
    return np.vstack([carried, parameters[old_width:]])


def frozen_parts(value: Any, name: str = "") -> list[str]:
    """The name of each frozen estimator inside ``value``, with the class of its model."""
    if is_frozen(value):
        return [f"{name!r} ({type(value.estimator).__name__})"]
    if isinstance(value, list | tuple):
        name = value[0] if value and isinstance(value[0], str) else name
        return [found for each in value for found in frozen_parts(each, name)]
    if isinstance(value, type) or not hasattr(value, "get_params"):
        return []
    settings = value.get_params(deep=False).items()
    return [found for key, each in settings for found in frozen_parts(each, key)]


def _names_out(estimator: Estimator) -> Any:
    names = None
    for step in front_of(estimator):
        names = step.get_feature_names_out(names)
    return names


def _path_to_model(estimator: Estimator) -> list[str]:
    if not isinstance(estimator, Pipeline):
        return []
    name, last = [named for named in estimator.steps if is_active(named[1])][-1]
    return [name, *_path_to_model(last)]


def _requests_weights(estimator: Estimator) -> bool:
    wanted = ["sample_weight"]
    return routing_enabled() and bool(
        get_routing_for_object(estimator).consumes("fit", wanted)
    )
