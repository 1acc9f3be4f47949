"""The record of an audit."""

import math
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from ..certificates import Certificate
from ..certificates._report import Report, Section, confidence, round_up
from ..tradeoff import TradeOff
from ._answers import imprint_of
from ._threshold import Recovery

_MODELS = ["original", "model", "reference"]
# A cap that hides more of the imprint than this leaves the bound beside the point.
_MAX_HIDDEN = 0.05
_VERDICTS = {
    "no measurable imprint": "These rows left no measurable imprint on the original model, "
    "so forgetting cannot be judged. More held-out rows may show one, and the domain may "
    "also lie among the unflagged rows.",
    "withheld": "The model is far from the reference on a few rows, by more than the cap "
    "that the bound needs.",
    "pushed elsewhere": "The model is further from one that never saw the domain than the "
    "original was. It has been changed, and has not forgotten.",
    "not forgotten": "The model is about as far from one that never saw the domain as the "
    "original was.",
    "suppressed, not forgotten": "The model predicts the class less often, but moving its "
    "threshold gets back over half of the original's recall.",
    "forgotten": "On this domain the model answers like one that never saw it.",
    "mostly forgotten": "The model has come at least half of the way to one that never saw "
    "the domain.",
    "partly forgotten": "The model has moved towards one that never saw the domain, but is "
    "not shown to have come half of the way.",
    "inconclusive": "There are too few held-out rows to show that the model has moved.",
}


@dataclass(frozen=True)
class Scores:
    """One model's accuracy or R² on each domain, and its recall of each class."""

    forget: float
    retain: float
    recalls: tuple[float, ...]


