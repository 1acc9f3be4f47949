"""The digest that binds a certificate to the removed ids."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from .._data.sums import ascending


def digest_ids(ids: Any) -> str:
    """SHA-256 of the sorted ids: integers as 64-bit words, others as JSON strings."""
    if not (isinstance(ids, np.ndarray) and ids.dtype.kind == "i" and ids.ndim == 1):
        index = _as_index(ids)
        are_integers = index.inferred_type == "integer"
        if not (index.empty or (are_integers and index.max() < 2**63)):
            return hashlib.sha256(json.dumps(sorted(_texts(index))).encode()).hexdigest()
        ids = index.to_numpy(dtype="<i8")
    return hashlib.sha256(np.ascontiguousarray(ascending(ids), "<i8").data).hexdigest()


def ids_match(ids: Iterable[Any], digest: str) -> bool:
    """An id may be listed once or for each of its rows, and 17 is the same id as "17"."""
    index = _as_index(ids)
    if digest_ids(index) == digest:
        return True
    texts = _texts(index)
    spellings = [index, pd.Index(texts)]
    with suppress(ValueError):
        numbers = list(map(int, texts))
        spellings += [pd.Index(numbers)] if list(map(str, numbers)) == texts else []
    return any(digest in map(digest_ids, (each, each.unique())) for each in spellings)


def _as_index(ids: Iterable[Any]) -> pd.Index:
    listed = ids if hasattr(ids, "__array__") else list(ids)
    return pd.Index(listed, copy=False, tupleize_cols=False)


def _texts(index: pd.Index) -> list[str]:
    return [
        ", ".join(map(str, each)) if isinstance(each, tuple) else str(each)
        for each in index.tolist()
    ]
