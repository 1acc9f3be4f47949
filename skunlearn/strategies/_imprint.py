"""Ranking a group's rows so that those that stay leave the least imprint on a model.

The first rows to go are deleted greedily from the full model, until the goal is reached.
Going on like that would leave rows whose large pulls cancel, and stop doing so when few
are left. So the others are brought back to the reference, and go in the reverse order.

A row i that comes back moves the parameters by ``D = -H^-1 g_i``. The squared gap to the
reference on the forget rows then changes by ``2 b.D + D'QD``, where A is the Jacobian of
their predictions, ``Q = A'A`` and ``b = A'(predictions - the reference's)``.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._data.ranking import Ranking, batch_sizes
from .._data.rows import Rows
from .._extras import progress
from .._glm._curvature import InverseHessian
from .._glm._design import Design
from .._typing import Floats, Mask, Matrix, Positions
from ._stand_in import MAX_FACTORED, StandIn
from ._units import Units

# With several outputs, the pulls are worked out in fewer directions for each.
_MIN_DIRECTIONS = 32
# The first rows change the Hessian most, so a batch is at most this share of those back.
_GROWTH = 0.5
# A batch is chosen in so many parts, each of which corrects the pull of those before it.
_N_PARTS = 12
# In nats. The gaps near the reference are far smaller than a class's ranking needs.
_TOLERANCE = 1e-4
# A goal that needs more of the rows than this is better served by bringing rows back.
_MAX_GREEDY_SHARE = 0.6
# The goal is passed by this factor, since new rows fare a little worse than these.
_MARGIN = 0.9


class ImprintSearch:
    """``reference`` has the real reference's residuals, where the stand-in's may differ."""

    def __init__(
        self, stand_in: StandIn, units: Units, reference: Floats | None, seed: int
    ) -> None:
        self._stand_in, self._units, self._n_rows = stand_in, units, len(stand_in.forget)
        self._weights = stand_in.weights[: self._n_rows]
        if reference is None:
            reference = self._residuals(np.zeros(len(units), dtype=bool))
        self._reference = reference
        width = max(MAX_FACTORED // stand_in.outputs.shape[1], _MIN_DIRECTIONS)
        values = _project(stand_in.values, width, self._n_rows, seed)
        self._design = None
        if values is not stand_in.values:
            self._design = Design(Rows(values, "forget"), intercept=True)
        self._forget = np.column_stack([values[: self._n_rows], np.ones(self._n_rows)])

    def rank(self, ratio: float, n_steps: int, verbose: bool) -> Positions:
        largest = -(-len(self._units) // n_steps)
        first = self._delete_to_goal(ratio, largest)
        is_back = np.zeros(len(self._units), dtype=bool)
        waiting, batches = ~np.isin(np.arange(len(is_back)), first), []
        for size in progress(_growing(int(waiting.sum()), largest), "Ranking", verbose):
            batches.append(self._choose(self._residuals(is_back), waiting, size, 1))
            is_back[batches[-1]], waiting[batches[-1]] = True, False
        return self._units.row_order(np.concatenate([*batches, first[::-1]])[::-1])

    def _delete_to_goal(self, ratio: float, largest: int) -> Positions:
        """The units that reach the goal, in order, or none if that takes too many."""
        kept, gone = np.ones(len(self._units), dtype=bool), np.empty(0, dtype=np.intp)
        self._stand_in.reset()
        gaps = []
        while len(gone) < _MAX_GREEDY_SHARE * len(kept):
            residuals = self._residuals(kept)
            gaps.append(self._weights @ np.abs(residuals - self._reference).sum(axis=1))
            if gaps[-1] <= _MARGIN * ratio * gaps[0]:
                return gone
            size = min(largest // 3 + len(gone) // 2 + 1, largest, int(kept.sum()))
            gone = np.append(gone, self._choose(residuals, kept, size, -1))
            kept[gone] = False
        return gone[:0]

    def _residuals(self, kept: Mask) -> Floats:
        """Refit on these units, and give the residuals of all the forget rows."""
        stand_in, rows = self._stand_in, slice(self._n_rows)
        self._inverse = stand_in.refit(self._units.rows(kept), 10, _TOLERANCE)
        loss, targets = stand_in.objective.loss, stand_in.objective.targets
        return loss.residual(stand_in.outputs[rows], targets[rows])

    def _choose(self, residuals: Floats, among: Mask, size: int, sign: int) -> Positions:
        """The best units to bring back if ``sign`` is 1, or to delete if it is -1."""
        candidates, chosen = np.flatnonzero(among), []
        moves, curvatures, slopes = self._linearise(residuals, candidates, sign)
        own_costs = np.vecdot(moves @ curvatures, moves).sum(axis=0)
        inverses = np.linalg.pinv(curvatures, 1e-10, hermitian=True)
        for count in batch_sizes(size, _N_PARTS):
            changes = (moves @ slopes[:, :, np.newaxis]).sum(axis=0)[:, 0]
            squared_gap = np.einsum("kp,kpq,kq->", slopes, inverses, slopes)
            # Rows that are chosen together pull the same way, and must not overshoot.
            together = (count - 1) * np.square(changes) / max(squared_gap, 1e-100)
            costs = own_costs + 2 * changes + together
            # Deleting is to be cheap in rows, and bringing back is to keep the most.
            best = Ranking(-costs / self._units.sizes[candidates]).top(count)
            slopes += np.einsum("kpq,kq->kp", curvatures, moves[:, best].sum(axis=1))
            own_costs[best] = np.finfo(np.float32).max
            chosen.append(candidates[best])
        return np.concatenate(chosen)

    def _linearise(
        self, residuals: Floats, candidates: Positions, sign: int
    ) -> tuple[Floats, Floats, Floats]:
        """For each output: every candidate's D, and Q and b."""
        objective, outputs = self._stand_in.objective, self._stand_in.outputs
        rows, weights, inverse = self._forget, self._weights, self._inverse
        if self._design is not None:
            objective = replace(objective, design=self._design)
            inverse = InverseHessian(objective, outputs, self._design.n_parameters)
        rates = objective.loss.curvature(outputs[: self._n_rows])
        rates = rates * (1 - rates) if objective.loss.coupled else rates
        moves, curvatures = [], []
        for block, rate, residual in zip(inverse.blocks, rates.T, residuals.T, strict=True):
            directions = rows @ block
            # A unit takes its own curvature with it, which damps or boosts its pull.
            leverages = self._units.total(weights * rate * np.vecdot(directions, rows))
            directions *= (weights * residual)[:, np.newaxis]
            factors = -sign / np.maximum(1 + sign * leverages[candidates], 0.2)
            moves.append(self._units.total(directions)[candidates] * factors[:, np.newaxis])
            jacobian = rows * (np.sqrt(weights) * rate)[:, np.newaxis]
            curvatures.append(jacobian.T @ jacobian)
        slopes = (weights[:, np.newaxis] * rates * (residuals - self._reference)).T @ rows
        return np.array(moves), np.array(curvatures), slopes


def _growing(count: int, largest: int) -> list[int]:
    sizes: list[int] = []
    while (n_back := sum(sizes)) < count:
        sizes.append(min(int(_GROWTH * n_back) + 1, largest, count - n_back))
    return sizes


def _project(values: Matrix, width: int, n_forget: int, seed: int) -> Floats:
    """The rows, dense, along at most ``width`` of the forget rows' principal axes."""
    if values.shape[1] <= width:
        return values.toarray() if sparse.issparse(values) else values
    axes = randomized_svd(values[:n_forget], width, n_iter=2, random_state=seed)[2]
    return values @ axes.T
