"""A pipeline that deletes rows before it fits."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Bunch, Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._data.embedding import Embedding, allow_unknown_categories
from .._data.flagged import FlaggedTable, ForgetRule, flag_rows
from .._data.leftovers import changed_categories, take_kept, with_categories
from .._data.matrices import as_array
from .._data.tables import as_filled_table, take_per_row, take_rows
from .._meta import (
    forward,
    is_active,
    private_copy,
    residuals_of,
    seeded_copy,
    without_learning,
)
from .._selection.unlearner import DistributionalUnlearner
from .._typing import Estimator, Floats, Mask, Table
from .steps import (
    Steps,
    address_weights,
    embedding_for,
    find_unlearner,
    is_unlearner,
    penalty_after_unlearner,
    stock_pipeline,
    weights_for_model,
)
from .validation import with_categories_in
from .vanished import VanishedClasses
from .wrappers import fitting_around, is_search, refuse_learning_wrappers

_PER_CLASS_METHODS = ("predict_proba", "predict_log_proba", "decision_function")
_ROUTED_METHODS = ("fit", "predict", "score", "transform", *_PER_CLASS_METHODS)
_TASKS = {"classifier": "classification", "regressor": "regression"}


def _steps_have(method: str) -> "Callable[[UnlearningPipeline], bool]":
    return lambda self: hasattr(stock_pipeline(self.steps), method)


def _for_all_classes(method: str) -> Any:
    def call(self: Estimator, X: Table, **params: Any) -> Any:
        pipeline = self._fitted()
        if self._vanished is None:
            return self._call(method, X, **params)
        return self._vanished.widen(
            pipeline, method, with_categories(X, self._categories), params
        )

    call.__name__, call.__doc__ = method, f"Call ``{method}``, for all of ``classes_``."
    return available_if(_steps_have(method))(call)


def _seen_in_fit(name: str) -> property:
    def get(self: Estimator) -> Any:
        source = self.pipeline_ if hasattr(self._fitted(), name) else self.unlearner_
        return getattr(source, name)

    return property(get, doc=f"The ``{name}`` of the rows that were given to ``fit``.")


class UnlearningPipeline(BaseEstimator):
    """A Pipeline that first deletes the rows its unlearner chooses.

    Copies of the steps before the unlearner act as its embedder, followed by the
    default embedding unless they give plain numbers. All steps are then fitted on the
    rows that stay, in their order and container, so the result is a fit from scratch on
    those rows. A step that learns, such as a calibrator, must be one of them: around the
    pipeline it would see the deleted rows, and is refused.

    Unlike a stock Pipeline it fits copies, and leaves ``steps`` as given. Once it is
    fitted, indexing and ``named_steps`` give the fitted copies; change parameters
    with ``set_params``.

    Parameters
    ----------
    steps : list of (str, estimator)
        As for a Pipeline, with exactly one :class:`DistributionalUnlearner`.
    forget : str, callable or None, default=None
        Flags the rows of the domain to forget when ``fit`` gets no ``forget_mask``:
        the name of a boolean column of X, which the steps still see, or a function
        from X to a boolean mask.
    transform_input : list of str or None, default=None
        As in a Pipeline: the metadata, such as a validation set, to transform like X.

    Attributes
    ----------
    pipeline_ : Pipeline
        The stock Pipeline of the other steps, fitted on the rows that stay.
    unlearner_ : DistributionalUnlearner
        The fitted unlearner.
    selection_ : Selection
        The rows deleted from the training table.
    certify_ : SelectionCertificate
        What their deletion guarantees.
    classes_ : ndarray
        A classifier's classes before the deletion. One that was deleted in full has
        probability 0, and the lowest float32 as its decision value. If one class is
        left, it is always predicted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skunlearn import DistributionalUnlearner, make_unlearning_pipeline
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_unlearning_pipeline(
    ...     StandardScaler(), DistributionalUnlearner(0.8), LogisticRegression()
    ... )
    >>> model.fit(X, y, forget_mask=y == 2).selection_
    Selection(remove 40 of 150 rows; 50 are flagged)
    """

    __metadata_request__fit = dict.fromkeys(["forget_mask", "populations", "ids"], True)

    def __init__(
        self,
        steps: Steps,
        *,
        forget: ForgetRule = None,
        transform_input: list[str] | None = None,
    ) -> None:
        self.steps = steps
        self.forget = forget
        self.transform_input = transform_input

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with each step's as ``step__parameter`` if ``deep``."""
        own = super().get_params(deep=False)
        if not deep:
            return own
        stock = Pipeline(self.steps)
        stock_only = stock.get_params(deep=False)
        nested = {k: v for k, v in stock.get_params().items() if k not in stock_only}
        return own | nested

    def set_params(self, **params: Any) -> Self:
        """Set parameters, whole steps by name, or ``step__parameter``."""
        for name in super().get_params(deep=False).keys() & params.keys():
            setattr(self, name, params.pop(name))
        if params:
            names = [name for name, _ in self.steps]
            for key in params:
                if key.split("__")[0] not in names:
                    raise ValueError(
                        f"Invalid parameter {key!r} for UnlearningPipeline. It has "
                        f"'steps', 'forget', 'transform_input' and the steps {names}."
                    )
            self.steps = Pipeline(list(self.steps)).set_params(**params).steps
        return self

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
        """Select the rows to delete, and fit the steps on the others.

        Parameters
        ----------
        X : array-like, sparse matrix or frame
            All training rows, as the first step takes them.
        y : array-like or None, default=None
            The targets.
        forget_mask : array-like of bool, shape (n_rows,), default=None
            True for the rows of the domain to forget. It overrides ``forget``, and
            is requested by default under metadata routing.
        populations : array-like of shape (n_rows,), default=None
            Each row's population, for one guarantee each. It is ``groups`` in
            ``select``, a name that cross-validators take for themselves.
        ids : array-like of shape (n_rows,), str or None, default=None
            As in ``select``, except that the steps still see a column that it names.
        **params : dict
            As for ``Pipeline.fit``; those with an entry per row are sliced with the
            rows, unless they belong to a validation set. Without routing, a bare
            ``sample_weight`` goes to the last step. The certificate counts the weights
            that the last step gets.

        Returns
        -------
        self : UnlearningPipeline
        """
        refuse_learning_wrappers(UnlearningPipeline)
        unlearner, table, params = self._prepare(
            X, y, forget_mask, populations, ids, params
        )
        searched = any(map(is_search, fitting_around()))
        selection = unlearner._select(table, self._embedding(params), searched)
        self._fit_kept(table, selection.keep_mask, params, unlearner)
        self.selection_ = selection
        return self

    def _prepare(
        self,
        X: Table,
        y: Table,
        forget_mask: Table,
        populations: Table,
        ids: Table,
        params: dict[str, Any],
    ) -> tuple[DistributionalUnlearner, FlaggedTable, dict[str, Any]]:
        """A copy of the unlearner, and the checked arguments of ``fit``."""
        unlearner = clone(self.steps[find_unlearner(self.steps)][1])
        pipeline = stock_pipeline(self.steps)
        X = as_filled_table(X, "X")
        task = _TASKS.get(get_tags(pipeline).estimator_type)
        if task is not None and y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        mask = flag_rows(X, forget_mask, self.forget)
        params = address_weights(pipeline, params)
        per_row = populations, ids, weights_for_model(pipeline, params)
        table = FlaggedTable(X, y, mask, *per_row, task=task, in_pipeline=True)
        if task is not None:
            table.penalty = penalty_after_unlearner(self.steps)
            table.residuals = partial(self._forget_residuals, params)
        return unlearner, table, params

    def _forget_residuals(
        self, params: dict[str, Any], table: FlaggedTable, kept: Mask
    ) -> Floats:
        """The forget rows' residuals, under a copy that is fitted on those ``kept``."""
        model, keep, forget = seeded_copy(self, 0), ~table.flagged, table.forget_positions
        keep[forget[kept]] = True
        allow_unknown_categories(model)
        model._fit_kept(table, keep, params, DistributionalUnlearner())
        X, y = take_rows(table.X, forget), as_array(take_rows(table.y, forget))
        classes = model.classes_ if table.task == "classification" else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found unknown categories")
            return residuals_of(model, X, y, classes)

    def _embedding(self, params: dict[str, Any]) -> Embedding:
        return embedding_for(self.steps, self.transform_input, params)

    def _fit_kept(
        self,
        table: FlaggedTable,
        keep_mask: Mask,
        params: dict[str, Any],
        unlearner: DistributionalUnlearner,
    ) -> Self:
        """Fit the other steps on the rows that stay."""
        pipeline = private_copy(stock_pipeline(self.steps, self.transform_input))
        params = take_per_row(params, len(keep_mask), np.flatnonzero(keep_mask))
        X, y = take_kept(table.X, keep_mask), take_kept(table.y, keep_mask)
        categories = changed_categories(table.X, X)
        params = with_categories_in(params, categories)
        is_classifier = table.task == "classification"
        vanished = VanishedClasses.find(pipeline, table.y, y) if is_classifier else None
        if vanished is None:
            pipeline.fit(X, y, **params)
        else:
            pipeline = vanished.fit(pipeline, X, y, params)

        self.pipeline_, self.unlearner_ = pipeline, unlearner
        self._vanished, self._categories = vanished, categories
        at, others = find_unlearner(self.steps), pipeline.steps[: len(self.steps) - 1]
        self._fitted_steps = [*others[:at], (self.steps[at][0], unlearner), *others[at:]]
        return self

    @available_if(_steps_have("predict"))
    def predict(self, X: Table, **params: Any) -> Any:
        """Predict with the model fitted on the rows that stay."""
        predicted = self._call("predict", X, **params)
        return predicted if self._vanished is None else self._vanished.decode(predicted)

    predict_proba = _for_all_classes("predict_proba")
    predict_log_proba = _for_all_classes("predict_log_proba")
    decision_function = _for_all_classes("decision_function")

    @available_if(_steps_have("score_samples"))
    def score_samples(self, X: Table) -> Any:
        """The last step's ``score_samples``."""
        return self._call("score_samples", X)

    @available_if(_steps_have("score"))
    def score(self, X: Table, y: Table = None, **params: Any) -> float:
        """The last step's score on all rows. To tune ``n_r``, see unlearning_scorer."""
        vanished = getattr(self, "_vanished", None)
        return self._call(
            "score", X, y if vanished is None else vanished.encode(y), **params
        )

    @available_if(_steps_have("transform"))
    def transform(self, X: Table, **params: Any) -> Any:
        """Transform with the fitted steps. No row is dropped."""
        return self._call("transform", X, **params)

    @available_if(_steps_have("transform"))
    def fit_transform(self, X: Table, y: Table = None, **params: Any) -> Any:
        """Fit on the rows that stay, and transform all of ``X``."""
        return self.fit(X, y, **params).transform(X)

    @available_if(_steps_have("transform"))
    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """The names of the features that ``transform`` gives."""
        return self._fitted().get_feature_names_out(input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container that the transformers return, as in a Pipeline."""
        stock_pipeline(self.steps).set_output(transform=transform)
        if hasattr(self, "pipeline_"):
            self.pipeline_.set_output(transform=transform)
        return self

    certify_ = forward("certify_", "unlearner_")

    @property
    def classes_(self) -> NDArray:
        """The classes before the deletion."""
        remaining = self._fitted().classes_
        return remaining if self._vanished is None else self._vanished.classes

    n_features_in_ = _seen_in_fit("n_features_in_")
    feature_names_in_ = _seen_in_fit("feature_names_in_")

    @property
    def named_steps(self) -> Bunch:
        """The steps by name; the fitted copies once there are any."""
        return Bunch(**dict(self._current_steps()))

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, key: int | str | slice) -> Estimator:
        """A step by position or name, or a pipeline of consecutive steps."""
        part = Pipeline(self._current_steps())[key]
        if not isinstance(key, slice) or not any(is_unlearner(s) for _, s in part.steps):
            return part
        sliced = copy.copy(self)
        sliced.steps = self.steps[key]
        if hasattr(self, "pipeline_"):
            sliced._fitted_steps = part.steps
            sliced.pipeline_ = stock_pipeline(part.steps)
        return sliced

    def get_metadata_routing(self) -> MetadataRouter:
        """Route as the stock Pipeline does, and take our own arguments in ``fit``."""
        mapping = MethodMapping().add(caller="fit_transform", callee="fit")
        for method in _ROUTED_METHODS:
            mapping.add(caller=method, callee=method)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(pipeline=stock_pipeline(self.steps), method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        pipeline = stock_pipeline(self.steps)
        tags = get_tags(pipeline)
        steps = [get_tags(s) for _, s in pipeline.steps if hasattr(s, "__sklearn_tags__")]
        tags.target_tags.required = any(step.target_tags.required for step in steps)
        tags.input_tags.allow_nan = all(step.input_tags.allow_nan for step in steps)
        tags.no_validation = all(step.no_validation for step in steps)
        tags.array_api_support = False
        return tags

    def __sklearn_clone__(self) -> Self:
        # A wrapper that fits its copies in other processes shows only here.
        refuse_learning_wrappers(UnlearningPipeline)
        return super().__sklearn_clone__()

    def __getstate__(self) -> dict[str, Any]:
        return without_learning(super().__getstate__(), "pipeline_", ["steps"])

    def _sk_visual_block_(self) -> SimpleNamespace:
        """The hook by which scikit-learn's HTML diagram lays out a composite."""
        steps = self._current_steps()
        shown = [step if is_active(step) else "passthrough" for _, step in steps]
        labels = {"names": [name for name, _ in steps], "name_details": [*map(str, shown)]}
        return SimpleNamespace(
            kind="serial", estimators=shown, dash_wrapped=False, **labels
        )

    def _current_steps(self) -> Steps:
        return getattr(self, "_fitted_steps", self.steps)

    def _call(self, method: str, X: Table, *args: Any, **params: Any) -> Any:
        call = getattr(self._fitted(), method)
        return call(with_categories(X, self._categories), *args, **params)

    def _fitted(self) -> Pipeline:
        check_is_fitted(self, "pipeline_")
        return self.pipeline_


def make_unlearning_pipeline(
    *steps: Estimator, forget: ForgetRule = None, transform_input: list[str] | None = None
) -> UnlearningPipeline:
    """Build an :class:`UnlearningPipeline`, naming each step after its class.

    Parameters
    ----------
    *steps : estimators
        The steps in order, with exactly one :class:`DistributionalUnlearner`.
    forget : str, callable or None, default=None
    transform_input : list of str or None, default=None
        See :class:`UnlearningPipeline`.

    Returns
    -------
    pipeline : UnlearningPipeline
    """
    return UnlearningPipeline(
        make_pipeline(*steps).steps, forget=forget, transform_input=transform_input
    )
