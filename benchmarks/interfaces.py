"""Time every public interface on small, usual and ten-times-usual input.

python benchmarks/interfaces.py [PATTERN]

PATTERN keeps only the cases whose name has it. The last columns show whether time and
memory grow faster than the input, which grows tenfold.
"""

import re
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from _measure import ms, peak_bytes, print_header, print_row, side_by_side
from scipy import sparse, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skunlearn import (
    Auditor,
    BudgetSearchCV,
    Certificate,
    CertifiedUnlearner,
    DistributionalUnlearner,
    DomainFinder,
    Target,
    bounds,
    compose,
    families,
    make_unlearning_pipeline,
    tradeoff,
)
from skunlearn.metrics import generalization_error_divergence, unlearning_scorer
from skunlearn.strategies import LikelihoodRatio

SIZES = [700, 70_000, 700_000]
CASES = {}


def table(n, d=50):
    rng = np.random.default_rng(n)
    mask = rng.random(n) < 0.3
    return rng.standard_normal((n, d)) + 0.3 * mask[:, None], mask


def wide(X):
    """As many stored values, spread over a million columns."""
    rng, (n, d) = np.random.default_rng(0), X.shape
    columns = np.sort(rng.integers(20_000, size=(n, d)) + 20_000 * np.arange(d)).ravel()
    return sparse.csr_array((X.ravel(), columns, np.arange(n + 1) * d), (n, 1_000_000))


def texts(X):
    return [" ".join(f"w{value:.0f}" for value in 300 * row[:12]) for row in X]


CONTAINERS = {
    "array": lambda X: X,
    "float32": np.float32,
    "Fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).set_axis(np.arange(len(X))[::-1]),
    "pandas, mixed dtypes": lambda X: pd.DataFrame(X).astype({0: "f4", 1: "i8"}),
    "pandas, vectors": lambda X: pd.Series(list(X)),
    "polars": pl.DataFrame,
    "CSR": lambda X: sparse.csr_array(X * (X > 1)),
    "CSC": lambda X: sparse.csc_array(X * (X > 1)),
    "1,000,000 sparse columns": wide,
}


