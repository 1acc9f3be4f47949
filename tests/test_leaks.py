"""Nothing that the library returns or writes holds a value that only deleted rows had."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_html_repr
from xgboost import XGBClassifier

from skunlearn import (
    BudgetSearchCV,
    CertifiedUnlearner,
    DistributionalUnlearner,
    make_unlearning_pipeline,
)
from skunlearn.families import Gaussian

WORD, NUMBER = "zzsecretzz", 7.123456789
MARKERS = [
    *(WORD.encode(encoding) for encoding in ("utf-8", "utf-32-le")),
    *(np.array(NUMBER, dtype).tobytes() for dtype in ("f4", "f8")),
    b"7.123456",
]


def is_marked(artefact):
    stored = artefact if isinstance(artefact, bytes) else pickle.dumps(artefact)
    return any(marker in stored for marker in MARKERS)


def tables_from(selection, frame, folder):
    """What ``apply`` gives for each container, and the files that a user makes of it."""
    unnamed = frame.set_axis(frame.index.get_level_values(0)).rename_axis(None)
    arrow = pa.Table.from_pandas(unnamed, preserve_index=False)
    enum = pl.from_pandas(unnamed).cast({"kind": pl.Enum(frame["kind"].cat.categories)})
    lazy = dd.from_pandas(unnamed, npartitions=3)
    tables = {
        "frame": frame,
        "column": frame["kind"],
        "index": unnamed.set_index("kind"),
        "categorical": frame["kind"].array,
        "objects": frame.to_numpy(),
        "strings": frame["text"].to_numpy(str),
        "list": frame["text"].tolist(),
        "arrow-backed": arrow.to_pandas(types_mapper=pd.ArrowDtype),
        "arrow": arrow,
        "arrow column": arrow["kind"],
        "polars": pl.from_pandas(unnamed),
        "enum": enum,
        "enum column": enum["kind"],
    }
    for name, table in tables.items():
        assert is_marked(table), name
        yield name, selection.apply(table, by="position")
    yield "dask", selection.apply(lazy, by="position").compute()
    selection.apply(lazy, by="position").to_parquet(folder / "dask", compression=None)
    selection.apply(frame).to_parquet(folder / "frame.parquet", compression=None)


def models_from(frame, y, flag, folder):
    numbers, unlearner = frame[["a", "b"]], DistributionalUnlearner(1.0)
    columns = (
        (TfidfVectorizer(), "text"),
        (OneHotEncoder(handle_unknown="ignore"), ["kind"]),
    )
    encoder = make_column_transformer(*columns, ("passthrough", ["a", "b"]))
    cached = make_pipeline(encoder, StandardScaler(with_mean=False), memory=str(folder))
    for name, X, steps in [
        ("cached", frame, (cached, unlearner, LogisticRegression())),
        ("came fitted", frame, (encoder.fit(frame), unlearner, KNeighborsClassifier())),
        (
            "lightgbm",
            frame[["a", "kind"]],
            (unlearner, LGBMClassifier(n_estimators=3, verbose=-1)),
        ),
        (
            "xgboost",
            frame[["a", "kind"]],
            (unlearner, XGBClassifier(n_estimators=3, enable_categorical=True)),
        ),
    ]:
        model = make_unlearning_pipeline(*steps)
        yield name, model.fit(X, y, forget_mask=flag)
        yield f"{name} as HTML", estimator_html_repr(model)
    # Only the full budget can make the model miss every flagged row.
    search = BudgetSearchCV(
        make_unlearning_pipeline(cached, unlearner, KNeighborsClassifier(1)), [1.0], cv=2
    )
    yield "search", search.fit(frame, flag, forget_mask=flag)
    yield "skops", skops.io.dumps(search)
    for name, X, settings in [
        ("plain", numbers, {}),
        ("one feature", numbers[["a"]], {}),
        ("family", numbers, {"family": Gaussian()}),
        ("auto", frame, {"embedder": "auto"}),
        ("embedder", frame, {"embedder": cached, "witness": KNeighborsClassifier()}),
    ]:
        u = DistributionalUnlearner(1.0, **settings)
        selection = u.select(X, forget_mask=flag)
        certificate = selection.certificate
        yield name, (u, u.path_, selection, certificate.to_json(), str(certificate))
    remover = CertifiedUnlearner(LogisticRegression()).fit(numbers, y)
    remover = remover.unlearn(numbers, y, remove=flag)
    yield "remover", (remover, remover.certify_.to_json())


@pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
def test_no_artefact_holds_a_marker_of_the_deleted_rows(rng, tmp_path):
    flag = np.arange(240) % 4 == 0
    frame = pd.DataFrame(rng.normal(size=(240, 2)), columns=["a", "b"])
    frame.loc[:40, "a"] = frame["a"].mask(flag, NUMBER)
    frame["kind"] = pd.Categorical(np.where(flag, WORD, rng.choice(["x", "y"], 240)))
    frame["text"] = [f"note {at} is about {kind}" for at, kind in enumerate(frame["kind"])]
    y = (frame["b"] > 0).to_numpy(int)
    selection = DistributionalUnlearner(1.0).select(frame[["a", "b"]], forget_mask=flag)
    levels = frame.set_axis(
        pd.MultiIndex.from_arrays([frame.index, frame["kind"].rename("k")])
    )

    artefacts = dict(tables_from(selection, levels, tmp_path))
    artefacts |= dict(models_from(frame, y, flag, tmp_path))
    artefacts |= {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert [name for name, each in artefacts.items() if is_marked(each)] == []
    # The same search does find them after the obvious way to delete.
    assert is_marked(frame[~flag])
    assert is_marked(
        LGBMClassifier(n_estimators=3, verbose=-1).fit(
            frame[~flag][["a", "kind"]], y[~flag]
        )
    )
    assert is_marked(KNeighborsClassifier().fit(frame[["a", "b"]], y))
