"""Every container gives the result of a clean array, or an error with the cause."""

import copy
import itertools
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from skunlearn import DistributionalUnlearner, make_unlearning_pipeline
from skunlearn._data.aligned import is_unique
from skunlearn._data.hashing import row_keys
from skunlearn._data.sums import sum_in_place
from skunlearn._data.threads import serial_blas
from skunlearn.families import Gaussian
from skunlearn.strategies import Influence
from skunlearn.strategies._metrics import METRICS

NAMES = list("abcdef")


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def untidy_csr(rows):
    """Each value stored as two halves, in descending column order."""
    n, d = rows.shape
    data = np.repeat(rows[:, ::-1], 2, axis=1).ravel() / 2
    indices = np.tile(np.repeat(np.arange(d)[::-1], 2), n)
    return sparse.csr_matrix((data, indices, np.arange(n + 1) * 2 * d), shape=(n, d))


def frame(rows):
    return pd.DataFrame(rows, columns=NAMES, index=[f"r{-i}" for i in range(len(rows))])


CONTAINERS = {
    "list": lambda rows: rows.tolist(),
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "float32": lambda rows: rows.astype(np.float32),
    "float16": lambda rows: rows.astype(np.float16),
    "big-endian": lambda rows: rows.astype(">f8"),
    "int64": lambda rows: rows.astype(np.int64),
    "uint8": lambda rows: rows.astype(np.uint8),
    "bool": lambda rows: rows.astype(bool),
    "object": lambda rows: rows.astype(object),
    "fortran": np.asfortranarray,
    "strided": lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "pandas": frame,
    "pandas mixed": lambda rows: frame(rows).astype({"a": bool, "b": "i1", "c": "f4"}),
    "pandas nullable": lambda rows: frame(rows).astype({"a": "Int64", "b": "boolean"}),
    "pandas sparse": lambda rows: frame(rows).astype(pd.SparseDtype(float, 0)),
    "polars": lambda rows: pl.DataFrame(rows, schema=NAMES).cast({"a": pl.Boolean}),
    "pyarrow": lambda rows: pa.table(dict(zip(NAMES, rows.T, strict=True))),
    "pyarrow vectors": lambda rows: pa.chunked_array(
        [rows[:9].tolist(), rows[9:].tolist()]
    ),
    "pandas vectors": lambda rows: pd.Series(list(rows)),
    "polars vectors": pl.Series,
    "untidy csr": untidy_csr,
    "bool csr": lambda rows: sparse.csr_array(rows.astype(bool)),
    "csr_matrix": sparse.csr_matrix,
    **{
        kind: lambda rows, kind=kind: sparse.coo_array(rows).asformat(kind)
        for kind in ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
    },
}
pytestmark = pytest.mark.filterwarnings("ignore:Constructing a DIA matrix")


@pytest.fixture
def flips(rng):
    """Binary rows, which every container holds exactly, and which tie often."""
    return [(rng.random((n, 6)) < p).astype(float) for n, p in [(90, 0.65), (110, 0.25)]]


@pytest.mark.parametrize(
    ("strategy", "metric"),
    [
        *itertools.product(["selective", "likelihood_ratio"], METRICS),
        *itertools.product(["random", "matching", "influence"], ["euclidean"]),
    ],
)
@pytest.mark.parametrize("container", CONTAINERS)
def test_fit(flips, container, strategy, metric):
    quick = Influence(n_steps=4, n_starts=2) if strategy == "influence" else strategy
    u = DistributionalUnlearner(strategy=quick, metric=metric, random_state=0)
    certificate, ranking, kept = u.fit(*flips).certify_, u.ranking_, u.transform()
    forget, retain = map(CONTAINERS[container], flips)
    assert u.fit(forget, retain).transform(forget).tolist() == kept.tolist()
    assert u.ranking_.tolist() == ranking.tolist()
    assert u.certify_ == certificate
    assert u.fit(flips[0], retain).certify_ == certificate


@pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
@pytest.mark.parametrize("covariance", [None, 0.2])
@pytest.mark.parametrize("container", CONTAINERS)
def test_gaussian(flips, container, covariance):
    u = DistributionalUnlearner(family=Gaussian(covariance))
    expected = u.fit(*flips).certify_
    c = u.fit(*map(CONTAINERS[container], flips)).certify_
    assert (c.alpha, c.epsilon) == pytest.approx((expected.alpha, expected.epsilon))


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")
@pytest.mark.parametrize(
    "container", [name for name in CONTAINERS if "vectors" not in name]
)
def test_select_and_pipeline_leave_their_input_alone(flips, rng, container):
    order = rng.permutation(200)
    rows, mask = np.vstack(flips)[order], order < 90
    expected = DistributionalUnlearner().select(rows, forget_mask=mask)
    X = CONTAINERS[container](rows)
    untouched = copy.deepcopy(X)
    selection = DistributionalUnlearner().select(X, forget_mask=mask)
    assert selection.keep_mask.tolist() == expected.keep_mask.tolist()
    assert selection.certificate.removal == expected.certificate.removal
    assert np.shape(selection.apply(X)) == (155, 6)

    model = make_unlearning_pipeline(DistributionalUnlearner(), LogisticRegression())
    coef = model.fit(rows, mask, forget_mask=mask)[-1].coef_
    assert model.fit(X, mask, forget_mask=mask)[-1].coef_ == pytest.approx(coef, abs=2e-3)
    if container == "untidy csr":
        assert X.indices.tolist() == untouched.indices.tolist()
    dense = [each.toarray() if sparse.issparse(each) else each for each in (X, untouched)]
    np.testing.assert_array_equal(*map(np.asarray, dense))


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_one_feature_and_raw_text(pair, messages, container):
    columns = [rows[:, :1] for rows in pair]
    u = DistributionalUnlearner()
    expected = u.fit(*columns).certify_
    assert u.fit(*(container(rows[:, 0].tolist()) for rows in columns)).certify_ == expected

    texts, _ = messages
    u = DistributionalUnlearner(embedder=TfidfVectorizer())
    expected = u.fit(texts[:90], texts[90:]).certify_
    assert u.fit(container(texts[:90]), container(texts[90:])).certify_ == expected
    assert len(u.transform(container(texts[:90]))) == 45


@pytest.mark.parametrize("encoder", [OneHotEncoder(drop="first"), OrdinalEncoder()])
@pytest.mark.parametrize("library", [pd, pl])
def test_mixed_frames_with_categories_seen_once(
    rng, library, encoder, sklearn_reads_polars
):
    if library is pl and not sklearn_reads_polars:
        pytest.skip("This scikit-learn cannot read this polars.")

    def people(n, age):
        towns = [f"town{rng.integers(1000)}" for _ in range(n)]
        return library.DataFrame({"age": rng.normal(age, 5, n), "town": towns})

    embedder = make_column_transformer((StandardScaler(), ["age"]), (encoder, ["town"]))
    forget, retain = people(200, 60), people(200, 30)
    u = DistributionalUnlearner(embedder=embedder).fit(forget, retain[["town", "age"]])
    assert u.certify_.removal_tv > 0.4
    assert len(u.transform(forget[["town", "age"]])) == 100
    assert encoder.handle_unknown == "error"


def test_records_and_missing_values_through_an_embedder(pair):
    expected = DistributionalUnlearner().fit(*pair).ranking_.tolist()
    records = [[dict(zip("abcd", row, strict=True)) for row in rows] for rows in pair]
    u = DistributionalUnlearner(embedder=DictVectorizer()).fit(*records)
    assert u.ranking_.tolist() == expected
    pair[0][5, 1] = np.nan
    u = DistributionalUnlearner(embedder=SimpleImputer()).fit(*pair)
    assert len(u.transform(pair[0])) == 60


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(flips, make_frame):
    def columns(frame, names):
        return make_frame({name: frame[name] for name in names})

    forget, retain = (
        make_frame(dict(zip(NAMES, (rows * np.arange(1, 7)).T, strict=True)))
        for rows in flips
    )
    u = DistributionalUnlearner()
    expected = u.fit(forget, retain).certify_
    assert u.fit(forget, columns(retain, NAMES[::-1])).certify_ == expected
    assert u.transform(columns(forget, NAMES[::-1])).tolist() == u.transform().tolist()
    assert u.feature_names_in_.tolist() == NAMES
    with pytest.raises(ValueError, match=r"retain must have the same columns.*\['f'\]"):
        u.fit(forget, columns(retain, NAMES[:-1]))
    assert not hasattr(u.fit(*flips), "feature_names_in_")


def test_repeated_column_names_in_another_order_are_refused(pair):
    forget, retain = pd.DataFrame(pair[0]), pd.DataFrame(pair[1])
    forget.columns, retain.columns = list("aabc"), list("abac")
    with pytest.raises(ValueError, match="names repeat"):
        DistributionalUnlearner().fit(forget, retain)


