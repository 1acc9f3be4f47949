"""Taking on a linear model, and checking that the rows which come with it trained it."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.matrices import as_matrix
from .._data.threads import serial_blas
from .._glm._losses import SQUARED, softmax
from .._glm._objective import Objective
from .._glm._quasi_newton import Iterate, descend
from .._meta import private_copy
from .._typing import Estimator
from ._head_start import Cache
from ._models import NoBoundError, check_labels, last_step, read_parameters
from ._preconditioner import Preconditioner
from ._steps import features_for, fit_front, fit_whole, front_has_learned
from ._training import Refit, TrainingTable, design_for

# Other rows of the same law raise the objective by about a nat for each parameter. This
# share of that, or of the objective itself if that is less, is no plain difference.
_SLACK_PER_PARAMETER, _SLACK_SHARE = 0.01, 0.005
# Two runs of a solver that stops early may end this many times as far from the optimum.
_TIMES_FRESH_FIT = 4
# Features that were drawn at random, and are lost, can cost several nats a parameter.
_TIMES_SLACK_IF_LOST = 1000
# How far a solver's result may be from its tolerance, and from its own best multiple.
_TIMES_TOLERANCE, _MAX_RESCALING = 2, 0.05


@dataclass(frozen=True)
class Trained:
    """A linear model's objective on some rows, and where the model stands in it."""

    objective: Objective
    iterate: Iterate
    #: The part of the penalty that is for features in which all the rows are zero.
    idle_penalty: float

    @classmethod
    def of(cls, estimator: Estimator, table: TrainingTable) -> "Trained":
        model = last_step(estimator)
        check_labels(model, table.y)
        design = table.design or design_for(model, features_for(estimator, table.X))
        refit = Refit.of(model, design, table.y, table.weights)
        parameters = read_parameters(model, refit.classes)
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            iterate = Iterate.at(refit.objective, parameters[refit.used].copy())
        parameters[refit.used] = 0
        idle = np.sum(refit.objective.penalty * np.square(parameters)) / 2
        return cls(refit.objective, iterate, float(idle))

    @cached_property
    def value(self) -> float:
        own = self.objective.value(self.iterate.parameters, self.iterate.outputs)
        return own + self.idle_penalty if np.isfinite(own) else np.inf

    def slack(self, value: float) -> float:
        """How far above an objective of this ``value`` a model may be without doubt."""
        objective = self.objective
        # The objective is in nats if the targets have variance 1, and the weights mean 1.
        nat = float(objective.weights.mean())
        if objective.loss is SQUARED:
            nat = 2 * value / objective.targets.size
        by_size = _SLACK_PER_PARAMETER * objective.penalties.size * nat
        return min(by_size, _SLACK_SHARE * value)

    def least_value(self) -> float:
        """The objective at its optimum, to well within the slack."""
        objective = self.objective
        current = Iterate.at(objective, np.zeros_like(objective.penalties))
        least = objective.value(current.parameters, current.outputs)
        if self.value < least:
            current, least = self.iterate, self.value
        for _ in range(30):
            with serial_blas():
                steering = Preconditioner.at(objective, current.outputs, stalled=True)
                *_, (current, _) = islice(descend(objective, current, steering), 15)
            before, least = least, objective.value(current.parameters, current.outputs)
            if not before - least > self.slack(least) / 100:
                break
        return least


def prepare(estimator: Estimator, table: TrainingTable, is_own: bool) -> Cache:
    """What speeds up the first removal. Unless the model ``is_own``, check its rows.

    NoBoundError says that they could not be checked.
    """
    trained = Trained.of(estimator, table)
    objective, outputs = trained.objective, trained.iterate.outputs
    # Beside our own training a factor costs little. Otherwise it waits until it pays.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        if is_own:
            steering = Preconditioner.at(objective, outputs)
        else:
            steering = Preconditioner.cheapest(objective, outputs, worth=3)
    if not is_own:
        _check_training_rows(estimator, table, trained, steering)
    # A stand-in for a factor is not kept, since the removal may choose to make one.
    stored = steering if steering.steps_before_factoring == np.inf else None
    everything = np.ones(len(table), dtype=bool)
    return Cache.after(stored, table, everything, trained.iterate.gradient)


