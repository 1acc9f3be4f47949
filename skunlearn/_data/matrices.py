"""The values of a table as NumPy arrays, copied only if its container demands it."""

import math
from contextlib import suppress
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Matrix, Table
from .tables import (
    check_shape,
    column_names,
    is_categorical,
    is_frame,
    is_pandas,
    is_series,
    library_of,
    wrap,
)

#: What pandas calls objects that are all numbers, or all missing.
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}


def as_array(values: Table) -> NDArray:
    """The cells of a table, as objects unless they are numbers or times.

    A column whose cells are vectors of one length gives a matrix.
    """
    if type(values) is np.ndarray and values.dtype != object:
        return values
    if sparse.issparse(values):
        return values.toarray()
    if is_frame(values):
        return wrap(values).to_numpy()
    if is_series(values):
        values = _series_values(values)
    if np.ma.is_masked(values):
        return values.astype(np.float64).filled(np.nan)
    if not isinstance(values, list):
        values = np.asarray(values)
        if values.dtype != object or values.size != len(values):
            return values
        if not (values.size and isinstance(values.flat[0], list | np.ndarray)):
            return values
        values = values.ravel().tolist()
    first: Any = values[0] if values else 0
    while isinstance(first, list | tuple) or np.ndim(first):
        first = next(iter(first), 0)
    with suppress(ValueError):  # NumPy refuses rows of unequal lengths.
        if isinstance(first, Number | np.bool_):
            array = np.asarray(values)
            if array.dtype.kind not in "SU":
                return array
    return _objects(values)


def as_grid(table: Table) -> Table:
    """A frame, a sparse array or a 2-D array, with a column for each feature."""
    if sparse.issparse(table):
        return sparse.csr_array(table)
    if is_frame(table):
        if table.shape[1] != 1 or (values := as_array(column_at(table, 0))).ndim == 1:
            return table
    else:
        values = as_array(table)
    return values.reshape(len(values), math.prod(values.shape[1:]))


def column_at(grid: Table, position: int) -> Table:
    if isinstance(grid, np.ndarray):
        return grid[:, position]
    if is_frame(grid):
        return wrap(grid)[:, position].to_native()
    return grid[:, [position]].toarray()[:, 0]


def as_matrix(table: Table, name: str) -> Matrix:
    """A 2-D array or CSR array of real numbers, which need not be finite."""
    if is_frame(table):
        matrix = _from_frame(table, name)
    elif sparse.issparse(table):
        matrix = sparse.csr_array(table)
    else:
        matrix = _as_numbers(table, name)
    if matrix.dtype.kind not in "biuf":
        cause = " Complex data not supported." if matrix.dtype.kind == "c" else ""
        raise ValueError(f"{name} must hold real numbers; got dtype {matrix.dtype}.{cause}")
    if matrix.ndim == 1:
        matrix = matrix[:, np.newaxis]
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must have one or two dimensions; got shape {matrix.shape}."
        )
    check_shape(matrix.shape, name)
    return matrix


def _objects(values: Table) -> NDArray:
    try:
        return np.array(values, dtype=object)
    except ValueError:  # The cells are arrays that agree only in their first dimension.
        return np.fromiter(values, dtype=object)


def _series_values(column: Table) -> NDArray | list:
    if is_pandas(column) and not isinstance(column.dtype, pd.ArrowDtype):
        return np.asarray(column)
    if library_of(column, "series") == "polars" and column.dtype.is_numeric():
        return column.to_numpy()  # For a short column, wrapping it takes far longer.
    series = wrap(column)
    if isinstance(series.dtype, nw.List | nw.Array):
        is_arrow = not series.implementation.is_polars()
        if is_arrow and len(series) and not series.null_count():
            # Arrow keeps all the vectors in one buffer, which can be used as it is.
            chunks = column.array.__arrow_array__() if is_pandas(column) else column
            vectors = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            if len(vectors.value_lengths().unique()) == 1:
                flat = vectors.flatten().to_numpy(zero_copy_only=False)
                return flat.reshape(len(series), -1)
        return column.to_numpy()
    if (
        series.dtype.is_numeric()
        or series.dtype.is_temporal()
        or series.dtype == nw.Boolean
    ):
        return column.to_numpy()
    # Through NumPy, polars would pad every text, and pyarrow would fill missing categories.
    return np.fromiter(series.to_list(), dtype=object, count=len(series))


def _as_numbers(values: Table, name: str, column: str = "") -> NDArray:
    # Categories are no quantities, even if they are written as numbers.
    array = np.empty(0, str) if is_categorical(values) else as_array(values)
    if array.dtype.kind in "biufc":
        return array
    if array.dtype == object:
        cells, missing = array.ravel(), pd.isna(array)
        if any(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
            cause = "are missing or " * bool(missing.any())
            raise ValueError(f"The rows of {name} {cause}have unequal lengths{column}.")
        if not any(isinstance(cell, str | bytes) for cell in cells):
            try:
                return np.where(missing, np.nan, array).astype(np.float64)
            except TypeError as error:
                if not column:
                    raise TypeError(f"{name} must hold numbers: {error}") from error
    raise ValueError(
        f"{name} holds text or other values{column} where numbers are needed. Pass "
        'embedder="auto", or one of your own such as TfidfVectorizer.'
    )


def _from_frame(frame: Table, name: str) -> Matrix:
    if is_pandas(frame):
        dtypes = set(frame.dtypes)
        if all(
            isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in dtypes
        ):
            return sparse.csr_array(frame.sparse.to_coo())
        if all(isinstance(each, np.dtype) and each.kind in "biuf" for each in dtypes):
            return frame.to_numpy(None if len(dtypes) == 1 else np.float64)
    elif library_of(frame, "frame") == "polars" and all(
        dtype.is_float() or dtype.is_integer() for dtype in frame.dtypes
    ):
        return frame.to_numpy()
    columns = [
        _as_numbers(frame[label], name, f" (column {label!r})")
        for label in column_names(frame) or []
    ]
    if len(columns) == 1:
        return columns[0]
    # The columns are copied whole, which is quicker than weaving them into rows.
    return np.vstack([each.T for each in columns]).T
