"""Choosing the rows that a certificate fits on, and those that it measures.

Measured rows must be independent draws. They are picked at random, since the first rows
of a sorted file are no sample, and one at most from each unit: the rows of one person,
say. A unit is accepted in proportion to its weight, and its row is picked by weight, so
the measured rows follow the law of the weighted table.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .._data.samples import Samples
from .._typing import Floats, Mask, Positions

# Features and classifiers that are learned gain from this many rows of a sample.
MAX_LEARNER_ROWS = 20_000

#: For each population, forget ones first: the most rows to fit on, and to measure.
Limits: TypeAlias = list[tuple[int, int]]


@dataclass(frozen=True)
class Draw:
    """For each population, forget ones first, ascending positions within its sample."""

    n_forget_populations: int
    training: list[Positions]
    measured: list[Positions]
    #: The rows that are one to a unit: the measured ones, and some or all of the others.
    independent: list[Positions]

    def sides(self, by_population: list[Any]) -> tuple[list[Any], list[Any]]:
        """The entries of the forget populations, and those of the retain ones."""
        count = self.n_forget_populations
        return by_population[:count], by_population[count:]

    def joined(self, by_population: list[Positions]) -> tuple[Positions, Positions]:
        """All these positions in the forget sample, and all in the retain sample."""
        forget, retain = self.sides(by_population)
        return np.concatenate(forget), np.concatenate(retain)


def draw_rows(samples: Samples, limits: Limits, rng: np.random.Generator) -> Draw:
    groupings = samples.forget_groups, samples.retain_groups
    n_forget_populations = len(groupings[0].sizes)
    if samples.units is not None or samples.weights is not None:
        rows = [own for grouping in groupings for own in grouping.members]
        at = np.concatenate(rows)
        at[samples.n_forget :] += samples.n_forget
        units = at if samples.units is None else samples.units[at]
        weights = np.ones(len(at)) if samples.weights is None else samples.weights[at]
        return draw_by_unit(n_forget_populations, rows, units, weights, limits, rng)
    populations = [(each, code) for each in groupings for code in range(len(each.sizes))]
    training, measured, independent = [], [], []
    for (grouping, code), limit in zip(populations, limits, strict=True):
        first, second = draw_parts(int(grouping.sizes[code]), *limit, rng)
        training.append(grouping.locate(code, first))
        measured.append(grouping.locate(code, second))
        independent.append(_union(training[-1], measured[-1]))
    return Draw(n_forget_populations, training, measured, independent)


def draw_parts(
    n_rows: int, max_training: int, max_measured: int, rng: np.random.Generator
) -> tuple[Positions, Positions]:
    """Disjoint ascending positions: up to half to fit on, and others to measure on."""
    if not max_training and max_measured >= n_rows:
        return np.arange(0), np.arange(n_rows)
    n_training = min(n_rows // 2, max_training)
    drawn = rng.choice(n_rows, min(n_rows, n_training + max_measured), replace=False)
    return np.sort(drawn[:n_training]), np.sort(drawn[n_training:])


def draw_by_unit(
    n_forget_populations: int,
    rows: list[Positions],
    units: Positions,
    weights: Floats,
    limits: Limits,
    rng: np.random.Generator,
) -> Draw:
    """Draw from each population's ``rows``, whose ``units`` and ``weights`` follow in turn.

    The rows of rejected units cost nothing to fit on, so they are used for that first.
    """
    lengths = [len(own) for own in rows]
    populations = np.repeat(np.arange(len(rows)), lengths)
    picked, rejected = pick_one_per_unit(units, weights, populations, rng)
    training, measured, independent = [], [], []
    for own, at, (max_training, max_measured) in zip(
        rows, np.split(np.arange(len(units)), np.cumsum(lengths)[:-1]), limits, strict=True
    ):
        pool, spare = own[picked[at]], own[rejected[at]]
        spare = rng.choice(spare, min(len(spare), max_training), replace=False)
        n_spare_units = len(pd.unique(units[at[rejected[at]]])) if max_training else 0
        n_wanted = min(max_training - len(spare), max(len(pool) - n_spare_units, 0) // 2)
        first, second = draw_parts(len(pool), n_wanted, max_measured, rng)
        training.append(_union(spare, pool[first]))
        measured.append(pool[second])
        independent.append(_union(pool[first], pool[second]))
    return Draw(n_forget_populations, training, measured, independent)


def pick_one_per_unit(
    units: Positions, weights: Floats, populations: Positions, rng: np.random.Generator
) -> tuple[Mask, Mask]:
    """The one row of each accepted unit, and the weighted rows of the other units."""
    cells, _ = pd.factorize(units * (populations[-1] + 1) + populations)
    heaviest = np.zeros(populations[-1] + 1)
    np.maximum.at(heaviest, populations, np.bincount(cells, weights)[cells])
    # Each population has its own scale, so that a heavy one does not starve the others.
    chances = weights / heaviest[populations]
    totals = np.bincount(units, chances)
    accepted = (rng.random(len(totals)) * totals.max() < totals)[units]
    # The first of exponential clocks rings with a probability in proportion to its rate.
    with np.errstate(divide="ignore"):
        clocks = rng.exponential(size=len(units)) / chances
    first = np.full(len(totals), np.inf)
    np.minimum.at(first, units, clocks)
    return accepted & (clocks == first[units]), ~accepted & (weights > 0)


def _union(first: Positions, second: Positions) -> Positions:
    # A stable sort merges two ascending runs in one sweep.
    return np.sort(np.concatenate([first, second]), kind="stable") if len(first) else second
