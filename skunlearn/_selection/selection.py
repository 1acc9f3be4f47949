"""The rows chosen for deletion from one table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._checks import check_option
from .._data.dask.collection import is_dask
from .._data.dask.filtering import filter_lazily
from .._data.identity import RowIdentity, explaining_refusal
from .._data.leftovers import take_kept
from .._data.survey import Reader, survey_index
from .._data.tables import as_table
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
    certificate : SelectionCertificate
        The guarantee, bound by a digest to ``removed_ids``, or to ``removed_indices`` if
        the rows have no ids to delete by.
    """

    keep_mask: Mask
    _removed_ids: NDArray | None
    certificate: SelectionCertificate
    _identity: RowIdentity

    def __post_init__(self) -> None:
        self.keep_mask.flags.writeable = False
        if self._removed_ids is not None:
            self._removed_ids.flags.writeable = False

    def __reduce__(self) -> tuple:
        # Through __init__, since arrays come out of a pickle writeable.
        return type(self), tuple(vars(self).values())

    def __repr__(self) -> str:
        return (
            f"Selection(remove {self.certificate.n_removed:,} of {len(self.keep_mask):,} "
            f"rows; {self.certificate.n_forget:,} are flagged)"
        )

    @property
    def removed_ids(self) -> NDArray:
        """The id of each row to delete, in the table's order.

        Without ``ids`` they are the labels of a pandas index, or else the positions.
        Where deleting by them would delete other rows too, this raises a ValueError.
        """
        if self._removed_ids is None:
            cause = "the index repeats, and no ids= were given"
            if "ids" in self._identity.digests:
                cause = "some of the removed ids also have rows that stay"
            raise ValueError(
                f"Deleting by id would delete too much, because {cause}. Delete with "
                "keep_mask or apply, or select with ids that name the rows."
            )
        return self._removed_ids

    @property
    def removed_indices(self) -> Positions:
        """The ascending positions in the table of the rows to delete."""
        return np.flatnonzero(~self.keep_mask)

    def apply(self, table: Table, *, by: str = "auto") -> Table:
        """The rows of ``table`` that stay, in its own container and order.

        Parameters
        ----------
        table : list, array, sparse matrix, series, frame or Dask collection
            The table that was selected from, or another with the same rows. A Dask
            collection gives a lazy one. Categories and index levels that only the
            deleted rows had go with them.
        by : {"auto", "position"}, default="auto"
            "auto" finds the rows by id, in any order, if the selection has ``ids`` and
            the table has their column. Otherwise the table must show that it is in the
            same order, by a unique index or by its features. A single column, such as
            the labels, is taken unless something speaks against it. With "position"
            you vouch for the order, and only the length is checked.

        Returns
        -------
        kept : the same type as ``table``
        """
        table = as_table(table, "table", lazy=True)
        by_position = check_option(by, "by", ["auto", "position"]) == "position"

        def choose(read: Reader) -> Mask:
            with explaining_refusal("table", 'apply(table, by="position")'):
                if not by_position:
                    return self._keep_mask_for(table, read)
                self._identity.check_length(read(survey_index).n_rows)
            return self.keep_mask

        if is_dask(table):
            return filter_lazily(table, choose)
        return take_kept(table, choose(lambda survey: survey(table)))

    def _keep_mask_for(self, table: Table, read: Reader, labels: Table = None) -> Mask:
        """The rows that stay in a table that may list them in another order."""
        ids = self._identity.locate(table, read, labels)
        return self.keep_mask if ids is None else ~ids.isin(self.removed_ids)
