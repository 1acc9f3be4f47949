"""Directions that tell forget populations from the retain rows, and who can share one."""

from collections.abc import Callable

import numpy as np

from .._data.held import HeldRows
from .._data.threads import parallel_map
from .._typing import Floats

# A rough direction is enough, since the bands hold for any witness.
_SOLVER_STEPS = 6
_SOLVER_TOLERANCE = 0.01
# Means that are this many standard errors apart are taken to differ.
_SIGNIFICANT = 3


def discriminants(forget: list[HeldRows], retain: HeldRows) -> Floats:
    """A row for each population: Fisher's direction on standardised columns, with a ridge.

    A few conjugate-gradient steps stand in for the inverse covariance, so wide and
    sparse rows cost no more than their stored values.
    """
    lengths, sums, squares = _moments(forget)
    n_rows = lengths + len(retain)
    means = (sums + retain.sums) / n_rows
    units = _inverse_spread((squares + retain.squares) / n_rows - means**2)
    # Noise in the sample correlations grows with the columns per row.
    ridges = 4 * np.count_nonzero(units, axis=1, keepdims=True) / n_rows

    def multiply(directions: Floats) -> Floats:
        scaled = units * directions
        offsets = np.vecdot(means, scaled)
        with parallel_map(len(forget)) as run_all:
            own = run_all(
                lambda at: forget[at].scatter_times(scaled[at], offsets[at]),
                range(len(forget)),
            )
            products = np.array(list(own)) + retain.scatter_times(scaled.T, offsets)
        return units * products / n_rows + ridges * directions

    return units * _solve_together(multiply, units * (sums - lengths * means) / n_rows)


def group_alike(forget: list[HeldRows], retain: HeldRows) -> list[list[int]]:
    """Teams of forget populations that one direction serves better than one each.

    A population's own direction errs by the noise in its mean. The team's errs by the
    true differences of the means, which must be the smaller error. They must not be
    significant either: in wide text, rare words make much noise that does little harm.
    """
    lengths, sums, squares = _moments([*forget, retain])
    means, n_rows = sums / lengths, lengths.sum()
    unit = _inverse_spread(squares.sum(axis=0) / n_rows - (sums.sum(axis=0) / n_rows) ** 2)
    by_column = (squares / lengths - means**2) * unit**2 / np.maximum(lengths - 1, 1)
    # The mean and half the variance of the squared length of each mean's error.
    noise, scatter = by_column.sum(axis=1), np.vecdot(by_column, by_column)
    gaps = (means[:-1] - means[-1]) * unit
    products = gaps @ gaps.T
    signal = products.diagonal() - noise[:-1]
    teams: dict[int, list[int]] = {}
    for at in np.argsort(noise[:-1], kind="stable").tolist():
        leaders = np.fromiter(teams, np.intp)
        # Each true gap from the retain mean has a part in common, and a part of its own.
        common = products[at, leaders]
        own = (signal[at] + signal[leaders]) / 2 - common
        mean_noise = (noise[at] + noise[leaders]) / 2
        gains = (common > 0) & (own * (common + np.abs(own)) < common * mean_noise)
        gains &= own < _SIGNIFICANT * np.sqrt(scatter[at] + scatter[leaders])
        if gains.any():
            teams[leaders[gains][own[gains].argmin()]].append(at)
        else:
            teams[at] = [at]
    return sorted(map(sorted, teams.values()))


def _moments(samples: list[HeldRows]) -> tuple[Floats, Floats, Floats]:
    rows = [([len(each)], each.sums, each.squares) for each in samples]
    lengths, sums, squares = map(np.array, zip(*rows, strict=True))
    return lengths, sums, squares


def _inverse_spread(variance: Floats) -> Floats:
    """It is 0 for a constant column, which so drops out."""
    return 1 / np.sqrt(np.where(variance > 0, variance, np.inf))


def _solve_together(multiply: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Conjugate gradients for each row of ``targets``.

    SciPy would solve one system at a time, and read the retain rows again for each.
    """
    solutions, residuals, steps = np.zeros_like(targets), targets, targets
    sizes = np.vecdot(targets, targets)
    enough = _SOLVER_TOLERANCE**2 * sizes
    for _ in range(_SOLVER_STEPS):
        if not (is_open := sizes > enough).any():
            break
        products = multiply(steps)
        rates = np.where(is_open, sizes / np.vecdot(steps, products), 0)[:, np.newaxis]
        solutions, residuals = solutions + rates * steps, residuals - rates * products
        earlier, sizes = sizes, np.vecdot(residuals, residuals)
        steps = residuals + np.where(is_open, sizes / earlier, 0)[:, np.newaxis] * steps
    return solutions
