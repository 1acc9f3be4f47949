"""Time BudgetSearchCV beside GridSearchCV, and the influence ranking as rows grow.

python benchmarks/search_speed.py DATA_FOLDER
"""

import sys
from functools import partial

import numpy as np
from _datasets import logistic, read, text_features
from _measure import ms, print_header, print_row, side_by_side
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline

from skunlearn import (
    Auditor,
    BudgetSearchCV,
    DistributionalUnlearner,
    make_unlearning_pipeline,
)
from skunlearn.metrics import smallest_budget, unlearning_scorer
from skunlearn.strategies import Selective


def compare_searches(texts, y, strategy):
    unlearner = DistributionalUnlearner(strategy=strategy)
    model = make_unlearning_pipeline(text_features(), unlearner, logistic(C=10))
    searches = {
        "stock": GridSearchCV(
            model,
            {"distributionalunlearner__n_r": [step / 19 for step in range(20)]},
            scoring=unlearning_scorer(forget_label="spam"),
            refit=smallest_budget(),
        ),
        "ours": BudgetSearchCV(model, budgets=20),
    }
    calls = {
        name: lambda s=s: s.fit(texts, y, forget_mask=y == "spam")
        for name, s in searches.items()
    }
    seconds = side_by_side(calls, repeats=1)
    for key in ("mean_test_forget", "mean_test_retain"):
        np.testing.assert_array_equal(
            *(each.cv_results_[key] for each in searches.values())
        )
    print_row(
        strategy,
        *(f"{s:.1f} s" for s in seconds.values()),
        f"{seconds['stock'] / seconds['ours']:.1f}x",
    )


def time_influence(texts, y):
    X, spam = text_features().fit_transform(texts), (y == "spam").to_numpy()
    # Ten copies, each with a fifth of its terms dropped so that no two rows are alike.
    larger = sparse.vstack([X] * 10, format="csr")
    larger.data *= np.random.default_rng(0).random(larger.nnz) > 0.2
    u = DistributionalUnlearner(strategy="influence")
    seconds = side_by_side(
        {
            1: lambda: u.select(X, spam, forget_mask=spam),
            10: lambda: u.select(larger, np.tile(spam, 10), forget_mask=np.tile(spam, 10)),
        },
        repeats=3,
    )
    print_header("One influence ranking of sms_spam", "Ten times the rows", "Ratio")
    print_row(ms(seconds[1]), ms(seconds[10]), f"{seconds[10] / seconds[1]:.1f}")


def time_overheads(texts, y):
    """The search and the audit, beside the bare fits and rankings that they must make."""
    spam, labels = (y == "spam").to_numpy(), y.to_numpy()
    plain = make_pipeline(text_features(), logistic(C=10))
    unlearner = DistributionalUnlearner()
    model = make_unlearning_pipeline(text_features(), unlearner, logistic(C=10))

    def bare_search():
        for train, test in StratifiedKFold().split(texts, y):
            X, own = text_features().fit_transform(texts[train]), spam[train]
            order = train[own][np.argsort(-Selective().scores(X[own], X[~own]))]
            for share in (0, 0.3, 0.6, 0.9):
                kept = np.setdiff1d(train, order[: int(share * len(order))])
                clone(plain).fit(texts[kept], labels[kept]).score(texts[test], labels[test])

    # The audit's domain is no class here, so that each reference is a real fit.
    is_long = (texts.str.len() > 150).to_numpy()

    def bare_audit():
        for rows in [np.ones(len(y), bool), *[~is_long] * 6]:
            clone(plain).fit(texts[rows], labels[rows]).predict_proba(texts[is_long])

    def search(n_jobs):
        return BudgetSearchCV(model, [0.0, 0.3, 0.6, 0.9], refit=False, n_jobs=n_jobs)

    print_header(
        "Call", "Bare fits and rankings", "skunlearn", "Time ratio", "With n_jobs=2"
    )
    for name, bare, make, mask in [
        ("BudgetSearchCV.fit", bare_search, search, spam),
        ("Auditor.fit", bare_audit, lambda n_jobs: Auditor(plain, n_jobs=n_jobs), is_long),
    ]:
        calls = {
            jobs: partial(make(jobs).fit, texts, y, forget_mask=mask) for jobs in (1, 2)
        }
        theirs, ours, both = side_by_side({"bare": bare} | calls, 9).values()
        print_row(name, ms(theirs), ms(ours), f"{ours / theirs:.2f}", ms(both))


if __name__ == "__main__":
    sms = read(sys.argv[1], "sms_spam")
    time_influence(sms["text"], sms["label"])
    time_overheads(sms["text"], sms["label"])
    print_header("20 budgets, 5 folds", "GridSearchCV", "BudgetSearchCV", "Speed-up")
    for name in ("selective", "influence"):
        compare_searches(sms["text"], sms["label"], name)
