"""Hellinger and Rényi divergences, against sums and integrals over the laws themselves."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from skunlearn.tradeoff import binomial, discrete, gaussian, location, poisson

COUNTS, LINE = np.arange(400), np.linspace(-60, 60, 480_001)


def on_the_line(law, shift):
    step = np.log(LINE[1] - LINE[0])
    return law.logpdf(LINE) + step, law.logpdf(LINE - shift) + step


PAIRS = {
    "gaussian": (gaussian(1.3), lambda: on_the_line(stats.norm, 1.3)),
    "laplace": (location(stats.laplace, 2), lambda: on_the_line(stats.laplace, 2)),
    "logistic": (location(stats.logistic, 0.4), lambda: on_the_line(stats.logistic, 0.4)),
    "light tails": (
        location(stats.gennorm(3), 0.5),
        lambda: on_the_line(stats.gennorm(3), 0.5),
    ),
    "poisson": (poisson(2, 7), lambda: stats.poisson.logpmf(COUNTS, [[2], [7]])),
    "binomial": (
        binomial(9, 0.6, 0.2),
        lambda: stats.binom.logpmf(COUNTS[:10], 9, [[0.6], [0.2]]),
    ),
    "discrete": (
        discrete([0.2, 0.8], [0.7, 0.3]),
        lambda: np.log([[0.2, 0.8], [0.7, 0.3]]),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_against_the_definition(name):
    curve, (log_p, log_q) = PAIRS[name][0], PAIRS[name][1]()
    for order in (0.1, 0.5, 2, 3.5):
        expected = logsumexp(order * log_q + (1 - order) * log_p) / (order - 1)
        assert curve.renyi(order) == pytest.approx(expected, rel=1e-6)
    squares = np.square(np.exp(log_p / 2) - np.exp(log_q / 2)).sum()
    assert curve.hellinger() == pytest.approx(np.sqrt(squares / 2), rel=1e-6)
    assert curve.renyi(1) == curve.kl() == pytest.approx(curve.renyi(1.001), rel=0.01)
    assert (curve**3).tensor(gaussian(1)).renyi(2) == pytest.approx(3 * curve.renyi(2) + 1)


def test_laws_with_other_supports():
    half = location(stats.uniform(-1, 2), 1)
    assert (half.renyi(2), half.hellinger()) == (np.inf, pytest.approx(np.sqrt(0.5)))
    for disjoint in (gaussian(np.inf), binomial(2, 0, 1), discrete([1, 0], [0, 1])):
        assert (disjoint.hellinger(), disjoint.renyi(0.5), disjoint.renyi(2)) == (
            1,
            np.inf,
            np.inf,
        )
    assert (poisson(0, 1).renyi(2), poisson(1, 0).renyi(2)) == (np.inf, 1)
    assert gaussian(0).hellinger() == location(stats.laplace, 0).renyi(3) == 0
    with pytest.raises(ValueError, match="order must be a positive number"):
        gaussian(1).renyi(0)
