"""The one row hash, and digests of many rows that join across blocks and partitions.

A row's key is a weighted sum of its cells' bits, exact modulo 2**64. A sum of the values
themselves would lose a small column beside a large one. Equal values give equal keys in
every container and type. Keys catch mistakes, and are no defence against forgery.
"""

import hashlib
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from operator import add
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse

from .._typing import Matrix, Table
from .centred import ROWS_PER_SWEEP
from .matrices import NUMBER_KINDS, as_array, as_grid, column_at
from .rows import Rows
from .tables import is_frame, is_pandas, wrap
from .threads import Scratch

Keys: TypeAlias = NDArray[np.uint64]
#: Gives the keys of some consecutive rows.
KeySource: TypeAlias = Callable[[slice], Keys]

_MODULUS = 2**64
# Its powers weigh the positions. It is 5 modulo 8, which gives them the longest period.
_MULTIPLIER = 0x9E3779B97F4A7C15
_CHUNK = 2**16
_KEY_OF_ONE = np.array(1.0, ">f8").view("<u8")


@dataclass(frozen=True)
class Digest:
    """Sums over the keys of some rows. Adding two gives that of both sets, in turn."""

    n_rows: int = 0
    #: It is the same for the same rows in any order.
    content: int = 0
    #: It is the same only for the same rows in the same order.
    order: int = 0
    #: It is the same if each id has the same row, and is 0 if the ids are not known.
    by_id: int = 0

    @classmethod
    def of(cls, keys: Keys, id_keys: Keys | None = None) -> "Digest":
        starts = range(0, max(len(keys), 1), _CHUNK)
        chunks = (slice(start, start + _CHUNK) for start in starts)
        return reduce(add, (cls._of_chunk(keys, id_keys, chunk) for chunk in chunks))

    @classmethod
    def _of_chunk(cls, keys: Keys, id_keys: Keys | None, chunk: slice) -> "Digest":
        own = mix(keys[chunk])
        by_id = 0 if id_keys is None else own.dot(mix(id_keys[chunk]) | 1)
        order = own.dot(_position_weights()[: len(own)])
        return cls(len(own), int(own.sum()), int(order), int(by_id))

    def __add__(self, later: "Digest") -> "Digest":
        content, by_id = self.content + later.content, self.by_id + later.by_id
        sums = content, self.order + _shift(self.n_rows) * later.order, by_id
        return Digest(self.n_rows + later.n_rows, *(each % _MODULUS for each in sums))

    def sealed(self) -> "Digest":
        """A form to keep. From the sums themselves and the other rows, a row follows."""
        return Digest(self.n_rows, *map(_one_way, (self.content, self.order, self.by_id)))

    def agrees(self, other: "Digest") -> bool:
        return (self.content, self.order) == (other.content, other.order)

    def is_reordering(self, other: "Digest") -> bool:
        return self.content == other.content and self.order != other.order


def digest_rows(table: Table) -> Digest:
    return Digest.of(row_keys(table))


def mix(keys: Keys) -> Keys:
    """Scramble the keys, so that their sums do not agree where those of the values do."""
    mixed = keys * _MULTIPLIER
    mixed ^= mixed >> 29
    return mixed


def row_keys(table: Table, *, rounded: bool = False) -> Keys:
    """A key for each row of any table. If ``rounded``, numbers count as float32."""
    if _is_one_column_of_numbers(table):
        return cell_keys(table, rounded)
    if isinstance(table, pd.MultiIndex):
        table = table.to_frame(name=range(table.nlevels))
    grid = as_grid(table)
    width = grid.shape[1]
    if is_frame(grid) and width > 1 and _are_all_floats(grid):
        grid = as_array(grid)
    if sparse.issparse(grid) or (
        width > 1 and not is_frame(grid) and grid.dtype.kind == "f"
    ):
        return Rows(grid, "X").map(lambda block: _float_keys(block.values, rounded))
    columns = (cell_keys(as_array(column_at(grid, at)), rounded) for at in range(width))
    keys = next(columns)
    for column, weight in zip(columns, _column_weights(width)[1:], strict=True):
        keys += column * weight
    return keys


