"""The forget and retain samples, as features for ranking and for certifying."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from .._meta import is_stateless
from .._typing import Estimator, Positions, Table
from . import tables
from .aligned import check_per_row
from .dask.collection import is_dask
from .dask.partitions import Partitioned
from .dask.rows import as_rows
from .embedding import embed_all, embed_held_out
from .fingerprint import Fingerprint
from .flagged import FlaggedTable
from .groups import Grouping
from .matrices import as_array, as_matrix
from .rows import Rows


@dataclass(frozen=True)
class Split:
    """Positions in each sample of the rows that features may be fitted on."""

    forget: Positions
    retain: Positions


class Samples:
    """Two samples that are numeric as given.

    Attributes
    ----------
    y : labels of the forget rows and then of the retain rows, or None.
    columns : the labels of the input's columns, if it was a frame.
    """

    #: Whether features are fitted to the rows, so that a certificate must hold some out.
    learns_features = False
    #: "classification" or "regression", if a pipeline knows what the labels are for.
    task: str | None = None
    forget_groups: Grouping
    retain_groups: Grouping

    def __init__(
        self, forget: Rows, retain: Rows, y: Table, columns: list[Hashable] | None
    ) -> None:
        self.n_forget, self.n_retain = len(forget), len(retain)
        self.y = y
        self.columns = self.feature_names = columns
        self.n_features_in: int | None = forget.n_features
        self._features = forget, retain
        self._fingerprint = Fingerprint.defer(forget, forget.dtype)
        retain.expect_mean()

    @property
    def features(self) -> tuple[Rows, Rows]:
        """The forget and retain rows, in features that may have seen them all."""
        return self._features

    def grouped(self, forget: Table, retain: Table, names: tuple[str, str]) -> Self:
        """Name the populations, from checked labels for each sample's rows, or None."""
        self.forget_groups = Grouping.of(forget, names[0], self.n_forget)
        self.retain_groups = Grouping.of(retain, names[1], self.n_retain)
        return self

    def held_out_features(self, training: Split) -> tuple[Rows, Rows]:
        """The forget and retain rows, in features that saw only ``training``."""
        return self.features

    def check_finite(self, *, forget: bool) -> None:
        """Refuse NaN and infinity in the retain rows, and in the ``forget`` rows too."""
        for rows in self._features[not forget :]:
            rows.check_finite(rows.mean)

    def fingerprint(self) -> Fingerprint:
        """What recognises the forget rows."""
        return self._fingerprint.result


class EmbeddedSamples(Samples):
    """Two samples in one ``table``, forget rows first, that need an embedder."""

    def __init__(
        self,
        table: Table,
        n_forget: int,
        y: Table,
        embedder: Estimator,
        params: dict[str, Any],
    ) -> None:
        self.n_forget, self.n_retain = n_forget, tables.count_rows(table) - n_forget
        self.y = y
        self.columns, self.feature_names = tables.column_names(table), None
        self.n_features_in = _width(table)
        self.learns_features = not is_stateless(embedder)
        self._table, self._embedder, self._params = table, embedder, params
        # Without labels, a supervised embedder learns to tell the samples apart.
        is_forget = np.arange(tables.count_rows(table)) < n_forget
        self._target = is_forget.astype(int) if y is None else y

    @cached_property
    def features(self) -> tuple[Rows, Rows]:
        return self._divide(
            embed_all(self._embedder, self._table, self._target, self._params)
        )

    def held_out_features(self, training: Split) -> tuple[Rows, Rows]:
        if not self.learns_features:
            return self.features
        seen = np.concatenate([training.forget, self.n_forget + training.retain])
        return self._divide(
            embed_held_out(self._embedder, self._table, self._target, self._params, seen)
        )

    def check_finite(self, *, forget: bool) -> None:
        """The embedder's output is checked as soon as there is any."""

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(tables.take_rows(self._table, np.arange(self.n_forget)))

    def _divide(self, embedded: Table) -> tuple[Rows, Rows]:
        name = "the embedder's output"
        check_per_row(embedded, name, self._table, "its input")
        rows = Rows(as_matrix(embedded, name), name)
        rows.check_finite(rows.mean)
        forget, retain = np.split(np.arange(len(rows)), [self.n_forget])
        return rows.subset(forget), rows.subset(retain)


