"""Digests of a few columns of a table, taken a chunk of rows at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import pandas as pd
from numpy.typing import NDArray

from .._typing import Mask, Table
from .hashing import Digest, KeySource, join_keys, key_source
from .tables import count_rows, index_of
from .threads import parallel_map

# So many keys and their temporary copies stay in the processor's cache.
_CHUNK = 2**16
#: It stands for the digest of 0, 1, 2 and so on, up to the table's length.
DEFAULT_INDEX = Digest(content=1, order=1)


@dataclass(frozen=True)
class Survey:
    """What some rows show of themselves. Adding two gives that of both sets, in turn."""

    n_rows: int
    #: By the position of a probe, or else "index", "ids", "labels" or "flags".
    digests: dict[Any, Digest] = field(default_factory=dict)
    #: The lowest keys of the probes together, from which distinct rows can be counted.
    low_keys: frozenset[int] = field(default=frozenset(), compare=False)
    #: The number of columns, or the length of the vectors in the only one.
    width: int = field(default=0, compare=False)
    #: The values of the id column, in pieces, if there is one.
    ids: tuple[NDArray, ...] = field(default=(), compare=False)

    def __add__(self, later: "Survey") -> "Survey":
        shared = self.digests.keys() & later.digests.keys()
        digests = {key: self.digests[key] + later.digests[key] for key in shared}
        low_keys, ids = self.low_keys | later.low_keys, self.ids + later.ids
        return Survey(self.n_rows + later.n_rows, digests, low_keys, self.width, ids)


#: Applies a function to a table, or to each of its partitions, and adds up the surveys.
Reader: TypeAlias = Callable[[Callable[[Table], Survey]], Survey]


def take_survey(
    n_rows: int,
    columns: dict[str, Table],
    probes: dict[int, KeySource],
    low_limit: int = 0,
    keep: Mask | None = None,
    *,
    is_whole: bool = False,
    chunk: int = _CHUNK,
) -> Survey:
    """Survey the ``columns`` that are not None, and the probes.

    With ``keep``, the digest "kept" has the content of the probes together in those rows.
    If these are all of a table's rows, the default index is not hashed.
    """
    if is_whole and _is_default(columns.get("index")):
        found = take_survey(n_rows, columns | {"index": None}, probes, low_limit, keep)
        return replace(found, digests=found.digests | {"index": DEFAULT_INDEX})
    sources = {role: key_source(each) for role, each in columns.items() if each is not None}

    def survey_chunk(start: int) -> Survey:
        rows = slice(start, min(start + chunk, n_rows))
        others = {role: source(rows) for role, source in sources.items()}
        found = {at: source(rows) for at, source in probes.items()}
        digests: dict[Any, Digest] = {role: Digest.of(others[role]) for role in others}
        digests |= {at: Digest.of(found[at], others.get("ids")) for at in found}
        low_keys: frozenset[int] = frozenset()
        if found and low_limit:
            joined = join_keys(found.values())
            low_keys = frozenset(joined[joined <= low_limit].tolist())
        if keep is not None:
            digests["kept"] = Digest(content=int(join_keys(found.values()).dot(keep[rows])))
        return Survey(rows.stop - start, digests, low_keys)

    if not (sources or probes):
        return Survey(n_rows)
    if 0 < n_rows <= chunk:
        return survey_chunk(0)
    starts = range(0, n_rows, chunk)
    with parallel_map(len(starts) // 2 if chunk >= _CHUNK else 0) as run_all:
        return add_surveys(run_all(survey_chunk, starts))


def _is_default(index: Any) -> bool:
    return isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1)


def survey_index(table: Table) -> Survey:
    """The least survey: the length, and the index if there is one."""
    return take_survey(count_rows(table), {"index": index_of(table)}, {})


def add_surveys(surveys: Iterable[Survey]) -> Survey:
    return reduce(Survey.__add__, [each for each in surveys if each.n_rows] or [Survey(0)])
