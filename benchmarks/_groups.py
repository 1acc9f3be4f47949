"""The share of a group's rows to delete to bring its imprint to a half, and to a tenth."""

import warnings

import numpy as np
import pandas as pd
from _datasets import Part, split
from _measure import print_header, print_row
from _rules import N_SPLITS, PUBLISHED, RULES, cross_fitted_mlp, ranking
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge

from skunlearn import Auditor

_FOREST = {"n_estimators": 30, "min_samples_leaf": 5, "max_samples": 0.5}
_BOOSTING = {"n_jobs": 1, "verbose": -1}
#: A classifier and a regressor of each kind.
KINDS = {
    "linear": (LogisticRegression(solver="newton-cholesky", tol=1e-8), Ridge()),
    "boosting": (LGBMClassifier(**_BOOSTING), LGBMRegressor(**_BOOSTING)),
    "forest": (RandomForestClassifier(**_FOREST), RandomForestRegressor(**_FOREST)),
    "lbfgs": (LogisticRegression(max_iter=1000), Ridge()),
}
_FOR_TREES = ["adult women", "wine_quality red", "mnist_5k odd 4"]
TUNED = [*_FOR_TREES, "adult young", "mnist_5k low 3"]
UNTUNED = ["adult black", "wine_quality strong", "mnist_5k odd 7"]
SHARES = [0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99]


def has_domain(kind, name):
    if kind == "lbfgs":  # Elsewhere it is as good as exact.
        return name == "adult women"
    return kind == "linear" or name in _FOR_TREES + UNTUNED


def answers(model, X):
    return model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)


def imprints(model, train, test, orders, seed):
    """Yield each rule's imprint at each of the shares."""
    auditor = Auditor(model, random_state=seed)
    auditor.fit(train.X, train.y, forget_mask=train.flagged)
    forget = Part(*(each[train.flagged] for each in train))
    losses = np.abs(forget.y - answers(auditor.reference_, forget.X))
    orders = orders | {
        "highest loss": np.argsort(-losses),
        "influence": ranking(RULES["influence"], model, train, seed),
    }
    held_out = test.X[test.flagged]
    reference = answers(auditor.reference_, held_out)

    def gap(fitted):
        return np.abs(answers(fitted, held_out) - reference).mean()

    floor = np.median([*map(gap, auditor.second_references_)])
    original, known = gap(auditor.original_), {}
    for rule, order in orders.items():
        for share in SHARES:
            keep = np.ones(len(train.y), dtype=bool)
            keep[np.flatnonzero(train.flagged)[order[: int(share * len(order))]]] = False
            if (key := keep.tobytes()) not in known:
                known[key] = gap(clone(model).fit(train.X[keep], train.y[keep]))
            yield rule, share, max((known[key] - floor) / (original - floor), 0)


def run_split(folder, name, kinds, seed):
    warnings.simplefilter("ignore")
    train, test = split(folder, name, seed)
    peers = {"random": RULES["random"], **PUBLISHED, "MLP": cross_fitted_mlp(len(train.y))}
    orders = {
        rule: ranking(settings, DummyRegressor(), train, seed)
        for rule, settings in peers.items()
    }
    is_regression = train.y.dtype == float
    return [
        (kind, name, seed, *found)
        for kind in kinds
        if has_domain(kind, name)
        for found in imprints(KINDS[kind][is_regression], train, test, orders, seed)
    ]


def least_share(imprints, goal):
    """Where the line through the imprints first reaches the goal."""
    shares, values = [0, *SHARES, 1], [1, *imprints, 0]
    at = int(np.argmax(np.less_equal(values, goal)))
    return np.interp(goal, [values[at], values[at - 1]], [shares[at], shares[at - 1]])


def show(results):
    rules, ratios = results["rule"].unique(), {}
    print_header("Data", *rules, "Behind the best peer", "Worst excess over random")
    for name, own in results.groupby("data", sort=False):
        curves = own.groupby(["rule", "seed"])["imprint"]
        half, tenth = (
            curves.agg(least_share, goal).groupby("rule").mean() for goal in (0.5, 0.1)
        )
        ratios[name] = half[["random", *PUBLISHED]].min() / half["influence"]
        behind = max(s["influence"] - s.drop("influence").min() for s in (half, tenth))
        means = own.groupby(["rule", "share"])["imprint"].mean()
        excess = (means["influence"] - means["random"]).max()
        cells = (f"{half[rule]:.2f} / {tenth[rule]:.2f}" for rule in rules)
        print_row(name, *cells, f"{behind:.2f}", f"{excess:.2f}")
    for label, names in [("Tuned", TUNED), ("Untuned", UNTUNED)]:
        if found := [ratios[name] for name in names if name in ratios]:
            mean = np.exp(np.mean(np.log(found)))
            print(f"\n{label}: to a half, the best published rule takes {mean:.2f}x.")


def main(folder, kinds):
    jobs = (
        delayed(run_split)(folder, name, kinds, seed)
        for name in TUNED + UNTUNED
        for seed in range(N_SPLITS)
        if any(has_domain(kind, name) for kind in kinds)
    )
    columns = ["kind", "data", "seed", "rule", "share", "imprint"]
    rows = [row for found in Parallel(-1)(jobs) for row in found]
    for kind, own in pd.DataFrame(rows, columns=columns).groupby("kind", sort=False):
        print(f"\nThe {kind} model")
        show(own)
