"""A design matrix that is read many times."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._data.centred import row_squares
from .._data.passes import Block, BlockSource, Job, run_jobs
from .._data.rows import Rows, stack
from .._data.threads import parallel_map
from .._typing import Floats, Mask, Matrix, Positions

# The bound on rounding grows with the rows of a block. Only wide rows need more.
_MAX_LENGTH = 12_288


class DesignBlock(Block):
    """Consecutive rows of a design, each followed by a 1 if there is an intercept.

    Parameters have a row for each feature, then one for the intercept.
    """

    def __init__(self, values: Matrix, start: int, intercept: bool) -> None:
        super().__init__(values, start)
        self._intercept, self._transposed = intercept, values.T

    def times(self, parameters: Floats) -> Floats:
        if not self._intercept:
            return self.values.dot(parameters)
        product = self.values.dot(parameters[:-1])
        product += parameters[-1]
        return product

    def transposed_times(self, columns: Floats) -> Floats:
        product = self._transposed.dot(columns)
        if not self._intercept:
            return product
        return np.concatenate([product, columns.sum(axis=0, keepdims=True)])

    def mapped(self, function: Callable[[Floats], Floats] | None) -> "DesignBlock":
        """A block with ``function``, which must keep 0 and 1, applied to every value."""
        if function is None:
            return self
        values = self.values
        if sparse.issparse(values):
            values = sparse.csr_array(
                (function(values.data), values.indices, values.indptr), values.shape
            )
        else:
            values = function(values)
        return DesignBlock(values, self.rows.start, self._intercept)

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


class Design(BlockSource):
    """Rows in float64, divided once into blocks. C-ordered float64 is not copied."""

    def __init__(self, rows: Rows, intercept: bool, length: int | None = None) -> None:
        super().__init__()
        self.rows = rows = rows.astype(np.float64)
        self.intercept, self.n_parameters = intercept, rows.n_features + intercept
        length = length or rows.block_length
        if 4 * rows.n_features <= _MAX_LENGTH:
            length = min(length, _MAX_LENGTH)

        def read(start: int) -> DesignBlock:
            return DesignBlock(rows.read(slice(start, start + length)), start, intercept)

        starts = range(0, len(rows), length)
        with parallel_map(0 if rows.is_read_in_place else len(starts) // 2) as run_all:
            self.blocks = list(run_all(read, starts))
        self.n_stored = sum(block.values.size for block in self.blocks)

    def __len__(self) -> int:
        return len(self.rows)

    def subset(self, positions: Positions) -> "Design":
        """A copy of some of the rows, in blocks small enough to share among threads."""
        return Design(
            self.rows.subset(positions), self.intercept, self.rows.block_length // 4 + 1
        )

    def without_empty_columns(self) -> "tuple[Design, Mask | slice]":
        """A narrower design for hashed text, and which of the parameters it has."""
        if self.rows.is_sparse:
            used = np.zeros(self.rows.n_features, dtype=bool)
            for block in self.blocks:
                used[block.values.indices] = True
            if 0 < 2 * np.count_nonzero(used) <= len(used):
                values = stack([block.values for block in self.blocks])[:, used]
                narrow = Design(Rows(values, self.rows.name), self.intercept)
                narrow.row_norms = self.row_norms
                return narrow, np.append(used, np.ones(int(self.intercept), dtype=bool))
        return self, slice(None)

    def times(self, parameters: Floats, change: Callable | None = None) -> Floats:
        """The rows times ``parameters``, after any ``change`` to their values."""
        return self.map(lambda block: block.mapped(change).times(parameters))

    def transposed_times(self, columns: Floats, change: Callable | None = None) -> Floats:
        return self.sum(
            lambda block, own: block.mapped(change).transposed_times(own), columns
        )

    def sum(
        self, job: Callable[..., Any], *per_row: NDArray, length: int | None = None
    ) -> Any:
        if self._waiting or len(self.blocks) > 1:
            return super().sum(job, *per_row)
        # A small problem makes many passes, and the engine would cost more than they do.
        with np.errstate(all="ignore"):
            return np.asarray(job(self.blocks[0], *per_row), np.float64)

    def run(self, jobs: list[Job], length: int | None) -> list[list]:
        return run_jobs(jobs, lambda block: block, self.blocks)

    @property
    def summation_depth(self) -> int:
        """The most additions that one term goes through in ``sum``."""
        return self.blocks[0].values.shape[0] + len(self.blocks)

    @cached_property
    def row_norms(self) -> Floats:
        """The length of each row, with the 1 of the intercept."""

        def squares(block: DesignBlock) -> Floats:
            if sparse.issparse(block.values):
                return block.mapped(np.square).values.sum(axis=1)
            return row_squares(block.values)

        return np.sqrt(self.map(squares) + self.intercept)
