"""Methods and attributes that a meta-estimator passes on to its fitted model."""

from __future__ import annotations

from typing import Any

from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ._typing import Estimator, Table


def delegate(method: str, fitted: str) -> Any:
    """A method that exists if the ``estimator`` parameter has it, and is to be refitted."""

    def call(self: Estimator, X: Table, *args: Any, **params: Any) -> Any:
        check_is_fitted(self, fitted)
        return getattr(getattr(self, fitted), method)(X, *args, **params)

    def score(self: Estimator, X: Table, y: Table = None, **params: Any) -> float:
        return call(self, X, y, **params)

    function: Any = score if method == "score" else call
    function.__name__, function.__doc__ = method, f"Call ``{method}`` of ``{fitted}``."
    return available_if(
        lambda self: getattr(self, "refit", True) and hasattr(self.estimator, method)
    )(function)


def forward(name: str, fitted: str) -> property:
    def get(self: Estimator) -> Any:
        check_is_fitted(self, fitted)
        return getattr(getattr(self, fitted), name)

    return property(get, doc=f"The ``{name}`` of ``{fitted}``.")
