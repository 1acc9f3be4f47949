"""Removing rows from a trained model, with a certificate."""

import copy
import threading
import warnings
from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count, check_option, check_positive
from .._data.aligned import check_ids
from .._data.leftovers import with_categories
from .._data.tables import as_table, column_named, column_names
from .._meta import delegate, forward, is_frozen, private_copy, without_learning
from .._selection.selection import Selection
from .._typing import Estimator, Mask, Table
from .._version import __version__
from ..certificates import Seal
from ..certificates._ids import digest_ids
from ._adoption import prepare
from ._certificate import RemovalCertificate, accumulate
from ._head_start import Cache
from ._model_digest import digest_model
from ._models import NoBoundError, last_step, why_no_steps
from ._noise import NOISES, NoiseSettings, default_epsilon
from ._release import Release, Request
from ._request_rows import rows_to_keep
from ._steps import fit_whole, front_has_learned, frozen_parts
from ._training import Signature, TrainingTable

_SEEDED = "The noise came from random_state, so anyone who knows the seed can subtract it."
_TOO_FAR = (
    "After its fixed number of steps, a release was not shown to be within its radius."
)
_RUN_OUT = "The guarantee has run out: the releases together have an epsilon of {:.3g}."
_FROZEN = "The frozen step {} is not covered: it keeps whatever it has learned."
_UNCHECKED = "It was not checked that the rows given to from_fitted had trained the model."


