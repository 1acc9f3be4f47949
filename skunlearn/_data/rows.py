"""A set of numeric rows in memory or in a memory map.

The input is never copied whole or written to. Each block is brought to one layout
(C order or canonical CSR), so that results do not depend on how rows are stored.
"""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Floats, Matrix, Positions
from .centred import ROWS_PER_SWEEP
from .passes import Block, BlockSource, Deferred, Job, add_up, run_jobs
from .sums import sum_in_place
from .threads import Scratch

# With smaller blocks the threads spend their time handing over the interpreter lock, and
# larger ones push their own copies out of the processor's cache.
BLOCK_BYTES = 3 * 2**20
# Up to this many values float32 input is promoted, and so gives exactly the result
# of its float64 copy. Beyond it the promotion would cost as much as the whole fit.
MAX_PROMOTED_VALUES = 2**24
MAX_LOADED_VALUES = 2**29


class Rows(BlockSource):
    """A set of numeric rows: all of ``matrix``, or those at ``positions``.

    ``name`` is the argument that they came from, for error messages.
    """

    def __init__(
        self,
        matrix: Matrix,
        name: str,
        positions: Positions | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self._matrix = matrix
        self._positions = positions
        self._total: Deferred[Floats] | None = None
        self.name = name
        self.n_features: int = matrix.shape[1]
        self.is_single = matrix.dtype == np.float32
        if dtype is None:
            large = not self.is_sparse and matrix.size > MAX_PROMOTED_VALUES
            dtype = np.float32 if large and self.is_single else np.float64
        self.dtype = np.dtype(dtype)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self._matrix)

    @property
    def is_read_in_place(self) -> bool:
        """Whether its blocks are views, which cost nothing to make."""
        matrix = self._matrix
        is_laid_out = isinstance(matrix, np.ndarray) and matrix.flags.c_contiguous
        return is_laid_out and self._positions is None and matrix.dtype == self.dtype

    def __len__(self) -> int:
        if self._positions is None:
            return int(self._matrix.shape[0])
        return len(self._positions)

    def subset(self, positions: Positions) -> Self:
        """A view of some of the rows, each at most once."""
        return type(self)(self._matrix, self.name, self._locate(positions), self.dtype)

    def read_column(self, at: int) -> NDArray:
        """One column of dense rows in memory, without reading the others."""
        return self._matrix[:, at][self._locate(slice(None))]

    def astype(self, dtype: Any) -> "Rows":
        """A view whose blocks have another precision."""
        if self.dtype == dtype:
            return self
        return type(self)(self._matrix, self.name, self._positions, dtype)

    def take(self) -> Matrix:
        """A copy of these few rows, checked to be finite."""
        values = self.read(np.arange(len(self)))
        self.check_finite(values.data if self.is_sparse else values)
        return values

    def load(self, needed_by: str) -> Matrix:
        """A copy of all the rows in float64, checked to be finite."""
        n_values = self._matrix.size * len(self) // self._matrix.shape[0]
        if n_values > MAX_LOADED_VALUES:
            raise ValueError(
                f"{needed_by} copies the rows into memory, which is limited to "
                f"{MAX_LOADED_VALUES:,} values a set; {self.name} has {n_values:,}. "
                "'likelihood_ratio' and 'matching' have no such limit."
            )
        return self.astype(np.float64).take()

    def column(self) -> Floats:
        """The values of the only feature, in float64."""
        values = self.astype(np.float64).map(lambda block: block.values @ np.ones(1))
        self.check_finite(values)
        return values

    def expect_mean(self) -> Deferred[Floats]:
        """Have the next pass add up the rows, as ``mean`` will be asked for."""
        if self._total is None:
            self._total = self.defer(_column_sums, add_up)
        return self._total

    @property
    def awaits_mean(self) -> bool:
        return self._total in self._waiting

    @cached_property
    def mean(self) -> Floats:
        total, is_due = None, self._total is None or self.awaits_mean
        if is_due and self._matrix.dtype == self.dtype:
            total = sum_in_place(self._matrix, self._positions)
        if total is None:
            total = self.expect_mean().result
        elif self.awaits_mean:
            self._waiting = [each for each in self._waiting if each is not self._total]
        self.check_finite(total)
        return total / len(self)

    @property
    def block_length(self) -> int:
        if self.is_sparse:
            # A sparse block also costs a few dense vectors, so it must outweigh them.
            stored = max(BLOCK_BYTES // 8, 4 * self.n_features)
            length = stored * self._matrix.shape[0] // max(self._matrix.nnz, 1)
        else:
            length = BLOCK_BYTES // (self.n_features * self.dtype.itemsize)
        length -= length % ROWS_PER_SWEEP if length > ROWS_PER_SWEEP else 0
        # A short second block is not worth a thread.
        return max(1, min(len(self) if len(self) < 1.5 * length else length, 2**16))

    def check_finite(self, derived: Floats) -> None:
        """Explain why values ``derived`` from these rows are not finite, if so."""
        if np.isfinite(derived).all():
            return
        ordered = self._positions if self._positions is None else np.sort(self._positions)
        in_order = type(self)(self._matrix, self.name, ordered, self.dtype)
        columns = in_order.map(_first_faults)
        for row in np.flatnonzero(columns >= 0)[:1]:
            is_nan, column = divmod(columns[row], self.n_features)
            raise ValueError(
                f"{self.name} contains {'NaN' if is_nan else 'infinity'} "
                f"(row {in_order._locate(row)}, column {column}). Drop or impute such "
                "values first, or pass embedder='auto'."
            )
        raise ValueError(
            f"{self.name} has values too large to add or square in {self.dtype}. "
            "Rescale the features."
        )

    def read(self, where: slice | Positions, scratch: Scratch | None = None) -> Matrix:
        """Some rows in the blocks' layout: a view, or a copy that may use ``scratch``."""
        where, matrix = self._locate(where), self._matrix
        if self.is_sparse:
            return _canonical_rows(matrix, where).astype(self.dtype, copy=False)
        if isinstance(where, slice) or not matrix.flags.c_contiguous:
            values = matrix[where]
        else:
            name = "rows" if matrix.dtype == self.dtype else "work"
            out = scratch and scratch.array(
                name, (len(where), self.n_features), matrix.dtype
            )
            # In any mode but "raise", take writes straight into its output.
            values = matrix.take(where, 0, out, mode="clip")
        if scratch is None or (values.flags.c_contiguous and values.dtype == self.dtype):
            return np.ascontiguousarray(values, dtype=self.dtype)
        converted = scratch.array("rows", values.shape, self.dtype)
        converted[:] = values
        return converted

    def run(self, jobs: list[Job], length: int | None) -> list[list]:
        length, scratch = length or self.block_length, Scratch()

        def read_block(start: int) -> Block:
            return Block(self.read(slice(start, start + length), scratch), start, scratch)

        return run_jobs(jobs, read_block, range(0, len(self), length))

    def _locate(self, where: Any) -> Any:
        return where if self._positions is None else self._positions[where]


def _canonical_rows(matrix: Matrix, where: slice | Positions) -> Matrix:
    """Rows of a CSR array, with sorted columns and none twice. They may be a view."""
    if isinstance(where, slice):
        ends = matrix.indptr[where.start : where.stop + 1]
        stored, shape = slice(ends[0], ends[-1]), (len(ends) - 1, matrix.shape[1])
        arrays = matrix.data[stored], matrix.indices[stored], ends - ends[0]
        values = sparse.csr_array(arrays, shape)
    else:
        values = matrix[where]
    if not values.has_canonical_format:
        # Going by the columns is quicker than sorting each row, and makes a copy too.
        values = values.tocsc().tocsr() if values.nnz > matrix.shape[1] else values.copy()
        values = values.astype(np.float64, copy=False)
        values.sum_duplicates()
    return values


def _column_sums(block: Block) -> Floats:
    return block.values.T.dot(np.ones(len(block), block.values.dtype))


def stack(matrices: list[Matrix]) -> Matrix:
    """Join the results of ``Rows.take``."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr")
    return np.concatenate(matrices)


def lay_out_by_content(values: Matrix, max_dense_width: int) -> Matrix:
    """Sparse if the rows are wide and mostly zero, and else dense, however they came.

    A method that differs between the two then gives one result for the same values.
    """
    n_filled = np.count_nonzero(values.data if sparse.issparse(values) else values)
    n_rows, width = values.shape
    if width > max_dense_width and 10 * n_filled < n_rows * width:
        return sparse.csr_array(values)
    return values.toarray() if sparse.issparse(values) else values


def _first_faults(block: Block) -> Positions:
    """For each row -1, or a column that is not finite, plus the width if it is NaN."""
    entries, faults = sparse.coo_array(block.values), np.full(len(block), -1)
    at = np.flatnonzero(~np.isfinite(entries.data))[::-1]
    faults[entries.row[at]] = entries.col[at] + entries.shape[1] * np.isnan(
        entries.data[at]
    )
    return faults
