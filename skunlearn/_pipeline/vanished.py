"""A classifier's output for all the classes, when deletion has emptied some."""

import numpy as np
from numpy.typing import NDArray

from .._typing import Floats, Table

# Below any real decision value, yet finite in sums: ranking metrics refuse infinity.
_LOWEST_DECISION = float(np.finfo(np.float32).min)

_FILL = {
    "predict_proba": 0.0,
    "predict_log_proba": -np.inf,
    "decision_function": _LOWEST_DECISION,
}


def classes_if_any_vanish(y: Table, y_kept: Table) -> NDArray | None:
    """All the classes of a single output, if the kept rows lack some."""
    if np.shape(y)[1:] not in [(), (1,)]:
        return None
    classes = np.unique(y)
    return classes if len(np.unique(y_kept)) < len(classes) else None


def widen(output: Floats, method: str, remaining: NDArray, classes: NDArray) -> Floats:
    """Spread the ``output`` of ``method`` for the ``remaining`` classes over all."""
    decision = method == "decision_function"
    if decision and output.ndim == 1:
        output = np.column_stack([-output, output])
    if output.shape[1] != len(remaining):
        raise ValueError(
            f"{method} gives {output.shape[1]} columns for {len(remaining)} classes, "
            "so the classes that were deleted in full cannot be added to it."
        )
    wide = np.full((len(output), len(classes)), _FILL[method], dtype=output.dtype)
    wide[:, np.searchsorted(classes, remaining)] = output
    return wide[:, 1] - wide[:, 0] if decision and len(classes) == 2 else wide
