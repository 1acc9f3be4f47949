"""An audit tells forgetting from what only looks like it."""

import copy
import json
import pickle

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from skunlearn import (
    Auditor,
    BudgetSearchCV,
    Certificate,
    CertifiedUnlearner,
    DistributionalUnlearner,
    ModelCertificate,
    make_unlearning_pipeline,
)
from skunlearn.plot import AuditDisplay


def three_classes(rng, n=1500):
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 3)) + 3 * np.eye(3)[y], y, y == 1


def a_group(rng, n=1500):
    flag = rng.random(n) < 0.4
    X = np.column_stack([rng.normal(size=(n, 2)), flag])
    return X, X[:, 0] + 2 * flag + 0.3 * rng.normal(size=n), flag


def fitted(estimator, rows, **params):
    X, y, flag = rows
    return Auditor(estimator, random_state=0).fit(X, y, forget_mask=flag, **params)


def audit(auditor, model, rows, **params):
    X, y, flag = rows
    return auditor.audit(model, X, y, forget_mask=flag, **params)


@pytest.mark.parametrize(
    ("estimator", "draw"),
    [
        (LogisticRegression(), three_classes),
        (LinearSVC(), three_classes),
        (RandomForestClassifier(20, random_state=0), three_classes),
        (XGBClassifier(n_estimators=10), three_classes),
        (Ridge(), a_group),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_refit_audits_near_0_and_an_untouched_model_at_1(rng, estimator, draw):
    (X, y, flag), held_out = draw(rng), draw(rng)
    model = make_unlearning_pipeline(DistributionalUnlearner(1.0), estimator)
    auditor = fitted(model, (X, y, flag))
    refit = audit(auditor, model.fit(X, y, forget_mask=flag), held_out)
    untouched = audit(auditor, clone(estimator).fit(X, y), held_out)
    assert refit.imprint < 0.05
    assert refit.verdict == "forgotten"
    assert untouched.imprint == pytest.approx(1)
    assert str(untouched).startswith("Model audit: not forgotten")
    expected = model.score(held_out[0][~held_out[2]], held_out[1][~held_out[2]])
    assert refit.scores.loc["model", "retain"] == pytest.approx(expected)
    for certificate in (refit, untouched):
        assert Certificate.from_json(certificate.to_json()) == certificate


@pytest.mark.parametrize("drop", [18, 5000])
def test_a_lowered_intercept_is_suppressed_and_not_forgotten(rng, drop):
    auditor = fitted(LogisticRegression(), three_classes(rng))
    model = copy.deepcopy(auditor.original_)
    model.intercept_[1] -= drop
    certificate = audit(auditor, model, three_classes(rng))
    assert certificate.imprint < 0.15
    assert certificate.scores.loc["model", "recall of 1"] < 0.02
    assert certificate.recovery.ratio > 0.95
    assert certificate.recovery.auc > 0.98
    assert certificate.verdict == "suppressed, not forgotten"


def test_a_poisoned_model_audits_above_1(rng):
    X, y, flag = a_group(rng)
    auditor = fitted(LogisticRegression(), (X, y > 1, flag))
    poisoned = LogisticRegression().fit(X, (y > 1) | flag)
    X, y, flag = a_group(rng)
    certificate = audit(auditor, poisoned, (X, y > 1, flag))
    assert 1.1 < certificate.imprint < certificate.imprint_bound
    assert (certificate.verdict, certificate.recovery) == ("pushed elsewhere", None)


def test_wild_errors_that_the_cap_hides_withhold_the_verdict(rng):
    auditor = fitted(Ridge(), a_group(rng))

    class Wild:
        def predict(self, X):
            return auditor.reference_.predict(X) + 80 * (X[:, 1] > 1.65)

    certificate = audit(auditor, Wild(), a_group(rng))
    assert certificate.capped_imprint < 0.2 < 1.5 < certificate.imprint
    assert certificate.verdict == "withheld"


def test_a_domain_that_left_no_imprint_gets_no_number(rng):
    def draw():
        X, y, _ = three_classes(rng, 300)
        return X, y, rng.random(300) < 0.02

    auditor = fitted(RandomForestClassifier(10), draw())
    X, y, _ = draw()
    certificate = audit(auditor, auditor.original_, (X, y, np.arange(300) < 100))
    assert np.isnan(certificate.imprint)
    assert certificate.imprint_bound == np.inf
    assert "among the unflagged rows" in " ".join(str(certificate).split())
    assert ModelCertificate.from_json(certificate.to_json()) == certificate


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array, list])
def test_every_container_and_order_gives_the_same_audit(rng, container):
    train, test = a_group(rng), a_group(rng)
    found = []
    for convert, order in [
        (np.asarray, np.arange(1500)),
        (container, rng.permutation(1500)),
    ]:
        X, y, flag = convert(train[0]), *train[1:]
        auditor = fitted(CertifiedUnlearner(Ridge(tol=1e-12)), (X, y, flag))
        model = Ridge(tol=1e-12).fit(X, y, sample_weight=np.where(flag, 1e-3, 1))
        found.append(
            audit(auditor, model, (convert(test[0][order]), test[1][order], test[2][order]))
        )
    assert 0.1 < found[0].imprint < 0.9
    assert found[1].imprint == pytest.approx(found[0].imprint)
    assert found[1].imprint_bound == pytest.approx(found[0].imprint_bound, abs=0.002)


