"""The certificate that assumes no family.

Its subject is ``p = (1 - w) q1 + w r``, where r picks a kept forget row and w is the
kept forget rows' share of the edited data. Several retain populations each take their
own share of the edited rows. With weights, all shares are shares of the weight.
"""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.dask.rows import gather
from .._data.passes import Deferred
from .._data.samples import Samples
from .._data.tables import take_rows
from .._typing import Estimator, Floats, Positions
from ..tradeoff import Polygon
from ..tradeoff._piecewise import convex_minorant
from ._evidence import Summary, TalliedEvidence
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, Draw, Limits
from ._threshold_tests import ThresholdTests, band, forget_scores, highest_scores
from ._witness import classifier_witness, linear_witness

# Rows per forget population, and of the retain sample.
MAX_TRAINING_ROWS = 2_500
MAX_MEASURED_ROWS = 20_000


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
        forget_counts, retain_counts = draw.sides(list(map(len, draw.measured)))
        self._counts = np.array(forget_counts), np.array(retain_counts)
        # Each witness has a band for its own population and one for each retained one.
        self._failure = delta / (len(forget_totals) * (1 + len(sizes)))

        def floor(n_measured: int) -> float:
            return band(np.zeros(1, dtype=int), n_measured, self._failure)[0]

        # With too few rows, the bands alone add up to 1, and no test can show anything.
        room = 1 - shares @ list(map(floor, retain_counts))
        forget_training, retain_training = draw.sides(draw.training)
        hopeful = [
            any(map(len, retain_training)) and len(own) and floor(count) < room
            for own, count in zip(forget_training, forget_counts, strict=True)
        ]
        self._chosen = np.flatnonzero(hopeful)
        if any(hopeful):
            self._pending = _start_measuring(samples, draw, self._chosen, classifier)

    @cached_property
    def _tests(self) -> list[ThresholdTests]:
        """Asked for after the ranking, they share its pass over the forget rows."""
        forget_counts, retain_counts = self._counts
        tests = [ThresholdTests()] * len(forget_counts)
        if not len(self._chosen):
            return tests
        (highest, lowest), retain = self._pending[0].result, self._pending[1]
        del self._pending
        own = np.split(lowest, forget_counts[self._chosen].cumsum()[:-1])
        parts = np.split(retain, retain_counts.cumsum()[:-1])
        for at, population in enumerate(self._chosen):
            scores = highest[:, at], own[at], [each[:, at] for each in parts]
            tests[population] = ThresholdTests.measure(
                *scores, self._retain_sizes, self._failure
            )
        return tests

    @cached_property
    def _ends(self) -> Positions:
        return np.cumsum([len(tests.thresholds) for tests in self._tests])

    @property
    def _state_length(self) -> int:
        # With weights, a state ends with the weight of the forget rows that are kept.
        return int(self._ends[-1]) + (self._weights is not None)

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
    ) -> list[tuple[ThresholdTests, Floats]]:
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


def _start_measuring(
    samples: Samples, draw: Draw, chosen: Positions, classifier: Estimator
) -> tuple[Deferred, Floats]:
    """Fit the ``chosen`` populations' witnesses, and score the measured retain rows.

    The scores of the forget rows are left to their next pass.
    """
    training = draw.joined(draw.training)
    forget, retain = samples.held_out_features(training)
    own_training, (own_measured, others) = draw.training, draw.sides(draw.measured)
    retain_fit, retain_test, *forget_fit = gather(
        [(retain, training[1]), (retain, np.concatenate(others))]
        + [(forget, own_training[each]) for each in chosen]
    )
    if classifier is None:
        # Any centre gives the same tests; the selective strategy subtracts this one anyway.
        with np.errstate(all="ignore"):
            witness = linear_witness(forget_fit, retain_fit, retain.mean)
    else:
        # A classifier would report a NaN in its own words, without naming the sample.
        for rows in (forget, retain):
            rows.check_finite(rows.mean)
        witness = classifier_witness(classifier, forget_fit, retain_fit)
    measured = np.concatenate([own_measured[each] for each in chosen])
    is_measured = np.zeros(len(forget), dtype=bool)
    is_measured[measured] = True
    per_row: list[NDArray] = [is_measured]
    if len(chosen) > 1:
        columns = np.zeros(len(own_measured), np.int16)
        columns[chosen] = np.arange(len(chosen))
        per_row.append(columns[samples.forget_groups.codes])
    order = np.argsort(measured, kind="stable")

    def join(parts: list) -> tuple[Floats, Floats]:
        highest, by_position = map(np.concatenate, zip(*parts, strict=True))
        lowest = np.empty_like(by_position)
        lowest[order] = by_position
        return highest, lowest

    return (
        forget.defer(partial(forget_scores, witness), join, *per_row),
        retain_test.map(partial(highest_scores, witness)),
    )


def mixture_curve(share: float) -> Polygon:
    """The lowest ``T(p, q)`` can be if q makes up ``share`` of the mixture p."""
    corners = np.array([[0, 1], [1, 0]] if share == 1 else [[0, share, 1], [1, 0, 0]])
    return Polygon(*corners)
