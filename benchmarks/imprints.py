"""How many of a group's rows each strategy must delete to shrink the model's imprint.

python benchmarks/imprints.py DATA_FOLDER [linear | boosting]

DATA_FOLDER holds the gzipped CSV files named in _datasets.py. Nothing here is timed.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from _datasets import split
from _measure import print_header, print_row
from budgets import N_SPLITS, RULES
from joblib import Parallel, delayed
from sklearn.base import clone, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from skunlearn import Auditor, DistributionalUnlearner, make_unlearning_pipeline

TUNED = [
    "adult women",
    "adult young",
    "wine_quality red",
    "mnist_5k odd 4",
    "mnist_5k low 3",
]
UNTUNED = ["adult black", "wine_quality strong", "mnist_5k odd 7"]
SHARES = [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
MAX_TRAINING_ROWS = 10_000


def model_for(kind, y):
    if kind == "linear":
        return Ridge() if y.dtype == float else LogisticRegression(max_iter=1000)
    boosting = (
        HistGradientBoostingRegressor
        if y.dtype == float
        else HistGradientBoostingClassifier
    )
    return boosting(max_iter=50)


def run_split(folder, name, kind, seed, rules=RULES):
    """Each rule's imprint at each of the shares."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    train, test = split(folder, name, seed)
    X, y, flagged = (part[:MAX_TRAINING_ROWS] for part in train)
    model = model_for(kind, y)
    auditor = Auditor(model, random_state=seed).fit(X, y, forget_mask=flagged)

    @cache
    def answers(fitted):
        rows = test.X[test.flagged]
        return (
            fitted.predict_proba(rows)[:, 1]
            if is_classifier(model)
            else fitted.predict(rows)
        )

    def gap(fitted):
        return np.abs(answers(fitted) - answers(auditor.reference_)).mean()

    floor, found = gap(auditor.second_references_[0]), []
    for rule, settings in rules.items():
        unlearner = DistributionalUnlearner(0, random_state=seed, **settings)
        pipeline = make_unlearning_pipeline(unlearner, model).fit(X, y, forget_mask=flagged)
        order = np.flatnonzero(flagged)[pipeline.unlearner_.ranking_]
        for share in SHARES:
            keep = ~np.isin(np.arange(len(y)), order[: int(share * len(order))])
            own = gap(clone(model).fit(X[keep], y[keep]))
            imprint = max((own - floor) / (gap(auditor.original_) - floor), 0)
            found.append((name, rule, seed, share, imprint))
    return found


def least_share(imprints, goal):
    """Where the line through the imprints first reaches the goal."""
    shares, values = [0, *SHARES, 1], [1, *imprints, 0]
    at = int(np.argmax(np.less_equal(values, goal)))
    return np.interp(goal, [values[at], values[at - 1]], [shares[at], shares[at - 1]])


def show(rows):
    results = pd.DataFrame(rows, columns=["data", "rule", "seed", "share", "imprint"])
    rules, ratios = results["rule"].unique(), {}
    print_header("Data", *rules, "Worst excess over random")
    for name, own in results.groupby("data", sort=False):
        curves = own.groupby(["rule", "seed"])["imprint"]
        half, tenth = (
            curves.agg(least_share, goal).groupby("rule").mean() for goal in (0.5, 0.1)
        )
        ratios[name] = half.drop("influence").min() / half["influence"]
        means = own.groupby(["rule", "share"])["imprint"].mean()
        cells = (f"{half[rule]:.2f} / {tenth[rule]:.2f}" for rule in rules)
        print_row(name, *cells, f"{(means['influence'] - means['random']).max():.2f}")
    mean = np.exp(np.mean(np.log([ratios[name] for name in TUNED if name in ratios])))
    print(f"\nTo a half, the best other rule deletes {mean:.1f}x as many (geometric mean).")


def main(folder, kind="linear"):
    jobs = (
        delayed(run_split)(folder, name, kind, seed)
        for name in TUNED + UNTUNED
        for seed in range(N_SPLITS)
    )
    show([row for rows in Parallel(-1)(jobs) for row in rows])


if __name__ == "__main__":
    main(*sys.argv[1:])
