"""Checks of users' input, with errors that name the argument and the cause."""

from __future__ import annotations

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

from .._typing import Mask, Matrix, Table
from .dask.partitions import Partitioned
from .tables import as_table, count_rows, in_memory, index_of, is_pandas, is_polars

_USE_EMBEDDER = "Pass an embedder, such as TfidfVectorizer or a ColumnTransformer."
_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal"}


def check_not_empty(
    table: Table, name: str, *, lazy: bool = False, beside: Table = None
) -> Table:
    table = as_table(table, name, lazy=lazy, beside=beside)
    if count_rows(table) == 0:
        raise ValueError(f"{name} is empty: it needs at least one row.")
    _check_has_features(getattr(table, "shape", ()), name)
    return table


def as_matrix(table: Table, name: str) -> Matrix:
    """A 2-D numeric view of ``table``, copied only if its container demands it.

    Finiteness is left to the first pass over the rows.
    """
    if is_pandas(table):
        matrix = _from_pandas(pd.DataFrame(table), name)
    elif is_polars(table):
        matrix = _from_polars(table if len(table.shape) == 2 else table.to_frame(), name)
    elif sparse.issparse(table):
        matrix = sparse.csr_array(table)
    else:
        matrix = _from_array(table, name)
    if matrix.dtype.kind not in "biuf":
        cause = " Complex data not supported." if matrix.dtype.kind == "c" else ""
        raise ValueError(f"{name} must hold real numbers; got dtype {matrix.dtype}.{cause}")
    if matrix.ndim == 1:
        matrix = matrix[:, np.newaxis]
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have one or two dimensions; got shape {matrix.shape}."
        )
    _check_has_features(matrix.shape, name)
    return matrix


def _check_has_features(shape: tuple[int, ...], name: str) -> None:
    if shape[1:2] == (0,):
        raise ValueError(
            f"{name} has 0 feature(s) (shape={shape}) while a minimum of 1 is required."
        )


def _not_numbers(name: str, found: str) -> ValueError:
    return ValueError(f"{name} holds {found} where numbers are needed. {_USE_EMBEDDER}")


def _from_array(table: Table, name: str) -> Matrix:
    if np.ma.is_masked(table):
        return table.astype(np.float64).filled(np.nan)
    if isinstance(table, list) and isinstance(table[0], str | bytes):
        raise _not_numbers(name, "text")
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise ValueError(f"The rows of {name} have unequal lengths.") from error
    if array.dtype.kind not in "OSTU":
        return array
    if array.size and isinstance(array.flat[0], list | np.ndarray):
        return _from_array(array.ravel().tolist(), name)
    cells = array.astype(object, copy=False)
    if any(isinstance(cell, str | bytes) for cell in cells.flat):
        raise _not_numbers(name, "text")
    try:
        return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise type(error)(*_not_numbers(name, f"objects ({error})").args) from error


def _holds_vectors(column: pd.Series) -> bool:
    return not is_numeric_dtype(column) and isinstance(
        next(iter(column), 0), list | np.ndarray
    )


def _from_vectors(column: pd.Series, name: str) -> Matrix:
    if column.hasnans:
        raise ValueError(f"{name} has rows without a vector in column {column.name!r}.")
    if not isinstance(column.dtype, pd.ArrowDtype):
        return _from_array(column.to_numpy(), name)
    if column.list.len().nunique() > 1:
        raise ValueError(f"The rows of {name} have unequal lengths.")
    chunks = column.array.__arrow_array__()
    values = (
        chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    ).flatten()
    return _from_array(values.to_numpy(zero_copy_only=False).reshape(len(column), -1), name)


def _from_pandas(frame: pd.DataFrame, name: str) -> Matrix:
    dtypes = set(frame.dtypes)
    if not all(map(is_numeric_dtype, dtypes)):
        columns = [column for _, column in frame.items()]
        if any(map(_holds_vectors, columns)):
            parts = [
                _from_vectors(each, name)
                if _holds_vectors(each)
                else _from_pandas(each.to_frame(), name)
                for each in columns
            ]
            return np.hstack(parts) if len(parts) > 1 else parts[0]
    if frame.shape[1] == 1 and dtypes == {np.dtype(object)}:
        return _from_array(frame.to_numpy(), name)
    if not all(map(is_numeric_dtype, dtypes)):
        for label, column in frame.items():
            if not is_numeric_dtype(column) and infer_dtype(column) not in _NUMBER_KINDS:
                found = f"text or other values (column {label!r}, {column.dtype})"
                raise _not_numbers(name, found)
    if dtypes and all(
        isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in dtypes
    ):
        return sparse.csr_array(frame.sparse.to_coo())
    plain = all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in dtypes)
    if plain and (len(dtypes) == 1 or any(dtype.kind == "c" for dtype in dtypes)):
        return frame.to_numpy()
    return frame.to_numpy(dtype=np.float64, na_value=np.nan)


def _from_polars(frame: Table, name: str) -> Matrix:
    if frame.width == 1 and frame.dtypes[0].is_nested():
        return _from_array(frame.to_series().to_numpy(), name)
    for label, dtype in frame.schema.items():
        if not dtype.is_numeric() and dtype.to_python() is not bool:
            raise _not_numbers(name, f"text or other values (column {label!r}, {dtype})")
    return _from_array(frame.to_numpy(), name)


def check_per_row(values: Table, name: str, table: Table, table_name: str) -> Table:
    """``values``, which must have one entry for each row of ``table``."""
    values = as_table(values, name, beside=table)
    if count_rows(values) != count_rows(table):
        raise ValueError(
            f"{name} must have one entry per row of {table_name}; got "
            f"{count_rows(values)} entries for {count_rows(table)} rows."
        )
    return values


def check_aligned(values: Table, name: str, table: Table, table_name: str) -> Table:
    """As ``check_per_row``, and two pandas indexes must be the same."""
    values = check_per_row(values, name, table, table_name)
    if is_pandas(values) and is_pandas(table):
        aligned = values.index.equals(table.index)
    else:
        indexes = (
            [index_of(values), table.index_sums]
            if isinstance(table, Partitioned)
            else [None]
        )
        aligned = None in indexes or indexes[0] == indexes[1]
    if not aligned:
        raise ValueError(
            f"{name} has another index than {table_name}, so their rows may not "
            f"correspond. Use {name}.loc[{table_name}.index] to match them by label, "
            f"or {name}.to_numpy() to match them by position."
        )
    return values


def check_mask(mask: Table, name: str, table: Table) -> Mask:
    """A boolean array with one flag for each row of ``table``."""
    mask = as_table(mask, name, beside=table)
    flags = np.asarray(in_memory(mask))
    if flags.dtype == object and infer_dtype(flags, skipna=False) == "boolean":
        flags = flags.astype(bool)
    if flags.dtype != bool or flags.ndim != 1:
        raise ValueError(
            f"{name} must be a one-dimensional boolean mask without missing values, "
            f"such as y == 'spam', and not labels or positions; got dtype "
            f"{flags.dtype} and shape {flags.shape}."
        )
    check_aligned(mask, name, table, "X")
    return flags