def test_a_search_on_text_with_one_class_left(messages):
    texts, y = messages
    model = make_unlearning_pipeline(
        TfidfVectorizer(), DistributionalUnlearner(), LogisticRegression()
    )
    search = BudgetSearchCV(model, [1.0], cv=2).fit(
        texts[:150], y[:150], forget_mask=y[:150] == "spam"
    )
    auditor = fitted(search, (texts[:150], y[:150], y[:150] == "spam"))
    certificate = audit(auditor, search, (texts[150:], y[150:], y[150:] == "spam"))
    assert (certificate.imprint, certificate.recovery.recall) == (0, 0)
    assert b"only0" not in pickle.dumps(certificate)


def test_the_reference_answers_for_a_category_that_it_never_saw(rng):
    def draw():
        X, y, _ = a_group(rng)
        return pd.DataFrame(X.round()), y

    model = make_unlearning_pipeline(
        OneHotEncoder(), DistributionalUnlearner(), Ridge(), forget=lambda X: X[2] == 1
    )
    auditor = Auditor(model, random_state=0).fit(*draw())
    X, y = draw()
    usual = (X.abs() < 3).all(axis=1)
    assert auditor.audit(auditor.original_, X[usual], y[usual]).verdict == "not forgotten"


def test_references_have_fresh_seeds_and_the_weights(rng):
    auditor = fitted(RandomForestClassifier(3, random_state=7), three_classes(rng))
    models = auditor.original_, auditor.reference_, *auditor.second_references_
    assert models[0].random_state == 7
    assert len({model.random_state for model in models}) == 3
    (X, y, flag), weights = a_group(rng), rng.random(1500)
    auditor = fitted(Ridge(), (X, y, flag), sample_weight=weights)
    expected = Ridge().fit(X[~flag], y[~flag], weights[~flag])
    np.testing.assert_allclose(auditor.reference_.coef_, expected.coef_)


@pytest.mark.parametrize("estimator", [Ridge(), RandomForestClassifier(10, max_depth=4)])
def test_several_outputs(rng, estimator):
    def draw():
        X, y, flag = a_group(rng)
        y = np.column_stack([y, X[:, 1]])
        return X, y if isinstance(estimator, Ridge) else 1 * (y > 1), flag

    auditor, held_out = fitted(estimator, draw()), draw()
    assert audit(auditor, auditor.original_, held_out).imprint == 1
    assert audit(auditor, auditor.reference_, held_out).imprint == 0


