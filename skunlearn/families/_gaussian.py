"""The Gaussian family with one covariance common to all populations."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._checks import check_range
from .._data import moments
from .._data.dask.rows import gather
from .._data.rows import Rows
from .._data.tables import match_columns
from .._typing import Floats
from ..tradeoff import GaussianCurve, gaussian
from ..tradeoff._location import STANDARD_NORMAL
from ._balls import BallRegion
from ._family import Family, Observed
from ._misfit import gaussian_misfits, rows_to_check
from ._radii import covariance_error, gaussian_mean
from ._region import Populations, Region, shift_region
from ._shift import ShiftEstimate


class GaussianShifts(Family):
    """Gaussian laws that differ only in their mean; subclasses give the covariance."""

    @abstractmethod
    def _covariance(self, n_features: int, columns: list[Hashable] | None) -> Floats | None:
        """A variance for each feature, a matrix, or None if it is to be estimated."""

    @abstractmethod
    def _assumptions(self) -> tuple[str, ...]: ...

    def distance(self, a: ArrayLike, b: ArrayLike) -> float:
        """The Mahalanobis distance between two means; infinite outside the range."""
        gap = _difference(a, b)
        return float(self._geometry(np.abs(gap))[1].norm(gap))

    def tradeoff(self, a: ArrayLike, b: ArrayLike) -> GaussianCurve:
        return gaussian(self.distance(a, b))

    def baseline(self, level: float) -> GaussianCurve:
        """``gaussian(level)``."""
        return gaussian(level)

    def feasible_region(
        self, forget: ArrayLike, retain: ArrayLike, alpha: ArrayLike, epsilon: ArrayLike
    ) -> Region:
        forget, retain = check_range(forget, "forget"), check_range(retain, "retain")
        unwanted = Populations.in_space(forget, check_range(alpha, "alpha", 0), "forget")
        wanted = Populations.in_space(retain, check_range(epsilon, "epsilon", 0), "retain")
        _difference(unwanted.parameters[0], wanted.parameters[0])
        spread = np.ptp(np.vstack([unwanted.parameters, wanted.parameters]), axis=0)
        covariance, whitening = self._geometry(spread)
        if len(spread) == 1:
            return shift_region(unwanted, wanted, unit=math.sqrt(covariance.item()))
        return BallRegion(unwanted, wanted, covariance, whitening)

    def pareto_frontier(
        self, forget: ArrayLike, retain: ArrayLike, epsilon: ArrayLike
    ) -> Any:
        """``Delta + epsilon``, where Delta is the distance between the two means."""
        return self.distance(forget, retain) + check_range(epsilon, "epsilon", 0)

    def _geometry(self, gap: Floats) -> tuple[Floats, moments.Whitening]:
        covariance = self._covariance(len(gap), None)
        covariance = np.ones(len(gap)) if covariance is None else covariance
        return covariance, moments.known_whitening(covariance, gap)

    def _estimate(self, observed: Observed, delta: float) -> ShiftEstimate:
        sizes = np.array([len(rows) for rows in observed.samples])
        origin = moments.first_row(observed.samples[-1])
        covariance = self._covariance(len(origin), observed.columns)
        if covariance is None:
            moments.check_covariance_size(
                len(origin), "Gaussian() with an estimated covariance"
            )
        pending = [
            moments.PendingMoments(rows, origin, with_scatter=covariance is None)
            for rows in observed.samples
        ]
        # On Dask, one pass takes all the moments and the rows to check the family on.
        requests = zip(
            (each.rows for each in pending), rows_to_check(observed), strict=True
        )
        checked = gather(list(requests), finish=True)
        offsets = np.array([each.offset for each in pending])
        samples = list(zip(observed.samples, origin + offsets, strict=True))
        spread, freedom, stretch = np.ptp(offsets, axis=0), None, 0.0
        if covariance is None:
            # Half of delta goes to the two sides of the covariance's error.
            delta, freedom = delta / 2, int(sizes.sum()) - len(sizes)
            total = sum(each.scatter for each in pending)
            whitening, stretch = _estimated_whitening(
                samples, spread, total, freedom, delta / 2
            )
        else:
            whitening = moments.known_whitening(covariance, spread)
        return ShiftEstimate(
            origin,
            offsets,
            self._assumptions(),
            gaussian_misfits(observed, checked, origin + offsets, whitening, freedom),
            gaussian_mean(sizes, whitening.rank, delta / len(sizes)),
            STANDARD_NORMAL,
            whitening,
            stretch,
        )


class Gaussian(GaussianShifts):
    """Gaussian laws that differ only in their mean.

    Distances are Mahalanobis distances under the common covariance.

    Parameters
    ----------
    covariance : float, array of shape (d,) or (d, d), or None, default=None
        The known covariance: one variance for every feature, a variance for each, or
        a matrix. It must not have been estimated from the rows. With None, a
        certificate estimates it and allows for the error, and the methods here take
        it to be the identity. The labels of a pandas Series or DataFrame are matched
        to the columns of a frame.

    Examples
    --------
    >>> from skunlearn.families import Gaussian
    >>> Gaussian().feasible_region(forget=0, retain=0.5, alpha=1, epsilon=2)
    Region([-1.5, -1] + [1, 2.5])
    """

    def __init__(self, covariance: Any = None) -> None:
        self.covariance = covariance

    def _covariance(self, n_features: int, columns: list[Hashable] | None) -> Floats | None:
        covariance = self.covariance
        if covariance is None:
            return None
        if isinstance(covariance, pd.Series | pd.DataFrame) and columns is not None:
            frame = match_columns(
                pd.DataFrame(covariance).T, "covariance", columns, "the data"
            ).T
            if covariance.ndim == 2:
                frame = match_columns(frame, "covariance", columns, "the data")
            covariance = frame.to_numpy().reshape(covariance.shape)
        return check_covariance(covariance, "covariance", n_features)

    def _assumptions(self) -> tuple[str, ...]:
        if self.covariance is None:
            known = "one common covariance, estimated with allowance for its error"
        elif np.ndim(self.covariance) == 0:
            known = f"independent features of the known variance {self.covariance:g}"
        else:
            kind = "diagonal" if np.ndim(self.covariance) == 1 else "full"
            known = f"a known common covariance (a given {kind} matrix)"
        return (f"Each set is Gaussian, with {known}.",)


def check_covariance(covariance: Any, name: str, n_features: int) -> Floats:
    """A variance for each feature, or a symmetric matrix."""
    covariance = np.asarray(covariance)
    shapes = [(), (n_features,), (n_features, n_features)]
    if covariance.dtype.kind not in "iuf" or covariance.shape not in shapes:
        raise ValueError(
            f"{name} must be a variance, {n_features} variances or a {n_features} x "
            f"{n_features} matrix, as there are {n_features} features; got dtype "
            f"{covariance.dtype} and shape {covariance.shape}."
        )
    if covariance.ndim == 2:
        moments.check_covariance_size(n_features, "A Gaussian with a covariance matrix")
    covariance = covariance.astype(np.float64)
    variances = np.diag(covariance) if covariance.ndim == 2 else covariance
    if not np.isfinite(covariance).all() or variances.min() < 0 or not variances.any():
        raise ValueError(
            f"{name} must be finite, with no negative variance and at least one that is "
            "positive."
        )
    if covariance.ndim < 2:
        return np.broadcast_to(covariance, n_features)
    scale = np.sqrt(np.outer(variances, variances))
    if np.any(np.abs(covariance - covariance.T) > 1e-6 * scale):
        raise ValueError(f"{name} must be a symmetric matrix.")
    return covariance


def _difference(a: ArrayLike, b: ArrayLike) -> Floats:
    first, second = (np.atleast_1d(check_range(m, "A mean")) for m in (a, b))
    if first.shape != second.shape or first.ndim != 1:
        raise ValueError(
            f"Means must be vectors of one length; got shapes {first.shape} and "
            f"{second.shape}. For several populations on the line, give a level for each."
        )
    return first - second


def _estimated_whitening(
    samples: Sequence[tuple[Rows, Floats]],
    gap: Floats,
    total: Any,
    freedom: int,
    failure: float,
) -> tuple[moments.Whitening, float]:
    rank = len(gap)
    if freedom > 0:
        whitening = moments.pooled_whitening(samples, gap, total)
        rank = whitening.rank
        if (stretch := covariance_error(rank, freedom, failure)) < 1:
            return whitening, stretch
    # A rank as large as the rows allow says nothing about the true one.
    rank = len(gap) if rank >= freedom else rank
    needed = math.floor(covariance_error(rank, 1, failure) ** 2) + 1 + len(samples)
    raise ValueError(
        f"Gaussian() has too few rows to estimate a covariance in {rank} dimensions: "
        f"{freedom + len(samples)}, where it needs {needed} and serves well from many "
        "times that. Reduce the dimension with an embedder such as PCA or TruncatedSVD, "
        "give a known covariance, or use family=None."
    )
