"""The forget and retain samples, as features for ranking and for certifying."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from .._typing import Floats, Mask, Positions, Table
from . import tables
from .aligned import check_per_row
from .dask.collection import is_dask
from .dask.partitions import Partitioned
from .dask.rows import as_rows
from .embedding import Embedding
from .fingerprint import Fingerprint
from .flagged import FlaggedTable
from .groups import Grouping
from .matrices import as_array
from .rows import Rows

#: Refits a model on the retain rows and on the forget rows of a mask. It gives each forget
#: row's target less its prediction, with a column for each output or sorted class.
Residuals: TypeAlias = Callable[[Mask], Floats]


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
    #: The L2 penalty of a pipeline's model, if that is linear in these very features.
    penalty: float | None = None
    #: The way to ask a pipeline's own model.
    residuals: Residuals | None = None
    #: For the forget rows and then the retain rows, the number of each one's unit and its
    #: weight. They are None if every row is a unit, and if the weights are all equal.
    units: Positions | None = None
    weights: Floats | None = None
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

    def held_out_features(self, training: tuple[Positions, Positions]) -> tuple[Rows, Rows]:
        """The forget and retain rows, in features that saw only ``training``."""
        return self.features

    def views(self) -> list[tuple[Table, Table]]:
        """The forget and retain rows as they were given, and then after any embedder."""
        return [self.features]

    def totals(self) -> tuple[Floats, Floats]:
        """The weight of each forget population, and of each retain population."""
        groupings = self.forget_groups, self.retain_groups
        forget, retain = map(Grouping.totals, groupings, self.split(self.weights))
        return forget, retain

    def split(self, per_row: Any) -> tuple[Any, Any]:
        """The forget rows' entries and the retain rows', or None for both."""
        if per_row is None:
            return None, None
        return per_row[: self.n_forget], per_row[self.n_forget :]

    def check_finite(self, *, forget: bool) -> None:
        """Refuse NaN and infinity in the retain rows, and in the ``forget`` rows too."""
        for rows in self._features[not forget :]:
            rows.check_finite(rows.mean)

    def fingerprint(self) -> Fingerprint:
        """What recognises the forget rows."""
        return self._fingerprint.result


class EmbeddedSamples(Samples):
    """Two samples in one ``table``, forget rows first, that need an embedder."""

    def __init__(self, table: Table, n_forget: int, y: Table, embedding: Embedding) -> None:
        self.n_forget, self.n_retain = n_forget, tables.count_rows(table) - n_forget
        self.y, self._table, self._embedding = y, table, embedding
        self.columns, self.feature_names = tables.column_names(table), None
        self.n_features_in = _width(table)
        self._positions = self.split(np.arange(tables.count_rows(table)))
        # Without labels, a supervised embedder learns to tell the samples apart.
        self._target = np.repeat([1, 0], [n_forget, self.n_retain]) if y is None else y
        rows, self.learns_features = embedding.embed(table, self._target)
        self._features = self._divide(rows)

    def held_out_features(self, training: tuple[Positions, Positions]) -> tuple[Rows, Rows]:
        if not self.learns_features:
            return self.features
        seen = np.concatenate([training[0], self.n_forget + training[1]])
        return self._divide(self._embedding.embed(self._table, self._target, seen)[0])

    def views(self) -> list[tuple[Table, Table]]:
        forget, retain = (tables.take_rows(self._table, at) for at in self._positions)
        return [(forget, retain), self.features]

    def check_finite(self, *, forget: bool) -> None:
        """The embedder's output was checked as soon as there was any."""

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(tables.take_rows(self._table, self._positions[0]))

    def _divide(self, rows: Rows) -> tuple[Rows, Rows]:
        return rows.subset(self._positions[0]), rows.subset(self._positions[1])


def samples_from_pair(
    forget: Table,
    retain: Table,
    y_forget: Table,
    y_retain: Table,
    embedding: Embedding,
    forget_groups: Table = None,
    retain_groups: Table = None,
) -> Samples:
    """Check the arguments of ``fit``."""
    forget = tables.as_filled_table(forget, "forget", lazy=embedding.embedder is None)
    if retain is not None:
        retain = tables.as_filled_table(retain, "retain", lazy=embedding.embedder is None)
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
    if not lazy and any(map(embedding.is_needed_for, (forget, retain))):
        _check_widths(_width(forget), _width(retain))
        table = tables.stack_tables(forget, retain)
        embedded = EmbeddedSamples(table, tables.count_rows(forget), y, embedding)
        return embedded.grouped(*groups)

    rows = [as_rows(forget, "forget"), as_rows(retain, "retain")]
    _check_widths(rows[0].n_features, rows[1].n_features)
    # One layout and one precision, so that equal rows get equal scores in both sets.
    if rows[0].is_sparse != rows[1].is_sparse and not lazy:
        rows = [as_rows(sparse.csr_array(each._matrix), each.name) for each in rows]
    are_single = all(each.is_single for each in rows)
    dtype = min(each.dtype for each in rows) if are_single else np.float64
    samples = Samples(rows[0].astype(dtype), rows[1].astype(dtype), y, columns)
    return samples.grouped(*groups)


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


def samples_from_table(table: FlaggedTable, embedding: Embedding) -> Samples:
    """Divide a table by its flags."""
    forget, retain = table.forget_positions, np.flatnonzero(~table.flagged)
    embeds = embedding.is_needed_for(table.features)
    y, units, weights = per_row = table.y, table.units, table.weights
    if embeds or any(each is not None for each in per_row):
        order = np.concatenate([forget, retain])
        y, units, weights = (tables.take_rows(each, order) for each in per_row)
    if embeds:
        params = tables.take_per_row(embedding.params, len(order), order)
        X, embedding = (
            tables.take_rows(table.features, order),
            replace(embedding, params=params),
        )
        samples: Samples = EmbeddedSamples(X, len(forget), y, embedding)
    else:
        rows = as_rows(table.matrix, "X")
        samples = Samples(rows.subset(forget), rows.subset(retain), y, table.columns)
    samples.task, samples.penalty = table.task, table.penalty
    samples.units, samples.weights = units, weights
    samples.residuals = table.residuals and partial(table.residuals, table)
    groups = tables.take_rows(table.groups, forget), tables.take_rows(table.groups, retain)
    samples.grouped(*groups, (table.groups_name,) * 2)
    names = samples.forget_groups.names("forget") + samples.retain_groups.names("retain")
    for name, total in zip(names, np.concatenate(samples.totals()), strict=True):
        if not total:
            raise ValueError(
                f"sample_weight is zero for all the {name}, so they have no law."
            )
    return samples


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
