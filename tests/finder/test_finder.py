"""DomainFinder: its guarantee, its input and its record."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, spatial, stats
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skunlearn import (
    BudgetSearchCV,
    Certificate,
    DistributionalUnlearner,
    DomainFinder,
    make_unlearning_pipeline,
)
from skunlearn.finder import _finder, _search
from skunlearn.finder._hiding import Hiding
from skunlearn.finder._threshold import count_to_hide, n_allowed_below


class Memoriser(ClassifierMixin, BaseEstimator):
    """It scores a row by its nearness to the nearest flagged row that it was shown."""

    def fit(self, X, y):
        self.tree_, self.classes_ = spatial.KDTree(X[y == 1]), np.array([0, 1])
        return self

    def decision_function(self, X):
        return -self.tree_.query(X)[0]

    def predict(self, X):
        return 1 * (self.decision_function(X) > -1)


class FirstColumn(Memoriser):
    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return X[:, 0]


def draw(rng, n_flags, n_domain, n_others, kind="plain"):
    """The rows, which of them are in the domain, the flags, and any ids."""
    inside = np.arange(n_domain + n_others) < n_domain
    X = rng.normal(size=(len(inside), 3)) + 1.2 * inside[:, None]
    flagged, ids = np.arange(len(inside)) < n_flags, None
    if kind == "tied":
        X = np.c_[np.round(X[:, 0]), X[:, 1:]]
    elif kind == "discrete":
        X = np.clip(np.round(X / 1.5), -1, 1)
    elif kind in ("people", "copies"):
        X, inside, flagged = (each.repeat(5, axis=0) for each in (X, inside, flagged))
        if kind == "people":
            X, ids = X + 0.02 * rng.normal(size=X.shape), np.arange(len(X)) // 5
    order = rng.permutation(len(X))
    return X[order], inside[order], flagged[order], None if ids is None else ids[order]


def count_misses(n_runs, classifier, *setting, use_ids=True):
    rng, n_missed = np.random.default_rng(7), 0
    for seed in range(n_runs):
        X, inside, flagged, ids = draw(rng, *setting)
        finder = DomainFinder(classifier, delta=0.1, random_state=seed)
        mask = finder.fit_predict(X, flagged, ids=ids if use_ids else None)
        assert mask[flagged].all()
        n_missed += mask[inside].mean() < 0.9
    return n_missed


def is_too_often(n_missed, n_runs):
    return stats.binom.sf(n_missed - 1, n_runs, 0.1) < 0.002


SETTINGS = {
    "60 flags": (None, 60, 600, 600),
    "2,000 flags": (FirstColumn(), 2000, 9000, 1000),
    "rare": (GaussianNB(), 100, 300, 15_000),
    "common": (GaussianNB(), 200, 5000, 1000),
    "tied scores": (FirstColumn(), 100, 2000, 1000, "tied"),
    "a tree's ties": (DecisionTreeClassifier(max_depth=2), 100, 2000, 1000),
    "few distinct rows": (GaussianNB(), 150, 1500, 1000, "discrete"),
    "memorising": (Memoriser(), 100, 2000, 1000),
    "people": (Memoriser(), 60, 600, 300, "people"),
    "copies": (Memoriser(), 60, 600, 300, "copies"),
}


@pytest.mark.parametrize("n_runs", [12, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", SETTINGS)
def test_the_recall_holds_at_its_rate(name, n_runs):
    assert not is_too_often(count_misses(n_runs, *SETTINGS[name]), n_runs)


def test_it_fails_if_single_rows_of_people_are_hidden():
    assert is_too_often(count_misses(12, *SETTINGS["people"], use_ids=False), 12)


def test_it_fails_if_the_score_has_seen_the_hidden_flags(monkeypatch):
    def leaky(flagged, *_):
        return Hiding(flagged, flagged)

    monkeypatch.setattr(Hiding, "draw", leaky)
    assert is_too_often(count_misses(12, *SETTINGS["memorising"]), 12)


def test_it_fails_if_the_threshold_is_the_plain_quantile(monkeypatch):
    monkeypatch.setattr(_finder, "n_allowed_below", lambda n, *_: n // 10)
    assert is_too_often(count_misses(60, FirstColumn(), 60, 2000, 100), 60)


@pytest.mark.parametrize(("recall", "delta"), [(0.5, 0.3), (0.9, 0.05), (0.99, 1e-3)])
def test_the_binomial_bound_holds_exactly_for_every_size_of_domain(recall, delta):
    least = int(np.ceil(np.log(delta) / np.log(recall)))
    for n_flags in (least + 5, 2 * least, 7 * least, 2000):
        n_hidden = count_to_hide(n_flags, recall, delta)
        allowed = n_allowed_below(n_hidden, recall, delta)
        unflagged = np.unique(np.geomspace(1, 10**5, 60).astype(int))
        too_many = np.floor((1 - recall) * (n_flags + unflagged) + 1e-9).astype(int) + 1
        # It fails if so many unflagged rows come before the threshold.
        is_possible = too_many <= unflagged
        failure = stats.hypergeom.cdf(
            allowed,
            (unflagged + n_hidden)[is_possible],
            n_hidden,
            too_many[is_possible] + allowed,
        )
        assert delta / 5 < failure.max() <= delta


@pytest.mark.parametrize("has_margin", [True, False])
def test_the_whole_path_holds_only_with_its_margin(rng, monkeypatch, has_margin):
    if not has_margin:
        monkeypatch.setattr(_finder, "upper_band", lambda counts, n, _: counts / n)
    n_failed = 0
    for seed in range(40):
        X, inside, flagged, _ = draw(rng, 200, 3000, 1000)
        finder = DomainFinder(FirstColumn(), delta=0.1, random_state=seed).fit(X, flagged)
        order = np.lexsort([-finder.scores_, ~flagged])
        recalls = inside[order].cumsum()[finder.path_["n_rows"] - 1] / 3000
        n_failed += np.any(recalls < finder.path_["certified_recall"])
        assert finder.path_["certified_recall"].max() > 0.9
    assert is_too_often(n_failed, 40) != has_margin


@pytest.fixture
def rows(rng):
    X, inside, flagged, _ = draw(rng, 150, 600, 2400)
    return X + 1.2 * inside[:, None], inside, flagged


def test_the_estimates_and_the_record(rows):
    X, inside, flagged = rows
    finder = DomainFinder().fit(X, flagged)
    mask, c = finder.mask_, Certificate.from_json(finder.certify_.to_json())
    assert c == finder.certify_
    assert mask.tolist() == (flagged | (finder.scores_ >= finder.threshold_)).tolist()
    assert c.estimated_size == pytest.approx(600, rel=0.2)
    assert c.estimated_outside == pytest.approx(1 - inside[mask].mean(), abs=0.12)
    assert (c.n_found, c.n_flagged, c.unit) == (mask.sum(), 150, "rows")
    for phrase in ("at least 90% of the domain", "random sample", "not certified"):
        assert phrase in " ".join(str(c).split())
    assert c.matches(np.flatnonzero(mask))
    assert c.verify(X[~mask])
    assert not c.verify(X[~flagged][: 3000 - c.n_found])


def test_a_domain_that_no_line_separates(rng):
    inside = np.arange(3000) < 600
    X = rng.normal(size=(3000, 3)) * np.where(inside, 0.3, 1.5)[:, None]
    assert DomainFinder().fit_predict(X, np.arange(3000) < 150)[~inside].mean() < 0.1


CONTAINERS = {
    "list": np.ndarray.tolist,
    "Fortran": np.asfortranarray,
    "sparse": sparse.csc_matrix,
    "pandas": lambda X: pd.DataFrame(X, index=np.arange(len(X)) % 7),
    "vectors": lambda X: pd.Series(list(X)),
    "polars": pl.DataFrame,
    "pyarrow": lambda X: pa.table({str(at): column for at, column in enumerate(X.T)}),
    "Dask array": lambda X: da.from_array(X, (700, -1)),
    "Dask frame": lambda X: dd.from_pandas(pd.DataFrame(X), npartitions=3),
}


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_mask(rows, container, classifier):
    X, _, flagged = rows
    finder = DomainFinder(classifier)
    expected = finder.fit_predict(X, flagged)
    assert (
        finder.fit_predict(CONTAINERS[container](X), 1 * flagged).tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize("filled", [0.05, 0.6])
def test_wide_rows_give_one_mask_dense_or_sparse(rng, filled):
    inside, flagged = np.arange(900) < 300, np.arange(900) < 100
    X = (rng.normal(size=(900, 150)) + inside[:, None]) * (rng.random((900, 150)) < filled)
    dense, other = (
        DomainFinder().fit_predict(m, flagged) for m in (X, sparse.csr_array(X))
    )
    assert dense.tolist() == other.tolist()


def test_a_large_table_is_sampled_and_streamed(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(_search, "MAX_OTHER_ROWS", 1000)
    monkeypatch.setattr(_search, "MAX_KNOWN_ROWS", 50)
    inside = np.arange(8000) < 1000
    X = np.float32(rng.normal(size=(8000, 140)) + 0.4 * inside[:, None])
    np.save(tmp_path / "X.npy", X)
    flagged, finder = np.arange(8000) < 300, DomainFinder()
    mask = finder.fit_predict(np.load(tmp_path / "X.npy", mmap_mode="r"), flagged)
    assert mask[inside].mean() > 0.9 > 0.1 > mask[~inside].mean()
    assert finder.certify_.verify(X[~mask])
    assert (
        finder.fit_predict(da.from_array(X, (900, -1)), flagged).tolist() == mask.tolist()
    )


@pytest.mark.parametrize("embedder", [TfidfVectorizer(), "auto"])
def test_texts_and_their_copies(messages, embedder):
    texts, labels = messages
    flagged = (labels == "spam") & (np.arange(300) < 200)
    texts = [*texts, texts[flagged.argmax()]]
    finder = DomainFinder(embedder=embedder).fit(
        pd.Series(texts), np.append(flagged, False)
    )
    assert finder.mask_[-1]
    assert finder.mask_[:-1][labels == "spam"].mean() > 0.9 > finder.mask_.mean() * 2
    assert b"only0" not in pickle.dumps(finder)


def test_an_embedder_sees_only_the_known_flags(rows):
    seen = []

    class Spy(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            seen.append(y)
            return self

        def transform(self, X):
            return X

    c = DomainFinder(embedder=Spy()).fit(rows[0], rows[2]).certify_
    assert [labels.sum() for labels in seen] == [150 - c.n_hidden]


def test_an_id_is_found_whole(rng):
    X, _, flagged, ids = draw(rng, 60, 200, 400, "people")
    frame = pd.DataFrame(X + rng.normal(size=X.shape)).assign(user=ids)
    finder = DomainFinder().fit(frame, flagged & (rng.random(len(X)) < 0.7), ids="user")
    assert pd.Series(finder.mask_).groupby(ids).nunique().max() == 1
    assert finder.certify_.matches(np.unique(ids[finder.mask_]))
    assert "ids, each with all its rows" in " ".join(str(finder.certify_).split())


def test_a_selection_on_a_found_mask_says_so(rows):
    X, inside, flagged = rows
    mask = pickle.loads(pickle.dumps(DomainFinder().fit_predict(X, flagged)))
    assert (type(mask.sum()), type(mask * 1.0)) == (np.int64, np.ndarray)
    model = make_unlearning_pipeline(DistributionalUnlearner(), GaussianNB())
    search = BudgetSearchCV(model, [1.0], cv=2, max_forget_ratio=1.0)
    for certificate in [
        DistributionalUnlearner().select(X, forget_mask=mask | flagged).certificate,
        clone(model).fit(X[::2], inside[::2], forget_mask=mask[::2]).certify_,
        search.fit(X, inside, forget_mask=mask).certify_,
    ]:
        assert "DomainFinder fitted the flags" in str(certificate).split("Subject")[0]
    assert not model.fit(X, inside, forget_mask=flagged).certify_.warnings


def test_refusals(rows):
    X, _, flagged = rows
    few = flagged & (flagged.cumsum() <= 20)
    frozen = FrozenEstimator(LogisticRegression().fit(X, flagged))
    for finder, arguments, message in [
        (DomainFinder(), (X, few), "needs at least 34 flags; got 20"),
        (DomainFinder(), (X.repeat(2, 0), few.repeat(2)), "got 20 .equal rows"),
        (DomainFinder(recall=0.99), (X, flagged), "needs at least 304 flags"),
        (DomainFinder(recall=1), (X, flagged), "recall must be"),
        (DomainFinder(), (X, flagged * 2), "flagged must be a one-dimensional mask"),
        (DomainFinder(), (X, flagged & False), "flagged flags no row"),
        (DomainFinder(), (np.where(X > 5, np.nan, X), flagged), "X contains NaN"),
        (DomainFinder(), (["text"] * 3000, flagged), 'embedder="auto"'),
        (DomainFinder(frozen), (X, flagged), "must not be frozen"),
    ]:
        with pytest.raises(ValueError, match=message):
            finder.fit(*arguments)
