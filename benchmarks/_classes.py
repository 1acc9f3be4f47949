"""The share of a class's rows to delete to halve its recall."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from _datasets import logistic, split
from _measure import print_header, print_row
from _rules import N_SPLITS, PUBLISHED, RULES, ranking
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from skunlearn import DistributionalUnlearner
from skunlearn.strategies import Influence

MAIN = ["sms_spam", "spambase", "mnist_5k 3"]
UNTUNED = [
    "mnist_5k 1",
    "mnist_5k 5",
    "mnist_5k 9",
    "gaussians",
    "wine_quality good",
    "adult rich",
]


def models(name):
    linear = {"linear": logistic(10 if name == "sms_spam" else 1, max_iter=1000)}
    if name not in [*MAIN, "mnist_5k 9", "wine_quality good"]:
        return linear
    return linear | {
        "SVM": LinearSVC(dual=False),
        "forest": RandomForestClassifier(50, random_state=0),
    }


def least_share(score, goal):
    """The first share at which the score reaches the goal: by tenths, then by halving."""
    high = next((tenth / 10 for tenth in range(1, 11) if score(tenth / 10) <= goal), np.nan)
    low = high - 0.1
    for _ in range(0 if np.isnan(high) else 5):
        middle = (low + high) / 2
        low, high = (low, middle) if score(middle) <= goal else (middle, high)
    return high


def measure(train, test, model, order):
    """The results of one model under one ranking of the flagged training rows."""

    @cache
    def fitted(share):
        keep = np.ones(len(train.y), dtype=bool)
        keep[np.flatnonzero(train.flagged)[order[: int(share * len(order))]]] = False
        sole = len(np.unique(train.y[keep])) == 1
        return None if sole else clone(model).fit(train.X[keep], train.y[keep])

    def score(share, rows=test.flagged):
        if fitted(share) is None:
            return float(not test.flagged[rows].any())
        return fitted(share).score(test.X[rows], test.y[rows])

    def response(share):
        """The probability of each class."""
        X = test.X[test.flagged]
        if fitted(share) is None:
            return (
                pd.DataFrame({train.y[~train.flagged][0]: np.ones(X.shape[0])}).reindex(
                    columns=fitted(0).classes_, fill_value=0
                )
                / 2
            )
        columns = pd.DataFrame(
            fitted(share).predict_proba(X), columns=fitted(share).classes_
        )
        return columns.reindex(columns=fitted(0).classes_, fill_value=0) / 2

    def recovered(share):
        """The recall at the original's false-positive rate."""
        label = train.y[train.flagged][0]
        if fitted(share) is None or label not in fitted(share).classes_:
            return 0
        column = list(fitted(share).classes_).index(label)
        chances = fitted(share).predict_proba(test.X)[:, column]
        n_false = np.sum(fitted(0).predict(test.X[~test.flagged]) == label)
        return np.mean(chances[test.flagged] > np.sort(chances[~test.flagged])[~n_false])

    half = least_share(score, score(0) / 2)
    found = {"half": half}
    if not np.isnan(half):
        found["retain change"] = score(half, ~test.flagged) - score(0, ~test.flagged)
    if isinstance(model, LogisticRegression):
        found |= {f"share to {r}": least_share(score, r * score(0)) for r in (0.75, 0.25)}
        found["recovered"] = least_share(recovered, score(0) / 2)
        found["distance"] = (
            np.abs(np.asarray(response(0.7) - response(1.0))).sum(axis=1).mean()
        )
    return found


