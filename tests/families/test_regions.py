"""Feasible regions and frontiers, against the curves that define them."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

from skunlearn.families import (
    Bernoulli,
    Binomial,
    Gaussian,
    HilbertGaussian,
    Laplace,
    LogConcave,
    Logistic,
    Poisson,
    Uniform,
    WhiteNoise,
)
from skunlearn.tradeoff import PoissonCurve

# Each family with the ranges of its parameters and of its levels.
ON_LINE = [
    (Gaussian(2.0), (-3, 3), (0, 3)),
    (Laplace(2), (-3, 3), (0, 3)),
    (Logistic(), (-3, 3), (0, 3)),
    (Uniform(), (-3, 3), (0, 3)),
    (LogConcave(stats.cosine(scale=0.4)), (-3, 3), (0, 3)),
    (Poisson(), (0.5, 4), (0.3, 2)),
    (Binomial(4), (0, 1), (0.1, 0.9)),
    (Bernoulli(), (0, 1), (0.1, 0.9)),
]
X = np.concatenate([np.geomspace(1e-60, 0.01, 200), np.linspace(0, 0.9, 300)])


def log_hellinger(f):
    """Of orders outside [0, 1], which no kernel can raise (Lemma 31)."""
    t = np.array([-200, -30, 30, 200])
    return f.a * (f.b / f.a) ** t - (1 - t) * f.a - t * f.b


def below(f, g):
    """By the values of the curves, and by their divergences where those underflow."""
    if isinstance(f, PoissonCurve) and np.any(
        log_hellinger(f) < log_hellinger(g) * (1 - 1e-9)
    ):
        return False
    pairs = [(f, g), (f.inverse(), g.inverse())]
    return all(np.all(a._power(X) >= b._power(X) * (1 - 1e-11)) for a, b in pairs)


def by_definition(family, m, forget, retain, alpha, epsilon):
    return all(
        below(family.tradeoff(m, centre), family.baseline(level))
        for centre, level in zip(forget, alpha, strict=True)
    ) and all(
        below(family.baseline(level), family.tradeoff(m, centre))
        for centre, level in zip(retain, epsilon, strict=True)
    )


@pytest.mark.parametrize(("family", "parameters", "levels"), ON_LINE)
def test_membership_on_the_line_agrees_with_the_curves(family, parameters, levels):
    rng, inside = np.random.default_rng(5), 0
    for trial in range(24):
        k = 1 + trial % 2
        problem = (
            rng.uniform(*parameters, k),
            rng.uniform(*parameters, 1),
            rng.uniform(*levels, k),
            rng.uniform(*levels, 1),
        )
        region = family.feasible_region(*problem)
        assert region.is_empty == (region.point is None) == (not region.intervals)
        ends = np.ravel(region.intervals)
        near_ends = np.clip([*(ends - 0.05), *(ends + 0.05)], *parameters)
        for m in [
            *rng.uniform(*parameters, 2),
            *near_ends,
            *[region.point] * (not region.is_empty),
        ]:
            assert (m in region) == by_definition(family, m, *problem)
            inside += m in region
    assert inside > 10


@pytest.mark.parametrize(("family", "parameters", "levels"), ON_LINE)
def test_frontier_is_the_last_feasible_level(family, parameters, levels, rng):
    for _ in range(20):
        forget, retain, epsilons = *rng.uniform(*parameters, 2), rng.uniform(*levels, 3)
        for epsilon, alpha in zip(
            epsilons, family.pareto_frontier(forget, retain, epsilons), strict=True
        ):
            region = family.feasible_region(forget, retain, min(alpha, 1e6), epsilon)
            assert region.point in region
            if np.isfinite(alpha):
                assert family.feasible_region(
                    forget, retain, alpha + 1e-6, epsilon
                ).is_empty


def test_poisson_frontier_below_one():
    alpha = Poisson().pareto_frontier(1, 3, 0.5, side="below")
    assert not Poisson().feasible_region(1, 3, alpha, 0.5).is_empty
    assert Poisson().feasible_region(1, 3, alpha - 1e-6, 0.5).is_empty


def test_binomial_extremes():
    family = Bernoulli()
    assert family.feasible_region(0, 1, 1, 0).intervals == [(0.5, 1)]
    assert family.feasible_region(0.2, 0.5, 1, 1).is_empty
    assert family.feasible_region(0.3, 0.3, 0.5, 0.5).intervals == [(0.3, 0.3)]


@pytest.mark.parametrize("d", [2, 3, 50])
def test_one_pair_in_space(rng, d):
    root = rng.normal(size=(d, d))
    family, (forget, retain) = Gaussian(root @ root.T), rng.normal(size=(2, d))
    Delta = np.linalg.norm(np.linalg.solve(root, forget - retain))
    assert family.pareto_frontier(forget, retain, 0.7) == pytest.approx(Delta + 0.7)
    edge = family.feasible_region(
        forget, retain, family.pareto_frontier(forget, retain, 0.7), 0.7
    )
    assert edge.point == pytest.approx(retain + 0.7 * (retain - forget) / Delta)
    assert family.feasible_region(forget, retain, Delta + 0.7001, 0.7).status == "empty"
    same = family.feasible_region(retain, retain, 1, 1)
    assert family.distance(same.point, retain) == pytest.approx(1)
    assert not hasattr(same, "intervals")


@pytest.mark.parametrize("d", [2, 5])
def test_search_among_several_populations(d):
    rng, family, seen = np.random.default_rng(d), Gaussian(), []
    for _ in range(40):
        problem = (
            rng.normal(size=(3, d)),
            rng.normal(0, 0.4, (2, d)),
            rng.uniform(0.5, 1.5, 3) * np.sqrt(d),
            rng.uniform(0.5, 1, 2) * np.sqrt(d),
        )
        region = family.feasible_region(*problem)
        seen.append(region.status)
        if region.status == "feasible":
            assert by_definition(family, region.point, *problem)
            continue
        trials = problem[1][0] + rng.uniform(-1, 1, (20_000, 1, d)) * problem[3][0]
        far = np.linalg.norm(trials - problem[0], axis=2) >= problem[2]
        near = np.linalg.norm(trials - problem[1], axis=2) <= problem[3]
        assert not np.any(far.all(axis=1) & near.all(axis=1))
    assert min(seen.count("feasible"), seen.count("empty")) >= 5
    # With a direction to spare the problem is convex, and always decided.
    assert d == 2 or "unknown" not in seen


def test_three_answers():
    corners = [[np.cos(a), np.sin(a)] for a in np.arange(3) * 2 * np.pi / 3]

    def status(alpha):
        return Gaussian().feasible_region(corners, [0, 0], alpha, 0.5).status

    # No single forget ball covers the retain ball at any of these levels.
    assert [status(0.9), status(1.05), status(1.3)] == ["feasible", "unknown", "empty"]
    lifted = Gaussian().feasible_region(np.c_[corners, [0, 0, 0]], [0, 0, 0], 1.05, 0.5)
    assert lifted.point in lifted


def test_directions_without_variance():
    family = Gaussian([1, 1, 0])
    assert family.tradeoff([0, 0, 0], [0, 0, 1])(0.01) == 0
    assert family.feasible_region([0, 0, 1], [0, 0, 0], 1e9, 0.1).status == "feasible"
    assert family.feasible_region([9, 9, 0], [[0, 0, 0], [0, 0, 1]], 1, 5).is_empty
    assert [0, 0, 0.01] not in family.feasible_region([9, 9, 0], [0, 0, 0], 1, 5)


def test_signals():
    t = (np.arange(400) + 0.5) / 400
    norm = np.sqrt(quad(lambda s: (s**2 - np.sin(s)) ** 2, 0, 1)[0])
    assert WhiteNoise(0.1).distance(t**2, np.sin(t)) == pytest.approx(10 * norm, rel=1e-4)
    uneven = np.linspace(0, 1, 400) ** 2
    assert WhiteNoise(grid=uneven).distance(uneven**2, np.sin(uneven)) == pytest.approx(
        norm, rel=1e-4
    )
    t = np.arange(1, 401) / 400
    for family in [
        HilbertGaussian(kernel="brownian"),
        HilbertGaussian(kernel=np.minimum, grid=t),
    ]:
        assert family.distance(t**2, 0 * t) ** 2 == pytest.approx(4 / 3, rel=1e-4)
    assert HilbertGaussian([4, 1, 9]).distance([2, 1], [0, 0]) == pytest.approx(np.sqrt(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian().feasible_region([0, 1], [0, 1, 2], 1, 1), "one length"),
        (lambda: Gaussian().feasible_region(0, 1, -1, 1), "alpha must be"),
        (lambda: Laplace().feasible_region([0, 1], 1, [1, 2, 3], 1), "one level for all"),
        (lambda: Laplace(-1).tradeoff(0, 1), "scale must be a positive"),
        (lambda: Poisson().feasible_region(0, 1, 2, 1), "forget must be"),
        (lambda: Binomial(0).tradeoff(0.1, 0.2), "n_trials must be"),
        (lambda: Bernoulli().pareto_frontier(0.1, 0.2, 1.5), "epsilon must be"),
        (lambda: WhiteNoise(grid=[0.5, 0.2]).distance([0, 0], [1, 1]), "increasing"),
        (lambda: HilbertGaussian().distance([0], [1]), "either eigenvalues or a kernel"),
        (lambda: HilbertGaussian([1]).distance([0, 0], [1, 1]), "eigenvalues must be"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_many_laws_in_space(rng):
    def status(epsilon, laws):
        return Gaussian().feasible_region(np.full(30, 9.0), laws, 1, epsilon).status

    # The least ball around a simplex's corners is larger than half of an edge.
    simplex = np.vstack([np.eye(30), 1 / 30 + 0.01 * rng.normal(size=(470, 30))])
    radius = np.sqrt(29 / 30)
    assert [status(radius + gap, simplex) for gap in (-0.01, 0.01)] == ["empty", "feasible"]
    with pytest.raises(ValueError, match="limited to 2,000 laws; got 2,501"):
        status(0.9, np.tile(simplex, (5, 1)))
