"""Dividing each population into rows to fit on and rows to measure on.

Rows are drawn uniformly: files are often sorted, and their first rows are no sample.
"""

import numpy as np
from numpy.typing import ArrayLike

from .._data.groups import Grouping
from .._typing import Positions

# Features and classifiers that are learned gain from this many rows of a sample.
MAX_LEARNER_ROWS = 20_000


def draw_parts(
    n_rows: int, max_training: int, max_measured: int, rng: np.random.Generator
) -> tuple[Positions, Positions]:
    """Disjoint ascending positions: up to half to fit on, and others to measure on."""
    n_training = min(n_rows // 2, max_training)
    drawn = rng.choice(n_rows, min(n_rows, n_training + max_measured), replace=False)
    return np.sort(drawn[:n_training]), np.sort(drawn[n_training:])


def draw_by_population(
    grouping: Grouping,
    max_training: ArrayLike,
    max_measured: ArrayLike,
    rng: np.random.Generator,
) -> tuple[list[Positions], list[Positions]]:
    """Both parts of each population, as positions in the sample."""
    training, measured = [], []
    limits = np.broadcast_arrays(grouping.sizes, max_training, max_measured)
    for population, (size, n_fit, n_test) in enumerate(
        np.ceil(limits).T.astype(int).tolist()
    ):
        first, second = draw_parts(size, n_fit, n_test, rng)
        training.append(grouping.locate(population, first))
        measured.append(grouping.locate(population, second))
    return training, measured
