"""Time closed-form curves beside the bare SciPy expression, and 1,000-fold powers.

python benchmarks/curve_speed.py
"""

import numpy as np
from _measure import ms, print_header, print_row, side_by_side
from scipy import stats
from scipy.special import ndtr, ndtri

from skunlearn.tradeoff import bernoulli, binomial, convolve, gaussian, location, poisson


def shifted(law):
    return lambda x: law.cdf(-law.ppf(x) - 0.5)


def counts(p, q):
    def expression(x):
        k = p.isf(x)
        return q.cdf(k) - (x - p.sf(k)) / p.pmf(k) * q.pmf(k)

    return expression


CLOSED_FORMS = {
    "gaussian(0.5)": (lambda: gaussian(0.5), lambda x: ndtr(-ndtri(x) - 0.5)),
    **{
        f"location({law.dist.name}, 0.5)": (
            lambda law=law: location(law, 0.5),
            shifted(law),
        )
        for law in [stats.laplace(), stats.logistic(), stats.uniform(-1, 2)]
    },
    "bernoulli(0.2, 0.6)": (
        lambda: bernoulli(0.2, 0.6),
        lambda x: np.maximum(1 - 3 * x, 0.5 * (1 - x)),
    ),
    "binomial(10, 0.5, 0.7)": (
        lambda: binomial(10, 0.5, 0.7),
        counts(stats.binom(10, 0.5), stats.binom(10, 0.7)),
    ),
    "poisson(1, 3)": (lambda: poisson(1, 3), counts(stats.poisson(1), stats.poisson(3))),
}
POWERS = {
    "bernoulli(0.5, b), b from 0.501 to 0.9": [
        bernoulli(0.5, 0.5 + gap) for gap in np.geomspace(0.001, 0.4, 40)
    ],
    "location(laplace, s), s from 0.001 to 2": [
        location(stats.laplace, shift) for shift in np.geomspace(0.001, 2, 80)
    ],
}


def closed_forms():
    x = np.random.default_rng(0).random(1_000_000)
    print_header("Curve, 1,000,000 points", "Bare expression", "skunlearn", "Time ratio")
    for name, (build, bare) in CLOSED_FORMS.items():
        np.testing.assert_allclose(build()(x[:1000]), bare(x[:1000]), atol=1e-12)
        calls = {"bare": lambda bare=bare: bare(x), "ours": lambda build=build: build()(x)}
        seconds = side_by_side(calls, repeats=5)
        print_row(
            name, *map(ms, seconds.values()), f"{seconds['ours'] / seconds['bare']:.2f}"
        )


def powers():
    x = np.concatenate([np.geomspace(1e-9, 0.01, 2000), np.linspace(0.01, 1, 2000)])
    print_header("1,000-fold power by convolution", "Slowest", "Widest gap for x >= 1e-9")
    for name, curves in POWERS.items():
        seconds = side_by_side({f: lambda f=f: convolve(f, copies=1000) for f in curves}, 3)
        envelopes = (convolve(f, copies=1000) for f in curves)
        gap = max(np.max(upper(x) - lower(x)) for lower, upper in envelopes)
        print_row(name, ms(max(seconds.values())), f"{gap:.1e}")


if __name__ == "__main__":
    closed_forms()
    powers()
