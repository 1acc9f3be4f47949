"""Signs that rows plainly do not come from the family that was named.

A sign must be both large and far beyond chance, so that true members pass at every
sample size. Passing is no proof of the assumption.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .._data.moments import Whitening
from .._data.rows import Rows
from .._typing import Floats, Positions
from ..tradeoff._noise import Noise
from ._family import Observed

_MAX_ROWS = 5_000
_MIN_ROWS = 20
_STANDARD_ERRORS = 5


def gaussian_misfits(
    observed: Observed,
    checked: list[Rows],
    means: Floats,
    whitening: Whitening,
    freedom: int | None,
) -> tuple[str, ...]:
    """``checked`` has each population's ``rows_to_check``.

    ``freedom`` is that of the covariance, if it was estimated from these rows.
    """
    sides = np.split(means, [observed.n_forget_populations])
    gap = whitening.whiten(sides[0].mean(axis=0) - sides[1].mean(axis=0))
    direction = whitening.whiten_adjoint(gap / (np.linalg.norm(gap) or 1))

    def signs(population: int, rows: Rows) -> Iterable[str]:
        return _gaussian_signs(rows, means[population], whitening, direction, freedom)

    return _collect(observed, checked, signs) if whitening.rank else ()


def noise_misfits(
    observed: Observed, columns: list[Floats], noise: Noise
) -> tuple[str, ...]:
    def signs(population: int, chosen: Positions) -> Iterable[str]:
        values = columns[population][chosen]
        if np.ptp(columns[population]) > noise.width * (1 + 1e-6):
            return ["span more than the support of the noise"]
        # No symmetric log-concave law has a greater excess kurtosis than Laplace's 3.
        return _line_signs(values - values.mean(), noise.cdf, noise.variance, 3)

    return _collect(observed, rows_to_check(observed), signs)


def count_misfits(
    observed: Observed, columns: list[Floats], law_with_mean: Callable[[float], Any]
) -> tuple[str, ...]:
    def signs(population: int, chosen: Positions) -> Iterable[str]:
        counts = columns[population][chosen]
        law = law_with_mean(float(counts.mean()))
        if not law.var():
            return []
        return _line_signs(counts, law.cdf, law.var(), max(law.stats("k"), 0))

    return _collect(observed, rows_to_check(observed), signs)


def rows_to_check(observed: Observed) -> list[Positions]:
    """A random sample of each population, or all of one that is too small to judge."""
    return [
        np.sort(observed.rng.choice(len(rows), min(len(rows), _MAX_ROWS), replace=False))
        if len(rows) >= _MIN_ROWS
        else np.arange(len(rows))
        for rows in observed.samples
    ]


def _collect(
    observed: Observed, samples: list, signs: Callable[[int, Any], Iterable[str]]
) -> tuple[str, ...]:
    return tuple(
        f"The {observed.names[population]} {sign}."
        for population, sample in enumerate(samples)
        if len(sample) >= _MIN_ROWS
        for sign in signs(population, sample)
    )


def _line_signs(
    values: Floats, cdf: Callable[[Floats], Floats], variance: float, kurtosis: float
) -> Iterator[str]:
    n, spread = len(values), values.var(ddof=1) / variance
    distinct, counts = np.unique(values, return_counts=True)
    if _far_from_one(spread, 1.1, math.sqrt((2 + kurtosis) / n)):
        yield f"have {spread:.3g} times the variance that the family implies"
    elif np.abs(counts.cumsum() / n - cdf(distinct)).max() > 0.01 + 3 / math.sqrt(n):
        yield "have another shape than the family, judged by their distribution function"


def _gaussian_signs(
    rows: Rows, mean: Floats, whitening: Whitening, direction: Floats, freedom: int | None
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


def _far_from_one(ratio: Any, factor: float, standard_error: float) -> bool:
    limit = math.log(factor) + _STANDARD_ERRORS * standard_error
    return ratio <= 0 or abs(math.log(ratio)) > limit
