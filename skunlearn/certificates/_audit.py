"""Certificates as audit records: readable when shown, and stored as JSON."""

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from ._codec import decode, encode
from ._report import Report

FORMAT = "skunlearn-certificate"
FORMAT_VERSION = 2
MAX_JSON_LENGTH = 50_000_000


class Certificate(ABC):
    """A frozen claim that explains itself when printed, and is stored as JSON.

    ``Certificate.from_json`` reads a certificate of any kind.
    """

    _kind: ClassVar[str]

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def to_json(self) -> str:
        """The certificate as strict JSON, with a format version."""
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": self._kind}
        return json.dumps(header | encode(self), indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read back the text that :meth:`to_json` wrote.

        The format is checked. Whether the record is authentic is not: sign it, or
        keep it where it cannot be edited.
        """
        if not isinstance(text, str | bytes):
            raise TypeError(
                f"from_json takes the JSON text itself; got {type(text).__name__}. "
                "For a file, pass Path(name).read_bytes()."
            )
        if len(text) > MAX_JSON_LENGTH:
            raise ValueError(
                f"A certificate is limited to {MAX_JSON_LENGTH:,} characters; got "
                f"{len(text):,}."
            )
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"The certificate is not valid JSON: {error}") from error
        if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
            raise ValueError(f'This JSON is no certificate: it lacks "format": "{FORMAT}".')
        if (version := stored.pop("format_version", None)) not in (1, FORMAT_VERSION):
            raise ValueError(
                f"The certificate has format version {version!r}, and this skunlearn "
                f"reads up to version {FORMAT_VERSION}. Install a newer skunlearn."
            )
        kinds = {kind._kind: kind for kind in cls.__subclasses__() or [cls]}
        if (kind := str(stored.pop("kind", None))) not in kinds:
            raise ValueError(f"{cls.__name__} reads the kinds {list(kinds)}; got {kind!r}.")
        if version == 1:
            _upgrade_version_1(stored, kind)
        try:
            return decode(stored, kinds[kind], "certificate")
        except RecursionError as error:
            raise ValueError("The certificate is nested too deeply.") from error


def _upgrade_version_1(stored: dict[str, Any], kind: str) -> None:
    """Add the fields of version 2. Nothing was sealed, and every removal took steps."""
    if kind in ("selection", "removal"):
        stored["seal"] = None
    if kind == "removal":
        stored |= {"method": "newton", "not_covered": []}
    if kind == "joint" and isinstance(parts := stored.get("parts"), list):
        for part in parts:
            if isinstance(part, dict):
                _upgrade_version_1(part, "selection")
