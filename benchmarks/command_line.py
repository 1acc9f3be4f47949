"""Clean the 8 GB corpus of dask_stream.py with the command, beside a plain copy of it.

python benchmarks/command_line.py SCRATCH_FOLDER

Each is a process of its own, so the times include starting Python. The copy goes through
the command's own reader and writer. The last step needs 9 GB of memory.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from _measure import print_header, print_row
from dask_stream import N_FEATURES, N_FILES, N_ROWS, write

from skunlearn import DistributionalUnlearner

COPY = """
import sys, numpy
from pathlib import Path
from skunlearn._cli.corpus import Corpus
corpus, n_rows, out = sys.argv[1:]
Corpus(Path(corpus)).copy(numpy.ones(int(n_rows), bool), Path(out), int)
"""


def run(*arguments):
    """The seconds that a Python process takes, and the most bytes that it holds."""
    os.sync()
    start, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def ids_in_memory(corpus):
    X, flags, ids = np.empty((N_FILES, N_ROWS * N_FEATURES), np.float32), [], []
    for part, file in zip(X, sorted(corpus.iterdir()), strict=True):
        table = pq.read_table(file)
        part[:] = table["embedding"].combine_chunks().flatten()
        flags.append(table["toxic"].to_numpy())
        ids.append(table["id"].to_numpy())
    rows, columns = (
        X.reshape(-1, N_FEATURES),
        {"forget_mask": np.hstack(flags), "ids": np.hstack(ids)},
    )
    return DistributionalUnlearner().select(rows, **columns).removed_ids


def main(folder):
    write(folder)
    corpus, out = folder / "parquet", folder / "out"
    select = ["-m", "skunlearn", "select", corpus, "--features", "embedding"]
    select += ["--flag", "toxic", "--id", "id", "--budget", "0.5", "--out", out]
    print_header("Command", "Time", "Over the copy", "Peak memory")
    copy_seconds = None
    for name, arguments in [
        ("A copy", ["-c", COPY, corpus, N_FILES * N_ROWS, out]),
        ("select", select),
        ("verify", ["-m", "skunlearn", "verify", out]),
    ]:
        if name != "verify":
            shutil.rmtree(out, ignore_errors=True)
        seconds, peak = run(*arguments)
        copy_seconds = copy_seconds or seconds
        print_row(
            name,
            f"{seconds:.1f} s",
            f"{seconds / copy_seconds:.2f}",
            f"{peak / 1e9:.2f} GB",
        )
    ours = pq.read_table(out / "removed.parquet")["id"].to_numpy()
    shutil.rmtree(out)
    n_other = len(np.setdiff1d(ours, ids_in_memory(corpus)))
    print(
        f"\n{n_other} of the {len(ours):,} removed ids differ from the library's in memory."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
