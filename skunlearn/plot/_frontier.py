"""The phase diagram of the levels (alpha, epsilon)."""

from typing import Self

import numpy as np
import pandas as pd

from .._checks import check_range
from .._meta import unwrap
from .._typing import Estimator
from ..certificates import SelectionCertificate
from ._display import FEASIBLE, FORGET, NEUTRAL, RETAIN, Axes, Display


class FrontierDisplay(Display):
    """Which levels a shift family allows, and which were certified.

    Above the frontier ``alpha = Delta + epsilon`` no member is feasible. Below
    ``alpha = Delta - epsilon`` every member within ``epsilon`` of the retain law is.

    Parameters
    ----------
    Delta : float
        The distance between the forget and the retain law.
    point : (epsilon, alpha) or None, default=None
        The certified levels.
    path : DataFrame or None, default=None
        An unlearner's ``path_``.
    estimated : bool, default=False
        Whether to label ``Delta`` as an estimate.

    Attributes
    ----------
    frontier_, point_, path_ : matplotlib lines, or None where not drawn
    """

    def __init__(
        self,
        Delta: float,
        *,
        point: tuple[float, float] | None = None,
        path: pd.DataFrame | None = None,
        estimated: bool = False,
    ) -> None:
        self.Delta = Delta
        self.point = point
        self.path = path
        self.estimated = estimated

    @classmethod
    def from_certificate(
        cls,
        certificate: SelectionCertificate,
        *,
        Delta: float | None = None,
        path: pd.DataFrame | None = None,
        ax: Axes = None,
    ) -> Self:
        """Draw the certified point; without the true ``Delta``, an estimate is used."""
        geometry = getattr(certificate, "geometry", None)
        alpha, epsilon = certificate.alpha, certificate.epsilon
        if alpha is None or epsilon is None:
            raise ValueError(
                "The phase diagram needs alpha and epsilon, which only a Gaussian or "
                "log-concave family certifies. TradeOffDisplay draws any certificate."
            )
        estimated = Delta is None
        if Delta is None:
            if geometry is None:
                raise ValueError("A composed certificate has no estimate: pass Delta.")
            Delta = geometry.estimated_distance
        display = cls(Delta, point=(epsilon, alpha), path=path, estimated=estimated)
        return display._plot_certified(certificate, ax)

    @classmethod
    def from_estimator(
        cls, estimator: Estimator, *, Delta: float | None = None, ax: Axes = None
    ) -> Self:
        """Draw the point and the path of a fitted unlearner, pipeline or search."""
        models = (getattr(model, "unlearner_", model) for _, model in unwrap(estimator))
        unlearner = next((each for each in models if hasattr(type(each), "path_")), None)
        if unlearner is None:
            raise ValueError(
                "from_estimator needs a fitted unlearner, an UnlearningPipeline, or a "
                f"search that refitted one; got {type(estimator).__name__}."
            )
        path = unlearner.path_
        return cls.from_certificate(unlearner.certify_, Delta=Delta, path=path, ax=ax)

    def _draw(self, ax: Axes) -> None:
        Delta = float(check_range(self.Delta, "Delta", 0))
        shown = [] if self.point is None else [check_range(self.point, "The levels", 0)[0]]
        if self.path is not None:
            shown += list(self.path["epsilon"][np.isfinite(self.path["epsilon"])])
        widest = 1.2 * max([*shown, Delta / 2]) or 1.0
        epsilon = np.unique([0, min(Delta, widest), widest])
        frontier, whole = Delta + epsilon, np.maximum(Delta - epsilon, 0)
        top = 1.1 * (Delta + widest)
        for low, high, colour, opacity, label in [
            (frontier, top, NEUTRAL, 0.15, "no member is feasible"),
            (whole, frontier, FEASIBLE, 0.12, "part of the ε-ball is"),
            (0, whole, FEASIBLE, 0.3, "the whole ε-ball is"),
        ]:
            ax.fill_between(
                epsilon, low, high, color=colour, alpha=opacity, linewidth=0, label=label
            )
        name = f"frontier α = Δ + ε, Δ {'≈' if self.estimated else '='} {Delta:.3g}"
        (self.frontier_,) = ax.plot(epsilon, frontier, color="black", label=name)
        self.path_ = self.point_ = None
        if self.path is not None:
            points, label = self.path[["epsilon", "alpha"]].to_numpy(), "at each budget"
            (self.path_,) = ax.plot(*points.T, color=RETAIN, label=f"certified {label}")
            style = {"textcoords": "offset points", "fontsize": "small", "color": RETAIN}
            for at, text, side in [
                (points[0], "none", "right"),
                (points[-1], "all", "left"),
            ]:
                ax.plot(*at, ".", color=RETAIN)
                ax.annotate(f"{text} deleted", at, (0, -18), ha=side, **style)
        if self.point is not None:
            (self.point_,) = ax.plot(*self.point, "o", color=FORGET, label="this selection")
        ax.set(xlabel="Preservation ε (smaller is better)", xlim=(0, widest))
        ax.set(ylabel="Removal α (larger is better)", ylim=(0, top))
        ax.legend(loc="lower left", fontsize="small")