@pytest.mark.parametrize("family", [None, Gaussian(1e-5)])
@pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
def test_sparse_rows_are_never_made_dense(rng, family):
    forget, retain = (
        sparse.random_array((2000, 200_000), density=1e-4, random_state=rng) for _ in "fr"
    )
    tracemalloc.start()
    DistributionalUnlearner(family=family).fit(forget, retain)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 200_000 * 8 / 50


@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"strategy": "random"},
        {"strategy": "likelihood_ratio"},
        {"strategy": "matching"},
        {"strategy": "influence"},
        {"metric": "cosine"},
        {"metric": "mahalanobis"},
        {"family": Gaussian()},
        {"witness": LogisticRegression()},
    ],
)
def test_non_finite_values_are_located(pair, bad, word, side, container, settings):
    for row in (3, 4, 117):
        samples = [rows.copy() for rows in pair]
        samples[side][row, 2] = bad
        message = rf"{['forget', 'retain'][side]} contains {word} \(row {row}, column 2\)"
        with pytest.raises(ValueError, match=message):
            DistributionalUnlearner(**settings).fit(*map(container, samples))


GOOD = np.arange(12.0).reshape(6, 2)


@pytest.mark.parametrize(
    ("forget", "retain", "message"),
    [
        ([], GOOD, "forget is empty"),
        (GOOD, GOOD[:0], "retain is empty"),
        (GOOD[:, :0], GOOD[:, :0], "forget has 0 feature"),
        (GOOD, GOOD[:, :1], "forget has 2 and retain has 1"),
        (["buy now"], ["hello"], "forget holds text.*embedder"),
        ([1, 2], pd.Series(["1", "2"]), "retain holds text.*embedder"),
        (GOOD.astype(str), GOOD, "forget holds text"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), GOOD, "forget holds text.*column 'b'"),
        (GOOD, pl.DataFrame({"a": [1], "b": ["x"]}), "retain holds text.*column 'b'"),
        (pd.DataFrame({"t": pd.to_datetime(["2020"])}), [[1]], "forget holds.*column 't'"),
        (pd.DataFrame({"a": pd.array([1, None])}), [[1]], "forget contains NaN"),
        (pl.Series([1, None]), [1], "forget contains NaN"),
        ([1, None], [1], "forget contains NaN"),
        (np.ma.masked_equal([1, 2], 2), [1], "forget contains NaN"),
        ([[1, 2], [3]], GOOD, "rows of forget have unequal lengths"),
        (GOOD * 1j, GOOD, "forget must hold real numbers"),
        (np.ones((2, 2, 2)), GOOD, "forget must have one or two dimensions"),
        (GOOD * 1e200, GOOD, "forget has values too large"),
        ("some text", GOOD, "forget must be a list.*got str"),
        (GOOD, 3.0, "retain must be a list.*got float"),
        (GOOD, GOOD[:, 0], "make_unlearning_pipeline"),
    ],
)
def test_bad_samples(forget, retain, message):
    with pytest.raises(ValueError, match=message):
        DistributionalUnlearner().fit(forget, retain)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("n_r", n_r) for n_r in (True, np.True_, -1, 7, 1.5, -0.1, np.nan, "all", None)],
        ("strategy", "best"),
        ("metric", "manhattan"),
        ("delta", 0),
        ("delta", 1),
        ("family", "gaussian"),
        ("family", Gaussian),
        ("embedder", TfidfVectorizer),
        ("embedder", len),
        ("witness", StandardScaler()),
        ("random_state", -1),
        ("random_state", 0.5),
    ],
)
def test_bad_settings_are_named_and_leave_the_last_fit_whole(name, value):
    u = DistributionalUnlearner(**{name: value})
    unfitted = set(vars(u))
    with pytest.raises(ValueError, match=f"^{name}"):
        u.fit(GOOD, GOOD)
    assert set(vars(u)) == unfitted

    u = DistributionalUnlearner().fit(GOOD, GOOD).set_params(**{name: value})
    fitted = dict(vars(u))
    with pytest.raises(ValueError, match=f"^{name}"):
        u.fit(GOOD[::-1], GOOD + 1)
    assert all(value is fitted[key] for key, value in vars(u).items())


def test_a_stock_pipeline_is_told_the_right_spelling(pair):
    stock = make_pipeline(DistributionalUnlearner(), LogisticRegression())
    with pytest.raises(ValueError, match="stock Pipeline(.|\n)*make_unlearning_pipeline"):
        stock.fit(pair[0], pair[0][:, 0] > 1)


