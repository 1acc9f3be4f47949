"""The certificate that assumes no family.

Its subject is ``p = (1 - w) q1 + w r``, where r picks a kept forget row and w is the
kept forget rows' share of the edited data.
"""

from __future__ import annotations

import numpy as np

from .._blocks import Block, Rows, stack
from .._samples import Samples, Split
from .._typing import Estimator, Floats, Mask, Positions
from ..tradeoff import Polygon
from ..tradeoff._polygon import lower_hull
from ._band import tail_counts, upper_band
from ._holdout import draw_parts
from ._record import Levels
from ._witness import Witness, classifier_witness, linear_witness

# Rows per sample. Features that are learned gain from more than a linear score does.
MAX_TRAINING_ROWS = 2_500
MAX_LEARNER_ROWS = 20_000
MAX_MEASURED_ROWS = 20_000

_N_THRESHOLDS = 256


class DistributionFreeEvidence:
    """Confidence bands for the errors of a witness's threshold tests.

    They do not involve the selection, so they serve every strategy and budget at once.
    """

    subject = (
        "The guarantee is about the edited data: the kept forget rows as they are, "
        "mixed with the retain distribution in proportion to the retain rows."
    )
    assumptions: tuple[str, ...] = ()
    misfits: tuple[str, ...] = ()

    def __init__(
        self,
        samples: Samples,
        classifier: Estimator,
        delta: float,
        rng: np.random.Generator,
    ) -> None:
        self._n_forget, self._n_retain = samples.n_forget, samples.n_retain
        learns = samples.learns_features or classifier is not None
        caps = MAX_LEARNER_ROWS if learns else MAX_TRAINING_ROWS, MAX_MEASURED_ROWS
        forget_training, forget_measured = draw_parts(samples.n_forget, *caps, rng)
        retain_training, retain_measured = draw_parts(samples.n_retain, *caps, rng)
        self._thresholds: Floats = np.empty(0)
        self._false_alarms = self._misses = self._thresholds
        # With so few rows to measure on, the two bands add up to more than 1.
        floors = (
            upper_band(np.zeros(1, dtype=int), len(measured), delta / 2)[0]
            for measured in (forget_measured, retain_measured)
        )
        if not (len(forget_training) and len(retain_training)) or sum(floors) >= 1:
            self._forget_scores = None
            return

        training = Split(forget_training, retain_training)
        forget, retain = samples.held_out_features(training)
        witness = _fit_witness(classifier, forget, retain, training)

        def highest(block: Block) -> Floats:
            return np.add(*witness(block), dtype=np.float64)

        def lowest(block: Block) -> Floats:
            return np.subtract(*witness(block), dtype=np.float64)

        # Each doubt about rounding counts as an error of the test.
        forget_low = _sorted_scores(forget, forget.subset(forget_measured).map(lowest))
        retain_high = _sorted_scores(retain, retain.subset(retain_measured).map(highest))
        self._forget_scores = forget.defer(lambda b: _single(highest(b)), np.concatenate)

        # The test flags scores of at least a threshold. Raising a threshold to the
        # next forget score misses no more rows, so only those are worth trying.
        n1, n2 = len(forget_low), len(retain_high)
        grid = np.linspace(0, n1 - 1, _N_THRESHOLDS).astype(np.intp)
        beyond = np.searchsorted(forget_low, retain_high[~tail_counts(n2)], "right")
        ranks = np.concatenate([grid, tail_counts(n1), beyond[beyond < n1]])
        self._thresholds = np.unique(forget_low[ranks])
        missed = np.searchsorted(forget_low, self._thresholds)
        flagged = n2 - np.searchsorted(retain_high, self._thresholds)
        self._misses = upper_band(missed, n1, delta / 2)
        self._false_alarms = upper_band(flagged, n2, delta / 2)

    def levels(self, removed: Mask) -> tuple[Levels, Levels, Levels]:
        """With nothing deleted, with the rows ``removed``, and with everything."""
        all_flagged = kept_flagged = none = np.zeros(len(self._thresholds))
        if self._forget_scores is not None:

            def count(block: Block) -> list[Positions]:
                scores, gone = block.values[:, 0], removed[block.rows]
                return [self._count_flagged(scores.compress(m)) for m in (~gone, gone)]

            column = self._forget_scores.result[:, np.newaxis]
            kept_flagged, gone_flagged = Rows(column, "scores", dtype=np.float32).sum(count)
            all_flagged = kept_flagged + gone_flagged
        return (
            self._at(0, all_flagged),
            self._at(int(np.count_nonzero(removed)), kept_flagged),
            self._at(self._n_forget, none),
        )

    def _count_flagged(self, scores: Floats) -> Positions:
        # A score that overflowed to NaN sorts last, and so counts against the test.
        return len(scores) - np.searchsorted(np.sort(scores), _single(self._thresholds))

    def _at(self, n_removed: int, kept_flagged: Floats) -> Levels:
        n_edited = self._n_retain + self._n_forget - n_removed
        type_one = (self._n_retain * self._false_alarms + kept_flagged) / n_edited
        return Levels(
            n_removed,
            lower_hull(type_one, self._misses),
            mixture_curve(self._n_retain / n_edited),
        )


def mixture_curve(share: float) -> Polygon:
    """The lowest ``T(p, q)`` can be if q makes up ``share`` of the mixture p."""
    if share == 1:
        return Polygon((0.0, 1.0), (1.0, 0.0))
    return Polygon((0.0, share, 1.0), (1.0, 0.0, 0.0))


def _fit_witness(
    classifier: Estimator, forget: Rows, retain: Rows, training: Split
) -> Witness:
    values = stack([forget.take(training.forget), retain.take(training.retain)])
    is_forget = np.repeat([1.0, 0.0], [len(training.forget), len(training.retain)])
    if classifier is not None:
        # A classifier would report a NaN in its own words, without naming the sample.
        forget.check_finite(forget.mean)
        return classifier_witness(classifier, values, is_forget)
    # Any centre gives the same tests; the selective strategy subtracts this one anyway.
    with np.errstate(all="ignore"):
        return linear_witness(values, is_forget, retain.mean)


def _single(scores: Floats) -> Floats:
    """In float32, which sorts twice as fast. Rounding keeps every ``>=`` true."""
    with np.errstate(over="ignore"):
        return scores.astype(np.float32)


def _sorted_scores(rows: Rows, scores: Floats) -> Floats:
    rows.check_finite(scores)
    return np.sort(scores)