def case(name, prepare, shrink=1):
    """``prepare(n)`` returns the call to time; slow cases run on fewer rows."""
    CASES[name] = prepare, [SIZES[0], *(n // shrink for n in SIZES[1:])]


def fitting(container=lambda X: X, groups=0, d=50, **settings):
    def prepare(n):
        X, mask = table(n, d)
        forget, retain = container(X[mask]), container(X[~mask])
        labels = (
            {
                "forget_groups": np.arange(mask.sum()) % groups,
                "retain_groups": np.arange((~mask).sum()) % groups,
            }
            if groups
            else {}
        )
        return lambda: DistributionalUnlearner(**settings).fit(forget, retain, **labels)

    return prepare


def selecting(container, then=None):
    def prepare(n):
        X, mask = table(n)
        X, u = container(X), DistributionalUnlearner()
        if then is None:
            return lambda: u.select(X, forget_mask=mask)
        selection = u.select(X, forget_mask=mask)
        return lambda: then(selection, X)

    return prepare


def after_fit(use, **settings):
    def prepare(n):
        X, mask = table(n)
        forget, u = X[mask], DistributionalUnlearner(**settings).fit(X[mask], X[~mask])
        return lambda: use(u, forget)

    return prepare


def composing(n):
    X, mask = table(n)
    u = DistributionalUnlearner(family=families.Gaussian())
    parts = [u.fit(half[mask], half[~mask]).certify_ for half in np.hsplit(X, 2)]
    return lambda: str(compose(*parts))


def modelling(use, container=lambda X: X, classes=2):
    def prepare(n):
        X, mask = table(n)
        y = (
            mask * 1
            if classes == 2
            else np.where(
                mask, 0, 1 + (X[:, :10] @ np.arange(10)).argsort().argsort() % (classes - 1)
            )
        )
        return use(container(X), y, mask)

    return prepare


def pipeline(*front, **settings):
    return make_unlearning_pipeline(
        *front, DistributionalUnlearner(**settings), LogisticRegression()
    )


def unlearning(model):
    def use(X, y, mask):
        fitted, remove = CertifiedUnlearner(model).fit(X, y), np.arange(len(y)) % 50 == 0

        def call():
            remover = CertifiedUnlearner(model)
            vars(remover).update(vars(fitted))
            return remover.unlearn(X, y, remove=remove)

        return call

    return use


def scoring(X, y, mask):
    model = pipeline().fit(X, y, forget_mask=mask)
    return lambda: (
        unlearning_scorer(forget_label=1)(model, X, y),
        generalization_error_divergence(model, model, X, y),
    )


def selecting_with(**makers):
    """Each keyword makes that argument of ``select`` from the number of rows."""

    def prepare(n):
        X, mask = table(n)
        others = {name: make(n) for name, make in makers.items()}
        return lambda: DistributionalUnlearner().select(X, forget_mask=mask, **others)

    return prepare


def copying(n):
    X, mask = (np.repeat(each, 2, axis=0) for each in table(n // 2))
    return lambda: DistributionalUnlearner().select(X, forget_mask=mask)


def finding(n):
    X, mask = table(n)
    flagged = mask & (np.arange(n) % 3 == 0)
    return lambda: DomainFinder(recall=0.8).fit_predict(X, flagged)


def auditing(n):
    X, mask = table(2 * n)
    y = X[:, 0] + mask * X[:, 1] > 0
    auditor = Auditor(LogisticRegression()).fit(X[:n], y[:n], forget_mask=mask[:n])
    return lambda: auditor.audit(auditor.original_, X[n:], y[n:], forget_mask=mask[n:])


def verifying_a_removal(X, y, mask):
    keep = np.arange(len(y)) % 50 > 0
    remover = CertifiedUnlearner(LogisticRegression()).fit(X, y).unlearn(X, y, remove=~keep)
    X, y = X[keep], y[keep]
    return lambda: remover.certify_.verify(X, y, model=remover)


def verifying_a_selection(n):
    X, mask = table(n)
    selection = DistributionalUnlearner().select(X, forget_mask=mask)
    return partial(selection.certificate.verify, selection.apply(X))


def adopting(X, y, _):
    return partial(CertifiedUnlearner.from_fitted, LogisticRegression().fit(X, y), X, y)


def on_points(function):
    def prepare(n):
        x = np.random.default_rng(0).random(n)
        return lambda: function(x)

    return prepare


def searching_a_region(n):
    rng, k = np.random.default_rng(0), max(n // 7000, 1)
    centres = rng.normal(size=(k, 20)), 0.1 * rng.normal(size=(k, 20))
    return lambda: families.Gaussian().feasible_region(*centres, 4.5, 2.5).status


def register():
    for name, container in CONTAINERS.items():
        case(f"fit, {name}", fitting(container))
        case(f"select, {name}", selecting(container))
        case(f"Selection.apply, {name}", selecting(container, lambda s, X: s.apply(X)))
        if "vectors" not in name:
            case(
                f"unlearn, {name}",
                modelling(unlearning(LogisticRegression()), container),
                1 + 9 * (container is wide),
            )
    case("fit, lists", fitting(np.ndarray.tolist), 10)
    case("fit, raw text", fitting(texts, embedder=TfidfVectorizer()), 10)
    for metric in ("mahalanobis", "cosine"):
        case(f"fit, {metric}", fitting(metric=metric))
    for strategy in ("random", "likelihood_ratio", "matching"):
        case(f"fit, {strategy}", fitting(strategy=strategy))
    case("fit, matching, 1,000,000 sparse columns", fitting(wide, strategy="matching"), 10)
    case(
        "fit, cross-fitted classifier",
        fitting(strategy=LikelihoodRatio(LogisticRegression())),
    )
    case("fit, influence", fitting(strategy="influence"), 10)
    case(
        "fit, influence, 1,000,000 sparse columns", fitting(wide, strategy="influence"), 100
    )
    case("fit, a classifier as witness", fitting(witness=LogisticRegression()))
    case("fit, 100 groups a side", fitting(groups=100))
    case("fit, Gaussian()", fitting(family=families.Gaussian()))
    case(
        "fit, Gaussian(), 100 groups a side",
        fitting(groups=100, family=families.Gaussian()),
    )
    case(
        "fit, Gaussian(1), 1,000,000 sparse columns",
        fitting(wide, family=families.Gaussian(1)),
    )
    case("fit, WhiteNoise", fitting(family=families.WhiteNoise()))
    case(
        "fit, HilbertGaussian", fitting(family=families.HilbertGaussian(kernel="brownian"))
    )
    case("fit, Laplace median", fitting(d=1, family=families.Laplace(estimator="median")))
    case("fit, Poisson", fitting(lambda X: np.round(X**2), d=1, family=families.Poisson()))
    case("fit, Bernoulli", fitting(lambda X: X > 0, d=1, family=families.Bernoulli()))
    case("fit, Target", fitting(n_r=Target(preservation_tv=0.1)))
    case(
        "fit, Target, Gaussian()",
        fitting(n_r=Target(epsilon=0.7), family=families.Gaussian()),
    )
    case("transform", after_fit(lambda u, forget: u.transform(forget)))
    case("fit and path_", lambda n: partial(lambda fit: fit().path_, fitting()(n)))
    case(
        "certificate, JSON and text",
        after_fit(lambda u, _: str(Certificate.from_json(u.certify_.to_json()))),
    )
    case("compose", composing)
    case(
        "pipeline",
        modelling(lambda X, y, mask: lambda: pipeline().fit(X, y, forget_mask=mask)),
    )
    case(
        "pipeline, raw text",
        modelling(
            lambda X, y, mask: (
                lambda: pipeline(TfidfVectorizer()).fit(X, y, forget_mask=mask)
            ),
            texts,
        ),
        10,
    )
    case(
        "pipeline, influence, 30 classes",
        modelling(
            lambda X, y, mask: (
                lambda: pipeline(strategy="influence").fit(X, y, forget_mask=mask)
            ),
            classes=30,
        ),
        100,
    )
    case(
        "BudgetSearchCV",
        modelling(
            lambda X, y, mask: (
                lambda: BudgetSearchCV(pipeline(), 5).fit(X, y, forget_mask=mask)
            )
        ),
        10,
    )
    case("scorer and divergence", modelling(scoring))
    case(
        "CertifiedUnlearner.fit",
        modelling(
            lambda X, y, _: lambda: CertifiedUnlearner(LogisticRegression()).fit(X, y)
        ),
    )
    case("unlearn, Ridge", modelling(unlearning(Ridge())))
    case("unlearn, PoissonRegressor", modelling(unlearning(PoissonRegressor())))
    case("unlearn, 30 classes", modelling(unlearning(LogisticRegression()), classes=30), 10)
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    case("unlearn, a scaler in front", modelling(unlearning(scaled)))
    case("CertifiedUnlearner.from_fitted", modelling(adopting))
    case("verify, a removal", modelling(verifying_a_removal))
    case("verify, a selection", verifying_a_selection)
    case("select, ids that repeat", selecting_with(ids=lambda n: np.arange(n) // 3))
    case("select, text ids", selecting_with(ids=lambda n: [f"id{k}" for k in range(n)]))
    case("select, weights", selecting_with(sample_weight=lambda n: 1 + np.arange(n) % 3))
    case("select, every row twice", copying)
    case("DomainFinder", finding)
    case("Auditor.audit", auditing)
    laplace = tradeoff.location(stats.laplace, 0.05)
    case("curve of a product", on_points(lambda x: (laplace**100)(x)))
    case("power with n factors", lambda n: lambda: (laplace**n).tv())
    case(
        "order of two products",
        lambda n: lambda: laplace**n <= tradeoff.location(stats.logistic, 0.05) ** 2,
    )
    case(
        "gaussian_limit",
        on_points(lambda x: tradeoff.gaussian_limit(laplace, copies=100).upper(x)),
    )
    case(
        "discrete",
        on_points(lambda x: tradeoff.discrete(x / x.sum(), x[::-1] / x.sum()).tv()),
    )
    case(
        "pareto_frontier",
        on_points(lambda x: families.Bernoulli().pareto_frontier(0.8, 0.3, x)),
    )
    case(
        "region on the line, n / 100 laws",
        on_points(
            lambda x: families.Laplace().feasible_region(x[::100], 0.5, 1e-6, 1).intervals
        ),
    )
    case("region in space, n / 7,000 laws a side", searching_a_region)
    case(
        "random_removal, n budgets",
        lambda n: lambda: bounds.random_removal(n, n, np.arange(n), 3),
    )
    case(
        "selective_removal, n budgets",
        lambda n: lambda: bounds.selective_removal(n, n, np.arange(n), 3, d=10),
        10,
    )
    case("least_budget", lambda n: lambda: bounds.least_budget(n, n, 3, epsilon=0.8, d=10))


def main(pattern=""):
    warnings.simplefilter("ignore")
    register()
    print_header(
        "Call", "Usual n", "n = 700", "Usual", "Ten times", "Time growth", "Peak memory"
    )
    for name, (prepare, sizes) in CASES.items():
        if re.search(pattern, name):
            seconds = [side_by_side({0: (call := prepare(n))}, 1)[0] for n in sizes]
            growth, peak = (
                f"{seconds[2] / seconds[1]:.1f}",
                f"{peak_bytes(call) / 1e6:,.0f} MB",
            )
            print_row(name, f"{sizes[1]:,}", *map(ms, seconds), growth, peak)


if __name__ == "__main__":
    main(*sys.argv[1:])
