"""Comparing an unlearned model with a refit."""

import numpy as np
from sklearn.base import is_classifier
from sklearn.linear_model import PoissonRegressor

from .._data.aligned import check_per_row
from .._data.tables import as_table
from .._meta import unwrap
from .._typing import Estimator, Floats, Table


def generalization_error_divergence(
    estimator: Estimator, refit: Estimator, X: Table, y: Table
) -> float:
    """The mean absolute difference between two models' losses on new rows (Zou et al.).

    The loss is the log-loss for classifiers, the Poisson negative log-likelihood for a
    PoissonRegressor, and the squared error for other regressors.

    Parameters
    ----------
    estimator, refit : fitted estimators
        The unlearned model, and one trained from scratch on the remaining rows.
    X, y : array-like, sparse matrix or frame
        Rows that neither was trained on.

    Returns
    -------
    divergence : float
    """
    labels = np.asarray(check_per_row(y, "y", as_table(X, "X"), "X"))
    counts = any(isinstance(model, PoissonRegressor) for _, model in unwrap(refit))

    def losses(fitted: Estimator) -> Floats:
        if is_classifier(fitted):
            own = labels.reshape(-1, 1) == fitted.classes_
            if not own.any(axis=1).all():
                raise ValueError(
                    f"y has labels outside the classes {fitted.classes_.tolist()}."
                )
            return -np.log(np.maximum(fitted.predict_proba(X)[own], np.finfo(float).tiny))
        predicted = fitted.predict(X).reshape(len(labels), -1)
        targets = labels.reshape(predicted.shape)
        if counts:
            return (predicted - targets * np.log(predicted)).sum(axis=1)
        return ((predicted - targets) ** 2).sum(axis=1)

    return float(np.mean(np.abs(losses(estimator) - losses(refit))))
