"""A certificate's curves."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, Self

import numpy as np
from scipy.special import expit

from .._meta import unwrap
from .._typing import Estimator
from ..certificates import Guarantee
from ..certificates._report import round_down, round_up
from ..tradeoff import TradeOff
from ._display import FORGET, NEUTRAL, RETAIN, Axes, Display, literal


class TradeOffDisplay(Display):
    """Removal and preservation curves, each shaded on the side that is certified.

    Parameters
    ----------
    removals, preservations : mapping from label to TradeOff
        The curves of the populations; the label None stands for the only one.

    Attributes
    ----------
    lines_ : list of matplotlib lines
    """

    _figure_size = 5.6, 5.4

    def __init__(
        self, removals: Mapping[Any, TradeOff], preservations: Mapping[Any, TradeOff]
    ) -> None:
        self.removals = removals
        self.preservations = preservations

    @classmethod
    def from_certificate(cls, certificate: Guarantee, *, ax: Axes = None) -> Self:
        """Draw the curves of a selection's certificate, or of a composed one."""
        forget, retain = (labels or (None,) for labels in certificate._labels())
        removals = dict(zip(forget, certificate.removals, strict=True))
        preservations = dict(zip(retain, certificate.preservations, strict=True))
        return cls(removals, preservations)._plot_certified(certificate, ax)

    @classmethod
    def from_estimator(cls, estimator: Estimator, *, ax: Axes = None) -> Self:
        """Draw the certificate of a fitted unlearner, pipeline or search."""
        certified = (model for _, model in unwrap(estimator) if hasattr(model, "certify_"))
        return cls.from_certificate(next(certified, estimator).certify_, ax=ax)

    def _draw(self, ax: Axes) -> None:
        x = np.union1d(np.linspace(0, 1, 401), expit(np.linspace(-16, 16, 200)))
        ax.plot([0, 1], [1, 0], ":", color=NEUTRAL, label="identical laws")
        self.lines_ = []
        for name, sign, curves, colour, edge in [
            ("preservation", "≤", self.preservations, RETAIN, 1 - x),
            ("removal", "≥", self.removals, FORGET, 0 * x),
        ]:
            for (group, curve), style in zip(curves.items(), cycle(["-", "--", "-."])):
                title = name if group is None else f"{name}, {literal(group)}"
                tv = (round_up if name == "preservation" else round_down)(curve.tv(), 2)
                y = curve(x)
                self.lines_ += ax.plot(
                    x, y, style, color=colour, label=f"{title}: TV {sign} {tv}"
                )
                ax.fill_between(
                    x, y, edge, color=colour, alpha=0.18 / len(curves), linewidth=0
                )
        ax.set_xlabel("Type I error (under the certificate's subject)")
        ax.set_ylabel("Type II error (under the forget or retain law)")
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
        ax.legend(
            loc="upper right", title="True curves lie in the shading", fontsize="small"
        )