def block_keys(
    values: Matrix, scratch: Scratch | None = None, *, hopeful: bool = False
) -> Keys:
    """The keys of finite rows in float64, dense or canonical CSR.

    Dense float32 rows go two values to a word, for speed, and so have keys of their own.
    ``hopeful`` keys are quicker, and the same unless a value is -0.0. So they can confirm
    that rows are the same, and cannot deny it.
    """
    if sparse.issparse(values):
        return _sparse_keys(values, values.data)
    words = _words(values, scratch, hopeful)
    return np.einsum("ij,j->i", words, _column_weights(words.shape[1]))


def digest_order(values: Matrix, scratch: Scratch | None, *, hopeful: bool) -> Digest:
    """A digest of a block with only an ``order``: ``block_keys`` weighted by position.

    As the keys are not mixed first, short rows can be taken many at a time.
    """
    n_rows, powers = values.shape[0], _position_weights()
    if sparse.issparse(values):
        count, sums = 1, block_keys(values) * powers[:1]
    else:
        words = _words(values, scratch, hopeful)
        count = math.gcd(n_rows, ROWS_PER_SWEEP) if words.shape[1] < 128 else 1
        weights = np.outer(powers[:count], _column_weights(words.shape[1])).ravel()
        sums = np.einsum("ij,j->i", words.reshape(-1, len(weights)), weights)
    return Digest(n_rows, order=int(sums.dot(powers[:n_rows:count])))


