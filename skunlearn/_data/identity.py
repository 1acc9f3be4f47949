"""Digests that recognise the same rows in the same order, without keeping them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .._typing import Floats, Matrix, Table
from .dask.partitions import Partitioned
from .dask.rows import as_rows
from .matrices import as_matrix
from .rows import Block, Deferred, Rows
from .tables import column_names, count_rows, index_of, take_rows

_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RowsFingerprint:
    """Of numeric rows. It costs one product per value, far less than a hash."""

    is_sparse: bool
    dtype: str
    digest: str

    @classmethod
    def defer(cls, rows: Rows) -> Deferred[RowsFingerprint]:
        """Take the fingerprint in the next pass, and refuse NaN and infinity."""
        weights = np.random.RandomState(0).uniform(1, 2, rows.n_features)
        weights = (weights / rows.n_features).astype(rows.dtype)

        def job(block: Block) -> tuple[bool, int]:
            if sparse.issparse(block.values):
                keys = block.values @ weights
            else:
                # Unlike BLAS, einsum rounds alike on all processors of one family.
                keys = np.einsum("ij,j->i", block.values, weights)
            return np.isfinite(keys).all(), _weighted_sum(_bits(keys), block.rows.start)

        def finish(parts: list[tuple[bool, int]]) -> RowsFingerprint:
            finite, sums = zip(*parts, strict=True)
            rows.check_finite(np.where(finite, 0.0, np.nan))
            digest = _digest(len(rows), rows.n_features, sum(sums) % 2**64)
            return cls(rows.is_sparse, rows.dtype.name, digest)

        return rows.defer(job, finish)

    def matches(self, table: Table, name: str) -> bool:
        rows = as_rows(table, name, self.dtype)
        if rows.is_sparse != self.is_sparse:
            fitted = "sparse" if self.is_sparse else "dense"
            raise ValueError(
                f"{name} must be {fitted}, like the rows that were fitted, to be "
                "recognised. transform() without an argument needs no such check."
            )
        return self.defer(rows).result == self


@dataclass(frozen=True)
class TableFingerprint:
    """Of rows of any type, as an embedder takes them."""

    digest: str

    @classmethod
    def of(cls, table: Table) -> TableFingerprint:
        return cls(digest_keys(row_keys(table)))

    def matches(self, table: Table, name: str) -> bool:
        return self.of(table) == self


@dataclass(frozen=True)
class RowOrder:
    """Enough about a table to notice that another one lists its rows differently.

    Other tables may have more, fewer or transformed columns. So a column counts
    against one only if it holds the same values in another order.
    """

    n_rows: int
    index: tuple[int, int] | None
    columns: tuple[tuple[Hashable, str, str], ...]

    @classmethod
    def of(cls, table: Table) -> RowOrder:
        columns = tuple(
            (label, *_content_and_order(_column(table, label)))
            for label in _telling_columns(table)
        )
        return cls(count_rows(table), index_of(table), columns)

    def check(self, table: Table, name: str) -> None:
        """Raise unless the rows of ``table`` line up."""
        problem = f"{name} does not line up with the table that the selection is for"
        if count_rows(table) != self.n_rows:
            raise ValueError(
                f"{problem}: it has {count_rows(table)} rows, not {self.n_rows}."
            )
        if self.index is not None and index_of(table) not in (None, self.index):
            raise ValueError(f"{problem}: its index has other labels or another order.")
        for label, content, order in self.columns:
            if (column := _column(table, label)) is not None:
                own_content, own_order = _content_and_order(column)
                if own_content == content and own_order != order:
                    raise ValueError(f"{problem}: its rows are in another order.")


def digest_keys(keys: NDArray[np.uint64]) -> str:
    """Of the rows with these ``row_keys``, in this order."""
    return _digest(len(keys), _weighted_sum(keys))


def _digest(*numbers: int) -> str:
    return hashlib.sha256(repr(tuple(map(int, numbers))).encode()).hexdigest()


def _bits(numbers: NDArray) -> NDArray[np.uint64]:
    # Adding 0.0 turns -0.0 into 0.0.
    bits = np.add(numbers, 0.0, dtype=np.float64).view(np.uint64)
    # Round numbers differ only in their top bits, which a product would push out.
    bits ^= bits >> np.uint64(32)
    return bits


def _weighted_sum(keys: NDArray[np.uint64], start: int = 0) -> int:
    """The sum of the keys times a weight for each position, exact modulo 2**64."""
    weights = np.arange(start + 1, start + 1 + len(keys), dtype=np.uint64)
    weights *= _ODD
    weights ^= weights >> np.uint64(32)
    return int(keys.dot(weights))


def _cell_keys(cells: NDArray) -> NDArray[np.uint64]:
    if cells.dtype.kind in "biuf":
        return _bits(cells)
    if isinstance(cells[0], np.ndarray | list):
        # Vectors of one length, as an embedding column has, go as a matrix.
        with suppress(ValueError, TypeError):
            return _numeric_keys(as_matrix(cells, "X"))
    texts = [repr(np.asarray(c).tolist()) if np.ndim(c) else str(c) for c in cells.flat]
    keys = pd.util.hash_array(np.array(texts, dtype=object), categorize=False)
    return keys.reshape(cells.shape)


def row_keys(table: Table) -> NDArray[np.uint64]:
    """One number per row, which depends on all its cells and not on their container."""
    if sparse.issparse(table):
        return _numeric_keys(sparse.csr_array(table))
    if isinstance(table, pd.DataFrame):
        columns = [column.to_numpy() for _, column in table.items()]
    elif (names := column_names(table)) is not None:
        columns = [table[name].to_numpy() for name in names]
    else:
        array = _as_array(table).reshape(len(table), -1)
        if array.dtype.kind in "biuf" and array.shape[1] > 1:
            return _numeric_keys(array)
        columns = list(array.T)
    weights = _column_weights(len(columns))
    keys = _cell_keys(columns[0])
    for column, weight in zip(columns[1:], weights[1:], strict=True):
        keys += _cell_keys(column) * weight
    return keys


def block_keys(n_columns: int) -> Callable[[Matrix], NDArray[np.uint64]]:
    """A function that gives the ``row_keys`` of a dense or canonical CSR block."""
    weights = _column_weights(n_columns)

    def keys(values: Matrix) -> NDArray[np.uint64]:
        if not sparse.issparse(values):
            return np.einsum("ij,j->i", _bits(values), weights)
        stored = _bits(values.data), values.indices, values.indptr
        return sparse.csr_array(stored, values.shape) @ weights

    return keys


def column_units(sample: Floats) -> Floats:
    """A power of two near each column's largest magnitude, or 1."""
    return np.ldexp(1.0, np.clip(np.frexp(np.abs(sample).max(axis=0))[1], -500, 500))


