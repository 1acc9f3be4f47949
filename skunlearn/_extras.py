"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import ``module``, or name the command that installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module.split('.')[0]}, from skunlearn's {extra!r} extra. In "
            f'your clone of skunlearn, run: pip install ".[{extra}]"'
        ) from error
