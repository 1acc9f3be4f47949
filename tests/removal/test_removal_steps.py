"""What steers a removal's steps is right, keeps them few, and is not kept too long."""

import gc
import weakref

import numpy as np
import pytest
from exact_refit import logistic
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

from skunlearn import CertifiedUnlearner
from skunlearn._data.rows import Rows
from skunlearn._data.threads import serial_blas, threaded_blas
from skunlearn._glm._curvature import InverseHessian
from skunlearn._glm._design import Design
from skunlearn._glm._losses import encode_classes
from skunlearn._glm._objective import Objective
from skunlearn.removal._preconditioner import Preconditioner


def labelled(rng, n, d):
    X = rng.normal(size=(n, d))
    return X, rng.logistic(size=n) < 2 * X @ rng.normal(size=d) / np.sqrt(d)


def objective_of(X, y, intercept=True):
    design = Design(Rows(X, "X"), intercept)
    return Objective(design, *encode_classes(1 * y, 2), np.ones(len(y)), 0.5)


def hessian(X, curvatures, intercept=True):
    rows = np.c_[X, np.ones((len(X), int(intercept)))]
    return rows.T * curvatures @ rows + np.diag([0.5] * X.shape[1] + [0] * intercept)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_revisions_give_the_inverse_of_the_revised_hessian(rng, container, intercept):
    X, y = labelled(rng, 80, 30)
    objective = objective_of(container(X), y, intercept)
    preconditioner = Preconditioner.at(objective, rng.normal(size=(80, 1)))
    for gone in np.split(np.arange(20), 4):
        outputs = 3 * rng.normal(size=(80, 1))
        preconditioner = preconditioner.refreshed(objective, outputs, 6)
        assert np.sum(preconditioner.curvatures == objective.curvatures(outputs)[:, 0]) == 6
        preconditioner = preconditioner.without(objective, gone)
        assert not preconditioner.curvatures[gone].any()
        assert len(preconditioner.correction) <= 15
        product = preconditioner(hessian(X, preconditioner.curvatures, intercept))
        np.testing.assert_allclose(product, np.eye(30 + intercept), atol=1e-8)


@pytest.mark.parametrize("spread", [1, 1e6])
@pytest.mark.parametrize("d", [1, 40, 700])
def test_the_bound_on_the_largest_eigenvalue(rng, d, spread):
    X, y = labelled(rng, 1000, d)
    X *= np.geomspace(1, spread, d)
    inverse = InverseHessian(objective_of(X, y), np.zeros((1000, 1)), 1000, 0.0)
    largest = np.linalg.eigvalsh(np.linalg.inv(hessian(X, 0.25)))[-1]
    assert 1 - 1e-9 <= inverse.norm() / largest <= (1.6 if d < 700 else 27)


def test_the_head_start_saves_steps_where_rows_are_many(rng, monkeypatch):
    X, y = labelled(rng, 20_000, 20)

    def count_steps():
        remover = CertifiedUnlearner(LogisticRegression()).fit(X, y)
        return remover.unlearn(X, y, remove=np.arange(20_000) < 400).certify_.n_steps

    ahead = count_steps()
    monkeypatch.setattr(
        "skunlearn.removal._release.head_start",
        lambda _, start, __, cache: (start, cache.preconditioner),
    )
    assert ahead < count_steps()


def test_revising_rows_saves_steps_where_rows_are_few(rng, monkeypatch):
    X, y = labelled(rng, 1000, 500)

    def count_steps():
        remover = CertifiedUnlearner(logistic(C=3)).fit(X, y)
        return remover.unlearn(X, y, remove=np.arange(1000) < 40).certify_.n_steps

    revising = count_steps()
    monkeypatch.setattr(Preconditioner, "can_revise", lambda *_: False)
    assert revising < 0.8 * count_steps()


def test_the_remover_lets_go_of_the_table(rng):
    X, y = labelled(rng, 2000, 5)
    remover = CertifiedUnlearner(LogisticRegression()).fit(X, y)
    remover.unlearn(X, y, remove=np.arange(2000) < 40)
    table = weakref.ref(X)
    del X
    gc.collect()
    assert table() is None
    assert remover._cache.preconditioner.lost is None
    assert not np.any(remover._cache.gradient)


@pytest.mark.usefixtures("two_threads")
def test_blas_gets_its_threads_back():
    def counts():
        return {
            lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"
        }

    before = counts()
    with serial_blas():
        with threaded_blas():
            assert counts() == before
        assert counts() <= {1}
    assert counts() == before
