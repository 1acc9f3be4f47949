"""Threads for passes over rows, borrowed from BLAS so that its limits bind us too."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_borrowed = threading.RLock()
_lent: list[int] = []


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[int]:
    """Keep BLAS to one thread, and yield the number that it had.

    Also for small products before a pass: once woken, BLAS threads spin for a while
    on the cores that the pass needs.
    """
    # The limit is process-wide, so a second, concurrent caller must leave it alone.
    if not _borrowed.acquire(blocking=False):
        yield 1
        return
    try:
        if _lent:
            yield _lent[0]
            return
        _lent.append(max((lib["num_threads"] for lib in _blas().info()), default=1))
        try:
            with _blas().limit(limits=1):
                yield _lent[0]
        finally:
            _lent.clear()
    finally:
        _borrowed.release()


@contextmanager
def parallel_map(n_tasks: int) -> Iterator[Callable]:
    """Yield a ``map`` that runs on threads if there are several tasks."""
    if n_tasks < 2:
        yield map
        return
    with serial_blas() as n_threads:
        pool = ThreadPoolExecutor(min(n_threads, n_tasks))
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)
