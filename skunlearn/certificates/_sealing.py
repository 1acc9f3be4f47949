"""Recording which rows of a table stay, so that a certificate can be verified."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._data.contents import add_contents, content_of, feature_keys, id_keys
from .._data.flagged import FlaggedTable
from .._data.hashing import Keys, join_keys
from .._data.passes import Block, Deferred
from .._data.probes import ALL_COLUMNS, Probes
from .._data.rows import Rows
from .._typing import Mask
from ._seal import Seal

# Hashing every cell of a larger table of numbers would cost as much as the selection.
MAX_HASHED_VALUES = 2**20


class Sealer:
    """Make it before the rows are read, so that its work can join those passes.

    ``rows`` are those that may go, and then any others. An embedded table gives none.
    """

    def __init__(self, table: FlaggedTable, probes: Probes, rows: tuple[Rows, ...]) -> None:
        self._table, self._probes = table, replace(probes, rounds_rows=True)
        self._keys: Deferred[Keys] | None = None
        if rows and (table.is_lazy or table.matrix.size > MAX_HASHED_VALUES):
            self._keys = rows[0].defer(partial(_block_keys, self._probes), np.concatenate)
            job = partial(_block_content, self._probes)
            self._others = [each.defer(job, add_contents) for each in rows[1:]]
        else:
            self._probes = replace(probes, positions=(ALL_COLUMNS,), rounds_rows=False)

    def seal(self, keep: Mask, may_go: Any = slice(None)) -> Seal:
        """``may_go`` has the positions in the table of the first of ``rows``."""
        table = self._table
        if self._keys is None:
            keys = feature_keys(table.features, self._probes) or []
            contents = {"X": content_of(*(each[keep] for each in keys))}
        else:
            own = int(self._keys.result.dot(keep[may_go]))
            contents = {"X": add_contents([own, *(each.result for each in self._others)])}
        if table.ids is not None:
            contents["ids"] = content_of(id_keys(table.ids[keep]))
        return Seal.of(contents, self._probes)


def _block_keys(probes: Probes, block: Block) -> Keys:
    sources = probes.sources(block.values)
    return join_keys(sources[at](slice(None)) for at in probes.positions)


def _block_content(probes: Probes, block: Block) -> int:
    return int(_block_keys(probes, block).sum())
