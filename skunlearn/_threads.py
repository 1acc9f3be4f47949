"""Threads for passes over rows, borrowed from BLAS so that its limits bind us too."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_borrowed = threading.RLock()
_maps: list[Callable] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[Callable]:
    """Keep BLAS to one thread, and yield a ``map`` on as many threads as it had.

    Nested uses share the threads. It is also for small products before a pass: once
    woken, BLAS threads spin for a while on the cores that the pass needs.
    """
    # The limit is process-wide, so a second, concurrent caller must leave it alone.
    if not _borrowed.acquire(blocking=False):
        yield map
        return
    try:
        if _maps:
            yield _maps[0]
            return
        n_threads = max((lib["num_threads"] for lib in _blas().info()), default=1)
        pool = ThreadPoolExecutor(n_threads)
        _maps.append(pool.map if n_threads > 1 else map)
        with _blas().limit(limits=1):
            try:
                yield _maps[0]
            finally:
                _maps.clear()
                pool.shutdown(cancel_futures=True)
    finally:
        _borrowed.release()


@contextmanager
def parallel_map(n_tasks: int) -> Iterator[Callable]:
    """Yield a ``map`` that runs on threads if there are several tasks."""
    if n_tasks < 2:
        yield map
    else:
        with serial_blas() as threaded:
            yield threaded