class CertifiedUnlearner(MetaEstimatorMixin, BaseEstimator):
    """Remove rows from a trained model, and keep a record that can be checked.

    :meth:`unlearn` gives what a fit from scratch on the remaining rows would. Steps that
    learned from the rows are fitted again. A linear model then takes Newton steps until a
    computed bound puts it within ``radius`` of an exact refit, and noise hides the rest
    of the difference. Any other model is refitted.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Newton steps serve LogisticRegression, Ridge and PoissonRegressor with an L2
        penalty, alone or as the last step.
    epsilon : float or "auto", default="auto"
        How well one release by Newton steps may be told from a refit; smaller is stronger.
        With "auto", 1,000 releases together have an epsilon of 1.
    noise : {"gaussian", "laplace"}, default="gaussian"
        "gaussian" has the deviation ``radius / epsilon`` and gives the curve
        ``gaussian(epsilon)``. "laplace" has a density proportional to
        ``exp(-epsilon * norm(b) / radius)`` and bounds the likelihood ratio by
        ``exp(epsilon)``.
    radius : float or "auto", default="auto"
        How near the exact refit the coefficients must come, or else the model is refitted.
        With "auto" the noise moves a typical prediction's linear part by between 1e-6 and
        3e-4. A number must not be chosen by looking at the removed rows.
    n_steps : int or None, default=None
        For study: take exactly this many exact Newton steps, and release the result
        even if it is not within ``radius``, marked as uncertified. It never refits.
    random_state : int or None, default=None
        For study: seed the noise, which marks every release as uncertified. With None
        it comes from the operating system.

    Attributes
    ----------
    estimator_ : estimator
        The current model, which loads without skunlearn.
    certify_ : RemovalCertificate
        The guarantee of all releases so far. It exists after the first ``unlearn``.
    history_ : tuple of RemovalCertificate
        Every certificate in turn. Only the last still has the key of its digests.

    References
    ----------
    Zou, Auddy, Rahnama Rad, Maleki and Kwon, "Approximate Machine Unlearning for High
    Dimensional R-ERM", 2025.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skunlearn import CertifiedUnlearner
    >>> X, y = load_diabetes(return_X_y=True)
    >>> remover = CertifiedUnlearner(Ridge()).fit(X, y).unlearn(X, y, remove=y > 300)
    >>> refit = Ridge().fit(X[y <= 300], y[y <= 300])
    >>> print(abs(remover.predict(X) - refit.predict(X)).max() < 0.01)
    True
    """

    estimator_: Estimator
    history_: tuple[RemovalCertificate, ...]
    _cache: Cache
    _fit_params: frozenset[str]
    _signature: Signature
    _columns: list[Hashable] | None
    _categories: dict[Hashable, NDArray]

    def __init__(
        self,
        estimator: Estimator,
        *,
        epsilon: float | str = "auto",
        noise: str = "gaussian",
        radius: float | str = "auto",
        n_steps: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.epsilon = epsilon
        self.noise = noise
        self.radius = radius
        self.n_steps = n_steps
        self.random_state = random_state

    def fit(
        self, X: Table, y: Table = None, sample_weight: Table = None, **params: Any
    ) -> Self:
        """Train a copy of the estimator, and prepare for removals.

        Parameters
        ----------
        X, y, sample_weight, **params
            As the estimator takes them. The weights go to the last step.

        Returns
        -------
        self : CertifiedUnlearner
        """
        self._check_params()
        estimator, X = private_copy(self.estimator), as_table(X, "X")
        fit_whole(estimator, X, y, sample_weight, params)
        self._adopt(estimator, X, y, sample_weight, is_own=True)
        self._fit_params = frozenset(params)
        return self

    @classmethod
    def from_fitted(
        cls,
        estimator: Estimator,
        X: Table,
        y: Table = None,
        sample_weight: Table = None,
        **params: Any,
    ) -> Self:
        """Adopt a copy of a deployed model, without training it again.

        Parameters
        ----------
        estimator : fitted estimator
            It is left as it is, and still holds what the rows taught it.
        X, y, sample_weight
            The rows that it was trained on. For a model that Newton steps serve, other
            rows are refused.
        **params : dict
            The other parameters of the constructor.

        Returns
        -------
        remover : CertifiedUnlearner
        """
        remover = cls(clone(estimator), **params)
        remover._check_params()
        check_is_fitted(last_step(estimator))
        return remover._adopt(copy.deepcopy(estimator), X, y, sample_weight, is_own=False)

    def unlearn(
        self,
        X: Table,
        y: Table = None,
        *,
        remove: Selection | Table,
        sample_weight: Table = None,
        ids: Table = None,
        **params: Any,
    ) -> Self:
        """Remove rows from the model. If this raises, the model is left as it was.

        Calls from several threads take turns. A request for no row changes nothing.

        Parameters
        ----------
        X, y : array-like, sparse matrix or frame
            The rows that the model rests on now, in the same order: those of ``fit``,
            less the ones removed since. Any other table is refused.
        remove : Selection or array-like of bool, shape (n_rows,)
            The rows to remove: True removes. ``X`` or ``ids`` must show that it lines up
            with a selection, as for :meth:`Selection.apply`. To vouch for its order, pass
            ``~selection.keep_mask``.
        sample_weight : array-like or None, default=None
            The weights of those rows, if the model was trained with any.
        ids : array-like of shape (n_rows,), str or None, default=None
            What the certificate calls the rows: their ids, or the name of a column of
            ``X``. The default is the selection's ids, or else the pandas index.
        **params : dict
            For the estimator's ``fit``, such as a validation set. Those with an entry for
            each row are cut with the rows. With any, the model is refitted.

        Returns
        -------
        self : CertifiedUnlearner
        """
        check_is_fitted(self, "estimator_")
        self._check_params()
        if missing := sorted(self._fit_params - params.keys()):
            raise ValueError(
                f"The model was fitted with {missing}, so unlearn needs them too."
            )
        with self.__dict__.setdefault("_lock", threading.Lock()):
            table = self._table(self.estimator_, X, y, sample_weight, self._columns)
            ids = None if ids is None else check_ids(column_named(ids, X), table.X)
            keep, removed_ids = rows_to_keep(remove, table, ids)
            table.check(self._signature, "y", "sample_weight")
            request = Request(self.estimator_, table, keep, self._categories)
            release = self._release(request, table, keep, params)
            if release.method == "none" and self.history_:
                return self
            certificate = self._certify(release, table, keep, ids, removed_ids)
            history = (*self.history_[:-1], *(c.without_key() for c in self.history_[-1:]))
            if certificate.has_run_out and history and not history[-1].has_run_out:
                warnings.warn(_RUN_OUT.format(certificate.epsilon), stacklevel=2)
            self._signature, self._categories = table.signature(keep), request.categories
            self.estimator_, self._cache = release.estimator, release.cache
            self.certify_, self.history_ = certificate, (*history, certificate)
        return self

    predict = delegate("predict", "estimator_")
    predict_proba = delegate("predict_proba", "estimator_")
    predict_log_proba = delegate("predict_log_proba", "estimator_")
    decision_function = delegate("decision_function", "estimator_")
    score = delegate("score", "estimator_")

    classes_ = forward("classes_", "estimator_")
    n_features_in_ = forward("n_features_in_", "estimator_")
    feature_names_in_ = forward("feature_names_in_", "estimator_")

    def get_metadata_routing(self) -> MetadataRouter:
        """``fit`` may request ``sample_weight``, and ``score`` routes to the estimator."""
        mapping = MethodMapping().add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(self.estimator)
        tags.array_api_support = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = without_learning(super().__getstate__(), "estimator_", ["estimator"])
        state = {name: value for name, value in state.items() if name != "_lock"}
        # It was computed from rows that may go; the next call does without it.
        return state | {"_cache": Cache()} if "_cache" in state else state

    def _check_params(self) -> None:
        model = last_step(self.estimator)
        if not hasattr(model, "fit") or isinstance(model, type) or is_frozen(model):
            raise ValueError(
                "estimator must be an estimator that can be fitted again, and not a frozen "
                f"one; got {self.estimator!r}."
            )
        if hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise:
            raise ValueError(
                "With a precomputed kernel or metric a row is also a column of X, so it "
                "cannot be removed. Let the estimator compute them."
            )
        if self.n_steps is not None and (cause := why_no_steps(self.estimator)):
            raise ValueError(f"n_steps needs Newton steps, and {cause}.")
        check_option(self.noise, "noise", NOISES)
        for name in ("epsilon", "radius"):
            if not (isinstance(value := getattr(self, name), str) and value == "auto"):
                check_positive(value, f"{name}, unless it is 'auto',")
        for name in ("n_steps", "random_state"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name, 0)

    def _as_model_input(self, X: Table) -> Table:
        return with_categories(X, self._categories)

    def _table(
        self, estimator: Estimator, X: Table, y: Table, weights: Table, columns: Any
    ) -> TrainingTable:
        table = TrainingTable(X, y, weights, columns)
        if why_no_steps(estimator) is None:
            if y is None:
                raise ValueError(
                    "The model requires y to be passed, but the target y is None."
                )
            if last_step(estimator) is estimator:
                is_known = estimator is getattr(self, "estimator_", None)
                table.share_passes_with(estimator, is_known=is_known)
        return table

    def _adopt(
        self, estimator: Estimator, X: Table, y: Table, weights: Table, *, is_own: bool
    ) -> Self:
        table = self._table(estimator, X, y, weights, _columns_of(estimator, X))
        cache, is_checked = Cache(), is_own
        # Steps that learn give other features next time, so a factor would be wasted.
        is_needed = not (is_own and front_has_learned(estimator))
        if is_needed and why_no_steps(estimator) is None:
            with suppress(NoBoundError):
                cache, is_checked = prepare(estimator, table, is_own), True
        self.__dict__.pop("certify_", None)
        self.estimator_, self.history_, self._categories = estimator, (), {}
        self._cache, self._is_checked, self._fit_params = cache, is_checked, frozenset()
        self._signature, self._columns = table.signature(), table.columns
        return self

    def _release(
        self, request: Request, table: TrainingTable, keep: Mask, params: dict[str, Any]
    ) -> Release:
        check_rows = partial(table.check, self._signature, "X")
        is_linear = table.design is not None or why_no_steps(self.estimator_) is None
        takes_steps = is_linear and not (params or keep.all())
        if not (takes_steps and table.design):
            check_rows()
        if keep.all():
            return Release(self.estimator_, "none", cache=self._cache)
        if self.n_steps is not None and params:
            raise ValueError(f"n_steps never refits, so it cannot use {list(params)}.")
        if takes_steps:
            cache = self._cache if self.n_steps is None else Cache()
            try:
                return request.step(self._noise(), self.n_steps, cache, check_rows)
            except NoBoundError:
                if self.n_steps is not None:
                    raise
            check_rows()
        return request.refit(params)

    def _noise(self) -> NoiseSettings:
        is_auto = isinstance(self.epsilon, str)
        epsilon = default_epsilon(self.noise) if is_auto else float(self.epsilon)
        radius = None if isinstance(self.radius, str) else float(self.radius)
        number = self.history_[-1].n_releases + 1 if self.history_ else 1
        seed = None if self.random_state is None else [self.random_state, number]
        return NoiseSettings(self.noise, epsilon, radius, seed)

    def _certify(
        self, release: Release, table: TrainingTable, keep: Mask, ids: Any, removed: NDArray
    ) -> RemovalCertificate:
        earlier = self.history_[-1] if self.history_ else None
        caveats, n_removed = [*earlier.caveats] if earlier else [], int(np.sum(~keep))
        if release.method == "newton" and self.random_state is not None:
            caveats.append(_SEEDED)
        if not release.error_bound <= release.radius:
            caveats.append(_TOO_FAR)
        # A linear model that sees X itself has no parts.
        frozen = [] if table.design else frozen_parts(release.estimator)
        contents = table.contents(ids, keep) | {"model": digest_model(release.estimator)}
        return RemovalCertificate(
            method=release.method,
            epsilon=accumulate(earlier, self.noise, release.epsilon),
            release_epsilon=release.epsilon,
            n_releases=getattr(earlier, "n_releases", 0) + bool(n_removed),
            noise=self.noise,
            radius=release.radius,
            error_bound=release.error_bound,
            n_steps=release.n_steps,
            n_removed=n_removed,
            n_removed_in_all=getattr(earlier, "n_removed_in_all", 0) + n_removed,
            n_remaining=len(keep) - n_removed,
            model=type(last_step(release.estimator)).__name__,
            caveats=tuple(dict.fromkeys(caveats)),
            not_covered=(
                *map(_FROZEN.format, frozen),
                *[_UNCHECKED] * (not self._is_checked),
            ),
            removed_digest=digest_ids(removed),
            library_version=__version__,
            seal=Seal.of(contents, table.probes, earlier.digest if earlier else None),
        )


def _columns_of(estimator: Estimator, X: Table) -> list[Hashable] | None:
    """The columns that the estimator was trained on, in its order, if it knows them."""
    names, own = getattr(estimator, "feature_names_in_", None), column_names(X)
    if names is None or own is None:
        return None if names is None else list(names)
    # LightGBM writes spaces as underscores, and makes up names for an array's columns.
    spelled = {str(name).replace(" ", "_"): name for name in own} | {n: n for n in own}
    is_made_up = all(name.startswith("Column_") and name not in own for name in names)
    return None if is_made_up else [spelled.get(name, name) for name in names]
