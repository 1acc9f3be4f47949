"""Time fit, default certificate included, beside the NumPy recipe that only ranks.

python benchmarks/fit_speed.py
"""

import numpy as np
from _measure import ms, peak_bytes, print_header, print_row, side_by_side

from skunlearn import DistributionalUnlearner

SIZES = [(500_000, 384, np.float32), (2_000_000, 16, np.float64), (1_000, 20, np.float64)]


def compare(n_rows, n_features, dtype):
    rng = np.random.default_rng(0)
    forget = rng.standard_normal((n_rows, n_features), dtype=dtype)
    retain = rng.standard_normal((n_rows, n_features), dtype=dtype)
    forget += 2 / n_features**0.5

    def recipe():
        return np.argsort(-np.linalg.norm(forget - retain.mean(0), axis=1))

    def fit():
        return DistributionalUnlearner(0.5).fit(forget, retain)

    seconds = side_by_side({"recipe": recipe, "fit": fit})
    print_row(
        f"{n_rows:,} x {n_features} {np.dtype(dtype)}",
        ms(seconds["recipe"]),
        ms(seconds["fit"]),
        f"{seconds['recipe'] / seconds['fit']:.2f}x",
        f"{peak_bytes(fit) / (forget.nbytes + retain.nbytes):.1%}",
    )


if __name__ == "__main__":
    print_header("Rows a side", "NumPy recipe", "fit", "Speed-up", "Extra memory")
    for size in SIZES:
        compare(*size)
