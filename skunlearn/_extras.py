"""Optional dependencies."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T")


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, from skunlearn's {extra!r} extra. In "
            f'your clone of skunlearn, run: pip install ".[{extra}]"'
        ) from error


def progress(
    items: Iterable[T], title: str, shown: Any, total: int | None = None
) -> Iterable[T]:
    """``items``, with a progress bar if it is to be ``shown``."""
    return require("tqdm.auto", "progress").tqdm(items, title, total) if shown else items
