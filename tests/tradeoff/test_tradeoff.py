"""Seeded properties of curves, their order, products and limits."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import linprog

from skunlearn import tradeoff
from skunlearn.tradeoff import (
    bernoulli,
    binomial,
    convolve,
    discrete,
    gaussian,
    gaussian_limit,
    location,
    lower_hull,
    poisson,
    poisson_limit,
    tensor,
    upper_bound,
)
from skunlearn.tradeoff._piecewise import convex_minorant

X = np.linspace(0, 1, 401)
WIDE_X = np.concatenate(
    [[0], np.geomspace(1e-12, 1e-3, 100), X[1:], 1 - np.geomspace(1e-9, 1e-3, 50)]
)
NOISES = [
    stats.laplace,
    stats.logistic(3, 2),
    stats.uniform,
    stats.beta(2, 2),
    stats.gennorm(3),
]


def some_curves(seed):
    rng = np.random.default_rng(seed)
    p, q = rng.dirichlet(np.ones(5), 2)
    return [
        gaussian(rng.uniform(0.5, 3)),
        *(location(noise, rng.uniform(0, 0.9)) for noise in NOISES),
        poisson(*rng.uniform(0, 8, 2)),
        binomial(rng.integers(2, 30), *rng.uniform(0.3, 0.7, 2)),
        bernoulli(*rng.random(2)),
        discrete(p, q),
        discrete([*p, 0], [0, *q]),
    ]


EDGE_CASES = [
    gaussian(0),
    gaussian(np.inf),
    location(stats.laplace, np.inf),
    location(stats.uniform, 2),
    poisson(0, 2),
    poisson(2, 0),
    poisson(0, 0),
    poisson(1, 2000),
    poisson(1e6, 1e6 + 500),
    bernoulli(0, 1),
    bernoulli(1, 0.5),
    bernoulli(0.3, 0),
    binomial(4, 0.5, 1),
    discrete([1], [1]),
    lower_hull(poisson(3, 2), poisson(3, 4)),
    upper_bound(gaussian(1), bernoulli(0.1, 0.6)),
    gaussian(1).tensor(poisson(1, 2)),
    location(stats.laplace, 0.2) ** 50,
    poisson(1, 3).tensor(poisson(2, 1)),
]


@pytest.mark.parametrize("f", [*some_curves(0), *some_curves(1), *EDGE_CASES], ids=repr)
def test_is_a_tradeoff_function_and_inverts(f):
    y = f(X)
    assert np.all((y >= 0) & (y <= 1 - X + 1e-12))
    assert np.diff(y).max() <= 1e-12
    assert np.diff(y, 2).min() >= -1e-11
    assert f.tv() == pytest.approx(np.max(1 - X - y), abs=3e-3)
    assert f.inverse().inverse()(X) == pytest.approx(y, abs=1e-12)
    steep = (y > 1e-9) & (y < 1 - 1e-9) & (f(np.minimum(X + 1e-3, 1)) > 0)
    assert f.inverse()(y[steep]) == pytest.approx(X[steep], abs=1e-4)
    assert f <= f <= gaussian(0)
    assert gaussian(np.inf) <= f
    assert pickle.loads(pickle.dumps(f)) == f
    assert f(X.reshape(1, -1)).shape == (1, 401)
    assert isinstance(f(0.3), float)


def best_test(p, q, x):
    """The least type II error, by linear programming over randomised tests."""
    return 1 + linprog(-np.asarray(q), A_ub=[p], b_ub=[x], bounds=(0, 1)).fun


@pytest.mark.parametrize("seed", range(5))
def test_discrete_curves_and_products_are_the_best_tests(seed):
    rng = np.random.default_rng(seed)
    p, q, r, s = rng.dirichlet(np.full(4, 2), 4)
    p[0], q[1] = 0, 0
    p, q = p / p.sum(), q / q.sum()
    product = discrete(p, q).tensor(discrete(r, s) ** 2)
    joint = np.kron(p, np.kron(r, r)), np.kron(q, np.kron(s, s))
    assert product.lower is product.upper
    for x in [0, *rng.random(4)]:
        assert discrete(p, q)(x) == pytest.approx(best_test(p, q, x), abs=1e-7)
        assert product(x) == pytest.approx(best_test(*joint, x), abs=1e-7)


@pytest.mark.parametrize(
    "law", [stats.hypsecant(1, 2), stats.gennorm(1.5), stats.norm(0, 3), stats.logistic()]
)
@pytest.mark.parametrize("shift", [1e-3, 0.7, 9])
def test_divergences_of_any_noise(law, shift):
    f, centre = location(law, shift), law.median()
    cuts = [centre - 60, centre, centre + shift / 2, centre + shift, centre + 60]

    def integrate(function):
        return sum(
            quad(function, *ends, epsabs=1e-14)[0] for ends in itertools.pairwise(cuts)
        )

    kl = integrate(lambda t: law.pdf(t - shift) * (law.logpdf(t - shift) - law.logpdf(t)))
    tv = integrate(lambda t: abs(law.pdf(t - shift) - law.pdf(t))) / 2
    assert (f.kl(), f.tv()) == pytest.approx((kl, tv), rel=1e-4)


def test_far_tails_keep_their_digits():
    gap = 2.0**-45
    assert bernoulli(0.2, 0.6)(1 - gap) == pytest.approx(gap / 2, rel=1e-12, abs=0)
    assert discrete([0.8, 0.2], [0.4, 0.6])(1 - gap) == pytest.approx(
        gap / 2, rel=1e-12, abs=0
    )
    # Lemma 29: the slope at 1 is -exp(a - b).
    assert poisson(1, 3)(1 - gap) == pytest.approx(gap * np.exp(-2), rel=1e-12, abs=0)
    assert poisson(1, 2000)(0) == 1
    assert poisson(5, 5 + 1e-9).kl() == pytest.approx(1e-18 / 10, rel=1e-5, abs=0)
    assert location(stats.laplace, 1e-9).kl() == pytest.approx(5e-19, rel=1e-8, abs=0)
    far = stats.poisson.sf(1_020_000, 1e6)
    assert poisson(1e6, 1.04e6)(far) == pytest.approx(
        stats.poisson.cdf(1_020_000, 1.04e6), rel=1e-6, abs=0
    )


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (stats.expon, "symmetric"),
        (stats.skewnorm(0.5), "symmetric"),
        (stats.cauchy, "log-concave"),
        (stats.t(200), "log-concave"),
        (stats.beta(0.5, 0.5), "log-concave"),
        (stats.gennorm(0.9), "log-concave"),
        (stats.dweibull(2), "log-concave"),
        (stats.poisson(3), "continuous"),
        (stats.gennorm, "with its parameters"),
        ("laplace", "SciPy distribution"),
    ],
)
def test_other_noise_is_refused(noise, message):
    with pytest.raises(ValueError, match=message):
        location(noise, 1)


@pytest.mark.parametrize(
    "noise", [stats.triang(0.5), stats.cosine, stats.semicircular, stats.truncnorm(-2, 2)]
)
def test_bounded_noise(noise):
    assert location(noise, 0.3) <= location(noise, 0.2)
    assert location(noise, 0.3).kl() == np.inf
    assert location(noise, 7) <= location(noise, 8)


@pytest.mark.skipif(
    not hasattr(stats, "Normal"), reason="needs SciPy's newer distributions"
)
def test_newer_scipy_distributions():
    f = location(stats.Normal(mu=1, sigma=2), 3)
    assert f(X) == pytest.approx(gaussian(1.5)(X))
    assert f.kl() == pytest.approx(1.125)


@pytest.mark.parametrize(
    "build",
    [
        lambda: gaussian(np.nan),
        lambda: gaussian(1)(1.5),
        lambda: gaussian(1)([0.5, np.nan]),
        lambda: poisson(-1, 2),
        lambda: poisson(1, 1e12),
        lambda: binomial(2.5, 0.1, 0.2),
        lambda: binomial(0, 0.1, 0.2),
        lambda: bernoulli(0.1, 1.2),
        lambda: discrete([0.5, 0.4], [0.5, 0.5]),
        lambda: discrete([1], [0.5, 0.5]),
        lambda: gaussian(1) ** -1,
        lambda: gaussian(1) ** 0.5,
        lambda: location(stats.laplace, 1) ** 10**9,
    ],
)
def test_bad_arguments(build):
    with pytest.raises(ValueError, match="must|limited"):
        build()


@pytest.mark.parametrize("seed", range(3))
def test_order_agrees_with_the_values(seed):
    verdicts = []
    for f, g in itertools.product(some_curves(seed), some_curves(seed + 10)):
        verdicts.append(f <= g)
        assert (g >= f) == verdicts[-1] == (f.inverse() <= g.inverse())
        if verdicts[-1]:
            assert np.all(f(WIDE_X) <= g(WIDE_X) + 1e-8)
        elif "Poisson" not in repr((f, g)):
            # Poisson curves can cross others at errors too small for any grid.
            assert not (
                np.all(f._power(TINY_X) >= g._power(TINY_X) * (1 - 1e-9))
                and np.all(
                    f.inverse()._power(TINY_X) >= g.inverse()._power(TINY_X) * (1 - 1e-9)
                )
            )
    assert 10 < sum(verdicts) < 70


TINY_X = np.concatenate(
    [[0], np.geomspace(1e-280, 1e-3, 600), np.linspace(1e-3, 0.99, 2000)]
)


def test_closed_form_order_rules_agree_with_the_atoms(rng):
    for _ in range(150):
        n, (a, b, c, d) = rng.integers(1, 6), rng.integers(0, 9, 4) / 8
        pmf = [stats.binom.pmf(np.arange(n + 1), n, chance) for chance in (a, b, c, d)]
        assert (binomial(n, a, b) <= binomial(n, c, d)) == (
            discrete(*pmf[:2]) <= discrete(*pmf[2:])
        )


def test_order_across_families():
    assert gaussian(3) <= location(stats.laplace, 1)
    assert gaussian(1) <= location(stats.norm(scale=2), 2) <= gaussian(1)
    assert location(stats.laplace, 1) <= location(stats.logistic, 1)
    assert bernoulli(1 / (1 + np.e), 1 / (1 + 1 / np.e)) <= location(stats.laplace, 1)
    assert binomial(3, 0.2, 0.5) <= bernoulli(0.2, 0.5)
    # Each pair crosses only where no grid of float64 could see it.
    assert not location(stats.laplace, 500) <= gaussian(0.001)
    assert not gaussian(60) <= poisson(1, 1.001)
    with pytest.raises(TypeError):
        _ = gaussian(1) <= 0.5


def test_closed_form_products():
    assert gaussian(0.5) ** 16 == gaussian(2)
    assert location(stats.norm(scale=2), 6).tensor(gaussian(4)) == gaussian(5)
    assert poisson(1, 2) ** 3 == poisson(3, 6)
    assert bernoulli(0.2, 0.6).tensor(binomial(2, 0.2, 0.6)) == binomial(3, 0.2, 0.6)
    assert (location(stats.uniform, 0.1) ** 3)(X) == pytest.approx(
        np.maximum(0.9**3 - X, 0)
    )
    for f in some_curves(0):
        assert f.tensor(gaussian(0))(X) == pytest.approx(f(X))
        assert (f**0)(X) == pytest.approx(1 - X)
        assert not f.tensor(gaussian(np.inf))(X).any()


@pytest.mark.parametrize("seed", range(2))
def test_products_commute_keep_the_order_and_add_kl(seed):
    rng, curves = np.random.default_rng(seed), some_curves(seed)
    for _ in range(12):
        f, g, h = (curves[i] for i in rng.integers(len(curves), size=3))
        product = f.tensor(g)
        assert product(X) == pytest.approx(g.tensor(f)(X), abs=1e-12)
        assert product.tensor(h)(X) == pytest.approx(f.tensor(g.tensor(h))(X), abs=1e-9)
        assert product.inverse()(X) == pytest.approx(
            f.inverse().tensor(g.inverse())(X), abs=1e-4
        )
        assert product.kl() == pytest.approx(f.kl() + g.kl())
        # f (x) h lies below f, so the same holds with g on both sides.
        assert np.all(product.tensor(h).lower(WIDE_X) <= product.upper(WIDE_X) + 1e-12)
        assert np.all(product.lower(WIDE_X) <= f(WIDE_X) + 1e-12)
    noise = location(stats.laplace, 1)
    assert noise.tensor(gaussian(2)) <= noise.tensor(gaussian(1))
    assert not noise.tensor(gaussian(1)) <= noise.tensor(gaussian(2))
    assert gaussian(3) <= noise.tensor(gaussian(1)) <= gaussian(0.9)


@pytest.mark.parametrize(
    ("f", "copies"),
    [
        (bernoulli(0.45, 0.55), 1000),
        (bernoulli(0.001, 0.003), 1000),
        (bernoulli(0, 0.001), 1000),
        (gaussian(0.1), 1000),
        (gaussian(1), 2),
        (gaussian(50), 2),
        (poisson(1, 1.2), 100),
        (discrete([0.2, 0.3, 0.5], [0.3, 0.3, 0.4]), 20),
    ],
    ids=repr,
)
def test_envelopes_contain_the_exact_product_closely(f, copies):
    lower, upper = convolve(f, copies=copies)
    exact, x = f**copies, np.append(WIDE_X, 1e-30)
    assert np.all((lower(x) <= exact(x)) & (exact(x) <= upper(x)))
    assert np.max((upper(x) - lower(x))[x >= 1e-9]) < 1e-3


@pytest.mark.parametrize("shift", [0.01, 0.1, 0.19, 0.25, 1])
def test_thousandfold_laplace_envelopes_are_close(shift):
    f, x = location(stats.laplace, shift) ** 1000, WIDE_X[WIDE_X >= 1e-9]
    assert 0 <= np.max(f.upper(x) - f.lower(x)) < 1e-3


def test_laplace_product_against_simulated_likelihood_ratios(rng):
    f, noise = location(stats.laplace, 0.5) ** 10, rng.laplace(size=(2, 200_000, 10))
    under_p, under_q = (
        (np.abs(v) - np.abs(v - 0.5)).sum(axis=1) for v in (noise[0], noise[1] + 0.5)
    )
    for cut in (-1.2, 0.1, 2.3):
        assert f(np.mean(under_p > cut)) == pytest.approx(np.mean(under_q <= cut), abs=5e-3)


def test_hulls():
    f, g = poisson(3, 2), poisson(3, 4.2)
    hull, bound = lower_hull(f, g), upper_bound(f, g)
    assert hull <= f <= bound
    assert hull <= g <= bound
    assert not f <= hull
    assert np.all(hull(WIDE_X) <= np.minimum(f(WIDE_X), g(WIDE_X)) + 1e-15)
    assert np.max(np.minimum(f(X), g(X)) - hull(X)) < 0.02
    assert max(f.kl(), g.kl()) <= hull.kl() < np.inf
    assert lower_hull(gaussian(1), gaussian(90), gaussian(99)) == gaussian(99)
    assert upper_bound(gaussian(2), gaussian(1)) == gaussian(1)


def test_the_corners_of_an_upper_bound_are_those_of_the_highest_polygon():
    """All curves meet at x = 1, where rounding may put a crossing outside them."""
    rng = np.random.default_rng(0)
    for _ in range(400):
        f, g = (convex_minorant(*rng.random((2, 6)) ** 3) for _ in range(2))
        corners = upper_bound(f, g)._bracket()[1].corners
        assert np.abs(np.interp(X, *corners) - np.maximum(f(X), g(X))).max() < 1e-12


@pytest.mark.parametrize(
    ("curves", "copies"),
    [
        ([bernoulli(0.45, 0.55)], 100),
        ([bernoulli(0.1, 0.11)], 5000),
        ([poisson(2, 2.1), location(stats.laplace, 0.05), gaussian(0.02)], 400),
    ],
)
def test_gaussian_limit_contains_the_product(curves, copies):
    limit, product = gaussian_limit(*curves, copies=copies), tensor(*curves, copies=copies)
    assert np.all(
        (limit.lower(X) <= product.lower(X)) & (product.upper(X) <= limit.upper(X) + 1e-9)
    )
    assert np.abs(limit.curve(X) - product(X)).max() < limit.error < 0.06


def test_rare_events_have_a_poisson_limit_and_not_a_gaussian_one():
    factor = bernoulli(0.001, 0.003)
    product, limit = factor**1000, poisson_limit(factor, copies=1000)
    assert limit.curve == poisson(1, 3)
    assert np.all((limit.lower(X) <= product(X)) & (product(X) <= limit.upper(X)))
    assert np.abs(limit.curve(X) - product(X)).max() == pytest.approx(0.0007, abs=1e-4)
    normal = gaussian_limit(factor, copies=1000)
    assert np.abs(normal.curve(X) - product(X)).max() == pytest.approx(0.068, abs=2e-3)
    assert normal.error > 0.5
    with pytest.raises(ValueError, match="Bernoulli factors"):
        tradeoff.poisson_limit(gaussian(1))
