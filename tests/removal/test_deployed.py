"""Removal from models as they are deployed, and over many requests."""

import contextlib
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exact_refit import flat, logistic
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.svm import SVC
from xgboost import XGBClassifier

from skunlearn import CertifiedUnlearner, DistributionalUnlearner
from skunlearn.removal import _release
from skunlearn.removal._models import NoBoundError

NUMBERS, SECRET = ["age", "income"], "Llanfairpwll"
GONE = np.arange(400) < 40
needs_data = pytest.mark.skipif("SKUNLEARN_DATA" not in os.environ, reason="needs the data")


def exact(**settings):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10, **settings)


def census_steps(numbers, categories, *more):
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return [make_column_transformer((scaled, numbers), (one_hot, categories)), *more]


@pytest.fixture
def people(rng):
    """Only the rows that go have the secret town, and the highest income."""
    age, town = rng.normal(40, 10, 400), rng.choice(["York", "Leeds", "Hull"], 400)
    X = pd.DataFrame({"age": age, "income": rng.gamma(3, 1e4, 400), "town": town})
    X.loc[:29, "town"], X.loc[0, "income"], X.loc[::7, "age"] = SECRET, 9876543.21, np.nan
    y = rng.logistic(size=400) < age / 5 - 8 + (town == "York") + 3 * GONE
    return X.astype({"town": "category"}), y


DEPLOYED = {
    "scaled": ("newton", make_pipeline(*census_steps(NUMBERS, ["town"]), exact())),
    "PCA": ("newton", make_pipeline(*census_steps(NUMBERS, ["town"], PCA(3)), exact())),
    "named": (
        "newton",
        make_pipeline(*census_steps(NUMBERS, ["town"]), exact()).set_output(
            transform="pandas"
        ),
    ),
    "boosting": ("refit", HistGradientBoostingClassifier(max_iter=5)),
    "LightGBM": ("refit", LGBMClassifier(n_estimators=5, verbose=-1, min_data_per_group=5)),
    "XGBoost": ("refit", XGBClassifier(n_estimators=5, enable_categorical=True)),
    "neighbours": (
        "refit",
        make_pipeline(*census_steps(NUMBERS, ["town"]), KNeighborsClassifier()),
    ),
    "search": (
        "refit",
        make_pipeline(
            *census_steps(NUMBERS, ["town"]),
            GridSearchCV(exact(), {"fit_intercept": [True, False]}, cv=2),
        ),
    ),
}


@pytest.mark.parametrize("name", DEPLOYED)
def test_a_deployed_model_becomes_its_refit_and_keeps_nothing(people, name):
    (X, y), (method, model) = people, DEPLOYED[name]
    deployed = clone(model).fit(X, y)
    assert SECRET.encode() in pickle.dumps(deployed)
    remover = CertifiedUnlearner.from_fitted(deployed, X[X.columns[::-1]], y)
    remover.unlearn(X, y, remove=GONE)
    # The survivors still list the secret town among their categories.
    remover = pickle.loads(pickle.dumps(remover))
    remover.unlearn(X[40:], y[40:], remove=GONE[:360])
    clean = X[80:].assign(town=X["town"][80:].cat.remove_unused_categories())
    expected = clone(model).fit(clean, y[80:]).predict_proba(clean)
    np.testing.assert_allclose(remover.predict_proba(X[80:]), expected, atol=1e-4)
    assert remover.predict(X).shape == (400,)
    c, stored = remover.certify_, pickle.dumps(remover)
    assert (c.method, c.certified, c.epsilon > 0) == (method, True, method == "newton")
    assert ("not checked that the rows" in str(c)) == (method == "refit")
    assert SECRET.encode() not in stored
    assert np.float64(9876543.21).tobytes() not in stored
    loaded = pickle.loads(pickle.dumps(remover.estimator_))
    assert c.verify(X[80:], y[80:], model=loaded, history=remover.history_)
    assert not c.verify(X[80:], y[80:], model=deployed)


@pytest.mark.parametrize(
    "settings", [{"ngram_range": (1, 2)}, {"min_df": 2}, {"max_features": 9}]
)
def test_a_vocabulary_is_learned_again(messages, settings):
    texts, y = messages
    texts[0] = texts[1] = "07700900123 " * 500
    model, gone = make_pipeline(TfidfVectorizer(**settings), exact()), np.arange(300) < 30
    deployed = clone(model).fit(texts, y)
    assert b"07700900123" in pickle.dumps(deployed)
    remover = CertifiedUnlearner.from_fitted(deployed, texts, y).unlearn(
        texts, y, remove=gone
    )
    refit = model.fit(texts[30:], y[30:])
    np.testing.assert_allclose(
        remover.predict_proba(texts), refit.predict_proba(texts), atol=1e-4
    )
    assert list(remover.estimator_[0].vocabulary_) == list(refit[0].vocabulary_)
    assert remover.certify_.method == "newton"
    assert b"07700900123" not in pickle.dumps(remover)


