"""Time fit and select, certificates included, beside a tuned NumPy recipe that only ranks.

python benchmarks/select_speed.py

30% of the rows are flagged. One read is a product of the table with a vector.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from _measure import ms, print_header, print_row, side_by_side

from skunlearn import DistributionalUnlearner

SIZES = [
    (1_000_000, 384, np.float32),
    (300_000, 1024, np.float32),
    (4_000_000, 16, np.float64),
    (20_000, 768, np.float32),
    (600_000, 100, np.float64),
]


def recipe(forget, retain):
    centre = np.ones(len(retain), retain.dtype) @ retain / len(retain)
    scores = np.einsum("ij,ij->i", forget, forget) - 2 * (forget @ centre)
    return np.argpartition(-scores, len(scores) // 2)[: len(scores) // 2]


def calls_for(n_rows, n_features, dtype):
    rng = np.random.default_rng(0)
    X, mask = rng.standard_normal((n_rows, n_features), dtype), rng.random(n_rows) < 0.3
    X[mask] += 2 / n_features**0.5
    pair, unlearner = (X[mask], X[~mask]), DistributionalUnlearner()
    select, by_columns = partial(unlearner.select, forget_mask=mask), np.asfortranarray(X)
    return {
        "One read": partial(X.dot, np.ones(n_features, dtype)),
        "Tuned recipe": partial(recipe, *pair),
        "fit": partial(unlearner.fit, *pair),
        "select, array": partial(select, X),
        "pandas": partial(select, pd.DataFrame(by_columns)),
        "polars": partial(select, pl.DataFrame(by_columns, orient="row")),
        "array, with ids": partial(select, X, ids=rng.permutation(n_rows)),
    }


def time_groups(n_rows, n_features, dtype):
    """The groups follow one law, or each forget group lies in a direction of its own."""
    rng = np.random.default_rng(0)
    X, mask = rng.standard_normal((n_rows, n_features), dtype), rng.random(n_rows) < 0.3
    groups, apart = rng.integers(100, size=n_rows), X.copy()
    shifts = rng.standard_normal((100, n_features), dtype)
    apart[mask] += (2 * shifts / np.linalg.norm(shifts, axis=1, keepdims=True))[
        groups[mask]
    ]
    X[mask] += 2 / n_features**0.5
    select = partial(DistributionalUnlearner().select, forget_mask=mask)
    calls = {
        "one": partial(select, X, groups=0 * groups),
        "alike": partial(select, X, groups=groups),
        "apart": partial(select, apart, groups=groups),
    }
    one, *hundreds = side_by_side(calls, 5, partial(time.sleep, 0.15)).values()
    cells = (f"{ms(each)}, {each / one:.1f}x" for each in hundreds)
    print_row(describe(n_rows, n_features, dtype), ms(one), *cells)


def describe(n_rows, n_features, dtype):
    return f"{n_rows:,} x {n_features:,} {np.dtype(dtype)}"


if __name__ == "__main__":
    for size in SIZES:
        calls = calls_for(*size)
        if size is SIZES[0]:
            print_header("Rows", *calls)
        seconds = side_by_side(calls, 7, partial(time.sleep, 0.15))
        print_row(describe(*size), *map(ms, seconds.values()))
    print_header(
        "Rows", "One group a side", "100 of one law", "100 in different directions"
    )
    for size in SIZES:
        time_groups(*size)
