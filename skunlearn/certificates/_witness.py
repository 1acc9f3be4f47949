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

from .._data.centred import Centred, centre_rows
from .._data.passes import Block, Job, add_up
from .._data.rows import Rows, stack
from .._data.threads import parallel_map, serial_blas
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


def linear_witness(forget: list[Rows], retain: Rows, centre: Floats) -> Witness:
    """``forget`` has the rows to fit on of each population."""
    directions = np.zeros((retain.n_features, len(forget)), retain.dtype)
    # The standard bound for an inner product of d terms, with room for the subtraction.
    rounding = np.finfo(retain.dtype).eps * (retain.n_features + 2)
    used, (*forget, retain) = _without_empty_columns([*forget, retain])
    with serial_blas():
        # Measured from one of the rows, a constant column has exactly no variance.
        origin = np.ones(1) @ retain.read(slice(0, 1))
        others = _Training(retain, origin)
        for at, rows in enumerate(forget):
            directions[used, at] = discriminant(own := _Training(rows, origin), others)
        # With one length for them all, they share a bound on their errors.
        lengths = np.linalg.norm(directions, axis=0)
        directions *= lengths.max() / np.where(lengths > 0, lengths, np.inf)
        per_length = float(rounding * lengths.max())
        # Both error bounds below are true. The first reuses the distances of a dense block,
        # but is too loose where the features' units differ widely.
        by_length = not (retain.is_sparse or forget[0].is_sparse)
        if by_length:
            tried = [each.blocks[-1].project(directions) for each in (own, others)]
            length = np.sqrt(
                max(each.squares.sum() / each.n_rows for each in (own, others))
            )
            spread = np.concatenate(tried).std(axis=0).min()
            by_length = bool(per_length * length < _NEGLIGIBLE * spread)

    def score(block: Block) -> tuple[Floats, Floats]:
        rows = block.centred(centre)
        if by_length:
            errors = per_length * np.sqrt(rows.row_squares)[:, np.newaxis]
            return rows.project(directions), errors
        return rows.project(directions), rounding * rows.project_magnitudes(directions)

    return score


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
    if not all(each.is_sparse for each in samples):
        return slice(None), samples
    values = [each.take() for each in samples]
    is_used = np.arange(samples[0].n_features) == 0
    for each in values:
        is_used[each.indices] = True
    if 2 * len(used := np.flatnonzero(is_used)) > len(is_used):
        return slice(None), [Rows(each, "X") for each in values]
    return used, [Rows(each[:, used], "X") for each in values]


class _Training:
    """A copy of some rows less ``origin``, in blocks, with the sums of their columns."""

    def __init__(self, rows: Rows, origin: Floats) -> None:
        def hold(block: Block) -> tuple[Centred, Floats, Floats]:
            own = centre_rows(block.values, origin)
            return own, own.combine(np.ones(len(block))), own.column_squares()

        self.n_rows = len(rows)
        self.blocks, sums, squares = zip(*rows.reduce(Job(hold, list)), strict=True)
        self.sums, self.squares = add_up([*sums]), add_up([*squares])


def discriminant(forget: _Training, retain: _Training) -> Floats:
    """Fisher's direction on standardised columns, with a ridge.

    A few conjugate-gradient steps stand in for the inverse covariance, so wide and
    sparse rows cost no more than their stored values.
    """
    n_rows, blocks = forget.n_rows + retain.n_rows, forget.blocks + retain.blocks
    mean = (forget.sums + retain.sums) / n_rows
    variance = (forget.squares + retain.squares) / n_rows - mean**2
    varies = variance > 0
    unit = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
    # Noise in the sample correlations grows with the columns per row.
    ridge = 4 * np.count_nonzero(varies) / n_rows

    def multiply(direction: Floats) -> Floats:
        scaled = unit * direction
        with parallel_map(len(blocks) - 1) as run_all:
            spread = add_up(
                [*run_all(partial(_times_scatter, scaled, mean @ scaled), blocks)]
            )
        return unit * spread / n_rows + ridge * direction

    operator = LinearOperator((len(unit), len(unit)), multiply, dtype=np.float64)
    gap = unit * (forget.sums - forget.n_rows * mean) / n_rows
    return unit * cg(operator, gap, rtol=0.01, maxiter=_SOLVER_STEPS)[0]


def _times_scatter(direction: Floats, mean_score: float, rows: Centred) -> Floats:
    with np.errstate(all="ignore"):
        return rows.combine(rows.project(direction) - mean_score)
