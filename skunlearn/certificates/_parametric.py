"""The certificate under a named family."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.passes import Block
from .._data.ranking import Ranking
from .._data.rows import Rows
from .._data.samples import Samples, Split
from .._typing import Floats, Positions
from ..families import Family
from ..families._family import Observed
from ._evidence import Evidence, Summary
from ._guarantee import Levels
from ._holdout import MAX_LEARNER_ROWS, draw_by_population


class ParametricEvidence(Evidence):
    """Confidence regions for all laws, from the rows before any deletion.

    A state is the number of kept rows, followed by that number times their centre.
    """

    holds_rows = True
    # From one budget to the next the mean moves by one row, which would give it away.
    min_path_step = 10

    def __init__(
        self, samples: Samples, family: Family, delta: float, rng: np.random.Generator
    ) -> None:
        groupings = samples.forget_groups, samples.retain_groups
        source = f"the {family._statistic} of the edited data"
        if family._statistic == "median":
            source = "the weighted average of the kept forget and the retain medians"
        if samples.learns_features:
            (forget, retain), measured = _hold_out(samples, rng)
            # The centre too: on the rows it saw, an embedder finds gaps that are noise.
            source += " (measured on rows that the embedder was not fitted to)"
        else:
            forget, retain = samples.features
            measured = [grouping.members for grouping in groupings]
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
        self._forget, self._state_length = forget.astype(np.float64), 1 + forget.n_features
        # A measured row stands for its share of its whole population.
        self._weights = np.zeros(
            len(forget), float if samples.learns_features else np.uint8
        )
        for size, part in zip(groupings[0].sizes, measured[0], strict=True):
            self._weights[part] = size / len(part)
        self._n_retain = samples.n_retain
        self._retain_centre = self._locate_retain(retain, measured[1], groupings[1].sizes)

    def summary(self, budgets: Positions, states: Floats) -> Summary:
        return self.estimate.summary(self._centres(states), self._forgotten, self._retained)

    def _levels(self, n_removed: int, state: Floats) -> Levels:
        centre = self._centres(state)
        removals = map(partial(self.estimate.removal, centre), self._forgotten.tolist())
        kept = map(partial(self.estimate.preservation, centre), self._retained.tolist())
        return Levels(n_removed, tuple(removals), tuple(kept))

    def _locate_retain(
        self, retain: Rows, measured: list[Positions], sizes: Positions
    ) -> Floats:
        return np.average(self.estimate.estimates[self._retained], axis=0, weights=sizes)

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

    def _locate_retain(
        self, retain: Rows, measured: list[Positions], sizes: Positions
    ) -> Floats:
        values = retain.column()[np.concatenate(measured)] - self.estimate.origin
        return np.median(values, keepdims=True)


def _hold_out(
    samples: Samples, rng: np.random.Generator
) -> tuple[tuple[Rows, Rows], list[list[Positions]]]:
    """Features fitted on part of each population, and the positions of the rest."""
    parts = [
        draw_by_population(
            each, MAX_LEARNER_ROWS * each.sizes / each.n_rows, each.sizes, rng
        )
        for each in (samples.forget_groups, samples.retain_groups)
    ]
    training = Split(*(np.concatenate(own) for own, _ in parts))
    if not (len(training.forget) and len(training.retain)):
        raise ValueError(
            "With a family and an embedder, forget and retain each need two or more rows "
            "of one population: some fit the embedder, and others are measured."
        )
    return samples.held_out_features(training), [measured for _, measured in parts]
