"""Distances that an estimate from ``n`` rows strays with probability ``failure``.

Results are numbered as in Pandey and Kulkarni.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betainccinv, chdtri

from ..tradeoff._noise import Noise


def gaussian_mean(n: Any, d: int, failure: Any) -> Any:
    """The exact radius, from the chi-square quantile."""
    return np.sqrt((chdtri(d, failure) if d else 0.0) / n)


def laurent_massart(n: Any, d: int, failure: Any) -> Any:
    """The closed-form bound of Laurent and Massart (Lemma 37)."""
    log = -np.log(failure)
    return np.sqrt((d + 2 * np.sqrt(d * log) + 2 * log) / n)


def hoeffding(n: Any, noise: Noise, failure: Any) -> Any:
    """Hoeffding's radius for a mean of bounded noise (Table 2)."""
    return noise.width / 2 * np.sqrt(2 * np.log(2 / failure) / n)


def sub_laplace(n: Any, noise: Noise, failure: Any) -> Any:
    """Table 2's Laplace row, which serves the mean of any symmetric log-concave noise.

    For such noise ``E|X|^k / k!`` is log-concave in k. So no even moment exceeds that
    of the Laplace law of equal variance, and neither does the Chernoff bound.
    """
    log = np.log(2 / failure)
    return math.sqrt(noise.variance / 2) * (2 * np.sqrt(n * log) + log) / n


def median_by_hoeffding(n: Any, noise: Noise, failure: Any) -> Any:
    """A median's radius (Remark 43). With too few rows it is half the support."""
    return -noise.ppf(np.maximum(0.5 - np.sqrt(np.log(2 / failure) / (2 * n)), 0))


def median_by_rank(n: Any, noise: Noise, failure: Any) -> Any:
    """The quantile of the upper middle order statistic: exact for odd ``n``."""
    return noise.ppf(betainccinv(n // 2 + 1, n - n // 2, failure / 2))


def line_radius(n: Any, noise: Noise, statistic: str, failure: Any, *, tight: bool) -> Any:
    """The paper's radius for a mean or a median, or the tightest one known here."""
    if statistic == "median":
        return (median_by_rank if tight else median_by_hoeffding)(n, noise, failure)
    if noise.name == "norm":
        return noise.scale * gaussian_mean(n, 1, failure)
    if math.isfinite(noise.width) and not tight:
        return hoeffding(n, noise, failure)
    return np.minimum(hoeffding(n, noise, failure), sub_laplace(n, noise, failure))


def covariance_error(d: int, freedom: int, failure: float) -> float:
    """Davidson and Szarek's ``t``.

    Distances under the true covariance are at most ``1 + t`` times those under the
    estimate, and at least ``1 - t`` times; each fails with probability ``failure``.
    """
    return (math.sqrt(d) + math.sqrt(-2 * math.log(failure))) / math.sqrt(freedom)
