"""The certificate that assumes no family.

Its subject is ``p = (1 - w) q1 + w r``, where r picks a kept forget row and w is the
kept forget rows' share of the edited data. Several retain populations each take their
own share of the edited rows. With weights, all shares are shares of the weight.
"""

import math
from typing import Any

import numpy as np

from .._data.dask.rows import gather
from .._data.passes import Block
from .._data.rows import Rows, stack
from .._data.samples import Samples
from .._data.tables import take_rows
from .._typing import Estimator, Floats, Matrix, Positions
from ..tradeoff import Polygon
from ..tradeoff._piecewise import convex_minorant
from ._band import tail_counts, upper_band
from ._evidence import Summary, TalliedEvidence
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, Draw, Limits
from ._witness import Witness, classifier_witness, linear_witness

# Rows per forget population, and of the retain sample.
MAX_TRAINING_ROWS = 2_500
MAX_MEASURED_ROWS = 20_000

# Between so many thresholds the curve loses less than its confidence margin.
_N_THRESHOLDS = 256


class DistributionFreeEvidence(TalliedEvidence):
    """Confidence bands for the errors of a witness against each forget population."""

    subject = (
        "The guarantee is about the edited data: the kept forget rows as they are, "
        "mixed with the retain distribution in proportion to the retain rows."
    )
    holds_rows = False

    def __init__(
        self, samples: Samples, draw: Draw, classifier: Estimator, delta: float
    ) -> None:
        forget_totals, self._retain_sizes = samples.totals()
        self._n_forget, sizes = samples.n_forget, self._retain_sizes
        self._weights, shares = samples.split(samples.weights)[0], sizes / sizes.sum()
        forget_measured, retain_measured = draw.sides(draw.measured)
        forget_parts = draw.sides(draw.training)[0], forget_measured
        training = draw.joined(draw.training)
        # Each witness has a band for its own population and one for each retained one.
        failure = delta / (len(forget_totals) * (1 + len(sizes)))

        def floor(measured: Positions) -> float:
            return _upper_band(np.zeros(1, dtype=int), len(measured), failure)[0]

        # With too few rows, the bands alone add up to 1, and no test can show anything.
        room = 1 - shares @ [floor(each) for each in retain_measured]
        hopeful = [
            len(training[1]) and len(own) and floor(measured) < room
            for own, measured in zip(*forget_parts, strict=True)
        ]
        self._tests = [_Tests() for _ in hopeful]
        if any(hopeful):
            forget, retain = samples.held_out_features(training)
            chosen = np.flatnonzero(hopeful)
            retain_fit, retain_test, *own = gather(
                [(retain, training[1]), (retain, np.concatenate(retain_measured))]
                + [(forget, part[each]) for each in chosen for part in forget_parts]
            )
            retain_values = retain_fit.take()
            counts = [len(each) for each in retain_measured]
            for population, fit, test in zip(chosen, own[::2], own[1::2], strict=True):
                witness = _fit_witness(
                    classifier, forget, retain, fit.take(), retain_values
                )
                self._tests[population].measure(
                    witness, forget, test, retain_test, counts, sizes, failure
                )
        self._ends = np.cumsum([len(tests.thresholds) for tests in self._tests])
        # With weights, a state ends with the weight of the forget rows that are kept.
        self._state_length = int(self._ends[-1]) + (self._weights is not None)

    @staticmethod
    def limits(samples: Samples, classifier: Estimator) -> Limits:
        learns = samples.learns_features or classifier is not None
        cap = MAX_LEARNER_ROWS if learns else MAX_TRAINING_ROWS
        return [(cap, MAX_MEASURED_ROWS)] * len(samples.forget_groups.sizes) + [
            (math.ceil(cap * share), math.ceil(MAX_MEASURED_ROWS * math.sqrt(share)))
            for share in samples.retain_groups.sizes / samples.n_retain
        ]

    def rows_to_gain(self, shortfall: float) -> int:
        # One row moves any probability under p by at most its share of the edited data.
        heaviest = 1 if self._weights is None else self._weights.max()
        return int(shortfall * self._retain_sizes.sum() / heaviest)

    def summary(self, budgets: Positions, states: Floats) -> Summary:
        n_edited = self._edited_weight(budgets, states)
        advantages = [
            np.max(1 - (type_one + tests.misses), axis=1, initial=0)
            for tests, type_one in self._type_one(states, n_edited[:, np.newaxis])
        ]
        return {
            "removal_tv": np.min(advantages, axis=0),
            "preservation_tv": 1 - self._retain_sizes.min() / n_edited,
        }

    def _levels(self, n_removed: int, state: Floats) -> Levels:
        n_edited = self._edited_weight(n_removed, state)
        tests = self._type_one(state, n_edited)
        removals = tuple(convex_minorant(x, each.misses) for each, x in tests)
        preservations = tuple(mixture_curve(size / n_edited) for size in self._retain_sizes)
        return Levels(n_removed, removals, preservations)

    def _edited_weight(self, budgets: Any, states: Floats) -> Any:
        kept = self._n_forget - budgets if self._weights is None else states[..., -1]
        return self._retain_sizes.sum() + np.maximum(kept, 0)

    def _type_one(
        self, states: Floats, n_edited: Positions | int
    ) -> "list[tuple[_Tests, Floats]]":
        kept_flagged = np.split(states, self._ends, axis=-1)[:-1]
        return [
            (tests, (tests.retain_flagged + kept) / n_edited)
            for tests, kept in zip(self._tests, kept_flagged, strict=True)
        ]

    def _tally(self, stages: Positions, n_stages: int, rows: Positions | None) -> Floats:
        weights = self._weights if rows is None else take_rows(self._weights, rows)
        tallies = [
            each.count_flagged(stages, n_stages, rows, weights) for each in self._tests
        ]
        if weights is not None:
            tallies.append(np.bincount(stages, weights, n_stages)[:, np.newaxis])
        return np.hstack(tallies)


