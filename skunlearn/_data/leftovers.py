"""Taking the rows that stay without what a container remembers of the others.

A categorical column lists its categories, and a MultiIndex its levels, whether or not any
row still has them. Those of deleted rows would live on in the result, and in a model.
"""

from collections.abc import Hashable
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from narwhals import dependencies as known
from numpy.typing import NDArray

from .._typing import Mask, Table
from .tables import is_pandas, library_of, take_rows


def take_kept(table: Table, keep: Mask, *, all_unused: bool = False) -> Table:
    """The rows ``keep``, less the categories that only the other rows have.

    A category that no row has is part of a column's type, and stays unless ``all_unused``.
    """
    kept = take_rows(table, np.flatnonzero(keep))
    if is_pandas(table):
        return _clean_pandas(kept, None if all_unused else table)
    if library_of(table, "frame") == "pyarrow":
        return type(table).from_arrays(
            list(map(_clean_arrow, kept.columns)), schema=kept.schema
        )
    if library_of(table, "series") == "pyarrow":
        return _clean_arrow(kept)
    if library_of(table, "series") == "polars":
        return _clean_polars(kept, table)
    if library_of(table, "frame") == "polars":
        polars = known.get_polars()
        kinds = polars.Enum, polars.Categorical
        named = zip(table.columns, table.dtypes, strict=True)
        names = [name for name, dtype in named if type(dtype) in kinds]
        if names:
            return kept.with_columns(_clean_polars(kept[at], table[at]) for at in names)
    return kept


def categories_of(table: Table) -> dict[Hashable, NDArray]:
    """The categories of each column of a frame that lists them, in their order."""
    if isinstance(table, pd.DataFrame):
        dtypes, kind = table.dtypes.items(), pd.CategoricalDtype
        return {
            k: each.categories.to_numpy() for k, each in dtypes if isinstance(each, kind)
        }
    if library_of(table, "frame") == "polars":
        dtypes, kind = table.schema.items(), known.get_polars().Enum
        return {
            k: each.categories.to_numpy() for k, each in dtypes if isinstance(each, kind)
        }
    names = table.column_names if library_of(table, "frame") == "pyarrow" else []
    return {
        name: table[name].combine_chunks().dictionary.to_numpy(zero_copy_only=False)
        for name in names
        if _is_dictionary(table[name].type)
    }


def changed_categories(before: Table, after: Table) -> dict[Hashable, NDArray]:
    """The categories of each column that has lost some."""
    old, new = categories_of(before), categories_of(after)
    return {name: own for name, own in new.items() if len(own) < len(old[name])}


def with_categories(table: Table, categories: dict[Hashable, NDArray]) -> Table:
    """A frame with these categories, in which any other is missing.

    A model may go by the categories' numbers, which change when some are dropped.
    """
    for name in categories and categories.keys() & categories_of(table).keys():
        column, own = table[name], categories[name]
        if is_pandas(table):
            table = table.copy(deep=False)
            table[name] = column.cat.set_categories(own)
        elif library_of(table, "frame") == "pyarrow":
            at = table.column_names.index(name)
            table = table.set_column(at, name, _encode_arrow(column, own.tolist()))
        else:
            table = table.with_columns(_encode_polars(column, own.tolist()))
    return table


def _clean_pandas(kept: Table, before: Table) -> Table:
    index = _clean_index(kept.index, None if before is None else before.index)
    if index is not kept.index:
        kept.index = index
    if isinstance(kept, pd.Series):
        if not _lists_its_values(kept.dtype):
            return kept
        return pd.Series(_drop_categories(kept.array, before), kept.index, name=kept.name)
    for at, dtype in enumerate(kept.dtypes.tolist()):
        if not isinstance(dtype, np.dtype) and _lists_its_values(dtype):
            own = None if before is None else before.iloc[:, at]
            kept.isetitem(at, _drop_categories(kept.iloc[:, at].array, own))
    return kept


def _lists_its_values(dtype: Any) -> bool:
    arrow_type = getattr(dtype, "pyarrow_dtype", None)
    return _is_dictionary(arrow_type) or isinstance(dtype, pd.CategoricalDtype)


def _is_dictionary(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "index_type")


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
    if not _is_dictionary(column.type):
        return column
    whole = column.combine_chunks()
    used = whole.indices.drop_null().unique().sort()
    return _encode_arrow(column, whole.dictionary.take(used).to_pylist())


def _encode_arrow(column: Table, values: list) -> Table:
    pyarrow, kind = known.get_pyarrow(), column.type
    categories = pyarrow.array(values, kind.value_type)
    codes = import_module("pyarrow.compute").index_in(
        column.cast(kind.value_type), categories
    )
    codes = codes.combine_chunks().cast(kind.index_type)
    encoded = pyarrow.DictionaryArray.from_arrays(codes, categories, ordered=kind.ordered)
    return pyarrow.chunked_array([encoded])


def _clean_polars(kept: Table, before: Table) -> Table:
    polars = known.get_polars()
    if kept.dtype == polars.Enum:
        gone = set(before.unique()) - set(kept.unique())
        return _encode_polars(kept, [k for k in kept.dtype.categories if k not in gone])
    if kept.dtype == polars.Categorical:
        return kept.cast(polars.String).cast(kept.dtype)
    return kept


def _encode_polars(column: Table, categories: list[str]) -> Table:
    polars = known.get_polars()
    return column.cast(polars.String).cast(polars.Enum(categories), strict=False)
