"""The populations within the forget or the retain sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._typing import Floats, Positions, Table
from .matrices import as_array

Label: TypeAlias = str | int | float | bool

MAX_GROUPS = 1_000


@dataclass(frozen=True)
class Grouping:
    """``n_rows`` rows, each in the population ``labels[codes[row]]``, or all in one."""

    n_rows: int
    labels: tuple[Label, ...] = ()
    codes: Positions | None = None

    @classmethod
    def of(cls, groups: Table, name: str, n_rows: int) -> "Grouping":
        if groups is None:
            return cls(n_rows)
        values = groups if isinstance(groups, pd.Series) else as_array(groups)
        if values.ndim != 1:
            raise ValueError(f"{name} must be one-dimensional; got shape {values.shape}.")
        codes, labels = pd.factorize(values, sort=True)
        if codes.min() < 0:
            raise ValueError(f"{name} has missing values; every row needs a group.")
        if len(labels) > MAX_GROUPS:
            raise ValueError(
                f"{name} is limited to {MAX_GROUPS:,} populations on each side; got "
                f"{len(labels):,}. Each needs enough rows for a guarantee of its own."
            )
        return cls(n_rows, tuple(map(plain_label, labels.tolist())), codes)

    @cached_property
    def sizes(self) -> Positions:
        return np.array([self.n_rows]) if self.codes is None else np.bincount(self.codes)

    def totals(self, weights: Floats | None) -> Any:
        """The weight of each population, which without ``weights`` is its size."""
        if weights is None:
            return self.sizes
        return (
            weights.sum(keepdims=True)
            if self.codes is None
            else np.bincount(self.codes, weights)
        )

    def locate(self, population: int, within: Positions) -> Positions:
        """The positions in the sample of a population's own rows ``within``."""
        return within if self.codes is None else self.members[population][within]

    def names(self, side: str) -> list[str]:
        named = [f"{side} rows of group {label!r}" for label in self.labels]
        return named or [f"{side} rows"]

    @cached_property
    def members(self) -> list[Positions]:
        """The positions of each population's rows."""
        if self.codes is None:
            return [np.arange(self.n_rows)]
        order = np.argsort(self.codes.astype(np.int16), kind="stable")
        return np.split(order, self.sizes.cumsum()[:-1])


def plain_label(label: Any) -> Label:
    """A label as JSON can hold it."""
    label = label.item() if isinstance(label, np.generic) else label
    finite = isinstance(label, float) and np.isfinite(label)
    return label if finite or isinstance(label, str | int) else str(label)
