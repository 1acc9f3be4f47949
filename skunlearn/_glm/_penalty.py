"""The L2 penalty of scikit-learn's linear models."""

from typing import Any

import numpy as np

from .._typing import Estimator, Floats


def penalty_strength(model: Estimator) -> Floats:
    """LogisticRegression's ``C`` gives way to ``alpha = 1 / C`` in scikit-learn 1.10."""
    C: Any = getattr(model, "C", "deprecated")
    return np.asarray(model.alpha if C == "deprecated" else 1 / C, dtype=np.float64)
