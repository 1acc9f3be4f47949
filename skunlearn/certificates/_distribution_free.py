"""The certificate that assumes no family.

Its subject is ``p = (1 - w) q1 + w r``, where r picks a kept forget row and w is the
kept forget rows' share of the edited data. Several retain populations each take their
own share of the edited rows. With weights, all shares are shares of the weight.
"""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from .._data.dask.rows import gather
from .._data.rows import Rows
from .._data.samples import Samples
from .._data.threads import parallel_map
from .._typing import Estimator, Floats, Positions
from ..tradeoff import Polygon
from ..tradeoff._piecewise import convex_minorant
from ._band import MixtureBand, upper_band
from ._evidence import Summary, TalliedEvidence
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, Draw, Limits
from ._measurement import Measurement
from ._threshold_tests import ThresholdTests
from ._witness import Witnesses, classifier_witnesses, linear_teams, linear_witnesses

# Rows per forget population, and of the retain sample.
MAX_TRAINING_ROWS = 2_500
MAX_MEASURED_ROWS = 20_000
# So many witnesses share a product with the rows.
_BATCH = 32
# So many scores are sorted within the processor's cache.
_CHUNK = 2**16
_NO_REMOVAL = Polygon(np.array([0.0, 1.0]), np.array([1.0, 0.0]))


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
        self._retain_sizes, self._n_forget = samples.totals()[1], samples.n_forget
        self._weights = samples.split(samples.weights)[0]
        forget_measured, retain_measured = draw.sides(draw.measured)
        forget_training, retain_training = draw.sides(draw.training)
        self._n_populations = len(forget_measured)
        # Half of delta is for the forget populations' bands, and half for the retain
        # rows' band under each witness.
        self._failure = delta / 2 / self._n_populations
        shares = self._retain_sizes / self._retain_sizes.sum()
        counts, none = np.array(list(map(len, retain_measured))), np.zeros(1, np.intp)
        # With too few rows, the bands alone add up to 1, and no test can show anything.
        room = 1 - MixtureBand(shares, counts, delta / 2)(none[:0], none)
        hopeful = [
            at
            for at, own in enumerate(forget_training)
            if len(own)
            and any(map(len, retain_training))
            and upper_band(none, len(forget_measured[at]), self._failure) < room
        ]
        self._pending = _start_measuring(samples, draw, hopeful, classifier)
        n_witnesses = max(sum(each.n_witnesses for each in self._pending), 1)
        self._retain_band = MixtureBand(shares, counts, delta / 2 / n_witnesses)

    @cached_property
    def _tests(self) -> list[ThresholdTests]:
        """Asked for after the ranking, they share its pass over the forget rows."""
        tests = []
        while self._pending:
            tests += self._pending.pop(0).finish(self._failure, self._retain_band)
        return tests

    @cached_property
    def _ends(self) -> Positions:
        return np.cumsum([0, *(len(tests.thresholds) for tests in self._tests)])

    @property
    def _state_length(self) -> int:
        # With weights, a state ends with the weight of the forget rows that are kept.
        return int(self._ends[-1]) + (self._weights is not None)

    @staticmethod
    def limits(samples: Samples, classifier: Estimator) -> Limits:
        learns = samples.learns_features or classifier is not None
        cap = MAX_LEARNER_ROWS if learns else MAX_TRAINING_ROWS
        forget, retain = samples.totals()
        return [(cap, MAX_MEASURED_ROWS)] * len(forget) + [
            (math.ceil(cap * share), math.ceil(MAX_MEASURED_ROWS * share))
            for share in retain / retain.sum()
        ]

    def rows_to_gain(self, shortfall: float) -> int:
        # One row moves any probability under p by at most its share of the edited data.
        heaviest = 1 if self._weights is None else self._weights.max()
        return int(shortfall * self._retain_sizes.sum() / heaviest)

    def summary(self, budgets: Positions, states: Floats) -> Summary:
        n_edited = self._edited_weight(budgets, states)
        advantages = np.zeros((self._n_populations, len(budgets)))
        for at, type_one, misses in self._errors(states, n_edited[:, np.newaxis]):
            advantages[at] = np.max(1 - (type_one + misses), axis=1, initial=0)
        return {
            "removal_tv": advantages.min(axis=0),
            "preservation_tv": 1 - self._retain_sizes.min() / n_edited,
        }

    def _levels(self, n_removed: int, state: Floats) -> Levels:
        n_edited = self._edited_weight(n_removed, state)
        removals = [_NO_REMOVAL] * self._n_populations
        for at, type_one, misses in self._errors(state, n_edited):
            removals[at] = convex_minorant(type_one, misses)
        preservations = tuple(mixture_curve(size / n_edited) for size in self._retain_sizes)
        return Levels(n_removed, tuple(removals), preservations)

    def _edited_weight(self, budgets: Any, states: Floats) -> Any:
        kept = self._n_forget - budgets if self._weights is None else states[..., -1]
        return self._retain_sizes.sum() + np.maximum(kept, 0)

    def _errors(
        self, states: Floats, n_edited: Floats | float
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Each population that has tests, with the bounds on their two errors."""
        n_retain, kept_flagged = self._retain_sizes.sum(), np.split(states, self._ends, -1)
        for tests, kept in zip(self._tests, kept_flagged[1:-1], strict=True):
            type_one = (n_retain * tests.false_alarms + kept) / n_edited
            for at, misses in zip(tests.populations, tests.misses, strict=True):
                yield at, type_one, misses

    def _tally(self, stages: Positions, n_stages: int, rows: Positions | None) -> Floats:
        all_tests = self._tests

        def tally_chunk(start: int) -> Floats:
            chunk = slice(start, start + _CHUNK)
            own, at = stages[chunk], chunk if rows is None else rows[chunk]
            weights = None if self._weights is None else self._weights[at]
            # Sorting is several times faster per row, but is done once for each stage.
            if n_stages <= 4 and weights is None:
                members: list = [np.flatnonzero(own == stage) for stage in range(n_stages)]
                found = [each.count_by_sorting(at, members) for each in all_tests]
            else:
                found = [
                    each.count_by_binning(at, own, n_stages, weights) for each in all_tests
                ]
            if weights is not None:
                found.append(np.bincount(own, weights, n_stages)[:, np.newaxis])
            return np.hstack([np.empty((n_stages, 0)), *found])

        starts = range(0, max(len(stages), 1), _CHUNK)
        with parallel_map(len(starts)) as run_all:
            return reduce(np.add, run_all(tally_chunk, starts))


def _start_measuring(
    samples: Samples, draw: Draw, chosen: list[int], classifier: Estimator
) -> list[Measurement]:
    """Fit witnesses for the ``chosen`` forget populations."""
    if not chosen:
        return []
    training = draw.joined(draw.training)
    forget, retain = samples.held_out_features(training)
    retain_fit, retain_test, forget_fit = gather(
        [
            (retain, training[1]),
            (retain, draw.joined(draw.measured)[1]),
            (forget, np.concatenate([draw.training[at] for at in chosen])),
        ]
    )
    ends = np.cumsum([len(draw.training[at]) for at in chosen])
    members = np.split(np.arange(ends[-1]), ends[:-1])
    fit: Callable[[list[Rows], Rows], Witnesses]
    if classifier is None:
        teams = linear_teams(list(map(forget_fit.subset, members)), retain_fit)
        # Any centre gives the same tests; the selective strategy subtracts this one anyway.
        fit = partial(linear_witnesses, centre=retain.mean)
    else:
        # A classifier would report a NaN in its own words, without naming the sample.
        for rows in (forget, retain):
            rows.check_finite(rows.mean)
        teams = [[at] for at in range(len(chosen))]
        fit = partial(classifier_witnesses, classifier)

    def rows_to_fit_on(team: list[int]) -> Rows:
        """As many as one population may have, taken evenly from them all."""
        own = np.concatenate([members[at] for at in team])
        count = min(len(own), max(MAX_TRAINING_ROWS, *(len(members[at]) for at in team)))
        return forget_fit.subset(own[np.arange(count) * len(own) // count])

    return [
        Measurement(
            fit(list(map(rows_to_fit_on, batch)), retain_fit),
            forget,
            [{chosen[at]: draw.measured[chosen[at]] for at in team} for team in batch],
            retain_test,
        )
        for batch in (teams[at : at + _BATCH] for at in range(0, len(teams), _BATCH))
    ]


def mixture_curve(share: float) -> Polygon:
    """The lowest ``T(p, q)`` can be if q makes up ``share`` of the mixture p."""
    corners = np.array([[0, 1], [1, 0]] if share == 1 else [[0, share, 1], [1, 0, 0]])
    return Polygon(*corners)
