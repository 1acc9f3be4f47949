"""The tests "flag a row if its score is at least t", and bounds on their errors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._typing import Floats, Positions
from ._band import MixtureBand, tail_counts, upper_band

# Between so many thresholds the curve loses less than its confidence margin.
_N_THRESHOLDS = 256


@dataclass(frozen=True)
class ThresholdTests:
    """The tests of one witness, for a grid of thresholds."""

    #: The forget populations that it serves.
    populations: list[int]
    #: The highest score that each forget row, of any population, may have.
    scores: Floats
    thresholds: Floats
    #: For each of the populations, a bound on the chance of missing one of its rows.
    misses: Floats
    #: A bound on the chance of flagging a retain row.
    false_alarms: Floats

    @classmethod
    def measure(
        cls,
        scores: Floats,
        forget_low: dict[int, Floats],
        failure: float,
        retain_high: Floats,
        retain_band: MixtureBand,
    ) -> Self:
        """From the scores of each population's measured rows, and of the retain ones."""
        own = list(map(np.sort, forget_low.values()))
        forget = np.sort(np.concatenate(own)) if own[1:] else own[0]
        order = np.argsort(retain_high)
        n, retain = len(forget), retain_high[order]
        # Raising a threshold to the next forget score misses no more rows, so only
        # those are worth trying: evenly, and where either band takes a step.
        beyond = np.searchsorted(forget, retain[~tail_counts(len(retain))], "right")
        even = np.linspace(0, n - 1, _N_THRESHOLDS).astype(np.intp)
        places = np.concatenate([even, tail_counts(n), beyond[beyond < n]])
        thresholds = np.unique(forget[places])
        misses = [
            upper_band(each.searchsorted(thresholds), len(each), failure) for each in own
        ]
        alarms = retain_band(order[::-1], len(retain) - retain.searchsorted(thresholds))
        return cls(list(forget_low), scores, thresholds, np.array(misses), alarms)

    def count_by_sorting(self, rows: slice | Positions, stages: list[Positions]) -> Floats:
        """How many rows of each stage each test flags. The stages are within ``rows``."""
        own, counts = self.scores[rows], np.empty((len(stages), len(self.thresholds)))
        for at, positions in enumerate(stages):
            scores = own.take(positions, mode="wrap")  # The quickest mode; none wraps.
            scores.sort()
            counts[at] = len(scores) - scores.searchsorted(self.thresholds)
        return counts

    def count_by_binning(
        self, rows: slice | Positions, stages: Positions, n_stages: int, weights: Any
    ) -> Floats:
        """The same, or their weight, from the stage of each of the ``rows``."""
        width = len(self.thresholds) + 1
        bins = np.searchsorted(self.thresholds, self.scores[rows], "right")
        bins += stages.astype(np.intp) * width
        counts = np.bincount(bins, weights, n_stages * width).reshape(n_stages, width)
        return counts[:, :0:-1].cumsum(axis=1)[:, ::-1]
