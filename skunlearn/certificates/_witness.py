"""Scores that tell forget rows from retain rows, with bounds on their rounding.

Equal rows can get scores that differ in the last bits. Taken at face value, that
would separate two samples of one discrete law.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.base import clone

from .._data.held import HeldRows
from .._data.passes import Block, add_up
from .._data.rows import Rows, stack
from .._data.threads import serial_blas
from .._meta import classifier_scores
from .._typing import Estimator, Floats, Positions

#: Maps a block to its rows' scores, high for forget, and a bound on each one's error.
#: There is a column of scores for each forget population, and errors may share one.
Witness: TypeAlias = Callable[[Block], tuple[Floats, Floats]]

# A classifier's arithmetic is unknown; this covers one that works in float32.
_CLASSIFIER_ERROR = 1e-5
# As a share of the scores' spread, an error too small to weaken the certificate.
_NEGLIGIBLE = 4e-3
# A rough direction is enough, since the bands hold for any witness.
_SOLVER_STEPS = 6
# Sparse rows this wide are first cut down to the columns that they use.
_WIDE = 10_000


def linear_witness(forget: list[Rows], retain: Rows, centre: Floats) -> Witness:
    """``forget`` has the rows to fit on of each population."""
    directions = np.zeros((retain.n_features, len(forget)), retain.dtype)
    # The standard bound for an inner product of d terms, with room for the subtraction.
    rounding = float(np.finfo(retain.dtype).eps) * (retain.n_features + 2)
    used, (*forget, retain) = _without_empty_columns([*forget, retain])
    with serial_blas():
        # Measured from one of the rows, a constant column has exactly no variance.
        origin = np.ones(1) @ retain.read(slice(0, 1))
        others = HeldRows(retain, origin)
        for at, rows in enumerate(forget):
            directions[used, at] = discriminant(own := HeldRows(rows, origin), others)
        # With one length for them all, they share a bound on their errors.
        lengths = np.linalg.norm(directions, axis=0)
        directions *= lengths.max() / np.where(lengths > 0, lengths, np.inf)
        per_length = rounding * float(lengths.max())
        # Both error bounds below are true. The first reuses the distances of a dense block,
        # but is too loose where the features' units differ widely.
        by_length = not (retain.is_sparse or forget[0].is_sparse)
        if by_length:
            tried = [each.project(directions) for each in (own, others)]
            length = np.sqrt(max(each.squares.sum() / len(each) for each in (own, others)))
            spread = np.concatenate(tried).std(axis=0).min()
            by_length = bool(per_length * length < _NEGLIGIBLE * spread)

    return partial(
        _linear_scores, centre, directions, rounding, per_length if by_length else 0
    )


def _linear_scores(
    centre: Floats, directions: Floats, rounding: float, per_length: float, block: Block
) -> tuple[Floats, Floats]:
    rows = block.centred(centre)
    if per_length:
        errors = per_length * np.sqrt(rows.row_squares)[:, np.newaxis]
        return rows.project(directions), errors
    return rows.project(directions), rounding * rows.project_magnitudes(directions)


def classifier_witness(classifier: Estimator, forget: list[Rows], retain: Rows) -> Witness:
    others, copies, typical = retain.take(), [], []
    for own in forget:
        training = stack([own.take(), others])
        is_forget = np.repeat([1, 0], [len(own), len(retain)])
        copies.append(clone(classifier).fit(training, is_forget))
        typical.append(np.median(np.abs(classifier_scores(copies[-1], training))))

    def score(block: Block) -> tuple[Floats, Floats]:
        scores = np.column_stack([classifier_scores(each, block.values) for each in copies])
        return scores, _CLASSIFIER_ERROR * (np.abs(scores) + typical)

    return score


def _without_empty_columns(samples: list[Rows]) -> tuple[slice | Positions, list[Rows]]:
    """Most columns of hashed text are empty in so few rows, and would cost the most."""
    if samples[0].n_features < _WIDE or not all(each.is_sparse for each in samples):
        return slice(None), samples
    values = [each.take() for each in samples]
    is_used = np.arange(samples[0].n_features) == 0
    for each in values:
        is_used[each.indices] = True
    used = np.flatnonzero(is_used)
    return used, [Rows(each[:, used], "X") for each in values]


def discriminant(forget: HeldRows, retain: HeldRows) -> Floats:
    """Fisher's direction on standardised columns, with a ridge.

    A few conjugate-gradient steps stand in for the inverse covariance, so wide and
    sparse rows cost no more than their stored values.
    """
    n_rows = len(forget) + len(retain)
    mean = (forget.sums + retain.sums) / n_rows
    variance = (forget.squares + retain.squares) / n_rows - mean**2
    varies = variance > 0
    unit = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
    # Noise in the sample correlations grows with the columns per row.
    ridge = 4 * np.count_nonzero(varies) / n_rows

    def multiply(direction: Floats) -> Floats:
        scaled = unit * direction
        parts = [each.scatter_times(scaled, mean @ scaled) for each in (forget, retain)]
        return unit * add_up(parts) / n_rows + ridge * direction

    operator = LinearOperator((len(unit), len(unit)), multiply, dtype=np.float64)
    gap = unit * (forget.sums - len(forget) * mean) / n_rows
    return unit * cg(operator, gap, rtol=0.01, maxiter=_SOLVER_STEPS)[0]
