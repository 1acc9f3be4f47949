"""Certificates hold with copies, with several rows a person and with weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import norm
from scipy import sparse, stats
from simulation import Elliptical, allowed_failures, beats_the_witness
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skunlearn import Certificate, DistributionalUnlearner, Target, compose
from skunlearn.certificates import _holdout
from skunlearn.families import Gaussian

DELTA = 0.05
# The controls misread the rows, and a test of fit may notice.
pytestmark = pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
TRIALS = [20, pytest.param(200, marks=pytest.mark.slow)]


def certify(X, flag, n_r=1.0, seed=0, ids=None, weights=None, **settings):
    unlearner = DistributionalUnlearner(
        n_r, strategy="random", random_state=seed, **settings
    )
    return unlearner.select(X, forget_mask=flag, ids=ids, sample_weight=weights).certificate


def first_half(X):
    return np.arange(np.shape(X)[0]) < np.shape(X)[0] // 2


def holds(is_false, trials):
    """Whether so few trials give a false certificate that the rate may be DELTA."""
    rng = np.random.default_rng(0)
    failures = sum(bool(is_false(rng, trial)) for trial in range(trials))
    return failures <= allowed_failures(trials, DELTA)


def read_as_copies(certificate):
    return any("as copies" in each for each in certificate.assumptions)


def texts_of_one_law(rng, n):
    return np.array(
        [" ".join(f"w{i}" for i in rng.integers(3000, size=8)) for _ in range(n)]
    )


COPIED = {
    "numbers": lambda rng: (rng.normal(size=(300, 150)).repeat(3, axis=0), {}),
    "rounded": lambda rng: (rng.normal(size=(300, 150)).round(1).repeat(3, axis=0), {}),
    "sparse": lambda rng: (
        sparse.csr_array((rng.random((300, 500)) < 0.03).repeat(3, axis=0) * 1.0),
        {},
    ),
    "one column": lambda rng: (rng.normal(size=(60, 1)).repeat(100, axis=0), {}),
    "texts": lambda rng: (
        texts_of_one_law(rng, 200).repeat(3).tolist(),
        {"embedder": TfidfVectorizer()},
    ),
}


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize("kind", COPIED)
def test_copies_within_one_law_certify_nothing(ignore_copies, kind, trials):
    def is_false(rng, trial):
        X, settings = COPIED[kind](rng)
        return certify(X, first_half(X), seed=trial, **settings).removal_tv > 0

    assert holds(is_false, trials)
    ignore_copies()
    assert not holds(is_false, 20)


@pytest.mark.parametrize("trials", TRIALS)
def test_curve_covers_with_unequal_numbers_of_copies(directions, ignore_copies, trials):
    laws, certified = (Elliptical(np.full(60, 0.35)), Elliptical(np.zeros(60))), []

    def is_false(rng, trial):
        forget, retain = (
            law.sample(rng, 150).repeat(rng.integers(1, 30, 150), axis=0) for law in laws
        )
        c = DistributionalUnlearner(1.0, random_state=trial).fit(forget, retain).certify_
        certified.append(c.removal_tv)
        # No test at all can beat the likelihood ratio, which is linear here.
        return beats_the_witness(
            c.removal, np.ones(60), laws[0], [(laws[1], 1)], forget[:0]
        )

    assert holds(is_false, trials)
    assert np.mean(certified) > 0.15
    ignore_copies()
    assert not holds(is_false, 20)


@pytest.mark.parametrize("trials", TRIALS)
def test_a_family_covers_with_copies(ignore_copies, trials):
    def is_false(rng, trial):
        X = rng.normal(size=(200, 4)).repeat(10, axis=0)
        X[:1000, 0] += 1
        # With every forget row gone, the edited mean is that of the retain rows.
        centre, c = X[1000:].mean(axis=0), certify(X, first_half(X), family=Gaussian(1.0))
        return c.alpha > norm(centre - [1, 0, 0, 0]) or c.epsilon < norm(centre)

    assert holds(is_false, trials)
    ignore_copies()
    assert not holds(is_false, 20)


def test_copies_that_differ_in_a_column_the_embedder_drops(rng):
    X = pd.DataFrame({"text": texts_of_one_law(rng, 400).repeat(3), "at": np.arange(1200)})
    embedder = make_column_transformer((TfidfVectorizer(), "text"))
    certificate = certify(X, first_half(X), embedder=embedder)
    assert read_as_copies(certificate)
    assert certificate.removal_tv == 0


BY_CHANCE = {
    "coins": lambda rng, s: rng.random((3000, 3)) < 0.2 + 0.6 * s,
    "many coins": lambda rng, s: rng.random((3000, 16)) < 0.2 + 0.3 * s,
    "counts": lambda rng, s: rng.poisson(3 + 3 * s, (3000, 2)),
    "ages": lambda rng, s: rng.normal(40 + 15 * s, 10, 3000).round(),
    "rounded": lambda rng, s: rng.normal(2 * s, 1, (3000, 2)).round(1),
    "standardised": lambda rng, s: (rng.poisson(3 + 3 * s, (3000, 3)) - 4.123) / 2.345,
    "scaled count": lambda rng, s: (rng.poisson(100 + 60 * s, 3000) - 4.123) / 2.345,
    "four decimals": lambda rng, s: rng.normal(2 * s, 1, 3000).round(4),
    "one-hot": lambda rng, s: np.eye(30)[rng.binomial(29, 0.3 + 0.2 * s, 3000)],
    "sparse": lambda rng, s: sparse.csr_array(
        np.eye(300)[rng.binomial(299, 0.3 + 0.05 * s, 3000)]
    ),
    "often zero": lambda rng, s: (
        rng.normal(3 * s, 1, (3000, 1)) * (rng.random((3000, 1)) < 0.6)
    ),
    "distinct": lambda rng, s: rng.normal(s, 1, (3000, 5)),
}


@pytest.mark.parametrize("kind", BY_CHANCE)
def test_rows_that_are_equal_by_chance_cost_nothing(rng, ignore_copies, kind):
    pair = BY_CHANCE[kind](rng, 1), BY_CHANCE[kind](rng, 0)
    certificate = DistributionalUnlearner(1.0).fit(*pair).certify_
    assert not read_as_copies(certificate)
    assert certificate.removal_tv > 0.3
    ignore_copies()
    assert certificate == DistributionalUnlearner(1.0).fit(*pair).certify_


def test_the_path_and_the_best_target_are_what_the_weaker_reading_certifies(rng):
    """With few copies the two readings are alike, and their curves cross."""
    samples = [rng.normal(mean, 1, (400, 3)) for mean in (0.7, 0)]
    pair = [np.vstack([rows, rows[:40]]) for rows in samples]
    for seed in range(8):
        u = DistributionalUnlearner(random_state=seed)
        for n_r, level in u.fit(*pair).path_[["n_removed", "removal_tv"]].to_numpy()[::25]:
            certificate = u.set_params(n_r=int(n_r)).fit(*pair).certify_
            assert read_as_copies(certificate)
            assert certificate.removal_tv == pytest.approx(level, abs=1e-12)
        with pytest.raises(ValueError, match="best within reach") as error:
            u.set_params(n_r=Target(removal_tv=0.99)).fit(*pair)
        best = float(str(error.value).split("reach is Target(removal_tv=")[1].split(")")[0])
        assert (
            u.set_params(n_r=Target(removal_tv=best)).fit(*pair).certify_.removal_tv >= best
        )


@pytest.mark.parametrize("family", [None, Gaussian(), Gaussian(1.0)])
def test_the_weaker_reading_meets_a_target_and_survives_json(rng, ignore_copies, family):
    forget, retain = (rng.normal(mean, 1, (400, 3)).repeat(4, axis=0) for mean in (2, 0))
    u = DistributionalUnlearner(Target(removal_tv=0.6), family=family)
    c = u.fit(forget, retain).certify_
    assert read_as_copies(c)
    assert c.removal_tv >= 0.6
    fewer = DistributionalUnlearner(c.n_removed - 1, family=family).fit(forget, retain)
    assert fewer.certify_.removal_tv < 0.6
    assert Certificate.from_json(c.to_json()) == c
    ignore_copies()
    assert u.fit(forget, retain).certify_.n_removed < c.n_removed


def people(rng, sizes, d, shift=0.0):
    """Rows that are close to their person's own point, and the person of each."""
    person = np.repeat(np.arange(len(sizes)), sizes)
    own = rng.normal(size=(len(sizes), d)) + shift
    return own[person] + 0.1 * rng.normal(size=(len(person), d)), person


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize("family", [None, Gaussian(1.01)])
def test_ten_rows_a_person_of_one_law(family, trials):
    def is_false(rng, trial, with_ids=True):
        X, person = people(rng, np.full(200, 10), 60)
        ids, flag = person if with_ids else None, person < 100
        c = certify(X, flag, seed=trial, ids=ids, family=family)
        if family is None:
            return c.removal_tv > 0
        truth = norm(X[~flag].mean(axis=0)) / np.sqrt(1.01)
        return c.alpha > truth or c.epsilon < truth

    assert holds(is_false, trials)
    assert not holds(lambda rng, trial: is_false(rng, trial, with_ids=False), 20)


