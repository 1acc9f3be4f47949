"""Tables as users hold them, handled without changing their container."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from sklearn.utils import _safe_indexing

from .._typing import Positions, Table
from .dask.partitions import Partitioned, index_sums, is_dask


def is_pandas(table: Table) -> bool:
    return isinstance(table, pd.DataFrame | pd.Series)


def is_polars(table: Table) -> bool:
    polars = sys.modules.get("polars")
    return polars is not None and isinstance(table, polars.DataFrame | polars.Series)


def as_table(table: Table, name: str, *, lazy: bool = False, beside: Table = None) -> Table:
    """``table`` in a container whose rows can be counted and picked.

    A Dask collection is taken only where the caller says that it can stay ``lazy``, or
    as a column ``beside`` a table that is.
    """
    if isinstance(table, Partitioned):
        return table
    if is_dask(table):
        if not (lazy or isinstance(beside, Partitioned)):
            raise ValueError(
                f"{name} is a Dask collection, and this needs all of it in memory. Only "
                "DistributionalUnlearner without an embedder reads partitions: use its "
                "select and selection.apply, or call .compute() first."
            )
        return Partitioned(table, beside)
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
    """Two also for a single column whose cells are vectors."""
    if isinstance(table, Partitioned):
        numbers = table.collection.ndim == 1 and is_numeric_dtype(table.collection.dtype)
        return 1 if numbers else 2
    if len(getattr(table, "shape", ())) > 1:
        return len(table.shape)
    return 2 if np.ndim(next(iter(table), 0)) else 1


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


def in_memory(column: Table) -> Table:
    """A column with one small value for each row, fetched if it is partitioned."""
    return column.values() if isinstance(column, Partitioned) else column


def index_of(table: Table) -> tuple[int, int] | None:
    """Numbers that tell one pandas index from another, in memory or in partitions."""
    return (
        index_sums(table.index) if is_pandas(table) else getattr(table, "index_sums", None)
    )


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
