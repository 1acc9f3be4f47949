"""The noise that hides what is left of the removed rows, and how much of it to add."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv, gammaincinv, ndtri

from .._glm._losses import SQUARED
from .._glm._objective import Objective
from .._typing import Floats

NOISES = ["gaussian", "laplace"]
#: With epsilon="auto", the guarantee of this many releases together has an epsilon of 1.
N_PLANNED_RELEASES = 1000


@dataclass(frozen=True)
class NoiseSettings:
    kind: str
    epsilon: float
    #: None stands for the default.
    radius: float | None
    seed: list[int] | None


def default_epsilon(kind: str) -> float:
    share = 1 / N_PLANNED_RELEASES
    # A little less, so that rounding cannot lift the total above 1.
    return (math.sqrt(share) if kind == "gaussian" else share) * (1 - 1e-12)


def noise_length(kind: str, size: int, scale: float, failure: float) -> float:
    """A length that the noise exceeds with the probability ``failure``."""
    if kind == "gaussian":
        return scale * math.sqrt(2 * gammainccinv(size / 2, failure))
    return scale * float(gammainccinv(size, failure))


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


def default_radius(objective: Objective, n_parameters: int, noise: NoiseSettings) -> float:
    """The radius at which the noise moves a typical row's output by 1e-6 to 3e-4.

    Large problems and small epsilons, where rounding gets in the way, get the more. It
    depends only on the rows that remain: anything else would show in the noise's scale.
    """
    remaining = objective.weights > 0
    length = math.sqrt(np.mean(objective.design.row_norms[remaining] ** 2)) or 1.0
    epsilon = min(noise.epsilon, 1)
    n_coupled = objective.targets.shape[1] if objective.loss.coupled else 1
    size = remaining.sum() * length * math.sqrt(n_coupled)
    shift = float(np.clip(3e-11 * size / epsilon, 1e-6, 3e-4))
    if objective.loss is SQUARED:
        targets = objective.targets[remaining]
        # In the targets' units. Far off centre, float64 resolves no finer than this.
        shift *= float(max(targets.std(axis=0).max(), 1e-4 * np.abs(targets).max())) or 1.0
    per_coordinate = 1 if noise.kind == "gaussian" else math.sqrt(n_parameters + 1)
    return shift * epsilon / (length * per_coordinate)
