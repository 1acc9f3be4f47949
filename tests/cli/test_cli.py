"""The command line, on small corpora."""

import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from skunlearn import Certificate, DistributionalUnlearner, DomainFinder
from skunlearn._cli import corpus
from skunlearn._cli.main import main

USUAL = "--features embedding --flag toxic --id id"


@pytest.fixture
def data(rng, tmp_path, monkeypatch):
    """The table, its features and flags. It is in three files of several parts each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(corpus, "PART_BYTES", 9000)
    inside = rng.random(1200) < 0.3
    X = np.float32(rng.normal(size=(1200, 6)) + 1.5 * inside[:, None])
    flagged, names = (
        inside & (rng.random(1200) < 0.4),
        [f"user{i:04d}x" for i in range(1200)],
    )
    encoded = pa.array(names).dictionary_encode()
    table = pa.table(
        {
            "id": 2**60 + rng.permutation(1200),
            "toxic": flagged,
            "embedding": pa.array(list(X)),
            "name": encoded,
            "nested": pa.StructArray.from_arrays([encoded], ["alias"]),
            "length": X[:, 0].astype(np.float64),
            "links": rng.integers(9, size=1200),
            "part": np.arange(1200) // 400,
        }
    )
    (tmp_path / "corpus").mkdir()
    for number in range(3):
        settings = {"row_group_size": 100, "compression": "none"}
        pq.write_table(
            table.slice(400 * number, 400), f"corpus/{number}.parquet", **settings
        )
    return table, X, flagged


def run(line):
    return main(line.split())


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def read_result():
    with open("out/certificate.json", "rb") as file:
        certificate = Certificate.from_json(file.read())
    return pq.read_table("out/kept"), pq.read_table("out/removed.parquet"), certificate


@pytest.mark.parametrize("more", ["--budget 0.5", "--find 0.9", "--find 0.9 --budget 100"])
def test_it_gives_what_the_library_gives_in_memory(data, tmp_path, capsys, more):
    (table, X, flagged), before = data, files_in(tmp_path / "corpus")
    assert run(f"select corpus {USUAL} {more} --out out") == 0
    gone = DomainFinder().fit_predict(X, flagged) if "find" in more else flagged
    if "budget" in more:
        unlearner = DistributionalUnlearner(json.loads(more.split()[-1]))
        gone = ~unlearner.select(X, forget_mask=gone).keep_mask
    kept, removed, certificate = read_result()
    assert removed.to_pydict() == {"id": table["id"].filter(np.array(gone)).to_pylist()}
    assert kept.to_pylist() == table.filter(~np.array(gone)).to_pylist()
    assert kept.schema == pq.read_schema("corpus/0.parquet")
    assert certificate.matches(removed["id"].to_numpy())
    assert ("DomainFinder fitted" in str(certificate)) == (more.count("--") == 2)
    assert files_in(tmp_path / "corpus") == before

    written = b"".join(files_in(tmp_path / "out").values())
    names = np.array(table["name"].to_pylist())
    assert names[~gone][0].encode() in written
    assert not any(name.encode() in written for name in names[gone])
    assert capsys.readouterr().err == ""
    assert run("verify out") == 0
    assert capsys.readouterr().out.startswith("Verified")


def test_one_file_several_columns_and_no_ids(data):
    pq.write_table(data[0].select(["length", "links", "toxic", "embedding"]), "one.parquet")
    assert (
        run("select one.parquet --features links embedding --flag toxic --out a/out") == 0
    )
    X = np.c_[data[0]["links"], data[1]]
    expected = DistributionalUnlearner().select(X, forget_mask=data[2]).removed_indices
    assert pq.read_table("a/out/removed.parquet").to_pydict() == {
        "row_in_corpus": [*expected]
    }
    assert run("verify a/out") == 0


def test_partition_folders_and_ids_with_rows_that_stay(data, tmp_path):
    table = (
        data[0].select(["embedding", "name"]).append_column("id", [np.arange(1200) // 4])
    )
    table = table.append_column("toxic", [1 * data[2]])
    ds.write_dataset(
        table, "hive", format="parquet", partitioning=["toxic"], partitioning_flavor="hive"
    )
    assert run(f"select hive {USUAL} --budget 1.0 --out out") == 0
    assert os.listdir("out/kept") == ["toxic=0"]
    assert read_result()[1].column_names == ["row_in_corpus"]
    assert run("verify out") == 0


@pytest.mark.parametrize("fault", ["put back", "changed", "lost file", "other ids"])
def test_verify_notices(data, capsys, fault):
    run(f"select corpus {USUAL} --out out")
    kept, removed = pq.read_table("out/kept/0.parquet"), read_result()[1]
    if fault == "put back":
        pq.write_table(pq.read_table("corpus/0.parquet"), "out/kept/0.parquet")
    elif fault == "changed":
        vectors = pa.array([np.ones(6, "f4"), *kept["embedding"].to_numpy()[1:]])
        pq.write_table(kept.set_column(2, "embedding", vectors), "out/kept/0.parquet")
    elif fault == "lost file":
        os.remove("out/kept/1.parquet")
    else:
        pq.write_table(removed.slice(1), "out/removed.parquet")
    capsys.readouterr()
    assert run("verify out") == 1
    assert capsys.readouterr().out.startswith("NOT VERIFIED")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("select corpus --features vector --flag toxic --out out", "no column 'vector'"),
        ("select corpus --features embedding --flag bad --out out", "no column 'bad'"),
        ("select corpus --features name --flag toxic --out out", "'name' has the type"),
        (
            "select corpus --features embedding --flag links --out out",
            "'links', of type int64",
        ),
        (
            "select corpus --features embedding --flag toxic --id nested --out out",
            "'nested' has",
        ),
        ("select corpus --features toxic --flag toxic --out out", "cannot be a feature"),
        (f"select corpus {USUAL} --out corpus", "folder corpus exists already"),
        (f"select corpus {USUAL} --out corpus/out", "inside the corpus"),
        (f"select nowhere {USUAL} --out out", "nowhere does not exist"),
        (f"select notes.txt {USUAL} --out out", "notes.txt"),
        (f"select corpus {USUAL} --budget 1.5 --out out", "1.5 is out of range"),
        (f"select corpus {USUAL} --find 0.999 --out out", "needs at least 3,000 flags"),
        (f"select ragged.parquet {USUAL} --out out", "'embedding' have unequal lengths"),
        (f"select gaps.parquet {USUAL} --out out", "'id' has 1 missing"),
        ("select late --features n --flag toxic --out out", "contains NaN (row 3"),
        ("verify corpus", "certificate.json does not exist"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(data, tmp_path, capsys, line, message):
    (tmp_path / "notes.txt").write_text("These are not the rows.")
    small = {"id": [1, 2], "toxic": [True, False], "embedding": [[1.0], [2.0]]}
    pq.write_table(pa.table(small | {"embedding": [[1.0], [1.0, 2.0]]}), "ragged.parquet")
    pq.write_table(pa.table(small | {"id": [1, None]}), "gaps.parquet")
    (tmp_path / "late").mkdir()
    for number, counts in enumerate([[1, 2], [3, None]]):
        pq.write_table(pa.table(small | {"n": counts}), f"late/{number}.parquet")
    before = sorted(tmp_path.rglob("*"))
    assert run(line) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("event", "code"), [("SIGINT", 130), ("SIGTERM", 130), ("edit", 2)]
)
def test_an_interrupted_run_leaves_nothing(data, monkeypatch, event, code):
    take_kept = corpus.take_kept

    def interrupting(*arguments):
        monkeypatch.setattr(corpus, "take_kept", take_kept)
        if event == "edit":
            os.utime("corpus/2.parquet", (0, 0))
        else:
            os.kill(os.getpid(), getattr(signal, event))
        return take_kept(*arguments)

    monkeypatch.setattr(corpus, "N_THREADS", 1)
    monkeypatch.setattr(corpus, "take_kept", interrupting)
    assert run(f"select corpus {USUAL} --out out") == code
    assert os.listdir() == ["corpus"]


def test_a_terminal_gets_progress_bars(data, monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", terminal)
    run(f"select corpus {USUAL} --out out")
    assert "Reading" in terminal.getvalue()
    assert "Writing: 100%" in terminal.getvalue()


def test_help_and_usage(capsys):
    done = subprocess.run(
        [sys.executable, "-m", "skunlearn", "--help"], capture_output=True
    )
    assert (done.returncode, b"skunlearn verify out" in done.stdout) == (0, True)
    with pytest.raises(SystemExit, match="2"):
        run("select corpus")
    assert "--features" in capsys.readouterr().err
