"""The rows that a model rests on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._blocks import Rows
from .._fingerprint import block_keys, digest_keys, row_keys
from .._glm import Design, Objective
from .._tables import column_names, count_rows, match_columns, take_rows
from .._threads import serial_blas
from .._typing import Estimator, Floats, Mask, Table
from .._validation import as_matrix, check_not_empty, check_per_row, check_range
from ._models import build_objective, features_for, linear_part


@dataclass(frozen=True)
class Signature:
    """Digests that recognise one table with its labels and weights, in one order."""

    n_rows: int
    X: str
    y: str
    sample_weight: str

    def check(self, other: Signature) -> None:
        differing = [
            name for name, digest in vars(self).items() if vars(other)[name] != digest
        ]
        if differing:
            cause = f"{differing[0]} differs in its values or their order"
            if differing[0] == "n_rows":
                cause = f"it rests on {self.n_rows:,} rows, and X has {other.n_rows:,}"
            raise ValueError(
                f"These are not the rows that the model rests on now: {cause}. Pass the "
                "X, y and sample_weight of fit, less the rows of each earlier unlearn."
            )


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
            with serial_blas():
                design = self.design = self._design_of(self.X)
                keys = block_keys(design.rows.n_features)
                x_keys = design.map(lambda part: keys(part.values))
        else:
            x_keys = row_keys(self.X)
        self._keys = x_keys, row_keys(self.y), row_keys(self.weights)

    def signature(self, keep: Mask | slice = slice(None)) -> Signature:
        """Of the rows ``keep``."""
        kept = [keys[keep] for keys in self._keys]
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
