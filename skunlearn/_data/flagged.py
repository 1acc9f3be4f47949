"""Which rows of a training table belong to the domain to forget."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._typing import Mask, Table
from .dask.partitions import Partitioned
from .matrices import check_aligned, check_mask, check_per_row
from .tables import column_names, in_memory

ForgetRule: TypeAlias = str | Callable[[Table], Table] | None


@dataclass
class FlaggedTable:
    """A table ``X``, its ``features`` (without the ids) and what is known of each row."""

    X: Table
    features: Table
    y: Table
    flagged: Mask
    groups: Table
    groups_name: str
    ids: Table
    task: str | None = None

    def __post_init__(self) -> None:
        if self.flagged.all() or not self.flagged.any():
            raise ValueError(
                f"forget_mask flags {'every' if self.flagged.any() else 'no'} row "
                f"(n_samples={len(self.flagged)}); it must flag some rows and leave others."
            )
        if isinstance(self.X, Partitioned):
            self.y = None  # Nothing that reads partitions uses labels.
        if self.y is not None:
            self.y = check_per_row(self.y, "y", self.X, "X")
        if self.groups is not None:
            self.groups = in_memory(
                check_aligned(self.groups, self.groups_name, self.X, "X")
            )
        self.forget_positions = np.flatnonzero(self.flagged)


def flag_rows(X: Table, forget_mask: Table, rule: ForgetRule) -> Mask:
    """The mask if there is one, and else what the rule gives."""
    if forget_mask is not None:
        return check_mask(forget_mask, "forget_mask", X)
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
