"""Removing rows from a trained linear model, with a certificate."""

import copy
from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._checks import check_count, check_option, check_positive
from .._data.aligned import check_mask, index_labels
from .._data.identity import explaining_refusal
from .._data.tables import as_table
from .._data.threads import serial_blas
from .._glm._quasi_newton import Iterate
from .._meta import delegate, forward, without_learning
from .._selection.selection import Selection
from .._typing import Estimator, Floats, Mask, Table
from .._version import __version__
from ..certificates._record import digest_ids
from ._certificate import RemovalCertificate, accumulate
from ._head_start import Cache, head_start
from ._models import (
    check_labels,
    fit_weighted,
    linear_part,
    read_parameters,
    with_parameters,
)
from ._newton import Solution, converge, exact_newton
from ._noise import NOISES, default_radius, draw_noise
from ._preconditioner import Preconditioner
from ._training import Refit, Signature, TrainingTable

_SEEDED = "The noise came from random_state, so anyone who knows the seed can subtract it."
_TOO_FAR = (
    "After its fixed number of steps, a release was not shown to be within its radius."
)


class CertifiedUnlearner(MetaEstimatorMixin, BaseEstimator):
    """Remove rows from a trained linear model without training it again.

    :meth:`unlearn` takes Newton steps on the remaining rows until a computed bound puts
    the coefficients within ``radius`` of an exact refit, and then adds noise that
    hides the rest of the difference.

    Parameters
    ----------
    estimator : LogisticRegression, Ridge or PoissonRegressor
        With an L2 penalty. It may end a Pipeline whose other steps are stateless or
        frozen.
    epsilon : float, default=1.0
        How well one release may be told from a refit; smaller is stronger.
    noise : {"gaussian", "laplace"}, default="gaussian"
        "gaussian" has the deviation ``radius / epsilon`` and gives the curve
        ``gaussian(epsilon)``. "laplace" has a density proportional to
        ``exp(-epsilon * norm(b) / radius)`` and bounds the likelihood ratio by
        ``exp(epsilon)``.
    radius : float or "auto", default="auto"
        How near the exact refit the coefficients must come. With "auto" the noise
        moves a typical prediction's linear part by between 1e-6 and 1e-4. A number
        must not be chosen by looking at the removed rows.
    n_steps : int or None, default=None
        For study: take exactly this many exact Newton steps, and release the result
        even if it is not within ``radius``, marked as uncertified.
    random_state : int or None, default=None
        For study: seed the noise, which marks every release as uncertified. With None
        it comes from the operating system.

    Attributes
    ----------
    estimator_ : estimator
        The current model, a plain scikit-learn one.
    certify_ : RemovalCertificate
        The guarantee of all releases so far. It exists after the first ``unlearn``.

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
    _cache: Cache
    _signature: Signature
    _columns: list[Hashable] | None

    def __init__(
        self,
        estimator: Estimator,
        *,
        epsilon: float = 1.0,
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

    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Train a copy of the estimator, and prepare for removals.

        Parameters
        ----------
        X, y, sample_weight
            As the estimator takes them.

        Returns
        -------
        self : CertifiedUnlearner
        """
        self._check_params()
        estimator, X = clone(self.estimator), as_table(X, "X")
        fit_weighted(estimator, X, y, sample_weight)
        return self._adopt(estimator, X, y, sample_weight)

    @classmethod
    def from_fitted(
        cls,
        estimator: Estimator,
        X: Table,
        y: Table,
        sample_weight: Table = None,
        **params: Any,
    ) -> Self:
        """Adopt a copy of a deployed model, without training it again.

        Parameters
        ----------
        estimator : fitted estimator
            It is left as it is, and still holds what the rows taught it.
        X, y, sample_weight
            The rows that it was trained on.
        **params : dict
            The other parameters of the constructor.

        Returns
        -------
        remover : CertifiedUnlearner
        """
        remover = cls(clone(estimator), **params)
        remover._check_params()
        check_is_fitted(linear_part(estimator))
        return remover._adopt(copy.deepcopy(estimator), X, y, sample_weight)

    def unlearn(
        self, X: Table, y: Table, *, remove: Selection | Table, sample_weight: Table = None
    ) -> Self:
        """Remove rows from the model. If this raises, the model is left as it was.

        Parameters
        ----------
        X, y : array-like, sparse matrix or frame
            The rows that the model rests on now, in the same order: those of ``fit``,
            less the ones removed since. Any other table is refused.
        remove : Selection or array-like of bool, shape (n_rows,)
            The rows to remove: True removes. ``X`` must show that it lines up with a
            selection, as for :meth:`Selection.apply`. To vouch for its order, pass
            ``~selection.keep_mask``.
        sample_weight : array-like or None, default=None
            The weights of those rows, if the model was trained with any.

        Returns
        -------
        self : CertifiedUnlearner
        """
        check_is_fitted(self)
        self._check_params()
        earlier: RemovalCertificate | None = getattr(self, "certify_", None)
        epsilon = float(self.epsilon)
        total_epsilon = accumulate(earlier, self.noise, epsilon)
        table = TrainingTable(self.estimator_, X, y, sample_weight, self._columns)
        keep, removed_ids = _rows_to_keep(remove, table)
        table.check(self._signature, "y", "sample_weight")
        refit = table.refit(keep, self._cache.row_norms, whole=self.n_steps is not None)

        model = linear_part(self.estimator_)
        previous = read_parameters(model, refit.classes)
        radius = self.radius
        if isinstance(radius, str):
            radius = default_radius(refit.objective, previous.size, self.noise, epsilon)
        solution = self._solve(table, refit, previous[refit.used], radius)

        release = 1 + (earlier.n_releases if earlier else 0)
        seed = None if self.random_state is None else [self.random_state, release]
        noise = draw_noise(self.noise, previous.size, radius / epsilon, seed)
        released = noise.reshape(previous.shape).copy()
        released[refit.used] += solution.parameters
        estimator = with_parameters(self.estimator_, released, refit.classes)
        caveats = [*earlier.caveats] if earlier else []
        if seed is not None:
            caveats.append(_SEEDED)
        if not solution.error_bound <= radius:
            caveats.append(_TOO_FAR)
        certificate = RemovalCertificate(
            epsilon=total_epsilon,
            release_epsilon=epsilon,
            n_releases=release,
            noise=self.noise,
            radius=float(radius),
            error_bound=solution.error_bound,
            n_steps=int(solution.n_steps),
            n_removed=len(removed_ids),
            n_removed_in_all=len(removed_ids) + getattr(earlier, "n_removed_in_all", 0),
            n_remaining=int(keep.sum()),
            model=type(model).__name__,
            caveats=tuple(dict.fromkeys(caveats)),
            removed_digest=digest_ids(removed_ids),
            library_version=__version__,
        )
        self._signature = table.signature(keep)
        self.estimator_, self.certify_ = estimator, certificate
        self._cache = Cache.after(solution.preconditioner, table, keep)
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
        # It was computed from rows that may go; the next call does without it.
        return state | {"_cache": Cache()} if "_cache" in state else state

    def _check_params(self) -> None:
        linear_part(self.estimator)
        check_positive(self.epsilon, "epsilon")
        check_option(self.noise, "noise", NOISES)
        if not (isinstance(self.radius, str) and self.radius == "auto"):
            check_positive(self.radius, "radius, unless it is 'auto',")
        for name in ("n_steps", "random_state"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name, 0)

    def _solve(
        self, table: TrainingTable, refit: Refit, start: Floats, radius: float
    ) -> Solution:
        objective = refit.objective
        cache = self._cache if self.n_steps is None else Cache()
        with serial_blas():
            start, steering = head_start(objective, start, refit.removed_weights, cache)
            first = Iterate.at(objective, start)
            # That pass also took the keys of X, which would otherwise need their own.
            table.check(self._signature, "X")
            if self.n_steps is None:
                return converge(objective, first, steering, radius)
            return exact_newton(objective, first, self.n_steps)

    def _adopt(
        self, estimator: Estimator, X: Table, y: Table, sample_weight: Table
    ) -> Self:
        names = getattr(estimator, "feature_names_in_", None)
        columns = None if names is None else list(names)
        table = TrainingTable(estimator, X, y, sample_weight, columns)
        model = linear_part(estimator)
        check_labels(model, table.y)
        everything = np.ones(len(table.y), dtype=bool)
        refit = table.refit(everything, whole=False)
        cache = Cache()
        if self.n_steps is None:
            with serial_blas():
                trained = read_parameters(model, refit.classes)[refit.used]
                gradient, outputs = refit.objective.gradient(trained)
                preconditioner = Preconditioner.at(refit.objective, outputs)
            cache = Cache.after(preconditioner, table, everything, gradient)
        self.__dict__.pop("certify_", None)
        self.estimator_, self._cache = estimator, cache
        self._signature, self._columns = table.signature(), table.columns
        return self


def _rows_to_keep(remove: Selection | Table, table: TrainingTable) -> tuple[Mask, Any]:
    """The mask of the rows that stay, and the ids of the others."""
    X = table.X
    if isinstance(remove, Selection):
        with explaining_refusal("X", "remove=~selection.keep_mask"):
            keep = remove._keep_mask_for(X, lambda survey: survey(X), table.y)
        ids = remove._removed_ids
    else:
        keep = ~check_mask(remove, "remove", X)
        ids = index_labels(X, np.flatnonzero(~keep))
    return keep, np.flatnonzero(~keep) if ids is None else ids
