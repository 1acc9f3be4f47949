"""The certificate that assumes no family.

Its subject is ``p = (1 - w) q1 + w r``, where r picks a kept forget row and w is the
kept forget rows' share of the edited data. Several retain populations each take their
own share of the edited rows. With weights, all shares are shares of the weight.
"""

import math
from functools import cached_property
from operator import methodcaller
from typing import Any

import numpy as np

from .._data.dask.rows import gather
from .._data.rows import Rows
from .._data.samples import Samples
from .._data.tables import take_rows
from .._data.threads import parallel_map
from .._typing import Estimator, Floats, Positions
from ..tradeoff import Polygon
from ..tradeoff._piecewise import convex_minorant
from ._evidence import Summary, TalliedEvidence
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, Draw, Limits
from ._measurement import Measurement
from ._threshold_tests import ThresholdTests, band
from ._witness import Witness, classifier_witness, linear_witness

# Rows per forget population, and of the retain sample.
MAX_TRAINING_ROWS = 2_500
MAX_MEASURED_ROWS = 20_000
# So many witnesses share a product with the rows.
_BATCH = 25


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
        forget_training, retain_training = draw.sides(draw.training)
        # Each witness has a band for its own population and one for each retained one.
        failure = delta / (len(forget_totals) * (1 + len(sizes)))

        def floor(measured: Positions) -> float:
            return band(np.zeros(1, dtype=int), len(measured), failure)[0]

        # With too few rows, the bands alone add up to 1, and no test can show anything.
        room = 1 - shares @ list(map(floor, retain_measured))
        hopeful = [
            any(map(len, retain_training)) and len(own) and floor(measured) < room
            for own, measured in zip(forget_training, forget_measured, strict=True)
        ]
        self._n_populations, self._failure = len(hopeful), failure
        self._pending = _start_measuring(samples, draw, np.flatnonzero(hopeful), classifier)

    @cached_property
    def _tests(self) -> list[ThresholdTests]:
        """Asked for after the ranking, they share its pass over the forget rows."""
        tests = [ThresholdTests()] * self._n_populations
        while self._pending:
            batch = self._pending.pop()
            for at, own in batch.finish(self._retain_sizes, self._failure).items():
                tests[at] = own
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
        count = methodcaller("count_flagged", stages, n_stages, rows, weights)
        tests = self._tests
        with parallel_map(len(tests) if len(stages) > 10_000 else 0) as run_all:
            tallies = list(run_all(count, tests))
        if weights is not None:
            tallies.append(np.bincount(stages, weights, n_stages)[:, np.newaxis])
        return np.hstack(tallies)


def _start_measuring(
    samples: Samples, draw: Draw, chosen: Positions, classifier: Estimator
) -> list[Measurement]:
    """Fit a witness for each of the ``chosen`` forget populations."""
    if not len(chosen):
        return []
    training, others = draw.joined(draw.training), draw.sides(draw.measured)[1]
    forget, retain = samples.held_out_features(training)
    retain_fit, retain_test, *forget_fit = gather(
        [(retain, training[1]), (retain, np.concatenate(others))]
        + [(forget, draw.training[each]) for each in chosen]
    )

    def fit_witness(own: list[Rows]) -> Witness:
        if classifier is not None:
            # A classifier would report a NaN in its own words, without naming the sample.
            for rows in (forget, retain):
                rows.check_finite(rows.mean)
            return classifier_witness(classifier, own, retain_fit)
        # Any centre gives the same tests; the selective strategy subtracts this one anyway.
        with np.errstate(all="ignore"):
            return linear_witness(own, retain_fit, retain.mean)

    return [
        Measurement(
            fit_witness(forget_fit[at : at + _BATCH]),
            forget,
            {each: draw.measured[each] for each in chosen[at : at + _BATCH].tolist()},
            retain_test,
            list(map(len, others)),
        )
        for at in range(0, len(chosen), _BATCH)
    ]


def mixture_curve(share: float) -> Polygon:
    """The lowest ``T(p, q)`` can be if q makes up ``share`` of the mixture p."""
    corners = np.array([[0, 1], [1, 0]] if share == 1 else [[0, share, 1], [1, 0, 0]])
    return Polygon(*corners)
