"""The few directions of wide, dense rows in which a linear model learns the domain.

Deleting rows moves the parameters by the inverse Hessian times a sum of those rows. With
a Gram matrix G of the rows in place of the Hessian, the moves that change the forget
rows' outputs most are the leading eigenvectors of ``G^-1 F'F``, where F has those rows.
"""

import numpy as np
from scipy import linalg

from .._data.threads import threaded_blas
from .._typing import Floats
from ._targets import Targets

# A group's pulls must cancel in many directions. A class's recall rests on a few.
_MIN_DIRECTIONS, _GROUP_PARAMETERS = 32, 128
_N_ITERATIONS = 2
# A typical row's curvature under the logistic loss, which sets the ridge beside G.
_CURVATURE = 0.05
# Beyond this width, G would cost more than the ranking, so principal axes come first.
_MAX_GRAM_SIDE = 2048


def telling_subspace(
    values: Floats,
    n_forget: int,
    targets: Targets,
    penalty: float,
    rng: np.random.Generator,
) -> Floats:
    """The centred rows in an orthonormal basis, which leaves the penalty as it is."""
    # A group's reference rests on the retain rows, and is free wherever those are flat.
    base = slice(0 if targets.is_class else n_forget, None)
    means = values[base].mean(axis=0)
    # Single precision is ample for directions, and halves the time.
    rows = np.empty(values.shape, np.float32)
    np.subtract(values, means, out=rows, casting="same_kind")
    unit = float(max(rows.max(), -rows.min())) or 1.0
    rows /= unit
    with threaded_blas():
        if len(means) > _MAX_GRAM_SIDE:
            sketch = rng.standard_normal((_MAX_GRAM_SIDE // 2, len(rows)), np.float32)
            rows = rows @ np.linalg.qr((sketch @ rows).T)[0]
        gram, forget = (rows[base].T @ rows[base]).astype(np.float64), rows[:n_forget]
        curvature = _CURVATURE if targets.loss.concordance else 1
        # The small factor keeps G positive in spite of its rounding.
        gram[np.diag_indices_from(gram)] *= 1 + 1e-4
        gram[np.diag_indices_from(gram)] += penalty / (curvature * unit**2)
        factor = linalg.cho_factor(gram, overwrite_a=True)

        def moves(some: Floats, pulls: Floats) -> Floats:
            return linalg.cho_solve(factor, some.T @ pulls.astype(np.float32))

        count = 0 if targets.is_class else _GROUP_PARAMETERS // targets.values.shape[1]
        pulls = rng.standard_normal((n_forget, max(count, _MIN_DIRECTIONS)))
        for _ in range(_N_ITERATIONS):
            pulls = np.linalg.qr(forget @ moves(forget, pulls).astype(np.float32))[0]
        # Least squares on the targets, and the forget rows' pull on it, give the rest.
        centred = targets.values - targets.values[base].mean(axis=0)
        fit = moves(rows[base], centred[base])
        directions = [
            fit,
            moves(forget, centred[:n_forget] - forget @ fit.astype(np.float32)),
        ]
        directions.append(moves(forget, np.ones((n_forget, 1))))
        basis = np.linalg.qr(np.hstack([*directions, moves(forget, pulls)]))[0]
        return unit * (rows @ basis.astype(np.float32)).astype(np.float64)
