"""The rows that a model rests on."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._checks import check_range
from .._data import tables
from .._data.aligned import check_per_row, check_weights
from .._data.hashing import Digest, Keys, block_keys, row_keys
from .._data.matrices import as_array, as_matrix
from .._data.rows import Rows
from .._data.threads import Scratch
from .._glm._design import Design
from .._glm._objective import Objective
from .._typing import Estimator, Floats, Mask, Table
from ._models import build_objective, features_for, linear_part

#: A sealed digest of each argument, which together recognise one table in one order.
Signature: TypeAlias = dict[str, Digest]

_ARGUMENTS = ("X", "y", "sample_weight")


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
        self.X = tables.match_columns(
            tables.as_filled_table(X, "X"), "X", columns, "the fitted rows"
        )
        self.columns = columns or tables.column_names(self.X)
        if y is None:
            raise ValueError("The model requires y to be passed, but the target y is None.")
        self.y: NDArray = as_array(check_per_row(y, "y", self.X, "X"))
        self.weights: Floats = np.ones(tables.count_rows(self.X))
        if sample_weight is not None:
            given = check_weights(sample_weight, self.X)
            self.weights *= (
                check_range(sample_weight, "sample_weight", 0) if given is None else given
            )
        #: It is None if the model is behind other steps, and so does not see X itself.
        self.design = self._design_of(self.X) if self._model is estimator else None
        self._keys = {"y": row_keys(self.y), "sample_weight": row_keys(self.weights)}
        if self.design is not None:
            scratch = Scratch()
            self._design_keys = self.design.defer(
                lambda block: block_keys(block.values, scratch), np.concatenate
            )

    def signature(self, keep: Mask | slice = slice(None)) -> Signature:
        """What recognises the rows ``keep``."""
        return {name: Digest.of(self._keys_of(name)[keep]).sealed() for name in _ARGUMENTS}

    def check(self, expected: Signature, *names: str) -> None:
        """Raise unless these arguments are those that the model rests on."""
        for name in names:
            found, n_rows = Digest.of(self._keys_of(name)).sealed(), expected[name].n_rows
            if found != expected[name]:
                cause = f"{name} differs in its values or their order"
                if found.n_rows != n_rows:
                    cause = f"it rests on {n_rows:,} rows, and X has {found.n_rows:,}"
                raise ValueError(
                    f"These are not the rows that the model rests on now: {cause}. Pass "
                    "the X, y and sample_weight of fit, less the rows removed since."
                )

    def _keys_of(self, name: str) -> Keys:
        if name not in self._keys:
            self._keys[name] = (
                row_keys(self.X) if self.design is None else self._design_keys.result
            )
        return self._keys[name]

    def refit(self, keep: Mask, row_norms: Floats | None = None, *, whole: bool) -> Refit:
        """The refit on the rows ``keep``. It has empty columns only if ``whole``.

        ``row_norms`` are those of ``design``, if they are known.
        """
        design, y, weights = self.design, self.y, self.weights
        if not weights[keep].any():
            raise ValueError("No row of positive weight would be left, so no refit exists.")
        if design is None:
            # Even a stateless step must not see the removed rows beside the others.
            kept = tables.take_rows(self.X, np.flatnonzero(keep))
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
