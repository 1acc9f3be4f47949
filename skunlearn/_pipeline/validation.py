"""Validation sets among the fit parameters, as boosted models name them."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .._data.leftovers import with_categories
from .._data.tables import as_table, take_rows
from .._typing import Mask, Positions, Table

# For each parameter with the labels of one or more sets: those with other entries by row.
_ONE_SET = ("X_val", "sample_weight_val")
_SEVERAL_SETS = (
    *("eval_X", "eval_sample_weight", "eval_init_score"),
    *("sample_weight_eval_set", "base_margin_eval_set"),
)
_BESIDE = {"y_val": _ONE_SET, "eval_y": _SEVERAL_SETS, "eval_set": _SEVERAL_SETS}


def restrict_validation_sets(
    params: dict[str, Any],
    is_known: Callable[[Table], Mask],
    encode: Callable[[Table], Table],
) -> dict[str, Any]:
    """Leave out the validation rows whose label is not known, and encode the others."""
    result = dict(params)
    for key, value in params.items():
        name = key.split("__")[-1]
        if name not in _BESIDE or value is None:
            continue
        if name == "eval_set":
            # LightGBM also takes a single pair, without a list around it.
            pairs = value if isinstance(value[0], tuple | list) else [value]
            kept = [np.flatnonzero(is_known(y)) for _, y in pairs]
            result[key] = [
                (_take(X, at), encode(_take(y, at)))
                for (X, y), at in zip(pairs, kept, strict=True)
            ]
        else:
            several = name == "eval_y" and isinstance(value, tuple)
            labels = value if several else [value]
            kept = [np.flatnonzero(is_known(y)) for y in labels]
            encoded = tuple(map(encode, map(_take, labels, kept)))
            result[key] = encoded if several else encoded[0]
        for other in _BESIDE[name]:
            own = key.removesuffix(name) + other
            if (given := params.get(own)) is None:
                continue
            if other in _ONE_SET or (other == "eval_X" and not isinstance(given, tuple)):
                result[own] = _take(given, kept[0])
            else:
                result[own] = type(given)(map(_take, given, kept))
    return result


def with_categories_in(params: Any, categories: dict[Hashable, Any]) -> Any:
    """Give every frame among the parameters the categories of the training rows."""
    if categories and isinstance(params, dict):
        return {name: with_categories_in(each, categories) for name, each in params.items()}
    if categories and type(params) in (list, tuple):
        return type(params)(with_categories_in(each, categories) for each in params)
    return with_categories(params, categories)


def _take(table: Table, positions: Positions) -> Table:
    if table is None:
        return None
    return take_rows(as_table(table, "A validation set"), positions)
