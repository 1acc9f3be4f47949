"""Certificates as audit records: readable when shown, and stored as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
import types
import typing
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from ..tradeoff import GaussianCurve, Polygon, TradeOff
from ._report import Report

FORMAT = "skunlearn-certificate"
FORMAT_VERSION = 1
MAX_JSON_LENGTH = 50_000_000

_CURVES: dict[str, type[TradeOff]] = {"gaussian": GaussianCurve, "polygon": Polygon}
_CURVE_NAMES = {kind: name for name, kind in _CURVES.items()}


class AuditRecord(ABC):
    """A frozen dataclass whose fields are its stored format."""

    _kind: ClassVar[str]

    @abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def to_json(self) -> str:
        """The certificate as strict JSON, with a format version."""
        header = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "kind": self._kind,
        }
        return json.dumps(header | _encode(self), indent=1, allow_nan=False)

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
        if (version := stored.pop("format_version", None)) != FORMAT_VERSION:
            raise ValueError(
                f"The certificate has format version {version!r}, and this skunlearn "
                f"reads version {FORMAT_VERSION}. A newer one needs a newer skunlearn."
            )
        if (kind := stored.pop("kind", None)) != cls._kind:
            raise ValueError(
                f"{cls.__name__} reads certificates of kind {cls._kind!r}; got {kind!r}."
            )
        return _decode(stored, cls, "certificate")


def _encode(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        tag = {"curve": _CURVE_NAMES[type(value)]} if isinstance(value, TradeOff) else {}
        fields = dataclasses.fields(value)
        return tag | {field.name: _encode(getattr(value, field.name)) for field in fields}
    if isinstance(value, tuple):
        return [_encode(item) for item in value]
    return "inf" if value == math.inf else value


def _decode(value: Any, hint: Any, path: str) -> Any:
    """Build the type ``hint`` from JSON, or say where the two part."""
    if isinstance(hint, types.UnionType):
        return None if value is None else _decode(value, hint.__args__[0], path)
    if typing.get_origin(hint) is tuple and isinstance(value, list):
        return tuple(_decode(item, hint.__args__[0], path) for item in value)
    if hint is TradeOff and isinstance(value, dict) and str(value.get("curve")) in _CURVES:
        hint = _CURVES[value.pop("curve")]
    if dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return _decode_fields(value, hint, path)
    if hint is float and (value == "inf" or (type(value) is int and abs(value) < 2**53)):
        return float(value)
    if type(value) is hint:
        return value
    expected = getattr(hint, "__name__", hint)
    raise ValueError(f"{path} should be of type {expected}; got {value!r:.60}.")


def _decode_fields(stored: dict[str, Any], record: Any, path: str) -> Any:
    names = {field.name for field in dataclasses.fields(record)}
    if names != stored.keys():
        raise ValueError(
            f"{path} has the wrong fields. Missing: {sorted(names - stored.keys())}; "
            f"unexpected: {sorted(stored.keys() - names)}."
        )
    hints = typing.get_type_hints(record)
    fields = {name: _decode(stored[name], hints[name], f"{path}.{name}") for name in names}
    try:
        return record(**fields)
    except ValueError as error:
        raise ValueError(f"{path} is not valid. {error}") from error
