"""Tensor products: the curve of independent pairs, observed together."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from .._typing import Floats
from ._atoms import Atoms
from ._convolution import envelopes
from ._counts import BinomialCurve, PoissonCurve, binomial, poisson
from ._curve import Growth, Tail, TradeOff
from ._location import GaussianCurve, gaussian
from ._piecewise import DiscreteCurve, Piecewise

#: For a product without a closed form.
MAX_FACTORS = 10**7
_MAX_EXACT_ATOMS = 2**20


@dataclass(frozen=True)
class Product(TradeOff):
    """A tensor product without a closed form: ``copies[i]`` of each ``factors[i]``.

    It is exact if the factors are discrete and have few enough atoms. Otherwise it
    lies between ``lower`` and ``upper``, and values and ``tv()`` are those of the
    envelope that ``rounding`` names ("down" or "up") or of their mean ("nearest").
    ``kl()``, ``renyi()`` and ``hellinger()`` need no envelope.
    """

    factors: tuple[TradeOff, ...]
    copies: tuple[int, ...]
    rounding: str = "nearest"

    def __post_init__(self) -> None:
        if self.rounding not in ("down", "nearest", "up"):
            raise ValueError(
                f"rounding must be down, nearest or up; got {self.rounding!r}."
            )
        if not 0 < len(self.factors) == len(self.copies) or min(self.copies) < 1:
            raise ValueError("A product needs factors, and a positive count for each.")
        if sum(self.copies) > MAX_FACTORS:
            raise ValueError(
                f"A product without a closed form is limited to {MAX_FACTORS:,} factors; "
                f"got {sum(self.copies):,}. gaussian_limit bounds any number."
            )

    @cached_property
    def _envelopes(self) -> tuple[TradeOff, TradeOff]:
        if (atoms := _multiply_out(self._counted())) is not None:
            exact = DiscreteCurve(atoms.p, atoms.q)
            return exact, exact
        return envelopes(self._counted())

    @property
    def lower(self) -> TradeOff:
        return self._envelopes[0]

    @property
    def upper(self) -> TradeOff:
        return self._envelopes[1]

    def inverse(self) -> "Product":
        return replace(self, factors=tuple(factor.inverse() for factor in self.factors))

    def tv(self) -> float:
        return float(np.mean([envelope.tv() for envelope in self._shown()]))

    def kl(self) -> float:
        return sum(count * factor.kl() for factor, count in self._counted())

    def _log_transform(self, order: float) -> float:
        return sum(n * factor._log_transform(order) for factor, n in self._counted())

    def _evaluate(self, x: Floats) -> Floats:
        return np.mean([envelope._evaluate(x) for envelope in self._shown()], axis=0)

    def _power(self, x: Floats) -> Floats:
        return np.mean([envelope._power(x) for envelope in self._shown()], axis=0)

    def _bracket(self) -> tuple[Atoms, Atoms]:
        return self.lower._bracket()[0], self.upper._bracket()[1]

    def _tail(self) -> Tail | None:
        tails = [(tail, n) for factor, n in self._counted() if (tail := factor._tail())]
        if len(tails) < len(self.factors):
            return None
        growth = max(kind for (kind, _), _ in tails)
        sizes = [(size, n) for (kind, size), n in tails if kind == growth]
        match growth:
            case Growth.BOUNDED:
                return growth, sum(n * size for size, n in sizes)
            case Growth.GAUSSIAN:
                return growth, math.sqrt(sum(n * size**2 for size, n in sizes))
            case Growth.POISSON:
                return growth, max(size for size, _ in sizes)
        return growth, 1 - math.prod((1 - size) ** n for size, n in sizes)

    def _counted(self) -> list[tuple[TradeOff, int]]:
        return list(zip(self.factors, self.copies, strict=True))

    def _shown(self) -> tuple[TradeOff, ...]:
        if self.rounding == "nearest" and self.lower is not self.upper:
            return self._envelopes
        return (self.upper if self.rounding == "up" else self.lower,)


def tensor(*curves: TradeOff, copies: int = 1) -> TradeOff:
    """The tensor product of ``curves``, all taken ``copies`` times.

    The result is a closed form where one exists, and else a :class:`Product`.

    Examples
    --------
    >>> from skunlearn.tradeoff import bernoulli, poisson, tensor
    >>> tensor(poisson(1, 2), poisson(2, 4))
    PoissonCurve(a=3.0, b=6.0)
    >>> bernoulli(0.5, 0.7) ** 10
    BinomialCurve(n=10, a=0.5, b=0.7)
    """
    counted = count_factors(curves, copies)
    shift = math.hypot(
        *(c.shift * math.sqrt(n) for c, n in counted if isinstance(c, GaussianCurve))
    )
    rates: dict[str, Floats] = {}
    trials: Counter[tuple[float, float]] = Counter()
    factors: Counter[TradeOff] = Counter()
    for curve, count in counted:
        if curve._tail() == (Growth.INFINITE, 1):
            return gaussian(math.inf)
        if isinstance(curve, PoissonCurve):
            # Rates add only where their ratio is the same.
            ratio = f"{curve.b / curve.a:.13e}" if curve.a else "inf"
            rates[ratio] = rates.get(ratio, 0) + count * np.array([curve.a, curve.b])
        elif isinstance(curve, BinomialCurve):
            trials[curve.a, curve.b] += count * curve.n
        elif not isinstance(curve, GaussianCurve):
            factors[curve] += count
    factors.update(poisson(*pair) for pair in rates.values())
    factors.update(binomial(n, *chances) for chances, n in trials.items())
    if shift or not factors:
        factors[gaussian(shift)] = 1
    if factors.total() == 1:
        return next(iter(factors))
    # One order, so that products commute to the last bit.
    ordered = sorted(
        factors, key=lambda curve: (type(curve).__name__, curve.tv(), repr(curve))
    )
    return Product(tuple(ordered), tuple(factors[curve] for curve in ordered))


def convolve(*curves: TradeOff, copies: int = 1) -> tuple[TradeOff, TradeOff]:
    """The lower and upper envelopes of a tensor product, by convolution.

    :func:`tensor` does this only where it must. Here no closed form is used, which
    makes this an independent check of one.
    """
    counted = count_factors(curves, copies) or [(gaussian(0), 1)]
    factors, counts = zip(*counted, strict=True)
    return envelopes(Product(factors, counts)._counted())


def count_factors(curves: tuple[TradeOff, ...], copies: int) -> list[tuple[TradeOff, int]]:
    """Each distinct factor with its count: products opened up, and 1 - x left out."""
    if not isinstance(copies, Integral) or isinstance(copies, bool) or copies < 0:
        raise ValueError(f"The number of copies must be an int >= 0; got {copies!r}.")
    counts: Counter[TradeOff] = Counter()
    for curve in curves:
        if not isinstance(curve, TradeOff):
            raise TypeError(f"Factors must be trade-off functions; got {curve!r}.")
        for factor, count in (
            curve._counted() if isinstance(curve, Product) else [(curve, 1)]
        ):
            counts[factor._simplest()] += count * int(copies)
    return [(f, n) for f, n in counts.items() if n and f._tail() != (Growth.BOUNDED, 0)]


def _multiply_out(counted: list[tuple[TradeOff, int]]) -> Atoms | None:
    """The product's own atoms, unless it has a smooth factor or too many of them."""
    product = Atoms(np.ones(1), np.ones(1))
    if not all(isinstance(factor, Piecewise) for factor, _ in counted):
        return None
    for factor, count in counted:
        power = atoms = factor._bracket()[0]
        for bit in bin(count)[3:]:
            if len(power) ** 2 > _MAX_EXACT_ATOMS:
                return None
            power = power.times(power)
            if bit == "1":
                if len(power) * len(atoms) > _MAX_EXACT_ATOMS:
                    return None
                power = power.times(atoms)
        if len(product) * len(power) > _MAX_EXACT_ATOMS:
            return None
        product = product.times(power)
    return product
