"""The certificate under a named family."""

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._data.groups import Grouping
from .._data.passes import Block
from .._data.ranking import Ranking
from .._data.rows import Rows
from .._data.samples import Samples
from .._typing import Floats, Positions
from ..families import Family
from ..families._family import Observed
from ._evidence import Summary, TalliedEvidence
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, Draw, Limits


class ParametricEvidence(TalliedEvidence):
    """Confidence regions for all laws, from the rows before any deletion.

    A state is the weight of the kept rows, followed by that weight times their centre.
    """

    holds_rows = True
    # From one budget to the next the mean moves by one row, which would give it away.
    min_path_step = 10

    def __init__(
        self,
        samples: Samples,
        draw: Draw,
        family: Family,
        delta: float,
        rng: np.random.Generator,
    ) -> None:
        groupings = samples.forget_groups, samples.retain_groups
        source = f"the {family._statistic} of the edited data"
        if family._statistic == "median":
            source = "the weighted average of the kept forget and the retain medians"
        measured, training = draw.sides(draw.measured), draw.joined(draw.training)
        if samples.learns_features:
            # The centre too: on the rows it saw, an embedder finds gaps that are noise.
            source += " (measured on rows that the embedder was not fitted to)"
        needed = [*draw.measured, *training] if samples.learns_features else draw.measured
        if not all(map(len, needed)):
            raise ValueError(
                "With a family, each population needs a row to measure. With an embedder "
                "too, forget and retain each need two or more rows of one population. Rows "
                "that share an id, and copies, count as one."
            )
        forget, retain = samples.held_out_features(training)
        by_population = [
            rows if len(part) == len(rows) else rows.subset(part)
            for rows, parts in zip((forget, retain), measured, strict=True)
            for part in parts
        ]
        names = groupings[0].names("forget") + groupings[1].names("retain")
        observed = Observed(
            by_population, names, len(measured[0]), samples.feature_names, rng
        )
        self.estimate = family._estimate(observed, delta)
        self.subject = (
            f"The guarantee is about the {type(family).__name__} model fitted by "
            f"{source}, and not about those data themselves, which are a mixture."
        )
        self.assumptions, self.misfits = self.estimate.assumptions, self.estimate.misfits

        populations = np.arange(len(observed.samples))
        self._forgotten, self._retained = np.split(populations, [len(measured[0])])
        self._forget = forget.astype(np.float64)
        totals, weights = samples.totals(), samples.split(samples.weights)
        self._n_retain = totals[1].sum()
        self._weights, retain_weights = (
            _centre_weights(*side, samples.learns_features)
            for side in zip(groupings, totals, measured, weights, strict=True)
        )
        all_measured = weights[1] is None and sum(map(len, measured[1])) == samples.n_retain
        # Then the estimates give the retain rows' mean without another pass.
        is_known = (samples.learns_features or all_measured) and family._statistic == "mean"
        counted = None if is_known else retain_weights
        self._retain_centre = self._locate_retain(retain, totals[1], counted)

    @property
    def _state_length(self) -> int:
        return 1 + self._forget.n_features

    @staticmethod
    def limits(samples: Samples) -> Limits:
        cap = MAX_LEARNER_ROWS if samples.learns_features else 0
        return [
            (math.ceil(cap * size / grouping.n_rows), size)
            for grouping in (samples.forget_groups, samples.retain_groups)
            for size in grouping.sizes.tolist()
        ]

    def summary(self, budgets: Positions, states: Floats) -> Summary:
        return self.estimate.summary(self._centres(states), self._forgotten, self._retained)

    def _levels(self, n_removed: int, state: Floats) -> Levels:
        centre = self._centres(state)
        removals = map(partial(self.estimate.removal, centre), self._forgotten.tolist())
        kept = map(partial(self.estimate.preservation, centre), self._retained.tolist())
        return Levels(n_removed, tuple(removals), tuple(kept))

    def _locate_retain(self, retain: Rows, totals: Floats, weights: Any) -> Floats:
        """The retain rows' centre. Without ``weights`` it is that of the measured ones."""
        if weights is None:
            return np.average(
                self.estimate.estimates[self._retained], axis=0, weights=totals
            )
        origin, rows = self.estimate.origin, retain.astype(np.float64)
        total = rows.sum(
            lambda block, own: block.centred(origin).combine(own + 0.0), weights
        )
        return total / totals.sum()

    def _centres(self, states: Floats) -> Floats:
        # As a step from the retain centre, which full deletion then gives exactly.
        count, total = states[..., :1], states[..., 1:]
        centres = total - count * self._retain_centre
        centres /= self._n_retain + count
        centres += self._retain_centre
        return centres

    def _tally(self, stages: Positions, n_stages: int, rows: Positions | None) -> Floats:
        if not len(stages):
            return np.zeros((n_stages, self._state_length))
        forget = self._forget if rows is None else self._forget.subset(rows)
        weights = self._weights if rows is None else self._weights[rows]

        origin = self.estimate.origin

        def totals(block: Block, weights: Floats, stages: Positions) -> Floats:
            entries = weights.astype(np.float64), stages, np.arange(len(block) + 1)
            by_stage = sparse.csc_array(entries, shape=(n_stages, len(block)))
            return block.centred(origin).combine(by_stage)

        counts = np.bincount(stages, weights, n_stages)
        return np.column_stack([counts, forget.sum(totals, weights, stages)])


class MedianEvidence(ParametricEvidence):
    """The centre is each sample's median, weighted by its share of the edited data."""

    _medians: Floats | None = None

    def states(
        self, ranking: Ranking, budgets: Positions, known: tuple[int, Floats] | None = None
    ) -> Floats:
        weights = self._weights[ranking.order].astype(np.float64)
        counts = np.append(weights[::-1].cumsum()[::-1], 0)[budgets]
        n_gone = np.append(0, np.cumsum(weights > 0))[budgets]
        if known is not None and self._medians is not None:
            return np.column_stack([counts, counts * self._medians[n_gone]])
        values = (self._forget.column() - self.estimate.origin)[ranking.order][weights > 0]
        if known is None:
            medians = [np.median(values[n:]) if n < len(values) else 0.0 for n in n_gone]
            return np.column_stack([counts, counts * medians])
        # The median of what is left after each deletion, and 0 when nothing is.
        medians_left = pd.Series(values[::-1]).expanding().median().to_numpy()[::-1]
        self._medians = np.append(medians_left, 0.0)
        return self.states(ranking, budgets, known)

    def _locate_retain(self, retain: Rows, totals: Floats, weights: Any) -> Floats:
        return np.median(retain.column()[weights > 0] - self.estimate.origin, keepdims=True)


def _centre_weights(
    grouping: Grouping,
    totals: Floats,
    measured: list[Positions],
    weights: Any,
    held_out: bool,
) -> NDArray:
    """What each row of one sample counts for in the centre of the edited data."""
    if not held_out:
        return np.ones(grouping.n_rows, np.uint8) if weights is None else weights
    # A measured row stands for its share of its whole population.
    shares = np.zeros(grouping.n_rows)
    for total, part in zip(totals, measured, strict=True):
        shares[part] = total / len(part)
    return shares
