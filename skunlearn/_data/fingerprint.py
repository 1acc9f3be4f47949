"""Knowing the same rows again, value by value and in order, without keeping them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Table
from .dask.rows import as_rows
from .hashing import Digest, digest_order, digest_rows
from .passes import Block, Deferred
from .rows import Rows


@dataclass(frozen=True)
class Fingerprint:
    digest: Digest
    #: The number of features and the precision that they were read in, if numeric.
    layout: tuple[int, str] | None = None

    @classmethod
    def of(cls, table: Table) -> "Fingerprint":
        """The fingerprint of rows of any type, as an embedder takes them."""
        return cls(digest_rows(table).sealed())

    @classmethod
    def defer(
        cls, rows: Rows, dtype: Any, hopeful: bool = False
    ) -> "Deferred[Fingerprint]":
        """Have the next pass take the fingerprint of numeric rows, in this precision."""
        layout = rows.n_features, np.dtype(dtype).name
        job = partial(_digest_block, dtype, hopeful)
        return rows.defer(job, lambda parts: cls(sum(parts, Digest()).sealed(), layout))

    def matches(self, table: Table, name: str) -> bool:
        if self.layout is None:
            return self.of(table) == self
        rows, dtype = as_rows(table, name), self.layout[1]
        rows = rows if rows.dtype == dtype else rows.astype(np.float64)
        return any(self.defer(rows, dtype, quick).result == self for quick in (True, False))


def _digest_block(dtype: Any, hopeful: bool, block: Block) -> Digest:
    values = block.values
    if values.dtype != dtype:
        values = values.toarray() if sparse.issparse(values) else values
        # A value that the cast changes cannot be one that was fitted.
        values = np.where(values.astype(dtype) == values, values, np.nan).astype(dtype)
    return digest_order(values, block.spare(), hopeful=hopeful)
