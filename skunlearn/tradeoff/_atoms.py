"""A pair of discrete laws, as the masses that each gives to common atoms."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Floats

# Smaller masses count as zero, so that their ratios cannot overflow.
_SMALLEST_MASS = 1e-305
_SAME_RATIO = 1e-12


@dataclass(frozen=True, eq=False)
class Atoms:
    """Masses under P and Q, by descending ratio q / p: the order of rejection."""

    p: Floats
    q: Floats

    @classmethod
    def sort(cls, p: Floats, q: Floats) -> "Atoms":
        """Order the atoms, drop the empty ones and merge those of equal ratio."""
        p, q = (np.where(mass < _SMALLEST_MASS, 0.0, mass) for mass in (p, q))
        present = (p > 0) | (q > 0)
        unsorted = cls(p[present], q[present])
        order = np.argsort(-unsorted.log_ratios, kind="stable")
        ratios = unsorted.log_ratios[order]
        starts = np.flatnonzero(np.append(True, ratios[1:] < ratios[:-1] - _SAME_RATIO))
        return cls(*(np.add.reduceat(m[order], starts) for m in (unsorted.p, unsorted.q)))

    def __len__(self) -> int:
        return len(self.p)

    @cached_property
    def log_ratios(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.q / self.p)

    def log_transform(self, order: float) -> float:
        """The logarithm of the sum of ``q ** order * p ** (1 - order)``."""
        if order > 1 and not self.p.all():
            return np.inf
        both = self.finite()
        terms = np.log(both.p) + order * both.log_ratios
        return float(np.logaddexp.reduce(terms, initial=-np.inf))

    def times(self, other: "Atoms") -> "Atoms":
        """The atoms of the product pair."""
        return Atoms.sort(
            np.outer(self.p, other.p).ravel(), np.outer(self.q, other.q).ravel()
        )

    def finite(self) -> "Atoms":
        """Without the atoms that only one of the laws has."""
        both = np.isfinite(self.log_ratios)
        return Atoms(self.p[both], self.q[both])

    @cached_property
    def corners(self) -> tuple[Floats, Floats]:
        """The P-mass taken and the Q-mass left, each summed from its small end."""
        (x, x_left), (y_taken, y) = map(_taken_and_left, (self.p, self.q))
        x, y = np.where(x > 0.5, 1 - x_left, x), np.where(y > 0.5, 1 - y_taken, y)
        return np.maximum.accumulate(x), np.minimum.accumulate(y)

    def type_two(self, x: Floats) -> Floats:
        corners, left = self.corners
        # From the right, so that each value is a sum of positive terms.
        result = _interpolate(-x, -corners[::-1], left[::-1], prefer_last=False)
        near_one = x > 0.99
        if near_one.any():
            taken, power = (_taken_and_left(m[::-1])[0] for m in (self.p, self.q))
            result[near_one] = _interpolate(
                1 - x[near_one], taken, power, prefer_last=False
            )
        return result

    def power(self, x: Floats) -> Floats:
        taken, power = (_taken_and_left(mass)[0] for mass in (self.p, self.q))
        return _interpolate(x, taken, power, prefer_last=True)


def _taken_and_left(masses: Floats) -> tuple[Floats, Floats]:
    return np.append(0, masses.cumsum()), np.append(masses[::-1].cumsum()[::-1], 0)


def _interpolate(x: Floats, knots: Floats, values: Floats, prefer_last: bool) -> Floats:
    """Where knots repeat, the curve drops straight down, and the best test counts."""
    distinct = np.diff(knots) > 0
    keep = np.append(distinct, True) if prefer_last else np.append(True, distinct)
    return np.interp(x, knots[keep], values[keep])


def spread_to_ends(
    atoms: Atoms, low: Floats, high: Floats
) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """Split each atom in two, with the log-ratios ``low`` and ``high`` around its own.

    Merging them again is a kernel, so the split pair is the easier to tell apart: the
    easiest of all whose log-ratios lie in those ranges. Returns (p, q) at each end.
    """
    ratios = np.clip(atoms.log_ratios, low, high)
    with np.errstate(invalid="ignore", divide="ignore"):
        q_share = np.nan_to_num(np.expm1(low - ratios) / np.expm1(low - high))
        p_share = np.nan_to_num(q_share * np.exp(ratios - high))
    p_high, q_high = atoms.p * p_share, atoms.q * q_share
    return (atoms.p - p_high, atoms.q - q_high), (p_high, q_high)
