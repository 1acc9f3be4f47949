"""Memory-mapped and Dask input gives the selection of the same rows in memory."""

import os
import tracemalloc
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dask.distributed import Client, LocalCluster
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from skunlearn import (
    CertifiedUnlearner,
    DistributionalUnlearner,
    Target,
    make_unlearning_pipeline,
)
from skunlearn._data.dask import rows as _lazy_rows
from skunlearn.certificates import _distribution_free
from skunlearn.families import Gaussian, Laplace, Poisson
from skunlearn.strategies import LikelihoodRatio, Matching

RNG = np.random.default_rng(0)
MASK = RNG.random(900) < 0.4
ROWS = RNG.normal(size=(900, 5)) + MASK[:, None]
LENGTHS = (0, 401, 1, 0, 298, 200, 0)
CUTS = np.cumsum(LENGTHS)[:-1]


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(2, threads_per_worker=1, processes=True, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def one_at_a_time(request):
    with dask.config.set({} if "client" in request.fixturenames else {"scheduler": "sync"}):
        yield


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """A frame, and the folder that holds it as uneven Parquet files."""
    frame = pd.DataFrame(
        ROWS, columns=list("abcde"), index=pd.Index(np.arange(900)[::-1] * 3, name="row")
    )
    frame = frame.assign(
        embedding=list(ROWS), toxic=MASK, key=[f"doc{i}" for i in range(900)]
    )
    folder = tmp_path_factory.mktemp("corpus")
    schema = pa.Schema.from_pandas(frame)
    for number, rows in enumerate(np.split(np.arange(900), CUTS)):
        frame.iloc[rows].to_parquet(folder / f"part.{number}.parquet", schema=schema)
    return frame, folder


def assert_same(found, expected):
    assert found.keep_mask.tolist() == expected.keep_mask.tolist()
    assert found.removed_ids.tolist() == expected.removed_ids.tolist()
    for name in ("removal_tv", "removal_kl", "preservation_tv"):
        assert getattr(found.certificate, name) == pytest.approx(
            getattr(expected.certificate, name)
        )


SETTINGS = [
    {"strategy": "random", "random_state": 3},
    {"strategy": "selective", "witness": LogisticRegression()},
    {"strategy": "selective", "metric": "mahalanobis", "family": Gaussian()},
    {"strategy": "likelihood_ratio", "n_r": Target(removal_tv=0.4)},
    {
        "strategy": "likelihood_ratio",
        "metric": "cosine",
        "family": Gaussian(1),
        "n_r": Target(epsilon=0.5),
    },
    {"strategy": Matching(n_steps=3)},
]


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("settings", SETTINGS, ids=lambda each: str(each["strategy"]))
def test_uneven_and_empty_chunks_on_a_cluster(settings):
    u = DistributionalUnlearner(**settings)
    expected, path = u.select(ROWS, forget_mask=MASK), u.path_
    X = da.from_array(ROWS, chunks=(LENGTHS, (2, 3)))
    assert_same(u.select(X, forget_mask=da.from_array(MASK, 250)), expected)
    pd.testing.assert_frame_equal(u.path_, path)


@pytest.mark.usefixtures("client")
def test_chunks_of_unknown_size_on_a_cluster():
    X, mask = da.from_array(ROWS, (LENGTHS, -1)), da.from_array(MASK, (LENGTHS,))
    assert np.isnan(X[mask].shape[0])
    expected = DistributionalUnlearner().fit(ROWS[MASK], ROWS[~MASK])
    u = DistributionalUnlearner().fit(X[mask], X[~mask])
    assert u.certify_ == expected.certify_
    assert (
        u.transform(X[mask]).tolist()
        == u.transform(ROWS[MASK]).tolist()
        == expected.transform().tolist()
    )
    with pytest.raises(ValueError, match="another order"):
        u.transform(da.from_array(ROWS[MASK][::-1], 100))


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("features", ["embedding", ["embedding"], list("abcde")], ids=str)
def test_parquet_in_and_out_on_a_cluster(corpus, tmp_path, features):
    frame, table = corpus[0], dd.read_parquet(corpus[1])
    expected = DistributionalUnlearner().select(frame[features], forget_mask=frame["toxic"])
    selection = DistributionalUnlearner().select(
        table[features], forget_mask=table["toxic"]
    )
    assert_same(selection, expected)
    kept = selection.apply(table)
    assert isinstance(kept, dd.DataFrame)
    kept.to_parquet(tmp_path, schema=pa.Schema.from_pandas(frame))
    written = dd.read_parquet(tmp_path).compute()
    assert written["key"].tolist() == expected.apply(frame)["key"].tolist()
    np.testing.assert_array_equal(np.stack(written["embedding"]), ROWS[expected.keep_mask])


def test_the_selection_survives_the_end_of_a_worker(client, tmp_path):
    """The second read of one partition, in the scoring pass, ends the process doing it."""

    def read(block, block_id=None):
        if block_id[0] == 4:
            reads = len(list(Path(tmp_path).iterdir()))
            (tmp_path / f"{reads}-{os.getpid()}").touch()
            if reads == 1:
                os._exit(1)
        return block

    X = da.from_array(ROWS, (LENGTHS, -1)).map_blocks(read, meta=ROWS[:0])
    selection = DistributionalUnlearner().select(X, forget_mask=MASK)
    assert_same(selection, DistributionalUnlearner().select(ROWS, forget_mask=MASK))
    readers = [path.name.split("-")[1] for path in sorted(tmp_path.iterdir())]
    assert len(readers) == 3
    assert readers[1] != readers[2]
    client.wait_for_workers(2)


@pytest.mark.parametrize("scheduler", ["sync", "threads"])
def test_ids_groups_and_filtered_frames(corpus, scheduler):
    frame, table = corpus[0], dd.read_parquet(corpus[1], dtype_backend="pyarrow")
    frame, table = frame[frame["a"] > -1], table[table["a"] > -1]
    with dask.config.set(scheduler=scheduler):
        found, expected = (
            DistributionalUnlearner().select(
                each[["b", "embedding", "key"]],
                each["toxic"],
                forget_mask=each["toxic"],
                groups=each["c"] > 0,
                ids="key",
            )
            for each in (table, frame)
        )
    assert_same(found, expected)
    assert found.certificate == expected.certificate
    assert found.removed_ids[0].startswith("doc")


@pytest.mark.parametrize("family", [Laplace(estimator="median"), Poisson()], ids=repr)
@pytest.mark.filterwarnings("ignore::skunlearn.FamilyMisfitWarning")
def test_one_column(family):
    counts = np.random.default_rng(0).poisson(2 + 3 * MASK)
    u = DistributionalUnlearner(family=family)
    assert_same(
        u.select(da.from_array(counts, 200), forget_mask=MASK),
        u.select(counts, forget_mask=MASK),
    )


def test_sparse_chunks_and_one_side_in_memory():
    rows = ROWS * (ROWS > 0.5)
    X, u = (
        da.from_array(rows, (LENGTHS, -1)).map_blocks(sparse.csr_array),
        DistributionalUnlearner(),
    )
    assert_same(u.select(X, forget_mask=MASK), u.select(rows, forget_mask=MASK))
    expected = u.fit(rows[MASK], rows[~MASK]).certify_
    assert u.fit(da.from_array(rows[MASK], 100), rows[~MASK]).certify_ == expected


@pytest.mark.parametrize("strategy", ["random", "selective", "likelihood_ratio"])
def test_two_passes_and_a_capped_sample_on_the_client(monkeypatch, rng, strategy):
    monkeypatch.setattr(_distribution_free, "MAX_TRAINING_ROWS", 100)
    monkeypatch.setattr(_distribution_free, "MAX_MEASURED_ROWS", 200)
    rows, reads, received, compute = (
        rng.normal(size=(20_000, 100)),
        [],
        [],
        _lazy_rows.compute,
    )
    X = da.from_array(rows, (1000, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=rows[:0]
    )

    def weighing(*tasks):
        results = compute(*tasks)
        received.append(dask.sizeof.sizeof(list(results)))
        return results

    monkeypatch.setattr(_lazy_rows, "compute", weighing)
    selection = DistributionalUnlearner(strategy=strategy).select(
        X, forget_mask=rows[:, 0] > 0
    )
    assert len(reads) == 1 + 2 * 20
    assert sum(received) < rows.nbytes / 10
    kept = selection.apply(X, by="position")
    assert len(reads) == 1 + 2 * 20
    np.testing.assert_array_equal(kept.compute(), rows[selection.keep_mask])


@pytest.mark.parametrize("family", [None, Gaussian()], ids=repr)
def test_no_worker_holds_the_results_of_all_rows(monkeypatch, family):
    monkeypatch.setattr(_lazy_rows, "ROWS_PER_WAVE", 200)
    u, ids, held = DistributionalUnlearner(family=family), 7 * np.arange(900), []
    merge_on_workers = _lazy_rows._merge_on_workers

    def counting(tasks, merge):
        held.append(len(tasks))
        return merge_on_workers(tasks, merge)

    monkeypatch.setattr(_lazy_rows, "_merge_on_workers", counting)
    found = u.select(da.from_array(ROWS, 50), forget_mask=MASK, ids=da.from_array(ids, 70))
    assert_same(found, u.select(ROWS, forget_mask=MASK, ids=ids))
    assert 1 < max(held) <= 12 < len(ROWS) / 50


def test_samples_keep_their_order_when_one_skips_partitions(rng):
    rows = _lazy_rows.as_rows(da.from_array(ROWS, (20, -1)), "X")
    wanted = [np.array([850, 400]), rng.permutation(900)[:300], np.arange(900)]
    samples = _lazy_rows.gather([(rows, positions) for positions in wanted])
    for sample, positions in zip(samples, wanted, strict=True):
        np.testing.assert_array_equal(sample.load("test"), ROWS[positions])


def test_groups_with_more_partitions_than_training_rows(monkeypatch):
    monkeypatch.setattr(_distribution_free, "MAX_TRAINING_ROWS", 10)
    monkeypatch.setattr(_distribution_free, "MAX_MEASURED_ROWS", 150)
    groups = np.where(MASK, 0, np.arange(900) < 200)
    rows, u = ROWS + groups[:, None], DistributionalUnlearner()
    found = u.select(da.from_array(rows, (20, -1)), forget_mask=MASK, groups=groups)
    expected = u.select(rows, forget_mask=MASK, groups=groups)
    assert found.certificate == expected.certificate


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A frame, and the folder that holds it as Parquet files without an index."""
    frame = pd.DataFrame(ROWS, columns=list("abcde"))
    frame = frame.assign(id=np.arange(900), flag=MASK, day=np.arange(900) * 7 % 10)
    folder = tmp_path_factory.mktemp("files")
    dd.from_pandas(frame, npartitions=5).to_parquet(folder, write_index=False)
    return frame, str(folder)


def select_by_id(table):
    u = DistributionalUnlearner()
    return u.select(table[list("abc")], forget_mask=table["flag"], ids=table["id"])


def assert_right_rows(lazy, frame):
    selection = select_by_id(lazy)
    assert set(selection.removed_ids) == set(select_by_id(frame).removed_ids)
    kept = selection.apply(lazy).compute()["id"]
    assert set(frame["id"]) - set(kept) == set(selection.removed_ids)


SHUFFLES = {
    "merge": lambda lazy: lazy.drop(columns="flag").merge(lazy[["id", "flag"]], on="id"),
    "set_index": lambda lazy: lazy.set_index("day"),
    "sort_values": lambda lazy: lazy.sort_values("day"),
    "shuffle": lambda lazy: lazy.shuffle("day"),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_shuffle_is_refused_until_it_is_persisted(files, shuffle):
    lazy, u = SHUFFLES[shuffle](dd.read_parquet(files[1])), DistributionalUnlearner()
    for call in [
        lambda: select_by_id(lazy),
        lambda: u.select(lazy[["a"]], forget_mask=lazy["flag"].compute()),
        lambda: u.select(lazy[["a"]].values, forget_mask=lazy["flag"].values),
        lambda: select_by_id(files[0]).apply(lazy, by="position"),
    ]:
        with pytest.raises(ValueError, match="shuffle.*persist"):
            call()
    assert_right_rows(lazy.persist(), files[0])


@pytest.mark.usefixtures("client")
def test_a_shuffle_on_a_cluster_is_refused_too(files):
    for shuffle in SHUFFLES.values():
        with pytest.raises(ValueError, match="persist"):
            select_by_id(shuffle(dd.read_parquet(files[1])))


@pytest.mark.parametrize(
    "prepare",
    [
        lambda lazy: lazy[lazy["day"] < 5],
        lambda lazy: lazy.repartition(partition_size="5kB"),
        lambda lazy: lazy.repartition(npartitions=7),
        lambda lazy: lazy.partitions[1:4],
        lambda lazy: lazy.shuffle("day", shuffle_method="tasks"),
        lambda lazy: lazy.assign(flag=lazy["flag"].astype(int)),
    ],
)
@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_ordinary_frames_are_taken(files, prepare, filesystem):
    lazy = prepare(dd.read_parquet(files[1], filesystem=filesystem))
    assert_right_rows(lazy, lazy.compute())


@pytest.mark.parametrize("n_steady_reads", [1, 2, 3, 4])
@pytest.mark.parametrize("moved", [["a", "b", "c", "id", "flag"], ["a", "b", "c"]])
def test_every_read_of_a_partition_is_checked(files, n_steady_reads, moved):
    """One partition changes its order at some read, up to that of the lazy result."""
    frame, reads = files[0], []

    def read(part):
        if part["id"].iloc[0] == 720:
            reads.append(1)
            if len(reads) > n_steady_reads + (len(moved) == 3):
                return part.assign(**{name: part[name].to_numpy()[::-1] for name in moved})
        return part

    lazy = dd.from_pandas(frame, npartitions=5).map_partitions(read, meta=frame[:0])

    def whole_job():
        return select_by_id(lazy).apply(lazy).compute()

    if n_steady_reads + (len(moved) == 3) == 3 + 2 * (len(moved) == 3):
        # It changed for good between select and apply, where ids find their rows anyway,
        # or after the last read.
        assert set(whole_job()["id"]) == set(select_by_id(frame).apply(frame)["id"])
    else:
        with pytest.raises(ValueError, match="persist|differ for some ids"):
            whole_job()


def test_what_needs_memory_says_so_without_reading():
    def unreadable(block):
        pytest.fail("A partition was loaded.")

    X = da.from_array(ROWS, 300)
    for strategy in ["influence", LikelihoodRatio(LogisticRegression())]:
        with pytest.raises(ValueError, match="needs all rows in memory.*Dask"):
            DistributionalUnlearner(strategy=strategy).select(X, forget_mask=MASK)
    X = X.map_blocks(unreadable, meta=ROWS[:0])
    for call in [
        lambda: DistributionalUnlearner(embedder=StandardScaler()).fit(X, X),
        lambda: make_unlearning_pipeline(
            DistributionalUnlearner(), LogisticRegression()
        ).fit(X, MASK, forget_mask=MASK),
        lambda: CertifiedUnlearner(LogisticRegression()).fit(X, MASK),
    ]:
        with pytest.raises(ValueError, match="is a Dask collection.*compute"):
            call()


def test_faults_are_named(corpus):
    frame, table = corpus[0], dd.read_parquet(corpus[1])
    u, broken = DistributionalUnlearner(), ROWS.copy()
    broken[777, 3] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN \(row 777, column 3\)"):
        u.select(da.from_array(broken, 200), forget_mask=MASK)
    with pytest.raises(ValueError, match="X holds text.*'key'"):
        u.select(table[["a", "key"]], forget_mask=MASK)
    with pytest.raises(ValueError, match="forget_mask has another index"):
        u.select(table[["a"]], forget_mask=frame["toxic"].sort_index())
    selection = u.select(table[["a"]], forget_mask=MASK)
    for other in (table[table["a"] > 0], table.sort_values("a").persist()):
        with pytest.raises(ValueError, match="does not line up"):
            selection.apply(other)
    selection = u.select(table[["a"]].reset_index(drop=True), forget_mask=MASK)
    with pytest.raises(ValueError, match="the index repeats"):
        _ = selection.removed_ids


@pytest.mark.parametrize("strategy", ["selective", "likelihood_ratio", Matching(n_steps=2)])
def test_a_memory_map_is_never_loaded(tmp_path, rng, strategy):
    rows = rng.standard_normal((100_000, 160), dtype=np.float32)
    np.save(tmp_path / "rows.npy", rows)
    u, mask = DistributionalUnlearner(strategy=strategy), rows[:, 0] > 0
    tracemalloc.start()
    selection = u.select(np.load(tmp_path / "rows.npy", mmap_mode="r"), forget_mask=mask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert_same(selection, u.select(rows, forget_mask=mask))


def test_a_set_too_large_to_copy_is_refused():
    rows = np.broadcast_to(np.float32(1), (600_000, 1000))
    with pytest.raises(ValueError, match="limited to 536,870,912 values"):
        DistributionalUnlearner(strategy="influence").fit(rows, rows[:5])


@pytest.mark.parametrize(
    ("settings", "n_passes"),
    [
        ({"strategy": "matching"}, 8),
        ({"family": Gaussian()}, 4),
        ({"family": Gaussian(1)}, 4),
    ],
)
def test_passes_of_matching_and_of_a_family(monkeypatch, rng, settings, n_passes):
    monkeypatch.setattr("skunlearn.strategies._matching.MIN_HELD_ROWS", 500)
    monkeypatch.setattr("skunlearn.strategies._matching.MAX_HELD_VALUES", 0)
    flagged, reads = rng.random(20_000) < 0.3, []
    rows = rng.normal(size=(20_000, 4)) + 0.2 * flagged[:, None]
    X = da.from_array(rows, (1000, -1)).map_blocks(
        lambda block: reads.append(1) or block, meta=rows[:0]
    )
    unlearner = DistributionalUnlearner(**settings)
    with dask.config.set(scheduler="sync"):
        selection = unlearner.select(X, forget_mask=flagged)
    # Single partitions are read for the columns' types, and for a first row.
    assert len(reads) <= 20 * n_passes + 2
    expected = unlearner.select(rows, forget_mask=flagged)
    assert selection.keep_mask.tolist() == expected.keep_mask.tolist()
    assert selection.certificate.removal_tv == pytest.approx(
        expected.certificate.removal_tv
    )


def test_the_tasks_hold_less_than_a_byte_for_each_forget_row(monkeypatch):
    sizes, compute = [], dask.compute

    def measuring(*tasks):
        sizes.append(len(cloudpickle.dumps([dict(each.dask) for each in tasks])))
        return compute(*tasks)

    monkeypatch.setattr(dask, "compute", measuring)
    forget, retain = da.random.default_rng(0).random(
        (2, 1_000_000, 1), chunks=(1, 250_000, 1)
    )
    DistributionalUnlearner().fit(forget + 1, retain)
    assert 0 < max(sizes) < 600_000
