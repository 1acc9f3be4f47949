"""Scores that tell forget rows from retain rows, with bounds on their rounding.

Equal rows can get scores that differ in the last bits. Taken at face value, that
would separate two samples of one discrete law.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.base import clone

from .._data.centred import column_moments
from .._data.passes import Block
from .._data.threads import serial_blas
from .._meta import classifier_scores
from .._typing import Estimator, Floats, Matrix

#: Maps a block to its rows' scores, high for forget, and a bound on each one's error.
Witness: TypeAlias = Callable[[Block], tuple[Floats, Floats]]

# A classifier's arithmetic is unknown; this covers one that works in float32.
_CLASSIFIER_ERROR = 1e-5
# As a share of the scores' spread, an error too small to weaken the certificate.
_NEGLIGIBLE = 3e-3
# A rough direction is enough, since the bands hold for any witness.
_SOLVER_STEPS = 6


def linear_witness(training: Matrix, is_forget: Floats, centre: Floats) -> Witness:
    with serial_blas():
        direction = discriminant(training, is_forget)
        trial = Block(training[:: -(-len(is_forget) // 256)]).centred(centre)
        spread = np.std(trial.project(direction))
    # The standard bound for an inner product of d terms, with room for the subtraction.
    rounding = np.finfo(training.dtype).eps * (len(direction) + 2)
    per_length = float(rounding * np.linalg.norm(direction))
    # Both error bounds below are true. The first reuses the distances of a dense block,
    # but is too loose where the features' units differ widely.
    by_length = not sparse.issparse(training) and (
        per_length * np.sqrt(np.mean(trial.row_squares)) < _NEGLIGIBLE * spread
    )

    def score(block: Block) -> tuple[Floats, Floats]:
        rows = block.centred(centre)
        if by_length:
            return rows.project(direction), per_length * np.sqrt(rows.row_squares)
        return rows.project(direction), rounding * rows.project_magnitudes(direction)

    return score


def classifier_witness(
    classifier: Estimator, training: Matrix, is_forget: Floats
) -> Witness:
    classifier = clone(classifier).fit(training, is_forget.astype(int))

    typical = np.median(np.abs(classifier_scores(classifier, training)))

    def score(block: Block) -> tuple[Floats, Floats]:
        scores = classifier_scores(classifier, block.values)
        return scores, _CLASSIFIER_ERROR * (np.abs(scores) + typical)

    return score


def discriminant(values: Matrix, is_forget: Floats) -> Floats:
    """Fisher's direction on standardised columns, with a ridge.

    A few conjugate-gradient steps stand in for the inverse covariance, so wide and
    sparse rows cost no more than their stored values.
    """
    n_rows = values.shape[0]
    share = np.full(n_rows, 1 / n_rows)
    rows, _, variance = column_moments(values)
    varies = variance > 0
    unit = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
    # Noise in the sample correlations grows with the columns per row.
    ridge = 4 * np.count_nonzero(varies) / n_rows

    def correlate(response: Floats) -> Floats:
        return unit * rows.combine(share * (response - response.mean()))

    def multiply(direction: Floats) -> Floats:
        return correlate(rows.project(unit * direction)) + ridge * direction

    operator = LinearOperator((len(unit), len(unit)), multiply, dtype=np.float64)
    direction, _ = cg(operator, correlate(is_forget), rtol=0.01, maxiter=_SOLVER_STEPS)
    return (unit * direction).astype(values.dtype)