@pytest.mark.parametrize("settings", [{"metric": "mahalanobis"}, {"family": Gaussian()}])
def test_a_huge_covariance_is_refused(settings):
    rows = sparse.eye_array(5, 100_000)
    with pytest.raises(ValueError, match="limited to 10,000 features; got 100,000"):
        DistributionalUnlearner(**settings).fit(rows, rows)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_mean_of_a_large_table_is_taken_in_place(rng, monkeypatch, order):
    X, flagged = (
        np.asarray(rng.normal(size=(40_000, 3)), order=order),
        np.arange(40_000) % 4 == 0,
    )
    expected = DistributionalUnlearner().select(X, forget_mask=flagged)
    monkeypatch.setattr("skunlearn._data.sums._FEW_VALUES", 0)
    monkeypatch.setattr("skunlearn._data.rows._column_sums", None)
    found = DistributionalUnlearner().select(X, forget_mask=flagged)
    assert found.keep_mask.tolist() == expected.keep_mask.tolist()
    monkeypatch.undo()
    monkeypatch.setattr("skunlearn._data.sums._FEW_VALUES", 0)
    X[4, 1] = np.nan  # It is in a forget row, which the retain mean must not trip over.
    with pytest.raises(ValueError, match=r"NaN .row 4, column 1"):
        DistributionalUnlearner().select(X, forget_mask=flagged)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("n_rows", [1, 4095, 4096, 70_001])
def test_sums_in_place_take_each_chosen_row_once(rng, monkeypatch, layout, n_rows):
    monkeypatch.setattr("skunlearn._data.sums._FEW_VALUES", 0)
    monkeypatch.setattr("skunlearn._data.sums._TASK_VALUES", 1)
    X = rng.integers(9, size=(n_rows, 3)).astype(np.float32)
    chosen = np.flatnonzero((rng.random(n_rows) < 0.7) | (n_rows == 1))
    assert sum_in_place(layout(X), None).tolist() == X.sum(axis=0).tolist()
    assert sum_in_place(layout(X), chosen).tolist() == X[chosen].sum(axis=0).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 3, 130])
def test_transform_sees_any_edit_in_blocks_of_any_length(rng, monkeypatch, dtype, width):
    monkeypatch.setattr("skunlearn._data.rows.MAX_PROMOTED_VALUES", 0)
    forget = (rng.integers(-2, 3, (640, width)) * -1.0).astype(dtype)
    forget[:2] = [[1], [2]]
    u = DistributionalUnlearner().fit(forget, forget[:50] + 1)
    monkeypatch.setattr("skunlearn._data.rows.BLOCK_BYTES", 1000)
    for same in (forget, forget + 0.0, sparse.csr_array(forget), forget.astype(float)):
        assert len(u.transform(same)) == 320
    flipped = forget.copy()
    flipped.ravel()[:2] *= -1
    for other in (flipped, forget[[1, 0, *range(2, 640)]], np.roll(forget, 32, axis=0)):
        with pytest.raises(ValueError, match="not the set of rows"):
            u.transform(other)


def test_threads_give_results_in_order_and_pass_on_errors():
    def square(number):
        time.sleep(0.002 * (number % 3))
        return 1 / (number - 40) and number**2

    with threadpool_limits(2), serial_blas() as run_all:
        assert list(run_all(square, range(30))) == [each**2 for each in range(30)]
        for n_items in (41, 42, 60):
            with pytest.raises(ZeroDivisionError):
                list(run_all(square, range(n_items)))


@pytest.mark.parametrize("dtype", ["int64", "uint8", "Int64", "int64[pyarrow]", "object"])
def test_repeats_are_found_in_any_integer_index(dtype):
    for values in ([1, 2, 9], [9, 1, 2], [1, 9, 1], [3, 3], [0, 1, 0, 1], [7]):
        assert is_unique(pd.Index(values, dtype)) == (len(set(values)) == len(values))


def test_a_text_has_one_key_whatever_stands_beside_it():
    texts = ["", "a", "a\0b", "a\0c", "größe \U0001f600", np.str_("b")]
    alone = row_keys(texts).tolist()
    assert len(set(alone)) == len(texts)
    for other in (None, "\ud800", 3):
        assert row_keys([*texts, other])[:-1].tolist() == alone


def test_sparse_rows_are_never_written_to(rng):
    X = sparse.csr_array(rng.normal(size=(3000, 40)) * (rng.random((3000, 40)) < 0.2))
    X.data[::7] *= -0.0
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    mask = np.arange(3000) % 3 == 0
    selection = DistributionalUnlearner().select(X, forget_mask=mask)
    assert selection.certificate.verify(selection.apply(X))
