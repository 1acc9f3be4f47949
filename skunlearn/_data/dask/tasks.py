"""Dask tasks on the partitions of a collection."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ..._extras import require
from ..._typing import Table

# Results wait on the workers until the client fetches them, so it does that this often.
ROWS_PER_WAVE = 2**24


def delayed(function: Callable) -> Any:
    # Not pure, or Dask would hash every argument to name the task.
    return require("dask", "dask").delayed(function, pure=False)


def compute(*tasks: Any) -> tuple:
    """On whichever scheduler is active."""
    return require("dask", "dask").compute(*tasks)


def in_waves(tasks: list, n_rows: list[int]) -> Iterator[list]:
    """Consecutive groups of tasks, which each have a result for so many rows."""
    waves = (np.cumsum(n_rows) - 1) // ROWS_PER_WAVE
    for _, wave in groupby(zip(waves, tasks, strict=True), itemgetter(0)):
        yield [task for _, task in wave]


class Parts:
    """The partitions of an array or a frame, each with whole rows."""

    def __init__(self, collection: Table) -> None:
        self.delayed: list = _to_delayed(collection)
        self._graph = dict(self.delayed[0].dask)

    def task(self, number: int, function: Callable, *arguments: Any) -> Any:
        """``function(partition, *arguments)``, as a delayed value.

        If reading the partition is a task by itself, the two become one: scheduling a
        task costs about as much as scoring 10 MB.
        """
        spec, part = require("dask.task_spec", "dask"), self.delayed[number]
        source = self._graph.get(part.key)
        while isinstance(source, spec.Alias) and source.target in self._graph:
            source = self._graph[source.target]
        key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        if isinstance(source, spec.Task) and not source.dependencies:
            graph = {key: spec.Task(key, function, source, *arguments)}
            return require("dask.delayed", "dask").Delayed(key, graph)
        return delayed(function)(part, *arguments, dask_key_name=key)

    def map(self, function: Callable) -> tuple:
        return compute(*(self.task(at, function) for at in range(len(self.delayed))))


def index_collection(collection: Table) -> Table:
    # Asked for the index of a column, Dask reads the column. Its frame need read nothing.
    if type(collection.expr).__name__ == "Projection":
        return _as_collection(collection.expr.frame).index
    return collection.index


def _to_delayed(collection: Table) -> list:
    if hasattr(collection, "chunks"):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        split = any(len(chunks) > 1 for chunks in collection.chunks[1:])
        return list(
            (collection.rechunk(whole_rows) if split else collection).to_delayed().ravel()
        )
    # Dask's usual optimisation, less the step that merges partitions: it would merge
    # them differently for the index than for the features.
    fused = collection.expr.simplify().lower_completely().fuse()
    return _as_collection(fused).to_delayed(optimize_graph=False)


def _as_collection(expression: Any) -> Table:
    return require("dask.dataframe.dask_expr", "dask").new_collection(expression)