@dataclass(frozen=True, repr=False)
class ModelCertificate(Certificate):
    """How far a model is from the *reference*, which never saw the forget domain.

    Returned by :meth:`Auditor.audit`. It holds no row. Its bounds hold together with
    probability at least ``1 - delta``; the other numbers are estimates.

    Attributes
    ----------
    imprint_bound : float
        An upper bound on the ``imprint``; for a regressor, with gaps capped at ``cap``.
    model_gap, original_gap, floor : float
        The mean gaps to the reference on the forget rows: of the model, of the original,
        and of a second reference.
    cap, capped_imprint : float or None
        For a regressor, the cap and the imprint with capped gaps.
    forgetting, original_forgetting : TradeOff or None
        For classifiers, a lower bound on the trade-off function between the reference and
        the model, or the original, given a forget row and one answer drawn for it.
    retain_loss_bound : float
        An upper bound on the accuracy that the model has lost against the original on the
        retain domain, or on the rise in a regressor's absolute error, capped at ``cap``.
    recovery : Recovery or None
        If the domain is a class: ``recall``, ``ratio`` and ``auc`` with a moved threshold.
    classes, score_rows : tuple
        What ``scores`` shows.
    n_forget, n_retain, n_measured : int
        The held-out rows of each domain, and the forget rows that count as independent.
    by_id, read_as_copies, overlap_checked : bool
        Whether ids were the units, whether equal rows were also read as copies, and
        whether the rows were compared with the training rows.
    delta : float
    model : str
        The class of the model.
    library_version : str
    """

    _kind: ClassVar[str] = "model"

    imprint_bound: float
    model_gap: float
    original_gap: float
    floor: float
    cap: float | None
    capped_imprint: float | None
    forgetting: TradeOff | None
    original_forgetting: TradeOff | None
    retain_loss_bound: float
    recovery: Recovery | None
    classes: tuple[str, ...]
    score_rows: tuple[Scores, ...]
    n_forget: int
    n_retain: int
    n_measured: int
    by_id: bool
    read_as_copies: bool
    overlap_checked: bool
    delta: float
    model: str
    library_version: str

    def __post_init__(self) -> None:
        widths = [len(row.recalls) for row in self.score_rows]
        if widths != [len(self.classes)] * len(_MODELS):
            raise ValueError("It needs three rows of scores, with a recall for each class.")
        if not (0 < self.delta < 1 and self.imprint_bound >= 0):
            raise ValueError("It needs 0 < delta < 1 and imprint_bound >= 0.")

    @property
    def imprint(self) -> float:
        """1 for the original, 0 for a refit without the domain, and NaN if undefined."""
        if math.isinf(self.imprint_bound):
            return math.nan
        return imprint_of(self.model_gap, self.original_gap, self.floor)

    @property
    def scores(self) -> pd.DataFrame:
        """Each model's accuracy or R² on the two domains, and its recall of each class."""
        columns = ["forget", "retain", *(f"recall of {label}" for label in self.classes)]
        rows = [(row.forget, row.retain, *row.recalls) for row in self.score_rows]
        return pd.DataFrame(rows, _MODELS, columns)

    @property
    def verdict(self) -> str:
        """The finding in a few words, such as "forgotten"; the manual lists them."""
        imprint, bound = self.imprint, self.imprint_bound
        if math.isnan(imprint):
            return "no measurable imprint"
        if self.cap is not None and imprint - (self.capped_imprint or 0) > _MAX_HIDDEN:
            return "withheld"
        if imprint > 0.9:
            return "pushed elsewhere" if imprint > 1.1 else "not forgotten"
        if self.recovery is not None and self.recovery.ratio > 0.5:
            return "suppressed, not forgotten"
        if bound <= 0.5:
            return "forgotten" if bound <= 0.1 else "mostly forgotten"
        return "partly forgotten" if bound < 1 else "inconclusive"

    def _report(self) -> Report:
        scores = self.scores
        table = [["", *_MODELS]]
        table += [[name, *(f"{each:.3f}" for each in scores[name])] for name in scores]
        kind = "Accuracy" if self.cap is None else "R²"
        record = (
            f"The {self.model} was audited on {self.n_forget:,} forget and "
            f"{self.n_retain:,} retain rows. skunlearn {self.library_version}."
        )
        return Report(
            f"Model audit: {self.verdict}",
            [
                Section("Verdict", [_VERDICTS[self.verdict]]),
                Section(
                    f"Guarantee, with {confidence(self.delta)} confidence", self._claims()
                ),
                Section("Estimates", self._estimates()),
                Section(f"{kind} on the held-out rows", [], table),
                Section("Limits", self._limits()),
                Section("Record", [record]),
            ],
        )

    def _claims(self) -> list[str]:
        claims, lost = [], round_up(self.retain_loss_bound)
        capped = "" if self.cap is None else f", with gaps capped at {self.cap:.3g}"
        if math.isfinite(self.imprint_bound):
            claims.append(
                f"The imprint is at most {round_up(self.imprint_bound)}{capped}. It is 1 "
                "for the original model, and 0 for one trained without the domain."
            )
        if self.forgetting is None or self.original_forgetting is None:
            error = f"the absolute error exceeds the original's by at most {lost}{capped}"
            return [*claims, f"On the retain domain {error}."]
        model, original = (
            round_up(100 * (1 - curve(0.05)))
            for curve in (self.forgetting, self.original_forgetting)
        )
        return [
            *claims,
            "From one answer to a forget row, a test that takes the model for the "
            f"reference 5% of the time recognises the reference at most {model}% of the "
            f"time. For the original, that is at most {original}%.",
            f"On the retain domain the accuracy is at most {lost} below the original's.",
        ]

    def _estimates(self) -> list[str]:
        found = [
            f"The imprint is {self.imprint:.3f}. The mean gap to the reference is "
            f"{self.model_gap:.3g} for the model and {self.original_gap:.3g} for the "
            f"original, and the floor between two references is {self.floor:.3g}."
        ]
        if (recovery := self.recovery) is not None:
            found.append(
                "With its threshold moved to the original's false-positive rate, the model "
                f"has a recall of {recovery.recall:.3f}, where the original had "
                f"{recovery.original_recall:.3f}. Its AUC is {recovery.auc:.3f}."
            )
        return found

    def _limits(self) -> list[str]:
        drawn = "ids" if self.by_id else "rows"
        limits = [
            "The bounds are about these fitted models, and not about how they were made.",
            "They hold for one model, chosen without looking at the held-out rows.",
            "They do not say that the rows which were kept have left the model.",
            f"The held-out {drawn} of each domain must be independent draws from it; "
            f"{self.n_measured:,} forget rows were measured.",
        ]
        if self.read_as_copies:
            limits.append(
                "More rows are equal than chance explains. They were read both as separate "
                "draws and as copies, and each bound is the weaker of the two."
            )
        if not self.overlap_checked:
            limits.append("It was not checked that no model was trained on these rows.")
        return limits
