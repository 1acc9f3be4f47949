"""Deleting a selection's rows from a Dask collection, lazily."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._typing import Mask, Table
from ..leftovers import take_kept
from ..survey import Reader, Survey, add_surveys, survey_index
from ..tables import as_table, count_rows
from . import collection as lazy
from .partitions import Choice, check_unchanged


def filter_lazily(table: Table, choose: Callable[[Reader], Mask]) -> Table:
    """The rows that ``choose`` keeps, given a way to survey the collection.

    Whenever the result is computed, each partition must give the same survey again.
    """
    parts = lazy.partitions("table", table)
    readings: list[tuple[Callable, Sequence[Survey]]] = []

    def read(function: Callable[[Table], Survey]) -> Survey:
        survey, lengths = partial(_survey, function), lazy.known_lengths(table)
        # Counting the rows of a frame needs only its index, and of an array nothing.
        counts_only = function is survey_index
        narrow = [table.index] if counts_only and lazy.is_dask_frame(table) else []
        found = [*map(Survey, lengths)] if counts_only else []
        found = found or [*lazy.read_cheaply("table", parts, narrow, survey)]
        readings.append((survey, found))
        return add_surveys(found)

    keep, kept = choose(read), []
    survey, found = readings[0]
    masks = np.split(keep, np.cumsum([each.n_rows for each in found])[:-1])
    for part, seen, mask in zip(parts, found, masks, strict=True):
        expected = Survey(seen.n_rows, seen.digests)
        choice = Choice(len(mask), np.flatnonzero(mask))
        kept.append(lazy.delayed(partial(_pick, survey, expected, choice))(part))
    return lazy.assemble(kept, [int(mask.sum()) for mask in masks], table)


def _survey(function: Callable[[Table], Survey], part: Any) -> Survey:
    table = lazy.pieces(part)[0]
    return function(table) if count_rows(table) else Survey(0)


def _pick(survey: Callable, expected: Survey, choice: Choice, part: Any) -> Table:
    check_unchanged("table", survey(part), expected)
    table = as_table(lazy.pieces(part)[0], "table")
    keep = np.zeros(count_rows(table), dtype=bool)
    keep[choice.positions()] = True
    # A partition may list the categories of rows that were deleted from another.
    return take_kept(table, keep, all_unused=True)
