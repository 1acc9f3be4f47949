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
    _is_doubtful = False

    def plot(self, ax: Axes = None) -> Self:
        """Draw on ``ax``, or on a new figure, and set ``ax_`` and ``figure_``."""
        if ax is None:
            pyplot = require("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(figsize=self._figure_size, layout="constrained")
        self._draw(ax)
        if self._is_doubtful:
            warning = "An assumption is contradicted, so this may not hold"
            ax.set_title(warning, color=FORGET, fontsize="medium")
        self.ax_, self.figure_ = ax, ax.figure
        return self

    def _plot_certified(self, certificate: Any, ax: Axes) -> Self:
        """Plot, with a warning in the title if the certificate has one."""
        parts = getattr(certificate, "parts", [certificate])
        self._is_doubtful = any(getattr(part, "warnings", ()) for part in parts)
        return self.plot(ax)

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...


def literal(text: object) -> str:
    """Users' labels are no mathtext."""
    return str(text).replace("$", r"\$")
