"""The Gaussian certificate, against the true means and covariance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from simulation import STRATEGIES, allowed_failures
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest

from skunlearn import Certificate, DistributionalUnlearner, FamilyMisfitWarning
from skunlearn._data import samples as _samples
from skunlearn.families import Gaussian, _gaussian

DELTA = 0.05


def count_false(d, covariance, strategy, n_r, trials, n=None):
    rng = np.random.default_rng(d)
    n = n or 100 + 3 * d
    root = np.diag(rng.uniform(0.2, 5, d))
    if covariance == "scalar":
        root = 3 * np.eye(d)
    elif covariance != "diagonal":
        root = root @ stats.ortho_group.rvs(d, random_state=0) if d > 1 else root
    sigma = root.T @ root
    known = {"scalar": 9.0, "diagonal": np.diag(sigma), "matrix": sigma, None: None}
    family, white = Gaussian(known[covariance]), np.linalg.inv(root)
    forget_mean = np.full(d, 2 / np.sqrt(d)) @ root
    failures = 0
    for trial in range(trials):
        forget, retain = rng.standard_normal((2, n, d)) @ root
        forget += forget_mean
        u = DistributionalUnlearner(
            n_r, strategy=strategy, family=family, random_state=trial
        )
        centre = np.vstack([forget[u.fit_transform(forget, retain)], retain]).mean(0)
        alpha = np.linalg.norm((centre - forget_mean) @ white)
        epsilon = np.linalg.norm(centre @ white)
        failures += u.certify_.alpha > alpha or u.certify_.epsilon < epsilon
    return failures


@pytest.mark.parametrize("trials", [15, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("d", "covariance"),
    [(1, "scalar"), (1, None), (10, "matrix"), (10, None), (200, "diagonal"), (200, None)],
)
def test_levels_cover(d, covariance, strategy, trials):
    failures = count_false(d, covariance, strategy, 0.6, trials)
    assert failures <= allowed_failures(trials, DELTA)


@pytest.mark.parametrize("covariance", ["matrix", None])
@pytest.mark.parametrize("d", [1, 10])
def test_halved_radius_fails_at_full_deletion(monkeypatch, d, covariance):
    arguments = d, covariance, "selective", 1.0, 150
    assert count_false(*arguments) <= allowed_failures(150, DELTA)
    radius = _gaussian.gaussian_mean
    monkeypatch.setattr(_gaussian, "gaussian_mean", lambda *args: radius(*args) / 2)
    assert count_false(*arguments) > allowed_failures(150, DELTA)


def test_plugging_in_the_estimated_covariance_fails(monkeypatch):
    def count():
        rng, failures = np.random.default_rng(0), 0
        for _ in range(30):
            forget, retain = rng.normal(size=(2, 100, 50))
            forget[:, 0] += 20
            c = DistributionalUnlearner(1.0, family=Gaussian()).fit(forget, retain).certify_
            failures += c.alpha > np.linalg.norm(retain.mean(0) - 20 * np.eye(50)[0])
        return failures

    assert count() <= allowed_failures(30, DELTA)
    monkeypatch.setattr(_gaussian, "covariance_error", lambda *args: 0)
    assert count() > allowed_failures(30, DELTA)


@pytest.mark.parametrize("strategy", ["random", "selective"])
def test_epsilon_is_within_30_percent_of_the_truth(rng, strategy):
    forget, retain = rng.standard_normal((2, 10_000, 100))
    forget += 0.2
    u = DistributionalUnlearner(0.5, strategy=strategy, family=Gaussian(1), random_state=0)
    centre = np.vstack([forget[u.fit_transform(forget, retain)], retain]).mean(0)
    assert 1 <= u.certify_.epsilon / np.linalg.norm(centre) <= 1.3


def test_estimated_levels_follow_the_formula(pair):
    forget, retain = pair
    u = DistributionalUnlearner(0.5, family=Gaussian(), delta=0.1).fit(forget, retain)
    v = 120 + 150 - 2
    precision = np.linalg.inv((119 * np.cov(forget.T) + 149 * np.cov(retain.T)) / v)
    t = np.sqrt(4 / v) + np.sqrt(2 * np.log(4 / 0.1) / v)
    c = u.certify_
    for levels, kept in [
        (c.nothing_deleted, forget),
        (c, forget[u.transform()]),
        (c.everything_deleted, forget[:0]),
    ]:
        centre = np.vstack([kept, retain]).mean(0)
        to_forget, to_retain = (
            np.sqrt(gap @ precision @ gap)
            for gap in (centre - forget.mean(0), centre - retain.mean(0))
        )
        g1, g2 = np.sqrt(stats.chi2.ppf(1 - 0.1 / 4, 4) / np.array([120, 150]))
        assert levels.alpha == pytest.approx((1 - t) * to_forget - g1)
        assert levels.epsilon == pytest.approx((1 + t) * to_retain + g2)
    assert c.removal(0.05) == pytest.approx(stats.norm.cdf(stats.norm.isf(0.05) - c.alpha))
    assert c.preservation_kl == pytest.approx(c.epsilon**2 / 2)
    assert c.removal_tv == pytest.approx(2 * stats.norm.cdf(c.alpha / 2) - 1)


def levels(forget, retain, covariance=None, n_r=0.5):
    family = Gaussian(covariance)
    u = DistributionalUnlearner(n_r, strategy="random", family=family, random_state=0)
    c = u.fit(forget, retain).certify_
    return c.alpha, c.epsilon


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_collinear_constant_and_rescaled_columns_change_nothing(pair, container):
    def padded(rows):
        extra = [rows[:, 0] - 2 * rows[:, 1], np.full(len(rows), 0.1), np.zeros(len(rows))]
        return container(
            np.column_stack([rows * [1e-6, 1, 1e6, 1] + [0, 0, 0, 1e6], *extra])
        )

    assert levels(*map(padded, pair)) == pytest.approx(levels(*pair), rel=1e-6)


@pytest.mark.parametrize("covariance", [None, [1, 1, 1, 1, 0], np.diag([1, 1, 1, 1, 0])])
def test_a_gap_outside_the_range_is_infinitely_far(pair, covariance):
    forget, retain = (
        np.c_[rows, np.full(len(rows), v)] for rows, v in zip(pair, [0.3, 0.1], strict=True)
    )
    assert levels(forget, retain, covariance) == (np.inf, np.inf)
    alpha, epsilon = levels(forget, retain, covariance, n_r=1.0)
    assert alpha == np.inf
    assert epsilon < 0.4


def test_a_thin_direction_is_not_mistaken_for_a_flat_one(rng):
    forget, retain = rng.normal(size=(2, 500, 2))
    forget[:, 1] += 3
    squash = np.array([[1, 1], [0, 1e-9]])
    assert levels(forget @ squash, retain @ squash) == pytest.approx(
        levels(forget, retain), rel=1e-4
    )


def test_a_labelled_covariance_is_matched_by_name(rng):
    names, scales = list("abc"), np.array([1.0, 5, 20])
    frames = [
        pd.DataFrame(rng.normal(m, 1, (200, 3)) * scales, columns=names) for m in (1, 0)
    ]
    variances = pd.Series(scales**2, index=names)
    matrix = pd.DataFrame(np.diag(variances), names, names)
    expected = pytest.approx(levels(*frames, scales**2))
    assert levels(*frames, variances[::-1]) == expected
    assert levels(*frames, matrix.iloc[::-1, [1, 0, 2]]) == expected


def test_embedder_never_sees_the_measured_rows(monkeypatch):
    def false_alphas():
        rng = np.random.default_rng(0)
        u = DistributionalUnlearner(1.0, family=Gaussian(1), embedder=SelectKBest(k=10))
        draws = (rng.normal(size=(2, 200, 3000)) for _ in range(10))
        return sum(u.fit(*draw).certify_.alpha > 0 for draw in draws)

    assert false_alphas() <= allowed_failures(10, DELTA)
    monkeypatch.setattr(
        _samples.EmbeddedSamples, "held_out_features", lambda self, _: self.features
    )
    assert false_alphas() > allowed_failures(10, DELTA)


def test_too_few_rows_suggest_a_reducing_embedder_which_then_works(rng):
    forget, retain = rng.normal(size=(2, 40, 100))
    with pytest.raises(ValueError, match="too few rows.*100 dimensions.*embedder"):
        levels(forget, retain)
    u = DistributionalUnlearner(family=Gaussian(), embedder=PCA(2)).fit(forget, retain)
    assert np.isfinite(u.certify_.epsilon)


@pytest.mark.parametrize(
    ("covariance", "message"),
    [
        (-1, "no negative variance"),
        (0, "one that is positive"),
        (np.nan, "finite"),
        ([1, 1], "4 variances"),
        ("full", "covariance must be a variance"),
        (True, "covariance must be a variance"),
        (np.triu(np.ones((4, 4))), "symmetric"),
        (2 * np.ones((4, 4)) - np.eye(4), "semi-definite"),
    ],
)
def test_bad_covariance(pair, covariance, message):
    with pytest.raises(ValueError, match=message):
        levels(*pair, covariance)


@pytest.mark.parametrize(
    ("draw", "covariance", "sign"),
    [
        (lambda rng, size: rng.normal(0, 2, size), 1, "times the variance"),
        (lambda rng, size: rng.normal(size=size) * ([2.5] + [0.65] * 9), 1, "shape"),
        (lambda rng, size: rng.normal(size=(size[0], 1)) * np.ones(10), 1, "variance"),
        (lambda rng, size: rng.standard_t(3, size), None, "shape"),
        (lambda rng, size: rng.exponential(size=size), None, "shape"),
        (lambda rng, size: rng.integers(2, size=size), None, "shape"),
    ],
)
def test_plain_misfit_warns_and_is_recorded(rng, draw, covariance, sign):
    forget, retain = draw(rng, (2000, 10)) + 1, draw(rng, (2000, 10))
    with pytest.warns(FamilyMisfitWarning, match=sign):
        c = (
            DistributionalUnlearner(family=Gaussian(covariance))
            .fit(forget, retain)
            .certify_
        )
    assert sign in Certificate.from_json(c.to_json()).warnings[0]
    assert "an assumption is contradicted" in str(c)


def test_unequal_spreads_warn_under_an_estimated_covariance(rng):
    with pytest.warns(FamilyMisfitWarning, match="forget rows have 1.[56].* variance"):
        levels(rng.normal(1, 2, (1000, 5)), rng.normal(0, 1, (1000, 5)))
