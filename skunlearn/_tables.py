"""Tables as users hold them, handled without changing their container."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from ._typing import Positions, Table


def is_pandas(table: Table) -> bool:
    return isinstance(table, pd.DataFrame | pd.Series)


def is_polars(table: Table) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(table, polars.DataFrame | polars.Series)


def as_table(table: Table, name: str) -> Table:
    """``table`` in a container whose rows can be counted and picked."""
    if sparse.issparse(table):
        return (table.reshape(-1, 1) if table.ndim == 1 else table).tocsr()
    if is_pandas(table) or is_polars(table) or isinstance(table, list):
        return table
    if isinstance(table, tuple | range):
        return list(table)
    if hasattr(table, "__array__") and np.ndim(array := np.asanyarray(table)):
        return array
    raise ValueError(
        f"{name} must be a list, an array, a sparse matrix or a data frame with one "
        f"entry per row; got {type(table).__name__}."
    )


def count_rows(table: Table) -> int:
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def count_dimensions(table: Table) -> int:
    if hasattr(table, "shape"):
        return len(table.shape)
    return 2 if table and np.ndim(table[0]) else 1


def take_rows(table: Table, positions: Positions) -> Table:
    return None if table is None else _safe_indexing(table, positions)


def take_per_row(
    params: dict[str, Any], n_rows: int, positions: Positions
) -> dict[str, Any]:
    """Slice the parameters that have one entry per row, and pass on the others."""

    def per_row(value: Any) -> bool:
        shape = np.shape(value) if hasattr(value, "shape") else ()
        listed = isinstance(value, list | tuple) and len(value) == n_rows
        return listed or shape[:1] == (n_rows,)

    return {
        name: take_rows(as_table(value, name), positions) if per_row(value) else value
        for name, value in params.items()
    }


def stack_tables(first: Table, second: Table) -> Table:
    """The rows of ``first``, then those of ``second``, in one container."""
    pair = [first, second]
    if any(map(sparse.issparse, pair)):
        return sparse.vstack([sparse.csr_matrix(each) for each in pair], format="csr")
    if all(map(is_pandas, pair)):
        return pd.concat(pair, ignore_index=True)
    if all(map(is_polars, pair)) and column_names(first) is not None:
        return sys.modules["polars"].concat(pair, how="vertical_relaxed")
    if any(isinstance(each, list) for each in pair) and count_dimensions(first) == 1:
        return [*first, *second]
    if all(isinstance(each, list) for each in pair):
        return first + second
    return np.concatenate([np.asarray(each) for each in pair])


def column_names(table: Table) -> list[Hashable] | None:
    return list(table.columns) if hasattr(table, "columns") else None


def match_columns(
    table: Table, name: str, names: Sequence[Hashable] | None, source: str
) -> Table:
    """A frame with its columns in the order ``names``, which come from ``source``."""
    own = column_names(table)
    if own is None or names is None or own == list(names):
        return table
    missing, extra = set(names) - set(own), set(own) - set(names)
    if missing or extra:
        raise ValueError(
            f"{name} must have the same columns as {source}. Missing: "
            f"{sorted(missing, key=str)[:5]}; unexpected: {sorted(extra, key=str)[:5]}."
        )
    if len(set(own)) < max(len(own), len(names)):
        raise ValueError(
            f"The columns of {name} differ in order from those of {source}, and "
            "cannot be matched by name because some names repeat."
        )
    return table[list(names)]


def drop_column(frame: Table, column: Hashable) -> Table:
    return frame[[name for name in frame.columns if name != column]]