@needs_data
@pytest.mark.parametrize("name", ["sms_spam", "adult", "adult with PCA"])
def test_on_the_public_data(name):
    X = pd.read_csv(Path(os.environ["SKUNLEARN_DATA"]) / f"{name.split()[0]}.csv.gz")
    if name == "sms_spam":
        X, y = X["text"], X["label"]
        steps = [TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=3000)]
        gone = X.str.contains(r"\d{8}")
        analyse = steps[0].build_analyzer()
        kept = " ".join(X[~gone]).lower()
        secrets = {
            w for text in X[gone] for w in analyse(text) if w.isdigit() and len(w) > 7
        }
        secrets = {word for word in secrets if word not in kept}
    else:
        y, secrets = X.pop("income"), {"Cambodia"}
        numbers = list(X.select_dtypes("number"))
        more = [PCA(30, svd_solver="covariance_eigh")] * ("PCA" in name)
        steps = census_steps(numbers, [c for c in X if c not in numbers], *more)
        gone = X["native_country"] == "Cambodia"
    model = make_pipeline(*steps, LogisticRegression(max_iter=1000))
    deployed = clone(model).fit(X, y)
    assert any(word.encode() in pickle.dumps(deployed) for word in secrets)
    remover = CertifiedUnlearner.from_fitted(deployed, X, y).unlearn(X, y, remove=gone)
    refit = make_pipeline(*steps, exact()).fit(X[~gone], y[~gone])
    np.testing.assert_allclose(remover.predict_proba(X), refit.predict_proba(X), atol=1e-3)
    stored = pickle.dumps(remover)
    assert remover.certify_.method == "newton"
    assert not any(word.encode() in stored for word in secrets)


def test_weights_reach_the_model_and_any_step_that_requests_them(pair, routing):
    X, y, weights = np.vstack(pair), np.repeat([1, 0], [120, 150]), np.linspace(1, 9, 270)
    for last in (exact(), SVC()):
        scaler, name = StandardScaler(), f"{type(last).__name__.lower()}__sample_weight"
        if routing:
            scaler, name = scaler.set_fit_request(sample_weight=True), "sample_weight"
            last.set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, last)
        remover = CertifiedUnlearner(model).fit(X, y, weights)
        remover.unlearn(X, y, remove=GONE[:270], sample_weight=weights)
        refit = model.fit(X[40:], y[40:], **{name: weights[40:]})
        found, expected = remover.decision_function(X), refit.decision_function(X)
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_target_encoder_is_cross_fitted_as_in_a_pipeline(people):
    X, y = people[0][["town"]].astype(str), people[1]
    model = make_pipeline(TargetEncoder(cv=3), exact())
    remover = CertifiedUnlearner.from_fitted(clone(model).fit(X, y), X, y)
    remover.unlearn(X, y, remove=GONE)
    assert remover.certify_.verify(X[40:], y[40:], model=remover)


def test_a_model_behind_a_target_encoder_is_taken_whatever_its_folds_were(rng):
    y = rng.random(400) < 0.5
    X = pd.DataFrame(
        {"town": rng.integers(8, size=400), "age": 16 * (rng.normal(size=400) + y)}
    )
    front = make_column_transformer(
        (TargetEncoder(cv=3), ["town"]), remainder="passthrough"
    )
    model, n_unchecked = make_pipeline(front, exact()), 0
    for seed in range(12):
        np.random.seed(seed)  # noqa: NPY002
        remover = CertifiedUnlearner.from_fitted(clone(model).fit(X, y), X, y)
        certificate = remover.unlearn(X, y, remove=np.arange(400) < 9).certify_
        n_unchecked += any("not checked" in each for each in certificate.not_covered)
    assert n_unchecked
    with pytest.raises(ValueError, match="did not train"):
        CertifiedUnlearner.from_fitted(model.fit(X, y), X.assign(age=16 * X["age"]), y)


def test_xgboost_can_lose_its_last_class_and_says_why_not_another(rng):
    X, y = rng.normal(size=(90, 3)), np.arange(90) % 3
    remover = CertifiedUnlearner(XGBClassifier(n_estimators=3)).fit(X, y)
    with pytest.raises(ValueError, match=r"without a gap, and only \[0, 2\] would be left"):
        remover.unlearn(X, y, remove=y == 1)
    assert remover.unlearn(X, y, remove=y == 2).classes_.tolist() == [0, 1]


