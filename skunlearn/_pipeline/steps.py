"""Stock Pipelines built from the steps of an UnlearningPipeline."""

from typing import Any, TypeAlias

from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object, process_routing

from .._data.embedding import Embedding
from .._glm._penalty import penalty_strength
from .._meta import is_active, routing_enabled, walk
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
        "__" in name or name in ("steps", "forget", "transform_input") for name in names
    ):
        raise ValueError(
            "The names of steps must be unique, without '__', and neither 'steps', "
            f"'forget' nor 'transform_input'; got {names}."
        )
    found = [i for i, (_, step) in enumerate(steps) if is_unlearner(step)]
    if len(found) != 1:
        raise ValueError(
            f"steps must hold exactly one DistributionalUnlearner; got {len(found)}. "
            "To delete nothing, give it n_r=0."
        )
    _refuse_samplers(steps, found[0])
    return found[0]


def is_unlearner(step: Estimator) -> bool:
    return isinstance(step, DistributionalUnlearner)


def stock_pipeline(steps: Steps, transform_input: list[str] | None = None) -> Pipeline:
    """The steps other than the unlearner, not copied."""
    others = [(name, step) for name, step in steps if not is_unlearner(step)]
    return Pipeline(
        others or [("identity", "passthrough")], transform_input=transform_input
    )


def embedding_for(steps: Steps, transform_input: Any, params: dict[str, Any]) -> Embedding:
    """The steps before the unlearner, its own embedder, and the default if need be."""
    at = find_unlearner(steps)
    name, unlearner = steps[at]
    chain = [*steps[:at], (name, unlearner.embedder)]
    active = [(name, step) for name, step in chain if is_active(step)]
    embedder = Pipeline(active, transform_input=transform_input) if active else None
    return Embedding(embedder, automatic=True, params=params_for(embedder, params))


def penalty_after_unlearner(steps: Steps) -> float | None:
    """The L2 penalty of a linear model that gets just the features that are ranked."""
    at = find_unlearner(steps)
    after = [each for _, step in steps[at + 1 :] for _, each in walk(step)]
    is_linear = len(after) == 1 and type(after[0]) in (LogisticRegression, Ridge)
    if not is_linear or steps[at][1].embedder not in (None, "auto"):
        return None
    return float(penalty_strength(after[0]).mean())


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


def weights_for_model(pipeline: Pipeline, params: dict[str, Any]) -> Table:
    """The ``sample_weight`` that reaches the last step, or None."""
    last = pipeline.steps[-1][0]
    if routing_enabled() and params:
        routed = process_routing(pipeline, "fit", **params).get(last, {})
        return routed.get("fit", {}).get("sample_weight")
    own = (name for name in params if name.startswith(f"{last}__"))
    return next((params[name] for name in own if name.endswith("__sample_weight")), None)


def _refuse_samplers(steps: Steps, at: int) -> None:
    for number, (_, step) in enumerate(steps):
        inner = [each for _, each in walk(step)] if number < at else [step]
        if sampler := next((each for each in inner if hasattr(each, "fit_resample")), None):
            name = type(sampler).__name__
            raise ValueError(
                f"{name} adds or drops rows, which a step may do only in a pipeline of "
                "imbalanced-learn. Put it in one, after the unlearner:\n"
                f"    last = imblearn.pipeline.make_pipeline({name}(), model)\n"
                "    make_unlearning_pipeline(..., DistributionalUnlearner(), last)"
            )
