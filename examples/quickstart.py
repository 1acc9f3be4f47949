"""
A first example: forget a digit
===============================

Delete most of the threes from scikit-learn's bundled digits, refit, read what the
deletion guarantees, and audit the model.
"""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MinMaxScaler

from skunlearn import Auditor, DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.metrics import unlearning_scorer

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

model = make_unlearning_pipeline(
    MinMaxScaler(), DistributionalUnlearner(), LogisticRegression(max_iter=1000)
)
score = unlearning_scorer(forget_label=3)

# %%
# Fit with nothing deleted, and then with 95% of the threes deleted.
scores = {}
for moment, share in [("before", 0.0), ("after", 0.95)]:
    model.set_params(distributionalunlearner__n_r=share)
    model.fit(X_train, y_train, forget_mask=y_train == 3)
    scores[moment] = score(model, X_test, y_test)

print(model.certify_, end="\n\n")

# %%
# The certificate speaks of the data. This is what the deletion did to the model:
for moment, found in scores.items():
    print(
        f"{moment:>6}: recall of digit 3 is {found['forget']:.2f}, "
        f"accuracy on the other digits {found['retain']:.2f}"
    )

# %%
# Has it forgotten? An audit compares it with a model that never saw a three.
auditor = Auditor(model, random_state=0).fit(X_train, y_train, forget_mask=y_train == 3)
print()
print(auditor.audit(model, X_test, y_test, forget_mask=y_test == 3))
