"""The link from a fitted certificate to the propositions of Pandey and Kulkarni."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import bounds
from ..families import LogConcave
from ..families._shift import ShiftEstimate
from ..tradeoff import LocationCurve

if TYPE_CHECKING:
    from ._record import SelectionCertificate


@dataclass(frozen=True)
class Geometry:
    """What a shift family saw of the data.

    Attributes
    ----------
    dimension : int
        The rank of the covariance.
    statistic : str
        "mean" or "median".
    estimated_distance : float
        The least distance between a forget and a retain estimate. It estimates Delta,
        and is no bound.
    isotropic : bool
        Whether the family's distance is a multiple of the Euclidean one.
    fixed_design : bool
        Whether the features and the budget were set without looking at the rows, and
        each row was one draw of equal weight.
    """

    dimension: int
    statistic: str
    estimated_distance: float
    isotropic: bool
    fixed_design: bool

    @classmethod
    def of(
        cls, estimate: ShiftEstimate, n_forgotten: int, statistic: str, fixed_design: bool
    ) -> Geometry:
        whitening = estimate.whitening
        forget, retain = np.split(estimate.estimates, [n_forgotten])
        distance = min(float(whitening.norm(retain - each).min()) for each in forget)
        scale = whitening.scale
        isotropic = scale.size == 1 or (scale.ndim == 1 and np.ptp(scale) == 0)
        return cls(whitening.rank, statistic, distance, bool(isotropic), fixed_design)


def planning_bound(c: SelectionCertificate, Delta: float, **settings: Any) -> bounds.Bound:
    if (obstacle := _obstacle(c)) is not None:
        return bounds.Bound(0.0, math.inf, caveat=f"The paper has no bound {obstacle}.")
    assert c.geometry is not None
    family = None
    if isinstance(c.removal, LocationCurve) or c.geometry.statistic == "median":
        family = LogConcave(c.removal.noise, estimator=c.geometry.statistic)  # type: ignore[attr-defined]
    bound: Any = (
        bounds.random_removal if c.strategy == "random" else bounds.selective_removal
    )
    sizes = c.n_forget, c.n_retain, c.n_removed
    return bound(
        *sizes, Delta, delta=c.delta, family=family, d=c.geometry.dimension, **settings
    )


def _obstacle(c: SelectionCertificate) -> str | None:
    if c.geometry is None or not c.geometry.dimension:
        return "without a Gaussian or log-concave family"
    if c.forget_groups or c.retain_groups:
        return "for several populations"
    if not c.geometry.fixed_design:
        fitted = "features or a budget that were fitted to the rows"
        return f"for {fitted}, nor for units, copies or weights"
    if c.strategy not in ("random", "selective"):
        return f"for the strategy {c.strategy}"
    own_distance = c.metric == "euclidean" and c.geometry.isotropic
    if c.strategy == "selective" and not (own_distance and c.geometry.statistic == "mean"):
        return "for ranking by another distance or centre than the family's own"
    return None
