"""The certificate of a mask that was found."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ..certificates import Certificate, Seal
from ..certificates._ids import ids_match
from ..certificates._kept import KeptRows
from ..certificates._report import Report, Section, confidence, round_down

UNITS = {
    "rows": "rows",
    "equal rows": "rows, where equal rows count as one",
    "ids": "ids, each with all its rows",
}


@dataclass(frozen=True, repr=False)
class DomainCertificate(Certificate, KeptRows):
    """How much of a domain a mask holds. ``verify`` takes the rows outside the mask.

    Attributes
    ----------
    recall : float
        The mask holds at least this share of the domain's units in the table.
    delta : float
        The probability that it does not.
    unit : {"rows", "equal rows", "ids"}
        What was hidden, counted and returned whole.
    n_rows, n_flagged, n_found : int
        The rows in the table, those that were flagged, and those in the mask.
    n_hidden : int
        The flagged units that were kept from the score, and set its threshold.
    estimated_size : float
        The number of the domain's rows in the table. It is not certified.
    estimated_outside : float
        The share of the mask that lies outside the domain. It is not certified.
    classifier : str
    seed : int
        The ``random_state`` that gives this mask again.
    removed_digest : str
        The SHA-256 digest of the ids in the mask; see :meth:`matches`.
    library_version : str
    seal : Seal
    """

    _kind: ClassVar[str] = "domain"

    recall: float
    delta: float
    unit: str
    n_rows: int
    n_flagged: int
    n_found: int
    n_hidden: int
    estimated_size: float
    estimated_outside: float
    classifier: str
    seed: int
    removed_digest: str
    library_version: str
    seal: Seal | None = field(compare=False)

    def __post_init__(self) -> None:
        is_ordered = 0 < self.n_hidden <= self.n_flagged <= self.n_found <= self.n_rows
        if not (0 < self.recall < 1 and 0 < self.delta < 1 and is_ordered):
            raise ValueError(
                "It needs a recall and a delta in (0, 1), and counts in order."
            )
        if self.unit not in UNITS:
            raise ValueError(f"Its unit must be one of {list(UNITS)}.")

    def matches(self, removed_ids: Iterable[Any]) -> bool:
        """Whether these are the mask's ids, or else its index labels or positions."""
        return ids_match(removed_ids, self.removed_digest)

    @property
    def _n_kept(self) -> int:
        return self.n_rows - self.n_found

    def _report(self) -> Report:
        subject = (
            f"Found {self.n_found:,} of {self.n_rows:,} rows, among them all "
            f"{self.n_flagged:,} that were flagged."
        )
        claim = (
            f"The mask holds at least {round_down(100 * self.recall, 6)}% of the domain's "
            f"{UNITS[self.unit]}, in this table."
        )
        assumption = (
            "What is flagged is a random sample of the domain. Flags from a keyword, or "
            "from a review of the most obvious cases, are not."
        )
        estimates = (
            f"The domain has about {self.estimated_size:,.0f} rows, and about "
            f"{self.estimated_outside:.0%} of the mask lies outside it."
        )
        limits = (
            "It holds for one run. Choosing the recall, the classifier or the seed by the "
            "size of the mask makes it less sure."
        )
        record = [
            f"Classifier {self.classifier}, {self.n_hidden:,} hidden flags, seed "
            f"{self.seed}, skunlearn {self.library_version}.",
            f"Found ids: SHA-256 {self.removed_digest}",
            *([f"Issued at {self.seal.time}."] if self.seal else []),
        ]
        return Report(
            "Domain certificate",
            [
                Section("Subject", [subject]),
                Section(f"Guarantee, with confidence {confidence(self.delta)}", [claim]),
                Section("Assumption", [assumption]),
                Section("Estimates, which are not certified", [estimates]),
                Section("Limits", [limits]),
                Section("Record", record),
            ],
        )
