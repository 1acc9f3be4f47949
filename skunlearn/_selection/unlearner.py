"""Choosing the forget rows to delete."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from .._checks import (
    check_estimator,
    check_option,
    check_probability,
    check_seed,
    count_budget,
)
from .._data.embedding import Embedding
from .._data.flagged import FlaggedTable
from .._data.ranking import Ranking
from .._data.samples import EmbeddedSamples, Samples, samples_from_pair, samples_from_table
from .._data.tables import as_filled_table, match_columns
from .._meta import is_active, is_frozen, nested_estimators, seeded_copy, without_learning
from .._typing import Estimator, Positions, Table
from ..certificates import FamilyMisfitWarning, SelectionCertificate
from ..certificates._ids import digest_ids
from ..certificates._issue import FOUND_MASK, gather_evidence, issue
from ..certificates._sealing import Sealer
from ..families import Family
from ..strategies import Random, Strategy
from ..strategies._metrics import METRICS
from ..strategies._problem import Problem
from ..strategies._registry import resolve
from .path import Path
from .selection import Selection
from .target import Target, smallest_certified_budget


class DistributionalUnlearner(BaseEstimator):
    """Choose which rows of a forget set to delete, and certify the result.

    The selection belongs to the rows it was fitted on. To delete rows in front of a
    model, use :func:`make_unlearning_pipeline`: a stock Pipeline cannot drop them.

    Parameters
    ----------
    n_r : int, float or Target, default=0.5
        How many forget rows to delete: an int is a count, and a float a share of the
        forget rows, rounded down. A :class:`Target` takes the smallest budget that
        certifies it. Retain rows are never deleted. Rows that share an id go together,
        until the next id's rows would pass the budget.
    strategy : str or strategy object, default="selective"
        "random", "selective" (farthest from the retain mean), "likelihood_ratio",
        "matching", "influence", or an object; see :mod:`skunlearn.strategies`. A
        strategy gives one ranking, with ties broken by position, so a larger budget
        deletes a superset of a smaller one.
    metric : {"euclidean", "mahalanobis", "cosine"}, default="euclidean"
        The strategy's distance. "mahalanobis" uses the retain rows' covariance.
    family : family from :mod:`skunlearn.families` or None, default=None
        What to assume about the two laws. None assumes nothing, and certifies the
        edited data. A family certifies its member fitted to the edited data, with the
        levels ``alpha`` and ``epsilon``.
    delta : float, default=0.05
        The probability that the certificate may be false.
    embedder : transformer, "auto" or None, default=None
        Turns text or a mixed frame into numbers. Copies of it serve the ranking and
        the certificate, and are then thrown away. "auto" leaves plain numbers as they
        are, and otherwise imputes and standardises numbers and dates, one-hot encodes
        categories, and takes the TF-IDF of texts.
    witness : classifier or None, default=None
        What tells forget from retain rows in the distribution-free certificate. The
        default is linear. A better witness certifies more, and a poor one cannot make the
        certificate false. It must not be frozen.
    random_state : int, RandomState or None, default=None
        Seeds the "random" strategy, the certificate's split of the rows, and the
        copies of the embedder and witness. With None, "random" draws a new seed and
        other strategies use 0, so the same input gives the same certificate.
    verbose : bool, default=False
        Whether slow strategies show a progress bar. It needs the "progress" extra.

    Attributes
    ----------
    n_r_ : int
        The number of rows deleted.
    removed_forget_indices_ : ndarray of shape (n_removed,)
        Their ascending positions within the forget rows.
    ranking_ : ndarray of shape (n_forget,)
        All positions within the forget rows, first to go first.
    certify_ : SelectionCertificate
        The guarantee.
    path_ : DataFrame
        The certified levels against the budget.
    n_features_in_ : int
        The number of columns of the input, unless it is raw text.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings.

    Examples
    --------
    >>> from skunlearn import DistributionalUnlearner
    >>> forget, retain = [1.0, 9.0, 2.0, 7.0], [0.0, 1.0, -1.0]
    >>> unlearner = DistributionalUnlearner(n_r=2)
    >>> unlearner.fit_transform(forget, retain)
    array([0, 2])
    >>> unlearner.ranking_
    array([1, 3, 2, 0])
    """

    certify_: SelectionCertificate

    __metadata_request__fit = dict.fromkeys(
        ["forget", "retain", "y_forget", "y_retain", "forget_groups", "retain_groups"],
        UNUSED,
    )
    __metadata_request__transform = dict.fromkeys(["forget"], UNUSED)

    def __init__(
        self,
        n_r: int | float | Target = 0.5,
        *,
        strategy: str | Strategy = "selective",
        metric: str = "euclidean",
        family: Family | None = None,
        delta: float = 0.05,
        embedder: Estimator = None,
        witness: Estimator = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_r = n_r
        self.strategy = strategy
        self.metric = metric
        self.family = family
        self.delta = delta
        self.embedder = embedder
        self.witness = witness
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        forget: Table,
        retain: Table,
        *,
        y_forget: Table = None,
        y_retain: Table = None,
        forget_groups: Table = None,
        retain_groups: Table = None,
    ) -> Self:
        """Rank the forget rows, delete the first ``n_r`` and certify the result.

        Parameters
        ----------
        forget, retain : array-like, sparse matrix, frame or Dask collection
            A sample of the domain to forget and one of the domain to keep. Two 1-D
            numeric inputs are one feature each. Columns of frames are matched by name.
        y_forget, y_retain : array-like or None, default=None
            The rows' labels, for the "influence" strategy and a supervised embedder.
            Without them both learn to tell forget from retain.
        forget_groups, retain_groups : array-like or None, default=None
            Each row's population. The certificate then has one guarantee for each
            population, and they all hold together. The ranking does not change.

        Returns
        -------
        self : DistributionalUnlearner
        """
        seed = self._check_params()
        embedding = _seeded(Embedding.of(self.embedder), seed)
        groups = forget_groups, retain_groups
        self._fit(
            samples_from_pair(forget, retain, y_forget, y_retain, embedding, *groups), seed
        )
        return self

    def transform(self, forget: Table = None) -> Positions:
        """The ascending positions of the forget rows that stay.

        Parameters
        ----------
        forget : array-like, sparse matrix, frame or None, default=None
            If given, it must be the fitted rows in the fitted order: positions for
            any other table would delete the wrong data.

        Returns
        -------
        kept : ndarray of shape (n_kept,)
        """
        check_is_fitted(self)
        if forget is not None:
            forget = as_filled_table(forget, "forget", lazy=not is_active(self.embedder))
            forget = match_columns(forget, "forget", self._columns, "the fitted rows")
            if not self._fingerprint.matches(forget, "forget"):
                raise ValueError(
                    "forget is not the set of rows that was fitted, or is in another "
                    "order. A selection belongs to its rows: call fit on the new ones."
                )
        return np.flatnonzero(~self._ranking.first(self.n_r_))

    def fit_transform(self, forget: Table, retain: Table, **params: Any) -> Positions:
        """Call :meth:`fit`, and return the positions of the forget rows that stay."""
        return self.fit(forget, retain, **params).transform()

    def select(
        self,
        X: Table,
        y: Table = None,
        *,
        forget_mask: Table,
        groups: Table = None,
        ids: Table = None,
        sample_weight: Table = None,
    ) -> Selection:
        """Fit on one table, and report in that table's positions and labels.

        Parameters
        ----------
        X : array-like, sparse matrix, frame or Dask collection
            All rows, forget and retain.
        y : array-like or None, default=None
            The rows' labels, for the "influence" strategy and a supervised embedder.
        forget_mask : array-like of bool, shape (n_rows,)
            True, or 1, for the rows of the domain to forget. A pandas Series must have
            the index of ``X``.
        groups : array-like of shape (n_rows,) or None, default=None
            Each row's population, within the forget rows and within the others.
        ids : array-like of shape (n_rows,), str or None, default=None
            What to call the rows: their ids, or the name of the column that holds
            them, which is then no feature. The default is the pandas index. With a
            name, or a named Series, :meth:`Selection.apply` finds rows in any order.
            Rows that share an id, such as one person's, count as one draw in the
            certificate, and those that are flagged go or stay together.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            The weights that a model will give the rows. The certificate is then about
            the weighted rows. The ranking does not change.

        Returns
        -------
        selection : Selection
        """
        X = as_filled_table(X, "X", lazy=not is_active(self.embedder))
        table = FlaggedTable(X, y, forget_mask, groups, ids, sample_weight)
        return self._select(table, Embedding.of(self.embedder))

    @property
    def ranking_(self) -> Positions:
        """All positions within the forget rows, first to go first."""
        check_is_fitted(self)
        return self._ranking.order

    @property
    def path_(self) -> pd.DataFrame:
        """The certified levels at up to 101 evenly spaced budgets, and at ``n_r_``.

        Its columns are ``n_removed``, ``share``, ``removal_tv``, ``preservation_tv``
        and, in a shift family, ``alpha`` and ``epsilon``. All rows hold together, so a
        budget may be chosen by looking at them. With a family they are at least ten
        rows or ids apart: a step of one would give that one away.
        """
        check_is_fitted(self)
        return self._path.frame

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.one_d_array = True
        tags.input_tags.string = tags.input_tags.allow_nan = self.embedder is not None
        tags.non_deterministic = self.strategy == "random" and self.random_state is None
        return tags

    def __getstate__(self) -> dict[str, Any]:
        names = ["embedder", "witness", "strategy"]
        return without_learning(super().__getstate__(), "certify_", names)

    def _check_params(self) -> int:
        """Check all but the budget, and settle the seed."""
        draws = isinstance(resolve(self.strategy), Random)
        check_option(self.metric, "metric", METRICS)
        check_probability(self.delta, "delta")
        if self.family is not None and not isinstance(self.family, Family):
            raise ValueError(
                "family must be None or a family such as "
                f"skunlearn.families.Gaussian(); got {self.family!r}."
            )
        if self.family is not None and self.witness is not None:
            raise ValueError("witness is for family=None; a family needs none.")
        if self.embedder != "auto":
            check_estimator(self.embedder, "embedder", "transform")
        check_estimator(self.witness, "witness", "predict")
        if any(map(is_frozen, nested_estimators(self.witness, frozen=True))):
            raise ValueError(
                "witness must not be frozen, or hold a frozen step: if it has seen these "
                "rows, the certificate is false. Pass it unfitted. Frozen features that "
                "were learned from other rows can be the embedder."
            )

        return (
            0 if self.random_state is None and not draws else check_seed(self.random_state)
        )

    def _select(
        self, table: FlaggedTable, embedding: Embedding, searched: bool = False
    ) -> Selection:
        """``select`` on checked input. A pipeline brings its own embedding.

        ``searched`` says that a search chose the settings by looking at these rows.
        """
        seed, positions = self._check_params(), table.forget_positions
        samples = samples_from_table(table, _seeded(embedding, seed))
        is_numeric, removed_ids = not isinstance(samples, EmbeddedSamples), None
        probes, grid = table.probed(is_numeric)
        sealer = Sealer(table, probes, samples.features if is_numeric else ())

        def ids_to_digest(within: Positions) -> NDArray:
            nonlocal removed_ids
            removed_ids = table.ids_of(positions[within])
            if removed_ids is None:
                return positions[within]
            return removed_ids if table.units is None else pd.unique(removed_ids)

        self._fit(samples, seed, ids_to_digest, searched)
        keep_mask = np.ones(len(table.flagged), dtype=bool)
        keep_mask[positions[self.removed_forget_indices_]] = False
        digests = table.survey(probes, grid, keep_mask)
        identity = table.identity(probes, digests, removed_ids is not None)
        doubts = (*self.certify_.warnings, *[FOUND_MASK] * table.flags_were_found)
        seal = sealer.seal(keep_mask, positions, digests.get("kept"))
        self.certify_ = replace(self.certify_, seal=seal, warnings=doubts)
        return Selection(keep_mask, removed_ids, self.certify_, identity)

    def _rank_table(self, table: FlaggedTable, embedding: Embedding) -> Ranking:
        """The ranking that ``_select`` would use, without its certificate."""
        seed = self._check_params()
        return self._rank(samples_from_table(table, _seeded(embedding, seed)), seed)

    def _rank(self, samples: Samples, seed: int) -> Ranking:
        problem = Problem(samples, self.metric, seed, self.verbose)
        scores = resolve(self.strategy)._checked_scores(problem)
        units = samples.split(samples.units)[0]
        return Ranking(scores) if units is None else Ranking.of_units(scores, units)

    def _fit(
        self,
        samples: Samples,
        seed: int,
        ids_at: Callable = np.asarray,
        searched: bool = False,
    ) -> None:
        """Set every fitted attribute, or none. ``ids_at`` names the removed forget rows."""
        target = self.n_r if isinstance(self.n_r, Target) else None
        n_removed = 0 if target else count_budget(self.n_r, samples.n_forget)
        witness, strategy = seeded_copy(self.witness, seed), resolve(self.strategy)
        strategy._announce(samples)
        evidence = gather_evidence(samples, self.family, witness, self.delta, seed)
        ranking = self._rank(samples, seed)
        fingerprint = samples.fingerprint()
        if target:
            n_removed = smallest_certified_budget(target, evidence, ranking)
        n_removed = ranking.whole_units(n_removed)

        positions = np.flatnonzero(ranking.first(n_removed))
        path = Path(evidence, ranking, n_removed)
        certificate = issue(
            evidence,
            samples,
            ranking,
            positions,
            self.family,
            fixed_budget=not (target or searched),
            delta=float(self.delta),
            strategy=strategy._describe(),
            metric=self.metric,
            seed=seed,
            removed_digest=digest_ids(ids_at(positions)),
        )
        if evidence.misfits:
            warnings.warn(
                f"The data contradict family={self.family!r}, so the certificate may "
                f"not hold; family=None assumes nothing. {' '.join(evidence.misfits)}",
                FamilyMisfitWarning,
                stacklevel=3,
            )

        self.n_r_, self.removed_forget_indices_ = n_removed, positions
        self.certify_, self._ranking, self._path = certificate, ranking, path
        self._fingerprint, self._columns = fingerprint, samples.columns
        self.__dict__.pop("n_features_in_", None)
        self.__dict__.pop("feature_names_in_", None)
        if samples.n_features_in is not None:
            self.n_features_in_ = samples.n_features_in
        if samples.columns and all(isinstance(name, str) for name in samples.columns):
            self.feature_names_in_ = np.array(samples.columns, dtype=object)


def _seeded(embedding: Embedding, seed: int) -> Embedding:
    return replace(embedding, embedder=seeded_copy(embedding.embedder, seed))
