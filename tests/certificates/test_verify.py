"""Checking a certificate later, from what remains."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skunlearn import Certificate, CertifiedUnlearner, DistributionalUnlearner
from skunlearn.certificates import _sealing
from skunlearn.removal import _release
from skunlearn.removal._model_digest import digest_model

FEATURES = ["amount", "count", "town", "text"]


def table(n=90):
    """It has no random numbers, since a stored certificate is about it."""
    at = np.arange(n)
    return pd.DataFrame(
        {
            "id": at + 17,
            "amount": at * 37 % 101 / 8,
            "count": at % 7,
            "town": np.array(["York", "Hull", "Łódź"])[at % 3],
            "text": [f"word{i % 5} word{i % 11}" for i in at],
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(at, "h"),
            "y": at * 13 % 10 / 4,
            "weight": 1 + at % 2,
        }
    )


def arguments(rows):
    return {"X": rows[[*FEATURES, "day"]], "y": rows["y"], "sample_weight": rows["weight"]}


@pytest.fixture(scope="module")
def removal():
    """The remover after three releases, the rows that remain, and the models before."""
    steps = make_column_transformer(
        (StandardScaler(), FEATURES[:2]),
        (OneHotEncoder(), ["town"]),
        (TfidfVectorizer(), "text"),
    )
    rows = table()
    remover, models = (
        CertifiedUnlearner(make_pipeline(steps, Ridge())).fit(**arguments(rows)),
        [],
    )
    for _ in range(3):
        models.append(remover.estimator_)
        remover.unlearn(**arguments(rows), remove=np.arange(len(rows)) < 5, ids=rows["id"])
        rows = rows[5:]
    return remover, rows, models


def verify(certificate, rows, **others):
    given = {"y": rows["y"], "sample_weight": rows["weight"], "ids": "id"}
    return certificate.verify(rows, **given | others)


@pytest.mark.parametrize(
    "recast",
    [
        lambda rows: rows,
        lambda rows: rows.sample(frac=1, random_state=0)[rows.columns[::-1]],
        lambda rows: rows.astype({"id": str, "town": "category", "count": float}),
        pl.from_pandas,
        pa.Table.from_pandas,
    ],
)
def test_the_rows_that_remain_are_verified_in_any_order_and_container(
    removal, recast, sklearn_reads_polars
):
    remover, rows, _ = removal
    result = verify(remover.certify_, recast(rows), model=remover, history=remover.history_)
    assert result
    n_unchecked = recast is pl.from_pandas and not sklearn_reads_polars
    assert (len(result.passed), len(result.not_checked)) == (8 - n_unchecked, n_unchecked)


def changed(rows, column, value):
    rows = rows.copy()
    rows.loc[40, column] = value
    return rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda r: changed(r, "amount", np.nextafter(r["amount"][40], 99)),
            "The rows are not",
        ),
        (lambda r: changed(r, "text", "word0"), "The rows are not"),
        (lambda r: changed(r, "day", pd.Timestamp("2020-01-01")), "The rows are not"),
        (lambda r: r.assign(y=np.roll(r["y"], 1)), "labels are not"),
        (lambda r: r.assign(id=np.roll(r["id"], 1)), "ids are not"),
        (lambda r: changed(r, "weight", 3), "weights are not"),
        (lambda r: table()[14:], "76 rows, and 75"),
        (lambda r: table()[14:-1], "The rows are not"),
        (lambda r: r.drop(columns="town"), "lacks some"),
    ],
)
def test_other_rows_are_not(removal, change, message):
    result = verify(removal[0].certify_, change(removal[1]))
    assert not result
    assert message in " ".join(result.failed)
    assert repr(result).startswith("NOT VERIFIED")


def test_texts_are_verified_from_the_whole_frame():
    rows, model = table(), make_pipeline(TfidfVectorizer(), Ridge())
    remover = CertifiedUnlearner(model).fit(rows["text"], rows["y"])
    remover.unlearn(rows["text"], rows["y"], remove=rows["id"] < 20)
    result = remover.certify_.verify(rows[3:], rows["y"][3:], model=remover)
    assert (bool(result), result.not_checked) == (True, [])


def test_another_model_is_not(removal):
    remover, rows, models = removal
    refit = clone(models[0]).fit(rows[[*FEATURES, "day"]], rows["y"])
    for model in [*models, refit]:
        assert verify(remover.certify_, rows, model=model).failed == [
            "The model's parameters are not the certified ones."
        ]


def test_a_release_that_is_far_from_the_optimum_is_not(pair, monkeypatch):
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    monkeypatch.setattr(
        _release, "draw_noise", lambda _, size, scale, __: np.full(size, 9 * scale)
    )
    remover = CertifiedUnlearner(Ridge()).fit(X, y).unlearn(X, y, remove=np.arange(270) < 9)
    (failure,) = remover.certify_.verify(X[9:], y[9:], model=remover).failed
    assert "radius and noise allow only" in failure


def test_a_history_must_be_whole_and_unchanged(removal):
    remover, rows, _ = removal
    first, second, third = remover.history_
    assert verify(third, rows, history=[first, second])
    edited = replace(first, n_removed=4)
    for history in ([first, third], [second], [second, first], [edited, second], [third]):
        assert "missing from the history" in verify(third, rows, history=history).failed[0]
    assert "pass history=" in str(verify(third, rows))


def test_a_superseded_certificate_cannot_be_used_to_try_out_rows(removal):
    remover, _, _ = removal
    keys = [c.seal.key for c in remover.history_]
    assert keys[:2] == [None, None]
    result = verify(remover.history_[1], table()[10:])
    assert (bool(result), result.failed) == (False, [])
    assert "its key is gone" in str(result)


def test_from_the_files_in_another_process(removal, tmp_path):
    remover, rows, _ = removal
    rows.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(remover.estimator_))
    (tmp_path / "history.json").write_text(
        json.dumps([c.to_json() for c in remover.history_])
    )
    script = """
