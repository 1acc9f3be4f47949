"""Each bound of an audit holds at its rate, against a truth from very many rows."""

import numpy as np
import pytest
from simulation import allowed_failures
from sklearn.base import clone, is_regressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier

from skunlearn import Auditor
from skunlearn.audit import _betting, _forgetting, _measure
from skunlearn.tradeoff import discrete

DELTA = 0.05
ESTIMATORS = {
    "logistic": LogisticRegression(),
    "ridge": Ridge(),
    "forest": RandomForestClassifier(10, min_samples_leaf=5, random_state=0),
    "hard labels": RidgeClassifier(),
}


def draw(rng, n, regression):
    """As many forget as retain rows. In the domain the label follows another rule."""
    flag = np.arange(2 * n) < n
    X = rng.normal(size=(2 * n, 4)) + 1.5 * np.outer(flag, [0, 0, 1, 1])
    y = 2 * X[:, 0] + X[:, 1] + flag * (4 + X[:, 2]) - 1 + rng.logistic(size=2 * n)
    return X, y if regression else y > 0, flag


class World:
    """An auditor, a model that kept a fifth of the domain, and the truth about them."""

    def __init__(self, name):
        rng, estimator = np.random.default_rng(0), ESTIMATORS[name]
        self.regression = is_regressor(estimator)
        X, y, flag = draw(rng, 1000, self.regression)
        self.auditor = a = Auditor(estimator, random_state=0).fit(X, y, forget_mask=flag)
        self.model = clone(estimator).fit(X[920:], y[920:])
        X, y, flag = draw(rng, 100_000, self.regression)
        models = [self.model, a.original_, *a.second_references_, a.reference_]
        if hasattr(estimator, "predict_proba"):
            *said, base = (each.predict_proba(X[flag])[:, 1] for each in models)
        else:
            *said, base = (each.predict(X[flag]) * 1.0 for each in models)
        cap = a.cap_ or 1
        gap, self.original_gap, floor = (
            np.minimum(abs(s - base), cap).mean() for s in said
        )
        self.imprint = (gap - floor) / (self.original_gap - floor)
        errors = [abs(each.predict(X[~flag]) * 1.0 - y[~flag]) for each in models[:2]]
        self.retain_loss = np.clip(errors[0] - errors[1], -cap, cap).mean()
        if not self.regression:
            self.x = np.linspace(0, 1, 51)
            laws = [np.append(p, 1 - p) / len(p) for p in (*said[:2], base)]
            self.curves = [discrete(law, laws[2])(self.x) for law in laws[:2]]

    def audit(self, rng, n=500, copies=1, with_ids=False):
        X, y, flag = (each.repeat(copies, axis=0) for each in draw(rng, n, self.regression))
        ids = None
        if with_ids:
            X, ids = X + 1e-6 * rng.normal(size=X.shape), np.arange(len(X)) // copies
        return self.auditor.audit(self.model, X, y, forget_mask=flag, ids=ids)

    def faults(self, c):
        found = [c.imprint_bound < self.imprint, c.retain_loss_bound < self.retain_loss]
        if not self.regression:
            claims = c.forgetting(self.x), c.original_forgetting(self.x)
            found += [
                np.any(a > b + 1e-9) for a, b in zip(claims, self.curves, strict=True)
            ]
        return found


@pytest.fixture(scope="module", params=ESTIMATORS)
def world(request):
    return World(request.param)


@pytest.mark.parametrize("trials", [20, pytest.param(300, marks=pytest.mark.slow)])
def test_every_bound_covers_and_the_imprint_is_tight(world, rng, trials):
    audits = [world.audit(rng) for _ in range(trials)]
    assert sum(any(world.faults(c)) for c in audits) <= allowed_failures(trials, DELTA)
    assert np.mean([c.capped_imprint or c.imprint for c in audits]) == pytest.approx(
        world.imprint, abs=0.03
    )
    excess = np.mean([c.imprint_bound for c in audits]) - world.imprint
    assert world.original_gap > 0.3
    assert excess < (0.07 if isinstance(world.model, LogisticRegression) else 0.15)


def test_estimates_in_place_of_the_bounds_fail(world, rng, monkeypatch):
    for module in (_measure, _forgetting):
        monkeypatch.setattr(module, "upper_mean", lambda values, _: values.mean())
    monkeypatch.setattr(
        _measure, "upper_imprint", lambda m, o, f, _: np.mean(m - f) / np.mean(o - f)
    )
    faults = np.sum([world.faults(world.audit(rng)) for _ in range(30)], axis=0)
    assert faults.min() > allowed_failures(30, DELTA)


@pytest.mark.parametrize("with_ids", [False, True], ids=["copies", "ids"])
def test_copies_and_ids_count_once(rng, monkeypatch, with_ids):
    world = World("logistic")

    def failures():
        audits = (world.audit(rng, 40, 50, with_ids) for _ in range(20))
        return sum(any(world.faults(each)) for each in audits)

    assert failures() <= allowed_failures(20, DELTA)
    monkeypatch.setattr(_measure, "readings_of", lambda *_: [(np.arange(2000),) * 2])
    assert failures() > allowed_failures(20, DELTA)


@pytest.mark.parametrize("n", [10, 200, 3000])
@pytest.mark.parametrize("chance", [0.02, 0.5])
def test_the_bets_hold_for_rare_and_extreme_gaps(rng, n, chance):
    false_means = false_imprints = false_denominators = 0
    for _ in range(100):
        model, original, floor = 1.0 * (rng.random((3, n)) < [[chance], [0.6], [0.01]])
        false_means += _betting.upper_mean(model, DELTA) < chance
        bound = _betting.upper_imprint(model, original, floor, DELTA)
        false_imprints += bound < (chance - 0.01) / 0.59
        alike = 1.0 * (rng.random(n) < 0.6)
        false_denominators += _betting.upper_imprint(model, original, alike, DELTA) < np.inf
    assert max(false_means, false_imprints, false_denominators) <= allowed_failures(
        100, DELTA
    )
