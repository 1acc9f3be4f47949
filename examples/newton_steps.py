"""
One Newton step is not enough
=============================

The experiment of Zou, Auddy, Rahnama Rad, Maleki and Kwon (2025): ridge logistic
regression with 250 rows and 500 features, from which each row is removed in turn.

The noise is scaled to the worst error that a number of steps leaves over all the rows.
That radius is found by refitting, and the noise is seeded, so this is a study and not a
certificate. After one step the noise blurs the predictions, and after two it does not.
Gaussian noise gives another guarantee at the same ``epsilon``, and is about 22 times
smaller.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from skunlearn import CertifiedUnlearner
from skunlearn.removal import newton_steps_needed

n, p = 250, 500
rng = np.random.default_rng(0)
X = rng.normal(0, 1 / np.sqrt(n), (n, p))
y = rng.random(n) < expit(X @ rng.normal(size=p))
print(f"The theory asks for {newton_steps_needed(n, 1)} steps.")


def train(rows):
    model = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-11)
    return model.fit(X[rows], y[rows])


model, each_row = train(slice(None)), np.eye(n, dtype=bool)
refits = np.vstack([train(~row).coef_ for row in each_row])


def remove_each_row(**settings):
    """The coefficients after removing each row, one at a time."""
    return np.vstack(
        [
            CertifiedUnlearner.from_fitted(model, X, y, random_state=seed, **settings)
            .unlearn(X, y, remove=row)
            .estimator_.coef_
            for seed, row in enumerate(each_row)
        ]
    )


def loss_on_removed_row(coefficients):
    return np.logaddexp(0, np.where(y, -1, 1) * np.sum(X * coefficients, axis=1))


# %%

exact = loss_on_removed_row(refits)
figure, axes = plt.subplots(2, 2, figsize=(7, 6.5), sharex=True, layout="constrained")
for steps, column in zip([1, 2], axes.T, strict=True):
    # A radius this small adds no noise to speak of.
    errors = remove_each_row(n_steps=steps, radius=1e-15) - refits
    radius = np.linalg.norm(errors, axis=1).max()
    for noise, ax in zip(["laplace", "gaussian"], column, strict=True):
        released = remove_each_row(n_steps=steps, radius=radius, noise=noise, epsilon=0.1)
        loss = loss_on_removed_row(released)
        print(
            f"{steps} step(s), radius {radius:.1e}, {noise} noise: the loss differs from "
            f"the refit's by {np.abs(loss - exact).mean():.2g} on average"
        )
        ax.axline((0.5, 0.5), slope=1, color="grey", linewidth=0.8)
        ax.plot(exact, loss, ".", markersize=4)
        ax.set_title(f"{steps} step{'s' * (steps > 1)}, {noise.capitalize()} noise")
figure.supxlabel("Loss of the exact refit on the removed row")
figure.supylabel("Loss of the unlearned model")
plt.show()
