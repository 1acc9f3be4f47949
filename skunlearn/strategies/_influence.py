"""Deleting the rows that do most to teach a model the forget domain."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from .._checks import (
    check_count,
    check_option,
    check_positive,
    check_probability,
    check_range,
)
from .._data.flagged import is_whole_classes
from .._data.matrices import as_array
from .._data.ranking import Ranking, batch_sizes, scores_for
from .._data.rows import stack
from .._data.samples import Residuals
from .._data.threads import serial_blas
from .._extras import progress
from .._glm._losses import LOGISTIC, SQUARED, Loss, encode_classes
from .._typing import Estimator, Floats, Mask, Positions
from ..metrics._budget import forget_goal
from ._imprint import ImprintSearch, growing_batches
from ._problem import Problem
from ._refitting import rank_by_refits, refitter
from ._stand_in import Assessment, StandIn
from ._strategy import BuiltIn

MAX_RETAIN_ROWS = 50_000
MAX_CLASSES = 30
# How far the stand-in's retain score may fall before that is held against a row.
_RETAIN_ALLOWANCE = 0.003
# The share of the rows that a start gives up, from one end of a principal axis.
_OPENING = 0.25


class Influence(BuiltIn):
    """Delete first the rows that do most to teach a model the forget domain.

    For a domain that is a class, or without labels, a ridge model stands in for the
    downstream one, and rows go by their effect on its forget score while its retain score
    is held. For any other domain, such as a group of people, rows go so that the model
    comes nearest to one that never saw the domain. The ``metric`` plays no part.

    Parameters
    ----------
    estimator : classifier, regressor or None, default=None
        For a domain that is no class, the model to rank for, which is refitted 10 to 26
        times. None means a pipeline's own model, and otherwise the ridge model.
    forget_ratio : float, default=0.5
        For a class, the ranking is tuned to bring the forget score down to this share of
        what it was with the fewest deletions, and is greedy before and after that point.
    n_steps : int, default=30
        The number of batches.
    n_starts : int, default=5
        For a class, the number of greedy rankings to choose from. The time grows with
        ``n_steps * (n_starts + 2)``.
    regularization : float, default=0.07
        The stand-in's penalty, relative to the features' total variance. The default
        is near LogisticRegression's own for 15 standardised features. For a group, a
        pipeline's LogisticRegression or Ridge gives its own penalty instead.
    task : {"auto", "classification", "regression"}, default="auto"
        What the labels are. "auto" follows the last step of a pipeline, and otherwise
        takes numbers for a regression if they are not whole or have over 30 values.
    """

    _name = "influence"

    def __init__(
        self,
        *,
        estimator: Estimator = None,
        forget_ratio: float = 0.5,
        n_steps: int = 30,
        n_starts: int = 5,
        regularization: float = 0.07,
        task: str = "auto",
    ) -> None:
        self.estimator = estimator
        self.forget_ratio = forget_ratio
        self.n_steps = n_steps
        self.n_starts = n_starts
        self.regularization = regularization
        self.task = task

    def _scores(self, problem: Problem) -> Floats:
        ratio = check_probability(self.forget_ratio, "forget_ratio")
        n_steps = check_count(self.n_steps, "n_steps")
        n_starts = check_count(self.n_starts, "n_starts")
        regularization = check_positive(self.regularization, "regularization")
        if self.estimator is not None and not hasattr(self.estimator, "predict"):
            raise ValueError(
                f"estimator must be None or have a predict method; got {self.estimator!r}."
            )
        n_forget, n_retain = len(problem.forget), len(problem.retain)
        sample = np.sort(
            problem.rng.choice(n_retain, min(n_retain, MAX_RETAIN_ROWS), replace=False)
        )
        rows = np.append(np.arange(n_forget), n_forget + sample)
        loss, targets, is_class = self._targets(problem, rows)
        samples = problem.samples
        if not is_class and (residuals := self._model_to_refit(problem)):
            return scores_for(
                rank_by_refits(residuals, n_forget, problem.rng, problem.verbose)
            )
        name = "strategy='influence'"
        values = stack(
            [problem.forget.load(name), problem.retain.subset(sample).load(name)]
        )
        weights = np.where(rows < n_forget, 1.0, n_retain / len(sample))
        if not is_class and samples.weights is not None:
            weights *= samples.weights[rows]
        penalty = None if is_class else samples.penalty

        with serial_blas():
            stand_in = StandIn(
                values, n_forget, weights, loss, targets, regularization, penalty
            )
            if not is_class:
                reference = _real_reference(problem, loss, targets)
                bring_back = ImprintSearch(stand_in, reference, problem.seed).bring_back
                sizes = progress(
                    growing_batches(n_forget, n_steps), "Ranking", problem.verbose
                )
                return scores_for(np.concatenate([*map(bring_back, sizes)])[::-1])
            search = _Search(stand_in, n_forget, n_steps, ratio)
            openings = search.openings(n_starts, problem.rng)
            paths = map(search.explore, progress(openings, "Ranking", problem.verbose))
            best = min(paths, key=lambda path: path.cost)
            if best.budget is not None:
                best = search.walk(search.polish(best))
        return scores_for(best.order)

    def _model_to_refit(self, problem: Problem) -> Residuals | None:
        """The downstream model, unless the stand-in is a copy of it or it is not known."""
        if self.estimator is not None:
            return refitter(self.estimator, problem)
        return None if problem.samples.penalty else problem.samples.residuals

    def _targets(self, problem: Problem, rows: Positions) -> tuple[Loss, Floats, bool]:
        """The loss, the targets, and whether the domain is made of whole classes."""
        task = check_option(self.task, "task", ["auto", "classification", "regression"])
        is_forget = (rows < len(problem.forget)).astype(np.intp)
        if problem.samples.y is None:
            return *encode_classes(is_forget, 2), True
        y = as_array(problem.samples.y)[rows]
        if y.size != len(y) or pd.isna(y).any():
            raise ValueError(
                "strategy='influence' needs y to be one label per row, none missing."
            )
        codes, classes = pd.factorize(y.ravel(), sort=True)
        if len(classes) == 1:
            return *encode_classes(is_forget, 2), True
        if task == "auto":
            numbers = y.dtype.kind in "iuf" and (
                len(classes) > MAX_CLASSES or np.any(classes % 1)
            )
            task = problem.samples.task or ("regression" if numbers else "classification")
        if task == "regression":
            y = check_range(y.astype(np.float64), "y").reshape(-1, 1)
            return SQUARED, (y - y.mean()) / y.std(), False
        is_class = is_whole_classes(codes, is_forget > 0)
        # Beyond the limit, the classes that are rarest among the forget rows act as one.
        by_weight = np.lexsort([-np.bincount(codes), -np.bincount(codes, is_forget)])
        codes = np.minimum(np.argsort(by_weight)[codes], MAX_CLASSES - 1)
        return *encode_classes(codes, min(len(classes), MAX_CLASSES)), is_class


def _real_reference(problem: Problem, loss: Loss, targets: Floats) -> Floats | None:
    """The residuals of a pipeline's own binary reference, as the stand-in has them.

    A solver stops early in directions that the retain rows leave flat, such as the column
    that marks the group, and so predicts otherwise for the group than the exact minimiser.
    """
    is_binary = loss is LOGISTIC and problem.samples.task == "classification"
    if not is_binary or problem.samples.residuals is None:
        return None
    n_rows = len(problem.forget)
    chances_missed = problem.samples.residuals(np.zeros(n_rows, dtype=bool)).max(axis=1)
    return -targets[:n_rows] * chances_missed[:, np.newaxis]


@dataclass(frozen=True)
class _Path:
    """A ranking, and the number of its rows that reach the goal, if any does."""

    order: Positions
    budget: float | None
    #: To compare paths: the budget, or else more than any budget plus the mean score.
    cost: float


class _Search:
    """Greedy rankings from several starts, and a local search at the goal's budget."""

    def __init__(self, stand_in: StandIn, n_rows: int, n_steps: int, ratio: float) -> None:
        self._stand_in, self._n_rows, self._n_steps = stand_in, n_rows, n_steps
        self._original = stand_in.assess(np.ones(n_rows), 0.0)
        self._goal = forget_goal(self._original.forget_score, ratio)
        self._retain_price = 0.0

    def openings(self, count: int, rng: np.random.Generator) -> list[Positions]:
        """Rows to begin with: none, or an end of one of the domain's principal axes.

        What stays should be a corner of the domain, and greedy steps alone settle on
        the nearest corner, not the best.
        """
        design, size = self._stand_in.forget, int(_OPENING * self._n_rows)
        axes: Floats = rng.normal(size=(self._n_rows, count // 2))
        for _ in range(8 if axes.size else 0):
            axes -= axes.mean(axis=0)
            directions = design.transposed_times(axes)
            directions = np.linalg.qr(directions)[0]
            axes = design.times(directions)
        ends = [Ranking(sign * axis).top(size) for axis in axes.T for sign in (1, -1)]
        return [np.empty(0, dtype=np.intp), *ends][:count]

    def explore(self, first: Positions) -> _Path:
        return self.walk(first, stop_at_goal=True)

    def walk(self, first: Positions, stop_at_goal: bool = False) -> _Path:
        """Delete the best batch again and again, taking the rows ``first`` first."""
        self._restart()
        kept = np.ones(self._n_rows, dtype=bool)
        waiting = np.isin(np.arange(self._n_rows), first)
        batches, counts, scores, harms = [], [], [], []
        for size in batch_sizes(self._n_rows, self._n_steps):
            found = self._assess(kept.astype(np.float64))
            counts.append(self._n_rows - np.count_nonzero(kept))
            scores.append(found.forget_score)
            harms.append(self._harm(found))
            if stop_at_goal and found.forget_score <= self._goal:
                batches.append(_best(found.gains, kept, self._n_rows))
                break
            batch = _best(found.gains, kept & waiting, size)
            kept[batch] = False
            batches += [batch, _best(found.gains, kept, size - len(batch))]
            kept[batches[-1]] = False
        order = np.concatenate(batches)
        reached = np.flatnonzero(np.less_equal(scores, self._goal))
        if not len(reached) or not reached[0]:
            return _Path(order, None, 1e6 + np.mean(scores) + 10 * np.mean(harms))
        at = reached[0]
        budget = np.interp(
            self._goal, [scores[at], scores[at - 1]], [counts[at], counts[at - 1]]
        )
        return _Path(order, float(budget), budget / self._n_rows + 10 * harms[at])

    def polish(self, path: _Path) -> Positions:
        """Let rows trade places around the path's budget; return those that then go.

        Keeping becomes a weight, moved along the gains, and the budget follows the
        forget score.
        """
        assert path.budget is not None
        self._restart()
        share = np.clip(1 - path.budget / self._n_rows, 0.01, 0.99)
        keep_logits = -10 * scores_for(path.order) / self._n_rows
        for _ in range(self._n_steps):
            limits = keep_logits.min() - 30, keep_logits.max() + 30
            keep_logits -= brentq(_surplus, *limits, args=(keep_logits, share))
            found = self._assess(expit(keep_logits))
            gains = found.gains - np.median(found.gains)
            keep_logits -= np.clip(gains / (np.abs(gains).mean() or 1), -3, 3)
            miss = np.clip(self._goal - found.forget_score, -0.1, 0.1)
            share = np.clip(share + 0.3 * miss, 0.01, 0.99)
        return Ranking(-keep_logits).top(round((1 - share) * self._n_rows))

    def _restart(self) -> None:
        self._stand_in.reset()
        self._retain_price = 0.0

    def _harm(self, found: Assessment) -> float:
        return max(self._original.retain_score - found.retain_score - _RETAIN_ALLOWANCE, 0)

    def _assess(self, kept: Floats) -> Assessment:
        """The price of the retain score rises while it is too low, and falls otherwise."""
        found = self._stand_in.assess(kept, self._retain_price)
        excess = (self._original.retain_score - found.retain_score) / _RETAIN_ALLOWANCE - 1
        self._retain_price = max(self._retain_price + 0.5 * np.clip(excess, -1, 2), 0)
        return found


def _surplus(cut: float, keep_logits: Floats, share: float) -> float:
    return float(expit(keep_logits - cut).mean() - share)


def _best(gains: Floats, among: Mask, count: int) -> Positions:
    candidates = np.flatnonzero(among)
    return candidates[Ranking(gains[candidates]).top(min(count, len(candidates)))]
