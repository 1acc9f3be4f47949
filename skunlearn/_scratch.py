"""Memory that one pass uses again for each block."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray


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
