"""Rows that live in a Dask collection. Workers run the same jobs on the same blocks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..._typing import Matrix, Positions, Table
from ..matrices import as_matrix
from ..passes import Block, Deferred, Job, Join, add_up, merge_results
from ..rows import Rows, stack
from ..sums import is_unsorted
from ..survey import Survey
from .collection import compute, delayed, is_dask
from .partitions import Choice, Partitioned

# Results wait on the workers until the client fetches them, so it does that this often.
ROWS_PER_WAVE = 2**24
# Workers merge this many partitions' results at a time, so few sums reach the client.
_FAN_IN = 16

#: For the number of each request, the parts of each of its jobs' results.
_Results: TypeAlias = dict[int, list[list]]


class LazyRows(Rows):
    _matrix: Partitioned
    #: Ascending positions among these rows, and a copy of those rows on the client.
    fetched: tuple[Positions, Rows] | None = None

    @property
    def is_sparse(self) -> bool:
        return self._matrix.is_sparse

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
        if self._positions is not None and is_unsorted(self._positions):
            return results[np.argsort(np.argsort(self._positions))]
        return results

    def run(self, jobs: list[Job], length: int | None) -> list[list]:
        return _run_together([(self, jobs)], length)[0]


class _Share(NamedTuple):
    """What a worker does with one partition, for one set of rows."""

    jobs: list[Job]
    choice: Choice
    n_rows: int
    dtype: np.dtype
    block_length: int | None


def _shares(
    rows: LazyRows, jobs: list[Job], length: int | None
) -> Iterator[tuple[int, _Share]]:
    """Yield the number of each partition that has some of the rows, with its share."""
    positions, per_row = rows._positions, [job.per_row for job in jobs]
    if positions is not None and is_unsorted(positions):
        order = np.argsort(positions)
        positions = positions[order]
        per_row = [tuple(values[order] for values in each) for each in per_row]
    for number, choice, own in rows._matrix.divide(positions):
        own_jobs = [
            Job(job.function, _join_on_worker(job), tuple(each[own] for each in values))
            for job, values in zip(jobs, per_row, strict=True)
        ]
        yield number, _Share(own_jobs, choice, own.stop - own.start, rows.dtype, length)


def _join_on_worker(job: Job) -> Join:
    # Any other join may hold the client's objects, and is left to the client.
    return add_up if job.join is add_up else list


def _run_together(
    requests: list[tuple[LazyRows, list[Job]]], length: int | None
) -> list[list[list]]:
    """Make one task for each partition, so that none is read before it can be used."""
    by_part: dict[tuple[int, Partitioned], dict[int, _Share]] = {}
    for at, (rows, jobs) in enumerate(requests):
        for number, share in _shares(rows, jobs, length):
            by_part.setdefault((number, rows._matrix), {})[at] = share
    # Results are joined in the order of the tasks, and a request may skip partitions.
    places = sorted(by_part, key=lambda place: place[0])
    sizes = [sum(share.n_rows for share in by_part[at].values()) for at in places]
    waves = dict(zip(places, (np.cumsum(sizes) - 1) // ROWS_PER_WAVE, strict=True))
    merge = partial(
        _merge, [[Job(len, _join_on_worker(j)) for j in jobs] for _, jobs in requests]
    )
    surveys: list[Survey] = []
    results: _Results = {}
    for _, wave in groupby(places, waves.get):
        tasks = [
            table.task(n, partial(_run_shares, by_part[n, table])) for n, table in wave
        ]
        surveys, results = merge([(surveys, results), _merge_on_workers(tasks, merge)])
    for (number, table), found in zip(places, surveys, strict=True):
        table.surveys[number] = found
    return [results[at] for at in range(len(requests))]


def _merge_on_workers(tasks: list, merge: Callable) -> tuple[list, _Results]:
    while len(tasks) > 1:
        tasks = [
            delayed(merge)(tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)
        ]
    return compute(tasks[0])[0]


def _run_shares(shares: dict[int, _Share], matrix: Matrix) -> _Results:
    rows = {at: Rows(matrix, "", s.choice.positions(), s.dtype) for at, s in shares.items()}
    return {at: rows[at].run(s.jobs, s.block_length) for at, s in shares.items()}


def _merge(
    jobs: list[list[Job]], found: list[tuple[list, _Results]]
) -> tuple[list, _Results]:
    """Join the surveys and the results of consecutive partitions."""
    merged = {
        at: merge_results(own, [results[at] for _, results in found if at in results])
        for at, own in enumerate(jobs)
    }
    return [each for surveys, _ in found for each in surveys], merged


def as_rows(table: Table, name: str) -> Rows:
    """The numeric rows of a table in memory or in partitions."""
    table = Partitioned(table, name) if is_dask(table) else table
    if isinstance(table, Partitioned):
        return LazyRows(table, name)
    return Rows(as_matrix(table, name), name)


def gather(
    requests: Sequence[tuple[Rows, Positions]], *, finish: bool = False
) -> list[Rows]:
    """Small samples of rows, as rows that are quick to read again.

    From Dask they are fetched in one joint pass, which also takes any expected mean. The
    rows keep what was fetched, so a part of it costs no further pass. To ``finish`` is to
    have that pass do all the jobs that these rows have deferred.
    """
    lacking = {}
    for rows in dict.fromkeys(rows for rows, _ in requests if isinstance(rows, LazyRows)):
        wanted = np.sort(np.concatenate([at for own, at in requests if own is rows]))
        wanted = wanted[np.diff(wanted, prepend=-1) > 0]
        if finish or rows.fetched is None or not _are_among(wanted, rows.fetched[0]):
            lacking[rows] = wanted
    if lacking:
        _fetch(lacking, finish)
    return [
        rows.fetched[1].subset(np.searchsorted(rows.fetched[0], positions))
        if isinstance(rows, LazyRows) and rows.fetched
        else rows.subset(positions)
        for rows, positions in requests
    ]


def _are_among(positions: Positions, ascending: Positions) -> bool:
    return np.array_equal(
        np.append(ascending, -1)[ascending.searchsorted(positions)], positions
    )


def _fetch(wanted: dict[LazyRows, Positions], finish: bool) -> None:
    samples = [rows.subset(positions) for rows, positions in wanted.items()]
    copies = [rows.defer(_copy_values, stack) for rows in samples]
    beside = [rows for rows in wanted if finish or rows.awaits_mean]
    waiting = [(rows, rows.take_waiting()) for rows in [*samples, *beside]]
    jobs = [(rows, [each.job for each in own]) for rows, own in waiting]
    _hand_over([each for _, own in waiting for each in own], _run_together(jobs, None))
    for rows, sample, copy in zip(wanted, samples, copies, strict=True):
        values = sample._in_order(copy.result)
        stored = values.data if rows.is_sparse else values
        sample.check_finite(np.array([stored.min(initial=0), stored.max(initial=0)]))
        rows.fetched = wanted[rows], Rows(values, rows.name, dtype=rows.dtype)


def _copy_values(block: Block) -> Matrix:
    return block.values.copy()


def _hand_over(waiting: list[Deferred], results: list[list[list]]) -> None:
    for deferred, parts in zip(waiting, chain(*results), strict=True):
        deferred.parts = parts
