"""One table with the flags of the domain to forget, and all else that is known by row."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._typing import Mask, Table
from .aligned import check_ids, check_mask, check_per_row
from .dask.collection import is_dask
from .dask.partitions import Partitioned
from .hashing import digest_rows
from .identity import RowIdentity
from .matrices import as_grid, as_matrix
from .probes import Probes
from .survey import take_survey
from .tables import as_filled_table, column_names, index_of, series_name, take_columns

ForgetRule: TypeAlias = str | Callable[[Table], Table] | None


class FlaggedTable:
    """The checked arguments of ``select``, or of a pipeline's ``fit``.

    Attributes
    ----------
    features : X without its id column.
    ids : the ids that were given, or None.
    row_names : the ids, or else the index of X, or None for the positions.
    """

    def __init__(
        self,
        X: Table,
        y: Table,
        forget_mask: Table,
        groups: Table = None,
        ids: Table = None,
        *,
        groups_name: str = "groups",
        task: str | None = None,
    ) -> None:
        self.X, self.groups_name, self.task = X, groups_name, task
        self._names = {"labels": series_name(y), "flags": series_name(forget_mask)}
        X, ids, self._names["ids"] = _separate_ids(X, ids)
        self.columns = column_names(X)
        if is_dask(X):
            groups_by_name = {groups_name: groups}
            X = Partitioned(X, "X", forget_mask=forget_mask, ids=ids, **groups_by_name)
            forget_mask, ids, groups = X.beside.values()
            y = None  # Nothing that reads partitions uses labels.
        self.features, self.flagged = X, check_mask(forget_mask, "forget_mask", X)
        if self.flagged.all() or not self.flagged.any():
            raise ValueError(
                f"forget_mask flags {'every' if self.flagged.any() else 'no'} row "
                f"(n_samples={len(self.flagged)}); it must flag some rows and leave others."
            )
        self.forget_positions = np.flatnonzero(self.flagged)
        self.y = y if y is None else check_per_row(y, "y", X, "X")
        if groups is not None:
            groups = check_per_row(groups, groups_name, X, "X", same_index=True)
        self.groups, self.ids = groups, ids if ids is None else check_ids(ids, X)
        self.row_names = index_of(X) if ids is None else self.ids
        # Features in an array may still have come from a frame, as their flags show.
        indexes = map(index_of, (X, forget_mask, ids, y))
        self._index: Any = next((index for index in indexes if index is not None), None)

    @cached_property
    def matrix(self) -> Table:
        """The features as numbers, unless they are in partitions."""
        is_lazy = isinstance(self.features, Partitioned)
        return self.features if is_lazy else as_matrix(self.features, "X")

    def shared_ids(self, keep_mask: Mask) -> NDArray:
        """The names of removed rows that also belong to a row that stays."""
        names = self.row_names
        if names is None or names.is_unique:
            return np.empty(0)
        return names[~keep_mask].intersection(names[keep_mask]).to_numpy()

    def identity(self, keep_mask: Mask, is_numeric: bool) -> RowIdentity:
        """What a selection keeps in order to know this table again."""
        n_rows, index = len(keep_mask), self._index
        columns = {"ids": self.ids, "index": index, "labels": self.y, "flags": self.flagged}
        if isinstance(self.features, Partitioned):
            probes = self.features.probes
            digests = (
                take_survey(n_rows, columns, {}).digests | self.features.probe_digests()
            )
        else:
            grid = self.matrix if is_numeric else as_grid(self.features)
            probes = Probes.choose(self.features, grid, n_rows)
            digests = take_survey(n_rows, columns, probes.sources(grid)).digests
        is_default = index is None or index.equals(pd.RangeIndex(n_rows))
        names_rows = not is_default and index.is_unique
        finds_rows = self.ids is not None and not len(self.shared_ids(keep_mask))
        sealed = {key: digest.sealed() for key, digest in digests.items()}
        return RowIdentity(n_rows, probes, sealed, self._names, names_rows, finds_rows)


def _separate_ids(X: Table, ids: Table) -> tuple[Table, Table, Hashable]:
    """X without its id column, the ids, and the name of a column that holds them."""
    names, name = column_names(X) or [], ids if isinstance(ids, str) else series_name(ids)
    if isinstance(ids, str):
        if ids not in names:
            raise ValueError(f"ids={ids!r} is not the name of a column of X.")
        ids = X[ids]
    elif name not in names or not (is_dask(X) or digest_rows(X[name]) == digest_rows(ids)):
        return X, ids, name
    features = take_columns(X, [each for each in names if each != name])
    return as_filled_table(features, "X without its ids", lazy=True), ids, name


def flag_rows(X: Table, forget_mask: Table, rule: ForgetRule) -> Table:
    """The mask if there is one, and else what the rule gives."""
    if forget_mask is not None:
        return forget_mask
    if callable(rule):
        return check_mask(rule(X), "forget(X)", X)
    if rule is None:
        raise ValueError(
            "No rows are flagged. Pass fit(X, y, forget_mask=...), or give the "
            "pipeline forget=, the name of a boolean column or a function of X."
        )
    if not isinstance(rule, str) or rule not in (column_names(X) or []):
        raise ValueError(
            "forget must be the name of a boolean column of X, or a function of X; got "
            f"{rule!r}. To forget a class, pass fit(X, y, forget_mask=y == label): "
            "scikit-learn's tools renumber labels, so the pipeline never reads them."
        )
    return check_mask(X[rule], f"The forget column {rule!r}", X)
