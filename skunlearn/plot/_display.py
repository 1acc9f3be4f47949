"""What the displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeAlias

from .._extras import require

#: matplotlib is optional, so its types cannot be named.
Axes: TypeAlias = Any

# Okabe and Ito's colours, which stay distinct under colour blindness.
FORGET, RETAIN, FEASIBLE, NEUTRAL = "#D55E00", "#0072B2", "#009E73", "#555555"


class Display(ABC):
    _figure_size = 6.4, 4.8

    def plot(self, ax: Axes = None) -> Self:
        """Draw on ``ax``, or on a new figure, and set ``ax_`` and ``figure_``."""
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(figsize=self._figure_size, layout="constrained")
        self._draw(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def literal(text: object) -> str:
    """Users' labels are no mathtext."""
    return str(text).replace("$", r"\$")
