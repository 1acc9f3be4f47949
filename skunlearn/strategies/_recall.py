"""Ranking a class's rows so that few deletions bring down a linear model's recall."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._data.ranking import Ranking, batch_sizes, scores_for
from .._extras import progress
from .._typing import Floats, Mask, Positions
from ._assessment import Assessment, Assessor
from ._units import Units

# How far the stand-in's retain score may fall before that is held against a row.
_RETAIN_ALLOWANCE = 0.003
# The share of the rows that a start gives up, from one end of a principal axis.
_OPENING = 0.25


@dataclass(frozen=True)
class _Path:
    """A ranking, and the number of its rows that reach the goal, if any does."""

    order: Positions
    budget: float | None
    #: To compare paths: the budget, or else more than any budget plus the mean score.
    cost: float


class RecallSearch:
    """Greedy rankings from several starts, and a local search at the goal's budget."""

    def __init__(self, assess: Assessor, units: Units, n_steps: int, ratio: float) -> None:
        self._assessor, self._units, self._n_steps = assess, units, n_steps
        self._n_rows = len(units.of_row)
        self._original = assess(np.ones(self._n_rows), 0.0)
        self._goal = ratio * self._original.forget_score
        self._retain_price = 0.0

    def rank(self, n_starts: int, rng: np.random.Generator, verbose: bool) -> Positions:
        openings = progress(self.openings(n_starts, rng), "Ranking", verbose)
        paths = (self.walk(first, stop_at_goal=True) for first in openings)
        best = min(paths, key=lambda path: path.cost)
        return (best if best.budget is None else self.walk(self.polish(best))).order

    def openings(self, count: int, rng: np.random.Generator) -> list[Positions]:
        """Rows to begin with: none, or an end of one of the domain's principal axes.

        What stays should be a corner of the domain, and greedy steps alone settle on
        the nearest corner, not the best.
        """
        design, size = self._assessor.stand_in.forget, int(_OPENING * self._n_rows)
        axes: Floats = rng.normal(size=(self._n_rows, count // 2))
        for _ in range(8 if axes.size else 0):
            axes -= axes.mean(axis=0)
            directions = design.transposed_times(axes)
            directions = np.linalg.qr(directions)[0]
            axes = design.times(directions)
        places = map(self._units.shared, axes.T)
        ends = [Ranking(sign * place).top(size) for place in places for sign in (1, -1)]
        return [np.empty(0, dtype=np.intp), *ends][:count]

    def walk(self, first: Positions, stop_at_goal: bool = False) -> _Path:
        """Delete the best batch again and again, taking the rows ``first`` first."""
        self._restart()
        kept = np.ones(self._n_rows, dtype=bool)
        waiting = np.isin(np.arange(self._n_rows), first)
        batches, counts, scores, harms = [], [], [], []
        for size in batch_sizes(self._n_rows, self._n_steps):
            found = self._assess(kept.astype(np.float64))
            counts.append(self._n_rows - np.count_nonzero(kept))
            scores.append(found.forget_score)
            harms.append(self._harm(found))
            if stop_at_goal and found.forget_score <= self._goal:
                batches.append(_best(found.gains, kept, self._n_rows))
                break
            batch = _best(found.gains, kept & waiting, size)
            kept[batch] = False
            batches += [batch, _best(found.gains, kept, size - len(batch))]
            kept[batches[-1]] = False
        order = np.concatenate(batches)
        reached = np.flatnonzero(np.less_equal(scores, self._goal))
        if not len(reached) or not reached[0]:
            return _Path(order, None, 1e6 + np.mean(scores) + 10 * np.mean(harms))
        at = reached[0]
        budget = np.interp(
            self._goal, [scores[at], scores[at - 1]], [counts[at], counts[at - 1]]
        )
        return _Path(order, float(budget), budget / self._n_rows + 10 * harms[at])

    def polish(self, path: _Path) -> Positions:
        """Let rows trade places around the path's budget; return those that then go.

        Keeping becomes a weight, moved along the gains, and the budget follows the
        forget score.
        """
        assert path.budget is not None
        self._restart()
        share = np.clip(1 - path.budget / self._n_rows, 0.01, 0.99)
        keep_logits = -10 * self._units.shared(scores_for(path.order)) / self._n_rows
        for _ in range(self._n_steps):
            limits = keep_logits.min() - 30, keep_logits.max() + 30
            keep_logits -= brentq(_surplus, *limits, args=(keep_logits, share))
            found = self._assess(expit(keep_logits))
            gains = found.gains - np.median(found.gains)
            keep_logits -= np.clip(gains / (np.abs(gains).mean() or 1), -3, 3)
            miss = np.clip(self._goal - found.forget_score, -0.1, 0.1)
            share = np.clip(share + 0.3 * miss, 0.01, 0.99)
        return Ranking(-keep_logits).top(round((1 - share) * self._n_rows))

    def _restart(self) -> None:
        self._assessor.reset()
        self._retain_price = 0.0

    def _harm(self, found: Assessment) -> float:
        return max(self._original.retain_score - found.retain_score - _RETAIN_ALLOWANCE, 0)

    def _assess(self, kept: Floats) -> Assessment:
        """The price of the retain score rises while it is too low, and falls otherwise."""
        found = self._assessor(kept, self._retain_price)
        excess = (self._original.retain_score - found.retain_score) / _RETAIN_ALLOWANCE - 1
        self._retain_price = max(self._retain_price + 0.5 * np.clip(excess, -1, 2), 0)
        return replace(found, gains=self._units.shared(found.gains))


def _surplus(cut: float, keep_logits: Floats, share: float) -> float:
    return float(expit(keep_logits - cut).mean() - share)


def _best(gains: Floats, among: Mask, count: int) -> Positions:
    candidates = np.flatnonzero(among)
    return candidates[Ranking(gains[candidates]).top(min(count, len(candidates)))]
