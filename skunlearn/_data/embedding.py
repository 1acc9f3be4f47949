"""Turning text and mixed tables into numbers, with copies of the user's embedder."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from .._meta import is_stateless, nested_estimators
from .._typing import Estimator, Positions, Table
from .aligned import check_per_row
from .automatic import as_plain_numbers, embed_automatically
from .dask.collection import is_dask
from .dask.partitions import Partitioned
from .matrices import as_matrix
from .rows import Rows
from .tables import count_rows, take_per_row, take_rows

_OUTPUT = "the embedder's output"


@dataclass(frozen=True)
class Embedding:
    """An ``embedder``, or None, and the parameters of its fit.

    If it is ``automatic``, output that is not plain numbers gets the default embedding.
    """

    embedder: Estimator = None
    automatic: bool = False
    params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, embedder: Estimator) -> "Embedding":
        """For a parameter that is a transformer, "auto" or None."""
        is_automatic = isinstance(embedder, str)
        return cls(None if is_automatic else embedder, is_automatic)

    def is_needed_for(self, table: Table) -> bool:
        if self.embedder is not None:
            return True
        if not self.automatic or is_dask(table) or isinstance(table, Partitioned):
            return False
        return getattr(table, "ndim", 0) > 2 or as_plain_numbers(table) is None

    def embed(
        self, table: Table, y: Table, seen: Positions | None = None
    ) -> tuple[Rows, bool]:
        """Embed every row with a copy fitted on those ``seen``, or on all for None.

        It also says whether anything was learned from the rows.
        """
        output = table if self.embedder is None else self._transform(table, y, seen)
        output = check_per_row(output, _OUTPUT, np.empty(count_rows(table)), "its input")
        matrix = as_plain_numbers(output) if self.automatic else as_matrix(output, _OUTPUT)
        has_learned = matrix is None or not is_stateless(self.embedder)
        if matrix is None:
            with config_context(transform_output="default"):
                matrix = embed_automatically(output, slice(None) if seen is None else seen)
        rows = Rows(matrix, _OUTPUT)
        rows.check_finite(rows.mean)
        return rows, has_learned

    def _transform(self, table: Table, y: Table, seen: Positions | None) -> Table:
        copy = clone(self.embedder)
        if seen is None and hasattr(copy, "fit_transform"):
            return copy.fit_transform(table, y, **self.params)
        if seen is None:
            return copy.fit(table, y, **self.params).transform(table)
        allow_unknown_categories(copy)
        params = take_per_row(self.params, count_rows(table), seen)
        try:
            copy.fit(take_rows(table, seen), take_rows(y, seen), **params)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Found unknown categories")
                return copy.transform(table)
        except Exception as error:
            error.add_note(
                f"The certificate's copy of the embedder is fitted on {len(seen)} of the "
                f"{count_rows(table)} rows, and must be able to transform the others."
            )
            raise


def allow_unknown_categories(embedder: Estimator) -> None:
    """A rare category may miss the training part, through no fault of the user."""
    for part in nested_estimators(embedder):
        if getattr(part, "handle_unknown", None) != "error":
            continue
        if isinstance(part, OneHotEncoder):
            part.set_params(handle_unknown="ignore")
        elif isinstance(part, OrdinalEncoder):
            unused = -2 if part.encoded_missing_value == -1 else -1
            part.set_params(handle_unknown="use_encoded_value", unknown_value=unused)
