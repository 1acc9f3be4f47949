"""Many populations: one band for the retain mixture, and witnesses that are shared."""

import numpy as np
import pytest
from scipy import sparse, stats
from simulation import Elliptical, allowed_failures, beats_the_witness
from sklearn.linear_model import LogisticRegression

from skunlearn import DistributionalUnlearner
from skunlearn._data.held import HeldRows
from skunlearn._data.rows import Rows
from skunlearn.certificates import _directions, _distribution_free
from skunlearn.certificates._band import MixtureBand, upper_band
from skunlearn.certificates._witness import linear_teams

DELTA = 0.05


@pytest.mark.parametrize(
    ("shares", "n_rows", "centres"),
    [
        ([0.5, 0.5], [200, 200], [0, 0]),
        ([0.5, 0.3, 0.2], [500, 300, 200], [0, 1, -4]),
        ([0.9, 0.1], [15, 600], [1, 0]),
        ([0.02] * 50, [4] * 50, np.linspace(0, 1, 50)),
        ([0.7, 0.3], [150, 0], [0, 5]),
    ],
)
def test_mixture_band_holds_at_every_threshold(rng, narrow_bands, shares, n_rows, centres):
    shares, n_rows, centres = map(np.array, (shares, n_rows, centres))
    scores = rng.normal(np.repeat(centres, n_rows), size=(400, n_rows.sum()))
    orders, counts = np.argsort(-scores), np.arange(n_rows.sum())
    # The tail that holds c rows reaches down to the next row.
    marks = np.take_along_axis(scores, orders, 1)
    true_tails = stats.norm.sf(marks[..., np.newaxis] - centres) @ shares

    def count_false():
        band = MixtureBand(shares, n_rows, DELTA)
        bounds = np.array([band(order, counts) for order in orders])
        return (true_tails > bounds).any(axis=1).sum()

    assert count_false() <= allowed_failures(400, DELTA)
    narrow_bands(0.3)
    assert count_false() > allowed_failures(400, DELTA)


def test_mixture_band_is_nearly_that_of_one_population(rng):
    order, counts = rng.permutation(10_000), np.arange(0, 10_000, 50)
    mixed = MixtureBand(np.full(100, 0.01), np.full(100, 100), DELTA)(order, counts)
    assert np.all(mixed >= counts / 10_000)
    assert np.all(mixed < upper_band(counts, 10_000, DELTA) + 0.015)


def test_populations_that_share_a_witness_are_each_covered(directions, narrow_bands):
    """Their means agree, and their tails do not."""
    forget_laws = [Elliptical(np.full(6, 0.8), df) for df in (np.inf, 3, np.inf, 5)]
    retain_laws = [Elliptical(np.full(6, shift)) for shift in (0, -0.4, 0.3)]
    sizes = [300, 200, 100]
    groups = {
        "forget_groups": np.repeat(np.arange(4), 200),
        "retain_groups": np.repeat(np.arange(3), sizes),
    }

    def count_false(trials=40):
        rng, failures, n_shared = np.random.default_rng(0), 0, 0
        for trial in range(trials):
            forget = np.vstack([law.sample(rng, 200) for law in forget_laws])
            parts = list(zip(retain_laws, sizes, strict=True))
            retain = np.vstack([law.sample(rng, n) for law, n in parts])
            u = DistributionalUnlearner(1.0 if trial % 2 else 0.7, random_state=trial)
            directions.clear()
            kept = forget[u.fit_transform(forget, retain, **groups)]
            n_shared += len(directions) == 1
            failures += any(
                all(beats_the_witness(curve, each, law, parts, kept) for each in directions)
                for curve, law in zip(u.certify_.removals, forget_laws, strict=True)
            )
            assert u.certify_.removal_tv > 0.05
        assert n_shared > trials / 2
        return failures

    assert count_false() <= allowed_failures(40, DELTA)
    narrow_bands(0.1)
    assert count_false() > allowed_failures(40, DELTA)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_only_populations_with_alike_means_share_a_witness(rng, monkeypatch, layout):
    units = np.geomspace(1e-6, 1e6, 40)

    def rows(column, n_rows):
        values = rng.normal(size=(n_rows, 40)) + 3 * (np.arange(40) == column)
        return Rows(layout((values + 100) * units), "X")

    forget = list(map(rows, [0, 7, 0, 39, 7, 0], [300, 200, 40, 100, 900, 300]))
    assert linear_teams(forget, rows(-1, 1000)) == [[0, 2, 5], [1, 4], [3]]
    monkeypatch.setattr("skunlearn.certificates._witness._MAX_COMPARED_VALUES", 0)
    monkeypatch.setattr("skunlearn.certificates._witness._MIN_COMPARED", 4)
    assert linear_teams(forget, rows(-1, 1000)) == [[0, 2], [1], [3], [4], [5]]


