"""Ranking a group's rows for any model, by refitting that model a few times."""

from collections.abc import Iterator

import numpy as np
from sklearn.base import is_classifier

from .._data.matrices import as_array
from .._data.ranking import Ranking
from .._data.rows import stack
from .._data.samples import Residuals
from .._extras import progress
from .._meta import residuals_of, seeded_copy
from .._typing import Estimator, Floats, Mask, Positions
from ._problem import Problem

# The model is refitted when these shares of the rows have gone. The steps shrink towards
# the end, where each row that is left weighs more.
_SHARES = [0.08, 0.18, 0.3, 0.45, 0.6, 0.73, 0.84, 0.93, 1]


def rank_by_refits(
    residuals: Residuals, n_rows: int, rng: np.random.Generator, verbose: bool
) -> Positions:
    """Delete first the rows that pull the model the way that it differs from the reference.

    A row pulls along its residual under the reference. No one rule suits every model, so
    a batch that does not narrow the gap enough is compared with other choices.
    """
    kept, batches = np.ones(n_rows, dtype=bool), []
    pulls = residuals(~kept)
    gaps = pulls - residuals(kept)
    ends = np.unique(np.ceil(np.multiply(_SHARES, n_rows)).astype(int))
    for end in progress(ends, "Ranking", verbose):
        left, tried = np.flatnonzero(kept), []
        size = end - (n_rows - len(left))
        for chosen in _proposals(pulls[left], gaps[left], size, rng):
            after = kept.copy()
            after[left[chosen]] = False
            found = pulls - residuals(after) if after.any() else 0 * gaps
            tried.append((np.abs(found).mean(), left[chosen], found))
            # This is the progress that would close the gap evenly over the rows left.
            if tried[-1][0] <= np.abs(gaps).mean() * (1 - size / len(left)):
                break
        _, batch, gaps = min(tried, key=lambda each: each[0])
        kept[batch] = False
        batches.append(batch)
    return np.concatenate(batches)


def _proposals(
    pulls: Floats, gaps: Floats, size: int, rng: np.random.Generator
) -> Iterator[Positions]:
    yield Ranking(np.einsum("ik,ik->i", pulls, gaps)).top(size)
    yield _cancelling(pulls @ pulls.sum(axis=0), size)
    yield rng.permutation(len(pulls))[:size]


def _cancelling(pulls: Floats, size: int) -> Positions:
    """So many rows from the two ends that the pulls of the others come nearest to zero."""
    order = Ranking(pulls).order
    sums = np.append(0, pulls[order].cumsum())
    n_top = int(np.argmin(np.abs(sums[len(order) - size :] - sums[: size + 1])))
    top, bottom = order[:n_top], order[::-1][: size - n_top]
    # The two ends take turns, so that a budget within the batch is as balanced.
    turns = np.concatenate([np.linspace(0, 1, len(end)) for end in (top, bottom)])
    return np.append(top, bottom)[np.argsort(turns, kind="stable")]


def refitter(estimator: Estimator, problem: Problem) -> Residuals:
    """Refit ``estimator`` on the features that are ranked."""
    name, n_forget = "strategy='influence'", len(problem.forget)
    values = stack([problem.forget.load(name), problem.retain.load(name)])
    y, weights = as_array(problem.samples.y).ravel(), problem.samples.weights
    classes = np.unique(y) if is_classifier(estimator) else None

    def residuals(kept: Mask) -> Floats:
        rows = np.flatnonzero(np.append(kept, np.ones(len(y) - n_forget, dtype=bool)))
        params = {} if weights is None else {"sample_weight": weights[rows]}
        model = seeded_copy(estimator, problem.seed).fit(values[rows], y[rows], **params)
        return residuals_of(model, values[:n_forget], y[:n_forget], classes)

    return residuals
