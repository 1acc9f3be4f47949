"""Gaussian families of functions, observed at finitely many coordinates."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_positive, check_range
from .._data.moments import check_covariance_size
from .._typing import Floats
from ._gaussian import GaussianShifts, check_covariance

# Dropping coordinates can only shorten a distance.
_OBSERVED_ONLY = (
    "The guarantee covers the observed coordinates only. Removal carries over to the "
    "whole signals; preservation does not."
)


class WhiteNoise(GaussianShifts):
    """The white noise model ``dY = m(t) dt + noise_level dB`` on [0, 1].

    A parameter is a signal ``m`` sampled on the grid, and distances approximate the
    L2 norm over ``noise_level``. Each grid point stands for the cell of times nearest
    to it. A row of data holds the average of ``dY / dt`` over each cell, whose
    variance is ``noise_level**2`` over the cell's length.

    Parameters
    ----------
    noise_level : float, default=1.0
    grid : increasing array of shape (d,) in [0, 1], or None, default=None
        The times of the features. The default gives cells of equal length.

    Examples
    --------
    >>> import numpy as np
    >>> from skunlearn.families import WhiteNoise
    >>> t = np.linspace(0, 1, 501)
    >>> print(f"{WhiteNoise(grid=t).distance(np.sin(np.pi * t), 0 * t) ** 2:.4f}")
    0.5000
    """

    def __init__(self, noise_level: float = 1.0, grid: ArrayLike | None = None) -> None:
        self.noise_level = noise_level
        self.grid = grid

    def _covariance(self, n_features: int, columns: list[Hashable] | None) -> Floats:
        variance = check_positive(self.noise_level, "noise_level") ** 2
        if self.grid is None:
            return np.full(n_features, variance * n_features)
        times = _check_grid(self.grid, n_features, 0, 1)
        return variance / np.diff((times[1:] + times[:-1]) / 2, prepend=0, append=1)

    def _assumptions(self) -> tuple[str, ...]:
        model = (
            f"Each row is its set's signal plus white noise of level {self.noise_level:g}."
        )
        return model, _OBSERVED_ONLY


class HilbertGaussian(GaussianShifts):
    """Gaussian measures on a Hilbert space, with one known covariance operator.

    Distances are Cameron-Martin norms over the coordinates given, and so lower bounds
    on the norms of the whole elements. Give either ``eigenvalues`` or ``kernel``.

    Parameters
    ----------
    eigenvalues : array, callable or None, default=None
        The operator's eigenvalues, or a function from the array ``1, 2, ..., d`` to
        them. Parameters and rows are the first ``d`` coefficients in its eigenbasis.
    kernel : "brownian", callable or None, default=None
        The covariance function ``kernel(s, t)``, which must broadcast; "brownian" is
        ``min(s, t)``. Parameters and rows are values on the grid.
    grid : increasing array of shape (d,) or None, default=None
        The times for a kernel. The default is ``1/d, 2/d, ..., 1``.

    Examples
    --------
    >>> import numpy as np
    >>> from skunlearn.families import HilbertGaussian
    >>> t = np.linspace(0, 1, 11)
    >>> brownian = HilbertGaussian(kernel="brownian", grid=t)
    >>> round(brownian.distance(2 * t, 0 * t), 6), brownian.distance(t + 1, t)
    (2.0, inf)
    """

    def __init__(
        self,
        eigenvalues: ArrayLike | Callable[[Floats], ArrayLike] | None = None,
        *,
        kernel: str | Callable[[Floats, Floats], ArrayLike] | None = None,
        grid: ArrayLike | None = None,
    ) -> None:
        self.eigenvalues = eigenvalues
        self.kernel = kernel
        self.grid = grid

    def _covariance(self, n_features: int, columns: list[Hashable] | None) -> Floats:
        if (self.eigenvalues is None) == (self.kernel is None):
            raise ValueError("HilbertGaussian needs either eigenvalues or a kernel.")
        counts = np.arange(1.0, n_features + 1)
        if self.eigenvalues is not None:
            given = (
                self.eigenvalues(counts) if callable(self.eigenvalues) else self.eigenvalues
            )
            if np.ndim(given) != 1:
                raise ValueError(
                    "eigenvalues must be a sequence, with one for each feature."
                )
            return check_covariance(
                np.asarray(given)[:n_features], "eigenvalues", n_features
            )
        kernel: Any = np.minimum if self.kernel == "brownian" else self.kernel
        if not callable(kernel):
            raise ValueError(f"kernel must be 'brownian' or a function; got {kernel!r}.")
        check_covariance_size(n_features, "HilbertGaussian with a kernel")
        times = counts / n_features
        if self.grid is not None:
            times = _check_grid(self.grid, n_features, -np.inf, np.inf)
        return check_covariance(
            kernel(times[:, np.newaxis], times), "kernel(s, t)", n_features
        )

    def _assumptions(self) -> tuple[str, ...]:
        source = "eigenvalues" if self.kernel is None else "kernel"
        known = "Brownian motion" if self.kernel == "brownian" else f"the given {source}"
        return f"Each set is Gaussian, with the covariance of {known}.", _OBSERVED_ONLY


def _check_grid(grid: ArrayLike, n_features: int, low: float, high: float) -> Floats:
    times = check_range(grid, "grid", low, high)
    if times.shape != (n_features,) or np.any(np.diff(times) <= 0):
        raise ValueError(
            f"grid must be increasing, with a time for each of the {n_features} "
            f"features; got shape {times.shape}."
        )
    return times
