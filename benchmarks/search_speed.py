"""Time BudgetSearchCV beside GridSearchCV, and the influence ranking as rows grow.

python benchmarks/search_speed.py DATA_FOLDER
"""

import sys

import numpy as np
from _datasets import logistic, read, text_features
from _measure import ms, print_header, print_row, side_by_side
from scipy import sparse
from sklearn.model_selection import GridSearchCV

from skunlearn import BudgetSearchCV, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.metrics import smallest_budget, unlearning_scorer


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


if __name__ == "__main__":
    sms = read(sys.argv[1], "sms_spam")
    time_influence(sms["text"], sms["label"])
    print_header("20 budgets, 5 folds", "GridSearchCV", "BudgetSearchCV", "Speed-up")
    for name in ("selective", "influence"):
        compare_searches(sms["text"], sms["label"], name)