def _check_training_rows(
    estimator: Estimator, table: TrainingTable, trained: Trained, steering: Preconditioner
) -> None:
    """Refuse rows that the model suits far worse than a fresh fit with its settings."""
    # Two quick signs spare nearly every model that is in order the two fits below.
    with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
        value, gradient = trained.value, trained.iterate.gradient
        forecast = np.vdot(gradient, steering(gradient)) / 2 + trained.idle_penalty
        if forecast <= trained.slack(value) / 4 < np.inf:
            return
        could_end_here = _solver_could_end_here(last_step(estimator), trained)
    if could_end_here:
        _warn_if_short(value, value - forecast)
        return
    least = trained.least_value()
    if (excess := value - least) <= (slack := trained.slack(least)):
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = table.X, table.labels, table.weights_of(slice(None))
        fresh = Trained.of(fit_whole(private_copy(estimator), *rows, {}), table)
    # Refitted steps give other features, and so another optimum.
    fresh_least = least if table.design else fresh.least_value()
    is_unsure = _loses_its_features(estimator, table)
    slack *= _TIMES_SLACK_IF_LOST if is_unsure else 1
    if excess > _TIMES_FRESH_FIT * (fresh.value - fresh_least) + slack:
        raise ValueError(
            "These rows did not train this model: its objective on them is "
            f"{value:.6g}, where a fresh fit with its settings reaches {fresh.value:.6g}. "
            "Pass all of its training rows, with the same scaling, labels and "
            "sample_weight. To train on these rows, use CertifiedUnlearner(model).fit."
        )
    if is_unsure:
        raise NoBoundError("The features that the model was trained on are not known.")
    _warn_if_short(value, least)


def _loses_its_features(estimator: Estimator, table: TrainingTable) -> bool:
    """Whether its steps give other features in training than later, as by cross-fitting."""
    if not front_has_learned(estimator):
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fresh, weights = private_copy(estimator), table.weights_of(slice(None))
        fitted_on = fit_front(fresh, table.X, table.labels, weights)
        first = as_matrix(fitted_on, "X").astype(float)
        later = as_matrix(features_for(fresh, table.X), "X")
    gaps, sizes = (abs(each).sum(axis=0) for each in (first - later, first))
    return bool(np.any(gaps > 1e-4 * sizes))


def _solver_could_end_here(model: Estimator, trained: Trained) -> bool:
    """Whether it met its tolerance or ran out of iterations, at parameters that fit.

    However early a solver stops, no multiple of its result is much better on its own rows.
    """
    objective, iterate = trained.objective, trained.iterate
    parameters, gradient, outputs = iterate.parameters, iterate.gradient, iterate.outputs
    is_flat = (
        np.abs(gradient).max() <= _TIMES_TOLERANCE * model.tol * objective.weights.sum()
    )
    n_iter = np.max(model.n_iter_ if model.n_iter_ is not None else 0)
    with np.errstate(over="ignore", invalid="ignore"):
        if objective.loss.coupled:
            outputs = outputs - (softmax(outputs) * outputs).sum(axis=1, keepdims=True)
        curvature = np.vdot(objective.curvatures(iterate.outputs), np.square(outputs))
        curvature += np.vdot(objective.penalties, np.square(parameters))
        slope = np.vdot(gradient, parameters) + 2 * trained.idle_penalty
    has_ended = is_flat or n_iter >= (model.max_iter or np.inf)
    return bool(has_ended and abs(slope) <= _MAX_RESCALING * curvature < np.inf)


def _warn_if_short(value: float, least: float) -> None:
    if value - least > _SLACK_SHARE * value:
        warnings.warn(
            "The model stopped short of its optimum. unlearn gives the optimum for the "
            "remaining rows, so predictions may change by more than the removal explains.",
            ConvergenceWarning,
            stacklevel=6,
        )
