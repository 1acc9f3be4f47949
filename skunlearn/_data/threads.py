"""Threads for passes over rows. There are as many as BLAS may use, so its limits apply."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

# The limit on BLAS is process-wide, so only one caller at a time may change it.
_blas_limit_lock = threading.Lock()


class _Pool(threading.local):
    """The threads that stand in for those of BLAS, known to the caller that made them."""

    map: Callable | None = None
    size = 0


_pool = _Pool()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[Callable]:
    """Keep BLAS to one thread, and yield a ``map`` on as many threads as it had.

    Nested uses share the threads. It is also for small products before a pass: once
    woken, BLAS threads spin for a while on the cores that the pass needs.
    """
    if not _blas_limit_lock.acquire(blocking=False):
        yield _pool.map or map
        return
    executor = None
    try:
        _pool.size = max((lib["num_threads"] for lib in _blas().info()), default=1)
        executor = ThreadPoolExecutor(max(_pool.size - 1, 1))
        _pool.map = partial(_map_with_help, executor) if _pool.size > 1 else map
        with _blas().limit(limits=1):
            yield _pool.map
    finally:
        _pool.map = None
        _blas_limit_lock.release()
        if executor is not None:
            executor.shutdown(cancel_futures=True)


def _map_with_help(helpers: Executor, function: Callable, items: Sequence) -> Iterator:
    """The results in order. The caller works too, as waking it would cost a short task."""
    tasks, results, n_given = deque(enumerate(items)), {}, 0

    def do_one() -> bool:
        try:
            at, item = tasks.popleft()
        except IndexError:
            return False
        results[at] = function(item)
        return True

    def do_all() -> None:
        while do_one():
            pass

    helping = [helpers.submit(do_all) for _ in range(min(_pool.size, len(items)) - 1)]
    try:
        while do_one():
            while n_given in results:
                yield results.pop(n_given)
                n_given += 1
    finally:
        tasks.clear()
    for future in helping:
        if not future.cancel():
            future.result()
    yield from map(results.pop, range(n_given, len(items)))


def threaded_blas() -> Any:
    """A context that gives BLAS its threads back for a call inside ``serial_blas``."""
    return _blas().limit(limits=_pool.size) if _pool.map else nullcontext()


def parallel_map(n_tasks: int) -> Any:
    """A context that yields a ``map``, which runs on threads if there are several tasks."""
    return serial_blas() if n_tasks > 1 else nullcontext(map)


class Scratch(threading.local):
    """Named buffers for each thread, which one pass uses again for each block.

    Where freed memory goes back to the system, as on a cluster's workers, getting it
    again costs more than the arithmetic that it is for. Steps that take turns share the
    buffer "work", so that a block and its copies stay in the processor's cache.
    """

    def array(self, name: str, shape: tuple[int, ...], dtype: Any) -> NDArray:
        """This overwrites the last array of that name that this thread was given."""
        n_bytes, buffers = math.prod(shape) * np.dtype(dtype).itemsize, vars(self)
        if len(buffers.get(name, ())) <= n_bytes:
            # From 4 MiB on, NumPy asks for large pages, which are far quicker to get.
            buffers[name] = np.empty(max(n_bytes + 1, 2**22 * (n_bytes > 2**20)), np.uint8)
        return buffers[name][:n_bytes].view(dtype).reshape(shape)
