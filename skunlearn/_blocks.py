"""Passes over rows, one cache-sized block at a time, on threads.

The input is never copied whole or written to. Each block is brought to one layout
(C order or canonical CSR), so that results do not depend on how rows are stored.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from ._centred import ROWS_PER_SWEEP, Centred, centre_rows
from ._threads import parallel_map
from ._typing import Floats, Matrix, Positions

T = TypeVar("T")
Join: TypeAlias = Callable[[list], T]

BLOCK_BYTES = 2**21
# Up to this many values float32 input is promoted, and so gives exactly the result
# of its float64 copy. Beyond it the promotion would cost as much as the whole fit.
MAX_PROMOTED_VALUES = 2**24
# Few enough to keep the threads from waiting on the interpreter, and a constant, so
# that sums round alike on any number of threads.
_MAX_BATCHES = 32


class Block:
    """Consecutive rows, of which the first is row ``start`` of their set."""

    def __init__(self, values: Matrix, start: int = 0) -> None:
        self.values = values
        self.rows = slice(start, start + values.shape[0])
        self._last: tuple[Floats, Centred] | None = None

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def centred(self, centre: Floats) -> Centred:
        """The rows minus ``centre``; jobs in one pass share the subtraction."""
        if self._last is None or self._last[0] is not centre:
            self._last = centre, centre_rows(self.values, centre)
        return self._last[1]


class Deferred(Generic[T]):
    """A job that joins the next pass over its rows, to spare a pass of its own."""

    def __init__(self, rows: Rows, job: Callable[[Block], Any], join: Join[T]) -> None:
        self._rows: Rows | None = rows
        self.job, self.join = job, join
        self.parts: list | None = None

    @cached_property
    def result(self) -> T:
        if self.parts is None and self._rows is not None:
            self._rows.sum(len)
        result = self.join(self.parts or [])
        # The result may outlive the fit, and must not keep the rows alive.
        self._rows = self.parts = None
        del self.job, self.join
        return result


class Rows:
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
        self._matrix = matrix
        self._positions = positions
        self._waiting: list[Deferred] = []
        self.name = name
        self.is_sparse: bool = sparse.issparse(matrix)
        self.n_features: int = matrix.shape[1]
        if dtype is None:
            large = not self.is_sparse and matrix.size > MAX_PROMOTED_VALUES
            dtype = np.float32 if large and matrix.dtype == np.float32 else np.float64
        self.dtype = np.dtype(dtype)

    def __len__(self) -> int:
        if self._positions is None:
            return int(self._matrix.shape[0])
        return len(self._positions)

    def subset(self, positions: Positions) -> Rows:
        """A view of some of the rows."""
        return Rows(self._matrix, self.name, self._locate(positions), self.dtype)

    def astype(self, dtype: Any) -> Rows:
        """A view whose blocks have another precision."""
        if self.dtype == dtype:
            return self
        return Rows(self._matrix, self.name, self._positions, dtype)

    def take(self, positions: Positions) -> Matrix:
        """A copy of a few rows, checked to be finite."""
        values = self._read(positions)
        self.check_finite(values.data if self.is_sparse else values)
        return values

    def load(self, needed_by: str) -> Matrix:
        """A copy of all the rows in float64, checked to be finite."""
        return self.astype(np.float64).take(np.arange(len(self)))

    def column(self) -> Floats:
        """The values of the only feature, in float64."""
        values = self.astype(np.float64).map(lambda block: block.values @ np.ones(1))
        self.check_finite(values)
        return values

    def defer(self, job: Callable[[Block], Any], join: Join[T]) -> Deferred[T]:
        """Leave ``reduce(job, join)`` to be done during the next pass."""
        deferred = Deferred(self, job, join)
        self._waiting.append(deferred)
        return deferred

    def map(self, job: Callable[[Block], Any], *, length: int | None = None) -> Any:
        """Join the per-row results of ``job``, on blocks of ``length`` rows."""
        return self.reduce(job, np.concatenate, length)

    def sum(self, job: Callable[[Block], Any], *, length: int | None = None) -> Any:
        """Add up the results of ``job`` in float64, always in the same order."""
        return self.reduce(job, add_up, length)

    def reduce(
        self, job: Callable[[Block], Any], join: Join[T], length: int | None = None
    ) -> T:
        """Make one pass. ``join`` gets the blocks' results in row order."""
        length = length or self.block_length
        waiting, self._waiting = self._waiting, []
        jobs = [(each.job, each.join) for each in waiting] + [(job, join)]

        def run(batch: range) -> list:
            results: list[list] = [[] for _ in jobs]
            # NaN and overflow show in the results, where check_finite names them.
            with np.errstate(all="ignore"):
                for start in batch:
                    block = Block(self._read(slice(start, start + length)), start)
                    for parts, (each_job, each_join) in zip(results, jobs, strict=True):
                        _collect(parts, each_job(block), each_join)
            return results

        starts = range(0, len(self), length)
        size = -(-len(starts) // _MAX_BATCHES)
        batches = [starts[at : at + size] for at in range(0, len(starts), size)]
        collected: list[list] = [[] for _ in jobs]
        with parallel_map(len(batches)) as run_all, np.errstate(all="ignore"):
            for results in run_all(run, batches):
                for parts, new, (_, each_join) in zip(
                    collected, results, jobs, strict=True
                ):
                    for part in new:
                        _collect(parts, part, each_join)
        for deferred, parts in zip(waiting, collected, strict=False):
            deferred.parts = parts
        return join(collected[-1])

    @cached_property
    def mean(self) -> Floats:
        ones = np.ones(self.block_length, self.dtype)
        total = self.sum(lambda block: block.values.T.dot(ones[: len(block)]))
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
        return max(1, min(length, len(self), 2**16))

    def check_finite(self, derived: Floats) -> None:
        """Explain why values ``derived`` from these rows are not finite, if so."""
        if np.isfinite(derived).all():
            return
        self._waiting.clear()
        for row, column, value in filter(None, self.reduce(_first_fault, list)):
            raise ValueError(
                f"{self.name} contains {'NaN' if np.isnan(value) else 'infinity'} "
                f"(row {self._locate(row)}, column {column}). Drop or impute such "
                "values first, or pass an imputer as the embedder."
            )
        raise ValueError(
            f"{self.name} has values too large to add or square in {self.dtype}. "
            "Rescale the features."
        )

    def _locate(self, where: Any) -> Any:
        return where if self._positions is None else self._positions[where]

    def _read(self, where: slice | Positions) -> Matrix:
        where = self._locate(where)
        if self.is_sparse:
            values = self._matrix[where].astype(self.dtype)
            values.sum_duplicates()
            return values
        if isinstance(where, slice) or not self._matrix.flags.c_contiguous:
            return np.ascontiguousarray(self._matrix[where], dtype=self.dtype)
        return self._matrix.take(where, axis=0).astype(self.dtype, copy=False)


def add_up(parts: list) -> Any:
    total = np.asarray(parts[0], dtype=np.float64)
    return sum(parts[1:], start=total)


def _collect(parts: list, part: Any, join: Join) -> None:
    parts.append(part)
    # Sums may be large matrices, and should not pile up.
    if join is add_up:
        parts[:] = [add_up(parts)]


def stack(matrices: list[Matrix]) -> Matrix:
    """Join the results of ``Rows.take``."""
    if sparse.issparse(matrices[0]):
        return sparse.vstack(matrices, format="csr")
    return np.concatenate(matrices)


def _first_fault(block: Block) -> tuple[int, int, float] | None:
    entries = sparse.coo_array(block.values)
    for at in np.flatnonzero(~np.isfinite(entries.data))[:1]:
        return block.rows.start + entries.row[at], entries.col[at], entries.data[at]
    return None
