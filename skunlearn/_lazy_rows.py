"""Rows that live in a Dask collection. Workers run the same jobs on the same blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from threading import get_ident
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ._blocks import Block, Job, Rows, add_up, stack
from ._partitioned import Partitioned, chosen_positions, compute, delayed
from ._typing import Matrix, Positions, Table
from ._validation import as_matrix

# Workers merge this many partitions' results at a time, so sums reach the client once.
_FAN_IN = 16

#: For each request, the parts of each of its jobs' results.
_Results: TypeAlias = dict[int, list[list]]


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
        return _run_together([(self, jobs)], length)[0]

    def _shares(self, jobs: list[Job], length: int | None) -> Iterator[tuple[Any, _Share]]:
        """Each partition that has some of the rows, with its share of the jobs."""
        positions, order = self._positions, np.s_[:]
        if positions is not None and self._needs_sorting(positions):
            order = np.argsort(positions)  # type: ignore[assignment]
            positions = positions[order]
        per_row = [[values[order] for values in job.per_row] for job in jobs]
        for (part, n_rows, bits), own in self._matrix.table.divide(positions):
            own_jobs = [
                Job(
                    job.function,
                    add_up if job.join is add_up else list,
                    tuple(v[own] for v in values),
                )
                for job, values in zip(jobs, per_row, strict=True)
            ]
            yield part, _Share(own_jobs, self, length, n_rows, bits, own.start)

    @staticmethod
    def _needs_sorting(positions: Positions | None) -> bool:
        return positions is not None and bool(np.any(positions[1:] < positions[:-1]))


class _PartitionRows(Rows):
    """Dask's workers return freed memory to the system, and pay to get it again.

    So each thread picks its rows into one buffer. No job may keep a view of its block.
    """

    @cached_property
    def _buffers(self) -> dict[int, NDArray]:
        return {}

    def _read(self, where: slice | Positions) -> Matrix:
        matrix = self._matrix
        if self._positions is None or self.is_sparse or not matrix.flags.c_contiguous:
            return super()._read(where)
        chosen, buffer = self._positions[where], self._buffers.get(get_ident())
        if buffer is None or len(buffer) < len(chosen):
            buffer = np.empty((len(chosen), self.n_features), matrix.dtype)
            self._buffers[get_ident()] = buffer
        # In any mode but "raise", take writes straight into the buffer.
        picked = matrix.take(chosen, axis=0, out=buffer[: len(chosen)], mode="clip")
        return picked.astype(self.dtype, copy=False)


class _Share:
    """What a worker does with one partition, for one set of rows."""

    def __init__(
        self,
        jobs: list[Job],
        rows: LazyRows,
        block_length: int | None,
        n_rows: int,
        bits: NDArray | None,
        first_row: int,
    ) -> None:
        self._jobs, self._block_length, self._first_row = jobs, block_length, first_row
        self._name, self._dtype, self._width = rows.name, rows.dtype, rows.n_features
        self._n_rows, self._bits = n_rows, bits

    def run(self, part: Table) -> list[list]:
        positions = chosen_positions(part, self._n_rows, self._bits)
        rows = _PartitionRows(
            as_matrix(part, self._name), self._name, positions, self._dtype
        )
        if rows.n_features != self._width:
            raise ValueError(f"The rows of {self._name} have unequal lengths.")
        # Large enough for huge pages, which are far cheaper to get.
        length = self._block_length or 4 * rows.block_length
        return rows._run(self._jobs, length, self._first_row)


def _run_together(
    requests: list[tuple[LazyRows, list[Job]]], length: int | None
) -> list[list[list]]:
    """One task for each partition, so that none is read before it can be used."""
    by_part: dict[Any, tuple[Any, dict[int, _Share]]] = {}
    for at, (rows, jobs) in enumerate(requests):
        for part, share in rows._shares(jobs, length):
            by_part.setdefault((id(rows._matrix), part.key), (part, {}))[1][at] = share
    tasks = [delayed(_run_shares)(part, shares) for part, shares in by_part.values()]
    sums = [[job.join is add_up for job in jobs] for _, jobs in requests]
    while len(tasks) > 1:
        groups = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
        tasks = [delayed(_merge)(group, sums) for group in groups]
    results = compute(tasks[0])[0]
    return [results[at] for at in range(len(requests))]


def _run_shares(part: Table, shares: dict[int, _Share]) -> _Results:
    return {at: share.run(part) for at, share in shares.items()}


def _merge(results: list[_Results], sums: list[list[bool]]) -> _Results:
    merged: _Results = {}
    for at, are_sums in enumerate(sums):
        if own := [each[at] for each in results if at in each]:
            joined = [list(chain(*parts)) for parts in zip(*own, strict=True)]
            merged[at] = [
                [add_up(parts)] if is_sum else parts
                for parts, is_sum in zip(joined, are_sums, strict=True)
            ]
    return merged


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
        jobs = [
            (rows, [each.job for each in own])
            for rows, own in zip(lazy, waiting, strict=True)
        ]
        for own, results in zip(waiting, _run_together(jobs, None), strict=True):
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
