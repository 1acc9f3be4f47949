"""Feasible regions in two or more dimensions: closed balls, less open balls."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from .._checks import check_range
from .._data.moments import Whitening
from .._typing import Floats, Mask
from ._region import ROUNDING, Populations, Region

_N_STARTS = 30
MAX_SEARCHED_LAWS = 2_000
# The solver's time is cubic in the conditions, so this many join them in each round.
_N_JOINING, _MAX_ROUNDS = 20, 20


class BallRegion(Region):
    """Balls in the distance of ``covariance``, a vector of variances or a matrix."""

    def __init__(
        self,
        forget: Populations,
        retain: Populations,
        covariance: Floats,
        whitening: Whitening,
    ) -> None:
        self.forget, self.retain = forget, retain
        self.covariance, self._whitening = covariance, whitening
        self._centres = np.vstack([retain.parameters, forget.parameters])
        self._radii = np.concatenate([retain.levels, forget.levels])
        # +1 for a ball to stay in, and -1 for a ball to stay out of.
        self._signs = np.repeat([1.0, -1.0], [len(retain.levels), len(forget.levels)])
        magnitude = np.abs(self._centres).max(axis=0)
        reach = np.linalg.norm(Whitening(np.abs(whitening.scale)).whiten(magnitude))
        self._allowance = 10 * ROUNDING * (reach + self._radii.max())

    def __contains__(self, parameter: Any) -> bool:
        m = check_range(parameter, "A parameter")
        if m.shape != self._centres.shape[1:]:
            raise ValueError(
                f"A parameter must have shape {self._centres.shape[1:]}; got {m.shape}."
            )
        return bool(self.slack(m) >= -self._allowance)

    def slack(self, parameters: Floats) -> Any:
        """How far each parameter is inside the nearest boundary; negative outside."""
        distances = self._whitening.norm(parameters[..., np.newaxis, :] - self._centres)
        return np.min(self._signs * (self._radii - distances), axis=-1)

    def __repr__(self) -> str:
        return f"Region({self.status}, in {self._centres.shape[1]} dimensions)"

    @property
    def is_empty(self) -> bool | None:
        return self._verdict[0]

    @property
    def point(self) -> Floats | None:
        return self._verdict[1]

    @cached_property
    def _verdict(self) -> tuple[bool | None, Floats | None]:
        home = self._centres[0]
        if home in self:
            return False, home.copy()
        if len(self._centres) > MAX_SEARCHED_LAWS:
            raise ValueError(
                f"The search for a point is limited to {MAX_SEARCHED_LAWS:,} laws; got "
                f"{len(self._centres):,}. `m in region` has no such limit."
            )
        near = np.isfinite(self._whitening.norm(self._centres - home))
        if np.any(self._signs[~near] > 0):
            return True, None
        # Only the span of the centres matters, and one more direction to step aside in.
        whitened = self._whitening.whiten(self._centres[near] - home)
        aside = self._whitening.whiten(np.random.default_rng(0).normal(size=len(home)))
        basis, _ = np.linalg.qr(np.vstack([whitened[1:], aside]).T)
        basis = basis[:, : self._whitening.rank]
        balls = _Balls(whitened @ basis, self._radii[near], self._signs[near])
        if balls.some_pair_clashes(self._allowance) or balls.a_mixture_clashes():
            return True, None
        for candidate in balls.candidates():
            direction = self._whitening.whiten_adjoint(basis @ candidate)
            step = (np.multiply if self.covariance.ndim == 1 else np.matmul)(
                self.covariance, direction
            )
            if home + step in self:
                return False, home + step
        return None, None


class _Balls:
    """Euclidean balls to stay in (sign +1) or out of (-1); the first is at zero."""

    def __init__(self, centres: Floats, radii: Floats, signs: Floats) -> None:
        self._unit = max(np.abs(centres).max(), radii.max())
        self._centres, self._radii = centres / self._unit, radii / self._unit
        self._signs = signs

    def some_pair_clashes(self, allowance: float) -> bool:
        inside = self._signs > 0
        gaps = cdist(self._centres[inside], self._centres)
        excess = self._signs * (gaps - self._radii) - self._radii[inside, np.newaxis]
        return bool(np.any(excess > allowance / self._unit))

    def a_mixture_clashes(self) -> bool:
        """Look for a weighted sum of the conditions that no point meets.

        With signed weights c that add up to 1, a feasible m has
        ``sum c (|m - centre|^2 - radius^2) <= 0``. The least value of that sum has a
        closed form, so a positive one is a proof, however roughly c was found.
        """
        powers = np.square(self._centres).sum(axis=1) - self._radii**2
        c: Floats = np.eye(1, len(powers))[0]
        for _ in range(_MAX_ROUNDS):
            m = c @ self._centres
            least = c @ powers - m @ m
            if least > 1e-12 * np.abs(c).sum() ** 2:
                return True
            # How fast the least value grows with each condition's weight.
            promise = self._signs * (powers - 2 * self._centres @ m + m @ m - least)
            promise[c != 0] = -np.inf
            if promise.max() <= 0:
                break
            working = c != 0
            working[np.argsort(-promise)[:_N_JOINING]] = True
            c = self._best_weights(c, working, powers)
            if not c.sum() > 0.5:
                break
            c /= c.sum()
        return False

    def _best_weights(self, start: Floats, working: Mask, powers: Floats) -> Floats:
        centres, signs = self._centres[working], self._signs[working]
        powers = powers[working]

        def negated_least(c: Floats) -> tuple[float, Floats]:
            m = c @ centres
            return m @ m - c @ powers, 2 * centres @ m - powers

        found = minimize(
            negated_least,
            start[working],
            jac=True,
            method="SLSQP",
            bounds=[sorted([0, 1e3 * sign]) for sign in signs],
            constraints={"type": "eq", "fun": lambda c: c.sum() - 1, "jac": np.ones_like},
            options={"ftol": 1e-14, "maxiter": 300},
        ).x
        weights = np.zeros(len(start))
        weights[working] = np.where(found * signs > 1e-10, found, 0)
        return weights

    def candidates(self) -> Iterator[Floats]:
        """Points that may be feasible, the closed forms first."""
        for centre in self._centres[self._signs < 0]:
            length = np.linalg.norm(centre)
            away = -centre / length if length else np.eye(len(centre))[0]
            yield self._unit * self._radii[0] * away
        rng = np.random.default_rng(0)
        for start in rng.normal(size=(_N_STARTS, self._centres.shape[1])):
            yield self._unit * self._climb(start * self._radii[0] / np.linalg.norm(start))

    def _climb(self, start: Floats) -> Floats:
        """Maximise the least slack locally. The last variable is that slack."""

        def slack(v: Floats) -> Floats:
            squares = np.square(v[:-1] - self._centres).sum(axis=1)
            return self._signs * (self._radii**2 - squares) - v[-1]

        def slopes(v: Floats) -> Floats:
            towards = 2 * self._signs[:, np.newaxis] * (self._centres - v[:-1])
            return np.column_stack([towards, -np.ones(len(towards))])

        last = np.eye(len(start) + 1)[-1]
        return minimize(
            lambda v: (-v[-1], -last),
            np.append(start, slack(np.append(start, 0)).min()),
            jac=True,
            method="SLSQP",
            constraints={"type": "ineq", "fun": slack, "jac": slopes},
            options={"ftol": 1e-14},
        ).x[:-1]
