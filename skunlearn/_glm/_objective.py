"""The weighted sum of the rows' losses, plus an L2 penalty on all but the intercept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Floats, Positions
from ._design import Design, DesignBlock
from ._losses import POISSON, Loss


@dataclass(frozen=True)
class Objective:
    """``sum_i weights[i] loss(z_i, targets[i]) + penalty |coefficients|^2 / 2``.

    Parameters are a matrix with a column for each output. ``penalty`` is one number,
    or one for each output. A row of weight zero has no effect whatever its values.
    """

    design: Design
    loss: Loss
    targets: Floats
    weights: Floats
    penalty: float | Floats

    @cached_property
    def penalties(self) -> Floats:
        """The penalty of each parameter."""
        penalties = np.zeros((self.design.n_parameters, self.targets.shape[1]))
        penalties[: len(penalties) - self.design.intercept] = self.penalty
        return penalties

    @property
    def hessian_side(self) -> int:
        """The side of the Hessian, or of its blocks if the outputs do not interact."""
        return self.penalties.size if self.loss.coupled else len(self.penalties)

    def restricted(self, positions: Positions) -> "Objective":
        """The objective with the losses of only some of the rows."""
        targets, weights = self.targets[positions], self.weights[positions]
        return Objective(
            self.design.subset(positions), self.loss, targets, weights, self.penalty
        )

    def value(self, parameters: Floats, outputs: Floats) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            losses = self._weighted(self.loss.value(outputs, self.targets), slice(None))
        return float(losses.sum() + np.vdot(self.penalties, np.square(parameters)) / 2)

    def gradient(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the rows' outputs z."""
        outputs = np.empty_like(self.targets)

        def job(block: DesignBlock) -> Floats:
            outputs[block.rows] = block.times(parameters)
            return block.transposed_times(self.residuals(outputs[block.rows], block.rows))

        return self.design.sum(job) + self.penalties * parameters, outputs

    def residuals(self, outputs: Floats, rows: slice = slice(None)) -> Floats:
        """The weighted derivatives of the losses."""
        return self._weighted(self.loss.residual(outputs, self.targets[rows]), rows)

    def curvatures(self, outputs: Floats) -> Floats:
        """The weighted values ``a`` of ``Loss.curvature``."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._weighted(self.loss.curvature(outputs), slice(None))

    def hessian_product(self, outputs: Floats) -> Callable[[Floats], Floats]:
        curvatures = self.curvatures(outputs)
        chances = self.loss.curvature(outputs) if self.loss.coupled else None

        def multiply(direction: Floats) -> Floats:
            def job(block: DesignBlock) -> Floats:
                change = block.times(direction)
                if chances is not None:
                    mean_change = np.einsum("ik,ik->i", chances[block.rows], change)
                    change -= mean_change[:, np.newaxis]
                return block.transposed_times(curvatures[block.rows] * change)

            return self.design.sum(job) + self.penalties * direction

        return multiply

    def centre(self, parameters: Floats) -> Floats:
        """Adding one vector to every class changes no probability: take the least."""
        if not self.loss.coupled:
            return parameters
        return parameters - parameters.mean(axis=1, keepdims=True)

    def _weighted(self, values: Floats, rows: slice) -> Floats:
        weights = self.weights[rows, np.newaxis]
        if self.loss is POISSON:  # The only one that can overflow.
            values = np.where(weights > 0, values, 0)
        return weights * values
