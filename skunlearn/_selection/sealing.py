"""Recording which rows stay, so that a selection's certificate can be verified."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._data.contents import add_contents, content_of, feature_keys, id_keys
from .._data.flagged import FlaggedTable
from .._data.hashing import Keys, join_keys
from .._data.passes import Block
from .._data.probes import ALL_COLUMNS, Probes
from .._data.samples import EmbeddedSamples, Samples
from .._typing import Mask
from ..certificates import Seal

# Hashing every cell of a larger table of numbers would cost as much as the selection.
MAX_HASHED_VALUES = 2**20


class Sealer:
    """Make it before the rows are read, so that its work can join those passes."""

    def __init__(self, table: FlaggedTable, samples: Samples, probes: Probes) -> None:
        self._table, self._probes = table, replace(probes, rounds_rows=True)
        self._deferred = None
        is_embedded, is_lazy = isinstance(samples, EmbeddedSamples), table.is_lazy
        if is_embedded or not (is_lazy or table.matrix.size > MAX_HASHED_VALUES):
            self._probes = replace(probes, positions=(ALL_COLUMNS,), rounds_rows=False)
        else:
            forget, retain = samples.features
            self._deferred = (
                forget.defer(partial(_block_keys, self._probes), np.concatenate),
                retain.defer(partial(_block_content, self._probes), add_contents),
            )

    def seal(self, keep: Mask) -> Seal:
        table = self._table
        if self._deferred is None:
            keys = feature_keys(table.features, self._probes) or []
            content = content_of(*(each[keep] for each in keys))
        else:
            forget, retain = self._deferred
            kept = forget.result.compress(keep[table.forget_positions])
            content = add_contents([int(kept.sum()), retain.result])
        contents = {"X": content}
        if table.ids is not None:
            contents["ids"] = content_of(id_keys(table.ids[keep]))
        return Seal.of(contents, self._probes)


def _block_keys(probes: Probes, block: Block) -> Keys:
    sources = probes.sources(block.values)
    return join_keys(sources[at](slice(None)) for at in probes.positions)


def _block_content(probes: Probes, block: Block) -> int:
    return int(_block_keys(probes, block).sum())