def quick_block_keys(units: Floats) -> Callable[[Floats], NDArray[np.uint64]]:
    """Like ``block_keys`` for dense blocks, in about half the time.

    A sum of the values notices their high bits, and a sum of the bits their low ones.
    The values count in their ``column_units``, or a large column would drown the others.
    Equal rows get other keys on another processor, or with another sign on a zero.
    """
    weights = _column_weights(len(units))
    factors = (1 + weights / 2.0**64) / units

    def keys(values: Floats) -> NDArray[np.uint64]:
        high = _bits(np.einsum("ij,j->i", values, factors))
        return high + np.einsum("ij,j->i", values.view(np.uint64), weights)

    return keys


def _numeric_keys(matrix: Matrix) -> NDArray[np.uint64]:
    keys = block_keys(matrix.shape[1])
    return Rows(matrix, "X", dtype=np.float64).map(lambda block: keys(block.values))


def _column_weights(n_columns: int) -> NDArray[np.uint64]:
    """Odd, so that no bit is lost; the first is 1."""
    return pd.util.hash_array(np.arange(n_columns), categorize=False) | np.uint64(1)


def _as_array(table: Table) -> NDArray:
    if not isinstance(table, list):
        return np.asarray(table)
    # Through pandas, which neither pads texts to one width nor minds ragged rows.
    rectangular = np.ndim(table[0]) == 1 and len({len(row) for row in table}) == 1
    return (pd.DataFrame if rectangular else pd.Series)(table).to_numpy()


def _telling_columns(table: Table) -> list[Hashable]:
    """The most varied columns, as many as are cheap; None stands for whole rows."""
    # Reading a column of either would cost a pass over the disk.
    if isinstance(table, Partitioned | np.memmap):
        return []
    names = column_names(table)
    if names is None and isinstance(table, np.ndarray) and table.ndim == 2:
        names = list(range(table.shape[1]))
    if names is None or len(set(names)) < len(names):
        return [None]
    n_rows = count_rows(table)
    sample = take_rows(table, np.linspace(0, n_rows - 1, 32).astype(np.intp))
    candidates = names[:: -(-len(names) // 32)]
    candidates.sort(key=lambda n: -len(set(row_keys(_column(sample, n)).tolist())))
    return candidates[: np.clip(2**18 // n_rows, 1, 8)]


def _column(table: Table, label: Any) -> Table | None:
    if isinstance(table, Partitioned):
        return None
    if label is None:
        return table
    if (names := column_names(table)) is not None:
        return table[label] if label in names else None
    if isinstance(table, np.ndarray) and table.ndim == 2 and isinstance(label, int):
        return table[:, label] if 0 <= label < table.shape[1] else None
    return table if getattr(table, "name", None) == label else None


def _content_and_order(column: Table) -> tuple[str, str]:
    keys = row_keys(column)
    return _digest(keys.sum()), _digest(_weighted_sum(keys))
