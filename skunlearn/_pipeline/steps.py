"""Stock Pipelines built from the steps of an UnlearningPipeline."""

from itertools import takewhile
from typing import Any, TypeAlias

from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from .._meta import is_active, routing_enabled
from .._selection.unlearner import DistributionalUnlearner
from .._typing import Estimator, Table

Steps: TypeAlias = list[tuple[str, Estimator]]


def find_unlearner(steps: Steps) -> int:
    """The position of the one unlearner, after checking the steps' names."""
    pairs = isinstance(steps, list | tuple) and all(
        isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)
        for step in steps
    )
    if not pairs:
        raise ValueError(
            f"steps must be a list of (name, estimator) pairs; got {steps!r}. "
            "make_unlearning_pipeline names the steps for you."
        )
    names = [name for name, _ in steps]
    if len(set(names)) < len(names) or any(
        "__" in name or name in ("steps", "forget") for name in names
    ):
        raise ValueError(
            "The names of steps must be unique, without '__', and neither 'steps' nor "
            f"'forget'; got {names}."
        )
    found = [i for i, (_, step) in enumerate(steps) if is_unlearner(step)]
    if len(found) != 1:
        raise ValueError(
            f"steps must hold exactly one DistributionalUnlearner; got {len(found)}. "
            "To delete nothing, give it n_r=0."
        )
    return found[0]


def is_unlearner(step: Estimator) -> bool:
    return isinstance(step, DistributionalUnlearner)


def stock_pipeline(steps: Steps) -> Pipeline:
    """The steps other than the unlearner, not copied."""
    others = [(name, step) for name, step in steps if not is_unlearner(step)]
    return Pipeline(others or [("identity", "passthrough")])


def embedder_for(steps: Steps) -> Pipeline | None:
    """The steps before the unlearner, and then its own embedder."""
    at = find_unlearner(steps)
    name, unlearner = steps[at]
    chain = [*steps[:at], (name, unlearner.embedder)]
    active = [(name, step) for name, step in chain if is_active(step)]
    return Pipeline(active) if active else None


def address_weights(pipeline: Pipeline, params: dict[str, Any]) -> dict[str, Any]:
    """Without routing, a bare ``sample_weight`` is meant for the last step."""
    if routing_enabled() or "sample_weight" not in params:
        return params
    last = f"{pipeline.steps[-1][0]}__sample_weight"
    return {last if name == "sample_weight" else name: v for name, v in params.items()}


def params_for(pipeline: Pipeline | None, params: dict[str, Any]) -> dict[str, Any]:
    """The fit parameters that concern ``pipeline``, which has some of the steps."""
    if pipeline is None:
        return {}
    if routing_enabled():
        wanted = get_routing_for_object(pipeline).consumes("fit", list(params))
        return {name: params[name] for name in wanted}
    names = {name for name, step in pipeline.steps if is_active(step)}
    return {name: v for name, v in params.items() if name.split("__")[0] in names}


def fit_sole_class(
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
