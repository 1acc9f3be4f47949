"""Time unlearn beside the fastest scikit-learn refit that is as accurate.

python benchmarks/removal_speed.py DATA_FOLDER

Every solver is warm-started from the deployed model, gets the remaining rows already
copied out, and is given the loosest tolerance at which it lands within our radius of
the exact refit. Finding that tolerance is not counted. The number of steps depends on
which rows go, so the dense cases show the worst of three draws.

"In memory" is a remover that has its Hessian's factor, as after fit or earlier removals.
The other two times include loading the remover's pickle, or from_fitted.
"""

import copy
import pickle
import sys
import time
import warnings
from functools import partial
from operator import itemgetter

import numpy as np
from _datasets import census_features, logistic, read, text_features
from _measure import ms, print_header, print_row, side_by_side
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from skunlearn import CertifiedUnlearner

SOLVERS = ["newton-cholesky", "newton-cg", "lbfgs", "sag", "saga"]


def synthetic(n, d, correlated=False):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    if correlated:
        # Variances that fall off as 1 / rank in a random basis, as embeddings' do.
        X = X / np.sqrt(np.arange(1, d + 1)) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
        X /= X.std(axis=0)
    y = rng.random(n) < expit(2 * X @ rng.normal(size=d) / np.sqrt(d))
    return X, y


def synthetic_text(n, d, n_words=40):
    """Documents whose words' frequencies fall off as 1 / rank."""
    rng = np.random.default_rng(0)
    words = np.exp(rng.uniform(0, np.log(d + 1), n_words * n)).astype(np.int32) - 1
    documents = np.arange(n, dtype=np.int32).repeat(n_words)
    counts = sparse.csr_matrix((np.ones(n_words * n), (documents, words)), (n, d))
    X = TfidfTransformer().fit_transform(counts)
    return X, rng.random(n) < expit(X @ rng.normal(0, 3, d))


def parameters(model):
    return np.append(model.coef_, model.intercept_)


def refit(deployed, X, y, solver, tol, max_iter=10_000):
    model = copy.deepcopy(deployed)
    return model.set_params(solver=solver, tol=tol, max_iter=max_iter, warm_start=True).fit(
        X, y
    )


def qualified_refits(deployed, X, y, exact, radius, solvers):
    """The quickest call within the radius of each solver that may be the fastest."""
    found, fastest = {}, np.inf
    for solver in solvers:
        if solver == "newton-cholesky" and X.shape[1] > 5000:
            continue
        # A solver is stopped where it cannot be the fastest any more.
        max_iter = 1
        while max_iter < 10_000:
            max_iter, start = 4 * max_iter, time.perf_counter()
            model = refit(deployed, X, y, solver, 1e-14, max_iter)
            arrived = np.linalg.norm(parameters(model) - exact) <= radius
            if arrived or time.perf_counter() - start > 2 * fastest:
                break
        if not arrived:
            continue
        for tol in np.geomspace(1e-4, 1e-14, 21):
            start = time.perf_counter()
            model = refit(deployed, X, y, solver, tol, max_iter)
            seconds = time.perf_counter() - start
            if np.linalg.norm(parameters(model) - exact) <= radius:
                found[solver] = tol, seconds
                fastest = min(fastest, seconds)
                break
            if seconds > 2 * fastest:
                break
    return {
        solver: partial(refit, deployed, X, y, solver, tol)
        for solver, (tol, seconds) in found.items()
        if seconds <= 2 * fastest
    }


def let_threads_rest():
    """BLAS threads spin on after a call, which should not be charged to the next."""
    time.sleep(0.3)


