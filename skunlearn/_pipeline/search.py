"""Cross-validating the budget, with one ranking for each fold."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed

from .._checks import check_count, count_budget, is_number
from .._data.flagged import FlaggedTable
from .._data.tables import take_per_row, take_rows
from .._extras import progress
from .._meta import delegate, forward, routing_enabled, without_learning
from .._typing import Estimator, Positions, Table
from ..metrics import smallest_budget, unlearning_scorer
from ..metrics._budget import UnreachedError
from ..metrics._cv_results import tabulate
from ..metrics._scorer import UnlearningScorer
from .pipeline import UnlearningPipeline
from .steps import embedder_for, find_unlearner, params_for


class BudgetSearchCV(MetaEstimatorMixin, BaseEstimator):
    """Find the smallest budget that makes a model forget enough, by cross-validation.

    It gives the scores of a GridSearchCV over ``n_r`` with
    :func:`~skunlearn.metrics.unlearning_scorer` and
    :func:`~skunlearn.metrics.smallest_budget`. But it embeds and ranks only once for
    each fold, and certifies only the final fit.

    Parameters
    ----------
    estimator : UnlearningPipeline
    budgets : int or sequence, default=20
        The number of evenly spaced shares from 0 to 1, or the values of ``n_r``: all
        floats (shares) or all ints (counts). Zero is added if it is missing.
    max_forget_ratio : float, default=0.5
        The forget score may be at most this share of what it is with nothing deleted.
    max_retain_drop : float or None, default=None
        How far the retain score may fall, in its own units.
    scoring : str, callable or None, default=None
        The scikit-learn scorer for each domain; the default is accuracy or R².
    cv : int, splitter, iterable or None, default=None
        As in GridSearchCV.
    n_jobs : int or None, default=None
        As in GridSearchCV.
    refit : bool, default=True
        Whether to fit ``best_estimator_`` on all rows. If no budget qualifies, that
        raises a ValueError; with False the ``best_*`` attributes are just left unset.
    verbose : bool, default=False
        Whether to show progress bars. It needs the "progress" extra.

    Attributes
    ----------
    cv_results_ : dict
        As in GridSearchCV, with the scores "forget", "retain" and "n_removed". Fit
        times leave out the shared ranking.
    best_index_ : int
    best_params_ : dict
    best_estimator_ : UnlearningPipeline
    n_splits_ : int
    refit_time_ : float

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

    __metadata_request__fit = dict.fromkeys(["forget_mask", "populations"], True)

    def __init__(
        self,
        estimator: UnlearningPipeline,
        budgets: int | Sequence[float] = 20,
        *,
        max_forget_ratio: float = 0.5,
        max_retain_drop: float | None = None,
        scoring: str | Callable | None = None,
        cv: Any = None,
        n_jobs: int | None = None,
        refit: bool = True,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.budgets = budgets
        self.max_forget_ratio = max_forget_ratio
        self.max_retain_drop = max_retain_drop
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.refit = refit
        self.verbose = verbose

    def fit(
        self,
        X: Table,
        y: Table = None,
        *,
        forget_mask: Table = None,
        populations: Table = None,
        **params: Any,
    ) -> Self:
        """Score every budget on every fold, and refit at the smallest that qualifies.

        Parameters
        ----------
        X, y, forget_mask, populations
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
        choose = smallest_budget(
            self.max_forget_ratio, max_retain_drop=self.max_retain_drop
        )
        budgets, model = _check_budgets(self.budgets), clone(self.estimator)
        fit_params, split_params, weights = self._route(params)
        table = model._prepare(X, y, forget_mask, populations, fit_params)[1]
        cv = check_cv(self.cv, table.y, classifier=is_classifier(model))
        folds = [
            _Fold(model, table, fit_params, weights, *split)
            for split in cv.split(table.X, table.y, **split_params)
        ]
        for fold in folds:
            fold.count(max(budgets))

        scorer = self._scorer()
        with Parallel(self.n_jobs, return_as="generator") as parallel:
            ranked = parallel(delayed(fold.rank)() for fold in folds)
            orders = list(progress(ranked, "Ranking", self.verbose, len(folds)))
            scored = parallel(
                delayed(fold.score)(order[: fold.count(budget)], scorer)
                for budget in budgets
                for fold, order in zip(folds, orders, strict=True)
            )
            rows = list(
                progress(scored, "Fitting", self.verbose, len(budgets) * len(folds))
            )
        name = f"{model.steps[find_unlearner(model.steps)][0]}__n_r"
        fitted: dict[str, Any] = {"cv_results_": tabulate(name, budgets, rows)}
        fitted["n_splits_"] = len(folds)

        try:
            best = choose(fitted["cv_results_"])
        except UnreachedError:
            if self.refit:
                raise
        else:
            fitted |= {"best_index_": best, "best_params_": {name: budgets[best]}}
        if self.refit:
            start = time.perf_counter()
            model.set_params(**fitted["best_params_"])
            model.fit(
                X, y, forget_mask=table.flagged, populations=populations, **fit_params
            )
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


@dataclass(frozen=True)
class _Fold:
    model: UnlearningPipeline
    table: FlaggedTable
    params: dict[str, Any]
    weights: Table
    train: Positions
    test: Positions

    def count(self, budget: float) -> int:
        n_forget = int(self.table.flagged[self.train].sum())
        try:
            return count_budget(budget, n_forget)
        except ValueError as error:
            raise ValueError(
                f"budgets does not suit every training fold. {error}"
            ) from None

    def rank(self) -> Positions:
        """The training rows that are flagged, first to go first."""
        unlearner, table, params = self._training()
        embedder = embedder_for(self.model.steps)
        return unlearner._rank_table(table, embedder, params_for(embedder, params))

    def score(self, removed: Positions, scorer: UnlearningScorer) -> dict[str, float]:
        start = time.perf_counter()
        unlearner, table, params = self._training()
        keep_mask = np.ones(len(self.train), dtype=bool)
        keep_mask[removed] = False
        model = clone(self.model)._fit_kept(table, keep_mask, params, unlearner)
        fitted = time.perf_counter()
        scores = scorer._by_domain(
            model, *self._rows(self.test), take_rows(self.weights, self.test)
        )
        times = {"fit_time": fitted - start, "score_time": time.perf_counter() - fitted}
        return times | scores | {"n_removed": len(removed)}

    def _rows(self, positions: Positions) -> tuple[Table, Table, Any]:
        X, y, flagged = self.table.X, self.table.y, self.table.flagged
        return take_rows(X, positions), take_rows(y, positions), flagged[positions]

    def _training(self) -> tuple[Estimator, FlaggedTable, dict[str, Any]]:
        params = take_per_row(self.params, len(self.table.flagged), self.train)
        return self.model._prepare(*self._rows(self.train), None, params)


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
