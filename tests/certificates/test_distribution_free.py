"""The default certificate holds at its rate, and its controls fail."""

import numpy as np
import pytest
from scipy import sparse, stats
from simulation import STRATEGIES, allowed_failures, beats_the_witness, shifted_pair
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression

from skunlearn import DistributionalUnlearner
from skunlearn._data import rows as _rows
from skunlearn._data import samples as _samples
from skunlearn.certificates import _distribution_free, _holdout, _witness
from skunlearn.certificates._band import upper_band

DELTA = 0.05


def count_false(directions, laws, n_r, strategy, trials, n=300):
    rng = np.random.default_rng(0)
    failures, certified = 0, []
    for trial in range(trials):
        forget, retain = (law.sample(rng, n) for law in laws)
        u = DistributionalUnlearner(n_r, strategy=strategy, random_state=trial)
        kept = forget[u.fit_transform(forget, retain)]
        c = u.certify_
        claims = [(c.nothing_deleted, forget), (c, kept), (c.everything_deleted, kept[:0])]
        failures += any(
            beats_the_witness(claim.removal, directions[-1], laws[0], [(laws[1], n)], rows)
            for claim, rows in (claims[2:] if n_r == 1.0 else claims)
        )
        certified.append(c.removal_tv)
    return failures, np.mean(certified)


