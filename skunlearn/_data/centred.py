"""Arithmetic on a block of rows minus a centre, dense or sparse.

Subtracting before multiplying keeps a large common offset from drowning the
differences between rows.
"""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._typing import Floats, Matrix
from .threads import Scratch

# NumPy starts a new inner loop for each row, so short rows are subtracted in bulk.
ROWS_PER_SWEEP = 32
# A block holds 512 rows of this length.
_LONG_ROW_BYTES = 6144


class DenseCentred:
    """Rows ``z = x - centre``, held as such.

    Products use ``dot``: ``@`` holds the interpreter lock when its result is short.
    """

    def __init__(self, values: Floats, centre: Floats, scratch: Scratch | None) -> None:
        sweep = math.gcd(len(values), ROWS_PER_SWEEP if len(centre) < 512 else 8)
        centres = centre.astype(values.dtype)[np.newaxis].repeat(sweep, axis=0).ravel()
        swept = values.reshape(-1, len(centres))
        out = None if scratch is None else scratch.array("work", swept.shape, swept.dtype)
        self._z = np.subtract(swept, centres, out=out).reshape(values.shape)

    def project(self, directions: Floats) -> Floats:
        """``z @ directions``, for one direction or a matrix of them."""
        return self._z.dot(self._cast(directions))

    def project_magnitudes(self, directions: Floats) -> Floats:
        """The sum of the magnitudes of the terms that ``project`` adds up."""
        return np.abs(self._z).dot(self._cast(np.abs(directions)))

    def combine(self, weights: Matrix) -> Floats:
        """``weights @ z``, for one weighting of the rows or a matrix of them."""
        return self._cast(weights).dot(self._z)

    @cached_property
    def row_squares(self) -> Floats:
        """The squared norm of each row of ``z``."""
        return row_squares(self._z)

    def scaled_row_squares(self, scale: Floats) -> Floats:
        """The squared norm of each row of ``z * scale``."""
        return row_squares(self._z * self._cast(scale))

    def column_squares(self) -> Floats:
        """The squared norm of each column of ``z``."""
        return np.einsum("ij,ij->j", self._z, self._z)

    def scatter(self) -> Floats:
        """``z.T @ z``."""
        return self._z.T @ self._z

    def _cast(self, operand: Matrix) -> Matrix:
        return operand.astype(self._z.dtype, copy=False)


class SparseCentred:
    """Rows ``z = x - centre``, held as a sparse matrix minus a vector.

    Only a mostly filled column can have a mean that dwarfs its spread. Those are
    centred outright, which at most doubles the stored values; the others keep their
    zeros. The methods are those of ``DenseCentred``.
    """

    def __init__(self, values: Matrix, centre: Floats) -> None:
        n_rows, n_features = values.shape
        filled = 2 * np.bincount(values.indices, minlength=n_features) > n_rows
        self._rest = np.where(filled, 0.0, centre)
        self._sparse = subtract_from_rows(values, centre - self._rest)

    def project(self, directions: Floats) -> Floats:
        return self._sparse @ directions - self._rest @ directions

    def project_magnitudes(self, directions: Floats) -> Floats:
        sizes = np.abs(directions)
        return self._with(np.abs(self._sparse.data)) @ sizes + np.abs(self._rest) @ sizes

    def combine(self, weights: Matrix) -> Floats:
        combined = weights @ self._sparse
        if sparse.issparse(combined):
            combined = combined.toarray()
        combined -= np.multiply.outer(weights.sum(axis=-1), self._rest)
        return combined

    @cached_property
    def row_squares(self) -> Floats:
        return self.scaled_row_squares(np.ones_like(self._rest))

    def scaled_row_squares(self, scale: Floats) -> Floats:
        weights = scale**2
        return np.maximum(self._excess() @ weights + self._rest**2 @ weights, 0)

    def column_squares(self) -> Floats:
        return self._excess().sum(axis=0) + self._sparse.shape[0] * self._rest**2

    def scatter(self) -> Floats:
        half_total = self._sparse.sum(axis=0) - self._sparse.shape[0] / 2 * self._rest
        cross = np.outer(half_total, self._rest)
        return (self._sparse.T @ self._sparse).toarray() - cross - cross.T

    def _excess(self) -> Matrix:
        """How much each stored value adds to the square that a zero would give."""
        data = self._sparse.data
        return self._with(data * (data - 2 * self._rest[self._sparse.indices]))

    def _with(self, data: Floats) -> Matrix:
        pattern = self._sparse
        return sparse.csr_array((data, pattern.indices, pattern.indptr), pattern.shape)


def row_squares(z: Floats) -> Floats:
    # vecdot is the faster, but holds the interpreter lock for 500 rows or fewer.
    if z.shape[1] * z.itemsize <= _LONG_ROW_BYTES:
        return np.vecdot(z, z)
    return np.einsum("ij,ij->i", z, z)


Centred: TypeAlias = DenseCentred | SparseCentred


def centre_rows(values: Matrix, centre: Floats, scratch: Scratch | None = None) -> Centred:
    """The rows of ``values`` minus ``centre``."""
    if sparse.issparse(values):
        return SparseCentred(values, centre)
    return DenseCentred(values, centre, scratch)


def column_moments(values: Matrix) -> tuple[Centred, Floats, Floats]:
    """The rows minus the first of them, and the columns' means and variances.

    Measured from one of the rows, a constant column has exactly no variance.
    """
    n_rows, first = values.shape[0], np.ones(1) @ values[:1]
    rows = centre_rows(values, first)
    offset = rows.combine(np.full(n_rows, 1 / n_rows)).astype(np.float64)
    return rows, first + offset, np.maximum(rows.column_squares() / n_rows - offset**2, 0)


def subtract_from_rows(values: Matrix, shift: Floats) -> Matrix:
    """``values - shift``; if sparse, it fills only the columns that are shifted."""
    if not sparse.issparse(values):
        return values - shift
    if not shift.any():
        return values
    return values - sparse.csr_array(shift[np.newaxis])[np.zeros(values.shape[0], np.intp)]
