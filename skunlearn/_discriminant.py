"""Scores for forget against retain."""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ._centred import column_moments
from ._typing import Estimator, Floats, Matrix

_STEPS = 6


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
    direction, _ = cg(operator, correlate(is_forget), rtol=0.01, maxiter=_STEPS)
    return (unit * direction).astype(values.dtype)


def classifier_scores(classifier: Estimator, values: Matrix) -> Floats:
    """A fitted binary classifier's finest response, which is high for class 1."""
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(values)
    elif hasattr(classifier, "predict_proba"):
        scores = classifier.predict_proba(values)[:, 1]
    else:
        scores = classifier.predict(values)
    scores = np.asarray(scores, dtype=np.float64).ravel()
    if np.isnan(scores).any():
        raise ValueError(f"{classifier!r} scored a row as NaN.")
    return np.clip(scores, -1e300, 1e300)
