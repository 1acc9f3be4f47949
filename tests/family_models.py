"""A sampler for each family, and the verdict on a certificate against true curves."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from skunlearn import families
from skunlearn.families import Laplace, Poisson

X = np.concatenate([np.geomspace(1e-9, 0.01, 20), np.linspace(0.02, 0.98, 49)])
T = np.arange(1, 13) / 12


@dataclass
class Model:
    """A family, two of its parameters, and a sampler that does not use the family."""

    family: families.Family
    forget: object
    retain: object
    draw: object
    trials_per_row: int = 1

    def fitted(self, kept, retain):
        if getattr(self.family, "estimator", "mean") == "median":
            parts = [rows for rows in (kept, retain) if len(rows)]
            return np.average(
                [np.median(p) for p in parts], weights=[len(p) for p in parts]
            )
        return np.concatenate([kept, retain]).mean(axis=0) / self.trials_per_row


def on_line(family, noise, distance=2.0):
    return Model(
        family, 5 + distance, 5.0, lambda rng, m, n: m + noise.rvs(n, random_state=rng)
    )


def in_space(family, forget, noise):
    return Model(
        family, forget, 0 * T, lambda rng, m, n: m + noise(rng.normal(size=(n, 12)))
    )


MODELS = {
    "laplace": on_line(Laplace(2), stats.laplace(0, 2)),
    "laplace median": on_line(Laplace(2, estimator="median"), stats.laplace(0, 2)),
    "logistic": on_line(families.Logistic(0.5), stats.logistic(0, 0.5)),
    "uniform": on_line(families.Uniform(2), stats.uniform(-2, 4)),
    "hypsecant": on_line(families.LogConcave(stats.hypsecant(7)), stats.hypsecant()),
    "white noise": in_space(
        families.WhiteNoise(0.5), np.sin(3 * T), lambda z: 0.5 * z * np.sqrt(12)
    ),
    "eigenvalues": in_space(
        families.HilbertGaussian(lambda j: j**-2), (12 * T) ** -2, lambda z: z / (12 * T)
    ),
    "brownian": in_space(
        families.HilbertGaussian(kernel="brownian"),
        T**2,
        lambda z: z.cumsum(1) / np.sqrt(12),
    ),
    "poisson": Model(Poisson(), 5.0, 2.0, lambda rng, m, n: rng.poisson(m, n)),
    "rare poisson": Model(Poisson(), 1.0, 0.01, lambda rng, m, n: rng.poisson(m, n)),
    "binomial": Model(
        families.Binomial(7), 0.3, 0.6, lambda rng, m, n: rng.binomial(7, m, n), 7
    ),
    "bernoulli": Model(families.Bernoulli(), 0.7, 0.2, lambda rng, m, n: rng.random(n) < m),
}


def is_false(c, true_removals, true_preservations):
    return any(
        np.any(low(X) > high(X) + 1e-12)
        for lows, highs in [
            (true_removals, c.removals),
            (c.preservations, true_preservations),
        ]
        for low, high in zip(lows, highs, strict=True)
    )
