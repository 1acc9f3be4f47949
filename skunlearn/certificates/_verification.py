"""Checking a certificate against the rows and the model that remain."""

from dataclasses import dataclass, field

from .._data.probes import ALL_COLUMNS
from ._report import Report, Section
from ._seal import Seal

_SUBJECTS = {
    "X": "The rows",
    "y": "The rows' labels",
    "sample_weight": "The rows' weights",
    "ids": "The rows' ids",
    "model": "The model's parameters",
}


@dataclass(repr=False)
class Verification:
    """The result of ``verify``. Its ``bool`` is the verdict, and printing it says why.

    It is true if the rows were compared with the certificate's, and no check failed.

    Attributes
    ----------
    passed, failed, not_checked : list of str
        A sentence for each check that held, that did not, and that could not be made.
    """

    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    _has_compared_rows: bool = False

    def __bool__(self) -> bool:
        return self._has_compared_rows and not self.failed

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        title = "Verified" if self else "NOT VERIFIED"
        lists = {"Failed": self.failed, "Passed": self.passed}
        lists["Could not be checked"] = self.not_checked
        return Report(title, [Section(*each) for each in lists.items()])

    def _add(self, holds: bool, if_so: str, if_not: str) -> None:
        (self.passed if holds else self.failed).append(if_so if holds else if_not)

    def _count(self, n_rows: int, expected: int) -> None:
        self._add(
            n_rows == expected,
            f"There are {expected:,} rows, as certified.",
            f"There are {n_rows:,} rows, and {expected:,} were certified to remain.",
        )

    def _open(self, seal: Seal | None) -> bool:
        """Whether there are digests to compare with. If not, it notes why."""
        if seal is not None and seal.has("X"):
            return True
        cause = "was issued by fit, and not by select"
        if seal is None:
            cause = "has format version 1"
        elif seal.entries:
            cause = "is superseded, and its key is gone"
        self.not_checked.append(f"The rows cannot be compared: the certificate {cause}.")
        return False

    def _compare_features(self, seal: Seal, content: int | None) -> None:
        if content is None:
            self.failed.append(f"X lacks some of the {seal.width:,} certified features.")
            return
        self._compare(seal, "X", content)
        self._has_compared_rows = True
        if not seal.is_exact:
            count = seal.width if ALL_COLUMNS in seal.compared else len(seal.compared)
            self.not_checked.append(
                f"The rows were told apart by {count:,} of their {seal.width:,} features, "
                "in single precision. Any other change to a cell does not show."
            )

    def _compare(self, seal: Seal, name: str, content: object) -> None:
        """``content`` is None if the caller has not given that argument."""
        subject = _SUBJECTS[name]
        if content is None and seal.has(name):
            self.not_checked.append(f"{subject} were not given; pass {name}=.")
        elif content is not None and not seal.has(name):
            self.not_checked.append(f"{subject} are not recorded in the certificate.")
        elif content is not None:
            agrees, differs = "are the certified ones.", "are not the certified ones."
            holds = seal.confirms(name, content)
            self._add(holds, f"{subject} {agrees}", f"{subject} {differs}")
