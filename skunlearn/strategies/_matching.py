"""Deleting rows so that the kept forget rows' mean matches the retain mean."""

import numpy as np

from .._checks import check_count
from .._data.moments import Whitening, mean_offset
from .._data.passes import Block
from .._data.ranking import Ranking, batch_sizes, scores_for
from .._extras import progress
from .._typing import Floats, Positions
from ._metrics import retain_whitening
from ._problem import Problem
from ._strategy import BuiltIn


class Matching(BuiltIn):
    """Delete the rows that bring the edited mean nearest to the retain mean first.

    This minimises ``epsilon`` under the Euclidean or the Mahalanobis metric. Unlike
    the likelihood ratio, it does not carry the mean past the retain mean.

    Parameters
    ----------
    n_steps : int, default=50
        The number of batches. Each takes two passes over the forget rows.
    """

    _name = "matching"

    def __init__(self, *, n_steps: int = 50) -> None:
        self.n_steps = n_steps

    def _scores(self, problem: Problem) -> Floats:
        forget, centre = problem.forget, problem.retain.mean
        if problem.metric == "cosine":
            raise ValueError(
                "strategy='matching' matches means, so metric must be 'euclidean' or "
                "'mahalanobis'; got 'cosine'."
            )
        whitening = Whitening(np.ones(forget.n_features))
        if problem.metric == "mahalanobis":
            whitening = retain_whitening(problem.retain)
        squares = whitening.squared_distances(forget, centre)
        forget.check_finite(squares)
        # With z = row - centre, deleting a row takes 2 z.s - z.z off |s|^2, where s is
        # the sum of the kept z.
        total = len(forget) * mean_offset(forget, centre)
        kept, order = np.arange(len(forget)), []
        sizes = batch_sizes(len(forget), check_count(self.n_steps, "n_steps"))
        for size in progress(sizes, "Ranking", problem.verbose):
            pull = whitening.whiten_adjoint(whitening.whiten(total))

            def along(block: Block, pull: Floats = pull) -> Floats:
                return block.centred(centre).project(pull)

            needed = float(total @ pull)
            batch = _choose(
                forget.map(along)[kept], squares[kept], needed, size, problem.rng
            )
            order.append(kept[batch])
            total -= size * mean_offset(forget.subset(np.sort(kept[batch])), centre)
            kept = np.delete(kept, batch)
        return scores_for(np.concatenate(order))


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