class _Tests:
    """The tests "flag a row if its score is at least t", for a grid of thresholds t.

    ``misses`` bounds the chance of missing a row of one forget population, and
    ``retain_flagged`` the expected number of retain rows flagged.
    """

    def __init__(self) -> None:
        self.thresholds: Floats = np.empty(0)
        self.misses: Floats = np.empty(0)
        self.retain_flagged: Floats = np.empty(0)

    def measure(
        self,
        witness: Witness,
        forget: Rows,
        forget_measured: Rows,
        retain_measured: Rows,
        retain_counts: list[int],
        retain_sizes: Floats,
        failure: float,
    ) -> None:
        # Each doubt about rounding counts as an error of the test.
        def highest(block: Block) -> Floats:
            return np.add(*witness(block), dtype=np.float64)

        def lowest(block: Block) -> Floats:
            return np.subtract(*witness(block), dtype=np.float64)

        forget_low = np.sort(forget_measured.map(lowest))
        retain_high = retain_measured.map(highest)
        forget_measured.check_finite(forget_low)
        retain_measured.check_finite(retain_high)
        self._scores = forget.defer(lambda block: _single(highest(block)), np.concatenate)

        # Raising a threshold to the next forget score misses no more rows, so only
        # those are worth trying: evenly, and where either band takes a step.
        n = len(forget_low)
        extremes = np.sort(retain_high)[~tail_counts(len(retain_high))]
        beyond = np.searchsorted(forget_low, extremes, "right")
        even = np.linspace(0, n - 1, _N_THRESHOLDS).astype(np.intp)
        self.thresholds = np.unique(
            forget_low[[*even, *tail_counts(n), *beyond[beyond < n]]]
        )
        self.misses = upper_band(np.searchsorted(forget_low, self.thresholds), n, failure)
        ends = np.cumsum(retain_counts)
        self.retain_flagged = retain_sizes @ [
            _upper_band(_count_at_least(scores, self.thresholds), len(scores), failure)
            for scores in np.split(retain_high, ends[:-1])
        ]

    def count_flagged(
        self, stages: Positions, n_stages: int, rows: Positions | None, weights: Any
    ) -> Floats:
        """How many forget rows of each stage each test flags, or how much weight."""
        if not (len(self.thresholds) and len(stages)):
            return np.zeros((n_stages, len(self.thresholds)))
        thresholds, width = _single(self.thresholds), len(self.thresholds) + 1
        scores = self._scores.result if rows is None else self._scores.result[rows]

        def by_sorting(block: Block) -> Positions:
            own, stage = block.values[:, 0], stages[block.rows]
            counts = np.zeros((n_stages, len(thresholds)), dtype=np.intp)
            for each in range(stage.min(), stage.max() + 1):
                counts[each] = _count_at_least(own.compress(stage == each), thresholds)
            return counts

        def by_binning(block: Block) -> Positions:
            bins = np.searchsorted(thresholds, block.values[:, 0], "right")
            bins += stages[block.rows].astype(np.intp) * width
            own = None if weights is None else weights[block.rows]
            counts = np.bincount(bins, own, n_stages * width).reshape(n_stages, width)
            return counts[:, :0:-1].cumsum(axis=1)[:, ::-1]

        # Sorting is several times faster per row, but is done once for each stage.
        column = Rows(scores[:, np.newaxis], "scores", dtype=np.float32)
        return column.sum(by_sorting if n_stages <= 4 and weights is None else by_binning)


def mixture_curve(share: float) -> Polygon:
    """The lowest ``T(p, q)`` can be if q makes up ``share`` of the mixture p."""
    corners = np.array([[0, 1], [1, 0]] if share == 1 else [[0, share, 1], [1, 0, 0]])
    return Polygon(*corners)


def _fit_witness(
    classifier: Estimator,
    forget: Rows,
    retain: Rows,
    forget_values: Matrix,
    retain_values: Matrix,
) -> Witness:
    values = stack([forget_values, retain_values])
    is_forget = np.repeat([1.0, 0.0], [forget_values.shape[0], retain_values.shape[0]])
    if classifier is not None:
        # A classifier would report a NaN in its own words, without naming the sample.
        for rows in (forget, retain):
            rows.check_finite(rows.mean)
        return classifier_witness(classifier, values, is_forget)
    # Any centre gives the same tests; the selective strategy subtracts this one anyway.
    with np.errstate(all="ignore"):
        return linear_witness(values, is_forget, retain.mean)


def _upper_band(counts: Positions, n_rows: int, failure: float) -> Floats:
    """A population of few and unequal units may have no measured row at all."""
    return upper_band(counts, n_rows, failure) if n_rows else np.ones(len(counts))


def _count_at_least(scores: Floats, thresholds: Floats) -> Positions:
    # A score that overflowed to NaN sorts last, and so counts against the test.
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def _single(scores: Floats) -> Floats:
    """The scores in float32, which sorts twice as fast and keeps every ``>=`` true."""
    with np.errstate(over="ignore"):
        return scores.astype(np.float32)