@pytest.mark.parametrize("trials", [20, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("kind", "d"),
    [
        ("gaussian", 1),
        ("gaussian", 10),
        ("gaussian", 200),
        ("student", 200),
        ("cauchy", 1),
        ("coins", 1),
        ("coins", 6),
    ],
)
def test_removal_curve_covers(directions, kind, d, strategy, trials):
    laws = shifted_pair(kind, d, 4)
    failures, certified = count_false(directions, laws, 0.6, strategy, trials)
    assert failures <= allowed_failures(trials, DELTA)
    assert certified > 0.05


def test_halved_radius_fails_at_full_deletion(directions, narrow_bands):
    laws, trials = shifted_pair("gaussian", 1, 0.7), 400
    arguments = directions, laws, 1.0, "random", trials, 2000
    assert count_false(*arguments)[0] <= allowed_failures(trials, DELTA)

    narrow_bands(0.5)
    assert count_false(*arguments)[0] > allowed_failures(trials, DELTA)


@pytest.mark.parametrize("n", [1, 5, 60, 2000])
def test_band_holds_at_every_threshold(rng, n):
    # For uniform scores the tail above the (c + 1)-th largest is that order statistic.
    true_tails = np.sort(rng.random((2000, n)), axis=1)
    band = upper_band(np.arange(n), n, DELTA)
    assert (true_tails > band).any(axis=1).sum() <= allowed_failures(2000, DELTA)
    halved = (np.arange(n) / n + band) / 2
    assert (true_tails > halved).any(axis=1).sum() > allowed_failures(2000, DELTA)


def test_preservation_is_the_mixture_bound_and_is_attained(pair):
    c = DistributionalUnlearner(70).fit(*pair).certify_
    w, x = 50 / 200, np.linspace(0, 1, 41)
    # The kept rows are atoms that the retain law misses, so the best test accepts
    # them outright and spends its type I error on the part with mass 1 - w.
    assert c.preservation(x) == pytest.approx(np.maximum(0, 1 - x / (1 - w)))
    assert c.preservation_tv == pytest.approx(w)
    assert c.preservation_kl == pytest.approx(-np.log(1 - w))
    assert c.alpha is None
    assert c.epsilon is None
    assert c.everything_deleted.preservation_tv == 0


def test_preservation_holds_for_discrete_laws_and_a_halved_share_does_not(rng):
    x, control_failures = np.linspace(0, 1, 101), 0
    for _ in range(30):
        p1, q1 = rng.dirichlet(np.full(6, 0.3), 2)
        forget, retain = rng.choice(6, 80, p=p1), rng.choice(6, 60, p=q1)
        u = DistributionalUnlearner(0.5).fit(forget, retain)
        p = (60 * q1 + np.bincount(forget[u.transform()], minlength=6)) / 100
        order = np.argsort(-q1 / p)
        truth = np.interp(x, [0, *p[order].cumsum()], [1, *(1 - q1[order].cumsum())])
        assert np.all(u.certify_.preservation(x) <= truth + 1e-12)
        control_failures += np.any(1 - x / 0.8 > truth + 1e-12)
    assert control_failures > 15


def test_certifies_most_of_the_true_distance(rng):
    forget, retain = (law.sample(rng, 5000) for law in shifted_pair("gaussian", 50, 2))
    c = DistributionalUnlearner().fit(forget, retain).certify_
    true_tv = 2 * stats.norm.cdf(1) - 1
    assert true_tv - 0.1 < c.everything_deleted.removal_tv < true_tv
    assert c.nothing_deleted.removal_tv < c.removal_tv < c.everything_deleted.removal_tv


def test_default_witness_ignores_units_and_offsets(pair):
    units, offsets = np.array([1e-7, 1, 1e7, 3]), np.array([0, 1e6, 0, -1e3])
    u = DistributionalUnlearner(strategy="random", random_state=0)
    plain = u.fit(*pair).certify_
    assert u.fit(*(rows * units + offsets for rows in pair)).certify_ == plain


def test_a_better_witness_certifies_what_a_linear_one_cannot(rng):
    forget, retain = rng.normal(0, 4, (600, 3)), rng.normal(0, 1, (600, 3))
    linear = DistributionalUnlearner(1.0).fit(forget, retain).certify_
    u = DistributionalUnlearner(1.0, witness=RandomForestClassifier(20))
    assert u.fit(forget, retain).certify_.removal_tv > linear.removal_tv + 0.3
    assert u.certify_ == u.fit(forget, retain).certify_
    assert not hasattr(u.witness, "classes_")


def false_removals(draw, trials=40, **settings):
    """How often random removal from two samples of one law certifies removal."""
    rng = np.random.default_rng(1)
    return sum(
        DistributionalUnlearner(0.9, strategy="random", random_state=trial, **settings)
        .fit(*draw(rng))
        .certify_.removal_tv
        > 0
        for trial in range(trials)
    )


@pytest.mark.parametrize("d", [1, 200])
@pytest.mark.parametrize("witness", [None, LogisticRegression()])
def test_same_law_certifies_no_removal(d, witness):
    found = false_removals(lambda rng: rng.normal(size=(2, 200, d)), witness=witness)
    assert found <= allowed_failures(40, DELTA)


def test_trap_of_an_embedder_that_saw_the_measured_rows(monkeypatch):
    def draw(rng):
        return rng.normal(size=(2, 100, 3000))

    settings = {"embedder": SelectKBest(k=100), "trials": 15}
    assert false_removals(draw, **settings) <= allowed_failures(15, DELTA)
    monkeypatch.setattr(
        _samples.EmbeddedSamples, "held_out_features", lambda self, _: self.features
    )
    assert false_removals(draw, **settings) > allowed_failures(15, DELTA)


@pytest.mark.parametrize("cap", [20_000, 150])
def test_trap_of_a_sorted_file(monkeypatch, cap):
    def draw(rng):
        forget, retain = np.sort(rng.normal(size=(2, 1000)))
        return forget, retain[::-1]

    def in_file_order(n_rows, *_):
        rows = np.arange(n_rows)
        return rows[1::4], rows[: n_rows // 2 : 2][:cap]

    monkeypatch.setattr(_distribution_free, "MAX_MEASURED_ROWS", cap)
    assert false_removals(draw) <= allowed_failures(40, DELTA)
    monkeypatch.setattr(_holdout, "draw_parts", in_file_order)
    assert false_removals(draw) > allowed_failures(40, DELTA)


def few_distinct_rows(rng, dtype=np.float64):
    atoms = rng.normal(size=(2, 37)).astype(dtype)
    return atoms[rng.integers(2, size=(2, 400))]


@pytest.mark.parametrize("witness", [None, LogisticRegression()])
@pytest.mark.parametrize("layout", [np.asfortranarray, sparse.csc_array, np.float64])
def test_trap_of_ties_in_two_layouts(monkeypatch, ignore_copies, layout, witness):
    ignore_copies()

    def draw(rng):
        forget, retain = few_distinct_rows(rng, np.float32)
        return layout(forget), retain

    monkeypatch.setattr(_rows, "MAX_PROMOTED_VALUES", 0)
    assert false_removals(draw, 20, witness=witness) <= allowed_failures(20, DELTA)


@pytest.mark.parametrize("guarded", [True, False])
def test_trap_of_ties_that_round_differently(monkeypatch, ignore_copies, guarded):
    """Every forget score is pushed up, and every retain score down, by one bit."""
    ignore_copies()
    read, sample = _rows.Rows.read, []

    def noting_the_sample(rows, *where):
        sample[:] = [rows.name]
        return read(rows, *where)

    def biased_witness(*args, **kwargs):
        witness = _witness.linear_witnesses(*args, **kwargs)

        def score(block):
            scores, errors = witness(block)
            towards = np.inf if sample == ["forget"] else -np.inf
            return np.nextafter(scores, towards), errors * guarded

        return score

    monkeypatch.setattr(_rows.Rows, "read", noting_the_sample)
    monkeypatch.setattr(_distribution_free, "linear_witnesses", biased_witness)
    # Scores are compared in float32, where the last bit of a float64 seldom shows.
    monkeypatch.setattr(_rows, "MAX_PROMOTED_VALUES", 0)
    found = false_removals(lambda rng: few_distinct_rows(rng, np.float32))
    assert (found <= allowed_failures(40, DELTA)) == guarded


@pytest.mark.parametrize("n", [1, 2, 5])
def test_too_few_rows_certify_nothing(rng, n):
    c = DistributionalUnlearner(1.0).fit(rng.normal(9, 1, n), rng.normal(size=n)).certify_
    assert c.removal_tv == c.removal_kl == 0
    assert "nothing could be certified" in str(c)
