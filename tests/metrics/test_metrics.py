"""unlearning_scorer and smallest_budget, in searches."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skunlearn import CertifiedUnlearner, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.metrics import (
    generalization_error_divergence,
    smallest_budget,
    unlearning_scorer,
)

N_R = "distributionalunlearner__n_r"
X, Y = load_iris(return_X_y=True)


def classifier(**kwargs):
    steps = DistributionalUnlearner(0.8), LogisticRegression(max_iter=500)
    return make_unlearning_pipeline(*steps, **kwargs)


@pytest.mark.parametrize("nested", [False, True])
def test_search_over_the_whole_grid(routing, messages, nested):
    texts, y = messages
    model = make_unlearning_pipeline(
        TfidfVectorizer(), DistributionalUnlearner(), LogisticRegression()
    )
    prefix = "unlearningpipeline__" * nested
    budgets = [1.0, 0.0, 0.95, 0.3, 0.85]
    search = GridSearchCV(
        make_pipeline(FunctionTransformer(), model) if nested else model,
        {prefix + N_R: budgets},
        scoring=unlearning_scorer(forget_label=None if routing else "spam"),
        refit=smallest_budget(max_forget_ratio=0.5),
        cv=3,
        error_score="raise",
    )
    search.fit(texts, y, **{("" if routing else prefix) + "forget_mask": y == "spam"})
    recall = dict(zip(budgets, search.cv_results_["mean_test_forget"], strict=True))
    assert recall[0.0] > 0.9
    assert recall[1.0] == 0
    assert search.cv_results_["mean_test_retain"].min() > 0.98
    best = min(n_r for n_r in budgets if recall[n_r] <= recall[0.0] / 2)
    assert search.best_params_ == {prefix + N_R: best}
    assert 0.3 < best < 1
    scores = search.scorer_(
        pickle.loads(pickle.dumps(search)), texts, y, forget_mask=y == "spam"
    )
    assert scores["n_removed"] == int(best * np.sum(y == "spam"))


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_regression_search_with_a_rule(routing, scoring):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 2))
    rows[:, 1] = (rows[:, 1] > 0) * rng.normal(size=600)
    y = rows.sum(axis=1) + rng.normal(0, 0.2, 600)
    model = make_unlearning_pipeline(
        DistributionalUnlearner(), Ridge(), forget=lambda X: X[:, 1] != 0
    )
    search = GridSearchCV(
        model,
        {N_R: [0.0, 0.5, 1.0]},
        scoring=unlearning_scorer(scoring),
        refit=smallest_budget(0.6, max_retain_drop=0.01),
        error_score="raise",
    )
    assert search.fit(rows, y).best_params_ == {N_R: 1.0}


def test_cross_validate_equals_a_loop(routing):
    rows, y = load_diabetes(return_X_y=True)
    model = make_unlearning_pipeline(
        DistributionalUnlearner(), Ridge(), forget=lambda X: X[:, 1] > 0
    )
    found = cross_validate(
        model, rows, y, scoring=unlearning_scorer(), cv=KFold(3), n_jobs=2, params={}
    )
    for fold, (train, test) in enumerate(KFold(3).split(rows)):
        predicted, flagged = (
            model.fit(rows[train], y[train]).predict(rows[test]),
            rows[test, 1] > 0,
        )
        for name, part in [("forget", flagged), ("retain", ~flagged)]:
            expected = r2_score(y[test][part], predicted[part])
            assert found[f"test_{name}"][fold] == pytest.approx(expected)
        assert found["test_n_removed"][fold] == np.sum(rows[train, 1] > 0) // 2


def test_mask_then_label_then_rule():
    model = classifier(forget=lambda rows: rows[:, 0] > 6).fit(X, Y, forget_mask=Y == 1)
    right = model.predict(X) == Y
    for scorer, mask, flagged in [
        (unlearning_scorer(forget_label=1), Y == 0, Y == 0),
        (unlearning_scorer(forget_label=1), None, Y == 1),
        (unlearning_scorer(forget_label=[1, 2]), None, Y > 0),
        (unlearning_scorer(), None, X[:, 0] > 6),
    ]:
        assert scorer(model, X, Y, forget_mask=mask) == pytest.approx(
            {
                "forget": right[flagged].mean(),
                "retain": right[~flagged].mean(),
                "n_removed": 40,
            }
        )


def test_a_rule_sees_what_the_outer_steps_give_it():
    model = classifier(forget=lambda rows: rows[:, 0] < -6)
    outer = make_pipeline(FunctionTransformer(np.negative), model).fit(X, Y)
    right = outer.predict(X) == Y
    assert unlearning_scorer()(outer, X, Y)["forget"] == right[X[:, 0] > 6].mean()


def test_says_when_it_cannot_find_the_forget_rows():
    model = classifier().fit(X, Y, forget_mask=Y == 1)
    with pytest.raises(ValueError, match="forget_label=.*metadata routing"):
        unlearning_scorer()(model, X, Y)
    with pytest.raises(ValueError, match="not among the model's classes"):
        unlearning_scorer(forget_label="1")(model, X, Y)
    assert np.isnan(unlearning_scorer(forget_label=1)(model, X[:50], Y[:50])["forget"])


def test_weights_are_routed_to_the_scores(rng):
    weights, split = rng.random(150), [(np.arange(0, 150, 2), np.arange(1, 150, 2))]
    with sklearn.config_context(enable_metadata_routing=True):
        model = classifier()
        model[-1].set_fit_request(sample_weight=False)
        params = {"forget_mask": Y == 1, "sample_weight": weights}
        found = cross_validate(
            model,
            X,
            Y,
            scoring=unlearning_scorer(),
            cv=split,
            params=params,
            return_estimator=True,
        )
    test = split[0][1][Y[1::2] == 1]
    right = found["estimator"][0].predict(X[test]) == 1
    assert found["test_forget"][0] == pytest.approx(
        np.average(right, weights=weights[test])
    )


def results(rows):
    """cv_results_ of one split, from (params, n_removed, forget, retain)."""
    params, *scores = zip(*rows, strict=True)
    return {"params": list(params)} | {
        f"{prefix}_test_{name}": np.array(values)
        for name, values in zip(["n_removed", "forget", "retain"], scores, strict=True)
        for prefix in ["mean", "split0"]
    }


GRID = [
    ({"u__n_r": 0}, 0, 0.8, 0.9),
    ({"u__n_r": 5}, np.nan, np.nan, np.nan),
    ({"u__n_r": 10, "u__strategy": "a"}, 10, 0.4, 0.7),
    ({"u__n_r": 10, "u__strategy": "b"}, 10, 0.4, 0.8),
    ({"u__n_r": 20}, 20, 0.1, 0.89),
]


def test_smallest_budget():
    assert smallest_budget(0.5)(results(GRID)) == 3
    assert smallest_budget(0.5, max_retain_drop=0.01)(results(GRID)) == 4
    assert smallest_budget(1)(results(GRID)) == 0
    no_forget_rows = {
        "split1_test_forget": np.full(5, np.nan),
        "mean_test_forget": np.full(5, np.nan),
    }
    assert smallest_budget(0.5)(results(GRID) | no_forget_rows) == 3


def test_each_model_is_compared_with_itself():
    weak = [
        ({"u__n_r": 0, "C": 0.1}, 0, 0.3, 0.95),
        ({"u__n_r": 5, "C": 0.1}, 5, 0.2, 0.95),
    ]
    assert smallest_budget(0.5)(results(GRID + weak)) == 3


def test_smallest_budget_refusals():
    with pytest.raises(ValueError, match="No candidate reaches.*from 0.8 to 0.1"):
        smallest_budget(0.1)(results(GRID))
    with pytest.raises(ValueError, match="Add n_r=0"):
        smallest_budget()(results(GRID[1:]))
    with pytest.raises(ValueError, match="No candidate has both"):
        smallest_budget()(results(GRID[1:2]))
    with pytest.raises(ValueError, match="needs scoring=unlearning_scorer"):
        smallest_budget()({"mean_test_score": [1.0]})
    with pytest.raises(ValueError, match="max_forget_ratio"):
        smallest_budget(50)
    with pytest.raises(ValueError, match="max_retain_drop"):
        smallest_budget(max_retain_drop=-1)


def test_the_scorer_counts_the_rows_that_a_certified_unlearner_removed():
    remover = CertifiedUnlearner(Ridge()).fit(X, Y)
    scorer, first, second = unlearning_scorer(), np.arange(150) < 7, np.arange(143) < 5
    assert scorer(remover, X, Y, forget_mask=first)["n_removed"] == 0
    remover = remover.unlearn(X, Y, remove=first)
    assert scorer(remover, X, Y, forget_mask=first)["n_removed"] == 7
    remover = remover.unlearn(X[7:], Y[7:], remove=second)
    assert scorer(remover, X, Y, forget_mask=first)["n_removed"] == 12


def test_a_pipeline_is_judged_by_the_loss_of_its_model(rng):
    counts = rng.poisson(X[:, 2])
    model = make_unlearning_pipeline(DistributionalUnlearner(), PoissonRegressor())
    model.fit(X, counts, forget_mask=Y == 2)
    other = PoissonRegressor().fit(X, counts)
    bare = generalization_error_divergence(other, model[-1], X, counts)
    assert generalization_error_divergence(other, model, X, counts) == pytest.approx(bare)
    assert bare != 0
