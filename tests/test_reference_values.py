"""Values of the paper's quantities that were computed independently of this package."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from skunlearn import bounds, families, tradeoff

CASES = json.loads((Path(__file__).parent / "reference_values.json").read_bytes())
NOISES = {
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "uniform": stats.uniform(-1, 2),
}
FAMILIES = {
    "gaussian": families.Gaussian(),
    "gaussian_lm": None,
    "laplace": families.Laplace(),
    "laplace_median": families.Laplace(estimator="median"),
    "uniform": families.Uniform(),
}


def curve(family, shift=None, p=None, q=None, n=None):
    if family == "gaussian":
        return tradeoff.gaussian(shift)
    if family in NOISES:
        return tradeoff.location(NOISES[family], shift)
    return getattr(tradeoff, family)(*[n] * (n is not None), p, q)


def divergences(f):
    return {"tv": f.tv(), "kl_q_p": f.kl(), "kl_p_q": f.inverse().kl()}


def tensor_product(factors, x):
    f = tradeoff.tensor(*(curve(**factor) for factor in factors))
    return divergences(f) | {"tradeoff": f(x)}


def feasible_location(family, forget_centre_alpha, retain_centre_epsilon):
    (forget, alpha), (retain, epsilon) = map(
        np.transpose, (forget_centre_alpha, retain_centre_epsilon)
    )
    return FAMILIES[family].feasible_region(forget, retain, alpha, epsilon).intervals


def concentration_radii(n, failure_probability, d):
    def radius(**settings):
        return bounds.concentration_radius(n, failure_probability, d=d, **settings)

    found = {name: radius(family=family) for name, family in FAMILIES.items()}
    return found | {"gaussian_exact": radius(tight_radii=True)}


def random_removal_bound(radius, n1, n2, **rest):
    return vars(bounds.random_removal(n1, n2, family=FAMILIES[radius], **rest))


FORMS = {"tight": "tight", "2gamma": "rounded"}


def selective_removal_bound(radius, n1, n2, **rest):
    found = {}
    for suffix, form in FORMS.items():
        bound = bounds.selective_removal(n1, n2, family=FAMILIES[radius], form=form, **rest)
        found |= {f"epsilon_{suffix}": bound.epsilon, f"alpha_{suffix}": bound.alpha}
    return found


def clt_parameter(factor, copies):
    limit = tradeoff.gaussian_limit(curve(**factor), copies=copies)
    return {"mu": limit.curve.shift, "berry_esseen": limit.error}


COMPUTE = {
    "tradeoff_location": lambda x, **spec: curve(**spec)(x),
    "tradeoff_discrete": lambda x, **spec: curve(**spec)(x),
    "divergences_location": lambda **spec: divergences(curve(**spec)),
    "divergences_discrete": lambda **spec: divergences(curve(**spec)),
    "tensor_product": tensor_product,
    "blackwell_order": lambda f, g: curve(**f) <= curve(**g),
    "feasible_location": feasible_location,
    "feasible_poisson": lambda mu1, nu1, **levels: (
        families.Poisson().feasible_region(mu1, nu1, **levels).intervals
    ),
    "feasible_binomial": lambda n, mu1, nu1, **levels: (
        families.Binomial(n).feasible_region(mu1, nu1, **levels).intervals
    ),
    "pareto_poisson": lambda mu1, nu1, epsilon: families.Poisson().pareto_frontier(
        mu1, nu1, epsilon
    ),
    "concentration_radii": concentration_radii,
    "random_removal_bound": random_removal_bound,
    "selective_removal_bound": selective_removal_bound,
    "prop16_threshold": lambda n1, n2, **rest: {
        f"Delta_min_{suffix}": bounds.selective_threshold(n1, n2, form=form, **rest)
        for suffix, form in FORMS.items()
    },
    "clt_parameter": clt_parameter,
}


def test_there_are_88():
    assert len(CASES) == 88


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_reference_value(case):
    found, expected = COMPUTE[case["kind"]](**case["inputs"]), case["value"]
    if isinstance(expected, dict):
        found, expected = [found[key] for key in expected], list(expected.values())
    relative = case["tolerance_type"] == "relative"
    np.testing.assert_allclose(
        np.array(found, dtype=float),
        np.array(expected, dtype=float),
        rtol=case["tolerance"] * relative,
        atol=case["tolerance"] * (not relative),
        strict=True,
    )
