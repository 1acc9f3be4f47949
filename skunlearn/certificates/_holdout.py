"""Dividing each sample into rows to fit on and rows to measure on.

Rows are drawn uniformly: files are often sorted, and their first rows are no sample.
"""

from __future__ import annotations

import numpy as np

from .._typing import Positions


def draw_parts(
    n_rows: int, max_training: int, max_measured: int, rng: np.random.Generator
) -> tuple[Positions, Positions]:
    """Disjoint ascending positions: up to half to fit on, and others to measure on."""
    n_training = min(n_rows // 2, max_training)
    drawn = rng.choice(n_rows, min(n_rows, n_training + max_measured), replace=False)
    return np.sort(drawn[:n_training]), np.sort(drawn[n_training:])
