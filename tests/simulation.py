"""Laws with known tail probabilities, and the verdict on a run of trials."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import ConvexHull

from skunlearn.strategies import Influence, Matching

# Few steps keep thousands of fits quick, and coverage does not depend on them.
STRATEGIES = [
    pytest.param(strategy, id=str(strategy).split("(")[0].lower())
    for strategy in [
        "random",
        "selective",
        "likelihood_ratio",
        Matching(n_steps=5),
        Influence(n_steps=3, n_starts=1),
    ]
]


def allowed_failures(trials, delta):
    """More failures than this would refute a failure rate of delta, at level 1%."""
    return stats.binom.ppf(0.99, trials, delta)


@dataclass
class Elliptical:
    """Gaussian rows, or Student's t with ``df`` degrees of freedom (1 is Cauchy)."""

    mean: np.ndarray
    df: float = np.inf

    def sample(self, rng, n):
        noise = rng.standard_normal((n, len(self.mean)))
        if np.isfinite(self.df):
            noise /= np.sqrt(rng.chisquare(self.df, (n, 1)) / self.df)
        return self.mean + noise

    def _score_law(self, direction):
        place = {"loc": self.mean @ direction, "scale": np.linalg.norm(direction)}
        return (
            (stats.norm, place) if np.isinf(self.df) else (stats.t, place | {"df": self.df})
        )

    def above(self, direction, thresholds):
        law, place = self._score_law(direction)
        return law.sf(thresholds, **place)

    def landmarks(self, direction):
        law, place = self._score_law(direction)
        return law.ppf(np.linspace(0.001, 0.999, 300), **place)


@dataclass
class Coins:
    """Independent features that are 0 or 0.1, few enough to list every outcome."""

    chances: np.ndarray

    def sample(self, rng, n):
        return 0.1 * (rng.random((n, len(self.chances))) < self.chances)

    def _outcomes(self):
        return np.array(list(itertools.product([0, 1], repeat=len(self.chances))))

    def above(self, direction, thresholds):
        outcomes = self._outcomes()
        masses = np.where(outcomes, self.chances, 1 - self.chances).prod(axis=1)
        return masses @ (self.landmarks(direction)[:, None] > thresholds)

    def landmarks(self, direction):
        return 0.1 * self._outcomes() @ direction


def shifted_pair(kind, d, distance):
    """A forget law and a retain law."""
    if kind == "coins":
        return Coins(np.full(d, 0.3 + 0.1 * distance)), Coins(np.full(d, 0.3))
    df = {"gaussian": np.inf, "student": 2.5, "cauchy": 1}[kind]
    return Elliptical(np.full(d, distance / np.sqrt(d)), df), Elliptical(np.zeros(d), df)


def beats_the_witness(curve, direction, forget_law, retain_parts, kept):
    """Whether ``curve`` claims less error than the witness's tests truly reach.

    The edited law mixes the rows ``kept`` with each (law, count) of ``retain_parts``.
    """
    kept_scores = np.sort(kept @ direction)
    laws = [forget_law] + [law for law, _ in retain_parts]
    marks = np.concatenate([kept_scores] + [law.landmarks(direction) for law in laws])
    nudge = 1e-9 * np.abs(direction).sum()
    thresholds = np.concatenate([marks - nudge, marks + nudge])
    flagged = len(kept) - np.searchsorted(kept_scores, thresholds, "right")
    flagged = flagged + sum(n * law.above(direction, thresholds) for law, n in retain_parts)
    type_one = flagged / (len(kept) + sum(n for _, n in retain_parts))
    type_two = 1 - forget_law.above(direction, thresholds)
    points = np.column_stack([[*type_one, 0, 1, 1], [*type_two, 1, 0, 1]])
    faces = ConvexHull(points).equations
    corners = np.column_stack([curve.x, curve.y])
    return bool((corners @ faces[:, :2].T + faces[:, 2] > 1e-9).any())