@pytest.mark.parametrize("trials", TRIALS)
def test_a_person_counts_as_much_as_their_rows(monkeypatch, trials):
    """Most flagged people are far out, but have one row. The others have 40 each."""
    far_rows = 0.8 / (0.8 + 0.2 * 40)

    def is_false(rng, trial):
        is_far = np.append(rng.random(1000) < 0.8, np.zeros(400, dtype=bool))
        X, person = people(rng, np.where(is_far, 1, 40), 1, 8.0 * is_far[:, None])
        return certify(X, person < 1000, seed=trial, ids=person).removal_tv > far_rows

    assert holds(is_false, trials)
    pick = _holdout.pick_one_per_unit
    monkeypatch.setattr(
        _holdout,
        "pick_one_per_unit",
        lambda units, _, *rest: pick(units, 1 / np.bincount(units)[units], *rest),
    )
    assert not holds(is_false, 20)


def test_a_person_on_both_sides_is_measured_once(rng):
    units, populations = np.tile(np.arange(500), 4), np.arange(2000) // 1000
    picked, _ = _holdout.pick_one_per_unit(units, np.ones(2000), populations, rng)
    assert sorted(units[picked]) == list(range(500))
    assert stats.binomtest(picked[:1000].sum(), 500).pvalue > 0.01