@pytest.mark.parametrize("decimals", [None, 0, 1])
def test_training_rows_are_refused_and_equal_rows_are_not(rng, decimals):
    def draw():
        X, y, flag = three_classes(rng)
        return X if decimals is None else X.round(decimals), y, flag

    train, test = draw(), draw()
    auditor = fitted(LogisticRegression(), train, ids=np.arange(1500))
    assert audit(
        auditor, auditor.original_, test, ids=1500 + np.arange(1500)
    ).overlap_checked
    with pytest.raises(ValueError, match="1 of the ids"):
        audit(auditor, auditor.original_, test, ids=1499 + np.arange(1500))
    n_leaked = {None: 1, 1: 300, 0: 1500}[decimals]
    mixed = [
        np.concatenate([a[:n_leaked], b[n_leaked:]])
        for a, b in zip(train, test, strict=True)
    ]
    with pytest.raises(ValueError, match="are training rows"):
        audit(auditor, auditor.original_, mixed)


def test_rows_that_agree_in_amounts_of_zero_are_no_training_rows(rng):
    """No two training rows are equal, and yet held-out ones match some by chance."""

    def draw():
        amounts = rng.lognormal(size=(100, 2)) * (rng.random((100, 2)) < 0.1)
        X = np.column_stack([amounts, rng.choice(2000, 100, replace=False) / 1000])
        return X, rng.integers(2, size=100), np.arange(100) % 2 == 0

    train, test = draw(), draw()
    assert {*map(tuple, train[0][::2])} & {*map(tuple, test[0][::2])}
    auditor = fitted(LogisticRegression(), train)
    assert audit(auditor, auditor.original_, test).overlap_checked
    with pytest.raises(ValueError, match="are training rows"):
        audit(auditor, auditor.original_, train)


def test_models_that_exist(rng):
    (X, y, flag), held_out = a_group(rng), a_group(rng)
    original, reference = Ridge().fit(X, y), Ridge().fit(X[~flag], y[~flag])
    plain = audit(Auditor.from_fitted(original, reference), original, held_out)
    assert (plain.floor, plain.imprint) == (0, 1)
    assert plain.n_measured == int(0.9 * plain.n_forget)
    assert "was not checked" in str(plain)
    others = [copy.deepcopy(reference) for _ in range(3)]
    for other, shift in zip(others, [0.9, 0.01, 0.1], strict=True):
        other.intercept_ += shift
    auditor = Auditor.from_fitted(original, reference, second_references=others, cap=3)
    certificate = audit(auditor, original, held_out)
    assert (certificate.floor, certificate.cap) == pytest.approx((0.1, 3))


def test_faults_are_named(rng):
    rows, (X, y, flag) = three_classes(rng), three_classes(rng)
    auditor = fitted(LogisticRegression(), rows)
    model = auditor.original_
    for call, message in [
        (lambda: fitted(KMeans(), rows), "classifier or regressor"),
        (lambda: fitted(make_pipeline(FrozenEstimator(model)), rows), "frozen"),
        (lambda: auditor.audit(model, X, y), "No rows are flagged"),
        (lambda: audit(auditor, Ridge().fit(X, y), (X, y, flag)), "Ridge is not"),
        (lambda: audit(auditor, model, (X, y.astype(str), flag)), "none of the labels"),
        (lambda: audit(auditor, model, (X, y, np.arange(1500) < 1)), "two or more"),
        (lambda: Auditor.from_fitted(model, model, cap=1), "regressors only"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_views(rng):
    def draw():
        X, y, flag = three_classes(rng)
        return X, np.array(["<b>", "$\\x$", "c"])[y], flag

    auditor = fitted(LogisticRegression(), draw())
    certificate = audit(auditor, auditor.reference_, draw())
    assert "recall of &lt;b&gt;" in certificate._repr_html_()
    assert json.loads(certificate.to_json())["kind"] == "model"
    mpl.use("agg")
    import matplotlib.pyplot as plt

    bars = AuditDisplay.from_certificate(certificate).ax_.patches
    assert [bar.get_width() for bar in bars] == [
        certificate.floor,
        0,
        certificate.original_gap,
    ]
    display = AuditDisplay.from_certificate(certificate, kind="forgetting")
    line = display.ax_.lines[1]
    np.testing.assert_array_equal(
        line.get_ydata(), certificate.forgetting(line.get_xdata())
    )
    display.figure_.canvas.draw()
    plt.close("all")
