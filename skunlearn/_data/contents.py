"""What a set of rows holds, as sums of their keys that ignore order and container.

Stored certificates have digests of these sums, so changing one changes the stored format.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Table
from .dask import collection as lazy
from .hashing import Keys, join_keys, row_keys, with_own_type
from .matrices import as_array, as_grid
from .probes import Probes
from .tables import as_table, count_rows

# The texts that stand for one int64 each.
_INTEGER = r"0|-?[1-9][0-9]{0,17}"


def content_of(*columns: Keys) -> int:
    """The content of rows whose cells have these keys."""
    return int(join_keys(columns).sum())


def add_contents(contents: Iterable[int]) -> int:
    return sum(contents) % 2**64


def feature_keys(table: Table, probes: Probes) -> list[Keys] | None:
    """The keys of each probe in a table, or None if the table lacks any of them."""
    sources = probes.find(table, as_grid(table))
    if sources.keys() != set(probes.positions):
        return None
    return [sources[at](slice(None)) for at in probes.positions]


def id_keys(ids: Table) -> Keys:
    """A key for each id. The number 17 and the text "17" are one id."""
    values = with_own_type(as_array(ids))
    keys = row_keys(values)
    if values.dtype.kind in "OUT":
        texts = pd.Series(values, dtype=object).map(str)
        is_integer = texts.str.fullmatch(_INTEGER).to_numpy(bool)
        if is_integer.any():
            keys[is_integer] = row_keys(texts[is_integer].to_numpy().astype(np.int64))
    return keys


def read_contents(table: Table, name: str, probes: Probes | None) -> tuple[int, int | None]:
    """The number of rows and their content, in memory or in partitions.

    The rows are features if there are ``probes``, and otherwise ids.
    """
    read = partial(_read_part, name, probes)
    if not lazy.is_dask(table):
        return read(table)
    found = lazy.compute(*map(lazy.delayed(read), lazy.partitions(name, table)))
    counts, contents = zip(*found, strict=True)
    return sum(counts), None if None in contents else add_contents(contents)


def _read_part(name: str, probes: Probes | None, part: Any) -> tuple[int, int | None]:
    table = as_table(lazy.pieces(part)[0], name)
    if not (n_rows := count_rows(table)):
        return 0, 0
    keys = [id_keys(table)] if probes is None else feature_keys(table, probes)
    return n_rows, None if keys is None else content_of(*keys)
