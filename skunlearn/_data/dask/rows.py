"""Rows that live in a Dask collection. Workers run the same jobs on the same blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..._typing import Matrix, Positions, Table
from ..matrices import as_matrix
from ..rows import Block, Job, Rows, add_up, stack
from ..threads import Scratch
from .partitions import Choice, Partitioned
from .tasks import compute, delayed, in_waves

# Workers merge this many partitions' results at a time, so few sums reach the client.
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
        return _fetch([self.subset(positions)])[0]

    def load(self, needed_by: str) -> Matrix:
        raise ValueError(
            f"{needed_by} needs all rows in memory, and {self.name} is a Dask collection. "
            "Use 'random', 'selective', 'likelihood_ratio' without a classifier or "
            "'matching', or call .compute() on it first."
        )

    def map(self, job: Any, *, length: int | None = None) -> Any:
        return self._in_order(super().map(job, length=length))

    def _in_order(self, results: Any) -> Any:
        """Passes go by ascending position, which need not be the order of these rows."""
        if self._positions is not None and _is_unsorted(self._positions):
            return results[np.argsort(np.argsort(self._positions))]
        return results

    def _run(self, jobs: list[Job], length: int | None, first_row: int = 0) -> list[list]:
        return _run_together([(self, jobs)], length)[0]

    def _shares(self, jobs: list[Job], length: int | None) -> Iterator[tuple[int, _Share]]:
        """The number of each partition that has some of the rows, with its share."""
        positions, per_row = self._positions, [job.per_row for job in jobs]
        if positions is not None and _is_unsorted(positions):
            order = np.argsort(positions)
            positions = positions[order]
            per_row = [tuple(values[order] for values in each) for each in per_row]
        for number, choice, own in self._matrix.table.divide(positions):
            own_jobs = [
                Job(
                    job.function,
                    add_up if job.join is add_up else list,
                    tuple(v[own] for v in values),
                )
                for job, values in zip(jobs, per_row, strict=True)
            ]
            yield number, _Share(own_jobs, self, length, choice, own)


def _is_unsorted(positions: Positions) -> bool:
    return bool(np.any(positions[1:] < positions[:-1]))


class _PartitionRows(Rows):
    """They are picked into scratch memory, so no job may keep a view of its block."""

    @cached_property
    def _scratch(self) -> Scratch:
        return Scratch()

    def _read(self, where: slice | Positions) -> Matrix:
        matrix = self._matrix
        if self._positions is None or self.is_sparse or not matrix.flags.c_contiguous:
            return super()._read(where)
        chosen = self._positions[where]
        out = self._scratch.array((len(chosen), self.n_features), matrix.dtype)
        # In any mode but "raise", take writes straight into its output.
        matrix.take(chosen, axis=0, out=out, mode="clip")
        return out.astype(self.dtype, copy=False)


class _Share:
    """What a worker does with one partition, for one set of rows."""

    def __init__(
        self,
        jobs: list[Job],
        rows: LazyRows,
        block_length: int | None,
        choice: Choice,
        own: slice,
    ) -> None:
        self._jobs, self._block_length, self._first_row = jobs, block_length, own.start
        self.name, self._dtype, self._width = rows.name, rows.dtype, rows.n_features
        self._choice, self.n_rows = choice, own.stop - own.start

    def run(self, matrix: Matrix) -> list[list]:
        rows = _PartitionRows(matrix, self.name, self._choice.among(matrix), self._dtype)
        if rows.n_features != self._width:
            raise ValueError(f"The rows of {self.name} have unequal lengths.")
        return rows._run(self._jobs, self._block_length, self._first_row)


def _run_together(
    requests: list[tuple[LazyRows, list[Job]]], length: int | None
) -> list[list[list]]:
    """One task for each partition, so that none is read before it can be used."""
    by_part: dict[tuple[Partitioned, int], dict[int, _Share]] = {}
    for at, (rows, jobs) in enumerate(requests):
        for number, share in rows._shares(jobs, length):
            by_part.setdefault((rows._matrix.table, number), {})[at] = share
    # Results are joined in the order of the tasks, and a request may skip partitions.
    by_part = dict(sorted(by_part.items(), key=lambda item: item[0][1]))
    tasks = [
        table.parts.task(number, _run_shares, shares)
        for (table, number), shares in by_part.items()
    ]
    n_rows = [sum(share.n_rows for share in shares.values()) for shares in by_part.values()]
    sums = [[job.join is add_up for job in jobs] for _, jobs in requests]
    results: _Results = {}
    for wave in in_waves(tasks, n_rows):
        results = _merge([results, _merge_on_workers(wave, sums)], sums)
    return [results[at] for at in range(len(requests))]


def _merge_on_workers(tasks: list, sums: list[list[bool]]) -> _Results:
    while len(tasks) > 1:
        groups = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
        tasks = [delayed(_merge)(group, sums) for group in groups]
    return compute(tasks[0])[0]


def _run_shares(part: Table, shares: dict[int, _Share]) -> _Results:
    matrix = as_matrix(part, next(iter(shares.values())).name)
    return {at: share.run(matrix) for at, share in shares.items()}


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
    first = int(np.flatnonzero(table.lengths)[0])
    width, kind, is_sparse = compute(table.parts.task(first, _describe, name))[0]
    return LazyRows(
        LazyMatrix(table, (len(table), width), kind, is_sparse), name, dtype=dtype
    )


def _describe(part: Table, name: str) -> tuple[int, np.dtype, bool]:
    matrix = as_matrix(part, name)
    return matrix.shape[1], matrix.dtype, sparse.issparse(matrix)


def gather(requests: Sequence[tuple[Rows, Positions]]) -> list[Rows]:
    """Small samples of rows, as rows that are quick to read again.

    From Dask they are fetched in one joint pass, which also takes any expected mean.
    """
    samples = [rows.subset(positions) for rows, positions in requests]
    lazy = {at: rows for at, rows in enumerate(samples) if isinstance(rows, LazyRows)}
    whole = dict.fromkeys(rows for rows, _ in requests if isinstance(rows, LazyRows))
    fetched = _fetch(list(lazy.values()), [rows for rows in whole if rows.awaits_mean])
    for (at, rows), values in zip(lazy.items(), fetched, strict=True):
        samples[at] = Rows(values, rows.name, dtype=rows.dtype)
    return samples


def _fetch(samples: list[LazyRows], beside: Sequence[LazyRows] = ()) -> list[Matrix]:
    """Checked copies, from a pass that also does the waiting jobs of ``beside``."""
    if not samples:
        return []
    copies = [rows.defer(_copy_values, stack) for rows in samples]
    waiting = [(rows, rows._take_waiting()) for rows in [*samples, *beside]]
    jobs = [(rows, [each.job for each in own]) for rows, own in waiting]
    for (_, own), results in zip(waiting, _run_together(jobs, None), strict=True):
        for deferred, parts in zip(own, results, strict=True):
            deferred.parts = parts
    for rows, copy in zip(samples, copies, strict=True):
        rows.check_finite(copy.result.data if rows.is_sparse else copy.result)
    return [rows._in_order(copy.result) for rows, copy in zip(samples, copies, strict=True)]


def _copy_values(block: Block) -> Matrix:
    return block.values.copy()
