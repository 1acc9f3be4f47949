"""Deleting rows so that the kept forget rows' mean matches the retain mean."""

from functools import partial

import numpy as np

from .._checks import check_count
from .._data.dask.rows import gather
from .._data.held import HeldRows
from .._data.moments import PendingMoments, Whitening, mean_offset
from .._data.passes import Block, Job
from .._data.ranking import Ranking, batch_sizes, scores_for
from .._data.rows import Rows
from .._extras import progress
from .._typing import Floats, Mask, Positions
from ._metrics import retain_whitening
from ._problem import Problem
from ._strategy import BuiltIn

# So many forget rows, or so many values, are held in memory.
MIN_HELD_ROWS, MAX_HELD_VALUES = 20_000, 2**22
_MAX_COPIED_VALUES = 2**21
_N_PASSES = 6


class Matching(BuiltIn):
    """Delete the rows that bring the edited mean nearest to the retain mean first.

    This minimises ``epsilon`` under the Euclidean or the Mahalanobis metric. Unlike
    the likelihood ratio, it does not carry the mean past the retain mean.

    Parameters
    ----------
    n_steps : int, default=50
        The number of batches. If the forget rows are too many to hold in memory, a sample
        of them sets the batches, and six passes apply those.
    """

    _name = "matching"

    def __init__(self, *, n_steps: int = 50) -> None:
        self.n_steps = n_steps

    def _scores(self, problem: Problem) -> Floats:
        forget, centre = problem.forget, problem.retain.mean
        n_steps = check_count(self.n_steps, "n_steps")
        if problem.metric == "cosine":
            raise ValueError(
                "strategy='matching' matches means, so metric must be 'euclidean' or "
                "'mahalanobis'; got 'cosine'."
            )
        whitening = Whitening(np.ones(forget.n_features))
        if problem.metric == "mahalanobis":
            whitening = retain_whitening(problem.retain)
        n_held = max(MIN_HELD_ROWS, MAX_HELD_VALUES // forget.n_features)
        sample = np.arange(len(forget))
        if len(forget) > n_held:
            sample = np.sort(problem.rng.choice(sample, MIN_HELD_ROWS, replace=False))
        pending = PendingMoments(forget, centre, with_scatter=False)
        held = gather([(pending.rows, sample)], finish=True)[0].astype(forget.dtype)
        search = _Search(problem, whitening, len(forget) * pending.offset)
        if len(sample) == len(forget):
            return scores_for(search.in_memory(held, n_steps))
        centred = HeldRows(held, centre, _MAX_COPIED_VALUES)
        return scores_for(search.in_passes(centred, sample, n_steps))


class _Search:
    """With z = row - centre, deleting a row takes 2 z.s - z.z off |s|^2.

    Here s, the ``total``, is the sum of the kept z.
    """

    def __init__(self, problem: Problem, whitening: Whitening, total: Floats) -> None:
        self._problem, self._whitening, self._total = problem, whitening, total
        self._centre = problem.retain.mean

    def in_memory(self, rows: Rows, n_steps: int) -> Positions:
        squares, held = (
            self._squares(rows),
            HeldRows(rows, self._centre, _MAX_COPIED_VALUES),
        )
        kept, order = np.arange(len(rows)), []
        for size in progress(
            batch_sizes(len(rows), n_steps), "Ranking", self._problem.verbose
        ):
            pull = self._pull()
            along = held.project(pull)[kept]
            batch = _choose(
                along, squares[kept], self._total @ pull, size, self._problem.rng
            )
            order.append(kept[batch])
            gone = rows.subset(np.sort(kept[batch]))
            self._total = self._total - size * mean_offset(gone, self._centre)
            kept = np.delete(kept, batch)
        return np.concatenate(order)

    def in_passes(self, held: HeldRows, sample: Positions, n_steps: int) -> Positions:
        """Steps on the sample give rules, and a pass applies several rules to all rows.

        It adds up the rows that go, so the sample's errors do not pile up.
        """
        forget, order = self._problem.forget, []
        kept = np.ones(len(forget), dtype=bool)
        n_rules = -(-n_steps // _N_PASSES)
        size = -(-len(sample) // (n_rules * _N_PASSES))
        for _ in progress(range(_N_PASSES), "Ranking", self._problem.verbose):
            total = self._total
            rules = self._rules(held, np.flatnonzero(kept[sample]), n_rules, size)
            job = Job(partial(_apply_rules, self._centre, *rules), list, (kept,))
            places, sums = zip(*forget.reduce(job), strict=True)
            place = np.concatenate(places)
            batch = np.flatnonzero(place < n_rules)
            order.append(batch[np.argsort(place[batch], kind="stable")])
            self._total, kept[batch] = total - np.sum(sums, axis=0, dtype=float), False
        return np.concatenate([*order, self._problem.rng.permutation(np.flatnonzero(kept))])

    def _rules(
        self, held: HeldRows, left: Positions, n_rules: int, size: int
    ) -> tuple[Floats, Floats]:
        """Directions, and the cuts beyond which rows go. Beside s, z.z is negligible."""
        pulls, cuts, scale = [], [], len(self._problem.forget) / len(held)
        for _ in range(n_rules):
            pulls.append(self._pull())
            along = held.project(pulls[-1])[left]
            best = np.argsort(-along)[: size + 1]
            cancels = scale * along[best].cumsum(dtype=float) > self._total @ pulls[-1]
            count = min(int(np.argmax(np.append(cancels, True))), size)
            # Halfway between two rows, so that rounding cannot move one of them across.
            ends = np.concatenate([[np.inf], along[best], [-np.inf]])[count : count + 2]
            cuts.append(ends.mean() if len(left) else np.inf)
            gone = np.bincount(left[best[:count]], minlength=len(held))
            self._total = self._total - held.combine(scale * gone)
            left = np.delete(left, best[:count])
        return np.ascontiguousarray(np.transpose(pulls)), np.array(cuts)

    def _squares(self, rows: Rows) -> Floats:
        squares = self._whitening.squared_distances(rows, self._centre)
        self._problem.forget.check_finite(squares)
        return squares

    def _pull(self) -> Floats:
        if self._problem.metric == "euclidean":
            return self._total
        return self._whitening.whiten_adjoint(self._whitening.whiten(self._total))


def _apply_rules(
    centre: Floats, pulls: Floats, cuts: Floats, block: Block, kept: Mask
) -> tuple[Floats, Floats]:
    """Each row's place, and the sum of those that go.

    A place is the number of the first rule that takes the row, or the number of rules if
    none does, plus a fraction that falls as the row lies further along that rule.
    """
    along = block.centred(centre).project(pulls)
    is_taken = (along >= cuts) & kept[:, np.newaxis]
    first, goes = is_taken.argmax(axis=1), is_taken.any(axis=1)
    lengths = np.abs(np.nan_to_num(cuts, posinf=1, neginf=1)) + 1e-300
    fractions = 0.5 - np.arctan(along[np.arange(len(first)), first] / lengths[first]) / 4
    places = np.where(goes, first + fractions, len(cuts))
    return places, block.centred(centre).combine(1.0 * goes)


def _choose(
    along: Floats, squares: Floats, needed: float, size: int, rng: np.random.Generator
) -> Positions:
    """The best rows until they cancel s, and then random ones, which keep it near zero."""
    best = Ranking(2 * along - squares).top(size)
    overshoots = np.flatnonzero(along[best].cumsum() - along[best] / 2 > needed)
    if not len(overshoots):
        return best
    best = best[: max(overshoots[0], 1)]
    others = np.delete(np.arange(len(along)), best)
    return np.append(best, rng.choice(others, size - len(best), replace=False))
