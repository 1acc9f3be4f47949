"""Issuing the certificate of a selection."""

from typing import Any

import numpy as np

from .._data.groups import Grouping
from .._data.ranking import Ranking
from .._data.samples import Samples
from .._typing import Estimator, Positions
from .._version import __version__
from ..families import Family
from ..families._shift import ShiftEstimate
from ._distribution_free import DistributionFreeEvidence
from ._evidence import Evidence
from ._parametric import MedianEvidence, ParametricEvidence
from ._planning import Geometry
from ._record import Group, SelectionCertificate

_INDEPENDENT = (
    "Within each {0}, the rows are independent draws from one distribution (i.i.d.)."
)
_NOT_TUNED = (
    "The features were not fitted to these rows beforehand, and the seed, witness and "
    "family were not chosen by looking at certificates."
)


def gather_evidence(
    samples: Samples,
    family: Family | None,
    witness: Estimator,
    delta: float,
    rng: np.random.Generator,
) -> Evidence:
    if family is None:
        return DistributionFreeEvidence(samples, witness, delta, rng)
    kind = MedianEvidence if family._statistic == "median" else ParametricEvidence
    return kind(samples, family, delta, rng)


def issue(
    evidence: Evidence,
    samples: Samples,
    ranking: Ranking,
    removed: Positions,
    family: Family | None,
    fixed_budget: bool,
    **record: Any,
) -> SelectionCertificate:
    """The certificate for deleting the rows at ``removed``, the first of ``ranking``."""
    budgets = np.array([0, len(removed), samples.n_forget])
    before, levels, after = evidence.levels(ranking, budgets)
    geometry, estimate = None, getattr(evidence, "estimate", None)
    if family is not None and isinstance(estimate, ShiftEstimate):
        fixed = fixed_budget and not samples.learns_features
        geometry = Geometry.of(estimate, len(levels.removals), family._statistic, fixed)
    unit = (
        "group" if samples.forget_groups.labels or samples.retain_groups.labels else "set"
    )
    return SelectionCertificate(
        n_removed=levels.n_removed,
        removals=levels.removals,
        preservations=levels.preservations,
        family=None if family is None else type(family).__name__,
        subject=evidence.subject,
        assumptions=(_INDEPENDENT.format(unit), _NOT_TUNED, *evidence.assumptions),
        warnings=evidence.misfits,
        nothing_deleted=before,
        everything_deleted=after,
        n_forget=samples.n_forget,
        n_retain=samples.n_retain,
        forget_groups=_groups(samples.forget_groups, removed),
        retain_groups=_groups(samples.retain_groups, removed[:0]),
        geometry=geometry,
        library_version=__version__,
        **record,
    )


def _groups(grouping: Grouping, removed: Positions) -> tuple[Group, ...]:
    if grouping.codes is None:
        return ()
    counts = np.bincount(grouping.codes[removed], minlength=len(grouping.labels))
    return tuple(map(Group, grouping.labels, grouping.sizes.tolist(), counts.tolist()))
