"""An independent refit, accurate to far below float64's rounding of the gradient.

Starting from scikit-learn's own tight solution, Newton steps on a gradient in extended
precision polish it. It shares no code with the package.
"""

import warnings

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

BALANCED_COUNTS_WEIGHTS = not sklearn.__version__.startswith("1.6")


def logistic(C, **settings):
    """A LogisticRegression, whose C became alpha = 1 / C in scikit-learn 1.10."""
    renamed = "alpha" in LogisticRegression().get_params()
    return LogisticRegression(**{"alpha": 1 / C} if renamed else {"C": C}, **settings)


def flat(model):
    """A row for each output: its coefficients, then its intercept."""
    coef = np.atleast_2d(model.coef_)
    return np.column_stack([coef, np.broadcast_to(model.intercept_, len(coef))])


def tight_refit(model, X, y, sample_weight=None):
    solver = "cholesky" if isinstance(model, Ridge) else "newton-cholesky"
    refit = clone(model).set_params(solver=solver, tol=1e-13, max_iter=200)
    X = X.toarray() if sparse.issparse(X) else X
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return refit.fit(np.asarray(X, dtype=float), y, sample_weight=sample_weight)


def class_weights(model, y, weights):
    if model.class_weight != "balanced":
        return np.array([(model.class_weight or {}).get(label, 1) for label in y.tolist()])
    counted = weights if BALANCED_COUNTS_WEIGHTS else np.ones(len(y))
    totals = {label: counted[y == label].sum() for label in set(y)}
    return np.array([counted.sum() / (len(totals) * totals[label]) for label in y])


def exact_refit(model, X, y, sample_weight=None, *, sklearn_converges=True):
    """The minimiser's parameters, laid out as by ``flat``."""
    refit = tight_refit(model, X, y, sample_weight)
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    rows = np.column_stack([X, np.full(len(X), float(model.fit_intercept))])
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    theta, y = flat(refit).astype(np.longdouble), np.asarray(y)
    if isinstance(model, LogisticRegression):
        weights = weights * class_weights(model, y, weights)
        penalty = model.alpha if model.C == "deprecated" else 1 / model.C
        targets = (y[:, None] == refit.classes_)[:, -len(theta) :]
    else:
        penalty = np.reshape(model.alpha, (-1, 1)) * (
            1 if isinstance(model, Ridge) else weights.sum()
        )
        targets = y.reshape(len(y), -1)
    penalties = penalty * np.ones(theta.shape)
    penalties[:, -1] = 0 if model.fit_intercept else 1
    multinomial = isinstance(model, LogisticRegression) and len(theta) > 1
    for _ in range(4 if sklearn_converges else 16):
        z = rows.astype(np.longdouble) @ theta.T
        if isinstance(model, Ridge):
            means, slopes = z, np.ones_like(z)
        elif isinstance(model, PoissonRegressor):
            means = slopes = np.exp(z)
        elif multinomial:
            means = slopes = np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)
        else:
            means = 1 / (1 + np.exp(-z))
            slopes = means * (1 - means)
        gradient = ((means - targets) * weights[:, None]).T @ rows + penalties * theta
        inner = slopes[:, :, None] * (np.eye(len(theta)) - multinomial * slopes[:, None, :])
        hessian = np.block(
            [
                [(rows.T * (weights * cell.astype(float))) @ rows for cell in row]
                for row in inner.transpose(1, 2, 0)
            ]
        )
        hessian += np.diag(penalties.ravel())
        if multinomial:
            intercepts = np.arange(theta.size) % theta.shape[1] == theta.shape[1] - 1
            hessian += np.outer(intercepts, intercepts)
        theta -= np.linalg.solve(hessian, gradient.astype(float).ravel()).reshape(
            theta.shape
        )
        theta -= theta.mean(axis=0) * multinomial
    if sklearn_converges:
        # The objective above is scikit-learn's, or this fails.
        np.testing.assert_allclose(theta.astype(float), flat(refit), rtol=1e-4, atol=1e-5)
    return theta
