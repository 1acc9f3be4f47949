"""Copies of the user's estimators, so that theirs never hold a removed row."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import get_tags

from ._tables import count_rows, take_per_row, take_rows
from ._typing import Estimator, Positions, Table


def seeded_copy(estimator: Estimator, seed: int) -> Estimator:
    """An unfitted copy in which ``seed`` stands for every missing random_state."""
    copy = clone(estimator)
    for part in _parts(copy):
        if part.get_params(deep=False).get("random_state", 0) is None:
            part.set_params(random_state=seed)
    return copy


def is_active(step: Estimator) -> bool:
    """Whether a pipeline's step is an estimator, and not None or "passthrough"."""
    return step is not None and not isinstance(step, str)


def is_stateless(transformer: Estimator) -> bool:
    """Whether fitting teaches ``transformer`` nothing about the rows."""
    if not is_active(transformer) or isinstance(
        transformer, FrozenEstimator | HashingVectorizer
    ):
        return True
    if isinstance(transformer, Pipeline):
        return all(is_stateless(step) for _, step in transformer.steps)
    if isinstance(transformer, FeatureUnion):
        return all(is_stateless(part) for _, part in transformer.transformer_list)
    if isinstance(transformer, ColumnTransformer):
        parts = [transformer.remainder, *(part for _, part, _ in transformer.transformers)]
        # A function that picks the columns may look at their values.
        picked = any(callable(columns) for *_, columns in transformer.transformers)
        return not picked and all(map(is_stateless, parts))
    tagged = hasattr(transformer, "__sklearn_tags__")
    return tagged and not get_tags(transformer).requires_fit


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
    for part in _parts(embedder):
        if getattr(part, "handle_unknown", None) != "error":
            continue
        if isinstance(part, OneHotEncoder):
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder):
            unused = -2 if part.encoded_missing_value == -1 else -1
            part.set_params(handle_unknown="use_encoded_value", unknown_value=unused)


def _parts(estimator: Estimator) -> Iterator[Estimator]:
    """An estimator and those inside it, apart from frozen ones, which are shared."""
    if isinstance(estimator, list | tuple):
        for item in estimator:
            yield from _parts(item)
    elif hasattr(estimator, "get_params") and not isinstance(
        estimator, type | FrozenEstimator
    ):
        yield estimator
        yield from _parts(list(estimator.get_params(deep=False).values()))


def without_learning(
    state: dict[str, Any], fitted: str, names: list[str]
) -> dict[str, Any]:
    """A state to pickle: once it has the attribute ``fitted``, ``names`` are unfitted.

    The user may have handed us estimators that were fitted to the removed rows.
    """
    if fitted not in state:
        return state
    return state | {name: clone(state[name], safe=False) for name in names}
