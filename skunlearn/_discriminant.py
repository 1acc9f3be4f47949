"""A cheap linear score for forget against retain, whatever the features' units."""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ._centred import centre_rows
from ._typing import Floats, Matrix

_STEPS = 6


def discriminant(values: Matrix, is_forget: Floats) -> Floats:
    """Fisher's direction on standardised columns, with a ridge.

    A few conjugate-gradient steps stand in for the inverse covariance, so wide and
    sparse rows cost no more than their stored values.
    """
    n_rows = values.shape[0]
    share = np.full(n_rows, 1 / n_rows)
    # Measured from one of the rows, a constant column has exactly no spread.
    origin = np.ones(1) @ values[:1]
    rows = centre_rows(values, origin)
    mean = rows.combine(share).astype(np.float64)
    variance = rows.column_squares() / n_rows - mean**2
    varies = variance > 0
    unit = np.where(varies, 1 / np.sqrt(np.where(varies, variance, 1)), 0)
    # Noise in the sample correlations grows with the columns per row.
    ridge = 4 * np.count_nonzero(varies) / n_rows

    def correlate(response: Floats) -> Floats:
        return unit * rows.combine(share * (response - response.mean()))

    def multiply(direction: Floats) -> Floats:
        return correlate(rows.project(unit * direction)) + ridge * direction

    operator = LinearOperator((len(unit), len(unit)), multiply, dtype=np.float64)
    direction, _ = cg(operator, correlate(is_forget), rtol=0.01, maxiter=_STEPS)
    return (unit * direction).astype(values.dtype)
