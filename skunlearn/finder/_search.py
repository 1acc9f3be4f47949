"""The passes over a table that hide some flags and score every row."""

from functools import partial

import numpy as np
import pandas as pd

from .._data.dask.rows import as_rows, gather
from .._data.embedding import Embedding
from .._data.flagged import FlaggedTable
from .._data.hashing import Keys, block_keys, row_keys
from .._data.passes import Block, Job
from .._typing import Estimator, Floats, Mask
from ..certificates._sealing import Sealer
from ._hiding import Hiding, n_flags_needed
from ._scores import Score, cross_fitted_score, default_score

# The score is learned from at most so many of the known rows, and of the others.
MAX_KNOWN_ROWS, MAX_OTHER_ROWS = 10_000, 20_000


class Search:
    """Nothing that is learned may treat a hidden row otherwise than an unflagged one."""

    def __init__(
        self, table: FlaggedTable, embedding: Embedding, rng: np.random.Generator
    ) -> None:
        self._table, self._embedding, self._rng = table, embedding, rng
        n_rows, flagged = len(table.flagged), table.forget_positions
        self._sample = np.sort(
            rng.choice(n_rows, min(n_rows, MAX_OTHER_ROWS), replace=False)
        )
        if embedding.is_needed_for(table.features):
            self._rows, self._all_keys = None, row_keys(table.features)
            self._keys, self._sample_keys = (
                self._all_keys[at] for at in (flagged, self._sample)
            )
        else:
            self._rows = as_rows(table.matrix, "X")
            # From Dask, one pass fetches both, unless the flagged rows are too many.
            is_few = len(flagged) <= 2 * MAX_KNOWN_ROWS
            parts = gather(
                [(self._rows, self._sample), (self._rows, flagged[: None if is_few else 0])]
            )
            own = parts[1] if is_few else self._rows.subset(flagged)
            self._keys, self._sample_keys = (each.map(_keys_of) for each in (own, parts[0]))
        rows = () if self._rows is None else (self._rows,)
        self.sealer = Sealer(table, table.probed(bool(rows))[0], rows)

    def hide(self, recall: float, delta: float) -> Hiding:
        """This also settles ``unit``, the name of what is hidden whole."""
        table, flagged = self._table, self._table.forget_positions
        n_distinct = len(pd.unique(self._keys))
        # With few distinct rows, flags that leave out some equal rows were given by row.
        left_out = np.isin(
            self._sample_keys[~table.flagged[self._sample]], self._keys
        ).any()
        is_discrete = left_out and n_distinct < max(
            n_flags_needed(recall, delta), len(flagged) / 2
        )
        if table.units is not None:
            self.unit, units = "ids", table.units[flagged]
        elif is_discrete or n_distinct == len(flagged):
            self.unit, units = "rows", flagged
        else:
            self.unit, units = "equal rows", self._keys
        self._takes_copies = table.units is None and not is_discrete
        return Hiding.draw(flagged, units, recall, delta, self._rng)

    def score(self, hiding: Hiding, classifier: Estimator) -> tuple[Floats, Mask]:
        """Every row's score, and the rows of the flagged units."""
        table, rows = self._table, self._rows
        if rows is None:
            is_known = np.isin(np.arange(len(table.flagged)), hiding.known)
            rows = self._embedding.embed(table.features, is_known.astype(int))[0]
        known = np.sort(self._rng.permutation(hiding.known)[:MAX_KNOWN_ROWS])
        others = np.setdiff1d(self._sample, hiding.known)
        known_rows, other_rows = (p.take() for p in gather([(rows, known), (rows, others)]))
        if classifier is None:
            score = default_score(known_rows, other_rows, self._rng)
        else:
            score = cross_fitted_score(classifier, known_rows, other_rows)
        parts = rows.reduce(Job(partial(_score_block, score, np.unique(self._keys)), list))
        scores, are_copies = map(np.concatenate, zip(*parts, strict=True))
        rows.check_finite(scores)
        if (units := table.units) is not None:
            means = np.bincount(units, scores) / np.bincount(units)
            return means[units], np.isin(units, units[table.flagged])
        if self._rows is None:
            are_copies = np.isin(self._all_keys, self._keys)
        return scores, table.flagged | (are_copies & self._takes_copies)


def _keys_of(block: Block) -> Keys:
    return block_keys(block.values, block.spare())


def _score_block(score: Score, flagged: Keys, block: Block) -> tuple[Floats, Mask]:
    keys = _keys_of(block)
    nearest = flagged[np.searchsorted(flagged[:-1], keys)]
    return score(block.values, keys), nearest == keys
