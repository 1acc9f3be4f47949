"""The sets of forget rows that go or stay together."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._typing import Floats, Mask, Positions


class Units:
    """``ids`` numbers each row's unit, or is None if every row is its own."""

    def __init__(self, ids: Positions | None, n_rows: int) -> None:
        self.of_row = np.arange(n_rows) if ids is None else pd.factorize(ids)[0]
        self.sizes = np.bincount(self.of_row)
        self._members = None
        if len(self.sizes) < n_rows:
            entries = np.ones(n_rows), (self.of_row, np.arange(n_rows))
            self._members = sparse.csr_array(entries)

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, per_row: Floats) -> Floats:
        """For each unit, the sum over its rows."""
        return per_row if self._members is None else self._members @ per_row

    def shared(self, per_row: Floats) -> Floats:
        """For each row, the mean over its unit."""
        if self._members is None:
            return per_row
        return (self.total(per_row) / self.sizes)[self.of_row]

    def rows(self, chosen: Mask) -> Mask:
        return chosen[self.of_row]

    def row_order(self, order: Positions) -> Positions:
        """All the rows, in this order of their units."""
        return np.argsort(np.argsort(order)[self.of_row], kind="stable")
