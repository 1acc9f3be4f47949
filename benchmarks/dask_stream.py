"""Select from 8 GB of embeddings on disk, with two workers of 1.5 GB each.

python benchmarks/dask_stream.py SCRATCH_FOLDER

It writes the embeddings twice, as Parquet and as .npy files, unless they are there.
The yardstick is one pass that reads every partition and does nothing with it. "From
disk" evicts the files from the page cache before each call (on Linux); a second pass may
then find them there. On a virtual machine the time of such a read depends on how long
ago the memory was freed, so it is also taken after a rest. "Cached" makes reading as
cheap as it gets, and the ratio as hard.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from _measure import peak_bytes, print_header, print_row, side_by_side
from dask.distributed import Client, LocalCluster

from skunlearn import DistributionalUnlearner

N_FILES, N_ROWS, N_FEATURES = 128, 40_700, 384


def write(folder):
    """To be forgotten: half the rows of each Parquet file, and half the .npy files."""
    (folder / "parquet").mkdir(parents=True, exist_ok=True)
    for number in range(N_FILES):
        if (folder / f"{number}.npy").exists():
            continue
        rng = np.random.default_rng(number)
        toxic = rng.random(N_ROWS) < 0.5
        rows = rng.standard_normal((N_ROWS, N_FEATURES), dtype=np.float32)
        offsets = np.arange(0, rows.size + 1, N_FEATURES, dtype=np.int32)
        table = {
            "id": number * N_ROWS + np.arange(N_ROWS),
            "toxic": toxic,
            "embedding": pa.ListArray.from_arrays(
                offsets, (rows + np.float32(0.1) * toxic[:, None]).ravel()
            ),
        }
        file = folder / "parquet" / f"{number}.parquet"
        pq.write_table(pa.table(table), file, use_dictionary=False)
        np.save(folder / f"{number}.npy", rows + np.float32(0.1) * (number < N_FILES // 2))


def evict(folder, rest=0):
    for path in folder.rglob("*.*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    time.sleep(rest)


def compare(folder, name, collection, call):
    def read_once():
        parts = (
            np.ravel(collection.to_delayed())
            if isinstance(collection, da.Array)
            else collection.to_delayed()
        )
        dask.compute(*(dask.delayed(len)(part) for part in parts))

    peak = peak_bytes(call)
    for source, before in [
        ("cached", lambda: None),
        ("from disk", partial(evict, folder)),
        ("from disk, after 8 s of rest", partial(evict, folder, 8)),
    ]:
        seconds = side_by_side({"read": read_once, "ours": call}, 3, before)
        print_row(
            f"{name}, {source}",
            *(f"{each:.1f} s" for each in seconds.values()),
            f"{seconds['ours'] / seconds['read']:.2f}",
            f"{peak / 1e6:.0f} MB",
        )


def client_bytes_per_row(n_rows):
    """Of a narrow table, where the witness's sample weighs nothing."""
    rng, length = da.random.default_rng(0), 1_000_000
    X = rng.standard_normal((n_rows, 4), chunks=(length, -1), dtype=np.float32)
    mask = rng.random(n_rows, chunks=length) < 0.5
    select = partial(DistributionalUnlearner().select, X, forget_mask=mask)
    return peak_bytes(select) / n_rows


def main(folder):
    write(folder)
    table = dd.read_parquet(str(folder / "parquet"), dtype_backend="pyarrow")
    files = (dask.delayed(np.load)(folder / f"{number}.npy") for number in range(N_FILES))
    array = da.concatenate(
        [da.from_delayed(each, (N_ROWS, N_FEATURES), np.float32) for each in files]
    )
    forget, retain = array[: len(array) // 2], array[len(array) // 2 :]
    u = DistributionalUnlearner()
    print(f"{len(array):,} x {N_FEATURES} float32, {array.nbytes / 1e9:.1f} GB")
    print_header("Call", "One read", "skunlearn", "Time ratio", "Client's peak memory")
    settings = {"threads_per_worker": 1, "memory_limit": "1.5GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **settings) as cluster,
        Client(cluster),
    ):
        embedding, ids, toxic = table["embedding"], table["id"], table["toxic"]
        compare(
            folder,
            "select, Parquet",
            embedding,
            lambda: u.select(embedding, forget_mask=toxic, ids=ids),
        )
        compare(folder, "fit, .npy files", array, lambda: u.fit(forget, retain))
        print_header("Rows, half of them flagged", "Client's peak bytes a row")
        for n_rows in (10**7, 10**8):
            print_row(f"{n_rows:,}", f"{client_bytes_per_row(n_rows):.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
