"""The certificate of a selection."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from ..tradeoff import TradeOff
from ._audit import AuditRecord
from ._report import Report
from ._wording import explain_selection


class FamilyMisfitWarning(UserWarning):
    """The rows plainly contradict the family that a certificate assumes."""


@dataclass(frozen=True)
class Levels:
    """What is certified when ``n_removed`` rows are deleted.

    With p the certificate's subject, p1 the forget law and q1 the retain law:

    Attributes
    ----------
    n_removed : int
        The number of forget rows deleted.
    removal : TradeOff
        ``T(p, p1)`` lies on or below this curve.
    preservation : TradeOff
        ``T(p, q1)`` lies on or above this curve.
    """

    n_removed: int
    removal: TradeOff
    preservation: TradeOff

    @property
    def alpha(self) -> float | None:
        """The least distance from the forget law; None without a shift family."""
        return getattr(self.removal, "shift", None)

    @property
    def epsilon(self) -> float | None:
        """The greatest distance from the retain law; None without a shift family."""
        return getattr(self.preservation, "shift", None)

    @property
    def removal_tv(self) -> float:
        """A lower bound on TV(p, p1)."""
        return self.removal.tv()

    @property
    def removal_kl(self) -> float:
        """A lower bound on KL(p1 || p)."""
        return self.removal.kl()

    @property
    def preservation_tv(self) -> float:
        """An upper bound on TV(p, q1)."""
        return self.preservation.tv()

    @property
    def preservation_kl(self) -> float:
        """An upper bound on KL(q1 || p)."""
        return self.preservation.kl()


@dataclass(frozen=True, repr=False)
class Certificate(AuditRecord, Levels):
    """What deleting the selected rows guarantees. Print it and it explains itself.

    It has the attributes of :class:`Levels`, which hold together with probability at
    least ``1 - delta``, and these:

    Attributes
    ----------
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

    def matches(self, removed_ids: Iterable[Any]) -> bool:
        """Whether these ids, in any order, are those that were certified as removed.

        After ``select`` they are the selection's ``removed_ids``, and after ``fit``
        the ``removed_forget_indices_``.
        """
        return digest_ids(removed_ids) == self.removed_digest

    def _report(self) -> Report:
        return explain_selection(self)


def digest_ids(ids: Iterable[Any]) -> str:
    """SHA-256 of the sorted ids: integers as 64-bit words, others as JSON strings."""
    listed = ids if hasattr(ids, "__array__") else list(ids)
    index = pd.Index(listed, copy=False, tupleize_cols=False)
    if index.empty or (index.inferred_type == "integer" and index.max() < 2**63):
        words = index.to_numpy(dtype="<i8")
        words = words if index.is_monotonic_increasing else np.sort(words)
        return hashlib.sha256(np.ascontiguousarray(words).data).hexdigest()
    texts = [
        ", ".join(map(str, each)) if isinstance(each, tuple) else str(each)
        for each in index.tolist()
    ]
    return hashlib.sha256(json.dumps(sorted(texts)).encode()).hexdigest()
