"""Refusing an estimator around the pipeline that would learn the deleted rows again."""

import inspect

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from .._meta import is_stateless, nested_estimators, walk
from .._typing import Estimator

# Each fits a part of its own on all the rows: a curve, a threshold or a final model.
_LEARN_FROM_ALL_ROWS = (
    CalibratedClassifierCV,
    TunedThresholdClassifierCV,
    StackingClassifier,
    StackingRegressor,
)


def fitting_around() -> list[Estimator]:
    """The estimators whose ``fit`` is running further up the call stack.

    scikit-learn gives an estimator no other way to learn what it is wrapped in.
    """
    found, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in ("fit", "fit_transform", "fit_predict"):
            found.append(frame.f_locals.get("self"))
    return [each for each in found if hasattr(each, "get_params")]


def is_search(estimator: Estimator) -> bool:
    return hasattr(estimator, "cv") and hasattr(estimator, "refit")


def refuse_learning_wrappers(kind: type) -> None:
    """Raise if an estimator that holds a pipeline of this ``kind`` learns from all rows."""

    def holds_one(estimator: Estimator) -> bool:
        return any(isinstance(part, kind) for part in nested_estimators(estimator))

    for wrapper in fitting_around():
        learner = type(wrapper).__name__
        inside = f"DistributionalUnlearner(), {learner}(model)"
        learns = isinstance(wrapper, _LEARN_FROM_ALL_ROWS)
        if isinstance(wrapper, TransformedTargetRegressor):
            learns = not is_stateless(wrapper.transformer)
        elif isinstance(wrapper, Pipeline):
            steps = [step for _, step in walk(wrapper)]
            # A cache keeps the output of even a stateless step for all the rows.
            outer = [
                step
                for step in steps
                if not (holds_one(step) or (is_stateless(step) and wrapper.memory is None))
            ]
            if learns := bool(outer):
                learner = type(outer[0]).__name__
                inside = f"{learner}(), DistributionalUnlearner(), model"
                if outer[0] is steps[-1]:
                    inside = f"..., DistributionalUnlearner(), {learner}()"
        if learns and holds_one(wrapper):
            raise ValueError(
                f"{learner} is fitted around an UnlearningPipeline, so it would learn from "
                "the rows that are deleted. Put it inside instead:\n"
                f"    make_unlearning_pipeline({inside})"
            )
