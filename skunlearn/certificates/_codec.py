"""Frozen dataclasses to JSON values and back, checked against their type hints."""

import dataclasses
import math
import types
import typing
from typing import Any

import numpy as np

from .. import tradeoff
from .._typing import Floats
from ..tradeoff import TradeOff
from ..tradeoff._noise import Noise

# The curves that certificates hold.
_CURVES: dict[str, type] = {
    "binomial": tradeoff.BinomialCurve,
    "gaussian": tradeoff.GaussianCurve,
    "location": tradeoff.LocationCurve,
    "lower_hull": tradeoff.LowerHull,
    "poisson": tradeoff.PoissonCurve,
    "polygon": tradeoff.Polygon,
}
_CURVE_NAMES = {kind: name for name, kind in _CURVES.items()}


def encode(value: Any) -> Any:
    if isinstance(value, Noise) and value._unnamed is not None:
        raise ValueError(
            f"JSON can hold only noise that scipy.stats has a name for, and not {value}."
        )
    if dataclasses.is_dataclass(value):
        fields = {name: encode(getattr(value, name)) for name in _stored_fields(value)}
        name = _CURVE_NAMES.get(type(value))
        return fields if name is None else {"curve": name} | fields
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    return "inf" if value == math.inf else value


def decode(value: Any, hint: Any, path: str) -> Any:
    """Build the type ``hint`` from JSON, or say where the two part."""
    if isinstance(hint, types.UnionType):
        return (
            value if type(value) in hint.__args__ else decode(value, hint.__args__[0], path)
        )
    if hint == Floats:
        return np.array(decode(value, tuple[float, ...], path))
    if typing.get_origin(hint) is tuple and isinstance(value, list):
        return tuple(decode(item, hint.__args__[0], path) for item in value)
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


def _stored_fields(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record) if field.name[0] != "_"]


def _decode_fields(stored: dict[str, Any], record: Any, path: str) -> Any:
    names = set(_stored_fields(record))
    if names != stored.keys():
        raise ValueError(
            f"{path} has the wrong fields. Missing: {sorted(names - stored.keys())}; "
            f"unexpected: {sorted(stored.keys() - names)}."
        )
    hints = typing.get_type_hints(record)
    fields = {name: decode(stored[name], hints[name], f"{path}.{name}") for name in names}
    try:
        return record(**fields)
    except ValueError as error:
        raise ValueError(f"{path} is not valid. {error}") from error
