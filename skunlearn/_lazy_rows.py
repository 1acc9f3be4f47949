"""Rows that live in a Dask collection. Workers run the same jobs on the same blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._blocks import Block, Job, Rows, add_up, stack
from ._partitioned import Partitioned, chosen_positions, compute, delayed
from ._typing import Matrix, Positions, Table
from ._validation import as_matrix

# Workers merge this many partitions' results at a time, so sums reach the client once.
_FAN_IN = 16


@dataclass(frozen=True)
class LazyMatrix:
    """What ``Rows`` needs to know of a collection, from its first rows."""

    table: Partitioned
    shape: tuple[int, int]
    dtype: np.dtype
    is_sparse: bool

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]


class LazyRows(Rows):
    _matrix: LazyMatrix

    @property
    def is_sparse(self) -> bool:
        return self._matrix.is_sparse

    def take(self, positions: Positions) -> Matrix:
        values = self.subset(positions).reduce(_copy_values, stack)
        if self._needs_sorting(located := self._locate(positions)):
            values = values[np.argsort(np.argsort(located))]
        self.check_finite(values.data if self.is_sparse else values)
        return values

    def load(self, needed_by: str) -> Matrix:
        raise ValueError(
            f"{needed_by} needs all rows in memory, and {self.name} is a Dask collection. "
            "Use 'random', 'selective', 'likelihood_ratio' without a classifier or "
            "'matching', or call .compute() on it first."
        )

    def map(self, job: Any, *, length: int | None = None) -> Any:
        results = super().map(job, length=length)
        if self._needs_sorting(self._positions):
            return results[np.argsort(np.argsort(self._positions))]  # type: ignore[arg-type]
        return results

    def _run(self, jobs: list[Job], length: int | None, first_row: int = 0) -> list[list]:
        return compute(self._plan(jobs, length))[0]

    def _plan(self, jobs: list[Job], length: int | None) -> Any:
        positions, order = self._positions, slice(None)
        if positions is not None and self._needs_sorting(positions):
            order = np.argsort(positions)  # type: ignore[assignment]
            positions = positions[order]
        per_row = [[values[order] for values in job.per_row] for job in jobs]
        # One copy for each worker, not for each partition.
        work = delayed(
            _Work(
                [job.function for job in jobs],
                [job.join is add_up for job in jobs],
                self,
                length,
            )
        )
        tasks = [
            delayed(_Work.run)(
                work, *piece, own.start, [[v[own] for v in each] for each in per_row]
            )
            for piece, own in self._matrix.table.divide(positions)
        ]
        while len(tasks) > 1:
            groups = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
            tasks = [delayed(_Work.merge)(work, group) for group in groups]
        return tasks[0]

    @staticmethod
    def _needs_sorting(positions: Positions | None) -> bool:
        return positions is not None and bool(np.any(positions[1:] < positions[:-1]))


class _Work:
    """What a worker does with a partition."""

    def __init__(
        self, functions: list, sums: list[bool], rows: LazyRows, length: int | None
    ) -> None:
        self._functions, self._sums, self._length = functions, sums, length
        self._name, self._dtype, self._width = rows.name, rows.dtype, rows.n_features

    def run(
        self, part: Table, length: int, bits: NDArray | None, first_row: int, per_row: list
    ) -> list[list]:
        positions = chosen_positions(part, length, bits)
        rows = Rows(as_matrix(part, self._name), self._name, positions, self._dtype)
        if rows.n_features != self._width:
            raise ValueError(f"The rows of {self._name} have unequal lengths.")
        jobs = [
            Job(function, add_up if is_sum else list, tuple(values))
            for function, is_sum, values in zip(
                self._functions, self._sums, per_row, strict=True
            )
        ]
        return rows._run(jobs, self._length, first_row)

    def merge(self, results: list[list[list]]) -> list[list]:
        merged = [
            [part for parts in each for part in parts]
            for each in zip(*results, strict=True)
        ]
        return [
            [add_up(parts)] if is_sum else parts
            for parts, is_sum in zip(merged, self._sums, strict=True)
        ]


def as_rows(table: Table, name: str, dtype: Any = None) -> Rows:
    """The numeric rows of a table in memory or in partitions."""
    if not isinstance(table, Partitioned):
        return Rows(as_matrix(table, name), name, dtype=dtype)
    (part, *_), _ = next(table.divide(None))
    width, kind, is_sparse = compute(delayed(_describe)(part, name))[0]
    return LazyRows(
        LazyMatrix(table, (len(table), width), kind, is_sparse), name, dtype=dtype
    )


def _describe(part: Table, name: str) -> tuple[int, np.dtype, bool]:
    matrix = as_matrix(part, name)
    return matrix.shape[1], matrix.dtype, sparse.issparse(matrix)


def gather(requests: Sequence[tuple[Rows, Positions]]) -> list[Rows]:
    """Small samples of rows, as rows that are quick to read again.

    From Dask they are fetched in one joint pass, with any jobs that are waiting.
    """
    fetched = {
        at: rows.defer(partial(_rows_among, np.sort(positions)), stack)
        for at, (rows, positions) in enumerate(requests)
        if isinstance(rows, LazyRows)
    }
    lazy = list(
        {id(rows): rows for rows, _ in requests if isinstance(rows, LazyRows)}.values()
    )
    if lazy:
        waiting = [rows._take_waiting() for rows in lazy]
        plans = (
            rows._plan([d.job for d in own], None)
            for rows, own in zip(lazy, waiting, strict=True)
        )
        for own, results in zip(waiting, compute(*plans), strict=True):
            for deferred, parts in zip(own, results, strict=True):
                deferred.parts = parts
    samples = []
    for at, (rows, positions) in enumerate(requests):
        if at in fetched:
            values = fetched[at].result
            rows.check_finite(values.data if rows.is_sparse else values)
            rows, positions = (
                Rows(values, rows.name, dtype=rows.dtype),
                np.argsort(np.argsort(positions)),
            )
        samples.append(rows.subset(positions))
    return samples


def _rows_among(positions: Positions, block: Block) -> Matrix:
    first, last = np.searchsorted(positions, [block.rows.start, block.rows.stop])
    return block.values[positions[first:last] - block.rows.start]


def _copy_values(block: Block) -> Matrix:
    return block.values.copy()