def test_no_labels_and_fit_parameters(pair):
    X, y, gone = np.vstack(pair), np.repeat([1, 0], [120, 150]), GONE[:270]
    clusters = KMeans(2, random_state=0)
    remover = CertifiedUnlearner(clusters).fit(X).unlearn(X, remove=gone)
    expected = clusters.fit(X[40:]).cluster_centers_
    np.testing.assert_array_equal(remover.estimator_.cluster_centers_, expected)

    model = XGBClassifier(n_estimators=30, early_stopping_rounds=1)
    params = {"eval_set": [(X[::2] + 0.5, y[::2])], "verbose": False}
    remover = CertifiedUnlearner(model).fit(X, y, **params)
    with pytest.raises(ValueError, match="eval_set.*needs them too"):
        remover.unlearn(X, y, remove=gone)
    remover.unlearn(X, y, remove=gone, **params)
    expected = model.fit(X[40:], y[40:], **params).predict_proba(X)
    np.testing.assert_array_equal(remover.predict_proba(X), expected)


@pytest.mark.parametrize("model", [exact(), SVC(), LGBMClassifier(verbose=-1)])
def test_a_class_can_go_that_has_a_weight(rng, model):
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 3)) + np.eye(3)[y]
    weighted = clone(model).set_params(class_weight={0: 2, 2: 5})
    remover = CertifiedUnlearner(weighted).fit(X, y).unlearn(X, y, remove=y == 2)
    refit = weighted.set_params(class_weight={0: 2}).fit(X[y < 2], y[y < 2])
    assert remover.estimator_.class_weight == {0: 2}
    assert remover.predict(X).tolist() == refit.predict(X).tolist()


def test_a_frozen_step_is_named_and_a_frozen_model_refused(messages):
    texts, y = messages
    frozen = FrozenEstimator(TfidfVectorizer().fit(texts))
    model = make_pipeline(frozen, LogisticRegression())
    remover = CertifiedUnlearner(model).fit(texts, y).unlearn(texts, y, remove=GONE[:300])
    assert (
        "'frozenestimator' (TfidfVectorizer) is not covered"
        in remover.certify_.not_covered[0]
    )

    fitted = FrozenEstimator(model.fit(texts, y))
    calibrated = CertifiedUnlearner(CalibratedClassifierCV(fitted)).fit(texts, y)
    assert "(Pipeline)" in str(calibrated.unlearn(texts, y, remove=GONE[:300]).certify_)
    with pytest.raises(ValueError, match="not a frozen one"):
        CertifiedUnlearner.from_fitted(fitted, texts, y)
    with pytest.raises(ValueError, match="also a column of X"):
        CertifiedUnlearner(SVC(kernel="precomputed")).fit(np.eye(300), y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["dates", "nanoseconds", "pixels", "separable"])
def test_hard_columns_never_make_it_fail(rng, kind):
    X, y = load_digits(return_X_y=True)
    X, y, model = X[:400], y[:400] % 3, LogisticRegression()
    if kind in ("dates", "nanoseconds"):
        start = 20260100 if kind == "dates" else 1767225600 * 10**9 + 1
        X, model = (
            pd.DataFrame(X[:, 20:23]).assign(day=start + rng.integers(29, size=400)),
            Ridge(),
        )
        X.columns = list("abcd")
    elif kind == "separable":
        X, model = X + 100 * y[:, None], logistic(1e12)
    remover = CertifiedUnlearner.from_fitted(model.fit(X, y), X, y).unlearn(
        X, y, remove=GONE
    )
    assert remover.certify_.certified
    assert remover.score(X, y) == pytest.approx(
        model.fit(X[40:], y[40:]).score(X, y), abs=0.02
    )
    assert remover.certify_.verify(X[40:], y[40:], model=remover.estimator_)


def test_a_start_that_fails_is_followed_by_one_from_zero(pair, monkeypatch):
    starts, converge = [], _release.converge

    def failing_once(objective, start, *others):
        starts.append(start.parameters)
        if len(starts) == 1:
            raise NoBoundError
        return converge(objective, start, *others)

    monkeypatch.setattr(_release, "converge", failing_once)
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    remover = CertifiedUnlearner(exact()).fit(X, y).unlearn(X, y, remove=GONE[:270])
    assert [start.any() for start in starts] == [True, False]
    assert remover.certify_.method == "newton"


MISTAKES = {
    "larger": lambda X, y: (X * 16, y),
    "smaller": lambda X, y: (X / 1e4, y),
    "shifted labels": lambda X, y: (X, np.roll(y, 1)),
    "a part": lambda X, y: (X[:200], y[:200]),
    "other columns": lambda X, y: (X[:, ::-1], y),
    "other rows": lambda X, y: (
        load_digits().data[600:1200] / 16,
        load_digits().target[600:1200] % 3,
    ),
}


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        Ridge(),
        PoissonRegressor(alpha=0.01, max_iter=500),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_rows_that_did_not_train_the_model_are_refused(model, mistake):
    X, y = load_digits(return_X_y=True)
    X, y = X[:600] / 16, y[:600] % 3
    deployed = clone(model).fit(X, y)
    assert CertifiedUnlearner.from_fitted(deployed, X[::-1], y[::-1]).history_ == ()
    with pytest.raises(ValueError, match="These rows did not train this model"):
        CertifiedUnlearner.from_fitted(deployed, *MISTAKES[mistake](X, y))