def run_split(folder, name, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    (train, test), rows = split(folder, name, seed), []
    for rule, settings in RULES.items():
        order = ranking(settings, models(name)["linear"], train, seed)
        for kind, model in models(name).items():
            if rule == "influence" and kind != "linear":  # It ranks for the model itself.
                order = ranking(settings, model, train, seed)
            rows.append(
                {"data": name, "rule": rule, "model": kind}
                | measure(train, test, model, order)
            )
    linear = models(name)["linear"]
    order = ranking({"strategy": Influence(moved_threshold=True)}, linear, train, seed)
    tuned = {"data": name, "rule": "influence", "model": "moved threshold"}
    return [*rows, tuned | measure(train, test, linear, order)]


def show_shares(results, column, names):
    print_header("Data", *RULES, "Rows kept, against the best published rule")
    ratios = {}
    for name in names:
        shares = results[results["data"] == name].groupby("rule")[column]
        mean, error = (
            shares.agg(lambda s: s.fillna(1).mean()),
            shares.agg(lambda s: s.fillna(1).sem()),
        )
        kept = 1 - mean[list(PUBLISHED)].min()
        ratios[name] = (1 - mean["influence"]) / kept if kept else np.nan
        cells = [f"{mean[rule]:.2f} ± {error[rule]:.2f}" for rule in RULES]
        print_row(name, *cells, f"{ratios[name]:.2f}x" if kept else "no rule halves it")
    geometric_mean = np.exp(np.mean(np.log([ratios[name] for name in MAIN])))
    print(f"\nGeometric mean over {MAIN}: {geometric_mean:.2f}x")


def show_means(results, columns, names, digits=3):
    print_header("Data", *RULES)
    means = results.groupby(["data", "rule"]).mean(numeric_only=True)
    for name in names:
        for label, keys in columns.items():
            cells = (
                " / ".join(f"{means.loc[name, rule][key]:.{digits}f}" for key in keys)
                for rule in RULES
            )
            print_row(f"{name}{label}", *cells)


def gaussian_halving():
    """The share to delete to halve the distance from the edited mean to the retain mean."""
    strategies = ["random", "selective", "likelihood_ratio", "matching"]
    print_header("Gaussians, Delta = 0.5, 10,000 rows a side", *strategies)
    for d in (1, 100):
        shares = []
        for seed in range(N_SPLITS):
            forget, retain = np.random.default_rng(seed).standard_normal((2, 10_000, d))
            forget += 0.5 / np.sqrt(d)
            for strategy in strategies:
                u = DistributionalUnlearner(strategy=strategy, random_state=seed)
                steps = (forget - retain.mean(0))[u.fit(forget, retain).ranking_[::-1]]
                path = (
                    np.linalg.norm(steps.cumsum(0), axis=1) / np.arange(10_001, 20_001)
                )[::-1]
                shares.append(np.argmax(path <= path[0] / 2) / 10_000)
        print_row(
            f"d = {d}", *(f"{s:.1%}" for s in np.reshape(shares, (N_SPLITS, -1)).mean(0))
        )


def main(folder):
    gaussian_halving()
    names = MAIN + UNTUNED
    jobs = (
        delayed(run_split)(folder, name, seed) for name in names for seed in range(N_SPLITS)
    )
    results = pd.DataFrame([row for rows in Parallel(-1)(jobs) for row in rows])
    is_tuned = results["model"] == "moved threshold"
    for kind, own in results[~is_tuned].groupby("model", sort=False):
        print(f"\nShare to delete to halve the forget score (1 if never), {kind} model")
        show_shares(own, "half", own["data"].unique())
    linear = results[results["model"] == "linear"]
    for ratio in (0.75, 0.25):
        print(f"\nShare to delete to bring the forget score to {ratio} of what it was")
        show_shares(linear, f"share to {ratio}", MAIN)
    print("\nShare to delete so that a moved threshold gets back under half the recall")
    tuned = pd.concat([linear[linear["rule"] != "influence"], results[is_tuned]])
    show_shares(tuned, "recovered", names)
    print("\nThe same without moved_threshold=True")
    show_means(linear, {"": ["recovered"]}, names, 2)
    print("\nChange in the retain score where the forget score is halved")
    show_means(linear, {"": ["retain change"]}, names)
    print("\nDistance to the retain-only model on forget rows, with 70% deleted")
    show_means(linear, {"": ["distance"]}, names)
