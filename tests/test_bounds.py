"""The planning bounds, by simulation with nothing but NumPy."""

import numpy as np
import pytest
from simulation import allowed_failures

from skunlearn import DistributionalUnlearner, Target, bounds
from skunlearn.families import Gaussian, Laplace, Logistic, Poisson, Uniform

DELTA, TRIALS = 0.05, 400
SETTINGS = {
    "gaussian": (None, 1, lambda rng, size: rng.normal(size=size)),
    "gaussian 10": (None, 10, lambda rng, size: rng.normal(size=size)),
    "laplace": (Laplace(2), 1, lambda rng, size: rng.laplace(0, 2, size)),
    "laplace median": (
        Laplace(estimator="median"),
        1,
        lambda rng, size: rng.laplace(size=size),
    ),
    "logistic": (Logistic(), 1, lambda rng, size: rng.logistic(size=size)),
    "uniform": (Uniform(3), 1, lambda rng, size: rng.uniform(-3, 3, size)),
}


def simulate(name, selective, n_removed, Delta=2.0, n1=200, n2=151):
    """The achieved alpha, epsilon and cut-off distance in each trial."""
    (_, d, noise), rng = SETTINGS[name], np.random.default_rng(0)
    locate, mu = np.median if "median" in name else np.mean, Delta * np.eye(d)[0]
    forget, retain = (
        mu + noise(rng, (TRIALS, n1, d)),
        locate(noise(rng, (TRIALS, n2, d)), axis=1),
    )
    distances = np.linalg.norm(forget - retain[:, None], axis=2)
    if selective:
        forget = np.take_along_axis(forget, distances.argsort(axis=1)[..., None], axis=1)
    k = n1 - n_removed
    m = (k * locate(forget[:, :k], axis=1) + n2 * retain) / (k + n2) if k else retain
    return (
        np.linalg.norm(m - mu, axis=1),
        np.linalg.norm(m, axis=1),
        np.sort(distances)[:, k - 1],
    )


@pytest.mark.parametrize("tight_radii", [False, True])
@pytest.mark.parametrize("name", SETTINGS)
def test_bounds_cover(name, tight_radii):
    settings = {
        "family": SETTINGS[name][0],
        "d": SETTINGS[name][1],
        "tight_radii": tight_radii,
    }
    allowed = allowed_failures(TRIALS, DELTA)
    for n_removed in (60, 150, 200):
        for selective, function in [
            (False, bounds.random_removal),
            (True, bounds.selective_removal),
        ]:
            alpha, epsilon, cutoff = simulate(name, selective, n_removed)
            b = function(200, 151, n_removed, 2.0, **settings)
            assert b.guaranteed
            assert b.caveat is None
            held = (b.alpha <= alpha) & (alpha <= b.alpha_upper)
            held &= (b.epsilon_lower <= epsilon) & (epsilon <= b.epsilon)
            assert np.sum(~held) <= allowed
            if n_removed == 200:
                # The control: with nothing kept, epsilon is the retain radius alone.
                assert np.sum(epsilon > b.epsilon / 4) > allowed
            elif selective:
                low, high = bounds.selective_cutoff(200, 151, n_removed, 2.0, **settings)
                assert np.sum((cutoff < low) | (cutoff > high)) <= allowed
                assert np.sum(cutoff > (2 * low + high) / 3) > allowed


def test_bounds_broadcast_and_say_where_they_give_nothing():
    b = bounds.selective_removal(1000, 1000, [0, 46, 47, 1000], [[1], [3]])
    assert b.guaranteed.tolist() == [[False, False, True, True]] * 2
    assert "No guarantee" in b.caveat
    assert b.epsilon[1, 2] == bounds.selective_removal(1000, 1000, 47, 3).epsilon
    few = bounds.random_removal(100, 100, 95, 3, family=Laplace(estimator="median"))
    assert (few.guaranteed, few.alpha, few.epsilon) == (False, 0, np.inf)
    assert "median" in few.caveat


