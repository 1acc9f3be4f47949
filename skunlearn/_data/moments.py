"""Means, covariances and the distances that a covariance defines, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from .._typing import Floats
from .centred import Centred
from .passes import Block, add_up
from .rows import BLOCK_BYTES, Rows

MAX_COVARIANCE_FEATURES = 10_000

# An eigenvalue of a standardised covariance matrix is trusted down to here.
_TRUSTED_VARIANCE = 1e-8
# A direction that varies less than this, relative to its columns, is constant.
_FLAT = 1e-11
# From this distance on, the Gaussian trade-off function is zero in float64.
_AS_GOOD_AS_INFINITE = 80


@dataclass(frozen=True)
class Whitening:
    """A linear map under which a covariance is the identity on its range.

    ``scale`` is a vector that multiplies the columns, or a matrix that multiplies the
    rows. ``flat`` does the same for the directions without variance, in units of the
    most spread that rounding could hide in them.
    """

    scale: Floats
    flat: Floats | None = None

    @property
    def rank(self) -> int:
        if self.scale.ndim == 1:
            return int(np.count_nonzero(self.scale))
        return self.scale.shape[1]

    def whiten(self, vectors: Floats) -> Floats:
        return _apply(vectors, self.scale)

    def norm(self, vectors: Floats, *, at_least: bool = False) -> Floats:
        """The length of each vector: infinite if it leaves the range.

        Where rounding leaves that in doubt the answer is infinite, or, for a lower
        bound (``at_least``), the length within the range.
        """
        length = np.linalg.norm(self.whiten(vectors), axis=-1)
        if self.flat is None:
            return length
        outside = np.linalg.norm(_apply(vectors, self.flat), axis=-1)
        return np.where(outside > (_AS_GOOD_AS_INFINITE if at_least else 1), np.inf, length)

    def whiten_adjoint(self, vectors: Floats) -> Floats:
        """After ``whiten``, this completes a product with the inverse covariance."""
        return _apply(vectors, self.scale.T)

    def squared_distances(self, rows: Rows, centre: Floats) -> Floats:
        """Each row's squared distance from ``centre``, within the range."""
        if self.scale.ndim == 1:
            return rows.map(
                lambda block: block.centred(centre).scaled_row_squares(self.scale)
            )
        scale = self.scale.astype(rows.dtype, copy=False)

        def job(block: Block) -> Floats:
            whitened = block.centred(centre).project(scale)
            return np.vecdot(whitened, whitened)

        return rows.map(job, length=max(512, BLOCK_BYTES // (8 * rows.n_features)))


def _apply(vectors: Floats, scale: Floats) -> Floats:
    return vectors * scale if scale.ndim == 1 else vectors @ scale


def first_row(rows: Rows) -> Floats:
    """A point of the data to measure from, so that constants cancel exactly."""
    return rows.subset(np.zeros(1, dtype=np.intp)).astype(np.float64).mean


def mean_offset(rows: Rows, origin: Floats) -> Floats:
    """The mean of ``rows`` minus ``origin``, accurate relative to their spread."""
    total = rows.astype(np.float64).sum(
        lambda block: block.centred(origin).combine(np.ones(len(block)))
    )
    rows.check_finite(total)
    return total / len(rows)


class PendingMoments:
    """The mean of some rows, and their scatter if asked for, from their next pass."""

    def __init__(self, rows: Rows, origin: Floats, *, with_scatter: bool) -> None:
        self.rows = rows = rows.astype(np.float64)
        self._sums = rows.defer(partial(_count_and_sum, origin), np.array)
        if with_scatter:
            self._within = rows.defer(partial(_scatter_within, origin), add_up)

    @cached_property
    def offset(self) -> Floats:
        """The mean minus the origin."""
        self.rows.check_finite(self._sums.result)
        return self._sums.result[:, 1:].sum(axis=0) / len(self.rows)

    @property
    def scatter(self) -> Floats:
        """That within the blocks plus that between them, so that nothing cancels."""
        counts, sums = np.hsplit(self._sums.result, [1])
        between = (sums / counts - self.offset) * np.sqrt(counts)
        self.rows.check_finite(self._within.result)
        return self._within.result + between.T @ between


def _count_and_sum(origin: Floats, block: Block) -> Floats:
    return np.append(len(block), block.centred(origin).combine(np.ones(len(block))))


def _scatter_within(origin: Floats, block: Block) -> Floats:
    offset = _count_and_sum(origin, block)[1:] / len(block)
    return block.centred(origin + offset).scatter()


def scatter(rows: Rows, centre: Floats, basis: Floats | None = None) -> Floats:
    """The sum of the outer products of ``(row - centre) @ basis``."""

    def outer_products(centred: Centred) -> Floats:
        if basis is None:
            return centred.scatter()
        projected = centred.project(basis)
        return projected.T @ projected

    rows = rows.astype(np.float64)
    # Each block yields a square matrix, so it should hold at least as many values.
    length = max(rows.n_features, BLOCK_BYTES // (8 * rows.n_features))
    if basis is None and rows.is_sparse:
        length = max(length, 2**14)
    total = rows.sum(lambda block: outer_products(block.centred(centre)), length=length)
    rows.check_finite(total)
    return total


def check_covariance_size(n_features: int, needed_by: str) -> None:
    if n_features > MAX_COVARIANCE_FEATURES:
        raise ValueError(
            f"{needed_by} needs a full covariance matrix, which is limited to "
            f"{MAX_COVARIANCE_FEATURES:,} features; got {n_features:,}. Reduce them "
            "with an embedder such as TruncatedSVD."
        )


def ridge_whitening(covariance: Floats, ridge: float) -> Whitening:
    """Whiten after adding ``ridge`` times each variance, so that none is zero."""
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    spread = np.where(
        spread > 0, spread, np.median(spread[spread > 0]) if spread.any() else 1
    )
    correlation = covariance / spread / spread[:, np.newaxis]
    correlation[np.diag_indices_from(correlation)] += ridge
    factor = linalg.cholesky(correlation, overwrite_a=True, check_finite=False)
    inverse, _ = linalg.lapack.dtrtri(factor, overwrite_c=True)
    return Whitening(np.ascontiguousarray(inverse / spread[:, np.newaxis]))


def known_whitening(covariance: Floats, gap: Floats) -> Whitening:
    """Whiten a vector of variances or a covariance matrix.

    ``gap``, a typical difference of means, gives a unit to columns without variance.
    """
    variances = covariance if covariance.ndim == 1 else np.diag(covariance)
    varies = variances > 0
    unit = 1 / np.where(varies, np.sqrt(variances), np.where(gap, np.abs(gap), 1))
    if covariance.ndim == 1:
        return Whitening(unit * varies, None if varies.all() else unit * ~varies / _FLAT)
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, np.newaxis])
    rounding = 4 * np.finfo(np.float64).eps * len(values) * max(values[-1], 1)
    if values[0] < -rounding:
        raise ValueError(
            "covariance must be positive semi-definite; its correlation matrix has "
            f"the eigenvalue {values[0]:.3g}."
        )
    vectors = vectors * unit[:, np.newaxis]
    kept = values > rounding
    flat = vectors[:, ~kept] / np.sqrt(2 * rounding)
    return Whitening(vectors[:, kept] / np.sqrt(values[kept]), flat)


def pooled_whitening(
    samples: Sequence[tuple[Rows, Floats]], gap: Floats, total: Floats
) -> Whitening:
    """Whiten the pooled covariance of samples, each given with its mean.

    ``total`` is the sum of their scatters.
    """
    freedom = sum(len(rows) - 1 for rows, _ in samples)

    def covariance_in(basis: Floats) -> Floats:
        return np.add.reduce([scatter(*sample, basis) for sample in samples]) / freedom

    covariance = total / freedom
    spread = np.sqrt(np.maximum(np.diag(covariance), 0))
    spread = np.maximum(spread, 1e-3 * np.abs(gap))
    unit = 1 / np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, np.newaxis])
    basis = unit[:, np.newaxis] * vectors
    basis /= np.sqrt(np.maximum(values, _TRUSTED_VARIANCE))
    if values[0] >= _TRUSTED_VARIANCE:
        return Whitening(basis)
    # Squaring halved the digits, so a thin direction and a flat one look alike.
    # Measuring the rows again in the stretched basis tells them apart.
    values, vectors = np.linalg.eigh(covariance_in(basis))
    basis = basis @ vectors
    kept = values * _TRUSTED_VARIANCE > _FLAT**2
    return Whitening(
        basis[:, kept] / np.sqrt(values[kept]),
        basis[:, ~kept] * np.sqrt(_TRUSTED_VARIANCE) / _FLAT,
    )
