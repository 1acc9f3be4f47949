"""Signs that rows plainly do not come from the family that was named.

A sign must be both large and far beyond chance, so that true members pass at every
sample size. Passing is no proof of the assumption.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._blocks import Rows
from .._moments import Whitening
from .._typing import Floats

_MAX_ROWS = 5_000
_MIN_ROWS = 20
_STANDARD_ERRORS = 5


def gaussian_misfits(
    samples: Sequence[tuple[Rows, Floats]],
    whitening: Whitening,
    gap: Floats,
    freedom: int | None,
    rng: np.random.Generator,
) -> tuple[str, ...]:
    """Check the forget and the retain sample, each given with its mean.

    ``freedom`` is that of the covariance, if it was estimated from these rows.
    """
    direction = whitening.solve(gap)
    direction /= math.sqrt(max(float(direction @ gap), 0)) or 1
    found = []
    for name, (rows, mean) in zip(["forget", "retain"], samples, strict=True):
        if len(rows) < _MIN_ROWS or not whitening.rank:
            continue
        chosen = np.sort(rng.choice(len(rows), min(len(rows), _MAX_ROWS), replace=False))
        sample = rows.subset(chosen).astype(np.float64)
        signs = _gaussian_signs(sample, mean, whitening, direction, freedom)
        found += [f"The {name} rows {sign}." for sign in signs]
    return tuple(found)


def _gaussian_signs(
    rows: Rows,
    mean: Floats,
    whitening: Whitening,
    direction: Floats,
    freedom: int | None,
) -> Iterator[str]:
    n, rank = len(rows), whitening.rank
    squares = whitening.squared_distances(rows, mean)
    along = rows.map(lambda block: block.centred(mean).project(direction))

    spread = squares.sum() / ((n - 1) * rank)
    if _far_from_one(spread, 1.1, math.sqrt(2 / (n * rank))):
        yield f"have {spread:.3g} times the variance that the covariance implies"
    elif direction.any() and _far_from_one(along.var(ddof=1), 1.2, math.sqrt(2 / n)):
        yield (
            f"have {along.var(ddof=1):.3g} times the variance that the covariance "
            "implies, along the line between the two means"
        )
    if not spread:
        return
    # Rows that helped to estimate the covariance vary less in distance than new ones.
    expected = 2 * rank * spread**2 * (1 - rank / freedom if freedom else 1)
    if _far_from_one(squares.var() / expected, 1.5, math.sqrt((2 + 12 / rank) / n)):
        yield "are not Gaussian in shape, judged by their distances from their mean"
    elif along.std() > 0:
        skew = np.mean(((along - along.mean()) / along.std()) ** 3)
        if abs(skew) > 0.3 + _STANDARD_ERRORS * math.sqrt(6 / n):
            yield f"are skewed ({skew:.2g}) along the line between the two means"


def _far_from_one(ratio: float, factor: float, standard_error: float) -> bool:
    limit = math.log(factor) + _STANDARD_ERRORS * standard_error
    return ratio <= 0 or abs(math.log(ratio)) > limit