import json, pickle, pandas, skunlearn
rows, model = pandas.read_parquet("rows.parquet"), pickle.load(open("model.pkl", "rb"))
history = list(map(skunlearn.Certificate.from_json, json.load(open("history.json"))))
print(history[-1].verify(
    rows, rows.y, sample_weight=rows.weight, ids="id", model=model, history=history
))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert run.stdout.startswith(b"Verified")
    assert b"Could not" not in run.stdout


def test_files_of_format_version_2_still_verify():
    """These files were written by format version 2, and must never be rewritten."""
    selection, *history = (
        Certificate.from_json((Path(__file__).parent / f"v2_{name}.json").read_bytes())
        for name in ("selection", "removal_1", "removal_2")
    )
    result = verify(history[1], table()[10:], history=history)
    assert (bool(result), len(result.passed)) == (True, 6)
    assert selection.verify(table()[30:], ids="id")
    assert not selection.verify(table()[29:-1], ids="id")


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        KNeighborsClassifier(algorithm="kd_tree"),
        GaussianProcessClassifier(),
        GaussianNB(),
        make_pipeline(SplineTransformer(), SVC()),
    ],
)
def test_a_models_digest_survives_use_and_saving(pair, model):
    X, y = np.vstack(pair), np.repeat([1, 0], [120, 150])
    digest = digest_model(model.fit(X, y))
    model.predict(X)
    assert digest_model(pickle.loads(pickle.dumps(model))) == digest
    assert digest_model(clone(model).fit(X[1:], y[1:])) != digest


@pytest.mark.parametrize("kind", ["small", "large", "sparse", "lazy"])
def test_a_selection_verifies_the_rows_that_stayed(pair, rng, monkeypatch, kind):
    monkeypatch.setattr(_sealing, "MAX_HASHED_VALUES", 10**6 if kind == "small" else 0)
    values, flagged = np.tile(np.vstack(pair), 3), np.arange(270) < 120
    frame = pd.DataFrame(values).add_prefix("x").assign(id=np.arange(270) * 3)
    X, ids = (sparse.csr_array(values), frame["id"]) if kind == "sparse" else (frame, "id")
    X = dd.from_pandas(X, npartitions=3) if kind == "lazy" else X
    selection = DistributionalUnlearner().select(X, forget_mask=flagged, ids=ids)
    c = Certificate.from_json(selection.certificate.to_json())
    kept = frame[selection.keep_mask]
    if kind == "sparse":
        assert c.verify(values[selection.keep_mask], ids=kept["id"].astype(str))
        assert not c.verify(values[:210])
        return
    shuffled = kept.sample(frac=1, random_state=0).assign(extra="text")
    for rows in (kept, pl.from_pandas(shuffled), dd.from_pandas(shuffled, npartitions=2)):
        assert c.verify(rows, ids="id")
    swapped = pd.concat([kept[1:], frame[~selection.keep_mask][:1]])
    for rows in (frame, swapped, kept * 2, kept.assign(id=kept["id"] + 1), kept[["id"]]):
        assert not c.verify(rows, ids="id")
    assert bool(c.verify(kept, ids="id").not_checked) == (kind != "small")
    if kind == "small":
        assert not c.verify(changed(kept.reset_index(), "x11", 0.5))


def test_rows_that_single_precision_cannot_tell_apart(pair, monkeypatch):
    monkeypatch.setattr(_sealing, "MAX_HASHED_VALUES", 0)
    X = 1e12 + np.vstack(pair)
    selection = DistributionalUnlearner().select(X, forget_mask=np.arange(270) < 120)
    assert selection.certificate.verify(X[selection.keep_mask])
    assert not selection.certificate.verify(X[:210])


def test_a_certificate_with_nothing_to_compare_does_not_pass(pair):
    result = DistributionalUnlearner().fit(*pair).certify_.verify(pair[1])
    assert not result
    assert "issued by fit" in str(result)
