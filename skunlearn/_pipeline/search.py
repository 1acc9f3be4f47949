"""Cross-validating the budget, with one ranking for each fold."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from .._checks import check_count, count_budget, is_number
from .._data.aligned import check_weights
from .._data.flagged import FlaggedTable, FoundMask, is_whole_classes
from .._extras import progress
from .._meta import delegate, forward, routing_enabled, without_learning
from .._typing import Estimator, Table
from ..audit._answers import as_labels
from ..metrics import unlearning_scorer
from ..metrics._budget import SmallestBudget, UnreachedError
from ..metrics._cv_results import tabulate
from ..metrics._scorer import UnlearningScorer
from ..strategies import Influence
from .folds import Fold, split_rows
from .pipeline import UnlearningPipeline
from .steps import find_unlearner


class BudgetSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Find the smallest budget that makes a model forget enough, by cross-validation.

    It gives the scores of a GridSearchCV over ``n_r`` with
    :func:`~skunlearn.metrics.unlearning_scorer` and
    :func:`~skunlearn.metrics.smallest_budget`. But it embeds and ranks only once for
    each fold, and certifies only the final fit.

    The three goals are ``max_forget_ratio``, ``max_imprint`` and ``max_recovered_ratio``,
    and all that you give must hold. If you give none, the goal is a forget ratio of 0.5
    for whole classes or with ``scoring``, and otherwise an imprint of 0.5. The search
    tunes ``strategy="influence"`` for either of the last two goals.

    Parameters
    ----------
    estimator : UnlearningPipeline
        The pipeline whose budget is searched.
    budgets : int or sequence, default=20
        The number of evenly spaced shares from 0 to 1, or the values of ``n_r``: all
        floats (shares) or all ints (counts). Zero is added if it is missing.
    max_forget_ratio : float or None, default=None
        The forget score may be at most this share of what it is with nothing deleted.
    max_imprint : float or None, default=None
        The highest imprint, as :class:`Auditor` defines it. It costs seven fits a fold.
    max_recovered_ratio : float or None, default=None
        For a class, the highest share of its recall that a moved threshold may get back.
    max_retain_drop : float or None, default=None
        How far the retain score may fall, in its own units.
    scoring : str, callable or None, default=None
        The scikit-learn scorer for each domain; the default is accuracy or R².
    cv : int, splitter, iterable or None, default=None
        As in GridSearchCV, except that the folds for an int or None share out the flagged
        rows as well as the classes, and keep the rows of one id together.
    n_jobs : int or None, default=None
        As in GridSearchCV.
    refit : bool, default=True
        Whether to fit ``best_estimator_`` on all rows. If no budget qualifies, that
        raises a ValueError; with False the ``best_*`` attributes are just left unset.
    error_score : float or "raise", default=nan
        The score of a fit that fails, as in GridSearchCV.
    verbose : bool, default=False
        Whether to show progress bars. It needs the "progress" extra.

    Attributes
    ----------
    cv_results_ : dict
        As in GridSearchCV, with the scores "forget", "retain" and "n_removed", and
        "imprint" or "recovered_ratio" if it is a goal, with "share_removed". Fit times
        leave out the ranking.
    goals_ : dict
        The level of each goal that was in force, by the name of its parameter.
    best_index_ : int
        The place in ``cv_results_`` of the smallest budget that meets the goals.
    best_params_ : dict
        That budget, under the name of the unlearner's ``n_r``.
    best_estimator_ : UnlearningPipeline
        The pipeline, fitted on all the rows at that budget.
    n_splits_ : int
        The number of folds.
    refit_time_ : float
        The seconds that the final fit took.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skunlearn import BudgetSearchCV, DistributionalUnlearner
    >>> from skunlearn import make_unlearning_pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_unlearning_pipeline(DistributionalUnlearner(), GaussianNB())
    >>> search = BudgetSearchCV(model, budgets=11).fit(X, y, forget_mask=y == 2)
    >>> search.best_params_
    {'distributionalunlearner__n_r': 0.9}
    """

    __metadata_request__fit = dict.fromkeys(["forget_mask", "populations", "ids"], True)

    def __init__(
        self,
        estimator: UnlearningPipeline,
        budgets: int | Sequence[float] = 20,
        *,
        max_forget_ratio: float | None = None,
        max_imprint: float | None = None,
        max_recovered_ratio: float | None = None,
        max_retain_drop: float | None = None,
        scoring: str | Callable | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
        refit: bool = True,
        error_score: float | str = np.nan,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.budgets = budgets
        self.max_forget_ratio = max_forget_ratio
        self.max_imprint = max_imprint
        self.max_recovered_ratio = max_recovered_ratio
        self.max_retain_drop = max_retain_drop
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.refit = refit
        self.error_score = error_score
        self.verbose = verbose

    def fit(
        self,
        X: Table,
        y: Table = None,
        *,
        forget_mask: Table = None,
        populations: Table = None,
        ids: Table = None,
        **params: Any,
    ) -> Self:
        """Score every budget on every fold, and refit at the smallest that qualifies.

        Parameters
        ----------
        X, y, forget_mask, populations, ids
            As for :meth:`UnlearningPipeline.fit`, with routing on or off.
        **params : dict
            For the pipeline's steps, ``groups`` for the splitter, and
            ``sample_weight`` for the scores as well.

        Returns
        -------
        self : BudgetSearchCV
        """
        if not isinstance(self.estimator, UnlearningPipeline):
            raise ValueError(
                "estimator must be an UnlearningPipeline, as make_unlearning_pipeline "
                f"gives; got {self.estimator!r}."
            )
        budgets, model = _check_budgets(self.budgets), clone(self.estimator)
        fit_params, split_params, weights = self._route(params)
        table = model._prepare(X, y, forget_mask, populations, ids, fit_params)[1]
        weights, choose = check_weights(weights, table.X), self._goal(table)
        step, unlearner = model.steps[find_unlearner(model.steps)]
        tuned = {f"{step}__{k}": v for k, v in _tuning(unlearner, choose.limits).items()}
        model.set_params(**tuned)
        splits = split_rows(self.cv, table, split_params)
        folds = [Fold(model, table, fit_params, weights, *split) for split in splits]
        for fold in folds:
            fold.count(max(budgets))

        scorer, n_fits = self._scorer(), len(budgets) * len(folds)
        with Parallel(self.n_jobs, return_as="generator") as parallel:
            ranked = parallel(delayed(fold.rank)(budgets) for fold in folds)
            removed = list(progress(ranked, "Ranking", self.verbose, len(folds)))
            names = tuple(choose.limits)
            yardsticks = list(parallel(delayed(fold.yardstick)(names) for fold in folds))
            scored = parallel(
                delayed(fold.score)(own[at], scorer, yardstick, self.error_score)
                for at in range(len(budgets))
                for fold, own, yardstick in zip(folds, removed, yardsticks, strict=True)
            )
            outcomes = list(progress(scored, "Fitting", self.verbose, n_fits))
        rows, failures = [row for row, _ in outcomes], [error for _, error in outcomes]
        if all(failures[budgets.index(0) * len(folds) :][: len(folds)]):
            # The fault is not the deletion's, so the model's own error says it best.
            folds[0].score(removed[0][budgets.index(0)], scorer, yardsticks[0], "raise")
        _warn_of(failures)
        results = tabulate(f"{step}__n_r", budgets, rows, tuned)
        fitted: dict[str, Any] = {"cv_results_": results, "n_splits_": len(folds)}
        fitted["goals_"] = choose.goals

        try:
            best = choose(results)
        except UnreachedError:
            if self.refit:
                raise
        else:
            fitted |= {"best_index_": best, "best_params_": results["params"][best]}
        if self.refit:
            start = time.perf_counter()
            model.set_params(**fitted["best_params_"])
            mask = table.flagged.view(FoundMask if table.flags_were_found else np.ndarray)
            own = {"forget_mask": mask, "populations": populations, "ids": ids}
            model.fit(X, y, **own, **fit_params)
            fitted |= {"best_estimator_": model, "refit_time_": time.perf_counter() - start}
        for stale in [key for key in vars(self) if key.endswith("_")]:
            delattr(self, stale)
        self.__dict__.update(fitted)
        return self

    predict = delegate("predict", "best_estimator_")
    predict_proba = delegate("predict_proba", "best_estimator_")
    predict_log_proba = delegate("predict_log_proba", "best_estimator_")
    decision_function = delegate("decision_function", "best_estimator_")
    score = delegate("score", "best_estimator_")

    certify_ = forward("certify_", "best_estimator_")
    selection_ = forward("selection_", "best_estimator_")
    classes_ = forward("classes_", "best_estimator_")
    n_features_in_ = forward("n_features_in_", "best_estimator_")
    feature_names_in_ = forward("feature_names_in_", "best_estimator_")

    def get_metadata_routing(self) -> MetadataRouter:
        """Route to the pipeline, the splitter and the scorer, as GridSearchCV does."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for name, target, callee in [
            ("estimator", self.estimator, "fit"),
            ("splitter", self.cv, "split"),
            ("scorer", self._scorer(), "score"),
        ]:
            mapping = MethodMapping().add(caller="fit", callee=callee)
            if target is self.estimator:
                mapping.add(caller="score", callee="score")
            router.add(method_mapping=mapping, **{name: target})
        return router

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    def __getstate__(self) -> dict[str, Any]:
        return without_learning(super().__getstate__(), "cv_results_", ["estimator"])

    def _goal(self, table: FlaggedTable) -> SmallestBudget:
        goals = {"imprint": self.max_imprint, "recovered_ratio": self.max_recovered_ratio}
        limits = {name: limit for name, limit in goals.items() if limit is not None}
        ratio, is_classifier = self.max_forget_ratio, table.task == "classification"
        is_class = is_classifier and is_whole_classes(as_labels(table.y), table.flagged)
        if ratio is None and not limits:
            by_score = is_class or self.scoring is not None or table.task is None
            ratio, limits = (0.5, {}) if by_score else (None, {"imprint": 0.5})
        if "recovered_ratio" in limits and not is_class:
            raise ValueError(
                "max_recovered_ratio needs a domain that is one or more whole classes. For "
                "any other, use max_imprint."
            )
        if limits and table.task is None:
            raise ValueError("max_imprint needs a classifier or a regressor.")
        return SmallestBudget(ratio, self.max_retain_drop, limits)

    def _scorer(self) -> UnlearningScorer:
        given = isinstance(self.scoring, UnlearningScorer)
        return self.scoring if given else unlearning_scorer(self.scoring)  # type: ignore[return-value]

    def _route(
        self, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any], Table]:
        """The parameters for the pipeline and for the splitter, and the scores' weights."""
        if routing_enabled():
            routed = process_routing(self, "fit", **params)
            weights = routed.scorer.score.get("sample_weight")
            return dict(routed.estimator.fit), dict(routed.splitter.split), weights
        others = {name: value for name, value in params.items() if name != "groups"}
        return others, {"groups": params.get("groups")}, params.get("sample_weight")


def _tuning(unlearner: Estimator, limits: Mapping[str, float]) -> dict[str, Any]:
    """The settings that aim a plain "influence" at the search's goal."""
    is_plain = isinstance(unlearner.strategy, str) and unlearner.strategy == "influence"
    if not is_plain or limits in ({}, {"imprint": 0.5}):
        return {}
    moved = "recovered_ratio" in limits
    ratio = np.clip(limits["recovered_ratio" if moved else "imprint"], 0.01, 0.99)
    return {"strategy": Influence(forget_ratio=float(ratio), moved_threshold=moved)}


def _warn_of(failures: list[str | None]) -> None:
    if causes := "\n".join(dict.fromkeys(filter(None, failures))):
        warnings.warn(
            f"{sum(map(bool, failures))} of {len(failures)} fits failed or could not be "
            f"scored, and got error_score:\n{causes}",
            FitFailedWarning,
            stacklevel=3,
        )


def _check_budgets(budgets: Any) -> list[Any]:
    if is_number(budgets):
        steps = check_count(budgets, "budgets", 2) - 1
        return [step / steps for step in range(steps + 1)]
    values = list(budgets) if np.ndim(budgets) == 1 else []
    if not values or not all(map(is_number, values)):
        raise ValueError(
            f"budgets must be an int or a sequence of numbers; got {budgets!r}."
        )
    counts = {isinstance(value, Integral) for value in values}
    if len(counts) > 1:
        raise ValueError(
            f"budgets mixes counts (ints) and shares (floats): {values}. 1 is one row and "
            "1.0 is all of them, so write every budget the same way."
        )
    for value in values:
        count_budget(value, np.iinfo(np.intp).max)
    return values if 0 in values else [type(values[0])(0), *values]
