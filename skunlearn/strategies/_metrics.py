"""How far each forget row is from the retain mean, up to an increasing map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._blocks import Block, Rows
from .._moments import (
    check_covariance_size,
    first_row,
    mean_offset,
    ridge_whitening,
    scatter,
)
from .._typing import Floats

# Too small to change a regular covariance. A direction in which no retain row
# varies becomes very far, not infinitely so, and such rows can still be ranked.
_RIDGE = 1e-9


def euclidean(forget: Rows, retain: Rows) -> Floats:
    centre = retain.mean
    return forget.map(lambda block: block.centred(centre).row_squares)


def mahalanobis(forget: Rows, retain: Rows) -> Floats:
    """Under the covariance of the retain rows."""
    check_covariance_size(retain.n_features, 'metric="mahalanobis"')
    origin = first_row(retain)
    centre = origin + mean_offset(retain, origin)
    whitening = ridge_whitening(scatter(retain, centre) / len(retain), _RIDGE)
    return whitening.squared_distances(forget, centre)


def cosine(forget: Rows, retain: Rows) -> Floats:
    """A zero vector is at right angles to everything, as in scikit-learn."""
    origin = np.zeros(forget.n_features)
    direction = retain.mean / (np.linalg.norm(retain.mean) or 1.0)

    def job(block: Block) -> Floats:
        rows = block.centred(origin)
        lengths = np.sqrt(rows.row_squares)
        # The shift by 2 puts every score on one scale, where rounding is a tie.
        scores = 2 - rows.project(direction) / np.where(lengths > 0, lengths, 1)
        return np.where(np.isfinite(lengths), scores, np.nan)

    return forget.map(job)


METRICS: dict[str, Callable[[Rows, Rows], Floats]] = {
    "euclidean": euclidean,
    "mahalanobis": mahalanobis,
    "cosine": cosine,
}
