"""The certificate of a selection."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from .._data.groups import Label
from ..bounds import Bound
from ..tradeoff import TradeOff
from ._audit import Certificate
from ._guarantee import Levels
from ._planning import Geometry, planning_bound
from ._report import Report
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
class SelectionCertificate(Certificate, Levels):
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
        return digest_ids(removed_ids) == self.removed_digest

    def _labels(self) -> tuple[list[Label], list[Label]]:
        return [g.label for g in self.forget_groups], [g.label for g in self.retain_groups]

    def _report(self) -> Report:
        return explain_selection(self)


def digest_ids(ids: Iterable[Any]) -> str:
    """SHA-256 of the sorted ids: integers as 64-bit words, others as JSON strings."""
    listed = ids if hasattr(ids, "__array__") else list(ids)
    index = pd.Index(listed, copy=False, tupleize_cols=False)
    if index.empty or (
        index.inferred_type == "integer"
        and (index.dtype.kind == "i" or index.max() < 2**63)
    ):
        words = index.to_numpy(dtype="<i8")
        words = np.sort(words) if np.any(words[1:] < words[:-1]) else words
        return hashlib.sha256(np.ascontiguousarray(words).data).hexdigest()
    texts = [
        ", ".join(map(str, each)) if isinstance(each, tuple) else str(each)
        for each in index.tolist()
    ]
    return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()
