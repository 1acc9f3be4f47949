"""The rows that a model rests on."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._checks import check_range
from .._data import tables
from .._data.aligned import check_per_row, check_weights
from .._data.contents import content_of, id_keys
from .._data.hashing import Digest, Keys, block_keys, mix, row_keys
from .._data.matrices import as_array, as_matrix
from .._data.probes import Probes
from .._data.rows import Rows
from .._data.threads import Scratch
from .._glm._design import Design
from .._glm._objective import Objective
from .._typing import Estimator, Floats, Mask, Table
from ._models import build_objective

#: A sealed digest of each argument, which together recognise one table in one order.
Signature: TypeAlias = dict[str, Digest]

_ARGUMENTS = ("X", "y", "sample_weight")


@dataclass(frozen=True)
class Refit:
    """What a refit of a linear model on the remaining rows would minimise."""

    objective: Objective
    classes: NDArray | None
    #: The weights of the removed rows, if the objective still lists them.
    removed_weights: Floats
    #: The model's parameters that the objective has. A refit sets the others to zero.
    used: Mask | slice

    @classmethod
    def of(
        cls,
        model: Estimator,
        design: Design,
        y: NDArray,
        weights: Floats,
        keep: Mask | None = None,
        *,
        whole: bool = False,
    ) -> "Refit":
        """The refit on the rows ``keep``. It has empty columns only if ``whole``."""
        keep = np.ones(len(y), dtype=bool) if keep is None else keep
        design.rows.check_finite(design.row_norms)
        design, used = (design, slice(None)) if whole else design.without_empty_columns()
        objective, classes = build_objective(model, design, y, weights, keep)
        return cls(objective, classes, weights * ~keep, used)


def design_for(model: Estimator, features: Table, *, is_new: bool = False) -> Design:
    """The model's rows. Unless they come from ``is_new`` steps, their width is its own."""
    rows, expected = Rows(as_matrix(features, "X"), "X"), model.n_features_in_
    if rows.n_features != expected and not is_new:
        raise ValueError(f"X has {rows.n_features} features; the model has {expected}.")
    return Design(rows, model.fit_intercept)


class TrainingTable:
    """Checked arguments of a fit, with a frame's ``columns`` in the model's order.

    ``labels`` is y as it came, which may be None, and ``y`` is an array in any case.
    """

    #: The rows of X, if a linear model sees them as they are.
    design: Design | None = None
    _is_hopeful = False

    def __init__(
        self, X: Table, y: Table, sample_weight: Table, columns: list[Hashable] | None
    ) -> None:
        self.X = tables.match_columns(
            tables.as_filled_table(X, "X"), "X", columns, "the fitted rows"
        )
        self.columns = columns or tables.column_names(self.X)
        self.labels = None if y is None else check_per_row(y, "y", self.X, "X")
        self.weights: Floats = np.ones(tables.count_rows(self.X))
        self.is_weighted = sample_weight is not None
        if self.is_weighted:
            given = check_weights(sample_weight, self.X)
            self.weights *= (
                check_range(sample_weight, "sample_weight", 0) if given is None else given
            )
        self.y: NDArray = np.zeros(len(self)) if y is None else as_array(self.labels)
        self._keys = {"y": row_keys(self.y)}

    def __len__(self) -> int:
        return len(self.weights)

    def share_passes_with(self, model: Estimator, *, is_known: bool) -> None:
        """Read X as this linear model's rows. Their next pass will also take the keys.

        If the rows ought to be known already, quicker keys are tried first.
        """
        self.design, scratch = design_for(model, self.X), Scratch()
        self._is_hopeful = is_known
        self._design_keys = self.design.defer(
            lambda block: block_keys(block.values, scratch, hopeful=is_known),
            np.concatenate,
        )

    def weights_of(self, rows: Mask | slice) -> Floats | None:
        return self.weights[rows] if self.is_weighted else None

    @cached_property
    def probes(self) -> Probes:
        return Probes.whole(self.X)

    def signature(self, keep: Mask | slice = slice(None)) -> Signature:
        """What recognises the rows ``keep``, in their order."""
        return {name: self._digest(name, keep) for name in _ARGUMENTS}

    def contents(self, ids: Table, keep: Mask | slice = slice(None)) -> dict[str, int]:
        """The contents of the rows ``keep``, and of what was given for each of them."""
        others = {"ids": id_keys(ids)} if ids is not None else {}
        if self.labels is not None:
            others["y"] = self._keys["y"]
        if self.is_weighted:
            others["sample_weight"] = self._keys_of("sample_weight")
        rows = self._keys_of("X")[keep]
        joined = {name: content_of(mix(rows), own[keep]) for name, own in others.items()}
        return {"X": content_of(rows)} | joined

    def check(self, expected: Signature, *names: str) -> None:
        """Raise unless these arguments are those that the model rests on."""
        for name in names:
            found, n_rows = self._digest(name), expected[name].n_rows
            if found != expected[name] and name == "X" and self._is_hopeful:
                self._keys[name], self._is_hopeful = row_keys(self.X), False
                self.check(expected, name)
            elif found != expected[name]:
                cause = f"{name} differs in its values or their order"
                if found.n_rows != n_rows:
                    cause = f"it rests on {n_rows:,} rows, and X has {found.n_rows:,}"
                raise ValueError(
                    f"These are not the rows that the model rests on now: {cause}. Pass "
                    "the X, y and sample_weight of fit, less the rows removed since."
                )

    def _digest(self, name: str, keep: Mask | slice = slice(None)) -> Digest:
        if name == "sample_weight" and not (
            self.is_weighted and np.any(self.weights[keep] != 1)
        ):
            return Digest(
                len(self) if isinstance(keep, slice) else int(np.count_nonzero(keep))
            )
        return Digest.of(self._keys_of(name)[keep]).sealed()

    def _keys_of(self, name: str) -> Keys:
        if name == "sample_weight":
            return row_keys(self.weights)
        if name not in self._keys:
            # In a design, a longer integer may have lost its last digits.
            is_exact = self.design is not None and self.design.row_norms.max() < 2**53
            self._keys[name] = self._design_keys.result if is_exact else row_keys(self.X)
        return self._keys[name]
