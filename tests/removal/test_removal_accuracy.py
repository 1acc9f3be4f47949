"""Before its noise, a release lies within the certified bound of an independent refit."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from exact_refit import exact_refit, flat, logistic, tight_refit
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline

from skunlearn import CertifiedUnlearner
from skunlearn._data.rows import Rows
from skunlearn._glm._design import Design
from skunlearn._glm._losses import POISSON, SQUARED
from skunlearn._glm._objective import Objective
from skunlearn._glm._quasi_newton import Iterate
from skunlearn.removal import _error_bound, _release
from skunlearn.removal._noise import draw_noise

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = {
    "binary": LogisticRegression(),
    "weak penalty": logistic(C=100),
    "balanced": logistic(C=0.1, class_weight="balanced"),
    "multinomial": LogisticRegression(),
    "multinomial balanced": LogisticRegression(class_weight="balanced"),
    "multinomial weighted": LogisticRegression(class_weight={0: 3.0, 1: 1.0, 2: 0.5}),
    "ridge": Ridge(),
    "ridge targets": Ridge(alpha=np.array([0.1, 10])),
    "poisson": PoissonRegressor(alpha=0.05),
}


@pytest.fixture
def noiseless(monkeypatch):
    monkeypatch.setattr(_release, "draw_noise", lambda kind, size, *_: np.zeros(size))


def make_data(name, rng, n, d):
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)
    scores = X @ rng.normal(size=(d, 3)) / np.sqrt(d)
    if name == "poisson":
        return X, rng.poisson(np.exp(1 + scores[:, 0]))
    noisy = 2 * scores + rng.gumbel(size=(n, 3))
    if name.startswith("ridge"):
        return X, 100 + 30 * (noisy[:, :2] if "targets" in name else noisy[:, 0])
    return X, noisy[:, : 3 if "multinomial" in name else 2].argmax(axis=1)


def distance_to_refit(remover, X, y, keep, weights=None):
    kept = None if weights is None else weights[keep]
    return float(
        np.linalg.norm(
            flat(remover.estimator_)
            - exact_refit(remover.estimator, X[keep], y[keep], kept)
        )
    )


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("shape", "container", "weighted"),
    [
        ((200, 6), np.asarray, False),
        ((200, 6), sparse.csr_array, True),
        ((40, 70), np.asarray, True),
        ((40, 70), sparse.csr_matrix, False),
    ],
)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_and_option(rng, name, shape, container, weighted, intercept):
    X, y = make_data(name, rng, *shape)
    weights = rng.uniform(0.2, 3, len(y)) * (np.arange(len(y)) != 5) if weighted else None
    model = clone(MODELS[name]).set_params(fit_intercept=intercept)
    for n_removed, radius in [(1, "auto"), (len(y) // 2, "auto"), (len(y) // 10, 0.05)]:
        keep = rng.permutation(len(y)) >= n_removed
        remover = CertifiedUnlearner(model, radius=radius).fit(container(X), y, weights)
        c = remover.unlearn(container(X), y, remove=~keep, sample_weight=weights).certify_
        assert distance_to_refit(remover, X, y, keep, weights) <= c.error_bound <= c.radius
        assert c.certified


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("narrowed", [True, False], ids=["used columns", "no factor"])
@pytest.mark.parametrize("name", ["binary", "multinomial", "ridge", "poisson"])
def test_wide_sparse_rows(rng, monkeypatch, name, narrowed):
    if not narrowed:
        monkeypatch.setattr(Design, "without_empty_columns", lambda d: (d, slice(None)))
    X, y = make_data(name, rng, 60, 20)
    wide = sparse.hstack(
        [sparse.csr_array(X), sparse.csr_array((60, 50_000))], format="csr"
    )
    keep = np.arange(60) >= 15
    remover = CertifiedUnlearner(clone(MODELS[name]).set_params(fit_intercept=True)).fit(
        wide, y
    )
    found = flat(remover.unlearn(wide, y, remove=~keep).estimator_)[:, [*range(20), -1]]
    error = np.linalg.norm(found - exact_refit(remover.estimator, X[keep], y[keep]))
    assert error <= remover.certify_.error_bound <= remover.certify_.radius


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("bare", [True, False])
def test_a_token_of_removed_rows_gets_the_noise_of_an_unseen_one(messages, bare, noise):
    (texts, y), hashing = messages, HashingVectorizer(n_features=2**14)
    X = hashing.transform(texts)
    model = LogisticRegression() if bare else make_pipeline(hashing, LogisticRegression())
    rows = X if bare else np.array(texts)
    remover = CertifiedUnlearner(model, noise=noise, epsilon=1, random_state=0).fit(rows, y)
    for start in (0, 40):
        remover.unlearn(rows[start:], y[start:], remove=np.arange(start, 300) < start + 40)
    fresh = CertifiedUnlearner(model, noise=noise, epsilon=1).fit(rows[79:], y[79:])
    c = remover.certify_
    fresh.unlearn(rows[79:], y[79:], remove=np.arange(221) == 0)
    assert c.radius == fresh.certify_.radius
    found = flat(remover.estimator_ if bare else remover.estimator_[-1])[0]
    found -= draw_noise(noise, len(found), c.radius, [0, 2])
    used, exact = np.r_[np.unique(X[80:].indices), -1], np.zeros(len(found))
    exact[used] = exact_refit(LogisticRegression(), X[80:, used[:-1]], y[80:])[0]
    assert np.linalg.norm(found - exact) <= c.error_bound <= c.radius


@pytest.mark.usefixtures("noiseless", "two_threads")
@pytest.mark.parametrize("radius", ["auto", 2e-12], ids=["quick bound", "careful bound"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_many_blocks_on_threads(rng, monkeypatch, container, radius):
    monkeypatch.setattr("skunlearn._data.rows.BLOCK_BYTES", 1000)
    (X, y), keep = make_data("multinomial", rng, 600, 5), np.arange(600) >= 200
    if radius != "auto":
        unusable = _error_bound.ErrorBound(1, 1, 0, 0, 0)
        monkeypatch.setattr("skunlearn.removal._newton.quick_bound", lambda *_: unusable)
    remover = CertifiedUnlearner(LogisticRegression(), radius=radius).fit(container(X), y)
    c = remover.unlearn(container(X), y, remove=~keep).certify_
    assert distance_to_refit(remover, X, y, keep) <= c.error_bound <= c.radius


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("n_empty", [0, 2])
@pytest.mark.parametrize("name", ["binary", "balanced", "ridge", "poisson"])
def test_a_single_parameter(rng, name, n_empty):
    model, keep = clone(MODELS[name]).set_params(fit_intercept=False), np.arange(200) >= 60
    for _ in range(15):
        X, y = make_data(name, rng, 200, 1)
        X = np.c_[X, np.zeros((200, n_empty))]
        remover = CertifiedUnlearner(model).fit(X, y).unlearn(X, y, remove=~keep)
        assert distance_to_refit(remover, X, y, keep) <= remover.certify_.error_bound


def census(rng, n=4000):
    """Columns like adult's: one near 200,000, one rarely non-zero, and one-hot ones."""
    gain = (rng.random(n) < 0.08) * rng.exponential(1e4, n)
    X = np.column_stack(
        [
            rng.integers(17, 90, n),
            rng.gamma(3, 6e4, n),
            gain,
            np.eye(8)[rng.integers(8, size=n)],
        ]
    )
    return X, rng.logistic(size=n) < 0.03 * X[:, 0] + 3e-4 * gain + X[:, 3] - 3


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "name", ["census", "census ridge", "census poisson", "cancer", "wine"]
)
def test_unscaled_columns(rng, name, container, noise):
    loaders = {"cancer": load_breast_cancer, "wine": load_wine}
    X, y = loaders[name](return_X_y=True) if name in loaders else census(rng)
    model = (
        Ridge()
        if "ridge" in name
        else PoissonRegressor(alpha=0.01)
        if "poisson" in name
        else LogisticRegression()
    )
    keep = rng.random(len(y)) < 0.7
    # The default solvers stop far from the optimum here, as deployed models do.
    with np.errstate(all="ignore"):
        epsilon = "auto" if noise == "gaussian" else 1
        remover = CertifiedUnlearner(model, noise=noise, epsilon=epsilon)
        remover.fit(container(X), 1 * y)
    c = remover.unlearn(container(X), 1 * y, remove=~keep).certify_
    assert distance_to_refit(remover, X, 1 * y, keep) <= c.error_bound <= c.radius


