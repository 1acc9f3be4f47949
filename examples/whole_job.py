"""
Select rows, and remove them from a deployed model
==================================================

On one table, choose the rows, take them out of a model that is already
trained, and keep both certificates for the auditor.
"""

import tempfile
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skunlearn import Certificate, CertifiedUnlearner, DistributionalUnlearner

X, y = load_digits(return_X_y=True, as_frame=True)
X, X_test, y, y_test = train_test_split(X / 16, y, stratify=y, random_state=0)
deployed = LogisticRegression(max_iter=1000).fit(X, y)

# %%
# Choose 70% of the eights: those that the model needs most.

unlearner = DistributionalUnlearner(0.7, strategy="influence")
selection = unlearner.select(X, y, forget_mask=y == 8)
print(selection.certificate)

# %%
# Remove them from the model. ``remover.estimator_`` replaces the deployed one.

remover = CertifiedUnlearner.from_fitted(deployed, X, y).unlearn(X, y, remove=selection)
print(remover.certify_)

# %%

for moment, model in [("before", deployed), ("after", remover.estimator_)]:
    right = model.predict(X_test) == y_test
    eights, others = right[y_test == 8].mean(), right[y_test != 8].mean()
    print(f"{moment:>6}: recall of 8 is {eights:.2f}, accuracy on the others {others:.2f}")

# %%
# Save both certificates. An auditor can read them back, and check that they are about
# the ids that were deleted and the rows that remain.

with tempfile.TemporaryDirectory() as folder:
    for name, certificate in [("data", selection.certificate), ("model", remover.certify_)]:
        file = Path(folder) / f"{name}.json"
        file.write_text(certificate.to_json())
        stored = Certificate.from_json(file.read_bytes())
        print(
            f"{file.name} matches the deleted ids: {stored.matches(selection.removed_ids)}"
        )
        print(f"{file.name} verifies the rest: {bool(stored.verify(selection.apply(X)))}")
