"""What it means to forget enough."""

from typing import Any

import numpy as np


def forget_goal(original: Any, ratio: float) -> Any:
    """``ratio`` of a score; for a negated loss, that loss divided by ``ratio``."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(
            np.greater_equal(original, 0), original * ratio, np.divide(original, ratio)
        )[()]
