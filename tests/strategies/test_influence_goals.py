"""The "influence" ranking with units, weights, several outputs, wide rows and each goal."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skunlearn import (
    Auditor,
    BudgetSearchCV,
    DistributionalUnlearner,
    make_unlearning_pipeline,
)
from skunlearn.strategies import Influence
from skunlearn.strategies._refitting import Refits
from skunlearn.strategies._units import Units

TREES = ExtraTreesRegressor(10, min_samples_leaf=10, random_state=0)


def marked_group(rng, n=1800):
    """A third of the rows have a mark, and a higher target that the mark explains."""
    flagged = np.arange(n) < n // 3
    X = np.column_stack([rng.normal(size=(n, 3)), flagged])
    return X, X[:, 0] + flagged + 1.5 * rng.normal(size=n), flagged


def imprints(last, train, test, n_r=0.6, strategies=("influence", "random"), **params):
    arguments, found = {"forget_mask": train[2], **params}, []
    auditor = Auditor(last, random_state=0).fit(*train[:2], **arguments)
    for strategy in strategies:
        unlearner = DistributionalUnlearner(n_r, strategy=strategy, random_state=0)
        model = make_unlearning_pipeline(unlearner, last).fit(*train[:2], **arguments)
        found.append(auditor.audit(model, *test[:2], forget_mask=test[2]).imprint)
    return found


@pytest.mark.parametrize("last", [Ridge(), TREES])
def test_whole_units_are_chosen_so_that_their_pulls_cancel(rng, last):
    (X, y, flagged), test = marked_group(rng), marked_group(rng)
    ids = np.arange(1800) // 3
    y = y + rng.normal(size=600)[ids]
    ours, random = imprints(last, (X, y, flagged), test, 0.75, ids=ids)
    assert ours < 0.4 < 0.6 < random


@pytest.mark.parametrize("last", [Ridge(), TREES])
def test_several_targets(rng, last):
    def draw():
        X, y, flagged = marked_group(rng)
        return X, np.c_[y, X[:, 1] - flagged + 1.5 * rng.normal(size=1800)], flagged

    ours, random = imprints(last, draw(), draw(), 0.75)
    assert ours < 0.4 < 0.6 < random


def test_several_labels(rng):
    def draw():
        X, y, flagged = marked_group(rng)
        return X, np.c_[y + 2 * flagged > 1, X[:, 1] + flagged > 0.5].astype(int), flagged

    tree = DecisionTreeClassifier(min_samples_leaf=20, random_state=0)
    ours, random = imprints(tree, draw(), draw(), 0.8)
    assert ours < random - 0.2


def test_wide_rows_are_ranked_in_a_subspace_that_keeps_the_domain(rng):
    turn = np.linalg.qr(rng.normal(size=(200, 200)))[0]

    def draw():
        # The mark varies less than any of the noise, so principal axes would miss it.
        X, y, flagged = marked_group(rng, 6000)
        return np.c_[X, rng.normal(size=(6000, 196))] @ turn, y + flagged, flagged

    ours, random = imprints(Ridge(), draw(), draw(), 0.85)
    assert ours < 0.25 < 0.75 < random


@pytest.mark.parametrize("filled", [0.05, 0.6])
def test_wide_rows_get_one_ranking_dense_or_sparse(rng, filled):
    y = np.arange(400) % 2
    X = (rng.normal(size=(400, 170)) + y[:, None]) * (rng.random((400, 170)) < filled)
    u = DistributionalUnlearner(strategy=Influence(n_starts=1, n_steps=8))
    dense, other = (u.select(m, y, forget_mask=y == 1) for m in (X, sparse.csr_array(X)))
    assert dense.keep_mask.tolist() == other.keep_mask.tolist()


def test_a_class_goes_by_its_weights(rng):
    y = np.arange(800) % 2
    X, weights = rng.normal(size=(800, 2)) + y[:, None], np.ones(800)
    weights[1:200:2] = 20
    u = DistributionalUnlearner(0.3, strategy="influence")
    heavy = [
        np.mean(u.select(X, y, forget_mask=y == 1, sample_weight=w).removed_indices < 200)
        for w in (weights, None)
    ]
    assert heavy[0] > 0.6 > 0.4 > heavy[1]


def test_the_model_itself_chooses_among_a_classs_rankings(rng):
    X = np.r_[np.linspace(0, 1, 90), rng.random(90)][:, np.newaxis]
    y = np.arange(180) < 90

    def residuals(kept):
        rows = np.r_[kept, np.ones(90, bool)]
        said = KNeighborsClassifier(1).fit(X[rows], y[rows]).predict(X[:90])
        return 1.0 * ~said[:, np.newaxis]

    refits = Refits(residuals, X[:90], np.ones(90), Units(None, 90))
    # One order claims to delete half of the rows, and deletes the same one each time.
    useless, useful = np.zeros(90, int), np.arange(90)
    for orders in ([useless, useful], [useful, useless]):
        assert refits.best_of(orders, 0.3, rng) is useful


def test_the_search_tunes_the_ranking_for_a_moved_threshold(rng):
    y = np.arange(2400) % 2
    X = rng.normal(size=(2400, 6)) + 0.6 * y[:, None]
    model = make_unlearning_pipeline(
        DistributionalUnlearner(strategy="influence"), LogisticRegression()
    )
    search = BudgetSearchCV(model, [0.82, 1.0], max_recovered_ratio=0.5, cv=2)
    search.fit(X, y, forget_mask=y == 1)
    strategy = search.best_params_["distributionalunlearner__strategy"]
    assert (strategy.moved_threshold, search.goals_) == (True, {"max_recovered_ratio": 0.5})
    again = clone(model).set_params(**search.best_params_).fit(X, y, forget_mask=y == 1)
    assert again.certify_.removed_digest == search.certify_.removed_digest

    untuned = clone(search).set_params(
        estimator__distributionalunlearner__strategy=Influence(), refit=False
    )
    ratios = [
        each.cv_results_["mean_test_recovered_ratio"][1]
        for each in (search, untuned.fit(X, y, forget_mask=y == 1))
    ]
    assert ratios[0] < ratios[1] - 0.05


def test_an_estimator_needs_labels(pair):
    with pytest.raises(ValueError, match="needs the rows' labels"):
        DistributionalUnlearner(strategy=Influence(estimator=Ridge())).fit(*pair)
