"""Taking the rows that stay without what a container remembers of the others.

A categorical column lists its categories, and a MultiIndex its levels, whether or not any
row still has them. Those of deleted rows would live on in the result, and in a model.
"""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals import dependencies as known
from numpy.typing import NDArray

from .._typing import Mask, Table
from .tables import is_pandas, take_rows


def take_kept(table: Table, keep: Mask, *, all_unused: bool = False) -> Table:
    """The rows ``keep``, less the categories that only the other rows have.

    A category that no row has is part of a column's type, and stays unless ``all_unused``.
    """
    kept = take_rows(table, np.flatnonzero(keep))
    if is_pandas(table):
        return _clean_pandas(kept, None if all_unused else table)
    if known.is_pyarrow_table(table):
        return type(table).from_arrays(
            list(map(_clean_arrow, kept.columns)), schema=kept.schema
        )
    if known.is_pyarrow_chunked_array(table):
        return _clean_arrow(kept)
    if known.is_polars_series(table):
        return _clean_polars(kept, table)
    if known.is_polars_dataframe(table):
        polars = nw.get_native_namespace(table)
        kinds = polars.Enum, polars.Categorical
        names = [name for name, dtype in table.schema.items() if isinstance(dtype, kinds)]
        if names:
            return kept.with_columns(_clean_polars(kept[at], table[at]) for at in names)
    return kept


def categories_of(table: Table) -> dict[Hashable, pd.Index]:
    """The categories of each categorical column of a pandas frame."""
    dtypes = table.dtypes.items() if isinstance(table, pd.DataFrame) else ()
    kind = pd.CategoricalDtype
    return {name: dtype.categories for name, dtype in dtypes if isinstance(dtype, kind)}


def changed_categories(before: Table, after: Table) -> dict[Hashable, NDArray]:
    """The categories of each column that has lost some, as arrays that skops can save."""
    old, new = categories_of(before), categories_of(after)
    return {name: own.to_numpy() for name, own in new.items() if len(own) < len(old[name])}


def with_categories(table: Table, categories: dict[Hashable, NDArray]) -> Table:
    """A frame with these categories, in which any other is missing.

    A model may go by the categories' numbers, which change when some are dropped.
    """
    if shared := categories.keys() & categories_of(table).keys() if categories else None:
        table = table.copy(deep=False)
        for name in shared:
            table[name] = table[name].cat.set_categories(categories[name])
    return table


def _clean_pandas(kept: Table, before: Table) -> Table:
    kept.index = _clean_index(kept.index, None if before is None else before.index)
    if isinstance(kept, pd.Series):
        if not _lists_its_values(kept.dtype):
            return kept
        return pd.Series(_drop_categories(kept.array, before), kept.index, name=kept.name)
    for at, dtype in enumerate(kept.dtypes):
        if _lists_its_values(dtype):
            own = None if before is None else before.iloc[:, at]
            kept.isetitem(at, _drop_categories(kept.iloc[:, at].array, own))
    return kept


def _lists_its_values(dtype: Any) -> bool:
    is_dictionary = hasattr(getattr(dtype, "pyarrow_dtype", None), "index_type")
    return is_dictionary or isinstance(dtype, pd.CategoricalDtype)


def _clean_index(index: pd.Index, before: pd.Index | None) -> pd.Index:
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([_clean_index(level, None) for level in index.levels])
    if _lists_its_values(index.dtype):
        return pd.Index(_drop_categories(index.array, before), name=index.name)
    return index


def _drop_categories(kept: Table, before: Table) -> Table:
    if not isinstance(kept, pd.Categorical):
        return type(kept)(_clean_arrow(kept.__arrow_array__()))
    # The last entry is for missing values, whose code is -1.
    unused = np.full(len(kept.categories) + 1, before is None)
    if before is not None:
        unused[before.array.codes] = True
    unused[kept.codes] = False
    return kept.set_categories(kept.categories[~unused[:-1]])


def _clean_arrow(column: Table) -> Table:
    if not hasattr(column.type, "index_type"):
        return column
    return column.cast(column.type.value_type).dictionary_encode().cast(column.type)


def _clean_polars(kept: Table, before: Table) -> Table:
    polars = nw.get_native_namespace(kept)
    if kept.dtype == polars.Enum:
        gone = set(before.unique()) - set(kept.unique())
        kept = kept.cast(polars.String).cast(
            polars.Enum([each for each in kept.dtype.categories if each not in gone])
        )
    elif kept.dtype == polars.Categorical:
        kept = kept.cast(polars.String).cast(kept.dtype)
    return kept
