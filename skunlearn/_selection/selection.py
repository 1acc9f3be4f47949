"""The rows chosen for deletion from one table."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data.dask.partitions import Partitioned
from .._data.identity import RowOrder
from .._data.matrices import check_aligned
from .._data.tables import as_table, column_names, drop_column, is_pandas, take_rows
from .._typing import Mask, Positions, Table
from ..certificates import SelectionCertificate


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """Which rows of a table to delete, and what that guarantees.

    Returned by :meth:`DistributionalUnlearner.select`. It holds no row.

    Attributes
    ----------
    keep_mask : ndarray of bool, shape (n_rows,)
        True for each row of the table that stays.
    removed_ids : ndarray of shape (n_removed,)
        The ``ids`` of the rows to delete, in the table's order. Without ``ids`` they
        are the labels of a pandas index, or else the positions.
    certificate : SelectionCertificate
        The guarantee, bound to ``removed_ids`` by a digest.
    """

    keep_mask: Mask
    removed_ids: NDArray
    certificate: SelectionCertificate
    _row_order: RowOrder = field(repr=False)

    def __post_init__(self) -> None:
        self.keep_mask.flags.writeable = self.removed_ids.flags.writeable = False

    def __reduce__(self) -> tuple:
        # Through __init__, since arrays come out of a pickle writeable.
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        return (
            f"Selection(remove {len(self.removed_ids):,} of {len(self.keep_mask):,} "
            f"rows; {self.certificate.n_forget:,} are flagged)"
        )

    @property
    def removed_indices(self) -> Positions:
        """The ascending positions in the table of the rows to delete."""
        return np.flatnonzero(~self.keep_mask)

    def apply(self, table: Table) -> Table:
        """The rows of ``table`` that stay, in its own container and order.

        Parameters
        ----------
        table : list, array, sparse matrix, series, frame or Dask collection
            The table that was selected from, or another with the same rows in the
            same order, such as its labels. Another length, another pandas index or
            the same values in another order are refused. A Dask collection gives a lazy
            one, and is checked by its length and index alone.
        """
        table = as_table(table, "table", lazy=True)
        self._row_order.check(table, "table")
        if isinstance(table, Partitioned):
            return table.filter(self.keep_mask)
        return take_rows(table, np.flatnonzero(self.keep_mask))


def separate_ids(X: Table, ids: Table) -> tuple[Table, Table | None]:
    """The features of ``X`` and its rows' ids; None stands for their positions."""
    if ids is None:
        return X, X.index if is_pandas(X) or isinstance(X, Partitioned) else None
    names = column_names(X) or []
    if isinstance(ids, str):
        if ids not in names:
            raise ValueError(f"ids={ids!r} is not the name of a column of X.")
        return drop_column(X, ids), X[ids]
    checked = check_aligned(ids, "ids", X, "X")
    if len(getattr(checked, "shape", [0])) != 1:
        raise ValueError(f"ids must be one-dimensional; got shape {checked.shape}.")
    name = getattr(ids, "name", None)
    if name in names and (isinstance(X, Partitioned) or np.array_equal(X[name], checked)):
        X = drop_column(X, name)
    return X, pd.Index(checked) if isinstance(checked, list) else checked


def pick_ids(ids: Table | None, positions: Positions) -> NDArray:
    if ids is None:
        return positions
    if isinstance(ids, Partitioned):
        return ids.values(positions)
    return np.array(
        ids[positions] if isinstance(ids, pd.Index) else take_rows(ids, positions)
    )


def shared_ids(ids: Table | None, selection: Selection) -> NDArray:
    """The removed ids that also belong to a row that stays, as far as is known here."""
    removed = pd.Index(selection.removed_ids, tupleize_cols=False)
    if isinstance(ids, Partitioned):
        # Only the removed ids were fetched. An index that restarts repeats among them.
        return removed[removed.duplicated()].unique().to_numpy()
    if ids is None or (index := pd.Index(ids)).is_unique:
        return np.empty(0)
    return removed.intersection(index[selection.keep_mask]).to_numpy()
