"""Deciding whether a table holds the rows that a selection is about, and where.

A check that has nothing to compare does not pass. Only ids, a unique index and features
that tell most rows apart can admit a table. Labels, flags and an index that repeats can
only refuse one, because sorting within each class leaves them as they were.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._typing import Table
from .hashing import Digest, digest_rows
from .matrices import as_array, as_grid
from .probes import ALL_COLUMNS, Probes
from .survey import DEFAULT_INDEX, Reader, Survey, take_survey
from .tables import column_names, count_rows, index_of, series_name

# The number of distinct rows is estimated from about this many, picked by their keys.
_N_COUNTED = 1024


@dataclass(frozen=True)
class RowIdentity:
    """Sealed digests of the table that a selection was made on. It holds no row."""

    n_rows: int
    probes: Probes
    digests: Mapping[Any, Digest]
    #: The names of the columns that hold the "ids", "labels" and "flags", or None.
    names: Mapping[str, Hashable]
    #: Whether the index is unique, and not the one that every new frame has.
    index_names_rows: bool
    #: Whether deleting the removed ids deletes the removed rows and no others.
    ids_find_rows: bool

    def survey(self, table: Table) -> Survey:
        """Hash what a table, or a partition, has in common with the selection's."""
        grid, names = as_grid(table), column_names(table) or []
        own_name, columns, ids = series_name(table), {"index": index_of(table)}, []
        for role in self.names.keys() & self.digests.keys():
            name = self.names[role]
            if name is not None and name in (*names, own_name):
                columns[role] = table[name] if names else table
                ids += [as_array(columns[role])] if role == "ids" else []
            elif grid.shape[1] == 1 and None in (name, own_name):
                columns[role] = table  # Without a name it may be any of them.
        probes = self.probes.find(table, grid)
        n_rows, limit = count_rows(table), self._low_key_limit
        survey = take_survey(n_rows, columns, probes, limit, is_whole=n_rows == self.n_rows)
        return replace(survey, width=grid.shape[1], ids=tuple(ids))

    def locate(self, table: Table, read: Reader, labels: Table = None) -> pd.Index | None:
        """The table's ids if its rows are to be found by them, or None if it is in order.

        Any other table raises MisalignedError. ``labels`` are those that go with it.
        """
        survey = read(self.survey)
        self.check_length(survey.n_rows)
        seen = {key: digest.sealed() for key, digest in survey.digests.items()}
        if survey.ids:
            self._check_ids(seen, self.probes.are_named_in(table))
            if self.ids_find_rows:
                return pd.Index(np.concatenate(survey.ids), tupleize_cols=False)
        agreeing = {key for key in seen if seen[key].agrees(self._digest(key))}
        doubt = self._check_index(seen.get("index"))
        # One column is compared with all that it might be, and can be only one of them.
        if survey.width > 1 or not agreeing - {"index"}:
            self._check_order(seen, doubt)
        labels_agree = labels is None or self._check_labels(labels)

        named_by = {"index": self.index_names_rows, "ids": self.ids_find_rows}
        probes = tuple(at for at in self.probes.positions if at in agreeing)
        if any(map(named_by.get, agreeing)) or self._tell_apart(probes, survey, read):
            return None
        # Rows that are equal in all that the table holds may as well change places.
        if labels_agree and self.probes.cover(table, survey.width, probes):
            return None
        if survey.width == 1 and labels is None and not (doubt or _has_records(table)):
            if "ids" not in self.digests:
                return None
            doubt = "the selection has ids, so the table may have been reordered since"
        cause = "it has no ids, unique index or equal features that show its order"
        if probes:
            cause = "its features leave too many rows alike to show their order"
        raise MisalignedError(doubt or cause)

    def check_length(self, n_rows: int) -> None:
        if n_rows != self.n_rows:
            raise MisalignedError(f"it has {n_rows} rows, not {self.n_rows}")

    def _digest(self, key: Any) -> Digest:
        return self.digests.get(key, Digest())

    def _check_ids(self, seen: dict[Any, Digest], by_name: bool) -> None:
        if seen["ids"].content != self.digests["ids"].content:
            raise MisalignedError(f"{self.names['ids']!r} holds another set of ids")
        for at in sorted(seen.keys() & set(self.probes.positions)):
            own, found = self.digests[at], seen[at]
            # A column that was only matched by its position may be another one altogether.
            comparable = by_name and (at != ALL_COLUMNS or self.probes.rounds_rows)
            comparable = comparable or own.content == found.content
            if comparable and own.by_id not in (0, found.by_id):
                raise MisalignedError(f"{self.probes.describe(at)} differ for some ids")

    def _check_index(self, index: Digest | None) -> str | None:
        """Refuse an index in another order. Return a weaker doubt, if there is one."""
        if index is None or index.agrees(own := self.digests.get("index", index)):
            return None
        default = digest_rows(np.arange(self.n_rows)).sealed()
        mark = DEFAULT_INDEX.sealed()
        index, own = (default if each == mark else each for each in (index, own))
        if index.agrees(own):
            return None
        # The default index comes of reset_index as well as of sort_index.
        is_default = index.agrees(default)
        if index.is_reordering(own) and not is_default:
            raise MisalignedError("its index is in another order")
        if index.is_reordering(own) or not is_default:
            return "its index has other labels or another order"
        return None

    def _check_order(self, seen: dict[Any, Digest], doubt: str | None = None) -> None:
        for key in sorted(seen.keys() - {"index"}, key=str):
            if seen[key].is_reordering(self._digest(key)):
                what = self.probes.describe(key) if isinstance(key, int) else f"the {key}"
                also = f", and {doubt}" if doubt else ""
                raise MisalignedError(f"{what} are in another order{also}")

    def _check_labels(self, labels: Table) -> bool:
        """Refuse labels in another order, and say whether they are known to be the same."""
        own = digest_rows(labels).sealed()
        self._check_order({"labels": own})
        return own.agrees(self._digest("labels")) or own.agrees(self._digest("flags"))

    def _tell_apart(self, probes: tuple[int, ...], survey: Survey, read: Reader) -> bool:
        """Whether these probes have more distinct keys than half the rows."""
        if probes and set(self.probes.positions) & survey.digests.keys() - set(probes):
            # Columns that were changed must not count.
            survey = read(
                replace(self, probes=replace(self.probes, positions=probes)).survey
            )
        return bool(probes) and 2 * len(survey.low_keys) > min(self.n_rows, _N_COUNTED)

    @property
    def _low_key_limit(self) -> int:
        return min(2**64 * _N_COUNTED // self.n_rows, 2**64) - 1


class MisalignedError(ValueError):
    """Its message is only the cause; see ``explaining_refusal``."""


@contextmanager
def explaining_refusal(name: str, way_to_vouch: str) -> Iterator[None]:
    try:
        yield
    except MisalignedError as cause:
        raise ValueError(
            f"{name} does not line up with the table that was selected from: {cause}. If "
            f"you know that it has the same rows in the same order, use {way_to_vouch}."
        ) from None


def _has_records(table: Table) -> bool:
    """Whether its one column has whole rows as its cells."""
    if isinstance(table, list):
        return isinstance(table[0], Mapping)
    return bool(getattr(getattr(table, "dtype", None), "names", None))
