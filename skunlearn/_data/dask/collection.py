"""The partitions of a Dask array or frame, as delayed values."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..._extras import require
from ..._typing import Table

PERSIST = "Call .persist() on the frame or array first, or write it out and read it back."
# Tuning merges more files into a partition the fewer columns are read.
_TUNING = "optimization.tune.active"
_AS_THEY_ARE = dict.fromkeys(
    ["align_dataframes", "enforce_metadata", "transform_divisions"], False
)


def is_dask(table: Table) -> bool:
    return hasattr(type(table), "__dask_graph__") and hasattr(table, "to_delayed")


def is_dask_frame(table: Table) -> bool:
    return is_dask(table) and not hasattr(table, "chunks")


def can_join(frame: Table, column: Table) -> bool:
    """Whether the two can be read together, partition by partition."""
    are_frames = is_dask_frame(frame) and is_dask_frame(column)
    return are_frames and column.ndim == 1 and column.npartitions == frame.npartitions


def delayed(function: Callable) -> Any:
    # A pure task would be named by hashing all its arguments.
    return require("dask", "dask").delayed(function, pure=False)


def compute(*tasks: Any) -> tuple:
    """Run the tasks on whichever scheduler is active."""
    dask = require("dask", "dask")
    # Then one task loads a partition and uses it, without waiting for the scheduler in
    # between. Dask can do that only for one result, and not with persisted data.
    spec = require("dask.task_spec", "dask")
    can_fuse = len(tasks) == 1 and all(
        isinstance(each, spec.Task | spec.Alias)
        for each in tasks[0].__dask_graph__().values()
    )
    with dask.config.set({"optimization.fuse.delayed": can_fuse}):
        return dask.compute(*tasks)


def partitions(name: str, first: Table, *beside: Table) -> list:
    """A delayed value for each partition, which ``pieces`` turns into a tuple of tables.

    The frames ``beside`` the first are read in the same task. Read apart, two columns
    of one frame may come in different orders.
    """
    dask = require("dask", "dask")
    if is_dask_frame(first):
        frames, meta = require("dask.dataframe", "dask"), (None, object)
        joined = frames.map_partitions(
            lambda *t: t, first, *beside, meta=meta, **_AS_THEY_ARE
        )
        with dask.config.set({_TUNING: False}):
            parts = joined.to_delayed()
        graph = parts[0].__dask_graph__()
    else:
        is_split = any(len(chunks) > 1 for chunks in first.chunks[1:])
        whole = (
            first.rechunk(dict.fromkeys(range(1, first.ndim), -1)) if is_split else first
        )
        parts, graph = list(whole.to_delayed().ravel()), first.__dask_graph__()
    # A shuffle that waits at a barrier takes its rows as they come. Every read is
    # checked as well, but two reads of such a shuffle can agree by chance.
    if any(dask.utils.key_split(key).endswith("barrier") for key in graph):
        raise ValueError(
            f"{name} comes from a shuffle, a merge or a sort, after which Dask may give "
            f"its rows in another order each time. {PERSIST}"
        )
    return parts


def known_lengths(collection: Table) -> tuple[int, ...]:
    """The number of rows in each partition, or nothing if they must be counted."""
    lengths = () if is_dask_frame(collection) else collection.chunks[0]
    return () if np.isnan(lengths).any() else lengths


def pieces(part: Any) -> tuple:
    return part if isinstance(part, tuple) else (part,)


def read_cheaply(name: str, parts: list, narrow: list[Table], function: Callable) -> tuple:
    """Apply ``function`` to each of ``parts``, reading only ``narrow`` if that will do.

    It will not if Dask may divide those few columns in another way: by size, or because
    it is too old to turn tuning off.
    """
    if narrow and require("dask", "dask").config.get(_TUNING, None) is not None:
        few = partitions(name, *narrow)
        parts = few if len(few) == len(parts) == narrow[0].npartitions else parts
    return compute(*map(delayed(function), parts))


def array_from(reads: list[Callable], lengths: list[int], like: np.ndarray) -> Table:
    """A lazy array whose partitions are what ``reads`` return, in the type of ``like``."""
    parts = [delayed(np.asarray)(delayed(read)(), like.dtype) for read in reads]
    return assemble(parts, lengths, like)


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    """Compute on so many threads, with a progress bar for each pass on a terminal."""
    bar = require("tqdm.dask", "cli").TqdmCallback(
        desc="Reading", disable=None, leave=False
    )
    with require("dask", "dask").config.set(scheduler="threads", num_workers=count), bar:
        yield


def assemble(parts: list, lengths: list[int], like: Table) -> Table:
    """A lazy collection of the same kind as ``like``, from its delayed partitions."""
    if not is_dask_frame(like):
        arrays = require("dask.array", "dask")
        meta = arrays.utils.meta_from_array(like)
        shapes = [(length, *like.shape[1:]) for length in lengths]
        return arrays.concatenate(
            [*map(partial(arrays.from_delayed, meta=meta), parts, shapes)]
        )
    frames = require("dask.dataframe", "dask")
    known = like.known_divisions and like.npartitions == len(parts)
    # The conversion would turn a column of lists into one of strings.
    with require("dask", "dask").config.set({"dataframe.convert-string": False}):
        meta, divisions = frames.utils.make_meta(like), like.divisions if known else None
        meta = frames.utils.clear_known_categories(meta)
        return frames.from_delayed(parts, meta, divisions, verify_meta=False)
