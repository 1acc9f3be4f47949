"""One table with the flags of the domain to forget, and all else that is known by row."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._typing import Mask, Positions, Table
from .aligned import (
    check_ids,
    check_mask,
    check_per_row,
    check_weights,
    index_labels,
    is_unique,
)
from .dask.collection import is_dask
from .dask.partitions import Partitioned
from .hashing import Digest, digest_rows
from .identity import RowIdentity
from .matrices import as_grid, as_matrix
from .probes import Probes
from .survey import take_survey
from .tables import (
    as_filled_table,
    column_named,
    column_names,
    index_of,
    series_name,
    take_columns,
)

ForgetRule: TypeAlias = str | Callable[[Table], Table] | None


class FoundMask(np.ndarray):
    """A boolean array that remembers that it was fitted to the rows, as do its parts."""

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False) -> Any:
        # What is worked out from it is a plain array or number, unless it is a mask too.
        array = np.asarray(array)
        is_mask = array.dtype == bool and array.ndim == 1
        return array.view(FoundMask) if is_mask else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class FlaggedTable:
    """The checked arguments of ``select``, or of a pipeline's ``fit``.

    Attributes
    ----------
    features : X without its id column.
    ids : the ids that were given, or None.
    units : the number of each row's id, or None if no id repeats.
    weights : the rows' weights, or None if they are all equal.
    """

    #: A pipeline sets these, as ``Samples`` describes. ``residuals`` takes the table too.
    penalty: float | None = None
    residuals: Any = None

    def __init__(
        self,
        X: Table,
        y: Table,
        forget_mask: Table,
        groups: Table = None,
        ids: Table = None,
        weights: Table = None,
        *,
        task: str | None = None,
        in_pipeline: bool = False,
        mask_name: str = "forget_mask",
    ) -> None:
        self.X, self.task = X, task
        self.flags_were_found = isinstance(forget_mask, FoundMask)
        self.groups_name = groups_name = "populations" if in_pipeline else "groups"
        self._names = {"labels": series_name(y), "flags": series_name(forget_mask)}
        features, ids, self._names["ids"] = _separate_ids(X, ids)
        X = X if in_pipeline else features  # A pipeline's steps choose their own columns.
        self.columns = column_names(X)
        if is_dask(X):
            beside = {"ids": ids, "groups": groups, "sample_weight": weights}
            X = Partitioned(X, "X", **{mask_name: forget_mask}, **beside)
            forget_mask, ids, groups, weights = X.beside.values()
            y = None  # Nothing that reads partitions uses labels.
        self.features, self.flagged = X, check_mask(forget_mask, mask_name, X)
        if self.flagged.all() or not self.flagged.any():
            raise ValueError(
                f"{mask_name} flags {'every' if self.flagged.any() else 'no'} row "
                f"(n_samples={len(self.flagged)}); it must flag some rows and leave others."
            )
        self.forget_positions = np.flatnonzero(self.flagged)
        self.y = y if y is None else check_per_row(y, "y", X, "X")
        if groups is not None:
            groups = check_per_row(groups, groups_name, X, "X", same_index=True)
        self.groups = groups
        self.ids: Any = None
        self.units: Positions | None = None
        if ids is not None:
            self.ids = check_ids(ids, X)
            self.units = None if is_unique(self.ids) else self.ids.factorize()[0]
        weights = check_weights(weights, X)
        self.weights = None if weights is None or not np.ptp(weights) else weights
        # Features in an array may still have come from a frame, as their flags show.
        indexes = map(index_of, (X, forget_mask, ids, y))
        self._index: Any = next((index for index in indexes if index is not None), None)

    @property
    def is_lazy(self) -> bool:
        return isinstance(self.features, Partitioned)

    @cached_property
    def matrix(self) -> Table:
        """The features as numbers, unless they are in partitions."""
        return self.features if self.is_lazy else as_matrix(self.features, "X")

    def ids_of(self, removed: Positions) -> NDArray | None:
        """The ids of these rows, or None if deleting by them would delete others too."""
        if self.ids is None:
            return index_labels(self.features, removed)
        if self.units is not None:
            shares_an_id = np.isin(self.units, self.units[removed])
            if shares_an_id.sum() > len(removed):
                return None
        return np.array(self.ids[removed])

    def probed(self, is_numeric: bool) -> tuple[Probes, Table]:
        """A few columns that tell the rows apart, and the grid that they are columns of."""
        if isinstance(self.features, Partitioned):
            return self.features.probes, self.features
        grid = self.matrix if is_numeric else as_grid(self.features)
        return Probes.choose(self.features, grid, len(self.flagged)), grid

    def survey(self, probes: Probes, grid: Table, keep: Mask) -> dict[Any, Digest]:
        """The digests of all that may show the rows' order; see ``take_survey``."""
        columns = {"ids": self.ids, "index": self._index}
        columns |= {"labels": self.y, "flags": self.flagged}
        if isinstance(grid, Partitioned):
            return (
                take_survey(len(keep), columns, {}, is_whole=True).digests
                | grid.probe_digests()
            )
        sources = probes.sources(grid)
        return take_survey(len(keep), columns, sources, keep=keep, is_whole=True).digests

    def identity(
        self, probes: Probes, digests: dict[Any, Digest], has_removed_ids: bool
    ) -> RowIdentity:
        """What a selection keeps in order to know this table again."""
        n_rows, index = len(self.flagged), self._index
        is_default = index is None or index.equals(pd.RangeIndex(n_rows))
        names_rows = not is_default and is_unique(index)
        finds_rows = self.ids is not None and has_removed_ids
        sealed = {key: digest.sealed() for key, digest in digests.items() if key != "kept"}
        return RowIdentity(n_rows, probes, sealed, self._names, names_rows, finds_rows)


def _separate_ids(X: Table, ids: Table) -> tuple[Table, Table, Hashable]:
    """X without its id column, the ids, and the name of a column that holds them."""
    names, name = column_names(X) or [], ids if isinstance(ids, str) else series_name(ids)
    if isinstance(ids, str):
        ids = column_named(ids, X)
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


def is_whole_classes(labels: NDArray, flagged: Mask) -> bool:
    """Whether the flagged rows share no label with the others."""
    return set(labels[flagged].tolist()).isdisjoint(labels[~flagged].tolist())
