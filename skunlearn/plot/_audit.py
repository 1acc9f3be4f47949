"""An audit's imprint, or its curves."""

from typing import Self

import numpy as np

from .._checks import check_option
from ..audit import ModelCertificate
from ._display import FORGET, NEUTRAL, RETAIN, Axes, Display


class AuditDisplay(Display):
    """How far a model and the original are from the model that never saw the domain.

    Parameters
    ----------
    certificate : ModelCertificate
    kind : {"gaps", "forgetting"}, default="gaps"
        The mean gaps with the bound on the imprint, or a classifier's trade-off curves.
    """

    def __init__(self, certificate: ModelCertificate, *, kind: str = "gaps") -> None:
        self.certificate = certificate
        self.kind = kind

    @classmethod
    def from_certificate(
        cls, certificate: ModelCertificate, *, kind: str = "gaps", ax: Axes = None
    ) -> Self:
        """Draw the result of :meth:`Auditor.audit`."""
        return cls(certificate, kind=kind).plot(ax)

    def _draw(self, ax: Axes) -> None:
        if check_option(self.kind, "kind", ["gaps", "forgetting"]) == "gaps":
            self._draw_gaps(ax)
        else:
            self._draw_curves(ax)
        ax.set_title(f"Verdict: {self.certificate.verdict}")

    def _draw_gaps(self, ax: Axes) -> None:
        c = self.certificate
        gaps, colours = [c.floor, c.model_gap, c.original_gap], [NEUTRAL, RETAIN, FORGET]
        ax.barh(["Second reference", "Model", "Original"], gaps, 0.6, color=colours)
        ax.set_xlabel("Mean gap to the reference on the forget domain")
        if np.isfinite(c.imprint):
            span = c.original_gap - c.floor
            scales = (lambda gap: (gap - c.floor) / span, lambda rho: c.floor + rho * span)
            ax.secondary_xaxis("top", functions=scales).set_xlabel("Imprint")
            bound = c.floor + c.imprint_bound * span
            ax.vlines(bound, 0.6, 1.4, color="black", label="Upper bound on the imprint")
            ax.legend(loc="lower right")

    def _draw_curves(self, ax: Axes) -> None:
        model, original = self.certificate.forgetting, self.certificate.original_forgetting
        if model is None or original is None:
            raise ValueError('kind="forgetting" is for classifiers; use kind="gaps".')
        x = np.linspace(0, 1, 401)
        ax.plot([0, 1], [1, 0], ":", color=NEUTRAL, label="The reference itself")
        ax.plot(x, model(x), color=RETAIN, label="Model")
        ax.plot(x, original(x), "--", color=FORGET, label="Original")
        ax.set_xlabel("Type I error (under the model)")
        ax.set_ylabel("Type II error (under the reference)")
        ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
        ax.legend(title="True curves lie above these")
