"""Ranking a group's rows so that those that stay leave the least imprint on a model.

It starts from the reference, which has no forget row, and brings the rows back a batch at
a time; the ranking is the reverse of that order. Deleting greedily from the full model
instead leaves rows whose large pulls cancel, and stop doing so when few are left.

A row i that comes back moves the parameters by ``D = -H^-1 g_i``. The squared gap to the
reference on the forget rows then changes by ``2 b.D + D'QD``, where A is the Jacobian of
their predictions, ``Q = A'A`` and ``b = A'(predictions - the reference's)``.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from .._data.ranking import batch_sizes
from .._data.rows import Rows
from .._glm._curvature import InverseHessian
from .._glm._design import Design
from .._typing import Floats, Matrix, Positions
from ._stand_in import StandIn

# Between refits the pulls are worked out in at most so many directions for one output,
# and in fewer for each of several.
_MAX_DIRECTIONS, _MIN_DIRECTIONS = 160, 32
# The first rows change the Hessian most, so a batch is at most this share of those back.
_GROWTH = 0.5
# A batch is chosen in so many parts, each of which corrects the pull of those before it.
_N_PARTS = 24
# In nats. The gaps near the reference are far smaller than a class's ranking needs.
_TOLERANCE = 1e-4


def growing_batches(n_rows: int, n_steps: int) -> list[int]:
    sizes: list[int] = []
    while (n_back := sum(sizes)) < n_rows:
        size = min(int(_GROWTH * n_back) + 1, -(-n_rows // n_steps), n_rows - n_back)
        sizes.append(size)
    return sizes


class ImprintSearch:
    """``reference`` has the real reference's residuals, where the stand-in's may differ."""

    def __init__(self, stand_in: StandIn, reference: Floats | None, seed: int) -> None:
        self._stand_in, self._n_rows = stand_in, len(stand_in.forget)
        self._is_back = np.zeros(self._n_rows, dtype=bool)
        self._refit()
        self._reference_residuals = self._residuals if reference is None else reference
        width = max(_MAX_DIRECTIONS // self._residuals.shape[1], _MIN_DIRECTIONS)
        values = _project(stand_in.values, width, self._n_rows, seed)
        self._design = Design(Rows(values, "forget"), intercept=True)
        self._forget = np.column_stack([values[: self._n_rows], np.ones(self._n_rows)])

    def bring_back(self, size: int) -> Positions:
        """The next rows to come back, in order."""
        batch = np.concatenate(list(self._choose(size)))
        self._is_back[batch] = True
        self._refit()
        return batch

    def _refit(self) -> None:
        self._objective, self._outputs = self._stand_in.fit(self._is_back, _TOLERANCE)
        rows = slice(self._n_rows)
        loss, targets = self._objective.loss, self._objective.targets
        self._residuals = loss.residual(self._outputs[rows], targets[rows])

    def _choose(self, size: int) -> Iterator[Positions]:
        candidates = np.flatnonzero(~self._is_back)
        moves, curvatures, slopes = self._linearise(candidates)
        own_costs = np.einsum("kip,kip->i", moves @ curvatures, moves)
        for count in batch_sizes(size, _N_PARTS):
            costs = own_costs + 2 * (moves @ slopes[:, :, np.newaxis]).sum(axis=0)[:, 0]
            best = np.argsort(costs, kind="stable")[:count]
            slopes += np.einsum("kpq,kq->kp", curvatures, moves[:, best].sum(axis=1))
            own_costs[best] = np.inf
            yield candidates[best]

    def _linearise(self, candidates: Positions) -> tuple[Floats, Floats, Floats]:
        """For each output: every candidate's D, and Q and b."""
        objective, rows = replace(self._objective, design=self._design), self._forget
        inverse = InverseHessian(objective, self._outputs, self._design.n_parameters)
        rates = objective.loss.curvature(self._outputs[: self._n_rows])
        rates = rates * (1 - rates) if objective.loss.coupled else rates
        weights = self._stand_in.weights[: self._n_rows]
        gaps, own = self._residuals - self._reference_residuals, rows[candidates]
        moves, curvatures = [], []
        for block, rate, residual in zip(
            inverse.blocks, rates.T, self._residuals.T, strict=True
        ):
            directions = own @ block
            # A row adds its own curvature too, which damps its pull.
            damping = 1 + (weights * rate)[candidates] * np.einsum(
                "ip,ip->i", directions, own
            )
            moves.append(
                directions * (-(weights * residual)[candidates] / damping)[:, np.newaxis]
            )
            jacobian = rows * (np.sqrt(weights) * rate)[:, np.newaxis]
            curvatures.append(jacobian.T @ jacobian)
        slopes = (weights[:, np.newaxis] * rates * gaps).T @ rows
        return np.array(moves), np.array(curvatures), slopes


def _project(values: Matrix, width: int, n_forget: int, seed: int) -> Floats:
    """The rows, dense, along at most ``width`` of the forget rows' principal axes."""
    if values.shape[1] <= width:
        return values.toarray() if sparse.issparse(values) else values
    axes = randomized_svd(values[:n_forget], width, n_iter=2, random_state=seed)[2]
    return values @ axes.T
