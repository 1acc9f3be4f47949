"""A design matrix that is read many times."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data.centred import row_squares
from .._data.rows import Rows, add_up, stack
from .._data.threads import parallel_map
from .._typing import Floats, Mask, Matrix, Positions

# Below this many stored values, a product is over before threads have started.
_MIN_THREADED_VALUES = 2**19
_MAX_BATCHES = 8


class Part:
    """Consecutive rows of a design, each followed by a 1 if there is an intercept.

    Parameters have a row for each feature, then one for the intercept.
    """

    def __init__(self, values: Matrix, rows: slice, intercept: bool) -> None:
        self.values, self.rows, self._intercept = values, rows, intercept
        self._transposed = values.T

    def times(self, parameters: Floats) -> Floats:
        if not self._intercept:
            return self.values.dot(parameters)
        product = self.values.dot(parameters[:-1])
        product += parameters[-1]
        return product

    def transposed_times(self, columns: Floats) -> Floats:
        product = self._transposed.dot(columns)
        return (
            np.concatenate([product, columns.sum(axis=0, keepdims=True)])
            if self._intercept
            else product
        )

    def mapped(self, function: Callable[[Floats], Floats]) -> Part:
        """With ``function``, which must keep 0 and 1, applied to every value."""
        values = self.values
        if sparse.issparse(values):
            values = sparse.csr_array(
                (function(values.data), values.indices, values.indptr), values.shape
            )
        else:
            values = function(values)
        return Part(values, self.rows, self._intercept)

    def scaled(self, factors: Floats) -> Matrix:
        """The features, with each row multiplied by its factor."""
        if sparse.issparse(self.values):
            repeated = np.repeat(factors, np.diff(self.values.indptr))
            return self.mapped(lambda data: data * repeated).values
        return self.values * factors[:, np.newaxis]

    def gram(self, weights: Floats) -> Floats:
        """The weighted sum of the rows' outer products, for weights of at least zero."""
        scaled = self.scaled(np.sqrt(weights))
        gram = scaled.T @ scaled
        gram = gram.toarray() if sparse.issparse(gram) else gram
        if not self._intercept:
            return gram
        border = self.transposed_times(weights[:, np.newaxis])
        return np.block([[gram, border[:-1]], [border.T]])

    def quadratic(self, matrix: Floats) -> Floats:
        """``row @ matrix @ row`` for each row."""
        product = self.times(matrix)
        forms = (self.values * product[:, : self.values.shape[1]]).sum(axis=1)
        return forms + product[:, -1] if self._intercept else forms


class Design:
    """Rows in float64, divided once into blocks. C-ordered float64 is not copied."""

    def __init__(self, rows: Rows, intercept: bool, length: int | None = None) -> None:
        self.rows = rows = rows.astype(np.float64)
        blocks = rows.blocks(length or 2 * rows.block_length)
        self.parts = [Part(block.values, block.rows, intercept) for block in blocks]
        self.intercept, self.n_rows = intercept, len(rows)
        self.n_parameters = rows.n_features + intercept
        self._waiting: list[Callable[[Part], None]] = []
        self.n_stored = sum(part.values.size for part in self.parts)

    def __len__(self) -> int:
        return self.n_rows

    def subset(self, positions: Positions) -> Design:
        """A copy of some of the rows, in parts small enough to share among threads."""
        return Design(
            self.rows.subset(positions), self.intercept, self.rows.block_length // 2 + 1
        )

    def without_empty_columns(self) -> tuple[Design, Mask | slice]:
        """And which parameters are left. Hashed text leaves most of its columns empty."""
        if self.rows.is_sparse:
            used = np.zeros(self.rows.n_features, dtype=bool)
            for part in self.parts:
                used[part.values.indices] = True
            if 0 < 2 * np.count_nonzero(used) <= len(used):
                values = stack([part.values for part in self.parts])[:, used]
                narrow = Design(Rows(values, self.rows.name), self.intercept)
                narrow.row_norms = self.row_norms
                return narrow, np.append(used, np.ones(int(self.intercept), dtype=bool))
        return self, slice(None)

    def defer(self, job: Callable[[Part], Any]) -> Callable[[], Any]:
        """Leave ``map(job)`` to the next pass, and return a function for its result."""
        results: dict[Part, Any] = {}
        self._waiting.append(lambda part: results.update({part: job(part)}))

        def result() -> Any:
            if not results:
                self.sum(lambda part: 0)
            return np.concatenate([results[part] for part in self.parts])

        return result

    def sum(self, job: Callable[[Part], Any]) -> Any:
        """Add up the results of ``job``, always in the same order."""
        job = self._with_waiting(job)

        def run(batch: list[Part]) -> Any:
            total = job(batch[0])
            for part in batch[1:]:
                total = total + job(part)
            return total

        return add_up(self._each_batch(run))

    def map(self, job: Callable[[Part], Any]) -> Any:
        """Join the per-row results of ``job``."""
        job = self._with_waiting(job)
        batches = self._each_batch(lambda batch: [job(part) for part in batch])
        return np.concatenate([result for batch in batches for result in batch])

    @property
    def summation_depth(self) -> int:
        """The most additions that one term goes through in ``sum``."""
        return self.parts[0].values.shape[0] + len(self.parts)

    @cached_property
    def row_norms(self) -> Floats:
        """Of each row with its 1."""

        def squares(part: Part) -> Floats:
            if sparse.issparse(part.values):
                return part.mapped(np.square).values.sum(axis=1)
            return row_squares(part.values)

        return np.sqrt(self.map(squares) + self.intercept)

    def _with_waiting(self, job: Callable[[Part], Any]) -> Callable[[Part], Any]:
        waiting, self._waiting = self._waiting, []

        def together(part: Part) -> Any:
            for other in waiting:
                other(part)
            return job(part)

        return together if waiting else job

    def _each_batch(self, run: Callable[[list[Part]], Any]) -> list:
        def quietly(batch: list[Part]) -> Any:
            # A trial step may overflow; the solver sees that in the result.
            with np.errstate(all="ignore"):
                return run(batch)

        threaded = self.n_stored >= _MIN_THREADED_VALUES
        size = -(-len(self.parts) // (_MAX_BATCHES if threaded else 1))
        batches = [self.parts[at : at + size] for at in range(0, len(self.parts), size)]
        with parallel_map(len(batches)) as run_all:
            return list(run_all(quietly, batches))
