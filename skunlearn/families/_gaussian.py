"""The Gaussian family with one covariance common to both samples."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri
from sklearn.base import BaseEstimator

from .._blocks import Rows
from .._moments import (
    Whitening,
    check_covariance_size,
    first_row,
    known_whitening,
    mean_offset,
    pooled_whitening,
)
from .._tables import match_columns
from .._typing import Floats
from ..tradeoff import GaussianCurve, gaussian
from ._misfit import gaussian_misfits


def mean_radius(n: int, dimension: int, failure: float) -> float:
    """The distance that the mean of ``n`` rows strays with probability ``failure``."""
    return math.sqrt(chdtri(dimension, failure) / n) if dimension else 0.0


def covariance_error(dimension: int, freedom: int, failure: float) -> float:
    """Davidson and Szarek's ``t``.

    Distances under the true covariance are at most ``1 + t`` times those under the
    estimate, and at least ``1 - t`` times; each fails with probability ``failure``.
    """
    return (math.sqrt(dimension) + math.sqrt(-2 * math.log(failure))) / math.sqrt(freedom)


class Gaussian(BaseEstimator):
    """Gaussian laws that differ only in their mean.

    Distances are Mahalanobis distances under the common covariance.

    Parameters
    ----------
    covariance : float, array of shape (d,) or (d, d), or None, default=None
        The known covariance: one variance for every feature, a variance for each, or
        a matrix. It must not have been estimated from the rows. With None it is
        estimated, and the certificate allows for the error. The labels of a pandas
        Series or DataFrame are matched to the columns of a frame.

    Examples
    --------
    >>> import numpy as np
    >>> from skunlearn import DistributionalUnlearner
    >>> from skunlearn.families import Gaussian
    >>> rng = np.random.default_rng(0)
    >>> forget, retain = rng.normal(3, 1, 1000), rng.normal(0, 1, 1000)
    >>> u = DistributionalUnlearner(0.8, family=Gaussian(1.0)).fit(forget, retain)
    >>> u.certify_.alpha > 2.5, u.certify_.epsilon < 0.4
    (True, True)
    """

    def __init__(self, covariance: Any = None) -> None:
        self.covariance = covariance

    def _estimate(
        self,
        forget: Rows,
        retain: Rows,
        delta: float,
        names: list[Hashable] | None,
        rng: np.random.Generator,
    ) -> GaussianEstimate:
        """Locate both laws from rows that the features were not fitted to."""
        origin = first_row(retain)
        offsets = mean_offset(forget, origin), mean_offset(retain, origin)
        samples = [(forget, origin + offsets[0]), (retain, origin + offsets[1])]
        gap = offsets[0] - offsets[1]
        freedom = None
        if self.covariance is None:
            failure, freedom = delta / 4, len(forget) + len(retain) - 2
            whitening, stretch = _estimated_whitening(samples, gap, freedom, failure)
            covariance = "one common covariance, estimated with allowance for its error"
        else:
            failure, stretch = delta / 2, 0.0
            whitening = known_whitening(self._known(len(origin), names), gap)
            covariance = f"the known common covariance ({self._describe_known()})"
        return GaussianEstimate(
            origin,
            *offsets,
            mean_radius(len(forget), whitening.rank, failure),
            mean_radius(len(retain), whitening.rank, failure),
            whitening,
            stretch,
            f"Both sets are Gaussian, with {covariance}.",
            gaussian_misfits(samples, whitening, gap, freedom, rng),
        )

    def _known(self, n_features: int, names: list[Hashable] | None) -> Floats:
        covariance = self.covariance
        if isinstance(covariance, pd.Series | pd.DataFrame) and names is not None:
            frame = pd.DataFrame(covariance)
            frame = match_columns(frame.T, "covariance", names, "the data").T
            if covariance.ndim == 2:
                frame = match_columns(frame, "covariance", names, "the data")
            covariance = frame.to_numpy().reshape(covariance.shape)
        covariance = np.asarray(covariance)
        shapes = [(), (n_features,), (n_features, n_features)]
        if covariance.dtype.kind not in "iuf" or covariance.shape not in shapes:
            raise ValueError(
                f"covariance must be None, a variance, {n_features} variances or a "
                f"{n_features} x {n_features} matrix, as there are {n_features} "
                f"features; got dtype {covariance.dtype} and shape {covariance.shape}."
            )
        covariance = covariance.astype(np.float64)
        variances = np.diag(covariance) if covariance.ndim == 2 else covariance
        if not np.isfinite(covariance).all() or variances.min() < 0 or not variances.any():
            raise ValueError(
                "covariance must be finite, with no negative variance and at least one "
                "that is positive."
            )
        if covariance.ndim < 2:
            return np.broadcast_to(covariance, n_features)
        check_covariance_size(n_features, "A Gaussian with a covariance matrix")
        scale = np.sqrt(np.outer(variances, variances))
        if np.any(np.abs(covariance - covariance.T) > 1e-6 * scale):
            raise ValueError("covariance must be a symmetric matrix.")
        return covariance

    def _describe_known(self) -> str:
        covariance = np.asarray(self.covariance)
        if covariance.ndim == 0:
            return f"variance {covariance:g} for each feature, independently"
        kind = "diagonal" if covariance.ndim == 1 else "full"
        return f"a given {kind} matrix of size {len(covariance)}"


@dataclass(frozen=True)
class GaussianEstimate:
    """Confidence balls for the two means, which are held relative to ``origin``."""

    origin: Floats
    forget_mean: Floats
    retain_mean: Floats
    forget_radius: float
    retain_radius: float
    whitening: Whitening
    stretch: float
    assumption: str
    misfits: tuple[str, ...]

    def curves(self, centre: Floats) -> tuple[GaussianCurve, GaussianCurve]:
        """Removal and preservation, for the member centred at ``origin + centre``."""
        to_forget = float(self.whitening.norm(centre - self.forget_mean))
        to_retain = float(self.whitening.norm(centre - self.retain_mean))
        alpha = max(0.0, (1 - self.stretch) * to_forget - self.forget_radius)
        epsilon = (1 + self.stretch) * to_retain + self.retain_radius
        return gaussian(alpha), gaussian(epsilon)


def _estimated_whitening(
    samples: Sequence[tuple[Rows, Floats]], gap: Floats, freedom: int, failure: float
) -> tuple[Whitening, float]:
    check_covariance_size(len(gap), "Gaussian() with an estimated covariance")
    rank = len(gap)
    if freedom > 0:
        whitening = pooled_whitening(samples, gap)
        rank = whitening.rank
        if (stretch := covariance_error(rank, freedom, failure)) < 1:
            return whitening, stretch
    # A rank as large as the rows allow says nothing about the true one.
    rank = len(gap) if rank >= freedom else rank
    needed = math.floor(covariance_error(rank, 1, failure) ** 2) + 3
    raise ValueError(
        f"Gaussian() has too few rows to estimate a covariance in {rank} dimensions: "
        f"{freedom + 2}, where it needs {needed} and serves well from many times that. "
        "Reduce the dimension with an embedder such as PCA or TruncatedSVD, give a "
        "known covariance, or use family=None."
    )
