"""Each place where the paper's printed statement would give a wrong answer.

The numbers E1 to E14 are those of docs/theory.md.
"""

import numpy as np
import pytest
from scipy import stats

from skunlearn import DistributionalUnlearner, bounds
from skunlearn.families import (
    Binomial,
    Gaussian,
    HilbertGaussian,
    Laplace,
    Poisson,
    Uniform,
)
from skunlearn.tradeoff import (
    bernoulli,
    binomial,
    discrete,
    gaussian,
    gaussian_limit,
    poisson,
    tensor,
)

X = np.linspace(0, 1, 101)


def test_e1_gaps_between_forbidden_intervals_stay():
    assert Gaussian().feasible_region([-5, 5], 0, [1, 1], 1).intervals == [(-1, 1)]
    assert Laplace().feasible_region([-1, 1], 0, 1, 2).intervals == [
        (-2, -2),
        (0, 0),
        (2, 2),
    ]


def test_e2_successes_and_failures_may_swap():
    assert binomial(10, 0.5, 0.7) <= binomial(10, 0.5, 0.3) <= binomial(10, 0.5, 0.7)
    for alpha, epsilon in [(0.7, 0.4), (0.3, 0.6)]:
        region = Binomial(10).feasible_region(0.8, 0.3, alpha, epsilon)
        assert np.ravel(region.intervals) == pytest.approx([0.25, 0.375])


def test_e3_the_subject_is_the_fitted_member_and_not_the_mixture(rng):
    u = DistributionalUnlearner(8000, strategy="random", family=Gaussian(1), random_state=0)
    c = u.fit(rng.normal(3, 1, 9000), rng.normal(0, 1, 9000)).certify_
    q1, p1 = (np.diff(stats.norm.cdf(np.linspace(-9, 12, 2000), mean)) for mean in (0, 3))
    mixture = 0.1 * p1 + 0.9 * q1
    assert discrete(mixture, q1)(0.9488) < c.preservation(0.9488)
    assert discrete(mixture, p1)(0.002275) > c.removal(0.002275)
    assert "not about those data themselves" in c.subject


def test_e4_two_pieces_and_the_whole_ball_at_alpha_zero():
    assert Laplace().feasible_region(0, 0.5, 1, 2).intervals == [(-1.5, -1), (1, 2.5)]
    assert Laplace().feasible_region(0, 1, 0, 2).intervals == [(-1, 3)]
    assert Laplace().pareto_frontier(0, 1, 0.25) == 1.25


def test_e5_distances_stop_at_the_width_of_the_support():
    assert Uniform().feasible_region(0, 2, 3, 0.5).intervals == [(2, 2.5)]
    assert Uniform().feasible_region(0, 1, 1, 2).intervals == [(-np.inf, -1), (1, np.inf)]
    assert Uniform().pareto_frontier(0, 1, [0.5, 1]).tolist() == [1.5, np.inf]


def test_e6_medians_are_weighted_over_the_edited_rows(rng):
    forget, retain = rng.laplace(101, 1, 1000), rng.laplace(100, 1, 1000)
    u = DistributionalUnlearner(
        900, strategy="random", family=Laplace(estimator="median"), random_state=0
    )
    m = (
        100 * np.median(forget[u.fit_transform(forget, retain)]) + 1000 * np.median(retain)
    ) / 1100
    radius = u.certify_.everything_deleted.epsilon
    assert u.certify_.epsilon == pytest.approx(abs(m - np.median(retain)) + radius)


def test_e7_the_budget_condition_and_the_two_forms():
    assert bounds.selective_min_budget(1000, 1000) == 568
    assert bounds.selective_min_budget(1000, 10**6) < 500
    assert bounds.selective_threshold(1000, 1000, 800) == pytest.approx(0.303, abs=1e-3)
    assert bounds.selective_threshold(1000, 1000, 800, form="rounded") == pytest.approx(
        1.074, abs=1e-3
    )


def test_e8_edge_cases():
    assert bounds.selective_removal(1000, 1000, [46, 47], 3).guaranteed.tolist() == [
        False,
        True,
    ]
    for function in (bounds.random_removal, bounds.selective_removal):
        assert function(1000, 1000, 1000, 3).epsilon == bounds.concentration_radius(
            1000, 0.025
        )
    assert bounds.selective_removal(1000, 1000, 800, 3, d=1000).alpha == 0


def test_e9_levels_of_one_and_one_sided_regions():
    assert Poisson().feasible_region(6, 2, 1, 1).intervals == [(2, 2)]
    assert poisson(100, 1).tv() > 0.999
    assert 100 not in Poisson().feasible_region(1, 100, 2, 1)
    assert Poisson().pareto_frontier(6, 2, [0.1, 0.9, 1.5]).tolist() == pytest.approx(
        [3, 3, 4]
    )


def test_e10_each_radius_takes_half_of_delta():
    assert bounds.random_removal(100, 100, 100, 1).epsilon == pytest.approx(
        0.3496, abs=1e-4
    )


def test_e11_unequal_factors_and_limits_outside_the_class():
    assert tensor(gaussian(3), gaussian(4)) == gaussian(5) != gaussian(4) ** 2
    assert gaussian_limit(gaussian(3), gaussian(4)).curve.shift == pytest.approx(
        5, rel=1e-4
    )
    factor = bernoulli(1e-5, 0)
    assert (factor**100_000)(X) == pytest.approx(np.maximum(1 - np.e * X, 0), abs=1e-4)
    with pytest.raises(ValueError, match="no Gaussian limit"):
        gaussian_limit(factor, copies=100_000)
    assert (bernoulli(0.4, 0.6) ** 100_000)(X[1:]).max() == 0


def test_e12_truncation_gives_only_a_lower_bound(rng):
    family = HilbertGaussian(lambda j: j**-2)
    for terms in (4, 400):
        h = 1 / np.arange(1, terms + 1)
        assert family.distance(h, 0 * h) == pytest.approx(np.sqrt(terms))
    rows = rng.normal(size=(2, 50, 3)) / [1, 2, 3]
    c = DistributionalUnlearner(family=family).fit(*rows).certify_
    assert "observed coordinates only" in " ".join(str(c).split())


def test_e13_tv_bounds_a_loss_by_its_range(pair):
    c = DistributionalUnlearner().fit(*pair).certify_
    assert c.bounded_loss(3, 3) == (0, 0)
    assert c.bounded_loss(-1, 1) == (2 * c.removal_tv, 2 * c.preservation_tv)
    assert c.excess_log_loss(forget_input_kl=99).forget == 0


def test_e14_kl_has_the_edited_law_second_and_the_cutoff_takes_all_of_delta():
    assert poisson(1, 3).kl() == pytest.approx(1.296, abs=1e-3)
    margin, radius = np.sqrt(np.log(80) / 2000), bounds.concentration_radius(1000, 0.025)
    expected = stats.foldnorm.ppf(0.2 - margin, 3) - radius
    assert bounds.selective_cutoff(1000, 1000, 800, 3)[0] == pytest.approx(expected)
    assert bounds.selective_cutoff(1000, 1000, 990, 3)[0] == 0
