"""Distances from rows to a centre: squared, or for "cosine" one plus the usual."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from .._data import moments
from .._data.passes import Block
from .._data.rows import Rows
from .._typing import Floats

Distances: TypeAlias = Callable[[Rows, Floats], Floats]


def retain_whitening(retain: Rows) -> moments.Whitening:
    """Under the retain rows' covariance, shrunk only if they are too few for it."""
    moments.check_covariance_size(retain.n_features, 'metric="mahalanobis"')
    origin = moments.first_row(retain)
    covariance = moments.scatter(
        retain, origin + moments.mean_offset(retain, origin)
    ) / len(retain)
    # The least ridge changes no regular covariance. It makes a direction in which no
    # retain row varies very far, not infinitely so, and such rows can still be ranked.
    ridge = max(2 * retain.n_features / len(retain) - 1, 1e-9)
    return moments.ridge_whitening(covariance, ridge)


def _euclidean(rows: Rows, centre: Floats) -> Floats:
    return rows.map(partial(_squared_distances, centre))


def _squared_distances(centre: Floats, block: Block) -> Floats:
    return block.centred(centre).row_squares


def _cosine(rows: Rows, centre: Floats) -> Floats:
    """A zero vector is at right angles to everything, as in scikit-learn."""
    origin = np.zeros(rows.n_features)
    direction = centre / (np.linalg.norm(centre) or 1.0)

    def job(block: Block) -> Floats:
        vectors = block.centred(origin)
        lengths = np.sqrt(vectors.row_squares)
        # Away from zero, every score has one scale, on which rounding is a tie.
        scores = 2 - vectors.project(direction) / np.where(lengths > 0, lengths, 1)
        return np.where(np.isfinite(lengths), scores, np.nan)

    return rows.map(job)


#: Each metric, given the retain rows.
METRICS: dict[str, Callable[[Rows], Distances]] = {
    "euclidean": lambda retain: _euclidean,
    "mahalanobis": lambda retain: retain_whitening(retain).squared_distances,
    "cosine": lambda retain: _cosine,
}