def time_removal(deployed, fitted, X, y, remove, solvers):
    """The certificate, our seconds, and those of each solver that is as accurate."""
    stored = pickle.dumps(fitted)

    def in_memory():
        remover = copy.copy(fitted)
        vars(remover).update(vars(fitted))  # A copy alone would drop the stored factor.
        return remover

    starts = {
        "In memory": in_memory,
        "From a pickle": lambda: pickle.loads(stored),
        "From from_fitted": lambda: CertifiedUnlearner.from_fitted(deployed, X, y),
    }
    ours = {
        name: lambda start=start: start().unlearn(X, y, remove=remove)
        for name, start in starts.items()
    }
    certificate, X_kept, y_kept = ours["In memory"]().certify_, X[~remove], y[~remove]
    assert certificate.method == "newton"
    solver = "newton-cg" if sparse.issparse(X) else "newton-cholesky"
    exact = parameters(refit(deployed, X_kept, y_kept, solver, 1e-14, 100))
    refits = qualified_refits(deployed, X_kept, y_kept, exact, certificate.radius, solvers)
    # The shortest times are the noisiest.
    repeats = 11 if X.size < 10**5 else 3
    seconds = side_by_side(ours | refits, repeats, let_threads_rest)
    return certificate, [seconds.pop(name) for name in ours], seconds


def compare(name, X, y, *removals, C=1.0):
    fitted = CertifiedUnlearner(logistic(C, max_iter=1000)).fit(X, y)
    results, solvers = [], SOLVERS
    for remove in removals:
        certificate, ours, refits = time_removal(
            fitted.estimator_, fitted, X, y, remove, solvers
        )
        best = min(refits, key=refits.get)
        results.append((refits[best] / np.array(ours), best, refits[best]))
        solvers = list(refits)
    speed_ups = np.min([each[0] for each in results], axis=0)
    _, best, theirs = min(results, key=itemgetter(2))
    cells = (f"{each:.2f}x" for each in speed_ups)
    print_row(name, f"{certificate.radius:.0e}", f"{ms(theirs)} ({best})", *cells)


def main(folder):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(1)
    print_header(
        "Data", "Radius", "Fastest refit", "In memory", "From a pickle", "From from_fitted"
    )
    for n, d, correlated in [
        (100_000, 200, False),
        (4000, 2000, False),
        (20_000, 768, True),
    ]:
        X, y = synthetic(n, d, correlated)
        name = f"{n:,} x {d:,}{', correlated' * correlated}"
        draws = [rng.permutation(n) < n // 50 for _ in range(3)]
        compare(f"{name}, 2% removed", X, y, *draws)
    compare(f"{name}, half a class removed", X, y, y & (rng.random(n) < 0.5))

    X, y = synthetic_text(100_000, 30_000)
    name = "100,000 x 30,000 TF-IDF, 2% removed"
    compare(name, X, y, rng.random(len(y)) < 0.02, C=10)
    X, y = synthetic_text(25_000, 20_000, n_words=12)
    compare("25,000 short texts, 2% removed", X, y, rng.random(len(y)) < 0.02, C=10)
    sms = read(folder, "sms_spam")
    X, y = text_features().fit_transform(sms["text"]), (sms["label"] == "spam").to_numpy()
    compare("sms_spam TF-IDF, 2% removed", X, y, rng.random(len(y)) < 0.02, C=10)
    compare(
        "sms_spam TF-IDF, half the spam removed", X, y, y & (rng.random(len(y)) < 0.5), C=10
    )

    X = HashingVectorizer().transform(sms["text"])
    compare("sms_spam hashed, 2% removed", X, y, np.arange(len(y)) % 50 == 0, C=10)

    adult = read(folder, "adult").drop(columns="split")
    y, women = (
        (adult.pop("income") == ">50K").to_numpy(),
        (adult["sex"] == "Female").to_numpy(),
    )
    remove = women & (rng.random(len(y)) < 0.5)
    compare(
        "adult, half the women removed", census_features().fit_transform(adult), y, remove
    )
    unscaled = (
        census_features().set_params(standardscaler="passthrough").fit_transform(adult)
    )
    compare("adult unscaled, half the women removed", unscaled, y, remove)


if __name__ == "__main__":
    main(sys.argv[1])
