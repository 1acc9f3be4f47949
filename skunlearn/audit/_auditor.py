"""The estimator that trains the reference models and audits others against them."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._checks import check_positive, check_probability
from .._data.flagged import FlaggedTable, flag_rows
from .._data.tables import as_filled_table, take_rows
from .._meta import is_frozen, routing_enabled, walk
from .._pipeline.pipeline import UnlearningPipeline
from .._pipeline.wrappers import is_search
from .._selection.unlearner import DistributionalUnlearner
from .._typing import Estimator, Table
from .._version import __version__
from ..removal import CertifiedUnlearner
from ._answers import answers, gaps, median_position
from ._certificate import ModelCertificate
from ._measure import choose_cap, measure
from ._overlap import TrainingRows
from ._references import fit_on, plan_fits


class Auditor(MetaEstimatorMixin, BaseEstimator):
    """Judge whether a model forgot a domain, however it was unlearned.

    ``fit`` trains the *original* on all rows, and the *reference* without the forget rows.
    ``audit`` then measures on held-out rows how much of the gap between the two a model
    still has: its *imprint*. An Auditor holds the original, and so the forget rows' trace.

    Parameters
    ----------
    estimator : classifier or regressor
        The model to train with and without the domain. An UnlearningPipeline stands for
        its steps without the unlearner, and a search over one or a CertifiedUnlearner
        stands for its own estimator.
    delta : float, default=0.05
        The probability that any bound of one audit fails.
    n_jobs : int or None, default=None
        How many of the seven fits run in parallel.
    random_state : int, RandomState or None, default=None
        It draws the references' seeds and rows, and the rows that an audit measures.

    Attributes
    ----------
    original_, reference_ : fitted estimators
    second_references_ : list of fitted estimators
        Their median gap to the reference is the *floor*. ``fit`` trains five, each without
        a random 1% of the reference's rows, and keeps the one with the median gap.
    cap_ : float or None
        For a regressor, the largest gap that counts in the bound.

    References
    ----------
    Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting",
    Journal of the Royal Statistical Society B, 2024.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> from skunlearn import Auditor
    >>> X, y = load_digits(return_X_y=True)
    >>> train, test = slice(600), slice(600, None)
    >>> auditor = Auditor(MultinomialNB(), random_state=0)
    >>> auditor = auditor.fit(X[train], y[train], forget_mask=y[train] == 3)
    >>> auditor.audit(auditor.original_, X[test], y[test], forget_mask=y[test] == 3).verdict
    'not forgotten'
    """

    def __init__(
        self,
        estimator: Estimator,
        *,
        delta: float = 0.05,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.delta = delta
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Table,
        y: Table,
        *,
        forget_mask: Table = None,
        ids: Table = None,
        **params: Any,
    ) -> Self:
        """Train the original, the reference and the second references.

        Parameters
        ----------
        X, y, forget_mask, ids
            The training rows, as for :meth:`UnlearningPipeline.fit`.
        **params : dict
            For the estimator's ``fit``, such as ``sample_weight``.

        Returns
        -------
        self : Auditor
        """
        check_probability(self.delta, "delta")
        model, task = self._inner(), _task_of(self._inner())
        if not isinstance(model, UnlearningPipeline):
            steps = [("unlearner", DistributionalUnlearner()), ("model", model)]
            model, prefix = (
                UnlearningPipeline(steps),
                "" if routing_enabled() else "model__",
            )
            params = {prefix + name: value for name, value in params.items()}
        if is_frozen(walk(model.steps[-1][1])[-1][1]):
            raise ValueError(
                "A frozen model cannot be trained without the forget rows. Pass the "
                "estimator itself, or use Auditor.from_fitted."
            )
        _, table, params = model._prepare(X, y, forget_mask, None, ids, params)
        seed = self._draw_seed()
        plan = plan_fits(model, table.flagged, np.random.default_rng([seed, 0]))
        original, reference, *others = Parallel(self.n_jobs)(
            delayed(fit_on)(copy, keep, table, params) for copy, keep in plan
        )
        # No reference saw the forget rows, so on those they differ as on new ones.
        forget, regression = (
            take_rows(table.X, table.forget_positions),
            task == "regression",
        )
        base, *found = answers([reference, original, *others], forget, regression)
        original_gaps, *floors = (gaps(each, base, regression) for each in found)
        self._training: TrainingRows | None = TrainingRows.of(table)
        self.original_, self.reference_, self._seed = original, reference, seed
        self.second_references_ = [others[median_position(floors)]]
        self.cap_ = choose_cap(original_gaps) if regression else None
        return self

    @classmethod
    def from_fitted(
        cls,
        original: Estimator,
        reference: Estimator,
        *,
        second_references: Sequence[Estimator] = (),
        cap: float | None = None,
    ) -> Self:
        """An Auditor for models that exist. Set ``delta`` with ``set_params``.

        Parameters
        ----------
        original, reference : fitted classifiers or regressors
        second_references : sequence of fitted estimators, default=()
            Other models that never saw the domain. Without any, the floor is 0.
        cap : float or None, default=None
            For regressors, the largest gap that counts in the bound. With None, each
            audit spends a tenth of its forget rows on choosing one.

        Returns
        -------
        auditor : Auditor
        """
        task = _task_of(original)
        for each in (reference, *second_references):
            _check_task(each, task)
        if cap is not None and task != "regression":
            raise ValueError(f"cap is for regressors only; got {cap!r} for classifiers.")
        auditor = cls(original, random_state=0)
        auditor.original_, auditor.reference_ = original, reference
        auditor.second_references_ = list(second_references)
        auditor.cap_ = None if cap is None else check_positive(cap, "cap")
        auditor._training, auditor._seed = None, 0
        return auditor

    def audit(
        self,
        model: Estimator,
        X: Table,
        y: Table,
        *,
        forget_mask: Table = None,
        ids: Table = None,
    ) -> ModelCertificate:
        """Measure a fitted model's imprint on rows that no model was trained on.

        Parameters
        ----------
        model : fitted classifier or regressor
            Any object with ``predict``, and ``predict_proba`` with ``classes_`` if it has
            probabilities.
        X, y, forget_mask, ids
            The held-out rows of both domains, as for ``fit``.

        Returns
        -------
        certificate : ModelCertificate
        """
        check_is_fitted(self, "reference_")
        delta, task = check_probability(self.delta, "delta"), _task_of(self.original_)
        _check_task(model, task)
        X = as_filled_table(X, "X")
        mask = flag_rows(X, forget_mask, getattr(self._inner(), "forget", None))
        table = FlaggedTable(X, y, mask, ids=ids, task=task, in_pipeline=True)
        n_forget, n_retain = len(table.forget_positions), int(np.sum(~table.flagged))
        if y is None or min(n_forget, n_retain) < 2:
            raise ValueError("An audit needs y, and two or more rows of each domain.")
        if self._training is not None:
            self._training.refuse_overlap(table)
        models = [self.original_, model, self.reference_, *self.second_references_]
        rng = np.random.default_rng([self._seed, 1])
        return ModelCertificate(
            **measure(models, table, self.cap_, delta, rng),
            n_forget=n_forget,
            n_retain=n_retain,
            by_id=table.units is not None,
            overlap_checked=self._training is not None,
            delta=delta,
            model=type(model).__name__,
            library_version=__version__,
        )

    def _inner(self) -> Estimator:
        """The estimator without a search or a remover that only unlearns."""
        inner = getattr(self.estimator, "estimator", None)
        if is_search(self.estimator) and isinstance(inner, UnlearningPipeline):
            return getattr(self.estimator, "best_estimator_", inner)
        return inner if isinstance(self.estimator, CertifiedUnlearner) else self.estimator

    def _draw_seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _task_of(estimator: Estimator) -> str:
    if hasattr(estimator, "__sklearn_tags__"):
        if is_classifier(estimator):
            return "classification"
        if is_regressor(estimator):
            return "regression"
    raise ValueError(
        f"An Auditor needs a scikit-learn classifier or regressor; got {estimator!r}."
    )


def _check_task(model: Estimator, task: str) -> None:
    if not hasattr(model, "predict"):
        raise ValueError(f"A model needs a predict method; got {type(model).__name__}.")
    is_other = is_regressor if task == "classification" else is_classifier
    if hasattr(model, "__sklearn_tags__") and is_other(model):
        raise ValueError(f"The original is for {task}, and {type(model).__name__} is not.")
