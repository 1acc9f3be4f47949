"""The inverse of an objective's Hessian, whole or in part."""

import copy
from contextlib import nullcontext

import numpy as np
from scipy.linalg import blas, lapack

from .._data.threads import parallel_map, threaded_blas
from .._typing import Floats
from ._design import Design
from ._objective import Objective

# Up to this side, a product or a factor of square matrices takes only milliseconds.
_SMALL = 600


class InverseHessian:
    """As much of the inverse as fits in square blocks of side ``max_size``.

    That is all of it if possible, else a block for each output, else the diagonal.
    With a ``margin``, that share of the Hessian's diagonal is first taken off it, so
    that rounding can only make the inverse too large; LinAlgError means that nothing
    positive was left. If ``centred``, a diagonal is that for columns minus their means,
    which parts them from the intercept.
    """

    def __init__(
        self,
        objective: Objective,
        outputs: Floats,
        max_size: int,
        margin: float | None = None,
        *,
        centred: bool = False,
    ) -> None:
        self.shape = size, n_outputs = objective.penalties.shape
        design = objective.design
        coupled, curvatures = objective.loss.coupled, objective.curvatures(outputs)
        chances = objective.loss.curvature(outputs) if coupled else np.zeros_like(outputs)
        # The likeliest class's 1 - p is summed from the others, which does not cancel.
        lesser = np.where(chances > 0.5, 0, chances).sum(axis=1, keepdims=True)
        own = curvatures * np.where(chances > 0.5, lesser, 1 - chances)
        self._whole = self._diagonal = self._means = None
        self.blocks: list[Floats] = []

        def gram(weights: Floats) -> Floats:
            return design.sum(lambda block: block.gram(weights[block.rows]))

        def own_block(k: int) -> Floats:
            return gram(own[:, k]) + np.diag(objective.penalties[:, k])

        if coupled and size * n_outputs <= max_size:
            whole = np.empty((n_outputs, size, n_outputs, size))
            for k in range(n_outputs):
                whole[k, :, k] = own_block(k)
                for other in range(k):
                    cross = gram(curvatures[:, k] * chances[:, other])
                    whole[k, :, other] = whole[other, :, k] = -cross
            # No step adds one vector to every class, so give those directions, where
            # only the penalty curves, as much curvature as the others have.
            rows = np.arange(size)
            typical = np.einsum("kjkj->j", whole) / n_outputs**2
            whole[:, rows, :, rows] += typical[:, np.newaxis, np.newaxis]
            self._whole = _invert(whole.reshape(size * n_outputs, -1), margin)
            inverse = self._whole.reshape(whole.shape)
            self.blocks = [inverse[k, :, k] for k in range(n_outputs)]
        elif size <= max_size:
            for k in range(n_outputs):
                alike = k and np.array_equal(own[:, k], own[:, 0])
                alike = alike and objective.penalties[0, k] == objective.penalties[0, 0]
                self.blocks.append(
                    self.blocks[0] if alike else _invert(own_block(k), margin)
                )
        else:
            squares = design.transposed_times(own, np.square)
            if centred and design.intercept:
                sums = design.transposed_times(own)
                self._means = sums[:-1] / np.maximum(sums[-1], 1e-300)
                # The subtraction leaves only rounding of a column that is nearly constant.
                squares[:-1] = np.maximum(
                    squares[:-1] - self._means * sums[:-1], 1e-12 * squares[:-1]
                )
            if centred and design.rows.is_sparse:
                # Rare words share their few rows, so most directions among them curve less
                # than the diagonal says. This factor saves a tenth of the steps on text.
                squares *= 0.3
            self._diagonal = 1 / np.maximum(squares + objective.penalties, 1e-300)
        #: Whether it is the inverse, and not an approximation to it.
        self.is_exact = self._whole is not None or bool(self.blocks and not coupled)

    def __call__(self, gradient: Floats) -> Floats:
        if self._diagonal is not None and self._means is not None:
            step = gradient.copy()
            step[:-1] -= self._means * gradient[-1]
            step *= self._diagonal
            step[-1] -= np.einsum("jk,jk->k", self._means, step[:-1])
            return step
        if self._diagonal is not None:
            return self._diagonal * gradient
        if self._whole is not None:
            flat = _symmetric_times(self._whole, gradient.T.ravel())
            return flat.reshape(self.shape[::-1]).T
        if gradient.shape[1] == 1:
            return _symmetric_times(self.blocks[0], gradient[:, 0])[:, np.newaxis]
        if len(self.blocks) == 1:  # Several right-hand sides.
            return _wide_times(self.blocks[0], gradient)
        return np.column_stack(list(map(_symmetric_times, self.blocks, gradient.T)))

    def minus(self, matrix: Floats) -> "InverseHessian":
        """A copy with ``matrix`` taken off each output's block."""
        other = copy.copy(self)
        other.blocks = [block - matrix for block in self.blocks]
        return other

    def diagonal(self) -> Floats:
        if self._diagonal is not None:
            return self._diagonal
        return np.column_stack([block.diagonal() for block in self.blocks])

    def norm(self) -> float:
        """An upper bound on the largest eigenvalue, if ``is_exact``."""
        matrices = self.blocks if self._whole is None else [self._whole]
        return max(map(_largest_eigenvalue_bound, matrices))

    def leverages(self, design: Design) -> Floats:
        """``row @ block @ row`` for each row of ``design`` and each output's block."""
        if (diagonal := self._diagonal) is not None:
            return design.times(diagonal, np.square)
        return design.map(
            lambda block: np.column_stack(list(map(block.quadratic, self.blocks)))
        )


def _largest_eigenvalue_bound(matrix: Floats) -> float:
    bound = float(min(np.linalg.norm(matrix), np.linalg.norm(matrix, 1)))
    if len(matrix) > _SMALL or not 0 < bound < np.inf:
        return bound
    # A norm overstates a fourth power's eigenvalue no more, and the root shrinks that.
    power = matrix / bound
    for _ in range(2):
        power = power.dot(power.T)
    return bound * float(np.linalg.norm(power)) ** 0.25


def _wide_times(matrix: Floats, columns: Floats) -> Floats:
    bands = np.array_split(matrix, 4 if len(matrix) > _SMALL else 1)
    with parallel_map(len(bands)) as run_all:
        return np.vstack(list(run_all(lambda band: band.dot(columns), bands)))


def _symmetric_times(matrix: Floats, vector: Floats) -> Floats:
    """It reads only half of the matrix, and reading is most of the cost."""
    return blas.dsymv(1.0, matrix.T, vector)


def _invert(matrix: Floats, margin: float | None) -> Floats:
    """It scales to a unit diagonal first, so that the columns' units cost no digits."""
    unit = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    matrix *= unit
    matrix *= unit[:, np.newaxis]
    # Without a margin only a direction is wanted, and a little damping does no harm.
    matrix[np.diag_indices_from(matrix)] += 1e-12 if margin is None else -margin
    with threaded_blas() if len(matrix) > _SMALL else nullcontext():
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed or not np.isfinite(factor[-1, -1]):
            raise np.linalg.LinAlgError("The Hessian is not positive definite in float64.")
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
    inverse += np.tril(inverse, -1).T
    inverse *= unit
    inverse *= unit[:, np.newaxis]
    return inverse
