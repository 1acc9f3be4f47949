"""The engine for passes over rows: one cache-sized block at a time, on threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats, Matrix
from .centred import Centred, centre_rows
from .threads import Scratch, parallel_map

T = TypeVar("T")
Join: TypeAlias = Callable[[list], T]

# More batches would keep the threads waiting on the interpreter.
_MAX_BATCHES = 32


class Block:
    """Consecutive rows, of which the first is row ``start`` of their set or partition.

    With ``scratch`` the next block overwrites this one, so a job must not keep a view.
    """

    def __init__(
        self, values: Matrix, start: int = 0, scratch: Scratch | None = None
    ) -> None:
        self.values, self.scratch = values, scratch
        self.rows = slice(start, start + values.shape[0])
        self._last: tuple[Floats, Centred] | None = None

    def __len__(self) -> int:
        return self.rows.stop - self.rows.start

    def spare(self) -> Scratch | None:
        """The scratch, for a job that overwrites what ``centred`` has put there."""
        self._last = None
        return self.scratch

    def centred(self, centre: Floats) -> Centred:
        """The rows minus ``centre``. Jobs in one pass share the subtraction."""
        if self._last is None or self._last[0] is not centre:
            # A job may still be using the rows minus an earlier centre.
            scratch = self.scratch if self._last is None else None
            self._last = centre, centre_rows(self.values, centre, scratch)
        return self._last[1]


class Job(NamedTuple):
    """``join`` gets ``function(block, *per_row)`` for each block, in row order.

    The arrays ``per_row`` are cut to the block. The function may be sent to other
    machines, so it should hold nothing that grows with the rows.
    """

    function: Callable[..., Any]
    join: Join
    per_row: tuple[Any, ...] = ()


class Deferred(Generic[T]):
    """A job that joins the next pass over its rows, or makes its own if none comes."""

    def __init__(self, source: "BlockSource", job: Job) -> None:
        self._source, self.job = source, job
        self.parts: list | None = None

    @cached_property
    def result(self) -> T:
        if self.parts is None:
            self._source.sum(len)
        result = self.job.join(self.parts or [])
        # The result may outlive the fit, and must not keep the rows alive.
        del self._source, self.job, self.parts
        return result


class BlockSource(ABC):
    """Rows that are read in blocks. A subclass says where the blocks come from."""

    def __init__(self) -> None:
        self._waiting: list[Deferred] = []

    def map(self, job: Callable[[Any], Any], *, length: int | None = None) -> Any:
        """Join the per-row results of ``job``, on blocks of ``length`` rows."""
        return self.reduce(Job(job, np.concatenate), length)

    def sum(
        self, job: Callable[..., Any], *per_row: NDArray, length: int | None = None
    ) -> Any:
        """Add up the results of ``job`` in float64, always in the same order."""
        return self.reduce(Job(job, add_up, per_row), length)

    def reduce(self, job: Job, length: int | None = None) -> Any:
        """Make one pass, which also does the jobs that were deferred."""
        waiting = self.take_waiting()
        *others, own = self.run([*(each.job for each in waiting), job], length)
        for deferred, parts in zip(waiting, others, strict=True):
            deferred.parts = parts
        return job.join(own)

    def defer(self, job: Callable[..., Any], join: Join[T], *per_row: Any) -> Deferred[T]:
        """Leave a job to the next pass."""
        self._waiting.append(Deferred(self, Job(job, join, per_row)))
        return self._waiting[-1]

    def take_waiting(self) -> list[Deferred]:
        waiting, self._waiting = self._waiting, []
        return waiting

    @abstractmethod
    def run(self, jobs: list[Job], length: int | None) -> list[list]:
        """The parts of each job's result."""


def run_jobs(jobs: list[Job], read: Callable[[Any], Block], places: Sequence) -> list[list]:
    """The parts of each job's result, from the block that is read at each place.

    The batches do not depend on the number of threads, so sums always round alike.
    """

    def run_batch(batch: Sequence) -> list[list]:
        results: list[list] = [[] for _ in jobs]
        # NaN and overflow show in the results, where the caller can name their cause.
        with np.errstate(all="ignore"):
            for block in map(read, batch):
                for parts, job in zip(results, jobs, strict=True):
                    part = job.function(block, *(each[block.rows] for each in job.per_row))
                    _collect(parts, [part], job)
        return results

    size = -(-len(places) // _MAX_BATCHES)
    batches = [places[at : at + size] for at in range(0, len(places), size)]
    if len(batches) == 1:
        return run_batch(places)
    with parallel_map(len(batches)) as run_all:
        return merge_results(jobs, run_all(run_batch, batches))


def merge_results(jobs: list[Job], results: Iterable[list[list]]) -> list[list]:
    """Join the parts that consecutive stretches of rows gave for each job."""
    merged: list[list] = [[] for _ in jobs]
    with np.errstate(all="ignore"):
        for result in results:
            for parts, new, job in zip(merged, result, jobs, strict=True):
                _collect(parts, new, job)
    return merged


def add_up(parts: list) -> Any:
    return sum(parts[1:], start=np.asarray(parts[0], dtype=np.float64))


def _collect(parts: list, new: list, job: Job) -> None:
    parts += new
    # Sums may be large matrices, and should not pile up.
    if job.join is add_up and len(parts) > 1:
        parts[:] = [add_up(parts)]