def test_a_model_that_stopped_early_is_taken_with_a_warning():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning):
        deployed = LogisticRegression(solver="lbfgs", max_iter=5).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="stopped short of its optimum"):
        remover = CertifiedUnlearner.from_fitted(deployed, X, y)
    remover.unlearn(X, y, remove=np.arange(len(y)) < 9)
    expected = exact().fit(X[9:], y[9:]).predict_proba(X)
    np.testing.assert_allclose(remover.predict_proba(X), expected, atol=1e-3)


@pytest.mark.parametrize("noise", ["gaussian", "laplace"])
def test_the_default_guarantee_lasts_for_a_thousand_releases(rng, noise):
    X = rng.normal(size=(1200, 2))
    y = X[:, 0] + rng.logistic(size=1200) > 0
    remover = CertifiedUnlearner(LogisticRegression(), noise=noise).fit(X, y)
    for done in range(1000):
        remover.unlearn(X[done:], y[done:], remove=np.arange(done, 1200) == done)
    c = remover.certify_
    assert 0.999 < c.epsilon <= 1
    assert (c.n_releases, len(remover.history_), c.has_run_out) == (1000, 1000, False)
    np.testing.assert_allclose(
        flat(remover.estimator_), flat(exact().fit(X[1000:], y[1000:])), atol=1e-4
    )


def test_a_guarantee_that_has_run_out_says_so(pair):
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    remover = (
        CertifiedUnlearner(Ridge(), epsilon=3).fit(X, y).unlearn(X, y, remove=GONE[:270])
    )
    assert "RUN OUT" not in str(remover.certify_)
    with pytest.warns(UserWarning, match="has run out"):
        remover.unlearn(X[40:], y[40:], remove=GONE[:230])
    assert "RUN OUT" in str(remover.certify_).splitlines()[0]


def test_an_empty_request_spends_nothing_and_still_checks_the_rows(pair):
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    remover = CertifiedUnlearner(Ridge()).fit(X, y)
    model, c = remover.estimator_, remover.unlearn(X, y, remove=y < 0).certify_
    assert (c.method, c.n_releases, c.epsilon, remover.estimator_) == ("none", 0, 0, model)
    with pytest.raises(ValueError, match="X differs"):
        remover.unlearn(X + 1, y, remove=y < 0)
    c, model = remover.unlearn(X, y, remove=GONE[:270]).certify_, remover.estimator_
    assert remover.unlearn(X[40:], y[40:], remove=y[40:] < 0).certify_ is c
    assert (c.n_releases, remover.estimator_) == (1, model)
    assert c.verify(X[40:], y[40:], history=remover.history_)


def test_two_requests_at_once_lose_neither(pair, monkeypatch):
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    remover, both, draw = (
        CertifiedUnlearner(Ridge()).fit(X, y),
        threading.Barrier(2),
        _release.draw_noise,
    )

    def waiting_for_the_other(*args):
        # Without turns, both calls would get here from the same model.
        with contextlib.suppress(threading.BrokenBarrierError):
            both.wait(0.2)
        return draw(*args)

    monkeypatch.setattr(_release, "draw_noise", waiting_for_the_other)
    with ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(remover.unlearn, X, y, remove=np.arange(270) == k) for k in (0, 1)
        ]
    errors = [str(call.exception()) for call in calls if call.exception()]
    assert len(errors) == 1
    assert "rests on 269 rows" in errors[0]


def test_ids_name_the_rows_and_find_those_of_a_selection(pair, rng):
    X, y, ids = np.vstack(pair), np.repeat([1, 0], [120, 150]), np.arange(270) // 2 + 17
    remover = CertifiedUnlearner(Ridge()).fit(X, y).unlearn(X, y, remove=ids < 19, ids=ids)
    for spelled in ([17, 18], ["18", "17"], ids[:4]):
        assert remover.certify_.matches(spelled)
    assert not any(map(remover.certify_.matches, ([17], [0, 1, 2, 3], ["017", "18"])))

    table = pl.DataFrame(X).with_columns(user=ids)
    selection = DistributionalUnlearner().select(table, forget_mask=y == 1, ids="user")
    order = rng.permutation(270)
    remover = CertifiedUnlearner(Ridge()).fit(X[order], y[order])
    remover.unlearn(X[order], y[order], remove=selection, ids=ids[order])
    keep = selection.keep_mask
    assert remover.certify_.removed_digest == selection.certificate.removed_digest
    assert remover.certify_.verify(X[keep], y[keep], ids=ids[keep], model=remover)