@pytest.mark.skipif("SKUNLEARN_DATA" not in os.environ, reason="needs the adult data")
@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("removed", ["one row", "the women", "half"])
def test_adult_unscaled(rng, removed):
    adult = pd.read_csv(Path(os.environ["SKUNLEARN_DATA"]) / "adult.csv.gz")
    y = (adult.pop("income") == ">50K").to_numpy()
    X = pd.get_dummies(adult.drop(columns="split")).to_numpy(dtype=float)
    keep = {
        "one row": np.arange(len(y)) > 0,
        "the women": (adult["sex"] != "Female").to_numpy(),
        "half": rng.random(len(y)) < 0.5,
    }[removed]
    remover = CertifiedUnlearner(LogisticRegression()).fit(X, y)
    c = remover.unlearn(X, y, remove=~keep).certify_
    exact = exact_refit(remover.estimator, X[keep], y[keep], sklearn_converges=False)
    error = np.linalg.norm(flat(remover.estimator_) - exact)
    assert error <= c.error_bound <= c.radius


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("name", ["weak penalty", "balanced", "ridge", "poisson"])
def test_one_removal_after_another(rng, name):
    X, y = make_data(name, rng, 120, 50)
    remover = CertifiedUnlearner(clone(MODELS[name])).fit(X, y)
    for n_removed in [3, 10, 1, 30, 7, 6, 6]:
        keep = rng.permutation(len(y)) >= n_removed
        c = remover.unlearn(X, y, remove=~keep).certify_
        assert distance_to_refit(remover, X, y, keep) <= c.error_bound <= c.radius
        X, y = X[keep], y[keep]


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("n_steps", [0, 1, 2, 3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ["binary", "multinomial", "ridge", "poisson"])
def test_the_bound_holds_after_each_exact_newton_step(rng, name, intercept, n_steps):
    X, y = make_data(name, rng, 300, 4)
    keep, model = (
        np.arange(300) >= 5,
        clone(MODELS[name]).set_params(fit_intercept=intercept),
    )
    remover = (
        CertifiedUnlearner(model, n_steps=n_steps).fit(X, y).unlearn(X, y, remove=~keep)
    )
    c, error = remover.certify_, distance_to_refit(remover, X, y, keep)
    assert c.n_steps == n_steps
    assert error <= c.error_bound
    assert c.certified == (c.error_bound <= c.radius)
    # Newton's method doubles the digits, and solves a ridge in one step.
    assert error < (1e-9 if n_steps and name == "ridge" else [9, 1e-2, 1e-5, 1e-9][n_steps])
    assert c.certified or n_steps < 3


@pytest.mark.usefixtures("noiseless")
def test_a_bound_that_forgets_the_free_intercept_fails(rng, monkeypatch):
    X, y = make_data("binary", rng, 200, 2)
    X, keep = X + 30, np.arange(200) >= 60

    def count_false():
        removers = [
            CertifiedUnlearner(logistic(C=1e-5), radius=r).fit(X, y)
            for r in (0.1, 0.03, 0.01)
        ]
        return sum(
            distance_to_refit(each.unlearn(X, y, remove=~keep), X, y, keep)
            > each.certify_.error_bound
            for each in removers
        )

    assert count_false() == 0
    monkeypatch.setattr(
        _error_bound, "_least_curvature", lambda objective, _: objective.penalty
    )
    assert count_false() == 3


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("name", MODELS)
def test_default_noise_leaves_the_predictions_of_the_refit(rng, name, noise):
    X, y = make_data(name, rng, 300, 8)
    keep, model = rng.random(300) < 0.8, clone(MODELS[name]).set_params(fit_intercept=True)
    remover = CertifiedUnlearner(model, noise=noise, random_state=0).fit(X, y)
    remover.unlearn(X, y, remove=~keep)
    refit = tight_refit(model, X[keep], y[keep])
    method = "predict_proba" if hasattr(refit, "predict_proba") else "predict"
    found, expected = (getattr(each, method)(X) for each in (remover, refit))
    np.testing.assert_allclose(
        found, expected, rtol=1e-4, atol=1e-4 * expected.std(), strict=True
    )


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize(("n_classes", "gone"), [(3, 0), (3, 2), (4, 1)])
def test_removing_a_whole_class(rng, n_classes, gone):
    codes = np.arange(240) % n_classes
    X, y = rng.normal(size=(240, 4)) + np.eye(4)[codes], np.array(list("abcd"))[codes]
    remover = (
        CertifiedUnlearner(LogisticRegression())
        .fit(X, y)
        .unlearn(X, y, remove=codes == gone)
    )
    assert remover.classes_.tolist() == sorted(set(y[codes != gone]))
    assert distance_to_refit(remover, X, y, codes != gone) <= remover.certify_.error_bound
    refit = tight_refit(LogisticRegression(), X[codes != gone], y[codes != gone])
    np.testing.assert_allclose(remover.predict_proba(X), refit.predict_proba(X), atol=1e-5)


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("C", [1e2, 1e6, 1e12])
def test_separable_data_is_certified_truly_or_refitted(rng, C):
    y = np.arange(100) % 2
    X, keep = rng.normal(size=(100, 2)) + 20 * y[:, None], np.arange(100) >= 10
    remover = CertifiedUnlearner(logistic(C=C)).fit(X, y)
    c = remover.unlearn(X, y, remove=~keep).certify_
    if c.method == "refit":
        refit = logistic(C=C).fit(X[keep], y[keep])
        outcome = np.array_equal(flat(remover.estimator_), flat(refit)) and C > 100
    else:
        # The gradient, in extended precision, changes sign within the bound of the result.
        rows, theta = (
            np.c_[X, np.ones(100)][keep].astype(np.longdouble),
            flat(remover.estimator_)[0],
        )
        signs = 2 * y[keep] - 1

        def outward_slope(step):
            at = theta + step
            return (
                at * [1 / C, 1 / C, 0] - (signs / (1 + np.exp(signs * (rows @ at)))) @ rows
            ) @ step

        steps = rng.normal(size=(200, 3))
        outcome = all(
            outward_slope(c.error_bound * s / np.linalg.norm(s)) > 0 for s in steps
        )
    assert outcome


@pytest.mark.usefixtures("noiseless")
@pytest.mark.parametrize("name", ["binary", "multinomial", "ridge targets", "poisson"])
def test_many_rows_at_loose_and_tight_radii(rng, name):
    X, y = make_data(name, rng, 6000, 3)
    keep = rng.random(6000) < 0.95
    for radius in (1e-2, 1e-4, "auto"):
        remover = CertifiedUnlearner(MODELS[name], radius=radius).fit(X, y)
        c = remover.unlearn(X, y, remove=~keep).certify_
        assert distance_to_refit(remover, X, y, keep) <= c.error_bound <= c.radius


def bounds_at(objective, parameter):
    """The quick and the careful bound for one parameter, with the exact Hessian."""
    at, careful = np.array([[parameter]]), _error_bound.CarefulObjective.of(objective)
    iterate = Iterate.at(careful, at)
    inverse = _error_bound.safe_inverse(careful, iterate.outputs)
    quick = _error_bound.quick_bound(
        objective, Iterate.at(objective, at), 1 / inverse.norm()
    )
    return quick, _error_bound.careful_bound(careful, iterate, inverse, 1)


def one_parameter(loss, x, y, penalty):
    design = Design(Rows(x[:, np.newaxis], "X"), intercept=False)
    return Objective(design, loss, y[:, np.newaxis], np.ones(len(y)), penalty)


def test_the_bound_needs_its_rounding_term():
    # Beside targets this large, the outputs are lost, and the gradient comes out as 0.
    objective = one_parameter(SQUARED, np.ones(2), np.array([1e17, -1e17]), 1e-9)
    distance = 1.0  # The targets cancel, so the optimum is 0.
    for bound in bounds_at(objective, distance):
        assert replace(bound, rounding_part=0).value < 1e-6 < distance <= bound.value


@pytest.mark.parametrize("distance", [0.1, 0.5, 2])
def test_the_bound_needs_its_curvature_correction(distance):
    # The optimum is 0, and above it the curvature overstates that of the way down.
    objective = one_parameter(POISSON, np.ones(50), np.ones(50), 1e-9)
    for bound in bounds_at(objective, distance):
        assert replace(bound, kappa=0).value < distance <= bound.value < 1.1 * distance
