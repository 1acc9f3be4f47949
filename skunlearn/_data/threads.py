"""Threads for passes over rows, borrowed from BLAS so that its limits bind us too."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

_borrowed = threading.RLock()
# While BLAS is held to one thread: the map that stands in for it, and its own count.
_loans: list[tuple[Callable, int]] = []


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
        if _loans:
            yield _loans[0][0]
            return
        n_threads = max((lib["num_threads"] for lib in _blas().info()), default=1)
        pool = ThreadPoolExecutor(n_threads)
        _loans.append((pool.map if n_threads > 1 else map, n_threads))
        with _blas().limit(limits=1):
            try:
                yield _loans[0][0]
            finally:
                _loans.clear()
                pool.shutdown(cancel_futures=True)
    finally:
        _borrowed.release()


@contextmanager
def threaded_blas() -> Iterator[None]:
    """Give BLAS its threads back for one large call inside ``serial_blas``."""
    with ExitStack() as stack:
        if _borrowed.acquire(blocking=False):
            stack.callback(_borrowed.release)
            if _loans:
                stack.enter_context(_blas().limit(limits=_loans[0][1]))
        yield


@contextmanager
def parallel_map(n_tasks: int) -> Iterator[Callable]:
    """Yield a ``map`` that runs on threads if there are several tasks."""
    if n_tasks < 2:
        yield map
    else:
        with serial_blas() as threaded:
            yield threaded


class Scratch(threading.local):
    """One buffer for each thread.

    Where freed memory goes back to the system, as on Dask's workers, getting it again
    costs more than the arithmetic that it is for.
    """

    _buffer: NDArray | None = None

    def array(self, shape: tuple[int, ...], dtype: Any) -> NDArray:
        """It overwrites the last one that this thread was given."""
        size = math.prod(shape)
        if self._buffer is None or len(self._buffer) < size or self._buffer.dtype != dtype:
            self._buffer = np.empty(size, dtype)
        return self._buffer[:size].reshape(shape)
