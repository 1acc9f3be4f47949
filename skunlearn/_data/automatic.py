"""The default embedding, for a table that is not plain numbers."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .._typing import Floats, Matrix, Positions, Table
from .hashing import with_own_type
from .matrices import as_array, as_grid, as_matrix, column_at
from .tables import is_categorical

# Strings with more words than this on average are texts, and others are categories.
_MAX_CATEGORY_WORDS = 2.5
# Rarer categories share one column, so that a column of names does not swamp the others.
_MAX_CATEGORIES = 200


def as_plain_numbers(table: Table) -> Matrix | None:
    """The table as a matrix of finite numbers, with images flattened, or else None."""
    with suppress(ValueError, TypeError), np.errstate(all="ignore"):
        is_image = getattr(table, "ndim", 0) > 2
        matrix = as_matrix(as_grid(table) if is_image else table, "X")
        values = matrix.data if sparse.issparse(matrix) else matrix
        # A sum needs no copy. Only if it overflows does it not settle the matter.
        if np.isfinite(values.sum()) or np.isfinite(values).all():
            return matrix
    return None


def embed_automatically(table: Table, seen: Positions | slice) -> Matrix:
    """Embed every row, with encoders that are fitted only on the rows ``seen``.

    Numbers and times are imputed and standardised, categories are one-hot encoded, and
    texts go through TF-IDF.
    """
    if isinstance(table, list) and isinstance(table[0], Mapping):
        table = pd.DataFrame(table)
    grid = as_grid(table)
    if sparse.issparse(grid):
        grid = grid.astype(np.float64)
        grid.data[~np.isfinite(grid.data)] = 0
        return grid
    numbers, parts = [], []
    for at in range(grid.shape[1]):
        column = column_at(grid, at)
        cells = with_own_type(as_array(column))
        if cells.dtype.kind in "biufmM" and not is_categorical(column):
            numbers.append(_as_floats(cells))
        else:
            parts.append(_encode_strings(cells, seen))
    if numbers:
        values = np.column_stack(numbers)
        imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
        scaler = make_pipeline(imputer, StandardScaler()).fit(values[seen])
        if not parts:
            return scaler.transform(values)
        parts.append(scaler.transform(values))
    return sparse.hstack(list(map(sparse.csr_array, parts)), "csr")


def _as_floats(cells: NDArray) -> Floats:
    if cells.dtype.kind in "mM":
        return np.where(np.isnat(cells), np.nan, cells.view(np.int64))
    return np.where(np.isfinite(cells), cells, np.nan)


def _encode_strings(cells: NDArray, seen: Positions | slice) -> Matrix:
    strings = np.array([str(each) for each in cells], dtype=object)
    if cells.ndim == 1:
        strings[pd.isna(cells)] = ""
    n_words = [len(each.split()) for each in strings[seen] if each]
    if n_words and np.mean(n_words) > _MAX_CATEGORY_WORDS:
        with suppress(ValueError):  # It finds no words in mere punctuation.
            return TfidfVectorizer().fit(strings[seen]).transform(strings)
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MAX_CATEGORIES
    )
    return encoder.fit(strings[seen, np.newaxis]).transform(strings[:, np.newaxis])
