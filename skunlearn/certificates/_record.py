"""The certificate of a selection."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from .._data.groups import Label
from ..bounds import Bound
from ..tradeoff import TradeOff
from ._audit import Certificate
from ._guarantee import Levels
from ._ids import ids_match
from ._kept import KeptRows
from ._planning import Geometry, planning_bound
from ._report import Report
from ._seal import Seal
from ._wording import explain_selection


class FamilyMisfitWarning(UserWarning):
    """The rows plainly contradict the family that a certificate assumes."""


@dataclass(frozen=True)
class Group:
    """One population: its label, its number of rows, and how many of them go."""

    label: Label
    n_rows: int
    n_removed: int


@dataclass(frozen=True, repr=False)
class SelectionCertificate(Certificate, Levels, KeptRows):
    """What deleting the selected rows guarantees. Print it and it explains itself.

    It is a :class:`Guarantee` that holds, for all populations together, with
    probability at least ``1 - delta``.

    Attributes
    ----------
    n_removed : int
        The number of forget rows deleted.
    delta : float
        The probability that the guarantee fails.
    family : str or None
        The name of the assumed family; None for a distribution-free certificate.
    subject : str
        What the guarantee is about.
    assumptions : tuple of str
        What it takes for granted.
    warnings : tuple of str
        Signs in the data that an assumption is false.
    nothing_deleted, everything_deleted : Levels
        The same guarantee at both ends of the budget, for comparison.
    n_forget, n_retain : int
        The sizes of the samples.
    forget_groups, retain_groups : tuple of Group
        The populations, if groups were given, in the order of ``removals`` and of
        ``preservations``.
    geometry : Geometry or None
        For a shift family, the dimension and an estimate of Delta.
    strategy, metric : str
        How the rows were chosen.
    seed : int
        The ``random_state`` that reproduces the selection and the certificate.
    removed_digest : str
        The SHA-256 digest of the removed ids; see :meth:`matches`.
    library_version : str
        The version of skunlearn that issued it.
    seal : Seal or None
        The time, and what :meth:`verify` compares with. It plays no part in ``==``, and is
        None in a file of format version 1.
    """

    _kind: ClassVar[str] = "selection"

    delta: float
    family: str | None
    subject: str
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    nothing_deleted: Levels
    everything_deleted: Levels
    n_forget: int
    n_retain: int
    forget_groups: tuple[Group, ...]
    retain_groups: tuple[Group, ...]
    geometry: Geometry | None
    strategy: str
    metric: str
    seed: int
    removed_digest: str
    library_version: str
    seal: Seal | None = field(default_factory=Seal, compare=False)

    def __post_init__(self) -> None:
        if not (0 < self.delta < 1 and 0 <= self.n_removed <= self.n_forget):
            raise ValueError(
                "A certificate needs 0 < delta < 1 and 0 <= n_removed <= n_forget."
            )
        shape = len(self.forget_groups) or 1, len(self.retain_groups) or 1
        for levels in (self.nothing_deleted, self, self.everything_deleted):
            if (len(levels.removals), len(levels.preservations)) != shape:
                raise ValueError("A certificate needs one curve for each population.")

    @property
    def removal_by_group(self) -> dict[Label, TradeOff]:
        """The removal curve of each forget group; in a shift family, ``shift`` is alpha."""
        return dict(zip(self._labels()[0], self.removals, strict=False))

    @property
    def preservation_by_group(self) -> dict[Label, TradeOff]:
        """The preservation curve of each retain group."""
        return dict(zip(self._labels()[1], self.preservations, strict=False))

    def planning_bound(self, Delta: float, **settings: Any) -> Bound:
        """The matching proposition's bound for these sizes, given the true ``Delta``.

        It is :func:`~skunlearn.bounds.random_removal` or
        :func:`~skunlearn.bounds.selective_removal`, with further ``settings`` passed on.
        Where no proposition describes this fit, the result's ``caveat`` says why.
        """
        return planning_bound(self, Delta, **settings)

    def matches(self, removed_ids: Iterable[Any]) -> bool:
        """Whether these ids, in any order, are those that were certified as removed.

        After ``select`` they are the selection's ``removed_ids``, or its
        ``removed_indices`` if it has none. After ``fit`` they are the
        ``removed_forget_indices_``.
        """
        return ids_match(removed_ids, self.removed_digest)

    @property
    def _n_kept(self) -> int:
        return self.n_forget + self.n_retain - self.n_removed

    def _labels(self) -> tuple[list[Label], list[Label]]:
        return [g.label for g in self.forget_groups], [g.label for g in self.retain_groups]

    def _report(self) -> Report:
        return explain_selection(self)