def test_topics_keep_their_own_witnesses_among_many_rare_words(rng):
    def texts(topic, n_rows):
        words = np.exp(rng.uniform(0, np.log(2**18), (n_rows, 40))).astype(int)
        words[:, :2] = 1000 + 10 * topic + rng.integers(10, size=(n_rows, 2))
        entries = np.ones(words.size), (np.arange(n_rows).repeat(40), words.ravel())
        return Rows(sparse.csr_array(entries, (n_rows, 2**18)), "X")

    forget = [texts(topic, 300) for topic in (1, 2, 1, 3, 2)]
    assert linear_teams(forget, texts(0, 2500)) == [[0, 2], [1, 4], [3]]


def test_small_populations_gain_from_each_other(rng, monkeypatch):
    forget, retain = rng.normal(0.25, 1, (6000, 150)), rng.normal(size=(6000, 150))
    groups = {"forget_groups": np.arange(6000) % 30, "retain_groups": np.arange(6000) % 50}
    u = DistributionalUnlearner(1.0)
    together = u.fit(forget, retain, **groups).certify_.removal_tv
    monkeypatch.setattr(
        _distribution_free, "linear_teams", lambda own, _: [[at] for at in range(len(own))]
    )
    alone = u.fit(forget, retain, **groups).certify_.removal_tv
    assert alone + 0.03 < together < 2 * stats.norm.cdf(0.125 * np.sqrt(150)) - 1


def test_directions_are_those_of_a_direct_solve(rng, monkeypatch):
    monkeypatch.setattr(_directions, "_SOLVER_TOLERANCE", 1e-12)
    mixing = rng.normal(size=(4, 4))
    samples = [rng.normal(at, 1, (50 * (at + 1), 4)) @ mixing for at in range(4)]
    retain, *forget = (HeldRows(Rows(each, "X"), np.ones(4)) for each in samples)
    for found, own in zip(
        _directions.discriminants(forget, retain), samples[1:], strict=True
    ):
        both = np.vstack([own, samples[0]])
        covariance = np.cov(both.T, bias=True) + np.diag(both.var(axis=0) * 16 / len(both))
        gap = (own.mean(axis=0) - both.mean(axis=0)) * len(own) / len(both)
        assert found == pytest.approx(np.linalg.solve(covariance, gap), rel=1e-6)


@pytest.mark.parametrize("witness", [None, LogisticRegression()])
def test_populations_get_the_same_tests_in_any_batches(rng, monkeypatch, witness):
    """They differ in their directions, and the third is too small for a witness."""
    groups = rng.permutation(np.repeat(np.arange(7), [400, 300, 1, 500, 400, 350, 450]))
    forget = rng.normal(size=(len(groups), 7)) + 4 * np.eye(7)[groups % 6]
    retain = rng.normal(size=(3000, 7))
    labels = {"forget_groups": groups, "retain_groups": np.arange(3000) % 3}

    def levels():
        u = DistributionalUnlearner(0.9, witness=witness).fit(forget, retain, **labels)
        assert not u.path_.removal_tv.any()
        return [curve.tv() for curve in u.certify_.removal_by_group.values()]

    together = levels()
    monkeypatch.setattr(_distribution_free, "_BATCH", 1)
    monkeypatch.setattr(_distribution_free, "_CHUNK", 500)
    assert together == pytest.approx(levels(), abs=1e-9)
    assert together[2] == 0
    assert min(np.delete(together, 2)) > 0.6
