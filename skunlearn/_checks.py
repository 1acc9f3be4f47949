"""Checks of users' settings, with errors that name the argument and quote its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._typing import Estimator, Floats


def check_option(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {list(options)}; got {value!r}.")
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_probability(value: Any, name: str) -> float:
    if not is_number(value) or not 0 < value < 1:
        raise ValueError(f"{name} must be a number between 0 and 1; got {value!r}.")
    return float(value)


def count_budget(n_r: Any, n_forget: int) -> int:
    """The number of rows that a count or a share stands for; shares round down."""
    if not is_number(n_r):
        raise ValueError(
            "n_r must be an int (a count of rows), a float (a share of the forget "
            f"rows) or a Target; got {n_r!r} of type {type(n_r).__name__}."
        )
    if isinstance(n_r, Integral):
        if not 0 <= int(n_r) <= n_forget:
            raise ValueError(
                f"n_r={n_r} is out of range: a count must be between 0 and the "
                f"{n_forget} forget rows."
            )
        return int(n_r)
    if not 0 <= n_r <= 1:
        raise ValueError(
            f"n_r={n_r} is out of range: a float is a share of the forget rows, "
            "between 0.0 and 1.0. Pass an int for a count."
        )
    # 0.29 * 100 is 28.999...; the allowance is relative to the share's own precision.
    precision = np.finfo(n_r.dtype if isinstance(n_r, np.floating) else float).eps
    exact = float(n_r) * n_forget
    nearest = round(exact)
    return nearest if nearest - exact <= 2 * precision * exact else math.floor(exact)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if not (is_number(value) and isinstance(value, Integral) and int(value) >= least):
        raise ValueError(f"{name} must be an int of at least {least}; got {value!r}.")
    return int(value)


def check_positive(value: Any, name: str) -> float:
    if not is_number(value) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number; got {value!r}.")
    return float(value)


def check_range(
    values: Any, name: str, low: float = -math.inf, high: float = math.inf
) -> Floats:
    """``values`` as an array of finite numbers between ``low`` and ``high``."""
    array = np.asarray(values)
    if array.dtype.kind in "iuf" and np.all(
        np.isfinite(array) & (array >= low) & (array <= high)
    ):
        return array.astype(np.float64)
    bounds = f" in [{low:g}, {high:g}]" if math.isfinite(low) else ""
    raise ValueError(f"{name} must be finite numbers{bounds}; got {values!r:.80}.")


def check_estimator(estimator: Estimator, name: str, method: str) -> None:
    usable = hasattr(estimator, "fit") and hasattr(estimator, method)
    if estimator is not None and (not usable or isinstance(estimator, type)):
        raise ValueError(
            f"{name} must be None or an estimator instance with fit and {method}; got "
            f"{estimator!r}."
        )


def check_seed(state: Any) -> int:
    """The seed that a ``random_state`` gives. None draws one."""
    if state is None or isinstance(state, np.random.RandomState):
        return int(check_random_state(state).randint(2**31 - 1))
    if is_number(state) and isinstance(state, int | np.integer) and 0 <= state < 2**32:
        return int(state)
    raise ValueError(
        f"random_state must be None, an int in [0, 2**32) or a RandomState; got {state!r}."
    )
