"""What a certificate records so that it can be checked later."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

from .._data.probes import ALL_COLUMNS, Probes


@dataclass(frozen=True)
class Entry:
    """The keyed digest of one thing, such as "X" or "model"."""

    name: str
    digest: str


@dataclass(frozen=True)
class Seal:
    """The time, and digests of what remained, for ``verify``. It holds no row.

    Attributes
    ----------
    time : str
        When the certificate was issued, in UTC and in ISO 8601.
    key : str or None
        The random key of the digests. With it and a later table, a row that has gone since
        could be found by trial, so a superseded certificate in ``history_`` has None.
    entries : tuple of Entry
        The HMAC-SHA-256 digests.
    columns : tuple
        The names of the features, if they have any.
    width : int
        The number of features.
    compared : tuple of int
        The positions of the features that the digest covers, where -1 means all.
    is_exact : bool
        Whether it covers all of them to the last bit. Otherwise they count as float32.
    previous : str or None
        The SHA-256 digest of the certificate before this one, without its key.
    """

    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat("T", "seconds"))
    key: str | None = None
    entries: tuple[Entry, ...] = ()
    columns: tuple[str | int, ...] = ()
    width: int = 0
    compared: tuple[int, ...] = ()
    is_exact: bool = False
    previous: str | None = None

    @classmethod
    def of(
        cls, contents: Mapping[str, object], probes: Probes, previous: str | None = None
    ) -> Self:
        key = secrets.token_hex(16)
        entries = (Entry(name, _digest(key, name, own)) for name, own in contents.items())
        names = [name for name in probes.names if isinstance(name, str | int)]
        return cls(
            key=key,
            entries=tuple(entries),
            columns=tuple(names) if len(names) == len(probes.names) else (),
            width=probes.width,
            compared=probes.positions,
            is_exact=ALL_COLUMNS in probes.positions and not probes.rounds_rows,
            previous=previous,
        )

    @property
    def probes(self) -> Probes:
        return Probes(self.columns, self.width, self.compared, not self.is_exact)

    def has(self, name: str) -> bool:
        return self.key is not None and any(each.name == name for each in self.entries)

    def confirms(self, name: str, content: object) -> bool:
        return Entry(name, _digest(self.key or "", name, content)) in self.entries


def _digest(key: str, name: str, content: object) -> str:
    return hmac.digest(key.encode(), f"{name}:{content}".encode(), "sha256").hex()
