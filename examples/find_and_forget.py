"""
From a few flags to a model that has forgotten
==============================================

A model tells odd digits from even ones, and must forget the fours. Only some of them are
flagged. Find the others, select the rows to delete, refit, and audit the result.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skunlearn import (
    Auditor,
    DistributionalUnlearner,
    DomainFinder,
    make_unlearning_pipeline,
)
from skunlearn.plot import AuditDisplay, RecallDisplay

X, digit = load_digits(return_X_y=True)
X, X_test, digit, digit_test = train_test_split(
    X / 16, digit, stratify=digit, random_state=0
)
y, y_test = digit % 2, digit_test % 2
flagged = (digit == 4) & (np.random.default_rng(0).random(len(X)) < 0.4)

# %%
# Find at least 90% of the fours.

finder = DomainFinder(recall=0.9)
found = finder.fit_predict(X, flagged)
print(finder.certify_)
RecallDisplay.from_estimator(finder)
plt.show()

# %%
# Select and refit twice: once without all the flagged rows, and once without most of those
# that were found. This example knows every four, so the audit can compare both with a model
# that never saw one.

classifier = LogisticRegression(max_iter=1000)
auditor = Auditor(classifier, random_state=0).fit(X, y, forget_mask=digit == 4)
for name, mask, share in [("flagged", flagged, 1.0), ("found", found, 0.9)]:
    unlearner = DistributionalUnlearner(share, strategy="influence")
    model = make_unlearning_pipeline(unlearner, classifier).fit(X, y, forget_mask=mask)
    report = auditor.audit(model, X_test, y_test, forget_mask=digit_test == 4)
    n_removed = model.certify_.n_removed
    print(f"Without {n_removed} {name} rows, the imprint is {report.imprint:.2f}.")

AuditDisplay.from_certificate(report)
plt.show()
