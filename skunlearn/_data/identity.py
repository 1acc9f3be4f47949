"""Deciding whether a table holds the rows that a result is about, and where.

A check that has nothing to compare does not pass. Only ids, a unique index and features
that tell most rows apart can admit a table. Labels, flags and an index that repeats can
only refuse one, because sorting within each class leaves them as they were.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._typing import Table
from .hashing import Digest, Keys, digest_rows, row_keys
from .matrices import as_array, as_grid
from .probes import ALL_COLUMNS, Probes, join_keys
from .tables import column_names, count_rows, index_of, series_name

# The number of distinct rows is estimated from about this many, picked by their keys.
_N_COUNTED = 4096


@dataclass(frozen=True)
class Survey:
    """What a table, or a partition of one, shows of its rows. Two add up in turn."""

    n_rows: int
    #: By the position of a probe, or else "index", "ids", "labels" or "flags".
    digests: dict[int | str, Digest] = field(default_factory=dict)
    #: The number of columns, or the length of the vectors in the only one.
    n_columns: int = field(default=0, compare=False)
    ids: tuple[NDArray, ...] = field(default=(), compare=False)
    #: The lowest keys of the probes taken together.
    low_keys: frozenset[int] = field(default=frozenset(), compare=False)

    def __add__(self, later: Survey) -> Survey:
        digests = {
            key: digest + later.digests[key]
            for key, digest in self.digests.items()
            if key in later.digests
        }
        ids, low_keys = self.ids + later.ids, self.low_keys | later.low_keys
        return Survey(self.n_rows + later.n_rows, digests, self.n_columns, ids, low_keys)


def survey_index(table: Table) -> Survey:
    """The least survey: the length, and the index if there is one."""
    index = index_of(table)
    return Survey(count_rows(table), {} if index is None else {"index": digest_rows(index)})


#: Applies a function to a table, or to each of its partitions, and adds up the surveys.
Reader: TypeAlias = Callable[[Callable[[Table], Survey]], Survey]


@dataclass(frozen=True)
class RowIdentity:
    """Sealed digests of the table that a selection was made on. It holds no row."""

    n_rows: int
    probes: Probes
    digests: Mapping[int | str, Digest]
    #: The names of the columns that hold the "ids", "labels" and "flags", where known.
    names: Mapping[str, Hashable]
    #: Whether the index is unique, and not the one that every new frame has.
    index_names_rows: bool
    #: Whether deleting the removed ids deletes the removed rows and no others.
    ids_find_rows: bool

    def columns_to_read(self, names: list[Hashable] | None) -> list[Hashable] | None:
        """Which of a frame's columns a survey needs, or None if it needs them all."""
        if names is None or len(names) in (1, self.probes.width):
            return None
        needed = {*self.probes.columns(), *self.names.values()}
        return [name for name in names if name in needed]

    def survey(self, names: list[Hashable] | None, table: Table) -> Survey:
        """Hash what a table has in common with the one that was selected from.

        ``names`` are all its columns, of which ``table`` may hold only those to read.
        """
        n_columns = len(names) if names and len(names) > 1 else as_grid(table).shape[1]
        columns = {
            role: column
            for role in ("ids", "labels", "flags")
            if role in self.digests
            and (column := self._column(table, role, n_columns)) is not None
        }
        keys: dict[int | str, Keys] = {role: row_keys(c) for role, c in columns.items()}
        if (index := index_of(table)) is not None:
            keys["index"] = row_keys(index)
        comparable = names == column_names(table) or self.probes.are_named_in(table)
        found = self.probes.find(table) if comparable else {}
        low_keys: frozenset[int] = frozenset()
        if found:
            joined = join_keys(found.values())
            low_keys = frozenset(joined[joined <= self._low_key_limit()].tolist())
        digests = {
            key: Digest.of(own, keys.get("ids") if key in found else None)
            for key, own in (keys | found).items()
        }
        ids = (as_array(columns["ids"]),) if self._has_id_column(table) else ()
        return Survey(count_rows(table), digests, n_columns, ids, low_keys)

    def locate(
        self, table: Table, name: str, read: Reader, labels: Table = None
    ) -> pd.Index | None:
        """The table's ids if its rows are to be found by them, or None if it is in order.

        Any other table is refused. ``labels`` are those that a caller will use with it.
        """
        names = column_names(table)
        survey = read(partial(self.survey, names))
        self.check_length(survey.n_rows, name)
        seen = {key: digest.sealed() for key, digest in survey.digests.items()}
        if survey.ids:
            self._check_ids(seen, name, self.probes.are_named_in(table))
            if self.ids_find_rows:
                return pd.Index(np.concatenate(survey.ids), tupleize_cols=False)
        agreeing = {
            key for key in seen if seen[key].agrees(self.digests.get(key, Digest()))
        }
        doubt = self._check_order(seen, agreeing, name, survey.n_columns)
        labels_agree = labels is None or self._check_labels(labels, name)
        if ("index" in agreeing and self.index_names_rows) or (
            "ids" in agreeing and self.ids_find_rows
        ):
            return None
        probes = tuple(at for at in self.probes.positions if at in agreeing)
        if probes and len(probes) < len(seen.keys() & set(self.probes.positions)):
            # Columns that were changed must not count towards telling the rows apart.
            unchanged = replace(self, probes=replace(self.probes, positions=probes))
            survey = read(partial(unchanged.survey, names))
        share_counted = (self._low_key_limit() + 1) / 2**64
        if probes and 2 * len(survey.low_keys) > share_counted * self.n_rows:
            return None
        # Rows that are equal in all that the table holds may as well change places.
        if labels_agree and self._covers(table, probes, survey.n_columns):
            return None
        if (
            survey.n_columns == 1
            and not doubt
            and labels is None
            and not _has_records(table)
        ):
            if "ids" not in self.digests:
                return None
            doubt = "the selection has ids, so the table may have been reordered since"
        cause = "it has no ids, unique index or equal features that show its order"
        if probes:
            cause = "its features leave too many rows alike to show their order"
        raise _refusal(name, doubt or cause, vouch=True)

    def check_length(self, n_rows: int, name: str) -> None:
        if n_rows != self.n_rows:
            raise _refusal(name, f"it has {n_rows} rows, not {self.n_rows}")

    def _column(self, table: Table, role: str, n_columns: int) -> Table:
        """The column of ``table`` that may hold the ids, labels or flags, or None."""
        name, index = self.names.get(role), index_of(table)
        if name is not None and name in (column_names(table) or ()):
            return table[name]
        if name is not None and index is not None and name in index.names:
            return index.get_level_values(name)
        own_name = series_name(table)
        unknown = name is None or own_name is None or own_name == name
        return table if n_columns == 1 and unknown else None

    def _has_id_column(self, table: Table) -> bool:
        index, name = index_of(table), self.names.get("ids")
        names = [series_name(table), *(column_names(table) or ())]
        names += [] if index is None else index.names
        return name is not None and name in names

    def _check_ids(self, seen: dict[int | str, Digest], name: str, by_name: bool) -> None:
        if seen["ids"].content != self.digests["ids"].content:
            raise _refusal(
                name, f"its column {self.names['ids']!r} holds another set of ids"
            )
        for at in (at for at in self.probes.positions if at in seen):
            own, found = self.digests[at], seen[at]
            # A column that was only matched by its position may be another one altogether.
            comparable = by_name and (at != ALL_COLUMNS or self.probes.rounds_rows)
            if own.by_id not in (0, found.by_id) and (
                comparable or own.content == found.content
            ):
                raise _refusal(
                    name, f"{self.probes.describe(at)} differ for some ids", vouch=True
                )

    def _check_order(
        self, seen: dict[int | str, Digest], agreeing: set, name: str, n_columns: int
    ) -> str | None:
        """Refuse any evidence of another order. Return a weaker doubt, if there is one."""
        doubt = None
        if "index" in seen and "index" in self.digests and "index" not in agreeing:
            reordered = seen["index"].is_reordering(self.digests["index"])
            # The default index comes of reset_index as well as of sort_index.
            is_default = seen["index"].agrees(digest_rows(np.arange(self.n_rows)).sealed())
            if reordered and not is_default:
                raise _refusal(name, "its index is in another order", vouch=True)
            if reordered or not is_default:
                doubt = "its index has other labels or another order"
        # One column is compared with all that it might be, and can be only one of them.
        if n_columns > 1 or not agreeing - {"index"}:
            for key in (key for key in seen if key != "index"):
                if seen[key].is_reordering(self.digests[key]):
                    what = (
                        self.probes.describe(key) if isinstance(key, int) else f"the {key}"
                    )
                    cause = f"{what} are in another order" + f", and {doubt}" * bool(doubt)
                    raise _refusal(name, cause, vouch=True)
        return doubt

    def _check_labels(self, labels: Table, name: str) -> bool:
        """Refuse labels in another order, and say whether they are known to be the same."""
        own = digest_rows(labels).sealed()
        if own.is_reordering(self.digests.get("labels", Digest())):
            raise _refusal(name, "the labels are in another order", vouch=True)
        return any(
            own.agrees(self.digests.get(key, Digest())) for key in ("labels", "flags")
        )

    def _covers(self, table: Table, probes: tuple[int, ...], n_columns: int) -> bool:
        """Whether these probes take in every column of the table."""
        width, own = self.probes.width, self.probes.names
        extra = self.probes.are_named_in(table) and set(column_names(table) or ()) - set(
            own
        )
        return (
            n_columns == width
            and not extra
            and (ALL_COLUMNS in probes or len(probes) == width)
        )

    def _low_key_limit(self) -> int:
        return min(2**64 * _N_COUNTED // self.n_rows, 2**64) - 1


def _has_records(table: Table) -> bool:
    """Whether its one column has whole rows as its cells."""
    if isinstance(table, list):
        return isinstance(table[0], Mapping)
    return bool(getattr(getattr(table, "dtype", None), "names", None))


def _refusal(name: str, cause: str, vouch: bool = False) -> ValueError:
    way = "remove=~selection.keep_mask" if name == "X" else 'apply(table, by="position")'
    advice = f" If you know that it is in the same order, use {way}." if vouch else ""
    return ValueError(
        f"{name} does not line up with the table that was selected from: {cause}.{advice}"
    )
