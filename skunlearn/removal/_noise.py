"""The noise that hides what is left of the removed rows, and how much of it to add."""

import math
import os
from collections.abc import Callable

import numpy as np
from scipy.special import gammaincinv, ndtri

from .._glm._losses import SQUARED
from .._glm._objective import Objective
from .._typing import Floats

NOISES = ["gaussian", "laplace"]


def draw_noise(kind: str, size: int, scale: float, seed: list[int] | None) -> Floats:
    """Gaussian noise of deviation ``scale``, or the density ``exp(-|b| / scale)``."""
    source: Callable[[int], bytes] = (
        os.urandom if seed is None else np.random.default_rng(seed).bytes
    )
    words = np.frombuffer(source(8 * (size + 1)), dtype="<u8")
    uniform = ((words >> np.uint64(12)) + 0.5) / 2**52
    normal = ndtri(uniform[1:])
    if kind == "gaussian":
        return scale * normal
    return scale * gammaincinv(size, uniform[0]) * normal / np.linalg.norm(normal)


def default_radius(
    objective: Objective, n_parameters: int, kind: str, epsilon: float
) -> float:
    """The radius at which the noise moves a typical row's output by 1e-6 to 1e-4.

    The larger problems, where rounding is coarser, get the more. It depends only on
    the rows that remain: anything else would show in the noise's scale.
    """
    remaining = objective.weights > 0
    length = math.sqrt(np.mean(objective.design.row_norms[remaining] ** 2)) or 1.0
    shift = float(np.clip(1e-11 * np.count_nonzero(remaining) * length, 1e-6, 1e-4))
    if objective.loss is SQUARED:
        targets = objective.targets[remaining]
        # In the targets' units. Far off centre, float64 resolves no finer than this.
        shift *= float(max(targets.std(axis=0).max(), 1e-4 * np.abs(targets).max())) or 1.0
    per_coordinate = 1 if kind == "gaussian" else math.sqrt(n_parameters + 1)
    return shift * min(epsilon, 1) / (length * per_coordinate)
