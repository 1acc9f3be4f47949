"""Feasible regions, on the line and in the plane."""

from typing import Self

import numpy as np

from .._typing import Floats
from ..families import Region
from ..families._balls import BallRegion
from ..families._region import Populations
from ._display import FEASIBLE, FORGET, RETAIN, Axes, Display


class RegionDisplay(Display):
    """A feasible region, with the populations that bound it.

    Parameters
    ----------
    region : Region
        From a family's ``feasible_region``, in one or two dimensions.
    """

    def __init__(self, region: Region) -> None:
        self.region = region
        self._figure_size = 6.4, 4.8 if isinstance(region, BallRegion) else 1.9

    @classmethod
    def from_region(cls, region: Region, *, ax: Axes = None) -> Self:
        """Draw ``region``."""
        if (dimension := region.forget.parameters.shape[1]) > 2:
            raise ValueError(
                f"A region can be drawn in one or two dimensions; got {dimension}."
            )
        return cls(region).plot(ax)

    def _draw(self, ax: Axes) -> None:
        if isinstance(self.region, BallRegion):
            _draw_plane(ax, self.region)
        else:
            _draw_line(ax, self.region)
        verdict = "" if self.region.is_empty is False else f": {self.region.status}"
        ax.set_title(f"Feasible region{verdict}")


def _sides(region: Region) -> list[tuple[Populations, str, str, str]]:
    return [(region.forget, "forget", FORGET, "X"), (region.retain, "retain", RETAIN, "P")]


def _draw_line(ax: Axes, region: Region) -> None:
    parameters = [side.parameters[:, 0] for side in (region.forget, region.retain)]
    marks = np.concatenate([np.ravel(region.intervals), *parameters])
    marks = marks[np.isfinite(marks)]
    margin = 0.12 * (np.ptp(marks) or 1)
    limits = marks.min() - margin, marks.max() + margin
    ax.axhline(0, color="black", linewidth=0.8)
    bar = {"linewidth": 7, "markersize": 16, "markeredgewidth": 2, "solid_capstyle": "butt"}
    for number, interval in enumerate(region.intervals):
        ends = np.clip(interval, limits[0] - margin, limits[1] + margin)
        ax.plot(
            ends, [0, 0], "-|", color=FEASIBLE, label=None if number else "feasible", **bar
        )
    for populations, name, colour, marker in _sides(region):
        centres = populations.parameters[:, 0]
        heights = np.full(len(centres), 0.6 if name == "forget" else -0.6)
        ax.vlines(centres, 0, heights, color=colour, linewidth=0.8)
        ax.plot(centres, heights, marker, color=colour, markersize=9, label=name)
    ax.set(xlim=limits, ylim=(-1, 1), yticks=[], xlabel="Parameter")
    ax.spines[["left", "right", "top"]].set_visible(False)
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def _draw_plane(ax: Axes, region: BallRegion) -> None:
    covariance = region.covariance
    values, vectors = np.linalg.eigh(
        np.diag(covariance) if covariance.ndim == 1 else covariance
    )
    angles = np.linspace(0, 2 * np.pi, 300)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    unit_ball = circle * np.sqrt(np.maximum(values, 0)) @ vectors.T
    outlines, ax.use_sticky_edges = [], False
    for populations, name, colour, marker in _sides(region):
        ax.plot(*populations.parameters.T, marker, color=colour, markersize=9, label=name)
        for centre, level in zip(populations.parameters, populations.levels, strict=True):
            outlines.append(centre + level * unit_ball)
            style = "--" if name == "forget" else "-"
            ax.plot(*outlines[-1].T, style, color=colour, linewidth=1)
    if region.point is not None:
        _shade(ax, region, outlines[-1])
        ax.plot(*region.point, ".", color="black", label="a feasible point")
    ax.set(xlabel="First coordinate", ylabel="Second coordinate")
    ax.set_aspect("equal", adjustable="datalim")
    ax.legend(fontsize="small")


def _shade(ax: Axes, region: BallRegion, retain_outline: Floats) -> None:
    """Fill the region, which lies inside each retain ball."""
    ends = zip(retain_outline.min(axis=0), retain_outline.max(axis=0), strict=True)
    x, y = np.meshgrid(*(np.linspace(low, high, 300) for low, high in ends))
    slack = np.maximum(region.slack(np.stack([x, y], axis=-1)), -1)
    if slack.max() > 0:
        ax.contourf(x, y, slack, levels=[0, slack.max()], colors=[FEASIBLE], alpha=0.4)
        ax.fill([], [], color=FEASIBLE, alpha=0.4, label="feasible")
