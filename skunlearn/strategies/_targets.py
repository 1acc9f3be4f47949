"""The labels as the targets of a linear model."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from .._checks import check_range
from .._data.flagged import is_whole_classes
from .._data.matrices import as_array
from .._data.samples import Samples
from .._glm._losses import SQUARED, Loss, encode_classes
from .._typing import Estimator, Floats

MAX_CLASSES = 30


class Targets(NamedTuple):
    loss: Loss
    #: For the forget rows and then the retain rows, with a column for each output.
    values: Floats
    #: Whether the domain is made of whole classes.
    is_class: bool


def read_targets(samples: Samples, task: str, estimator: Estimator) -> Targets:
    """Without labels, or with only one, the task is to tell forget from retain."""
    is_forget = np.repeat([1, 0], [samples.n_forget, samples.n_retain])
    y = is_forget if samples.y is None else as_array(samples.y)
    if pd.isna(y).any():
        raise ValueError("strategy='influence' needs a label for every row, none missing.")
    codes, classes = pd.factorize(y.ravel(), sort=True)
    if samples.y is None or len(classes) == 1:
        return Targets(*encode_classes(is_forget, 2), True)
    if task == "auto" and estimator is not None:
        task = "classification" if is_classifier(estimator) else "regression"
    elif task == "auto":
        numbers = y.dtype.kind in "iuf" and (
            len(classes) > MAX_CLASSES or np.any(classes % 1)
        )
        task = samples.task or ("regression" if numbers else "classification")
    if task == "regression":
        y = check_range(y.astype(np.float64), "y").reshape(len(y), -1)
        y = y - y.mean(axis=0)
        return Targets(SQUARED, y / (y.std() or 1), False)
    if y.size > len(y):
        # Each label of each output gets a column, which least squares fits on its own.
        frame = pd.DataFrame(codes.reshape(len(y), -1)).astype("category")
        return Targets(SQUARED, pd.get_dummies(frame).to_numpy(np.float64), False)
    is_class = is_whole_classes(codes, is_forget > 0)
    # Beyond the limit, the classes that are rarest among the forget rows act as one.
    by_weight = np.lexsort([-np.bincount(codes), -np.bincount(codes, is_forget)])
    codes = np.minimum(np.argsort(by_weight)[codes], MAX_CLASSES - 1)
    return Targets(*encode_classes(codes, min(len(classes), MAX_CLASSES)), is_class)
