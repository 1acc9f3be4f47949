"""Tables as users hold them, handled without changing their container.

Frames of pandas, polars and pyarrow all go through narwhals. Only pandas has an index.
"""

import sys
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Positions, Table
from .dask.collection import is_dask

_CLASSES = {
    "frame": {"polars": "DataFrame", "pyarrow": "Table"},
    "series": {"polars": "Series", "pyarrow": "ChunkedArray"},
}
_VALIDATION_WORDS = {"val", "valid", "validation", "eval"}


def is_pandas(table: Table) -> bool:
    return isinstance(table, (pd.DataFrame, pd.Series))


def is_frame(table: Table) -> bool:
    """Whether it is a frame of pandas, polars or pyarrow."""
    return isinstance(table, pd.DataFrame) or library_of(table, "frame") is not None


def is_series(table: Table) -> bool:
    return isinstance(table, pd.Series) or library_of(table, "series") is not None


def library_of(table: Table, shape: str) -> str | None:
    """The name "polars" or "pyarrow", if it is a "frame" or a "series" of that library."""
    kind: type = type(table)
    return _library_of(kind, shape)


@cache
def _library_of(kind: type, shape: str) -> str | None:
    for library, name in _CLASSES[shape].items():
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def is_categorical(column: Table) -> bool:
    return isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)


def wrap(table: Table) -> Any:
    """A frame or a series, in the interface that narwhals gives to them all."""
    return nw.from_native(table, eager_only=True, allow_series=True)


def as_table(table: Table, name: str, *, lazy: bool = False) -> Table:
    """``table`` in a container whose rows can be counted and picked.

    A Dask collection is taken only where the caller says that it can stay ``lazy``.
    """
    if is_dask(table):
        if lazy:
            return table
        raise ValueError(
            f"{name} is a Dask collection, and this needs all of it in memory. Only "
            "DistributionalUnlearner without an embedder reads partitions: use its "
            "select and selection.apply, or call .compute() first."
        )
    if sparse.issparse(table):
        return (table.reshape(-1, 1) if table.ndim == 1 else table).tocsr()
    if is_frame(table):
        names = column_names(table) or []
        if len(set(names)) < len(names):
            raise ValueError(
                f"The columns of {name} cannot be told apart, because some names repeat."
            )
    if is_frame(table) or is_series(table) or isinstance(table, list):
        return table
    if isinstance(table, tuple | range):
        return list(table)
    # As an array, any other kind of frame would lose the names of its columns.
    unnamed = hasattr(table, "__array__") and not hasattr(table, "columns")
    if unnamed and np.ndim(array := np.asanyarray(table)):
        return array
    raise ValueError(
        f"{name} must be a list, an array, a sparse matrix, or a pandas, polars or pyarrow "
        f"table in memory, with one entry per row; got {type(table).__name__}."
    )


def as_filled_table(table: Table, name: str, *, lazy: bool = False) -> Table:
    """Like ``as_table``, for a table that needs at least one row and one column."""
    table = as_table(table, name, lazy=lazy)
    if not is_dask(table):
        check_shape(getattr(table, "shape", None) or (len(table),), name)
    is_arrow = library_of(table, "series") == "pyarrow"
    if is_arrow and wrap(table).dtype in (nw.String, nw.Categorical):
        return table.to_pylist()  # A vectoriser cannot read pyarrow's scalars.
    return table


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if shape[0] == 0:
        raise ValueError(f"{name} is empty: it needs at least one row.")
    if shape[1:2] == (0,):
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def count_rows(table: Table) -> int:
    return int(table.shape[0]) if hasattr(table, "shape") else len(table)


def index_of(table: Table) -> Any:
    index = table if isinstance(table, pd.Index) else getattr(table, "index", None)
    return index if isinstance(index, pd.Index) else None


def column_names(table: Table) -> list[Hashable] | None:
    if getattr(table, "ndim", 2) != 2 or not hasattr(table, "columns"):
        return None
    names = table.column_names if library_of(table, "frame") == "pyarrow" else table.columns
    return names.tolist() if isinstance(names, pd.Index) else list(names)


def series_name(column: Table) -> Hashable:
    """The name of a single column, or None. polars gives "" for a column without one."""
    name = column.name if hasattr(column, "to_frame") else None
    return None if name == "" else name


def take_rows(table: Table, positions: Positions) -> Table:
    if is_pandas(table) or (isinstance(table, np.ndarray) and table.flags.c_contiguous):
        return table.take(positions, axis=0)
    if is_frame(table) or is_series(table):
        return wrap(table)[positions].to_native()
    if isinstance(table, list):
        return [table[at] for at in positions.tolist()]
    return None if table is None else table[positions]


def take_columns(frame: Table, names: Sequence[Hashable]) -> Table:
    if is_pandas(frame) or is_dask(frame):
        return frame[list(names)]  # Their labels need not be strings, as narwhals wants.
    return wrap(frame).select(names).to_native()


def take_per_row(
    params: dict[str, Any], n_rows: int, positions: Positions
) -> dict[str, Any]:
    """Slice the parameters that have one entry per row, and pass on the others."""

    def per_row(name: str, value: Any) -> bool:
        # A validation set may be as long as the training set, and is still another.
        if _VALIDATION_WORDS & set(name.split("__")[-1].lower().split("_")):
            return False
        listed = isinstance(value, list | tuple) or is_series(value)
        return (
            (len(value),) == (n_rows,)
            if listed
            else getattr(value, "shape", ())[:1] == (n_rows,)
        )

    return {
        name: take_rows(as_table(value, name), positions) if per_row(name, value) else value
        for name, value in params.items()
    }


def stack_tables(first: Table, second: Table) -> Table:
    """The rows of ``first``, then those of ``second``, in one container."""
    pair = [first, second]
    if any(map(sparse.issparse, pair)):
        return sparse.vstack([sparse.csr_matrix(each) for each in pair], format="csr")
    if all(map(is_frame, pair)) and not all(map(is_pandas, pair)):
        frames = list(map(wrap, pair))
        if type(first) is type(second) and frames[0].schema == frames[1].schema:
            return nw.concat(frames).to_native()
        pair = [frame.to_pandas() for frame in frames]
    if all(map(is_pandas, pair)):
        return pd.concat(pair, ignore_index=True)
    if any(map(is_frame, pair)) or all(isinstance(each, np.ndarray) for each in pair):
        return np.concatenate([np.asarray(each) for each in pair])
    # As an array, every text would be padded to the length of the longest.
    return [
        row for each in pair for row in (wrap(each).to_list() if is_series(each) else each)
    ]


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
    return take_columns(table, names)


def column_named(ids: Table, X: Table) -> Table:
    """The column of ``X`` that ``ids`` names, or ``ids`` itself if it is no name."""
    if not isinstance(ids, str):
        return ids
    if ids not in (column_names(X) or []):
        raise ValueError(f"ids={ids!r} is not the name of a column of X.")
    return X[ids]
