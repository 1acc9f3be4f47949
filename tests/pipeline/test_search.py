"""BudgetSearchCV gives GridSearchCV's answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder

from skunlearn import (
    Auditor,
    BudgetSearchCV,
    DistributionalUnlearner,
    make_unlearning_pipeline,
)
from skunlearn.families import Gaussian
from skunlearn.metrics import smallest_budget, unlearning_scorer
from skunlearn.strategies import Influence, Selective

N_R = "distributionalunlearner__n_r"
X, Y = load_iris(return_X_y=True)
IRIS = make_unlearning_pipeline(DistributionalUnlearner(), GaussianNB())


def assert_same_results(ours, stock):
    assert ours.cv_results_.keys() == stock.cv_results_.keys()
    for key, expected in stock.cv_results_.items():
        if key == "params":
            assert ours.cv_results_[key] == expected
        elif not key.endswith("_time"):
            assert list(ours.cv_results_[key]) == pytest.approx(list(expected)), key
    assert (ours.best_index_, ours.best_params_) == (stock.best_index_, stock.best_params_)
    assert ours.certify_ == stock.best_estimator_.certify_


@pytest.mark.parametrize(
    "strategy", ["random", "selective", Influence(n_steps=4, n_starts=1)]
)
def test_text(routing, messages, strategy):
    texts, y = messages
    unlearner = DistributionalUnlearner(strategy=strategy, random_state=0)
    model = make_unlearning_pipeline(
        TfidfVectorizer().fit(texts), unlearner, LogisticRegression()
    )
    ours = BudgetSearchCV(model, 5, max_retain_drop=0.01, cv=3).fit(
        texts, y, forget_mask=y == "spam"
    )
    stock = GridSearchCV(
        model,
        {N_R: [0.0, 0.25, 0.5, 0.75, 1.0]},
        scoring=unlearning_scorer(forget_label="spam"),
        refit=smallest_budget(max_retain_drop=0.01),
        cv=3,
    ).fit(texts, y, forget_mask=y == "spam")
    assert_same_results(ours, stock)
    np.testing.assert_array_equal(ours.predict_proba(texts), stock.predict_proba(texts))
    assert f"only{ours.selection_.removed_ids[0]:04d}here".encode() not in pickle.dumps(
        ours
    )


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_regression_with_weights_groups_and_counts(routing, rng, n_jobs):
    rows, y = load_diabetes(return_X_y=True, as_frame=True)
    params = {
        "sample_weight": rng.random(442),
        "groups": np.arange(442) % 9,
        "forget_mask": rows["sex"] > 0,
    }
    settings = {
        "scoring": "neg_mean_absolute_error",
        "cv": GroupKFold(3),
        "max_forget_ratio": 0.99,
    }
    with sklearn.config_context(enable_metadata_routing=True):
        last = Ridge().set_fit_request(sample_weight=True)
        model = make_unlearning_pipeline(DistributionalUnlearner(), last)
        scorer = unlearning_scorer(settings["scoring"])
        stock = GridSearchCV(
            model,
            {N_R: [0, 100, 50]},
            scoring=scorer,
            refit=smallest_budget(0.99),
            cv=settings["cv"],
        )
        stock.fit(rows, y, **params)
    ours = BudgetSearchCV(model, [100, 50], n_jobs=n_jobs, **settings).fit(
        rows, y, **params
    )
    assert_same_results(ours, stock)
    assert ours.feature_names_in_.tolist() == rows.columns.tolist()
    assert len(pd.DataFrame(ours.cv_results_)) == 3


def test_ranks_once_for_each_fold(monkeypatch, capsys):
    calls, scores = [], Selective._scores
    monkeypatch.setattr(
        Selective, "_scores", lambda *args: calls.append(1) or scores(*args)
    )
    BudgetSearchCV(IRIS, cv=4, verbose=True).fit(X, Y, forget_mask=Y == 2)
    assert len(calls) == 4 + 1
    assert "80/80" in capsys.readouterr().err


def test_nests_in_cross_validate(routing):
    search = BudgetSearchCV(IRIS, 5, cv=2)
    scoring, params = unlearning_scorer(forget_label=2), {"forget_mask": Y == 2}
    found = cross_validate(search, X, Y, cv=2, scoring=scoring, params=params)
    assert found["test_forget"].max() < 0.7
    assert found["test_n_removed"].min() > 0


def test_when_no_budget_qualifies():
    search = BudgetSearchCV(IRIS, 5).fit(X, Y, forget_mask=Y == 2)
    best = search.best_estimator_
    with pytest.raises(ValueError, match="No candidate reaches.*refit=False"):
        search.set_params(budgets=[0.1]).fit(X, Y, forget_mask=Y == 2)
    assert search.best_estimator_ is best
    search.set_params(refit=False).fit(X, Y, forget_mask=Y == 2)
    assert search.cv_results_["params"] == [{N_R: 0.0}, {N_R: 0.1}]
    assert not any(
        hasattr(search, name) for name in ["best_params_", "best_estimator_", "predict"]
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budgets": [0, 0.5, 1]}, "mixes counts"),
        ({"budgets": [0.5, 2.0]}, "out of range"),
        ({"budgets": [45]}, "every training fold.*40 forget rows"),
        ({"budgets": 1}, "at least 2"),
        ({"budgets": 0.5}, "budgets must be an int"),
        ({"budgets": []}, "sequence of numbers"),
        ({"budgets": [True]}, "sequence of numbers"),
        ({"max_forget_ratio": 2}, "max_forget_ratio"),
        ({"estimator": GaussianNB()}, "must be an UnlearningPipeline"),
    ],
)
def test_bad_settings(settings, message):
    search = BudgetSearchCV(**{"estimator": IRIS} | settings)
    with pytest.raises(ValueError, match=message):
        search.fit(X, Y, forget_mask=Y == 2)
    with pytest.raises(NotFittedError):
        search.predict(X)


def test_nan_is_named():
    rows = np.where(np.arange(150)[:, None] == 140, np.nan, X)
    with pytest.raises(ValueError, match="contains NaN"):
        BudgetSearchCV(IRIS).fit(rows, Y, forget_mask=Y == 2)


def test_default_folds_share_out_the_flagged_rows_of_a_sorted_table(rng):
    x, flag = rng.normal(size=(300, 2)), np.arange(300) < 30
    x[flag] += 4
    y = np.where(flag, -3 * x[:, 0], x[:, 0]) + x[:, 1]
    model = make_unlearning_pipeline(DistributionalUnlearner(), Ridge())
    search = BudgetSearchCV(model, 2, refit=False).fit(x, y, forget_mask=flag)
    assert [search.cv_results_[f"split{k}_test_n_removed"][1] for k in range(5)] == [24] * 5
    assert np.isfinite(search.cv_results_["mean_test_forget"]).all()
    with pytest.raises(ValueError, match="training rows of fold 0 have no flagged row"):
        search.set_params(cv=KFold(5)).fit(x, y, forget_mask=flag)
    with pytest.warns(UserWarning, match="test rows of fold 2 have no flagged row"):
        search.set_params(cv=KFold(3)).fit(x, y, forget_mask=np.roll(flag, 85))


def test_default_folds_and_budgets_keep_a_person_whole(rng):
    person = rng.permutation(np.repeat(np.arange(100), 6))
    x, y = rng.normal(size=(100, 5))[person], rng.integers(2, size=100)[person]
    model = make_unlearning_pipeline(DistributionalUnlearner(), KNeighborsClassifier(1))
    search = BudgetSearchCV(model, [0, 10, 20], max_forget_ratio=1.0)
    results = search.fit(x, y, forget_mask=person < 40, ids=person).cv_results_
    assert results["mean_test_n_removed"].tolist() == [0, 6, 18]
    # The labels are noise, so only a person on both sides of a split can score well.
    assert results["mean_test_retain"].max() < 0.7
    search.fit(x, y, forget_mask=person < 40, groups=person)
    assert search.cv_results_["mean_test_retain"].max() < 0.7
    assert (
        search.fit(x, y, forget_mask=person < 40).cv_results_["mean_test_retain"][0] > 0.95
    )


def test_a_budget_that_fails_gets_the_error_score():
    kinds = pd.DataFrame({"kind": np.array(list("xyz"))[Y]})
    model = make_unlearning_pipeline(
        OneHotEncoder(), DistributionalUnlearner(), LogisticRegression()
    )
    search = BudgetSearchCV(model, [0.98, 1.0])
    with pytest.warns(FitFailedWarning, match="(?s)5 of 15 fits.*unknown categories"):
        search.fit(kinds, Y, forget_mask=Y == 1)
    assert search.best_params_ == {N_R: 0.98}
    assert np.isnan(search.cv_results_["mean_test_forget"]).tolist() == [False, False, True]
    with pytest.raises(ValueError, match="unknown categories"):
        search.set_params(error_score="raise").fit(kinds, Y, forget_mask=Y == 1)


@pytest.mark.parametrize(
    ("top", "advice"), [(0.5, "Add larger"), (1.0, "Even deleting every")]
)
def test_larger_budgets_are_advised_only_if_there_are_any(top, advice):
    with pytest.raises(ValueError, match=advice):
        BudgetSearchCV(IRIS, [top], max_forget_ratio=0.5).fit(
            X, Y, forget_mask=np.arange(150) % 5 == 0
        )


def test_a_budget_that_a_search_chose_is_not_recorded_as_fixed(rng):
    y = np.arange(400) % 2
    x = rng.normal(size=(400, 2)) + 2 * y[:, None]
    unlearner = DistributionalUnlearner(1.0, family=Gaussian(1.0))
    model = make_unlearning_pipeline(unlearner, GaussianNB())
    grid = GridSearchCV(model, {N_R: [0.5, 1.0]}).fit(x, y, forget_mask=y == 1)
    for found in (
        grid.best_estimator_,
        BudgetSearchCV(model, 3).fit(x, y, forget_mask=y == 1),
    ):
        assert not found.certify_.geometry.fixed_design
    assert model.fit(x, y, forget_mask=y == 1).certify_.geometry.fixed_design


def test_the_goal_for_a_group_is_the_imprint(rng):
    def draw():
        flag = rng.random(2000) < 0.3
        x = np.column_stack([rng.normal(size=(2000, 2)), flag])
        return x, x[:, 0] + flag + rng.normal(size=2000), flag

    (x, y, flag), test = draw(), draw()
    model = make_unlearning_pipeline(DistributionalUnlearner(strategy="influence"), Ridge())
    auditor, budgets = Auditor(model, random_state=0).fit(x, y, forget_mask=flag), []
    for given, goal in [(None, 0.5), (0.1, 0.1)]:
        search = BudgetSearchCV(model, 11, max_imprint=given, cv=3).fit(
            x, y, forget_mask=flag
        )
        before, chosen = search.cv_results_["mean_test_imprint"][search.best_index_ - 1 :][
            :2
        ]
        assert chosen <= goal < before
        audited = auditor.audit(search, *test[:2], forget_mask=test[2]).imprint
        assert audited == pytest.approx(chosen, abs=0.05)
        budgets.append(search.best_params_[N_R])
    assert budgets[0] < budgets[1] < 0.8
    with pytest.raises(ValueError, match="max_imprint=0.1.*takes the imprint from 1 to"):
        search.set_params(budgets=[0.1]).fit(x, y, forget_mask=flag)
    with pytest.raises(ValueError, match="whole classes"):
        search.set_params(max_recovered_ratio=0.5).fit(x, y, forget_mask=flag)


def test_a_limit_on_what_a_threshold_gets_back_needs_more_deletions(rng):
    y = np.arange(900) % 3
    x = rng.normal(size=(900, 3)) + 2 * np.eye(3)[y]
    model = make_unlearning_pipeline(
        DistributionalUnlearner(strategy="random", random_state=0), LogisticRegression()
    )
    search = BudgetSearchCV(model, [0.95, 1.0], max_forget_ratio=0.5, cv=3)
    assert search.fit(x, y, forget_mask=y == 1).best_params_ == {N_R: 0.95}
    search.set_params(max_recovered_ratio=0.5).fit(x, y, forget_mask=y == 1)
    assert search.best_params_ == {N_R: 1.0}
    assert search.cv_results_["mean_test_recovered_ratio"] == pytest.approx(
        [1, 1, 0], abs=0.1
    )
