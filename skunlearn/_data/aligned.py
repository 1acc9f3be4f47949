"""Checks that labels, flags, groups and ids belong to the rows of their table."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_integer_dtype

from .._checks import check_range, is_number
from .._typing import Floats, Mask, Positions, Table
from .hashing import digest_rows, with_own_type
from .matrices import as_array
from .tables import as_table, count_rows, index_of


def check_per_row(
    values: Table, name: str, table: Table, table_name: str, *, same_index: bool = False
) -> Table:
    """``values``, which must have one entry for each row of ``table``.

    A pandas index must not be the table's in another order. With ``same_index`` it must
    not have other labels either, which labels and weights may, as in scikit-learn.
    """
    values = as_table(values, name)
    if count_rows(values) != count_rows(table):
        raise ValueError(
            f"{name} must have one entry per row of {table_name}; got "
            f"{count_rows(values)} entries for {count_rows(table)} rows."
        )
    own, expected = index_of(values), index_of(table)
    if own is None or expected is None or own.equals(expected):
        return values
    if same_index or digest_rows(own).is_reordering(digest_rows(expected)):
        raise ValueError(
            f"{name} has another index than {table_name}, so their rows may not "
            f"correspond. Use {name}.loc[{table_name}.index] to match them by label, "
            f"or {name}.to_numpy() to match them by position."
        )
    return values


def check_mask(mask: Table, name: str, table: Table) -> Mask:
    """A boolean array with one flag for each row of ``table``."""
    flags = as_array(as_table(mask, name))
    comparable = flags.dtype.kind in "iufO" and not pd.isna(flags).any()
    if comparable and np.all((flags == 0) | (flags == 1)):
        flags = flags.astype(bool)
    if flags.dtype != bool or flags.ndim != 1:
        raise ValueError(
            f"{name} must be a one-dimensional mask, boolean or of 0 and 1, without "
            f"missing values, such as y == 'spam', and not labels or positions; got "
            f"dtype {flags.dtype} and shape {flags.shape}."
        )
    check_per_row(mask, name, table, "X", same_index=True)
    return flags


def check_ids(ids: Table, table: Table) -> pd.Index:
    ids = check_per_row(ids, "ids", table, "X", same_index=True)
    values = ids if isinstance(ids, pd.Series) else as_array(ids)
    if values.ndim != 1:
        raise ValueError(f"ids must be one-dimensional; got shape {values.shape}.")
    index = pd.Index(values, tupleize_cols=False)
    if index.hasnans:
        raise ValueError(
            f"ids has a missing value (row {index.isna().argmax()}); every row needs an id."
        )
    return index


def check_weights(weights: Table, table: Table) -> Floats | None:
    """A weight for each row of ``table``, or None if there is none or one for all."""
    if weights is None or is_number(weights):
        return None
    values = as_array(check_per_row(weights, "sample_weight", table, "X"))
    if values.ndim != 1:
        raise ValueError(
            f"sample_weight must be one-dimensional; got shape {values.shape}."
        )
    return check_range(with_own_type(values) + 0.0, "sample_weight", 0)


def is_unique(index: pd.Index) -> bool:
    """pandas would build a hash table and keep it. Sorting numbers is far quicker."""
    if (
        isinstance(index, pd.RangeIndex)
        or not is_integer_dtype(index.dtype)
        or index.hasnans
    ):
        return index.is_unique
    values = np.asarray(index)
    if np.all(values[1:] > values[:-1]):
        return True
    if int(values.max()) - int(values.min()) + 1 < len(values):
        return False
    values = np.sort(values)
    return bool(np.all(values[1:] > values[:-1]))


def index_labels(table: Table, positions: Positions) -> NDArray | None:
    """The labels of some rows, or None if the index repeats and so names no row.

    Without an index the positions are the labels.
    """
    index = index_of(table)
    if index is None:
        return positions
    return np.array(index[positions]) if is_unique(index) else None