@pytest.mark.parametrize("trials", TRIALS)
@pytest.mark.parametrize("n_r", [0.5, 1.0])
def test_weighted_curves_cover(directions, n_r, trials):
    """Forget rows come from N(3, 1) or N(1.5, 1), and only the latter have real weight."""
    retain_law, heavy_law, certified = (
        Elliptical(np.zeros(1)),
        Elliptical(np.full(1, 1.5)),
        [],
    )

    def is_false(rng, trial, weighted=True):
        flag, is_heavy = np.arange(3000) < 2000, rng.random(3000) < 0.3
        X = rng.normal(size=(3000, 1)) + (flag * np.where(is_heavy, 1.5, 3))[:, None]
        weights = np.where(flag, 3.0 * is_heavy, 1)
        u = DistributionalUnlearner(n_r, strategy="random", random_state=trial)
        s = u.select(X, forget_mask=flag, sample_weight=weights if weighted else None)
        kept = X[s.keep_mask & flag & is_heavy].repeat(3, axis=0)
        share = len(kept) / (len(kept) + 1000)
        certified.append(s.certificate.removal_tv)
        return s.certificate.preservation_tv < share - 1e-12 or beats_the_witness(
            s.certificate.removal, np.ones(1), heavy_law, [(retain_law, 1000)], kept
        )

    assert holds(is_false, trials)
    assert np.mean(certified) > 0.1
    assert not holds(lambda rng, trial: is_false(rng, trial, weighted=False), 20)


@pytest.mark.parametrize("trials", TRIALS)
def test_a_family_covers_the_weighted_laws(trials):
    """Weights that grow as exp(-x) move a normal law of variance 1 down by 1."""

    def is_false(rng, trial, weighted=True):
        flag = np.arange(6000) < 3000
        x = rng.normal(size=6000) + 3 * flag
        weights = np.where(flag, np.exp(3 - x), 1)
        u = DistributionalUnlearner(0.5, family=Gaussian(1.0), random_state=trial)
        s = u.select(
            x[:, None], forget_mask=flag, sample_weight=weights if weighted else None
        )
        centre, c = np.average(x[s.keep_mask], weights=weights[s.keep_mask]), s.certificate
        return c.alpha > abs(centre - 2) or c.epsilon < abs(centre)

    assert holds(is_false, trials)
    assert not holds(lambda rng, trial: is_false(rng, trial, weighted=False), 20)


def test_equal_weights_and_unique_ids_change_nothing(rng):
    X = rng.normal(size=(600, 3)) + first_half(range(600))[:, None]
    plain = certify(X, first_half(X), 0.5)
    assert (
        certify(X, first_half(X), 0.5, np.int64(0), np.arange(600), np.full(600, 7))
        == plain
    )


@pytest.mark.parametrize(
    "wrap", [lambda w: w, lambda w: make_pipeline(StandardScaler(), w)]
)
def test_a_frozen_witness_is_refused(rng, wrap):
    X = rng.normal(size=(200, 5))
    witness = FrozenEstimator(RandomForestClassifier(5).fit(X, first_half(X)))
    with pytest.raises(ValueError, match="witness"):
        certify(X, first_half(X), witness=wrap(witness))


def test_a_witness_that_came_fitted_is_fitted_afresh(rng):
    X = rng.normal(size=(200, 150))
    witness = LogisticRegression().fit(X, first_half(X))
    assert certify(X, first_half(X), witness=witness).removal_tv == 0


def test_certificates_of_the_same_rows_do_not_compose(rng):
    forget, retain = rng.normal(2, size=500), rng.normal(size=500)
    first, again, other = (
        DistributionalUnlearner(family=Gaussian(1.0)).fit(rows, retain + shift).certify_
        for rows, shift in [(forget, 0), (forget, 0), (rng.normal(2, size=500), 0.1)]
    )
    for same in (first, again, Certificate.from_json(first.to_json())):
        with pytest.raises(ValueError, match="same"):
            compose(first, same)
    assert compose(first, other).alpha > first.alpha
