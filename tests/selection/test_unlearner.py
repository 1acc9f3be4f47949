"""Which rows go, and what a fitted unlearner offers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from skunlearn import DistributionalUnlearner
from skunlearn._data import rows as _rows
from skunlearn.families import Gaussian
from skunlearn.strategies._metrics import METRICS
from skunlearn.strategies._registry import STRATEGIES


@pytest.mark.parametrize("metric", METRICS)
def test_selective_ranks_by_distance_from_the_retain_mean(pair, rng, metric):
    mixing = rng.normal(size=(4, 4))
    forget, retain = (rows @ mixing + 1 for rows in pair)
    extra = {"VI": np.linalg.inv(np.cov(retain.T))} if metric == "mahalanobis" else {}
    expected = np.argsort(-cdist(forget, [retain.mean(0)], metric, **extra)[:, 0])
    u = DistributionalUnlearner(30, metric=metric).fit(forget, retain)
    assert u.removed_forget_indices_.tolist() == sorted(expected[:30])
    assert u.transform(forget).tolist() == u.transform().tolist() == sorted(expected[30:])
    assert u.ranking_.tolist() == expected.tolist()


def test_mahalanobis_puts_unseen_directions_first(pair):
    forget, retain = (np.c_[rows, np.full(len(rows), 0.1)] for rows in pair)
    forget[[7, 3], -1] = 0.3, 0.2
    u = DistributionalUnlearner(metric="mahalanobis").fit(forget, retain)
    assert u.ranking_[:2].tolist() == [7, 3]


def test_cosine_takes_zero_vectors_as_orthogonal():
    u = DistributionalUnlearner(metric="cosine")
    assert u.fit([[1, 0], [0, 0], [-1, 0]], [[2, 0]]).ranking_.tolist() == [2, 1, 0]
    assert u.fit([[1, 0], [0, 1]], [[0, 0]]).ranking_.tolist() == [0, 1]


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("metric", METRICS)
def test_ties_break_by_position(rng, container, metric):
    kinds = rng.integers(3, size=203)
    forget, retain = rng.normal(size=(3, 21))[kinds], rng.normal(size=(90, 21))
    u = DistributionalUnlearner(100, metric=metric).fit(container(forget), retain)
    for kind in range(3):
        assert np.all(np.diff(u.ranking_[kinds[u.ranking_] == kind]) > 0)
    assert u.removed_forget_indices_.tolist() == sorted(u.ranking_[:100])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_budgets_are_nested_from_none_to_all(pair, strategy):
    fits = [
        DistributionalUnlearner(n_r, strategy=strategy, random_state=1).fit(*pair)
        for n_r in (0, 1, 0.5, 119, 1.0)
    ]
    assert [u.n_r_ for u in fits] == [0, 1, 60, 119, 120]
    for u in fits:
        assert u.removed_forget_indices_.tolist() == sorted(fits[0].ranking_[: u.n_r_])
    assert fits[0].certify_.removal == fits[2].certify_.nothing_deleted.removal
    assert fits[-1].certify_.removal == fits[2].certify_.everything_deleted.removal


@pytest.mark.parametrize(
    ("n_r", "n", "count"),
    [
        (0.29, 100, 29),
        (np.float32(0.29), 100, 29),
        (0.5, 747, 373),
        (1 / 3, 3, 1),
        (0.999, 100, 99),
        (np.int8(7), 1000, 7),
    ],
)
def test_shares_round_down(n_r, n, count):
    assert DistributionalUnlearner(n_r).fit(np.arange(n), [0]).n_r_ == count


def test_random_is_uniform_and_its_recorded_seed_repeats_it():
    forget, retain = np.arange(10.0), [0.0]
    removals = np.zeros(10)
    for seed in range(300):
        u = DistributionalUnlearner(3, strategy="random", random_state=seed)
        removals[u.fit(forget, retain).removed_forget_indices_] += 1
    assert np.abs(removals - 90).max() < 30

    forget = np.arange(100.0)
    first, second = (
        DistributionalUnlearner(strategy="random").fit(forget, retain) for _ in range(2)
    )
    assert first.ranking_.tolist() != second.ranking_.tolist()
    second.set_params(random_state=first.certify_.seed).fit(forget, retain)
    assert first.certify_ == second.certify_


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("embedder", [None, StandardScaler(with_mean=False)])
def test_transform_refuses_any_other_rows(pair, container, embedder):
    forget, retain = np.sign(pair[0]), pair[1]
    forget[:2] = [[1, -1, 1, -1], [-1, 1, 1, -1]]
    u = DistributionalUnlearner(embedder=embedder).fit(container(forget), container(retain))
    u = pickle.loads(pickle.dumps(u))
    assert len(u.transform(container(forget.copy()))) == 60
    edited = forget.copy()
    edited[77, 2] += 1e-9
    swapped = forget[[1, 0, *range(2, 120)]]
    for other in [forget[::-1], swapped, edited, forget[:-1], forget[:, :3], retain]:
        with pytest.raises(ValueError, match="another order|same columns"):
            u.transform(container(other))


def test_transform_checks_texts(messages):
    texts, _ = messages
    u = DistributionalUnlearner(embedder=TfidfVectorizer()).fit(texts[:100], texts[100:])
    assert u.transform(pd.Series(texts[:100])).tolist() == u.transform().tolist()
    with pytest.raises(ValueError, match="another order"):
        u.transform(texts[99::-1])


def test_unfitted():
    with pytest.raises(NotFittedError):
        DistributionalUnlearner().transform()
    assert not hasattr(DistributionalUnlearner(), "ranking_")


def test_embedder_ranks_as_its_output_would(messages):
    texts, _ = messages
    features = TfidfVectorizer().fit_transform(texts)
    direct = DistributionalUnlearner().fit(features[:100], features[100:])
    u = DistributionalUnlearner(embedder=TfidfVectorizer()).fit(texts[:100], texts[100:])
    assert u.ranking_.tolist() == direct.ranking_.tolist()
    assert not hasattr(u.embedder, "vocabulary_")


def test_a_stateless_embedder_runs_once(pair):
    calls = []
    embedder = FunctionTransformer(lambda X: calls.append(len(X)) or X)
    u = DistributionalUnlearner(embedder=embedder).fit(*pair)
    assert calls == [270]
    assert u.certify_ == DistributionalUnlearner().fit(*pair).certify_


def test_labels_reach_a_supervised_embedder(pair):
    forget, retain = pair
    u = DistributionalUnlearner(embedder=SelectKBest(k=1))
    u.fit(forget, retain, y_forget=forget[:, 2] > 0.5, y_retain=retain[:, 2] > 0.5)
    expected = DistributionalUnlearner().fit(forget[:, 2], retain[:, 2])
    assert u.ranking_.tolist() == expected.ranking_.tolist()


@pytest.mark.parametrize("family", [None, Gaussian(1)])
def test_pickle_holds_no_row_and_no_score(rng, family):
    forget, retain = rng.normal(3, 1, 200), np.r_[rng.normal(size=200)]
    u = DistributionalUnlearner(family=family).fit(forget, retain)
    stored = pickle.dumps(u)
    distances = np.abs(forget - retain.mean())
    secrets = np.concatenate([forget, distances, distances**2, -(distances**2)])
    # The top five bytes of a float64 fix its first eight digits.
    assert not any(secret.tobytes()[3:] in stored for secret in secrets)
    assert secrets[0].tobytes()[3:] in pickle.dumps(forget)
    assert pickle.loads(stored).ranking_.tolist() == np.argsort(-distances).tolist()


def test_pickle_drops_an_embedder_that_came_fitted(messages):
    texts, _ = messages
    u = DistributionalUnlearner(embedder=TfidfVectorizer().fit(texts))
    assert b"only0007here" in pickle.dumps(u)
    assert b"only0007here" not in pickle.dumps(u.fit(texts[:100], texts[100:]))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("family", [None, Gaussian()])
@pytest.mark.usefixtures("two_threads")
def test_blocks_and_threads_change_nothing(monkeypatch, pair, container, metric, family):
    u = DistributionalUnlearner(metric=metric, family=family)
    whole, ranking = u.fit(*map(container, pair)).certify_, u.ranking_
    monkeypatch.setattr(_rows, "BLOCK_BYTES", 100)
    assert len(u.transform(container(pair[0]))) == 60
    blocked = u.fit(*map(container, pair)).certify_
    assert u.ranking_.tolist() == ranking.tolist()
    assert blocked.removal_tv == pytest.approx(whole.removal_tv)
    assert blocked.preservation_tv == pytest.approx(whole.preservation_tv)
    with threadpool_limits(1):
        assert u.fit(*map(container, pair)).certify_ == blocked


@pytest.mark.usefixtures("two_threads")
def test_concurrent_fits_leave_blas_as_it_was(monkeypatch, pair):
    monkeypatch.setattr(_rows, "BLOCK_BYTES", 256)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        fits = pool.map(lambda _: DistributionalUnlearner().fit(*pair).certify_, range(12))
        assert len(set(fits)) == 1
    assert threadpool_info() == before


@pytest.mark.parametrize("limit", [0, 2**24], ids=["in float32", "promoted"])
def test_float32_with_a_large_offset(monkeypatch, rng, limit):
    monkeypatch.setattr(_rows, "MAX_PROMOTED_VALUES", limit)
    forget, retain = (rng.normal(1e4 + m, 1, (2000, 16)).astype("f4") for m in (0.5, 0))
    exact = DistributionalUnlearner().fit(forget.astype("f8"), retain.astype("f8"))
    u = DistributionalUnlearner().fit(forget, retain)
    assert len(np.setdiff1d(u.transform(forget.astype("f8")), exact.transform())) <= 2
    assert u.certify_.removal_tv == pytest.approx(exact.certify_.removal_tv, abs=0.003)


def test_sparse_with_a_large_offset(pair):
    expected = DistributionalUnlearner().fit(*pair)
    u = DistributionalUnlearner().fit(
        *(sparse.csr_array(r + 1e9 * np.eye(4)[0]) for r in pair)
    )
    assert u.ranking_.tolist() == expected.ranking_.tolist()
