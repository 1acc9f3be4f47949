"""Telling copies of a row from rows that are equal by chance.

A witness remembers a copy from the rows that it was fitted on, and copies are no new
evidence. But in discrete data equal rows are separate draws. So equal rows are read as
copies as well only if there are far more of them than in a table with shuffled columns.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data.dask.rows import gather
from .._data.hashing import Keys, block_keys, join_keys, row_keys
from .._data.matrices import as_array, as_grid, column_at
from .._data.rows import Rows
from .._data.sums import ascending
from .._data.tables import count_rows, take_rows
from .._typing import Positions, Table
from ._holdout import Draw, Limits, draw_by_unit

# Columns that depend on each other give more equal rows than shuffled ones do.
_TIMES_CHANCE = 10
# So few repeats can be luck, and are too few to pass any confidence band.
_FEW_REPEATS = 5
# A value that fills this share of a column is a category, and not a copy.
_COMMON_SHARE = 0.05
# Up to this width sparse rows are judged as dense ones are.
_MAX_DENSE_WIDTH = 64


def draw_without_copies(
    views: list[tuple[Table, Table]],
    draw: Draw,
    limits: Limits,
    rng: np.random.Generator,
    *,
    quick: bool,
) -> Draw | None:
    """Another draw, in which equal rows are one unit, or None if chance explains them.

    Each of the ``views`` has the forget and the retain rows in some features.
    If ``quick``, that is judged from a sample in which a doubled table has 200 repeats.
    """
    rows = draw.joined(draw.independent)
    examined = [_sample_of(own, rng) if quick else ascending(own) for own in rows]
    units: list[Keys | None] = [None, None]
    seen = [0, 0]
    # An embedder may drop the columns in which copies differ, such as their times.
    for view in views:
        parts = _parts(view, examined)
        for side in (0, 1):
            n_repeats = _count_equal_rows(parts[side])
            if n_repeats > max(seen[side], _FEW_REPEATS):
                seen[side] = n_repeats
                enough = (n_repeats - _FEW_REPEATS) / _TIMES_CHANCE
                own, other = _grid(parts[side]), _grid(parts[1 - side])
                if not _chance_gives(enough, own, other, rng):
                    units[side] = _keys(_parts(view, rows)[side])
    if units[0] is None and units[1] is None:
        return None
    keys = [
        _unique_keys(len(own), rng) if each is None else each
        for each, own in zip(units, rows, strict=True)
    ]
    codes, _ = pd.factorize(np.concatenate(keys))
    n_populations = draw.n_forget_populations
    return draw_by_unit(
        n_populations, draw.independent, codes, np.ones(len(codes)), limits, rng
    )


def _sample_of(rows: Positions, rng: np.random.Generator) -> Positions:
    size = min(len(rows), max(2000, 20 * math.isqrt(len(rows))))
    return np.sort(rng.choice(rows, size, replace=False))


def _parts(view: tuple[Table, Table], rows: Sequence[Positions]) -> list[Table]:
    if isinstance(view[0], Rows):
        return gather(list(zip(view, rows, strict=True)))
    return list(map(take_rows, view, rows))


def _keys(part: Table) -> Keys:
    if isinstance(part, Rows):
        return part.map(lambda block: block_keys(block.values, block.spare()))
    return row_keys(part)


def _grid(part: Table) -> Table:
    grid = part.take() if isinstance(part, Rows) else as_grid(part)
    is_narrow = sparse.issparse(grid) and grid.shape[1] <= _MAX_DENSE_WIDTH
    return grid.toarray() if is_narrow else grid


def _count_equal_rows(part: Table) -> int:
    """The number of rows that repeat an earlier one, if that is more than a few."""
    if count_rows(part) <= _FEW_REPEATS:
        return 0
    if isinstance(part, Rows) and not part.is_sparse and part.n_features > 2:
        # Two columns are far quicker to read, and usually show that all rows differ.
        pair = (part.read_column(part.n_features // 2 + at) for at in (0, 1))
        if _count_repeats(join_keys(map(row_keys, pair))) <= _FEW_REPEATS:
            return 0
    return _count_repeats(_keys(part))


def _count_repeats(keys: Keys) -> int:
    return len(keys) - 1 - int(np.count_nonzero(np.diff(np.sort(keys)))) if len(keys) else 0


def _chance_gives(
    n_repeats: float, own: Table, other: Table, rng: np.random.Generator
) -> bool:
    """Whether the rows ``own`` have so many repeats after each column is shuffled."""
    n_rows = own.shape[0]
    if sparse.issparse(own):
        entries = [sparse.coo_array(each) for each in (own, other)]
        keys, others = (
            join_keys([row_keys(each.col), row_keys(each.data)]) for each in entries
        )
        shuffled = np.zeros(n_rows, dtype=np.uint64)
        keys = _without_copied_values(keys, others, n_rows, rng)
        np.add.at(shuffled, rng.integers(n_rows, size=len(keys)), keys)
        # The shuffle leaves some rows empty, which explains nothing unless some were.
        if np.diff(own.indptr).all():
            shuffled = shuffled[shuffled != 0]
        return _count_repeats(shuffled) >= n_repeats
    shuffled = np.zeros(n_rows, dtype=np.uint64)
    for at in range(own.shape[1]):
        values = as_array(column_at(own, at))
        keys = row_keys(values)
        if not is_on_a_grid(values):
            keys = _without_copied_values(keys, row_keys(column_at(other, at)), n_rows, rng)
        shuffled = join_keys([shuffled, rng.permutation(keys)])
        if _count_repeats(shuffled) < n_repeats:  # More columns can only part more rows.
            return False
    return True


def _without_copied_values(
    keys: Keys, others: Keys, n_rows: int, rng: np.random.Generator
) -> Keys:
    """Make each value unique unless it is common, or the other sample has it too.

    Shuffling alone would leave a single column of copied texts with all its repeats.
    """
    _, which, counts = np.unique(keys, return_inverse=True, return_counts=True)
    can_recur = (counts[which] >= _COMMON_SHARE * n_rows) | np.isin(keys, others)
    return np.where(can_recur, keys, _unique_keys(len(keys), rng))


def is_on_a_grid(values: NDArray) -> bool:
    """Whether these are counts or rounded measurements, in any units, which do recur."""
    if values.dtype.kind not in "biuf" or values.ndim > 1:
        return False
    distinct = np.unique(values[np.isfinite(values)]).astype(np.float64)
    with np.errstate(over="ignore"):
        if np.array_equal(distinct.round(3).astype("f4"), distinct.astype("f4")):
            return True
    # Between values of a continuous law the smallest gap does not come again.
    gaps = np.diff(distinct)
    return int(np.count_nonzero(gaps <= 1.01 * gaps.min(initial=np.inf))) >= 3


def _unique_keys(count: int, rng: np.random.Generator) -> Keys:
    return rng.integers(2**64, size=count, dtype=np.uint64)
