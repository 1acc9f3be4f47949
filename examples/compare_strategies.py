"""
Compare strategies over the budget
==================================

How fast each strategy makes a model forget the digit 8, and what that costs the other
digits.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from skunlearn import BudgetSearchCV, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.plot import BudgetDisplay

X, y = load_digits(return_X_y=True)
folds = StratifiedKFold(3, shuffle=True, random_state=0)

searches = {}
for strategy in ["random", "selective", "likelihood_ratio", "influence"]:
    unlearner = DistributionalUnlearner(strategy=strategy, random_state=0)
    model = make_unlearning_pipeline(unlearner, LogisticRegression(max_iter=1000))
    search = BudgetSearchCV(model, budgets=21, cv=folds, refit=False, n_jobs=-1)
    searches[strategy] = search.fit(X / 16, y, forget_mask=y == 8)
    (share,) = search.best_params_.values()
    print(f"{strategy}: deleting {share:.0%} of the eights halves their recall")

BudgetDisplay.from_searches(searches)
plt.show()
