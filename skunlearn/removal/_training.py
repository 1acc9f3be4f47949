"""The rows that a model rests on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .._checks import check_range
from .._data.identity import (
    block_keys,
    column_units,
    digest_keys,
    quick_block_keys,
    row_keys,
)
from .._data.matrices import as_matrix, check_not_empty, check_per_row
from .._data.rows import Rows
from .._data.tables import column_names, count_rows, match_columns, take_rows
from .._glm import Design, Objective
from .._typing import Estimator, Floats, Mask, Table
from ._models import build_objective, features_for, linear_part


@dataclass(frozen=True)
class Signature:
    """Digests that recognise one table with its labels and weights, in one order."""

    n_rows: int
    X: str
    y: str
    sample_weight: str

    def check(self, **found: int | str) -> None:
        """Raise unless these of its fields have these values."""
        for name in (name for name, value in found.items() if value != vars(self)[name]):
            cause = f"{name} differs in its values or their order"
            if name == "n_rows":
                cause = f"it rests on {self.n_rows:,} rows, and X has {found[name]:,}"
            raise ValueError(
                f"These are not the rows that the model rests on now: {cause}. Pass the "
                "X, y and sample_weight of fit, less the rows of each earlier unlearn."
            )


@dataclass(frozen=True)
class RowKeys:
    """For each row, the key that signatures rest on, and one that is quicker to check."""

    lasting: NDArray[np.uint64]
    quick: NDArray[np.uint64] | None = None
    #: The columns' units that ``quick`` was taken in.
    units: Floats | None = None

    def of(self, keep: Mask) -> RowKeys:
        quick = None if self.quick is None else self.quick[keep]
        return RowKeys(self.lasting[keep], quick, self.units)


@dataclass(frozen=True)
class Refit:
    """What a refit on the remaining rows would minimise."""

    objective: Objective
    classes: NDArray | None
    #: The weights of the removed rows, if the objective still lists them.
    removed_weights: Floats
    #: The model's parameters that the objective has. A refit sets the others to zero.
    used: Mask | slice


class TrainingTable:
    """Checked arguments for ``estimator``, with a frame's columns in its order."""

    def __init__(
        self,
        estimator: Estimator,
        X: Table,
        y: Table,
        sample_weight: Table,
        columns: list[Hashable] | None,
        known: RowKeys | None = None,
    ) -> None:
        self._estimator, self._model = estimator, linear_part(estimator)
        self.X = match_columns(check_not_empty(X, "X"), "X", columns, "the fitted rows")
        self.columns = columns or column_names(self.X)
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        self.y: NDArray = np.asarray(check_per_row(y, "y", self.X, "X"))
        self.weights: Floats = np.ones(count_rows(self.X))
        if sample_weight is not None:
            weights = np.asarray(check_per_row(sample_weight, "sample_weight", self.X, "X"))
            self.weights = check_range(weights + 0.0, "sample_weight", 0)
        #: Only if the model takes X as it is, and so alike in any container.
        self.design: Design | None = None
        if self._model is estimator:
            self.design = self._design_of(self.X)
        self._known, self._quick_keys = known, None
        self._units = None if known is None else known.units
        if self.design is not None and not self.design.rows.is_sparse:
            if self._units is None:
                self._units = column_units(self.design.parts[0].values)
            quick = quick_block_keys(self._units)
            self._quick_keys = self.design.defer(lambda part: quick(part.values))
        self._other_keys = row_keys(self.y), row_keys(self.weights)

    @cached_property
    def keys(self) -> RowKeys:
        """Of X. After a pass over ``design``, known rows need no pass of their own."""
        if self.design is None:
            return RowKeys(row_keys(self.X))
        quick, known = self._quick_keys and self._quick_keys(), self._known
        if known and known.quick is not None and np.all(known.quick == quick):
            return known
        keys = block_keys(self.design.rows.n_features)
        return RowKeys(self.design.map(lambda part: keys(part.values)), quick, self._units)

    def check_targets(self, expected: Signature) -> None:
        """Raise unless the labels, the weights and their number are those expected."""
        y, weights = map(digest_keys, self._other_keys)
        expected.check(n_rows=len(self.y), y=y, sample_weight=weights)

    def check_features(self, expected: Signature) -> None:
        """Likewise for X."""
        expected.check(X=digest_keys(self.keys.lasting))

    def signature(self, keep: Mask | slice = slice(None)) -> Signature:
        """Of the rows ``keep``."""
        kept = [keys[keep] for keys in (self.keys.lasting, *self._other_keys)]
        return Signature(len(kept[0]), *map(digest_keys, kept))

    def refit(self, keep: Mask, row_norms: Floats | None = None, *, whole: bool) -> Refit:
        """On the rows ``keep``, and with empty columns only if ``whole``.

        ``row_norms`` are those of ``design``, if they are known.
        """
        design, y, weights = self.design, self.y, self.weights
        if not weights[keep].any():
            raise ValueError("No row of positive weight would be left, so no refit exists.")
        if design is None:
            # Even a stateless step must not see the removed rows beside the others.
            kept = take_rows(self.X, np.flatnonzero(keep))
            design = self._design_of(features_for(self._estimator, kept))
            y, weights, keep = y[keep], weights[keep], keep[keep]
        elif row_norms is not None:
            design.row_norms = row_norms
        design.rows.check_finite(design.row_norms)
        design, used = (design, slice(None)) if whole else design.without_empty_columns()
        objective, classes = build_objective(self._model, design, y, weights, keep)
        return Refit(objective, classes, weights * ~keep, used)

    def _design_of(self, features: Table) -> Design:
        rows, expected = Rows(as_matrix(features, "X"), "X"), self._model.n_features_in_
        if rows.n_features != expected:
            raise ValueError(f"X has {rows.n_features} features; the model has {expected}.")
        return Design(rows, self._model.fit_intercept)
