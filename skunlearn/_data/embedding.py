"""Turning text and mixed tables into numbers, with copies of the user's embedder."""

import warnings
from typing import Any

from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from .._meta import nested_estimators
from .._typing import Estimator, Positions, Table
from .tables import count_rows, take_per_row, take_rows


def embed_all(embedder: Estimator, table: Table, y: Table, params: dict[str, Any]) -> Table:
    copy = clone(embedder)
    if hasattr(copy, "fit_transform"):
        return copy.fit_transform(table, y, **params)
    return copy.fit(table, y, **params).transform(table)


def embed_held_out(
    embedder: Estimator, table: Table, y: Table, params: dict[str, Any], seen: Positions
) -> Table:
    """Embed every row with a copy fitted only on those at ``seen``."""
    copy = clone(embedder)
    _allow_unknown_categories(copy)
    params = take_per_row(params, count_rows(table), seen)
    try:
        copy.fit(take_rows(table, seen), take_rows(y, seen), **params)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found unknown categories")
            return copy.transform(table)
    except Exception as error:
        error.add_note(
            f"The certificate's copy of the embedder is fitted on {len(seen)} of the "
            f"{count_rows(table)} rows, and must be able to transform the others."
        )
        raise


def _allow_unknown_categories(embedder: Estimator) -> None:
    """A rare category may miss the training part, through no fault of the user."""
    for part in nested_estimators(embedder):
        if getattr(part, "handle_unknown", None) != "error":
            continue
        if isinstance(part, OneHotEncoder):
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder):
            unused = -2 if part.encoded_missing_value == -1 else -1
            part.set_params(handle_unknown="use_encoded_value", unknown_value=unused)
