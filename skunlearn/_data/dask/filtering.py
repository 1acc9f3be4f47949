"""Deleting a selection's rows from a Dask collection, lazily."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from functools import partial, reduce
from typing import Any

import numpy as np

from ..._typing import Mask, Table
from ..identity import Reader, Survey
from ..tables import as_table, count_rows, take_rows
from .collection import (
    assemble,
    delayed,
    is_dask_frame,
    known_lengths,
    partitions,
    pieces,
    read_cheaply,
)
from .partitions import Choice, check_unchanged


def filter_lazily(
    collection: Table, columns: list[Hashable] | None, choose: Callable[[Reader], Mask]
) -> Table:
    """The rows that ``choose`` keeps, given a way to survey the collection.

    The survey reads only ``columns``, or all for None. Whenever the result is computed,
    each partition must give the same survey again.
    """
    parts, narrow = partitions("table", collection), []
    if is_dask_frame(collection) and columns is not None:
        narrow = [collection[columns] if columns else collection.index]
    readings: list[tuple[Callable, tuple[Survey, ...]]] = []

    def read(function: Callable[[Table], Survey]) -> Survey:
        survey = partial(_survey, function)
        if columns == [] and (lengths := known_lengths(collection)):
            found = tuple(map(Survey, lengths))
        else:
            found = read_cheaply("table", parts, narrow, survey)
        readings.append((survey, found))
        return reduce(operator.add, [each for each in found if each.n_rows] or found)

    keep = choose(read)
    survey, found = readings[0]
    masks = np.split(keep, np.cumsum([each.n_rows for each in found])[:-1])
    kept = []
    for part, seen, mask in zip(parts, found, masks, strict=True):
        expected = Survey(seen.n_rows, seen.digests)
        choice = Choice(len(mask), np.flatnonzero(mask))
        kept.append(delayed(partial(_pick, survey, expected, choice))(part))
    return assemble(kept, [int(mask.sum()) for mask in masks], collection)


def _survey(function: Callable[[Table], Survey], part: Any) -> Survey:
    table = pieces(part)[0]
    return function(table) if count_rows(table) else Survey(0)


def _pick(survey: Callable, expected: Survey, choice: Choice, part: Any) -> Table:
    check_unchanged("table", survey(part), expected)
    return take_rows(as_table(pieces(part)[0], "table"), choice.positions())
