"""A Parquet file or folder, read and copied a few row groups at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from numpy.typing import NDArray

from .._data.dask.collection import array_from
from .._data.leftovers import take_kept
from .._data.matrices import as_matrix
from .._typing import Mask, Table

# Smaller row groups are read together until they reach this size.
PART_BYTES = 2**25
# Each thread holds a part several times over, so more would only cost memory.
N_THREADS = min(pa.cpu_count(), 4)


class Corpus:
    """Its rows are in the order of the files' names, as pyarrow reads them."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise ValueError(f"{path} does not exist.")
        self.path = path.resolve()
        self._dataset = ds.dataset(self.path, format="parquet", partitioning="hive")
        self._files = list(self._dataset.get_fragments())
        self._stamps, self._is_stopping = self._read_stamps(), False
        self._parts = [part for file in self._files for part in _parts_of(file)]
        if not self._parts:
            raise ValueError(f"{path} has no Parquet file with any rows.")

    def features(self, names: list[str]) -> Table:
        """A Dask array of these columns, side by side."""
        for name in names:
            kind = self._type_of(name)
            if not _is_number(kind.value_type if _is_vector(kind) else kind):
                raise ValueError(
                    f"The column {name!r} has the type {kind}; --features needs numbers "
                    "or lists of numbers. Embed it first."
                )
        reads: list = [partial(self._read_features, part, names) for part in self._parts]
        # A later part of a column of integers may have missing values, which are NaN.
        first = reads[0]()[:0] + np.float32(0)
        return array_from(reads, [_length(part) for part in self._parts], first)

    def flags(self, name: str) -> Mask:
        kind, values = self._type_of(name), self.column(name).to_numpy()
        if not _is_number(kind) or np.any((values != 0) & (values != 1)):
            raise ValueError(
                f"The column {name!r}, of type {kind}, must hold only true and false, or 1 "
                "and 0, to serve as --flag."
            )
        return values.astype(bool)

    def column(self, name: str) -> pa.ChunkedArray:
        """A small column in memory, of which no value is missing."""
        if pa.types.is_nested(kind := self._type_of(name)):
            raise ValueError(f"The column {name!r} has the type {kind}, not single values.")
        values = pa.concat_tables(self._read(part, [name]) for part in self._parts)[name]
        if values.null_count:
            raise ValueError(
                f"The column {name!r} has {values.null_count:,} missing values."
            )
        # A dictionary would carry the values of all rows into any part of the column.
        return values.cast(kind.value_type) if pa.types.is_dictionary(kind) else values

    def copy(self, keep: Mask, folder: Path, advance: Callable[[int], Any]) -> None:
        """Write the rows ``keep`` to files of the same names, schemas and compression."""
        ends = np.cumsum([file.metadata.num_rows for file in self._files])
        executor = ThreadPoolExecutor(N_THREADS)
        try:
            copy = partial(self._copy_file, folder, advance)
            list(executor.map(copy, self._files, np.split(keep, ends[:-1])))
        finally:
            self._is_stopping = True
            executor.shutdown(cancel_futures=True)
        if self._read_stamps() != self._stamps:
            raise ValueError(f"{self.path} changed while it was being read.")

    def _copy_file(self, folder: Path, advance: Callable, file: Any, keep: Mask) -> None:
        # A file without rows could still name a deleted value in its path.
        if not keep.any():
            return advance(len(keep))
        source = Path(file.path)
        target = folder / source.relative_to(
            self.path if self.path.is_dir() else source.parent
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        first, start = file.metadata.row_group(0), 0
        columns = [first.column(at) for at in range(first.num_columns)]
        codec = columns[0].compression.replace("UNCOMPRESSED", "none").removesuffix("_RAW")
        # The dictionary of a nested column would be written whole, with the deleted values.
        encoded = [
            each.path_in_schema
            for each in columns
            if each.has_dictionary_page
            and each.path_in_schema in file.physical_schema.names
        ]
        settings = {"compression": codec, "use_dictionary": encoded}
        with pq.ParquetWriter(target, file.physical_schema, **settings) as writer:
            for part in _parts_of(file):
                if self._is_stopping:
                    break
                own, start = keep[start : start + _length(part)], start + _length(part)
                if own.any():
                    writer.write_table(take_kept(part.to_table(use_threads=False), own))
                advance(len(own))
        return None

    def _type_of(self, name: str) -> pa.DataType:
        names = self._dataset.schema.names
        if name not in names:
            raise ValueError(f"{self.path} has no column {name!r}; it has {names!s:.200}.")
        kind = self._dataset.schema.field(name).type
        # pyarrow would fill a column that some later file lacks with missing values.
        for file in self._files:
            keys = ds.get_partition_keys(file.partition_expression)
            if name not in file.physical_schema.names and name not in keys:
                raise ValueError(f"{file.path} has no column {name!r}.")
        return kind

    def _read(self, part: Any, names: list[str]) -> pa.Table:
        return part.to_table(self._dataset.schema, columns=names, use_threads=False)

    def _read_features(self, part: Any, names: list[str]) -> NDArray:
        name = f"the column {names[0]!r}" if len(names) == 1 else "--features"
        return as_matrix(self._read(part, names), name)

    def _read_stamps(self) -> list[tuple[int, int]]:
        found = (Path(file.path).stat() for file in self._files)
        return [(each.st_size, each.st_mtime_ns) for each in found]


def _parts_of(file: Any) -> Iterator[Any]:
    numbers: list[int] = []
    size = 0
    groups = [group for group in file.row_groups if group.num_rows]
    for group in groups:
        numbers, size = [*numbers, group.id], size + group.total_byte_size
        if size >= PART_BYTES or group is groups[-1]:
            yield file.subset(row_group_ids=numbers)
            numbers, size = [], 0


def _length(part: Any) -> int:
    return sum(group.num_rows for group in part.row_groups)


def _is_vector(kind: pa.DataType) -> bool:
    kinds = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    return isinstance(kind, kinds)


def _is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return any(test(kind) for test in tests)
