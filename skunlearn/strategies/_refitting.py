"""Ranking the forget rows for any model, by refitting that model a few times.

It starts from the reference and brings rows back; they go in the reverse order. Between
refits, small random trees divide the forget rows into leaves. Within a leaf the model is
taken to move by the mean pull of the rows that are back, where a row's pull is its
residual under the reference. The next rows are those that add least to the gaps.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesRegressor

from .._data.matrices import as_array
from .._data.ranking import Ranking, batch_sizes
from .._data.rows import stack
from .._data.samples import Residuals
from .._extras import progress
from .._meta import residuals_of, seeded_copy
from .._typing import Estimator, Floats, Mask, Matrix, Positions
from ._problem import Problem
from ._units import Units

# The model is refitted when these shares of the rows are back. The first steps are the
# smallest, since each row then weighs most.
_SHARES_BACK = [0.11, 0.17, 0.25, 0.35, 0.46, 0.58, 0.71, 0.85, 1]
_N_TREES, _N_LEAVES = 12, 30
# A batch is chosen in so many parts, each of which corrects the pull of those before it.
_N_PARTS = 24
# The retain rows hold a leaf back as this share of its forget rows would, with no pull.
_INERTIA = 0.1
# Pulls that cancel in a leaf may not in the model. So this share of a weak pull counts
# against its row in any case, and all of a strong one.
_CAUTION = 0.3
# More outputs than this are cut down to the directions in which the pulls vary most.
_MAX_OUTPUTS = 3


class Refits:
    """``residuals`` refits the model. ``values`` and ``weights`` are the forget rows'."""

    def __init__(
        self, residuals: Residuals, values: Matrix, weights: Floats, units: Units
    ) -> None:
        self._residuals, self._values = residuals, values
        self._weights, self._units = weights, units
        self._pulls = residuals(np.zeros(len(weights), dtype=bool))

    def gaps(self, kept: Mask) -> Floats:
        """On each forget row, the answer of the model on ``kept`` less the reference's."""
        return self._pulls - self._residuals(kept)

    def rank(self, seed: int, verbose: bool) -> Positions:
        is_back = np.zeros(len(self._units), dtype=bool)
        axes = np.linalg.eigh(self._pulls.T @ self._pulls)[1][:, -_MAX_OUTPUTS:]
        pulls, original = self._pulls @ axes, self.gaps(self._units.rows(~is_back)) @ axes
        ends = np.unique(np.ceil(np.multiply(_SHARES_BACK, len(is_back))).astype(int))
        # Among few rows no pull finds another to cancel it, so the weakest come first.
        strengths = self._units.total(self._weights * np.abs(self._pulls).sum(axis=1))
        batches = [Ranking(-strengths / self._units.sizes).top(ends[0])]
        is_back[batches[0]] = True
        for end in progress(ends[1:], "Ranking", verbose):
            gaps = self.gaps(self._units.rows(is_back)) @ axes
            leaves = self._leaves([original, gaps], seed)
            for batch in self._choose(leaves, pulls, gaps, is_back, end - is_back.sum()):
                is_back[batch] = True
                batches.append(batch)
        return self._units.row_order(np.concatenate(batches)[::-1])

    def best_of(
        self, orders: Sequence[Positions], ratio: float, rng: np.random.Generator
    ) -> Positions:
        """The order that reaches the goal first, on forget rows that no fit has seen."""
        held_out = self._units.rows(rng.permutation(len(self._units)) % 3 == 0)
        weights = self._weights * held_out

        def gap(order: Positions, share: float) -> float:
            kept = ~held_out
            kept[order[: int(share * len(order))]] = False
            return float(weights @ np.abs(self.gaps(kept)).sum(axis=1))

        return min(orders, key=lambda order: gap(order, 1 - ratio))

    def _leaves(self, gaps: list[Floats], seed: int) -> sparse.csr_array:
        """For each row, a 1 in the column of its leaf in each tree."""
        trees = ExtraTreesRegressor(
            _N_TREES,
            max_leaf_nodes=_N_LEAVES,
            min_samples_leaf=3,
            max_features=min(-(-3 * self._values.shape[1] // 10), 100),
            random_state=seed,
        )
        targets = np.hstack([each / (np.abs(each).mean() or 1) for each in gaps])
        found = trees.fit(self._values, targets).apply(self._values)
        columns = np.unique(found * _N_TREES + np.arange(_N_TREES), return_inverse=True)[1]
        starts = np.arange(len(found) + 1) * _N_TREES
        return sparse.csr_array((np.ones(found.size), columns.ravel(), starts))

    def _choose(
        self, leaves: Matrix, pulls: Floats, gaps: Floats, is_back: Mask, size: int
    ) -> list[Positions]:
        units, weights = self._units, self._weights[:, np.newaxis]
        is_back, at = is_back.copy(), leaves.indices.reshape(-1, _N_TREES).T
        sizes, start = leaves.T @ weights + 1e-12, None
        batches: list[Positions] = []
        strengths = np.abs(pulls).sum(axis=1, keepdims=True)
        strengths /= np.quantile(strengths, 0.99) or 1
        caution = _CAUTION + (1 - _CAUTION) * strengths
        for count in batch_sizes(size, _N_PARTS):
            own = weights * units.rows(is_back)[:, np.newaxis]
            masses = leaves.T @ own + _INERTIA * sizes
            levels = leaves.T @ (own * pulls) / masses
            if start is None:
                start = leaves.T @ (weights * gaps) / sizes - levels
            now = (start + levels)[at]
            moves = weights * (pulls - levels[at]) / (masses[at] + weights)
            growth = np.abs(now + moves) - np.abs(now) + caution * np.abs(moves)
            costs = units.total(np.einsum("tik,ti->i", growth, sizes[at, 0])) / units.sizes
            waiting = np.flatnonzero(~is_back)
            batches.append(waiting[Ranking(-costs[waiting]).top(count)])
            is_back[batches[-1]] = True
        return batches


def refitter(estimator: Estimator, problem: Problem) -> Residuals:
    """Refit ``estimator`` on the features that are ranked."""
    name, n_forget = "strategy='influence'", len(problem.forget)
    values = stack([problem.forget.load(name), problem.retain.load(name)])
    y, weights = as_array(problem.samples.y), problem.samples.weights
    y = y.ravel() if y.size == len(y) else y
    classes = np.unique(y) if is_classifier(estimator) else None

    def residuals(kept: Mask) -> Floats:
        rows = np.flatnonzero(np.append(kept, np.ones(len(y) - n_forget, dtype=bool)))
        params = {} if weights is None else {"sample_weight": weights[rows]}
        # Most classifiers refuse a single class, which is all that some deletions leave.
        is_sole = classes is not None and len(np.unique(y[rows])) == 1
        model = DummyClassifier() if is_sole else seeded_copy(estimator, problem.seed)
        model.fit(values[rows], y[rows], **params)
        return residuals_of(model, values[:n_forget], y[:n_forget], classes)

    return residuals
