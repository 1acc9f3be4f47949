"""The certified recall against the rows taken."""

from typing import Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..finder import DomainCertificate, DomainFinder
from ._display import FORGET, NEUTRAL, RETAIN, Axes, Display


class RecallDisplay(Display):
    """How much of the domain is certified to lie among the rows with the highest scores.

    Parameters
    ----------
    path : DataFrame
        A finder's ``path_``.
    certificate : DomainCertificate
        Its mask is marked, and so is the estimated size of the domain.

    Attributes
    ----------
    line_ : matplotlib line
    """

    def __init__(self, path: pd.DataFrame, certificate: DomainCertificate) -> None:
        self.path, self.certificate = path, certificate

    @classmethod
    def from_estimator(cls, finder: DomainFinder, *, ax: Axes = None) -> Self:
        """Draw a fitted :class:`~skunlearn.DomainFinder`."""
        check_is_fitted(finder)
        return cls(finder.path_, finder.certify_).plot(ax)

    def _draw(self, ax: Axes) -> None:
        c, curve = self.certificate, (self.path["n_rows"], self.path["certified_recall"])
        label = "certified for all counts at once"
        (self.line_,) = ax.step(*curve, where="post", color=RETAIN, label=label)
        ax.plot(c.n_found, c.recall, "o", color=FORGET, label="the mask")
        label = "estimated size of the domain"
        ax.axvline(c.estimated_size, color=NEUTRAL, linestyle=":", label=label)
        ax.set(xlabel="Rows taken, highest scores first", ylabel="Recall, at least")
        ax.set(xlim=(0, None), ylim=(0, 1))
        ax.legend(loc="upper left")
