"""What ``skunlearn select`` and ``skunlearn verify`` do."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm import tqdm

from .. import Certificate, DistributionalUnlearner, DomainFinder
from .._data.dask.collection import on_threads
from .corpus import N_THREADS, Corpus

# The key, in the metadata of removed.parquet, of the columns that verify must read.
_COLUMNS = b"skunlearn"
_POSITION = "row_in_corpus"


def select(
    corpus: Path,
    features: list[str],
    flag: str,
    id_column: str | None,
    budget: float | None,
    find: float | None,
    strategy: str,
    delta: float,
    seed: int,
    out: Path,
) -> int:
    if out.exists() or out.is_symlink():
        raise ValueError(f"The output folder {out} exists already.")
    source = Corpus(corpus)
    if out.resolve().is_relative_to(source.path):
        raise ValueError(f"The output folder {out} must not lie inside the corpus.")
    if flag in features:
        raise ValueError(f"The column {flag!r} is the flag, and cannot be a feature too.")
    X, flagged = source.features(features), source.flags(flag)
    ids = source.column(id_column) if id_column else None
    records: dict[str, Any] = {}
    with _all_or_nothing(out) as folder:
        with on_threads(N_THREADS):
            if find is not None:
                finder = DomainFinder(recall=find, delta=delta, random_state=seed)
                flagged = finder.fit_predict(X, flagged, ids=ids)
                keep, records["certificate"] = ~flagged, finder.certify_
            if find is None or budget is not None:
                n_r = 0.5 if budget is None else budget
                unlearner = DistributionalUnlearner(
                    n_r, strategy=strategy, delta=delta, random_state=seed
                )
                selection = unlearner.select(X, forget_mask=flagged, ids=ids)
                records = {"domain": records["certificate"]} if records else {}
                keep, records["certificate"] = selection.keep_mask, selection.certificate
        if not keep.any():
            raise ValueError("Every row would go: these features do not show the domain.")
        with tqdm(total=len(keep), desc="Writing", unit=" rows", disable=None) as bar:
            source.copy(np.asarray(keep), folder / "kept", bar.update)
        _write_removed(folder, np.flatnonzero(~keep), ids, id_column, features, records)
        for name, record in records.items():
            (folder / f"{name}.json").write_text(record.to_json() + "\n", encoding="utf-8")
    print(*records.values(), f"Wrote {out}.", sep="\n\n")
    return 0


def verify(folder: Path) -> int:
    for name in ("certificate.json", "removed.parquet", "kept"):
        if not (folder / name).exists():
            raise ValueError(f"{folder / name} does not exist, so this is no whole result.")
    certificate: Any = Certificate.from_json((folder / "certificate.json").read_bytes())
    removed = pq.read_table(folder / "removed.parquet")
    if _COLUMNS not in (removed.schema.metadata or {}) or not hasattr(
        certificate, "verify"
    ):
        raise ValueError(f"{folder} was not written by skunlearn select.")
    columns, kept = json.loads(removed.schema.metadata[_COLUMNS]), Corpus(folder / "kept")
    ids = kept.column(columns["id"]) if columns["id"] else None
    with on_threads(N_THREADS):
        result = certificate.verify(kept.features(columns["features"]), ids=ids)
    if certificate.matches(removed.column(0).to_numpy()):
        result.passed.append("removed.parquet has the certified ids.")
    else:
        result.failed.append("removed.parquet does not have the certified ids.")
    print(result)
    return 0 if result else 1


def _write_removed(
    folder: Path, positions: Any, ids: Any, id_column: Any, features: list, records: dict
) -> None:
    """It has the ids, unless deleting by them would delete other rows too."""
    named = None if ids is None else ids.take(positions).unique()
    if named is not None and records["certificate"].matches(named.to_numpy(False)):
        table = pa.table({id_column: named})
    else:
        table = pa.table({_POSITION: positions})
    columns = json.dumps({"features": features, "id": id_column})
    pq.write_table(
        table.replace_schema_metadata({_COLUMNS: columns}), folder / "removed.parquet"
    )


@contextmanager
def _all_or_nothing(out: Path) -> Iterator[Path]:
    """Yield a hidden folder, which takes the name ``out`` only if all goes well."""
    folder = out.with_name(f".{out.name}.unfinished-{secrets.token_hex(4)}")
    folder.mkdir(parents=True)
    try:
        yield folder
        folder.rename(out)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
