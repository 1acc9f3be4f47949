"""A pair of certified trade-off functions, and what follows from them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .._checks import check_range, is_number
from .._data.groups import Label, plain_label
from ..tradeoff import TradeOff, lower_hull, upper_bound


class LossBounds(NamedTuple):
    """A lower bound on the forget domain, and an upper bound on the retain domain."""

    #: The lower bound, under the forget law.
    forget: float
    #: The upper bound, under the retain law.
    retain: float


class Guarantee:
    """Bounds on how far a subject p is from forget laws p1 and retain laws q1.

    With several populations, each single number or curve holds for all of them.

    Attributes
    ----------
    removals : tuple of TradeOff
        For each forget population, ``T(p, p1)`` lies on or below its curve.
    preservations : tuple of TradeOff
        For each retain population, ``T(p, q1)`` lies on or above its curve.
    """

    removals: tuple[TradeOff, ...]
    preservations: tuple[TradeOff, ...]

    @cached_property
    def removal(self) -> TradeOff:
        """The trade-off function f_d: ``T(p, p1)`` lies on or below it."""
        return upper_bound(*self.removals)

    @cached_property
    def preservation(self) -> TradeOff:
        """The trade-off function f_c: ``T(p, q1)`` lies on or above it."""
        return lower_hull(*self.preservations)

    @property
    def alpha(self) -> float | None:
        """The least distance from the forget law; None without a shift family."""
        shifts = shifts_of(self.removals)
        return min(shifts) if shifts else None

    @property
    def epsilon(self) -> float | None:
        """The greatest distance from the retain law; None without a shift family."""
        shifts = shifts_of(self.preservations)
        return max(shifts) if shifts else None

    @property
    def removal_tv(self) -> float:
        """A lower bound on TV(p, p1)."""
        return min(curve.tv() for curve in self.removals)

    @property
    def removal_kl(self) -> float:
        """A lower bound on KL(p1 || p)."""
        return min(curve.kl() for curve in self.removals)

    @property
    def preservation_tv(self) -> float:
        """An upper bound on TV(p, q1)."""
        return max(curve.tv() for curve in self.preservations)

    @property
    def preservation_kl(self) -> float:
        """An upper bound on KL(q1 || p)."""
        return max(curve.kl() for curve in self.preservations)

    def satisfies(
        self, f_d: TradeOff | Mapping[Any, TradeOff], f_c: TradeOff | Mapping[Any, TradeOff]
    ) -> bool:
        """Whether this certifies (f_d, f_c)-unlearning, as in Definitions 2 and 4.

        False means that it is not certified, and not that it is untrue.

        Parameters
        ----------
        f_d, f_c : TradeOff or mapping from group to TradeOff
            The baselines for removal and for preservation: one for every population,
            or one for each of the groups named.
        """
        removal = _pair(self.removals, self._labels()[0], f_d, "f_d")
        preservation = _pair(self.preservations, self._labels()[1], f_c, "f_c")
        return all(own <= baseline for own, baseline in removal) and all(
            baseline <= own for own, baseline in preservation
        )

    def bounded_loss(self, low: float = 0.0, high: float = 1.0) -> LossBounds:
        """How the expectation of a loss with values in [low, high] differs from p's.

        Under the retain law, **every** such loss differs by at most ``retain``. Under
        the forget law, **some** such loss differs by at least ``forget``; a given one
        may not differ at all.
        """
        low, high = check_range([low, high], "low and high")
        if low > high:
            raise ValueError(f"low must be at most high; got {low} and {high}.")
        span = float(high - low)
        return LossBounds(span * self.removal_tv, span * self.preservation_tv)

    def excess_log_loss(
        self, forget_input_kl: float, retain_input_kl: float = 0.0
    ) -> LossBounds:
        """The excess log-loss of the predictor ``p(y | x)`` (Proposition 9).

        It is at least ``forget`` under the forget law and at most ``retain`` under the
        retain law, each against that law's own best predictor. The certified rows
        must hold both x and y. The predictor is the unrestricted Bayes predictor of p:
        for a restricted class of models the bounds can fail.

        Parameters
        ----------
        forget_input_kl : float
            An upper bound on KL(p1_X || p_X), between the laws of the inputs alone.
        retain_input_kl : float, default=0.0
            A lower bound on KL(q1_X || p_X); zero always is one.
        """
        for name, value in [("forget", forget_input_kl), ("retain", retain_input_kl)]:
            if not is_number(value) or not 0 <= value < math.inf:
                raise ValueError(f"{name}_input_kl must be finite and >= 0; got {value!r}.")
        if retain_input_kl > self.preservation_kl:
            raise ValueError(
                f"retain_input_kl={retain_input_kl} exceeds the certified divergence of "
                f"whole rows, {self.preservation_kl:.4g}, so one of the two is wrong."
            )
        return LossBounds(
            max(self.removal_kl - forget_input_kl, 0.0),
            self.preservation_kl - retain_input_kl,
        )

    def _labels(self) -> tuple[list[Label], list[Label]]:
        return [], []


@dataclass(frozen=True)
class Levels(Guarantee):
    """The :class:`Guarantee` when ``n_removed`` forget rows are deleted."""

    n_removed: int
    removals: tuple[TradeOff, ...]
    preservations: tuple[TradeOff, ...]

    def __post_init__(self) -> None:
        if not (self.removals and self.preservations and self.n_removed >= 0):
            raise ValueError("Levels need a count, and one or more curves of each kind.")


def shifts_of(curves: Iterable[TradeOff]) -> list[float]:
    return [curve.shift for curve in curves if hasattr(curve, "shift")]


def _pair(
    curves: tuple[TradeOff, ...], labels: list[Label], baselines: Any, name: str
) -> list[tuple[TradeOff, TradeOff]]:
    if isinstance(baselines, Mapping):
        own = dict(zip(labels, curves, strict=False))
        if unknown := [label for label in baselines if plain_label(label) not in own]:
            raise ValueError(f"{name} names the groups {unknown}; there are only {labels}.")
        pairs = [(own[plain_label(label)], curve) for label, curve in baselines.items()]
    else:
        pairs = [(curve, baselines) for curve in curves]
    if not pairs or not all(isinstance(baseline, TradeOff) for _, baseline in pairs):
        raise TypeError(
            f"{name} must be a curve from skunlearn.tradeoff, such as gaussian(1), or a "
            f"mapping from groups to curves; got {baselines!r}."
        )
    return pairs
