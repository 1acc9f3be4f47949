"""The bounds of Pandey and Kulkarni, for planning when ``Delta`` is known.

``Delta`` is the true distance between the forget and the retain law, in the family's
units. Inserting an estimate certifies nothing; a fitted certificate needs no ``Delta``.
All bounds are about the family member centred at the estimate from the edited data.
Counts and ``Delta`` may be arrays, which broadcast.

These parameters recur:

n_forget, n_retain, n_removed : int
    The sizes of the two samples, and the number of forget rows deleted.
delta : float
    The probability that a bound fails.
family : Gaussian or log-concave family, or None
    None is Gaussian, with distances in units of the known standard deviation.
d : int
    The dimension, which only a Gaussian family may have above 1.
tight_radii : bool
    Whether to use the radii that certificates use, in place of the paper's.
form : {"tight", "rounded"}
    For selective removal: ``1 + w`` times the retain radius as in the proof, or twice
    it as Propositions 7 and 15 print.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chndtrix, ndtr, ndtri

from ._checks import check_count, check_option, check_probability, check_range
from ._typing import Floats
from .families import Family, _radii
from .families._gaussian import GaussianShifts
from .families._log_concave import LineShifts

__all__ = [
    "Bound",
    "concentration_radius",
    "information_computation_gap",
    "least_budget",
    "random_removal",
    "selective_cutoff",
    "selective_min_budget",
    "selective_removal",
    "selective_threshold",
]


@dataclass(frozen=True)
class Bound:
    """Levels that hold together with probability ``1 - delta``.

    Attributes
    ----------
    alpha : float or ndarray
        The achieved removal level is at least this; 0 where there is no guarantee.
    epsilon : float or ndarray
        The achieved preservation level is at most this; infinite where there is none.
    alpha_upper, epsilon_lower : float or ndarray
        The other ends (Remarks 38 and 39): infinite and 0 where the paper gives none.
    caveat : str or None
        Why there is no guarantee, if there is none for some entry.
    """

    alpha: Any
    epsilon: Any
    alpha_upper: Any = math.inf
    epsilon_lower: Any = 0.0
    caveat: str | None = None

    @property
    def guaranteed(self) -> Any:
        """Whether the paper gives a guarantee, for each entry."""
        return np.isfinite(self.epsilon)


def concentration_radius(
    n: ArrayLike,
    failure: float,
    *,
    family: Family | None = None,
    d: int = 1,
    tight_radii: bool = False,
) -> Any:
    """The distance that an estimate from ``n`` rows exceeds with chance ``failure``.

    Lemma 37 for Gaussians, Table 2 for means on the line and Remark 43 for medians.
    Table 2's Gaussian row is exact, and is what ``tight_radii`` gives.

    Examples
    --------
    >>> from skunlearn.bounds import concentration_radius
    >>> from skunlearn.families import Laplace
    >>> print(f"{concentration_radius(101, 0.025, family=Laplace(estimator='median')):.4f}")
    0.3490
    """
    sizes, failure = check_range(n, "n", 1), check_probability(failure, "failure")
    if (line := _on_line(family, d)) is not None:
        return _radii.line_radius(
            sizes, line._noise, line._statistic, failure, tight=tight_radii
        )
    return (_radii.gaussian_mean if tight_radii else _radii.laurent_massart)(
        sizes, d, failure
    )


def random_removal(
    n_forget: ArrayLike,
    n_retain: ArrayLike,
    n_removed: ArrayLike,
    Delta: ArrayLike,
    *,
    delta: float = 0.05,
    family: Family | None = None,
    d: int = 1,
    tight_radii: bool = False,
) -> Bound:
    """The levels that random deletion reaches (Propositions 6 and 14, Remarks 38 to 43).

    Examples
    --------
    >>> from skunlearn.bounds import random_removal
    >>> bound = random_removal(1000, 1000, 800, Delta=3)
    >>> print(f"{bound.alpha:.3f} {bound.epsilon:.3f}")
    2.367 0.633
    """
    plan = _Plan((n_forget, n_retain, n_removed), delta, family, d, tight_radii)
    distance, w = check_range(Delta, "Delta", 0), plan.kept_share
    kept_radius = np.where(plan.n_kept > 0, plan.radius(np.maximum(plan.n_kept, 1)), 0)
    slack = w * kept_radius + (1 - w) * plan.retain_radius
    return Bound(
        alpha=np.maximum((1 - w) * distance - slack, 0),
        epsilon=w * distance + slack,
        alpha_upper=(1 - w) * distance + slack,
        epsilon_lower=np.maximum(w * distance - slack, 0),
        caveat=None if np.isfinite(slack).all() else _TOO_FEW_FOR_MEDIAN,
    )


def selective_removal(
    n_forget: ArrayLike,
    n_retain: ArrayLike,
    n_removed: ArrayLike,
    Delta: ArrayLike,
    *,
    delta: float = 0.05,
    family: Family | None = None,
    d: int = 1,
    tight_radii: bool = False,
    form: str = "tight",
) -> Bound:
    """The levels that the "selective" strategy reaches (Propositions 7 and 15).

    The distance that ranks the rows must be the family's own. The bound grows with
    ``sqrt(d)``, although the method itself does no worse than random removal.
    """
    plan = _Plan((n_forget, n_retain, n_removed), delta, family, d, tight_radii)
    distance, w = check_range(Delta, "Delta", 0), plan.kept_share
    cutoff = np.where(w > 0, plan.distance_quantile(plan.kept_quantile(1), distance), 0)
    epsilon = w * cutoff + plan.retain_factor(form) * plan.retain_radius
    caveat = None if np.isfinite(epsilon).all() else _TOO_FEW_FOR_MEDIAN
    if not np.isfinite(cutoff).all():
        caveat = "No guarantee where n_removed <= sqrt(n_forget * log(4 / delta) / 2)."
    return Bound(np.maximum(distance - epsilon, 0), epsilon, caveat=caveat)


def selective_cutoff(
    n_forget: ArrayLike,
    n_retain: ArrayLike,
    n_removed: ArrayLike,
    Delta: ArrayLike,
    *,
    delta: float = 0.05,
    family: Family | None = None,
    d: int = 1,
    tight_radii: bool = False,
) -> tuple[Any, Any]:
    """The least and the greatest distance of the last kept row (Lemma 46, Remark 47).

    The distance is from the retain estimate. The ends are 0 and infinite where the
    paper gives none. The lower end is no lower bound on ``epsilon``.
    """
    plan = _Plan((n_forget, n_retain, n_removed), delta, family, d, tight_radii)
    distance = check_range(Delta, "Delta", 0)
    low, high = (
        plan.distance_quantile(plan.kept_quantile(side), distance) for side in (-1, 1)
    )
    return np.maximum(low - plan.retain_radius, 0), high + plan.retain_radius


def information_computation_gap(bound: Bound, Delta: ArrayLike) -> Any:
    """How far ``bound.alpha`` falls short of the frontier (Remarks 12, 14 and 40).

    Knowing both laws, ``Delta + bound.epsilon`` could be had at the same preservation.
    """
    return check_range(Delta, "Delta", 0) + bound.epsilon - bound.alpha


def selective_threshold(
    n_forget: ArrayLike,
    n_retain: ArrayLike,
    n_removed: ArrayLike,
    *,
    delta: float = 0.05,
    d: int = 1,
    tight_radii: bool = False,
    form: str = "tight",
) -> Any:
    """The least ``Delta`` at which the selective bound beats random (Proposition 16).

    It is for Gaussians, and is infinite if there is none. It compares upper bounds on
    ``epsilon``, not the levels achieved.
    """
    plan = _Plan((n_forget, n_retain, n_removed), delta, None, d, tight_radii)
    q, n_kept = plan.kept_quantile(1), np.maximum(plan.n_kept, 1)
    excess = plan.retain_factor(form) - (1 - plan.kept_share)
    handicap = excess * (1 + plan.n_retain / n_kept) * plan.retain_radius - plan.radius(
        n_kept
    )
    # The test is r <= Delta - handicap, where r - Delta falls to the normal quantile.
    total = np.minimum(q + ndtr(handicap), 1)
    if d == 1:
        least = np.maximum((handicap + ndtri(total)) / 2, 0)
    else:
        wins = _bisect(
            lambda D: plan.distance_quantile(q, D) <= D - handicap, 0 * total, 3e4
        )
        least = np.where((total < 1) & (wins < 3e4), wins, np.inf)
    # With nothing kept the tight bounds are equal, and the rounded one is worse.
    return np.where(plan.n_kept > 0, least, 0.0 if form == "tight" else np.inf)[()]


def selective_min_budget(n_forget: int, n_retain: int, **settings: Any) -> int | None:
    """The least ``n_removed`` with a finite :func:`selective_threshold`.

    ``settings`` are that function's. None means that there is no such budget.
    """
    threshold: Any = partial(selective_threshold, n_forget, n_retain, **settings)
    n_forget = check_count(n_forget, "n_forget")
    return _first_true(lambda budgets: np.isfinite(threshold(budgets)), n_forget)


def least_budget(
    n_forget: int,
    n_retain: int,
    Delta: float,
    *,
    alpha: float = 0.0,
    epsilon: float = math.inf,
    strategy: str = "selective",
    **settings: Any,
) -> int | None:
    """The least ``n_removed`` whose bound reaches ``alpha`` and ``epsilon``.

    ``strategy`` is "selective" or "random", and ``settings`` go to its bound. None
    means that the paper guarantees these levels at no budget.

    Examples
    --------
    >>> from skunlearn.bounds import least_budget
    >>> least_budget(1000, 1000, 3, epsilon=0.5), least_budget(1000, 1000, 3, epsilon=0.01)
    (807, None)
    """
    bounds: dict[str, Any] = {"random": random_removal, "selective": selective_removal}
    bound_at = bounds[check_option(strategy, "strategy", bounds)]
    check_range([alpha, min(epsilon, 1e300)], "alpha and epsilon", 0)

    def reached(budgets: Any) -> Any:
        bound = bound_at(n_forget, n_retain, budgets, Delta, **settings)
        return (bound.alpha >= alpha) & (bound.epsilon <= epsilon)

    return _first_true(reached, check_count(n_forget, "n_forget"))


_TOO_FEW_FOR_MEDIAN = (
    "No guarantee where a median rests on 2 * log(4 / delta) rows or fewer."
)


def _on_line(family: Family | None, d: int) -> LineShifts | None:
    """The family if it is log-concave, and None if it is Gaussian."""
    check_count(d, "d")
    if family is None or isinstance(family, GaussianShifts):
        return None
    if not isinstance(family, LineShifts) or d != 1:
        raise ValueError(
            "The paper's bounds are for Gaussian families, and for log-concave ones with "
            f"d=1; got family={family!r} and d={d}."
        )
    return family


class _Plan:
    """The quantities that the bounds share. Each radius fails at delta / 2."""

    def __init__(
        self, counts: tuple, delta: float, family: Any, d: int, tight_radii: bool
    ) -> None:
        n_forget, n_retain, n_removed = counts
        self.n_forget = check_range(n_forget, "n_forget", 1)
        self.n_retain = check_range(n_retain, "n_retain", 1)
        removed = check_range(n_removed, "n_removed", 0)
        self.n_kept = self.n_forget - removed
        if np.any(self.n_kept < 0) or np.any(removed % 1):
            raise ValueError(
                f"n_removed must be a count of at most n_forget; got {removed}."
            )
        self.kept_share = self.n_kept / (self.n_kept + self.n_retain)
        self._delta = check_probability(delta, "delta")
        self._line, self._d, self._tight = _on_line(family, d), d, tight_radii
        self.retain_radius = self.radius(self.n_retain)

    def radius(self, n: Floats) -> Any:
        return concentration_radius(
            n, self._delta / 2, family=self._line, d=self._d, tight_radii=self._tight
        )

    def retain_factor(self, form: str) -> Any:
        tight = check_option(form, "form", ["tight", "rounded"]) == "tight"
        return 1 + self.kept_share if tight else 2

    def kept_quantile(self, side: int) -> Floats:
        """The share of forget rows kept, moved by the DKW margin (Lemma 44)."""
        margin = np.sqrt(math.log(4 / self._delta) / (2 * self.n_forget))
        return self.n_kept / self.n_forget + side * margin

    def distance_quantile(self, q: Floats, Delta: Floats) -> Floats:
        """The quantile of a forget row's distance to the retain centre, or infinity."""
        inner = np.where((q > 0) & (q < 1), q, 0.5)
        if self._line is None:
            quantile = _gaussian_distance_quantile(inner, self._d, Delta)
        else:
            cdf = (noise := self._line._noise).cdf
            reach = Delta + noise.ppf((1 + inner) / 2)
            quantile = _bisect(
                lambda r: cdf(r - Delta) - cdf(-r - Delta) >= inner, 0 * reach, reach
            )
        return np.select([q <= 0, q >= 1], [0, np.inf], quantile)


