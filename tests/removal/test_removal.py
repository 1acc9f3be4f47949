"""CertifiedUnlearner: its noise, its state, its certificate and its refusals."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact_refit import flat, logistic, tight_refit
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import (
    Lasso,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    Ridge,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC

from skunlearn import Certificate, CertifiedUnlearner, DistributionalUnlearner
from skunlearn.metrics import generalization_error_divergence
from skunlearn.removal import _models, _release, newton_steps_needed
from skunlearn.removal._noise import draw_noise
from skunlearn.tradeoff import gaussian

FIRST = np.arange(270) < 20


@pytest.fixture
def data(pair):
    return np.vstack(pair), np.repeat([1, 0], [120, 150])


def test_noise_has_its_stated_law():
    normal = draw_noise("gaussian", 20_000, 3.0, [0])
    assert stats.kstest(normal, stats.norm(0, 3).cdf).pvalue > 0.01
    assert stats.kstest(normal, stats.norm(0, 2.7).cdf).pvalue < 0.01
    draws = np.array([draw_noise("laplace", 3, 2.0, [seed]) for seed in range(4000)])
    lengths = np.linalg.norm(draws, axis=1)
    assert stats.kstest(lengths, stats.gamma(3, scale=2).cdf).pvalue > 0.01
    assert stats.kstest(lengths, stats.gamma(4, scale=2).cdf).pvalue < 0.01
    # Each coordinate of a uniform direction in three dimensions is uniform.
    assert stats.kstest(draws[:, 1] / lengths, stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_unseeded_noise_is_fresh_whatever_numpy_was_seeded_with(data):
    def release():
        np.random.seed(0)  # noqa: NPY002
        return flat(
            CertifiedUnlearner(Ridge()).fit(*data).unlearn(*data, remove=FIRST).estimator_
        )

    assert np.all(release() != release())


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
@pytest.mark.parametrize("n_steps", [None, 0])
def test_no_test_beats_the_curve_unless_no_step_is_taken(rng, monkeypatch, noise, n_steps):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    y[0], remove, trials = 30, np.arange(40) == 0, 600
    fitted = CertifiedUnlearner(
        Ridge(), noise=noise, radius=0.1, epsilon=0.5, n_steps=n_steps
    ).fit(X, y)
    removers = [pickle.loads(pickle.dumps(fitted)) for _ in range(trials + 1)]
    # The stored factor has seen the removed row, so the steps leave a trace of it.
    for seed, remover in enumerate(removers):
        remover.set_params(random_state=seed)._cache = fitted._cache
    released = np.array(
        [flat(r.unlearn(X, y, remove=remove).estimator_)[0] for r in removers[1:]]
    )
    monkeypatch.setattr(_release, "draw_noise", lambda kind, size, *_: np.zeros(size))
    centre = flat(removers[0].unlearn(X, y, remove=remove).estimator_)[0]

    refit = flat(Ridge().fit(X[1:], y[1:]))[0]
    normal = rng.normal(size=(20_000, 3))
    if noise == "laplace":
        normal *= rng.gamma(3, size=(20_000, 1)) / np.linalg.norm(
            normal, axis=1, keepdims=True
        )
    refitted = refit + 0.2 * normal
    if n_steps is None:
        lengths = [
            np.linalg.norm(each, axis=1) for each in (released - centre, refitted - refit)
        ]
        assert stats.ks_2samp(*lengths).pvalue > 0.001

    def likelihood_ratio(outputs):
        power = 2 if noise == "gaussian" else 1
        return (
            np.linalg.norm(outputs - refit, axis=1) ** power
            - np.linalg.norm(outputs - centre, axis=1) ** power
        )

    x = np.array([0.05, 0.2, 0.5, 0.8])
    missed = np.mean(
        likelihood_ratio(released)[:, None]
        <= np.quantile(likelihood_ratio(refitted), 1 - x),
        axis=0,
    )
    beaten = np.any(missed < removers[0].certify_.tradeoff(x) - 3 * 0.5 / np.sqrt(trials))
    assert beaten == (n_steps == 0)
    assert (removers[0].certify_.error_bound > 0.1) == beaten


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
def test_repeated_releases_also_after_pickling(data, noise):
    (X, y), weights = data, np.linspace(1, 2, 270)
    remover = CertifiedUnlearner(LogisticRegression(), noise=noise, epsilon=0.5).fit(
        X, y, weights
    )
    for _ in range(4):
        remove = np.arange(len(y)) % 9 == 0
        assert remover.unlearn(X, y, remove=remove, sample_weight=weights) is remover
        with pytest.raises(ValueError, match="not the rows that the model rests on now"):
            remover.unlearn(X, y, remove=remove, sample_weight=weights)
        X, y, weights = X[~remove], y[~remove], weights[~remove]
        remover = pickle.loads(pickle.dumps(remover))
    c, x = remover.certify_, np.linspace(0, 1, 50)
    assert (c.n_releases, c.n_remaining, c.n_removed_in_all) == (4, len(y), 270 - len(y))
    expected = (
        gaussian(1)(x)
        if noise == "gaussian"
        else np.maximum(1 - x * np.e**2, (1 - x) / np.e**2)
    )
    np.testing.assert_allclose(c.tradeoff(x), expected)
    np.testing.assert_allclose(
        flat(remover.estimator_),
        flat(tight_refit(LogisticRegression(), X, y, weights)),
        atol=1e-4,
    )
    assert Certificate.from_json(c.to_json()) == c
    assert "release 4" in str(c)
    with pytest.raises(ValueError, match="noise must stay"):
        remover.set_params(noise={"gaussian": "laplace"}.get(noise, "gaussian")).unlearn(
            X, y, remove=np.arange(len(y)) < 3, sample_weight=weights
        )


@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize("n_steps", [None, 1])
@pytest.mark.parametrize("form", ["dense", "mostly empty", "pipeline"])
def test_a_changed_row_is_noticed_on_every_route(data, form, n_steps, pickled):
    (X, y), model = data, LogisticRegression()
    changed = X.copy()
    changed[200, 1:3] *= -1  # In a plain sum of the bits, two signs would cancel.
    if form == "mostly empty":
        X, changed = (sparse.csr_array(np.c_[m, np.zeros((270, 9))]) for m in (X, changed))
    model = make_pipeline(Normalizer(), model) if form == "pipeline" else model
    remover = CertifiedUnlearner(model, n_steps=n_steps).fit(X, y)
    remover = pickle.loads(pickle.dumps(remover)) if pickled else remover
    with pytest.raises(ValueError, match="X differs"):
        remover.unlearn(changed, y, remove=FIRST)
    assert remover.unlearn(X, y, remove=FIRST).certify_.n_releases == 1


@pytest.mark.parametrize("unit", [1e18, 1e-18])
def test_no_column_hides_a_change_in_another(data, unit):
    X, y = data[0] * [unit, 1, 1, unit], data[1]
    remover = CertifiedUnlearner(Ridge(solver="svd")).fit(X, y)
    for columns in ([1, 2], [0, 3]):
        changed = X.copy()
        changed[200, columns] *= -1
        with pytest.raises(ValueError, match="X differs"):
            remover.unlearn(changed, y, remove=FIRST)


def test_the_sign_of_a_zero_is_no_change(data):
    X, y = data[0] * (data[0] > 0), data[1]
    assert np.signbit(X).any()
    remover = CertifiedUnlearner(Ridge()).fit(X, y).unlearn(np.abs(X), y, remove=FIRST)
    remover.unlearn(sparse.csr_array(X[20:]), y[20:], remove=FIRST[:250])
    assert remover.unlearn(X[40:], y[40:], remove=FIRST[:230]).certify_.n_remaining == 210


def test_any_other_table_is_refused_and_the_model_left_alone(data):
    X, y = data
    remover = CertifiedUnlearner(LogisticRegression()).fit(X, y, np.full(270, 2))
    state, nudged = dict(vars(remover)), X.copy()
    nudged[100, 1] = np.nextafter(nudged[100, 1], 9)
    good = {"X": X, "y": y, "remove": FIRST, "sample_weight": np.full(270, 2.0)}
    for change, message in [
        ({"X": X[::-1]}, "X differs"),
        ({"X": nudged}, "X differs"),
        ({"y": y[::-1]}, "y differs"),
        ({"sample_weight": None}, "sample_weight differs"),
        ({"remove": np.arange(20)}, "remove must be.*not labels or positions"),
        ({"remove": FIRST[1:]}, "remove must have one entry per row"),
        ({"remove": y == 1}, "Only the class 0 would be left"),
        ({"remove": y < 2}, "No row of positive weight"),
    ]:
        with pytest.raises(ValueError, match=message):
            remover.unlearn(**good | change)
    assert all(vars(remover)[key] is value for key, value in state.items())
    assert remover.unlearn(**good).certify_.n_releases == 1


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.float32,
        sparse.coo_array,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_the_same_rows_in_another_container(data, container):
    X, y = data[0].astype(np.float32).astype(float), data[1]
    remover = CertifiedUnlearner(LogisticRegression()).fit(X, y)
    remover.unlearn(container(X), pd.Series(y), remove=FIRST.tolist())
    np.testing.assert_allclose(
        flat(remover.estimator_),
        flat(tight_refit(LogisticRegression(), X[20:], y[20:])),
        atol=1e-5,
    )


def test_from_a_selection_and_a_deployed_model(data, monkeypatch):
    X = pd.DataFrame(data[0], columns=list("abcd"), index=np.arange(270)[::-1] * 10)
    y = np.where(data[1], "spam", "ham")
    deployed = LogisticRegression().fit(X, y)
    coef, selection = (
        deployed.coef_.copy(),
        DistributionalUnlearner().select(X, forget_mask=y == "spam"),
    )
    refit = tight_refit(deployed, selection.apply(X), selection.apply(y))
    monkeypatch.setattr(LogisticRegression, "fit", lambda *_, **__: pytest.fail("trained"))
    remover = CertifiedUnlearner.from_fitted(deployed, X[list("dcba")], y, epsilon=2)
    with pytest.raises(ValueError, match="does not line up"):
        remover.unlearn(X.sort_index(), y, remove=selection)
    remover.unlearn(X[list("badc")], y, remove=selection)
    monkeypatch.undo()
    np.testing.assert_allclose(flat(remover.estimator_), flat(refit), atol=1e-5)
    np.testing.assert_array_equal(deployed.coef_, coef)
    assert not hasattr(remover.estimator, "coef_")
    assert remover.score(X, y) == refit.score(X.to_numpy(), y)
    assert remover.certify_.removed_digest == selection.certificate.removed_digest
    assert remover.certify_.matches(selection.removed_ids)
    assert not hasattr(remover.fit(X, y), "certify_")


def test_pickle_holds_no_row_no_other_coefficients_and_no_curvature(data, monkeypatch):
    (X, y), noises = data, []
    monkeypatch.setattr(
        _release,
        "draw_noise",
        lambda *args: noises.append(draw_noise(*args)) or noises[-1].copy(),
    )
    deployed = LogisticRegression().fit(X, y)
    remover = CertifiedUnlearner(deployed, epsilon=1, radius=0.01).fit(X, y)
    first = flat(remover.unlearn(X, y, remove=FIRST).estimator_)
    last = flat(remover.unlearn(X[20:], y[20:], remove=FIRST[:250]).estimator_)
    stored = pickle.dumps(remover)

    def appears(values):
        return any(value.tobytes()[2:] in stored for value in np.ravel(values))

    assert appears(last)
    factor = remover._cache.preconditioner(np.eye(5)[:, :1])
    for secret in [
        X,
        flat(deployed),
        first,
        first - noises[0],
        last - noises[1],
        noises,
        factor,
    ]:
        assert not appears(secret)
    assert len(stored) < 4000


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge(), PoissonRegressor()])
def test_the_model_loads_without_skunlearn(data, model):
    remover = CertifiedUnlearner(model).fit(*data).unlearn(*data, remove=FIRST)
    assert type(remover.estimator_) is type(model)
    assert b"skunlearn" not in pickle.dumps(remover.estimator_)
    refit = clone(model).fit(*data)
    assert {k: np.shape(v) for k, v in vars(remover.estimator_).items()} == {
        k: np.shape(v) for k, v in vars(refit).items()
    }


def test_a_seed_or_too_few_steps_is_marked_uncertified_for_good(data):
    X, y = data
    assert (
        CertifiedUnlearner(Ridge()).fit(X, y).unlearn(X, y, remove=FIRST).certify_.certified
    )
    for settings, reason in [
        ({"random_state": 0}, "knows the seed"),
        ({"n_steps": 0}, "fixed number of steps"),
    ]:
        remover = (
            CertifiedUnlearner(Ridge(), **settings).fit(X, y).unlearn(X, y, remove=FIRST)
        )
        remover.set_params(random_state=None, n_steps=None).unlearn(
            X[20:], y[20:], remove=FIRST[:250]
        )
        c = Certificate.from_json(remover.certify_.to_json())
        assert not c.certified
        assert reason in c.caveats[0]
        assert "NOT CERTIFIED" in str(c)
        assert "Guarantee" not in c._repr_html_()


def test_the_default_radius_depends_only_on_the_remaining_rows(data):
    X, y = data
    radii = {
        CertifiedUnlearner(Ridge())
        .fit(rows, labels)
        .unlearn(rows, labels, remove=FIRST)
        .certify_.radius
        for rows, labels in [
            (X, y),
            (np.where(FIRST[:, None], 50 * X, X), np.where(FIRST, 9, y)),
        ]
    }
    assert len(radii) == 1


@pytest.mark.parametrize("frozen", [False, True])
def test_stateless_and_frozen_steps(routing, messages, frozen):
    texts, y = messages
    front = (
        FrozenEstimator(TfidfVectorizer().fit(["prize free call lunch home"]))
        if frozen
        else HashingVectorizer(n_features=64)
    )
    model = make_pipeline(
        front, "passthrough", make_pipeline(Normalizer(), LogisticRegression())
    )
    remove, weights = np.arange(300) % 3 == 0, np.linspace(1, 2, 300)
    remover = (
        CertifiedUnlearner(model)
        .fit(texts, y, weights)
        .unlearn(texts, y, remove=remove, sample_weight=weights)
    )
    features = front.transform(texts)
    refit = tight_refit(
        LogisticRegression(), features[~remove], y[~remove], weights[~remove]
    )
    np.testing.assert_allclose(
        remover.predict_proba(texts), refit.predict_proba(features), atol=1e-5
    )
    survivors = pd.Series(texts)[~remove]
    remover.unlearn(
        survivors,
        y[~remove],
        remove=survivors.str.contains("cash"),
        sample_weight=weights[~remove],
    )
    assert remover.certify_.matches(survivors.index[survivors.str.contains("cash")])


def logistic_with(penalty):
    if LogisticRegression().get_params().get("penalty") == "l2":
        return LogisticRegression(
            penalty=penalty,
            l1_ratio=0.5 if penalty == "elasticnet" else None,
            solver="saga",
        )
    l1_ratio = {"l1": 1, "elasticnet": 0.5, None: 0}[penalty]
    return logistic(1 if penalty else np.inf, l1_ratio=l1_ratio, solver="saga")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *[
            (logistic_with(penalty), "needs an L2 penalty")
            for penalty in ("l1", "elasticnet", None)
        ],
        (Ridge(alpha=0), "needs an L2 penalty"),
        (PoissonRegressor(alpha=0), "needs an L2 penalty"),
        (Ridge(positive=True), "constraints"),
        (LogisticRegression(solver="liblinear"), "penalises the intercept"),
        (Lasso(), "got Lasso"),
        (LinearSVC(), "got LinearSVC"),
        (LogisticRegressionCV(), "got LogisticRegressionCV"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_what_steps_do_not_cover_is_refitted(data, model, message):
    (X, y), model = data, clone(model)
    model.set_params(**{"random_state": 0} if hasattr(model, "random_state") else {})
    remover = CertifiedUnlearner(model).fit(X, y).unlearn(X, y, remove=FIRST)
    assert (remover.certify_.method, remover.certify_.epsilon) == ("refit", 0)
    np.testing.assert_array_equal(flat(remover.estimator_), flat(model.fit(X[20:], y[20:])))
    with pytest.raises(ValueError, match=f"n_steps needs Newton steps.*{message}"):
        CertifiedUnlearner(model, n_steps=1).fit(X, y)


def method_for(model, X, y, **settings):
    remover = CertifiedUnlearner(model, **settings).fit(X, y)
    return remover.unlearn(X, y, remove=FIRST).certify_.method


@pytest.mark.skipif(not hasattr(PoissonRegressor(), "l1_ratio"), reason="new in 1.10")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("l1_ratio", [0.1, 1])
def test_a_poisson_model_with_an_l1_penalty_is_refitted(data, l1_ratio):
    assert (
        method_for(PoissonRegressor(l1_ratio=l1_ratio, solver="newton-cd"), *data)
        == "refit"
    )


def test_a_parameter_from_a_later_scikit_learn_leads_to_a_refit(data, monkeypatch):
    monkeypatch.setattr(_models, "_UNDERSTOOD", _models._UNDERSTOOD - {"class_weight"})
    assert method_for(LogisticRegression(), *data) == "newton"
    assert method_for(LogisticRegression(class_weight={0: 2}), *data) == "refit"


def test_a_radius_that_cannot_be_reached_leads_to_a_refit(data):
    assert method_for(LogisticRegression(), *data, radius=1e-30) == "refit"


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_both_spellings_of_the_penalty_give_the_refit(data):
    X, y = data
    expected = flat(tight_refit(logistic(0.01), X[20:], y[20:]))
    for model in (LogisticRegression(C=0.01), logistic(0.01)):
        remover = CertifiedUnlearner(model).fit(X, y).unlearn(X, y, remove=FIRST)
        np.testing.assert_allclose(flat(remover.estimator_), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
def test_liblinear_without_an_intercept_is_the_same_objective(data):
    model = LogisticRegression(solver="liblinear", fit_intercept=False, tol=1e-12)
    remover = CertifiedUnlearner(model).fit(*data).unlearn(*data, remove=FIRST)
    np.testing.assert_allclose(
        flat(remover.estimator_), flat(model.fit(data[0][20:], data[1][20:])), atol=1e-5
    )


def test_other_refusals(data):
    X, y = data
    for name, value in [
        ("epsilon", 0),
        ("noise", "uniform"),
        ("radius", "tight"),
        ("n_steps", -1),
        ("random_state", 0.5),
    ]:
        with pytest.raises(ValueError, match=f"^{name}"):
            CertifiedUnlearner(Ridge(), **{name: value}).fit(X, y)
    with pytest.raises(NotFittedError):
        CertifiedUnlearner.from_fitted(Ridge(), X, y)
    with pytest.raises(NotFittedError):
        CertifiedUnlearner(Ridge()).unlearn(X, y, remove=FIRST)
    with pytest.raises(ValueError, match="Only zero counts"):
        CertifiedUnlearner(PoissonRegressor()).fit(X, y).unlearn(X, y, remove=y > 0)
    deployed = LogisticRegression().fit(X, y)
    for rows, labels, message in [
        (X[:, :3], y, "X has 3 features"),
        (X, y + 1, "y has the classes"),
        (np.where(FIRST[:, None], np.nan, X), y, "X contains NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            CertifiedUnlearner.from_fitted(deployed, rows, labels)


def test_steps_needed():
    assert [newton_steps_needed(10**6, m) for m in (1, 2, 10, 99)] == [2, 2, 3, 11]
    with pytest.raises(ValueError, match="cube root"):
        newton_steps_needed(1000, 10)


@pytest.mark.parametrize("model", [LogisticRegression(), Ridge(), PoissonRegressor()])
def test_generalization_error_divergence(data, model):
    X, y = data
    models = [clone(model).fit(X[start:], y[start:]) for start in (0, 100)]
    loss = {
        LogisticRegression: lambda m: -stats.bernoulli.logpmf(y, m.predict_proba(X)[:, 1]),
        Ridge: lambda m: (y - m.predict(X)) ** 2,
        PoissonRegressor: lambda m: -stats.poisson.logpmf(y, m.predict(X)),
    }[type(model)]
    expected = np.abs(loss(models[0]) - loss(models[1])).mean()
    assert generalization_error_divergence(*models, X, y) == pytest.approx(expected)
    remover = CertifiedUnlearner.from_fitted(models[0], X, y).unlearn(
        X, y, remove=np.arange(270) < 100
    )
    assert generalization_error_divergence(remover, models[1], X, y) < expected / 100