def test_gap_is_twice_epsilon_while_alpha_is_positive():
    b = bounds.random_removal(1000, 1000, 800, 3)
    assert bounds.information_computation_gap(b, 3) == pytest.approx(2 * b.epsilon)


@pytest.mark.parametrize(("d", "least"), [(1, 0.30), (10, 6.2), (100, 64), (1000, 534)])
def test_threshold_is_where_the_bounds_cross(d, least):
    threshold = bounds.selective_threshold(1000, 1000, 800, d=d)
    assert threshold == pytest.approx(least, rel=0.02)
    Deltas = threshold * np.array([0.99, 1.01])
    selective, random = (
        f(1000, 1000, 800, Deltas, d=d)
        for f in (bounds.selective_removal, bounds.random_removal)
    )
    assert (selective.epsilon < random.epsilon).tolist() == [False, True]


def test_far_expansion_of_the_quantile_joins_the_exact_one():
    near, far = bounds.selective_cutoff(1000, 1000, 800, [1000 - 1e-9, 1000 + 1e-9], d=100)[
        1
    ]
    assert near == pytest.approx(far, abs=1e-6)


@pytest.mark.parametrize("n", [1000, 30_000])
@pytest.mark.parametrize("strategy", ["random", "selective"])
def test_least_budget_is_the_first_of_a_full_scan(strategy, n):
    b = getattr(bounds, f"{strategy}_removal")(n, 1000, np.arange(n + 1), 3)
    for alpha, epsilon in [(0, 0.5), (2.7, 1), (0, 9)]:
        expected = np.flatnonzero((b.alpha >= alpha) & (b.epsilon <= epsilon))[0]
        assert (
            bounds.least_budget(n, 1000, 3, alpha=alpha, epsilon=epsilon, strategy=strategy)
            == expected
        )
    assert bounds.least_budget(n, 1000, 3, alpha=3, strategy=strategy) is None


@pytest.mark.parametrize("strategy", ["random", "selective"])
def test_a_certificate_gives_its_own_proposition(pair, rng, strategy):
    function = getattr(bounds, f"{strategy}_removal")
    c = (
        DistributionalUnlearner(90, strategy=strategy, family=Gaussian(1), delta=0.1)
        .fit(*pair)
        .certify_
    )
    assert c.planning_bound(2) == function(120, 150, 90, 2, delta=0.1, d=4)
    u = DistributionalUnlearner(90, strategy=strategy, family=Laplace(2))
    c = u.fit(rng.laplace(3, 2, 120), rng.laplace(0, 2, 150)).certify_
    assert c.planning_bound(3) == function(120, 150, 90, 3, family=Laplace(2))


@pytest.mark.parametrize(
    ("settings", "groups", "caveat"),
    [
        ({}, None, "without a Gaussian"),
        ({"family": Gaussian()}, None, "another distance"),
        ({"family": Gaussian(1), "metric": "cosine"}, None, "another distance"),
        ({"family": Gaussian(1), "n_r": Target(epsilon=0.8)}, None, "budget"),
        ({"family": Gaussian(1)}, np.arange(120) % 2, "several populations"),
    ],
)
def test_a_certificate_says_when_no_proposition_fits(pair, settings, groups, caveat):
    bound = (
        DistributionalUnlearner(**settings)
        .fit(*pair, forget_groups=groups)
        .certify_.planning_bound(2)
    )
    assert not bound.guaranteed
    assert caveat in bound.caveat


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_removed": 11}, "n_removed must be a count"),
        ({"n_removed": 0.5}, "n_removed must be a count"),
        ({"Delta": -1}, "Delta must be"),
        ({"delta": 1}, "delta must be"),
        ({"family": Poisson()}, "Gaussian families"),
        ({"family": Laplace(), "d": 2}, "d=1"),
        ({"form": "loose"}, "form must be"),
    ],
)
def test_bad_arguments(settings, message):
    with pytest.raises(ValueError, match=message):
        bounds.selective_removal(
            **{"n_forget": 10, "n_retain": 10, "n_removed": 5, "Delta": 1} | settings
        )
