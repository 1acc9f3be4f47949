"""Adding up most of a matrix's rows where they lie, with a weight of 0 for the others."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Floats, Matrix, Positions
from .passes import add_up
from .threads import parallel_map

# So many values stay in the processor's cache, where their layout hardly matters.
_FEW_VALUES = 2**20
# Longer sums would lose digits in single precision.
_RUN = 2**12
# A task of fewer values is not worth handing to a thread.
_TASK_VALUES, _MAX_TASKS = 2**20, 16


@np.errstate(all="ignore")
def sum_in_place(matrix: Matrix, positions: Positions | None) -> Floats | None:
    """The sum of the rows at ``positions``, or of all, in the matrix's own precision.

    It is None where copying the rows would be quicker, or if it is not finite.
    """
    n_rows = matrix.shape[0]
    if positions is not None and (2 * len(positions) < n_rows or is_unsorted(positions)):
        return None
    if sparse.issparse(matrix):
        total = _weights(positions, slice(0, n_rows), matrix.dtype) @ matrix
    elif isinstance(matrix, np.ndarray) and matrix.flags.forc and matrix.size > _FEW_VALUES:
        total = _sum_dense(matrix, positions)
    else:
        return None
    return total if np.isfinite(total).all() else None


def is_unsorted(positions: Positions) -> bool:
    return bool(np.any(positions[1:] < positions[:-1]))


def ascending(positions: Positions) -> Positions:
    """Sorting what is sorted already is no quicker than sorting anything else."""
    return np.sort(positions) if is_unsorted(positions) else positions


def _sum_dense(matrix: NDArray, positions: Positions | None) -> Floats:
    n_rows = len(matrix)
    n_tasks = min(_MAX_TASKS, matrix.size // _TASK_VALUES + 1)
    length = _RUN * -(-n_rows // (_RUN * n_tasks))
    stretches = [slice(at, min(at + length, n_rows)) for at in range(0, n_rows, length)]
    with parallel_map(len(stretches)) as run_all:
        return add_up(list(run_all(partial(_sum_stretch, matrix, positions), stretches)))


@np.errstate(all="ignore")
def _sum_stretch(matrix: NDArray, positions: Positions | None, rows: slice) -> Floats:
    """One product takes all the runs, as a short result would hold the interpreter lock."""
    values, weights = matrix[rows], _weights(positions, rows, matrix.dtype)
    end, width = len(values) - len(values) % _RUN, values.shape[1]
    runs = weights[:end].reshape(-1, 1, _RUN) @ values[:end].reshape(-1, _RUN, width)
    return runs.sum(axis=(0, 1), dtype=np.float64) + weights[end:] @ values[end:]


def _weights(positions: Positions | None, rows: slice, dtype: np.dtype) -> Floats:
    if positions is None:
        return np.ones(rows.stop - rows.start, dtype)
    weights = np.zeros(rows.stop - rows.start, dtype)
    own = slice(*positions.searchsorted([rows.start, rows.stop]))
    weights[positions[own] - rows.start] = 1
    return weights
