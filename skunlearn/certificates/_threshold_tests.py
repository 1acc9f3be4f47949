"""The tests "flag a row if its score is at least t", and bounds on their errors."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from .._data.passes import Block
from .._data.rows import Rows
from .._typing import Floats, Positions
from ._band import tail_counts, upper_band

# Between so many thresholds the curve loses less than its confidence margin.
_N_THRESHOLDS = 256

_NONE = partial(np.empty, 0)


@dataclass(frozen=True)
class ThresholdTests:
    """The tests of one forget population's witness, for a grid of thresholds."""

    #: The highest score that each forget row, of any population, may have.
    scores: Floats = field(default_factory=_NONE)
    thresholds: Floats = field(default_factory=_NONE)
    #: A bound on the chance of missing a row of this population.
    misses: Floats = field(default_factory=_NONE)
    #: A bound on the expected number of retain rows flagged.
    retain_flagged: Floats = field(default_factory=_NONE)

    @classmethod
    def measure(
        cls,
        scores: Floats,
        forget_low: Floats,
        retain_high: list[Floats],
        retain_sizes: Floats,
        failure: float,
    ) -> Self:
        """From the sorted scores of its own measured rows, and of each retain group."""
        # Raising a threshold to the next forget score misses no more rows, so only
        # those are worth trying: evenly, and where either band takes a step.
        n = len(forget_low)
        pooled = np.sort(np.concatenate(retain_high)) if retain_high[1:] else retain_high[0]
        beyond = np.searchsorted(forget_low, pooled[~tail_counts(len(pooled))], "right")
        even = np.linspace(0, n - 1, _N_THRESHOLDS).astype(np.intp)
        places = np.concatenate([even, tail_counts(n), beyond[beyond < n]])
        thresholds = np.unique(forget_low[places])
        misses = upper_band(np.searchsorted(forget_low, thresholds), n, failure)
        lengths = np.array(list(map(len, retain_high)))
        counts = lengths[:, np.newaxis] - [
            own.searchsorted(thresholds) for own in retain_high
        ]
        bounds = np.empty(counts.shape)
        for length in set(lengths.tolist()):
            bounds[lengths == length] = band(counts[lengths == length], length, failure)
        return cls(scores, thresholds, misses, retain_sizes.dot(bounds))

    def count_flagged(
        self, stages: Positions, n_stages: int, rows: Positions | None, weights: Any
    ) -> Floats:
        """How many forget rows of each stage each test flags, or how much weight."""
        thresholds, width = self.thresholds, len(self.thresholds) + 1
        if not (len(thresholds) and len(stages)):
            return np.zeros((n_stages, len(thresholds)))

        def by_sorting(block: Block) -> Positions:
            own, stage = block.values[:, 0], stages[block.rows]
            counts = np.zeros((n_stages, len(thresholds)), dtype=np.intp)
            for each in range(stage.min(), stage.max() + 1):
                chosen = own.compress(stage == each)
                chosen.sort()
                counts[each] = len(chosen) - chosen.searchsorted(thresholds)
            return counts

        def by_binning(block: Block) -> Positions:
            bins = np.searchsorted(thresholds, block.values[:, 0], "right")
            bins += stages[block.rows].astype(np.intp) * width
            own = None if weights is None else weights[block.rows]
            counts = np.bincount(bins, own, n_stages * width).reshape(n_stages, width)
            return counts[:, :0:-1].cumsum(axis=1)[:, ::-1]

        scores = self.scores if rows is None else self.scores[rows]
        # Sorting is several times faster per row, but is done once for each stage.
        column = Rows(scores[:, np.newaxis], "scores", dtype=np.float32)
        return column.sum(by_sorting if n_stages <= 4 and weights is None else by_binning)


def band(counts: Positions, n_rows: int, failure: float) -> Floats:
    """A population of few and unequal units may have no measured row at all."""
    return upper_band(counts, n_rows, failure) if n_rows else np.ones(counts.shape)
