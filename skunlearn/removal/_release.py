"""The two ways to the model for the remaining rows: Newton steps with noise, or a refit."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.leftovers import changed_categories, take_kept, with_categories
from .._data.tables import take_per_row
from .._data.threads import serial_blas
from .._glm._quasi_newton import Iterate
from .._meta import private_copy
from .._pipeline.vanished import VanishedClasses, is_xgboost
from .._typing import Estimator, Floats, Mask, Table
from ._head_start import Cache, head_start
from ._models import NoBoundError, last_step, read_parameters, with_parameters
from ._newton import Solution, converge, exact_newton
from ._noise import NoiseSettings, default_radius, draw_noise
from ._steps import (
    carry_over,
    features_for,
    fit_front,
    fit_whole,
    front_has_learned,
    with_model,
)
from ._training import Refit, TrainingTable, design_for


@dataclass(frozen=True)
class Release:
    """A model for the remaining rows. The numbers stay 0 unless steps led to it."""

    estimator: Estimator
    method: str
    epsilon: float = 0.0
    radius: float = 0.0
    error_bound: float = 0.0
    n_steps: int = 0
    cache: Cache = field(default_factory=Cache)


class Request:
    """Removing all but the rows ``keep`` of ``table`` from the fitted ``estimator``.

    ``categories`` has those that are left of each column that has ever lost some.
    """

    def __init__(
        self,
        estimator: Estimator,
        table: TrainingTable,
        keep: Mask,
        categories: dict[Any, NDArray],
    ) -> None:
        self._estimator, self._table, self._keep = estimator, table, keep
        self.categories = categories
        if not table.weights[keep].any():
            raise ValueError("No row of positive weight would be left, so no refit exists.")

    def refit(self, params: dict[str, Any]) -> Release:
        table, keep = self._table, self._keep
        params = take_per_row(params, len(keep), np.flatnonzero(keep))
        estimator, y = self._unfitted(), take_kept(table.labels, keep)
        fit_whole(estimator, self._kept_rows(), y, table.weights_of(keep), params)
        return Release(estimator, "refit")

    def step(
        self,
        noise: NoiseSettings,
        n_steps: int | None,
        cache: Cache,
        check_rows: Callable[[], None],
    ) -> Release:
        """Raises NoBoundError if the steps cannot be certified."""
        old, table, keep = self._estimator, self._table, self._keep
        model = copy.copy(last_step(old))
        self._forget_vanished_classes(model)
        new, features, design = self._front()
        if table.design is None:
            rows: tuple = design, table.y[keep], table.weights[keep], None
        else:
            rows = design, table.y, table.weights, keep
            if cache.row_norms is not None:
                design.row_norms = cache.row_norms
        refit = Refit.of(model, *rows, whole=n_steps is not None)
        start = read_parameters(model, refit.classes)
        if features is not None:
            start = carry_over(start, old, new, design.rows.n_features)

        radius = noise.radius or default_radius(refit.objective, start.size, noise)
        with serial_blas():
            solution = _solve(refit, start[refit.used], radius, n_steps, cache, check_rows)
        scale = radius / noise.epsilon
        released = draw_noise(noise.kind, start.size, scale, noise.seed).reshape(
            start.shape
        )
        released[refit.used] += solution.parameters
        return Release(
            with_model(new, with_parameters(model, released, refit.classes, features)),
            "newton",
            noise.epsilon,
            float(radius),
            solution.error_bound,
            int(solution.n_steps),
            Cache.after(solution.preconditioner, table, keep),
        )

    def _front(self) -> tuple[Estimator, Table, Any]:
        """The steps for the remaining rows, their output if they are new, and a design."""
        old, table, keep = self._estimator, self._table, self._keep
        if table.design is not None:
            return old, None, table.design
        # Even a stateless step must not see the removed rows beside the others.
        X, model = self._kept_rows(), last_step(old)
        if not front_has_learned(old):
            return copy.deepcopy(old), None, design_for(model, features_for(old, X))
        # Patching a fitted step would not do: even a vocabulary's order tells of a text.
        new, y = self._unfitted(), take_kept(table.labels, keep)
        features = fit_front(new, X, y, table.weights_of(keep))
        return new, features, design_for(model, features, is_new=True)

    def _kept_rows(self) -> Table:
        X = with_categories(self._table.X, self.categories)
        kept = take_kept(X, self._keep)
        self.categories = self.categories | changed_categories(X, kept)
        return kept

    def _unfitted(self) -> Estimator:
        estimator = private_copy(self._estimator)
        self._forget_vanished_classes(estimator)
        return estimator

    def _forget_vanished_classes(self, estimator: Estimator) -> None:
        """A setting such as ``class_weight`` may name a class that has no row left."""
        y, keep = self._table.y, self._keep
        classes = getattr(self._estimator, "classes_", None)
        if isinstance(classes, np.ndarray) and y.size == len(y):
            # Only the classes of the removed rows can vanish, and those rows are few.
            doubtful = np.unique(y[~keep])
            gone = [label for label in doubtful if not np.any((y.ravel() == label) & keep)]
            if gone:
                left = classes[~np.isin(classes, gone)]
                has_gap = not np.array_equal(left, range(len(left)))
                if has_gap and is_xgboost(last_step(estimator)):
                    raise ValueError(
                        "XGBoost needs its classes numbered from 0 without a gap, and only "
                        f"{left.tolist()!s:.80} would be left. Number the labels again and "
                        "fit a new model, or let an UnlearningPipeline do that."
                    )
                VanishedClasses(classes, left, False).adapt_settings(estimator)


def _solve(
    refit: Refit,
    start: Floats,
    radius: float,
    n_steps: int | None,
    cache: Cache,
    check_rows: Callable[[], None],
) -> Solution:
    objective = refit.objective
    start, steering = head_start(objective, start, refit.removed_weights, cache)
    first = Iterate.at(objective, start)
    # That pass also took the keys of X, which would otherwise need their own.
    check_rows()
    if n_steps is not None:
        return exact_newton(objective, first, n_steps)
    try:
        return converge(objective, first, steering, radius)
    except NoBoundError:
        # So whether steps are certified depends on the old model as little as it can.
        return converge(objective, Iterate.at(objective, 0 * start), None, radius)
