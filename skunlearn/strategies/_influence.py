"""Deleting the rows that do most to teach a model the forget domain."""

import numpy as np

from .._checks import check_count, check_option, check_positive, check_probability
from .._data.ranking import Ranking, scores_for
from .._data.rows import stack
from .._data.samples import Residuals
from .._data.threads import serial_blas
from .._glm._losses import LOGISTIC
from .._typing import Estimator, Floats, Positions
from ._assessment import Assessor
from ._imprint import ImprintSearch
from ._likelihood_ratio import LikelihoodRatio
from ._problem import Problem
from ._recall import RecallSearch
from ._refitting import Refits, refitter
from ._stand_in import StandIn
from ._strategy import BuiltIn
from ._targets import Targets, read_targets
from ._units import Units

MAX_RETAIN_ROWS = 50_000
_NAME = "strategy='influence'"


class Influence(BuiltIn):
    """Delete first the rows that do most to teach a model the forget domain.

    Rows go so that the model comes nearest to one that never saw the domain. For a class,
    or without labels, they go by their effect on its recall while the retain score is
    held. The ``metric`` plays no part.

    Parameters
    ----------
    estimator : classifier, regressor or None, default=None
        The model to rank for, which is refitted about a dozen times. None means a
        pipeline's own model, and otherwise a linear model with an L2 penalty.
    forget_ratio : float, default=0.5
        The ranking is tuned to bring the imprint, or a class's recall, down to this share
        of what it was with the fewest deletions.
    moved_threshold : bool, default=False
        For a class, whether to aim at the recall that a moved threshold gets back, which
        is the ``recovered_ratio`` of :class:`~skunlearn.BudgetSearchCV`.
    n_steps : int, default=30
        The number of batches for the linear model.
    n_starts : int, default=5
        For a class, the number of greedy rankings to choose from. The time grows with
        ``n_steps * (n_starts + 2)``.
    regularization : float, default=0.07
        The linear model's penalty, relative to the features' total variance. The default
        is near LogisticRegression's own for 15 standardised features. For a group, a
        pipeline's LogisticRegression or Ridge gives its own penalty instead.
    task : {"auto", "classification", "regression"}, default="auto"
        What the labels are. "auto" follows the model, and without one takes numbers for a
        regression if they are not whole or have over 30 values.
    """

    _name = "influence"

    def __init__(
        self,
        *,
        estimator: Estimator = None,
        forget_ratio: float = 0.5,
        moved_threshold: bool = False,
        n_steps: int = 30,
        n_starts: int = 5,
        regularization: float = 0.07,
        task: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.forget_ratio = forget_ratio
        self.moved_threshold = moved_threshold
        self.n_steps = n_steps
        self.n_starts = n_starts
        self.regularization = regularization
        self.task = task

    def _scores(self, problem: Problem) -> Floats:
        self._check_params(problem)
        samples, n_forget = problem.samples, len(problem.forget)
        targets = read_targets(samples, self.task, self.estimator)
        units = Units(samples.split(samples.units)[0], n_forget)
        residuals = self._model_to_refit(problem, targets)
        if residuals is None:
            return scores_for(self._rank_linear(problem, targets, units))
        weights = np.ones(n_forget) if samples.weights is None else samples.weights
        weights = weights[:n_forget] / weights[:n_forget].mean()
        refits = Refits(residuals, problem.forget.load(_NAME), weights, units)
        if not targets.is_class:
            return scores_for(refits.rank(problem.seed, problem.verbose))
        # No one rule suits every model, so the model itself chooses.
        typicality = units.shared(LikelihoodRatio()._scores(problem))
        orders = [self._rank_linear(problem, targets, units), Ranking(typicality).order]
        return scores_for(refits.best_of(orders, self.forget_ratio, problem.rng))

    def _check_params(self, problem: Problem) -> None:
        check_probability(self.forget_ratio, "forget_ratio")
        check_count(self.n_steps, "n_steps")
        check_count(self.n_starts, "n_starts")
        check_positive(self.regularization, "regularization")
        check_option(self.task, "task", ["auto", "classification", "regression"])
        if self.estimator is not None and not hasattr(self.estimator, "predict"):
            raise ValueError(
                f"estimator must be None or have a predict method; got {self.estimator!r}."
            )
        if self.estimator is not None and problem.samples.y is None:
            raise ValueError("Influence(estimator=...) needs the rows' labels; got none.")

    def _model_to_refit(self, problem: Problem, targets: Targets) -> Residuals | None:
        """The downstream model, unless the stand-in will do or is all that there is."""
        if targets.is_class and self.moved_threshold:
            return None
        if self.estimator is not None:
            return refitter(self.estimator, problem)
        return None if problem.samples.penalty else problem.samples.residuals

    def _rank_linear(self, problem: Problem, targets: Targets, units: Units) -> Positions:
        with serial_blas():
            stand_in = self._fit_stand_in(problem, targets)
            if targets.is_class:
                assessor = Assessor(stand_in, self.moved_threshold)
                search = RecallSearch(assessor, units, self.n_steps, self.forget_ratio)
                return search.rank(self.n_starts, problem.rng, problem.verbose)
            reference = None if stand_in.is_projected else _real_reference(problem, targets)
            return ImprintSearch(stand_in, units, reference, problem.seed).rank(
                self.forget_ratio, self.n_steps, problem.verbose
            )

    def _fit_stand_in(self, problem: Problem, targets: Targets) -> StandIn:
        samples, n_forget, n_retain = problem.samples, *map(len, problem.samples.features)
        sample = np.sort(
            problem.rng.choice(n_retain, min(n_retain, MAX_RETAIN_ROWS), replace=False)
        )
        rows = np.append(np.arange(n_forget), n_forget + sample)
        parts = problem.forget, problem.retain.subset(sample)
        weights = np.where(rows < n_forget, 1.0, n_retain / len(sample))
        penalty = None if targets.is_class else samples.penalty
        if samples.weights is not None:
            # Only a real penalty gives the weights a scale.
            weights *= samples.weights[rows] / (1 if penalty else samples.weights.mean())
        return StandIn(
            stack([part.load(_NAME) for part in parts]),
            n_forget,
            weights,
            targets._replace(values=targets.values[rows]),
            self.regularization,
            penalty,
            problem.rng,
        )


def _real_reference(problem: Problem, targets: Targets) -> Floats | None:
    """The residuals of a pipeline's own binary reference, as the stand-in has them.

    A solver stops early in directions that the retain rows leave flat, such as the column
    that marks the group, and so predicts otherwise for the group than the exact minimiser.
    """
    is_binary = targets.loss is LOGISTIC and problem.samples.task == "classification"
    if not is_binary or problem.samples.residuals is None:
        return None
    n_rows = len(problem.forget)
    chances_missed = problem.samples.residuals(np.zeros(n_rows, dtype=bool)).max(axis=1)
    return -targets.values[:n_rows] * chances_missed[:, np.newaxis]
