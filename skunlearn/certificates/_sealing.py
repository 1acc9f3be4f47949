"""Recording which rows of a table stay, so that a certificate can be verified."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_integer_dtype

from .._data.contents import add_contents, content_of, feature_keys, id_keys
from .._data.flagged import FlaggedTable
from .._data.hashing import Digest, Keys, join_keys
from .._data.passes import Block, Deferred
from .._data.probes import ALL_COLUMNS, Probes
from .._data.rows import Rows
from .._data.tables import is_frame
from .._typing import Mask, Table
from ._seal import Seal

# Hashing every cell of a larger table of numbers would cost as much as the selection.
MAX_HASHED_VALUES = 2**20


class Sealer:
    """Make it before the rows are read, so that on Dask its work can join those passes.

    ``rows`` are those that may go, and then any others. An embedded table gives none.
    """

    def __init__(self, table: FlaggedTable, probes: Probes, rows: tuple[Rows, ...]) -> None:
        self._table, self._probes = table, probes
        self._keys: Deferred[list[Keys]] | None = None
        self._is_numeric = bool(rows)
        if not rows or (not table.is_lazy and table.matrix.size <= MAX_HASHED_VALUES):
            self._probes = replace(probes, positions=(ALL_COLUMNS,), rounds_rows=False)
        elif table.is_lazy:
            self._probes = probes = replace(probes, rounds_rows=True)
            self._keys = rows[0].defer(partial(_block_keys, probes), list)
            job = partial(_block_content, probes)
            self._others = [each.defer(job, add_contents) for each in rows[1:]]

    def seal(
        self, keep: Mask, may_go: Any = slice(None), surveyed: Digest | None = None
    ) -> Seal:
        """``may_go`` has the positions in the table of the first of ``rows``.

        ``surveyed`` has the content of the probes in the rows that stay, if it is known.
        """
        table = self._table
        if self._keys is not None:
            parts = self._keys.result
            masks = np.split(keep[may_go], np.cumsum(list(map(len, parts)))[:-1])
            own = [int(part.dot(mask)) for part, mask in zip(parts, masks, strict=True)]
            contents = {"X": add_contents([*own, *(each.result for each in self._others)])}
        elif surveyed is not None and self._probes.rounds_rows:
            contents = {"X": surveyed.content}
        else:
            keys = feature_keys(self._features(), self._probes) or []
            contents = {"X": content_of(*(each[keep] for each in keys))}
        if table.ids is not None:
            contents["ids"] = _id_content(table.ids, keep)
        return Seal.of(contents, self._probes)

    def _features(self) -> Table:
        """A frame's matrix is quicker to read, but may have rounded long integers."""
        table = self._table
        if not (self._is_numeric and is_frame(table.features)):
            return table.features
        is_exact = max(-float(table.matrix.min()), float(table.matrix.max())) < 2**53
        return table.matrix if is_exact else table.features


def _id_content(ids: pd.Index, keep: Mask) -> int:
    if not is_integer_dtype(ids.dtype):
        return content_of(id_keys(ids[keep]))
    # Many integers are quicker in pieces that stay in the processor's cache.
    values = np.asarray(ids)
    chunks = (slice(at, at + 2**16) for at in range(0, len(ids), 2**16))
    return add_contents(content_of(id_keys(values[at].compress(keep[at]))) for at in chunks)


def _block_keys(probes: Probes, block: Block) -> Keys:
    sources = probes.sources(block.values)
    return join_keys(sources[at](slice(None)) for at in probes.positions)


def _block_content(probes: Probes, block: Block) -> int:
    return int(_block_keys(probes, block).sum())