def _words(values: NDArray, scratch: Scratch | None, hopeful: bool) -> Keys:
    """What ``_bits`` gives, for dense rows."""
    scratch, (n_rows, width) = scratch or Scratch(), values.shape
    words = scratch.array("work", (n_rows, -(-width * values.itemsize // 8)), "<u8")
    floats = words.view(values.dtype.newbyteorder(">"))
    floats[:, width:] = 0
    floats[:, :width] = values
    if not hopeful and _has_negative_zero(values):
        np.add(values, 0.0, out=floats[:, :width])
    return words


def _sparse_keys(pattern: Matrix, data: NDArray) -> Keys:
    stored = _bits(data), pattern.indices, pattern.indptr
    return sparse.csr_array(stored, pattern.shape) @ _column_weights(pattern.shape[1])


def _has_negative_zero(values: NDArray) -> bool:
    """Its bits are those of the least integer."""
    least = values.view(f"i{values.itemsize}").min(initial=0)
    return int(least) == -(1 << 8 * values.itemsize - 1)


def key_source(table: Table, *, rounded: bool = False) -> KeySource:
    """``row_keys``, which for one column of numbers are worked out only as needed."""
    if not _is_one_column_of_numbers(table) and getattr(table, "nlevels", 1) == 1:
        table = as_grid(table)
        if type(table) is np.ndarray and table.shape[1] == 1 and table.dtype != object:
            table = table[:, 0]
    if _is_one_column_of_numbers(table):
        return lambda rows: cell_keys(table[rows], rounded)
    return row_keys(table, rounded=rounded).__getitem__


def join_keys(columns: Iterable[Keys]) -> Keys:
    """One well mixed key for each row, from the keys of its columns."""
    return mix(reduce(lambda joined, keys: joined * _MULTIPLIER + keys, columns))


def cell_keys(cells: NDArray, rounded: bool) -> Keys:
    """A key for each cell of one column."""
    if cells.ndim > 1:
        return row_keys(cells, rounded=rounded)
    cells = with_own_type(cells)
    if cells.dtype.kind in "mM":
        micro = cells.astype(f"{cells.dtype.kind}8[us]")
        return mix(micro.view("u8")) + (cells - micro).astype("m8[ns]").view("u8")
    if cells.dtype.kind == "b":
        return np.multiply(cells, _KEY_OF_ONE, dtype=np.uint64)
    if cells.dtype.kind not in "iuf":
        return _text_keys(cells.astype(object, copy=False))
    keys = _bits(_canonical(cells, rounded))
    if cells.dtype.kind in "iu" and not rounded and np.abs(cells).max(initial=0) > 2**53:
        # Long ids differ in digits that float64 cannot hold.
        with np.errstate(invalid="ignore"):
            lost = cells - cells.astype(np.float64).astype(cells.dtype)
        keys += mix(lost.astype(np.uint64))
    return keys


def _is_one_column_of_numbers(table: Table) -> bool:
    return type(table) is np.ndarray and table.ndim == 1 and table.dtype.kind in "biuf"


def _are_all_floats(frame: Table) -> bool:
    if is_pandas(frame):
        return all(
            isinstance(each, np.dtype) and each.kind == "f" for each in {*frame.dtypes}
        )
    return all(each.is_float() for each in wrap(frame).schema.values())


def _canonical(numbers: NDArray, rounded: bool) -> NDArray:
    if rounded:
        with np.errstate(over="ignore"):
            numbers = numbers.astype(np.float64, copy=False).astype(np.float32)
    if numbers.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(numbers)):
        return np.where(missing, np.nan, numbers)
    return numbers


def _float_keys(values: Matrix, rounded: bool) -> Keys:
    if sparse.issparse(values):
        return _sparse_keys(values, _canonical(values.data, rounded))
    return block_keys(_canonical(values, rounded).astype(np.float64, copy=False))


def _bits(numbers: NDArray) -> Keys:
    """The bits of float64 values, sign and exponent lowest, with -0.0 as 0.0.

    Round numbers differ only in those, which a product would push out of the top.
    """
    return (numbers + 0.0).astype(">f8").view("<u8")


def with_own_type(cells: NDArray) -> NDArray:
    """Objects as numbers or as times, if they all are, as another container has them."""
    kind = infer_dtype(cells) if cells.dtype == object else None
    with suppress(ValueError, TypeError, OverflowError):
        if kind == "integer" and not pd.isna(cells).any():
            return cells.astype(np.uint64 if cells.max() >= 2**63 else np.int64)
        if kind in NUMBER_KINDS:
            return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)
        if kind in ("datetime", "datetime64", "date"):
            return pd.to_datetime(cells, utc=True).tz_localize(None).to_numpy()
        if kind == "timedelta":
            return pd.to_timedelta(cells).to_numpy()
    return cells


def _text_keys(cells: NDArray) -> Keys:
    if infer_dtype(cells, skipna=False) == "string":
        with suppress(UnicodeEncodeError):  # pandas refuses lone surrogates.
            return pd.util.hash_array(cells, categorize=False)
    texts = (str(each.tolist() if isinstance(each, np.ndarray) else each) for each in cells)
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    keys = pd.util.hash_array(np.array(encoded, dtype=object), categorize=False)
    keys[pd.isna(cells)] = _bits(np.array([np.nan]))
    return keys


def _one_way(number: int) -> int:
    return number and int.from_bytes(hashlib.sha256(number.to_bytes(8)).digest())


@lru_cache(maxsize=1024)
def _shift(n_rows: int) -> int:
    """What moves a digest's ``order`` on by so many rows."""
    return pow(_MULTIPLIER, n_rows, _MODULUS)


@cache
def _position_weights() -> Keys:
    return np.full(_CHUNK, _MULTIPLIER, dtype=np.uint64).cumprod(dtype=np.uint64)


@lru_cache(maxsize=8)
def _column_weights(n_columns: int) -> Keys:
    """They are odd, so that no bit is lost. The first is 1."""
    return pd.util.hash_array(np.arange(n_columns), categorize=False) | np.uint64(1)
