"""Symmetric log-concave noise, centred at zero."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from .._typing import Floats

# Known to qualify, whatever their scale.
_TRUSTED = {"norm", "laplace", "logistic", "uniform"}


@dataclass(frozen=True)
class Noise:
    """The law ``scipy.stats.<name>(*shapes, scale=scale)``, moved to centre zero."""

    name: str
    shapes: tuple[float, ...]
    scale: float
    #: The law itself, if SciPy has no name for it.
    _unnamed: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self._unnamed is None:
            family: Any = getattr(stats, self.name, None)
            named = isinstance(family, stats.rv_continuous)
            if not named or family.numargs != len(self.shapes):
                raise ValueError(f"{self.name}{self.shapes} is no law of scipy.stats.")
        if not 0 < self.scale < math.inf:
            raise ValueError(f"The noise's scale must be positive; got {self.scale}.")
        if self.name not in _TRUSTED:
            self._check_shape()

    @classmethod
    def of(cls, law: Any) -> "Noise":
        """From a SciPy distribution: frozen, without parameters, or of the new kind."""
        if isinstance(law, Noise):
            return law
        if isinstance(law, stats.rv_continuous) and not law.numargs:
            law = law()
        if hasattr(law, "dist") and isinstance(law.dist, stats.rv_continuous):
            family = law.dist
            if not isinstance(getattr(stats, str(family.name), None), type(family)):
                return cls(repr(family), (), 1.0, law)
            names = family.shapes.split(", ") if family.shapes else []
            given = dict(zip([*names, "loc", "scale"], law.args, strict=False)) | law.kwds
            shapes = tuple(float(given[name]) for name in names)
            return cls(family.name, shapes, float(given.get("scale", 1)))
        if hasattr(law, "icdf") and np.isfinite(law.logpdf(law.icdf(0.5))):
            return cls(repr(law), (), 1.0, law)
        raise ValueError(
            "noise must be a continuous SciPy distribution with its parameters, such as "
            f"scipy.stats.laplace(scale=2); got {law!r}."
        )

    @cached_property
    def _law(self) -> Any:
        if self._unnamed is not None:
            return self._unnamed
        return getattr(stats, self.name)(*self.shapes, scale=self.scale)

    def _quantile(self, u: Any) -> Any:
        return (self._law.ppf if hasattr(self._law, "ppf") else self._law.icdf)(u)

    @cached_property
    def _centre(self) -> float:
        return float(self._quantile(0.5))

    def cdf(self, t: Any) -> Any:
        with np.errstate(over="ignore"):
            return self._law.cdf(t + self._centre if self._centre else t)

    def ppf(self, u: Any) -> Any:
        return self._quantile(u) - self._centre if self._centre else self._quantile(u)

    def logpdf(self, t: Floats | float) -> Any:
        with np.errstate(divide="ignore", over="ignore"):
            return self._law.logpdf(t + self._centre)

    @cached_property
    def width(self) -> float:
        """The length of the support: any greater shift is as good as infinite."""
        return float(-2 * self.ppf(0.0))

    @cached_property
    def variance(self) -> float:
        return float((self._law.var if hasattr(self._law, "var") else self._law.variance)())

    def __str__(self) -> str:
        if self._unnamed is not None:
            return self.name
        shapes = "".join(f"{shape:g}, " for shape in self.shapes)
        return f"{self.name}({shapes}scale={self.scale:g})"

    def _check_shape(self) -> None:
        levels = np.geomspace(1e-6, 0.45, 60)
        left = self.ppf(levels)
        if not np.allclose(self.ppf(1 - levels), -left, rtol=1e-5, atol=0):
            raise ValueError(f"noise must be symmetric, and {self} is not.")
        # Out to where Student's t with many degrees of freedom bends the wrong way.
        t = np.concatenate([left[0] * np.geomspace(1000, 1.2, 30), left, [0], -left[-1:]])
        density = self.logpdf(t)
        t, density = t[np.isfinite(density)], density[np.isfinite(density)]
        slopes = np.diff(density) / np.diff(t)
        if np.any(np.diff(slopes) > 1e-6 * (np.abs(slopes[1:]) - 1 / left[0])):
            raise ValueError(f"noise must be log-concave, and {self} is not.")
