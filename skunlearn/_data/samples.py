"""The forget and retain samples, as features for ranking and for certifying."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._meta import is_stateless
from .._typing import Estimator, Positions, Table
from .dask.partitions import Partitioned
from .dask.rows import as_rows
from .embedding import embed_all, embed_held_out
from .flagged import FlaggedTable
from .groups import Grouping
from .identity import RowsFingerprint, TableFingerprint
from .matrices import as_matrix, check_aligned, check_not_empty, check_per_row
from .rows import Rows
from .tables import (
    column_names,
    count_dimensions,
    count_rows,
    in_memory,
    match_columns,
    stack_tables,
    take_per_row,
    take_rows,
)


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
        self._fingerprint = RowsFingerprint.defer(forget)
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

    def fingerprint(self) -> RowsFingerprint | TableFingerprint:
        """Of the forget rows. By now at the latest, all rows are checked to be finite."""
        retain = self._features[1]
        retain.check_finite(retain.mean)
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
        self.n_forget, self.n_retain = n_forget, count_rows(table) - n_forget
        self.y = y
        self.columns, self.feature_names = column_names(table), None
        self.n_features_in = _width(table)
        self.learns_features = not is_stateless(embedder)
        self._table, self._embedder, self._params = table, embedder, params
        # Without labels, a supervised embedder learns to tell the samples apart.
        is_forget = np.arange(count_rows(table)) < n_forget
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

    def fingerprint(self) -> TableFingerprint:
        return TableFingerprint.of(take_rows(self._table, np.arange(self.n_forget)))

    def _divide(self, embedded: Table) -> tuple[Rows, Rows]:
        name = "the embedder's output"
        check_per_row(embedded, name, self._table, "its input")
        rows = Rows(as_matrix(embedded, name), name)
        rows.check_finite(rows.mean)
        positions = np.arange(len(rows))
        return (
            rows.subset(positions[: self.n_forget]),
            rows.subset(positions[self.n_forget :]),
        )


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
    forget = check_not_empty(forget, "forget", lazy=embedder is None)
    if retain is not None:
        retain = check_not_empty(retain, "retain", lazy=embedder is None)
    if retain is None or count_dimensions(retain) == 1 < count_dimensions(forget):
        raise ValueError(
            "fit takes two samples, (forget, retain), but retain is "
            f"{'None' if retain is None else 'one-dimensional'}: this looks like "
            "(X, y) from a stock Pipeline, which cannot drop rows. Use\n"
            "    model = make_unlearning_pipeline(..., DistributionalUnlearner(), ...)\n"
            "    model.fit(X, y, forget_mask=mask)"
        )
    retain = match_columns(retain, "retain", column_names(forget), "forget")
    lazy = isinstance(forget, Partitioned) or isinstance(retain, Partitioned)
    y = None if lazy else _join_labels(y_forget, y_retain, forget, retain)
    groups = [
        labels
        if labels is None
        else in_memory(check_aligned(labels, f"{name}_groups", table, name))
        for labels, name, table in [
            (forget_groups, "forget", forget),
            (retain_groups, "retain", retain),
        ]
    ]
    names = "forget_groups", "retain_groups"
    if embedder is not None:
        _check_widths(_width(forget), _width(retain))
        table = stack_tables(forget, retain)
        return EmbeddedSamples(table, count_rows(forget), y, embedder, {}).grouped(
            groups[0], groups[1], names
        )

    rows = [as_rows(forget, "forget"), as_rows(retain, "retain")]
    _check_widths(rows[0].n_features, rows[1].n_features)
    # One layout and one precision, so that equal rows get equal scores in both sets.
    if rows[0].is_sparse != rows[1].is_sparse and not lazy:
        rows = [as_rows(sparse.csr_array(each._matrix), each.name) for each in rows]
    dtype = (
        min(each.dtype for each in rows)
        if all(each.is_single for each in rows)
        else np.float64
    )
    samples = Samples(rows[0].astype(dtype), rows[1].astype(dtype), y, column_names(forget))
    return samples.grouped(groups[0], groups[1], names)


def samples_from_table(
    table: FlaggedTable, embedder: Estimator, params: dict[str, Any]
) -> Samples:
    """Divide a table by its flags. ``params`` are for the embedder's fit."""
    X, y = table.features, table.y
    forget, retain = table.forget_positions, np.flatnonzero(~table.flagged)
    if y is not None or embedder is not None:
        order = np.concatenate([forget, retain])
        y = take_rows(y, order)
    if embedder is None:
        rows = as_rows(X, "X")
        samples = Samples(rows.subset(forget), rows.subset(retain), y, column_names(X))
    else:
        params = take_per_row(params, len(order), order)
        samples = EmbeddedSamples(take_rows(X, order), len(forget), y, embedder, params)
    samples.task = table.task
    groups = take_rows(table.groups, forget), take_rows(table.groups, retain)
    return samples.grouped(*groups, (table.groups_name,) * 2)


def _join_labels(y_forget: Table, y_retain: Table, forget: Table, retain: Table) -> Table:
    if y_forget is None and y_retain is None:
        return None
    if y_forget is None or y_retain is None:
        raise ValueError("y_forget and y_retain must be given together.")
    return stack_tables(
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
