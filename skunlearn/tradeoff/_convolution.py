"""Envelopes of a tensor product, by convolving log-likelihood ratios on a lattice.

Rounding each ratio to the lattice and adding up is a statistic of the data, which can
only lose information: that gives the upper envelope. Splitting each atom between its
two neighbouring points can only add information: that gives the lower one. Both err by
the square of the lattice step, so a thousand factors stay accurate.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .._typing import Floats, Positions
from ._atoms import Atoms, spread_to_ends
from ._curve import TradeOff
from ._piecewise import Polygon, convex_minorant

#: Lattice points, with their masses under P and under Q.
Lattice: TypeAlias = tuple[NDArray, NDArray, NDArray]

# Mass that may be dropped from a factor, or wrap around the FFT's window.
_NEGLIGIBLE = 1e-17
# Lattice points per standard deviation, of a typical factor and of the sum.
_POINTS_PER_FACTOR = 50
_POINTS_PER_SUM = 2000


def envelopes(counted: list[tuple[TradeOff, int]]) -> tuple[Polygon, Polygon]:
    """The lower and the upper envelope of the product of factors, each with a count."""
    counts = [count for _, count in counted]
    brackets = [[_trim(atoms) for atoms in factor._bracket()] for factor, _ in counted]
    finer, coarser = zip(*brackets, strict=True)
    if not all(map(len, finer + coarser)):
        # One factor alone tells the laws apart, but for a negligible mass.
        zero = np.zeros(1)
        return _shifted(zero, zero, 0), _shifted(zero, zero, 1e-15)
    total = sum(counts)
    deviation = math.sqrt(sum(n * _variance(a) for a, n in zip(finer, counts, strict=True)))
    step = max(deviation, 1e-9) / max(
        _POINTS_PER_SUM, _POINTS_PER_FACTOR * math.sqrt(total)
    )
    lower, lower_error = _add_up(finer, counts, step, _split)
    upper, upper_error = _add_up(coarser, counts, step, _round)
    return _shifted(*_errors(lower), -lower_error), _shifted(*_errors(upper), upper_error)


def _trim(atoms: Atoms) -> Atoms:
    # Mass that only one law has needs no convolving: it is whatever the rest leaves.
    atoms = atoms.finite()
    kept = np.maximum(atoms.p, atoms.q) > _NEGLIGIBLE / max(len(atoms), 1)
    return Atoms(atoms.p[kept], atoms.q[kept])


def _variance(atoms: Atoms) -> float:
    """The variance of the log-ratio, under the law where it is the smaller."""
    ratios = atoms.log_ratios
    return min(float(np.cov(ratios, aweights=mass, ddof=0)) for mass in (atoms.p, atoms.q))


def _heaviest_ratios(atoms: Atoms) -> Floats:
    """Heavy atoms make long edges, which stay sharp only if they sit on the lattice."""
    return atoms.log_ratios[np.argsort(-(atoms.p + atoms.q))[:2]]


def _on_lattice(atoms: Atoms, step: float) -> bool:
    points = (atoms.log_ratios - _heaviest_ratios(atoms)[0]) / step
    return bool(np.abs(points - np.rint(points)).max() < 1e-9)


def _round(atoms: Atoms, step: float) -> Lattice:
    origin = _heaviest_ratios(atoms)[0]
    return _gather(np.rint((atoms.log_ratios - origin) / step), atoms.p, atoms.q)


def _split(atoms: Atoms, step: float) -> Lattice:
    origin = _heaviest_ratios(atoms)[0]
    below = np.floor((atoms.log_ratios - origin) / step)
    ends = spread_to_ends(atoms, origin + below * step, origin + (below + 1) * step)
    return _gather(np.append(below, below + 1), *np.concatenate(ends, axis=1))


def _gather(points: Floats, p: Floats, q: Floats) -> Lattice:
    distinct, which = np.unique(points.astype(np.int64), return_inverse=True)
    return distinct, np.bincount(which, p), np.bincount(which, q)


def _add_up(
    factors: tuple[Atoms, ...],
    counts: list[int],
    step: float,
    discretise: Callable[[Atoms, float], Lattice],
) -> tuple[Atoms, float]:
    """The laws of the sum of the lattice points, and a bound on their error in TV."""
    longest = max(2**17, 40 * _POINTS_PER_FACTOR * math.sqrt(sum(counts)))
    span = float(np.ptp(_heaviest_ratios(factors[int(np.argmax(counts))])))
    if span > step and all(_on_lattice(atoms, span) for atoms in factors):
        step = span  # A finer lattice would only spread the FFT's rounding.
    while True:
        step = span / (span // step) if span >= step else step
        lattices = [discretise(atoms, step) for atoms in factors]
        sides = [[(each[0], each[side]) for each in lattices] for side in (1, 2)]
        windows = [(-_reach(laws, counts, -1), _reach(laws, counts, 1)) for laws in sides]
        length = max(stop - start + 1 for start, stop in windows)
        if length <= longest:
            break
        step *= 1.1 * length / longest  # Rare, distant atoms need the room.

    length = fft.next_fast_len(max(length, 2), real=True)
    p, q = (
        _convolve(laws, counts, start, length)
        for laws, (start, _) in zip(sides, windows, strict=True)
    )
    # Each factor adds a few rounding errors to every Fourier coefficient.
    norm = math.sqrt(length * max(np.square(p).sum(), np.square(q).sum()))
    rounding = 3 * np.finfo(float).eps * (sum(counts) + math.log2(length)) * norm
    offset = int(np.clip(windows[1][0] - windows[0][0], -length, length))
    padding = max(-offset, 0), max(offset, 0)
    atoms = Atoms.sort(np.pad(p, padding), np.pad(q, padding[::-1]))
    return atoms, float(rounding + (sum(counts) + 4) * _NEGLIGIBLE)


def _reach(laws: list[tuple[Positions, Floats]], counts: list[int], sign: int) -> int:
    """A value that ``sign`` times the sum exceeds only with negligible mass (Chernoff)."""
    rates = np.geomspace(1e-6, 30, 30)
    log_moments, largest = np.zeros_like(rates), 0
    for (points, masses), count in zip(laws, counts, strict=True):
        values, masses = sign * points[masses > 0], masses[masses > 0]
        exponents = np.outer(rates, values - values.max()) + np.log(masses)
        peaks = exponents.max(axis=1)
        sums = np.exp(exponents - peaks[:, np.newaxis]).sum(axis=1)
        log_moments += count * (peaks + np.log(sums))
        largest += count * int(values.max())
    return largest + min(
        0, math.ceil(np.min((log_moments - math.log(_NEGLIGIBLE)) / rates))
    )


def _convolve(
    laws: list[tuple[Positions, Floats]], counts: list[int], start: int, length: int
) -> Floats:
    """The masses of the sum at ``start``, ``start + 1`` and so on."""
    spectrum = np.ones(length // 2 + 1, dtype=complex)
    for (points, masses), count in zip(laws, counts, strict=True):
        spectrum *= fft.rfft(np.bincount(points % length, masses, length)) ** count
    return np.maximum(np.roll(fft.irfft(spectrum, length), -start), 0)


def _errors(atoms: Atoms) -> tuple[Floats, Floats]:
    """Both errors of each threshold test. Mass that the atoms lack costs nothing."""
    return np.append(0, atoms.p.cumsum()), np.append(atoms.q[::-1].cumsum()[::-1], 0)


def _shifted(x: Floats, y: Floats, error: float) -> Polygon:
    """The curve through the corners, moved by ``error`` along both axes."""
    drift = 1 + math.copysign(len(x) * np.finfo(float).eps, error)  # Of the running sums.
    x, y = x * drift + error, y * drift + error
    if error < 0:
        inside = (x > 0) & (y > 0)
        ends = np.maximum([np.interp(0, x, y), np.interp(0, y[::-1], x[::-1])], 0)
        x, y = np.append(x[inside], [0, ends[1]]), np.append(y[inside], [ends[0], 0])
    return convex_minorant(x, y)
