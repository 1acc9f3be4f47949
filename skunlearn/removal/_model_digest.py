"""A digest of what a fitted model has learned, which survives saving and loading it.

The bytes of a pickle do not: they hold addresses, counters and padding. So only arrays,
real numbers, the keys of mappings and the trees of boosted models count.
"""

import hashlib
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Estimator

_IGNORED = (
    int,
    np.integer,
    type,
    FunctionType,
    ModuleType,
    np.ufunc,
    np.dtype,
    set,
    frozenset,
    str,
    np.random.RandomState,
    np.random.Generator,
)


def digest_model(model: Estimator) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(model, {}):
        digest.update(piece)
    return digest.hexdigest()


def _pieces(value: Any, parents: dict[int, Any]) -> Iterator[Any]:
    if value is None or isinstance(value, _IGNORED) or id(value) in parents:
        return
    if isinstance(value, float | np.floating):
        yield float(value).hex().encode()
    elif isinstance(value, bytes | bytearray):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
    elif isinstance(value, np.ndarray) and value.dtype == object:
        labels = [each for each in value.flat if isinstance(each, str | int)]
        yield repr(labels).encode()
        if len(labels) < value.size:
            yield from _pieces(list(value.flat), parents)
    elif isinstance(value, Mapping):
        keys = sorted(value, key=str)
        if all(isinstance(value[key], (int, np.integer)) for key in keys):
            yield "\n".join(f"{key} {value[key]}" for key in keys).encode(errors="replace")
        else:
            yield from _pieces([value[key] for key in keys], parents | {id(value): value})
    elif not isinstance(value, np.generic):
        for part in _parts(value):
            yield from _pieces(part, parents | {id(value): value})


def _parts(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray):  # The padding between its fields is arbitrary.
        return [value[name] for name in value.dtype.names or ()]
    if sparse.issparse(value):
        return [sparse.coo_array(value).data]
    if hasattr(value, "model_to_string"):  # LightGBM lists its settings after its trees.
        trees = value.model_to_string().partition("end of trees")[0]
        return [trees.partition("Tree=")[2].encode()]
    if hasattr(value, "save_raw"):  # The state of XGBoost has the machine's settings too.
        return [value.save_raw()]
    if hasattr(value, "get_params"):
        return [type(value).__name__.encode(), vars(value)]
    try:
        return value.__reduce_ex__(4)[1:3]
    except (TypeError, ValueError):  # What cannot be pickled is no part of a saved model.
        return []