def _gaussian_distance_quantile(q: Floats, d: int, Delta: Floats) -> Floats:
    # Far out SciPy's quantile is slow, and this expansion is off by only O(d / Delta^3).
    is_far = Delta > 100 * d**0.5
    spread = np.sqrt(1 + (d - 1) / (2 * np.where(is_far, Delta, 1) ** 2))
    far = np.sqrt(np.square(Delta + spread * ndtri(q)) + d - 1)
    return np.where(is_far, far, np.sqrt(chndtrix(q, d, np.where(is_far, 0, Delta**2))))


def _bisect(holds: Callable[[Any], Any], low: Any, high: Any) -> Floats:
    """The least value at which an increasing condition holds, from above."""
    for _ in range(56):
        middle = (low + high) / 2
        below = holds(middle)
        low, high = np.where(below, low, middle), np.where(below, middle, high)
    return high


def _first_true(holds: Callable[[Any], Any], last: int) -> int | None:
    """The least of 0 to ``last`` where ``holds``, on ever finer grids of a smooth bound."""
    first = 0
    while True:
        grid = np.unique(np.linspace(first, last, 4097).round().astype(np.int64))
        found = np.flatnonzero(holds(grid))
        if not len(found):
            return None
        last = int(grid[found[0]])
        first = int(grid[found[0] - 1]) + 1 if found[0] else last
        if first == last:
            return last
