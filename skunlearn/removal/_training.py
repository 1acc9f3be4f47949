"""The rows that a model rests on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._blocks import Rows
from .._fingerprint import digest_keys, row_keys
from .._glm import Design, Objective
from .._tables import column_names, count_rows, match_columns, take_rows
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


class TrainingTable:
    """Checked arguments, with the columns of a frame in the model's order."""

    def __init__(
        self, X: Table, y: Table, sample_weight: Table, columns: list[Hashable] | None
    ) -> None:
        self.X = match_columns(check_not_empty(X, "X"), "X", columns, "the fitted rows")
        self.columns = columns or column_names(self.X)
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        self.y: NDArray = np.asarray(check_per_row(y, "y", self.X, "X"))
        self.weights: Floats = np.ones(count_rows(self.X))
        if sample_weight is not None:
            weights = np.asarray(check_per_row(sample_weight, "sample_weight", self.X, "X"))
            self.weights = check_range(weights + 0.0, "sample_weight", 0)
        self._keys: list[NDArray[np.uint64]] = []

    def signature(
        self, estimator: Estimator, keep: Mask | slice = slice(None)
    ) -> Signature:
        """Of the rows ``keep``. A model's own features are alike in any container."""
        if not self._keys:
            bare = linear_part(estimator) is estimator
            self.X = as_matrix(self.X, "X") if bare else self.X
            self._keys = [row_keys(each) for each in (self.X, self.y, self.weights)]
        kept = [keys[keep] for keys in self._keys]
        return Signature(len(kept[0]), *map(digest_keys, kept))

    def objective(
        self, estimator: Estimator, keep: Mask, row_norms: Floats | None = None
    ) -> tuple[Objective, NDArray | None, Floats]:
        """What a refit on the rows ``keep`` would minimise, and the classes it would have.

        Third come the weights of the removed rows, if the objective still lists them.
        ``row_norms`` are those of this very table, if they are known.
        """
        model, X, y, weights = linear_part(estimator), self.X, self.y, self.weights
        if model is not estimator and keep.any():
            # Even a stateless step must not see the removed rows beside the others.
            X = features_for(estimator, take_rows(X, np.flatnonzero(keep)))
            y, weights, keep = y[keep], weights[keep], keep[keep]
        rows = Rows(as_matrix(X, "X"), "X")
        if rows.n_features != model.n_features_in_:
            raise ValueError(
                f"X has {rows.n_features} features; the model has {model.n_features_in_}."
            )
        design = Design(rows, model.fit_intercept)
        if row_norms is not None and model is estimator:
            design.row_norms = row_norms
        rows.check_finite(design.row_norms)
        return *build_objective(model, design, y, weights, keep), weights * ~keep