def samples_from_pair(
    forget: Table,
    retain: Table,
    y_forget: Table,
    y_retain: Table,
    embedder: Estimator,
    forget_groups: Table = None,
    retain_groups: Table = None,
) -> Samples:
    """Check the arguments of ``fit``."""
    forget = tables.as_filled_table(forget, "forget", lazy=embedder is None)
    if retain is not None:
        retain = tables.as_filled_table(retain, "retain", lazy=embedder is None)
    if retain is None or (_is_flat(retain) and not _is_flat(forget)):
        raise ValueError(
            "fit takes two samples, (forget, retain), but retain is "
            f"{'None' if retain is None else 'one-dimensional'}: this looks like "
            "(X, y) from a stock Pipeline, which cannot drop rows. Use\n"
            "    model = make_unlearning_pipeline(..., DistributionalUnlearner(), ...)\n"
            "    model.fit(X, y, forget_mask=mask)"
        )
    columns, lazy = tables.column_names(forget), is_dask(forget) or is_dask(retain)
    retain = tables.match_columns(retain, "retain", columns, "forget")
    forget, forget_groups = _with_groups(forget, "forget", forget_groups)
    retain, retain_groups = _with_groups(retain, "retain", retain_groups)
    groups = forget_groups, retain_groups, ("forget_groups", "retain_groups")
    y = None if lazy else _join_labels(y_forget, y_retain, forget, retain)
    if embedder is not None:
        _check_widths(_width(forget), _width(retain))
        table = tables.stack_tables(forget, retain)
        return EmbeddedSamples(table, tables.count_rows(forget), y, embedder, {}).grouped(
            *groups
        )

    rows = [as_rows(forget, "forget"), as_rows(retain, "retain")]
    _check_widths(rows[0].n_features, rows[1].n_features)
    # One layout and one precision, so that equal rows get equal scores in both sets.
    if rows[0].is_sparse != rows[1].is_sparse and not lazy:
        rows = [as_rows(sparse.csr_array(each._matrix), each.name) for each in rows]
    are_single = all(each.is_single for each in rows)
    dtype = min(each.dtype for each in rows) if are_single else np.float64
    return Samples(rows[0].astype(dtype), rows[1].astype(dtype), y, columns).grouped(
        *groups
    )


def _is_flat(table: Table) -> bool:
    """Whether it is a single column whose cells are not vectors."""
    if len(getattr(table, "shape", ())) > 1:
        return False
    if is_dask(table):
        return is_numeric_dtype(table.dtype)
    return as_array(tables.take_rows(table, np.zeros(1, dtype=np.intp))).ndim == 1


def _with_groups(table: Table, name: str, groups: Table) -> tuple[Table, Table]:
    """One sample and its checked groups, which are fetched if the sample is lazy."""
    if is_dask(table):
        table = Partitioned(table, name, **{f"{name}_groups": groups})
        (groups,) = table.beside.values()
    if groups is not None:
        groups = check_per_row(groups, f"{name}_groups", table, name, same_index=True)
    return table, groups


def samples_from_table(
    table: FlaggedTable, embedder: Estimator, params: dict[str, Any]
) -> Samples:
    """Divide a table by its flags. ``params`` are for the embedder's fit."""
    X, y = table.features, table.y
    forget, retain = table.forget_positions, np.flatnonzero(~table.flagged)
    if y is not None or embedder is not None:
        order = np.concatenate([forget, retain])
        y = tables.take_rows(y, order)
    if embedder is None:
        rows = as_rows(table.matrix, "X")
        samples = Samples(rows.subset(forget), rows.subset(retain), y, table.columns)
    else:
        params = tables.take_per_row(params, len(order), order)
        samples = EmbeddedSamples(
            tables.take_rows(X, order), len(forget), y, embedder, params
        )
    samples.task = table.task
    groups = tables.take_rows(table.groups, forget), tables.take_rows(table.groups, retain)
    return samples.grouped(*groups, (table.groups_name,) * 2)


def _join_labels(y_forget: Table, y_retain: Table, forget: Table, retain: Table) -> Table:
    if y_forget is None and y_retain is None:
        return None
    if y_forget is None or y_retain is None:
        raise ValueError("y_forget and y_retain must be given together.")
    return tables.stack_tables(
        check_per_row(y_forget, "y_forget", forget, "forget"),
        check_per_row(y_retain, "y_retain", retain, "retain"),
    )


def _width(table: Table) -> int | None:
    return table.shape[1] if len(getattr(table, "shape", ())) == 2 else None


def _check_widths(forget: int | None, retain: int | None) -> None:
    if forget != retain and None not in (forget, retain):
        raise ValueError(
            "forget and retain must have the same number of features; forget has "
            f"{forget} and retain has {retain}."
        )
