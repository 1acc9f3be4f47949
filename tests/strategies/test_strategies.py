"""What each strategy deletes, and the protocol for a user's own."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_regressor
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import StratifiedKFold, cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from skunlearn import Auditor, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.strategies import Influence, LikelihoodRatio, Matching, Selective


def ranking(forget, retain, strategy, metric="euclidean", **labels):
    u = DistributionalUnlearner(strategy=strategy, metric=metric, random_state=0)
    return u.fit(forget, retain, **labels).ranking_


def test_linear_score_is_the_gaussian_log_likelihood_ratio(pair):
    forget, retain = pair
    squares = cdist(forget, [retain.mean(0), forget.mean(0)], "sqeuclidean")
    assert (
        ranking(*pair, "likelihood_ratio").tolist()
        == np.argsort(squares @ [-1, 1]).tolist()
    )


@pytest.mark.parametrize("metric", ["cosine", "mahalanobis"])
def test_published_differences_of_distances(pair, metric):
    forget, retain = pair
    extra = {"VI": np.linalg.inv(np.cov(retain.T))} if metric == "mahalanobis" else {}
    distances = cdist(forget, [retain.mean(0), forget.mean(0)], metric, **extra)
    expected = np.argsort(distances @ [-1, 1])
    assert ranking(*pair, "likelihood_ratio", metric).tolist() == expected.tolist()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_classifier_is_cross_fitted(pair, container):
    classifier, y = LogisticRegression(), np.repeat([1, 0], [120, 150])
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    logits = cross_val_predict(
        classifier, np.vstack(pair), y, cv=cv, method="decision_function"
    )
    found = ranking(*map(container, pair), LikelihoodRatio(classifier, cv=3))
    assert found.tolist() == np.argsort(-logits[:120]).tolist()
    # In-sample, a tree would give every forget row the same score.
    assert np.ptp(LikelihoodRatio(DecisionTreeClassifier()).scores(*pair)) == 1


def distances_along(forget, retain, order):
    """From the edited mean to the retain mean, at each budget."""
    kept_sums = np.cumsum((forget - retain.mean(0))[order[::-1]], axis=0)[::-1]
    return np.linalg.norm(kept_sums, axis=1) / (len(retain) + np.arange(len(forget), 0, -1))


def test_matching_needs_a_quarter_of_the_deletions_and_does_not_overshoot(rng):
    forget, retain = rng.standard_normal((2, 10_000, 100))
    forget += 0.05
    paths = {
        name: distances_along(forget, retain, ranking(forget, retain, name))
        for name in ["selective", "matching", "likelihood_ratio"]
    }
    halved = {name: np.argmax(path <= path[0] / 2) for name, path in paths.items()}
    assert halved["matching"] <= halved["selective"] / 4
    assert paths["matching"][4000:].max() < 0.02 < 0.1 < paths["likelihood_ratio"][7000]


@pytest.mark.parametrize("shift", [0.02, 0.1, 1])
def test_matching_in_passes_is_nearly_as_good(rng, monkeypatch, shift):
    forget, retain = rng.normal(size=(2, 30_000, 20)) * np.geomspace(0.3, 3, 20)
    forget += shift

    def distances(n_held):
        monkeypatch.setattr("skunlearn.strategies._matching.MIN_HELD_ROWS", n_held)
        steps = (forget - retain.mean(axis=0))[ranking(forget, retain, "matching")[::-1]]
        return np.linalg.norm(steps.cumsum(axis=0)[::-1], axis=1)[::300]

    monkeypatch.setattr("skunlearn.strategies._matching.MAX_HELD_VALUES", 0)
    in_passes, in_memory = distances(10_000), distances(30_000)
    noise = np.sqrt(len(forget) * forget.var(axis=0).sum())
    assert np.max(in_passes - in_memory) < 0.02 * in_memory[0] + 0.75 * noise


def test_matching_under_mahalanobis_ignores_linear_maps(pair, rng):
    mixing = rng.normal(size=(4, 4))
    mixed = ranking(*(rows @ mixing for rows in pair), "matching", "mahalanobis")
    assert mixed.tolist() == ranking(*pair, "matching", "mahalanobis").tolist()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("labelled", [True, False])
def test_influence_forgets_a_class_with_far_fewer_deletions(labelled, container):
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)

    def scores(strategy):
        u = DistributionalUnlearner(0.65, strategy=strategy)
        keep = u.select(container(X), y if labelled else None, forget_mask=y == 8).keep_mask
        right = (
            LogisticRegression(max_iter=500).fit(X[keep], y[keep]).predict(X_test) == y_test
        )
        return right[y_test == 8].mean(), right[y_test != 8].mean()

    recall, retained = scores(Influence(n_starts=3, n_steps=15))
    assert (
        recall
        < 0.45
        < 0.55
        < min(scores(rule)[0] for rule in ["selective", "likelihood_ratio"])
    )
    assert retained > 0.96


def subgroup(rng, n, regression):
    """A fifth of the rows have two features of their own, which decide their labels."""
    X, flagged = rng.normal(size=(n, 4)), rng.random(n) < 0.2
    X[~flagged, 2:] = X[flagged, :2] = 0
    signal = 2 * X.sum(axis=1) + rng.logistic(size=n)
    return X, np.round(signal).astype(int) if regression else signal > 0, flagged


def shifted_group(rng, n, regression):
    """A third of the rows have a mark, and a higher label that the mark explains."""
    flagged = rng.random(n) < 0.33
    X = np.column_stack([rng.normal(size=(n, 3)), flagged])
    signal = X[:, 0] + X[:, 1] + flagged * (1 + X[:, 2] / 2) + rng.logistic(size=n)
    return X, signal if regression else signal > 0, flagged


def imprint_after(model, train, test):
    auditor = Auditor(model, random_state=0).fit(*train[:2], forget_mask=train[2])
    model.fit(*train[:2], forget_mask=train[2])
    return auditor.audit(model, *test[:2], forget_mask=test[2]).imprint


@pytest.mark.parametrize("n_r", [0.6, 0.9, 0.98])
@pytest.mark.parametrize(
    "last", [LogisticRegression(), Ridge(), LGBMRegressor(n_estimators=20, verbose=-1)]
)
def test_influence_brings_a_group_to_the_model_that_never_saw_it(rng, last, n_r):
    train, test = (shifted_group(rng, 3000, is_regressor(last)) for _ in range(2))
    ours, random = (
        imprint_after(make_unlearning_pipeline(u, last), train, test)
        for u in (
            DistributionalUnlearner(n_r, strategy=s, random_state=0)
            for s in ("influence", "random")
        )
    )
    assert ours <= min(0.4, random / 2)


def test_influence_ranks_for_a_given_estimator_as_a_pipeline_does(rng):
    X, y, flagged = shifted_group(rng, 600, regression=False)
    u = DistributionalUnlearner(strategy=Influence(estimator=GaussianNB()))
    model = make_unlearning_pipeline(
        DistributionalUnlearner(strategy="influence"), GaussianNB()
    )
    expected = model.fit(X, y, forget_mask=flagged).selection_.removed_ids
    assert u.select(X, y, forget_mask=flagged).removed_ids.tolist() == expected.tolist()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_influence_on_a_group_with_many_classes_features_and_weights(rng, container):
    def draw():
        X, y, flagged = shifted_group(rng, 2400, regression=True)
        noise = 0.1 * (rng.random((2400, 200)) < 0.05)
        return container(np.hstack([X, noise])), np.digitize(y, [-1, 1]), flagged

    (X, y, flagged), test, weights = draw(), draw(), rng.integers(1, 4, 2400)
    u = DistributionalUnlearner(0.6, strategy="influence")
    model = make_unlearning_pipeline(u, LogisticRegression(max_iter=500))
    arguments = {"forget_mask": flagged, "sample_weight": weights}
    auditor = Auditor(model, random_state=0).fit(X, y, **arguments)
    assert (
        auditor.audit(model.fit(X, y, **arguments), *test[:2], forget_mask=test[2]).imprint
        < 0.5
    )


def test_influence_spares_the_other_classes(rng):
    y = np.arange(3000) % 3
    X = rng.normal(size=(3000, 2)) + np.array([[0, 0], [1, 1], [2, 0]])[y]
    u = DistributionalUnlearner(0.5, strategy="influence")
    model = make_unlearning_pipeline(u, LogisticRegression()).fit(X, y, forget_mask=y == 1)
    original = LogisticRegression().fit(X, y)
    assert model.score(X[y == 1], y[y == 1]) < original.score(X[y == 1], y[y == 1]) / 2
    assert model.score(X[y != 1], y[y != 1]) >= original.score(X[y != 1], y[y != 1])


def test_influence_labels_arrive_alike_through_fit_and_select(rng):
    X, y, flagged = subgroup(rng, 300, regression=True)
    strategy = Influence(task="regression", n_starts=1)
    found = ranking(
        X[flagged], X[~flagged], strategy, y_forget=y[flagged], y_retain=y[~flagged]
    )
    u = DistributionalUnlearner(strategy=Influence(n_starts=1))
    u.select(X, y + 0.5, forget_mask=flagged)
    assert u.ranking_.tolist() == found.tolist()
    # With a step in between, the pipeline's model is refitted and not stood in for.
    model = make_unlearning_pipeline(u, FunctionTransformer(), Ridge())
    u = DistributionalUnlearner(strategy=Influence(estimator=Ridge()))
    u.select(X, y + 0.5, forget_mask=flagged)
    assert (
        model.fit(X, y + 0.5, forget_mask=flagged)[0].ranking_.tolist()
        == u.ranking_.tolist()
    )


def test_influence_with_many_classes_wide_rows_and_odd_units(rng):
    forget, retain = (
        sparse.random_array((n, 500), density=0.02, random_state=rng) for n in (60, 200)
    )
    labels = {"y_forget": np.arange(60).astype(str), "y_retain": np.arange(200).astype(str)}
    quick = Influence(n_steps=3, n_starts=1)
    found = ranking(forget, retain, quick, **labels)
    assert sorted(found) == list(range(60))
    assert ranking(forget * 1024, retain * 1024, quick, **labels).tolist() == found.tolist()


@pytest.mark.parametrize("strategy", ["likelihood_ratio", "matching", "influence"])
@pytest.mark.parametrize(
    ("forget", "retain"),
    [([1], [2]), ([1, 1, 1], [1, 1]), ([[0, 0]] * 40, [[0, 0]] * 40), ([5, 9, 7], [0])],
)
def test_tiny_and_constant_samples(strategy, forget, retain):
    assert sorted(ranking(forget, retain, strategy)) == list(range(len(forget)))


class NearestFirst:
    def scores(self, forget, retain, *, y_forget, y_retain, random_state):
        self.memory = forget.copy()
        assert (y_forget.tolist(), y_retain.tolist(), random_state) == (
            [1] * 120,
            [0] * 150,
            0,
        )
        forget[:] = -Selective().scores(forget, retain)[:, None]
        return forget[:, 0]


def test_a_users_own_strategy(pair):
    strategy, before = NearestFirst(), pair[0].copy()
    u = DistributionalUnlearner(strategy=strategy).fit(
        *pair, y_forget=[1] * 120, y_retain=[0] * 150
    )
    assert u.ranking_.tolist() == ranking(*pair, "selective")[::-1].tolist()
    assert u.certify_.strategy == "NearestFirst (custom)"
    assert b"memory" not in pickle.dumps(u)
    np.testing.assert_array_equal(pair[0], before)


@pytest.mark.parametrize("scores", [np.zeros(5), np.full(120, np.nan), ["a"] * 120, None])
def test_bad_scores(pair, scores):
    class Broken:
        def scores(self, *args, **kwargs):
            return scores

    with pytest.raises(ValueError, match="for each of the 120 forget rows"):
        ranking(*pair, Broken())


@pytest.mark.parametrize(
    ("strategy", "metric", "message"),
    [
        ("matching", "cosine", "metric must be 'euclidean' or 'mahalanobis'"),
        (Matching(n_steps=0), "euclidean", "n_steps must be"),
        (Influence(forget_ratio=1), "euclidean", "forget_ratio must be"),
        (Influence(task="ranking"), "euclidean", "task must be"),
        (LikelihoodRatio(Ridge()), "euclidean", "classifier must be"),
        (LikelihoodRatio(LogisticRegression(), cv=500), "euclidean", "cv=500 needs"),
        (Influence, "euclidean", "strategy must be"),
    ],
)
def test_bad_settings(pair, strategy, metric, message):
    with pytest.raises(ValueError, match=message):
        ranking(*pair, strategy, metric)


def test_names_in_the_certificate_and_progress(pair, capsys):
    for strategy, name in [
        (Matching(), "matching"),
        (Matching(n_steps=7), "Matching(n_steps=7)"),
    ]:
        assert (
            DistributionalUnlearner(strategy=strategy).fit(*pair).certify_.strategy == name
        )
    assert not capsys.readouterr().err
    DistributionalUnlearner(strategy="matching", verbose=True).fit(*pair)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize("last", [LogisticRegression(), GaussianNB()])
@pytest.mark.parametrize("n_forget", [2, 40])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_influence_on_a_group_that_holds_all_of_one_class(rng, last, n_forget, n_classes):
    flagged = np.arange(200) < n_forget
    y = np.where(flagged, -(np.arange(200) % 2), np.arange(200) % (n_classes - 1))
    X = rng.normal(size=(200, 3)) + y[:, None]
    model = make_unlearning_pipeline(
        DistributionalUnlearner(0.5, strategy="influence"), last
    )
    # The reference has no such class, so its rows are what leaves the imprint.
    removed = model.fit(X, y, forget_mask=flagged).selection_.removed_indices
    assert np.mean(y[removed] == -1) > 0.7
