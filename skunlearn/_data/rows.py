"""Passes over rows, one cache-sized block at a time, on threads.

The input is never copied whole or written to. Each block is brought to one layout
(C order or canonical CSR), so that results do not depend on how rows are stored.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Floats, Matrix, Positions
from .centred import ROWS_PER_SWEEP, Centred, centre_rows
from .threads import Scratch, parallel_map

T = TypeVar("T")
Join: TypeAlias = Callable[[list], T]

BLOCK_BYTES = 2**21
# Up to this many values float32 input is promoted, and so gives exactly the result
# of its float64 copy. Beyond it the promotion would cost as much as the whole fit.
MAX_PROMOTED_VALUES = 2**24
MAX_LOADED_VALUES = 2**29
# Few enough to keep the threads from waiting on the interpreter, and a constant, so
# that sums round alike on any number of threads.
_MAX_BATCHES = 32


class Block:
    """Consecutive rows, of which the first is row ``start`` of their set."""

    def __init__(
        self, values: Matrix, start: int = 0, scratch: Scratch | None = None
    ) -> None:
        self.values, self._scratch = values, scratch
        self.rows = slice(start, start + values.shape[0])
        self._last: tuple[Floats, Centred] | None = None

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def centred(self, centre: Floats) -> Centred:
        """The rows minus ``centre``; jobs in one pass share the subtraction."""
        if self._last is None or self._last[0] is not centre:
            self._last = centre, centre_rows(self.values, centre, self._scratch)
            self._scratch = None  # A job may still be using what is in it.
        return self._last[1]


class Job(NamedTuple):
    """``join`` gets ``function(block, *per_row)`` for each block, in row order.

    The arrays ``per_row`` are cut to the block. Dask sends the function to every worker,
    so it should hold nothing that grows with the rows.
    """

    function: Callable[..., Any]
    join: Join
    per_row: tuple[NDArray, ...] = ()


class Deferred(Generic[T]):
    """A job that joins the next pass over its rows, to spare a pass of its own."""

    def __init__(self, rows: Rows, job: Job) -> None:
        self._rows, self.job = rows, job
        self.parts: list | None = None

    @cached_property
    def result(self) -> T:
        if self.parts is None:
            self._rows.sum(len)
        result = self.job.join(self.parts or [])
        # The result may outlive the fit, and must not keep the rows alive.
        del self._rows, self.job, self.parts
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

    def __len__(self) -> int:
        if self._positions is None:
            return int(self._matrix.shape[0])
        return len(self._positions)

    def subset(self, positions: Positions) -> Self:
        """A view of some of the rows."""
        return type(self)(self._matrix, self.name, self._locate(positions), self.dtype)

    def astype(self, dtype: Any) -> Rows:
        """A view whose blocks have another precision."""
        if self.dtype == dtype:
            return self
        return type(self)(self._matrix, self.name, self._positions, dtype)

    def take(self, positions: Positions) -> Matrix:
        """A copy of a few rows, checked to be finite."""
        values = self._read(positions)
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
        return self.astype(np.float64).take(np.arange(len(self)))

    def column(self) -> Floats:
        """The values of the only feature, in float64."""
        values = self.astype(np.float64).map(lambda block: block.values @ np.ones(1))
        self.check_finite(values)
        return values

    def defer(self, job: Callable[[Block], Any], join: Join[T]) -> Deferred[T]:
        """Leave ``reduce(job, join)`` to be done during the next pass."""
        deferred: Deferred[T] = Deferred(self, Job(job, join))
        self._waiting.append(deferred)
        return deferred

    def map(self, job: Callable[[Block], Any], *, length: int | None = None) -> Any:
        """Join the per-row results of ``job``, on blocks of ``length`` rows."""
        return self.reduce(job, np.concatenate, length)

    def sum(
        self, job: Callable[..., Any], *per_row: NDArray, length: int | None = None
    ) -> Any:
        """Add up the results of ``job`` in float64, always in the same order."""
        return self.reduce(job, add_up, length, per_row)

    def reduce(
        self,
        job: Callable[..., Any],
        join: Join[T],
        length: int | None = None,
        per_row: tuple[NDArray, ...] = (),
    ) -> T:
        """Make one pass; see ``Job``."""
        waiting = self._take_waiting()
        *others, own = self._run(
            [*(d.job for d in waiting), Job(job, join, per_row)], length
        )
        for deferred, parts in zip(waiting, others, strict=True):
            deferred.parts = parts
        with np.errstate(all="ignore"):
            return join(own)

    def blocks(self, length: int) -> list[Block]:
        """All blocks at once. They are views if the rows have the blocks' layout."""
        matrix = self._matrix
        as_stored = self._positions is None and not self.is_sparse
        if as_stored and matrix.flags.c_contiguous and matrix.dtype == self.dtype:
            return [
                Block(matrix[at : at + length], at) for at in range(0, len(self), length)
            ]
        return self.reduce(lambda block: block, list, length)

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
        total = self.expect_mean().result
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
        ordered = self._positions if self._positions is None else np.sort(self._positions)
        in_order = type(self)(self._matrix, self.name, ordered, self.dtype)
        for row, column, value in filter(None, in_order.reduce(_first_fault, list)):
            raise ValueError(
                f"{self.name} contains {'NaN' if np.isnan(value) else 'infinity'} "
                f"(row {in_order._locate(row)}, column {column}). Drop or impute such "
                "values first, or pass an imputer as the embedder."
            )
        raise ValueError(
            f"{self.name} has values too large to add or square in {self.dtype}. "
            "Rescale the features."
        )

    def _take_waiting(self) -> list[Deferred]:
        waiting, self._waiting = self._waiting, []
        return waiting

    def _run(self, jobs: list[Job], length: int | None, first_row: int = 0) -> list[list]:
        """The parts of each job's result. Blocks are numbered from ``first_row``."""
        length, scratch = length or self.block_length, Scratch()

        def run(batch: range) -> list[list]:
            results: list[list] = [[] for _ in jobs]
            # NaN and overflow show in the results, where check_finite names them.
            with np.errstate(all="ignore"):
                for start in batch:
                    rows = slice(start, start + length)
                    block = Block(self._read(rows), first_row + start, scratch)
                    for parts, job in zip(results, jobs, strict=True):
                        part = job.function(
                            block, *(values[rows] for values in job.per_row)
                        )
                        _collect(parts, [part], job)
            return results

        starts = range(0, len(self), length)
        size = -(-len(starts) // _MAX_BATCHES)
        batches = [starts[at : at + size] for at in range(0, len(starts), size)]
        collected: list[list] = [[] for _ in jobs]
        with parallel_map(len(batches)) as run_all, np.errstate(all="ignore"):
            for results in run_all(run, batches):
                for parts, new, job in zip(collected, results, jobs, strict=True):
                    _collect(parts, new, job)
        return collected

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


def _column_sums(block: Block) -> Floats:
    return block.values.T.dot(np.ones(len(block), block.values.dtype))


def _collect(parts: list, new: list, job: Job) -> None:
    parts += new
    # Sums may be large matrices, and should not pile up.
    if job.join is add_up:
        parts[:] = [add_up(parts)]


def stack(matrices: list[Matrix]) -> Matrix:
    """Join the results of ``Rows.take``."""
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr")
    return np.concatenate(matrices)


def _first_fault(block: Block) -> tuple[int, int, float] | None:
    entries = sparse.coo_array(block.values)
    for at in np.flatnonzero(~np.isfinite(entries.data))[:1]:
        return block.rows.start + entries.row[at], entries.col[at], entries.data[at]
    return None
