"""Issuing the certificate of a selection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._data.groups import Grouping
from .._data.ranking import Ranking
from .._data.samples import Samples
from .._typing import Estimator, Positions
from .._version import __version__
from ..families import Family
from ..families._shift import ShiftEstimate
from ._copies import draw_without_copies
from ._distribution_free import DistributionFreeEvidence
from ._evidence import Evidence
from ._holdout import Draw, draw_rows
from ._parametric import MedianEvidence, ParametricEvidence
from ._planning import Geometry
from ._record import Group, SelectionCertificate
from ._weaker import WeakerEvidence

_INDEPENDENT = (
    "Within each {0}, the {1} are independent draws from one distribution (i.i.d.)."
)
_UNITS = (
    "Rows that share an id are one unit, of which at most one row was measured. The "
    "distributions are those of the rows, so a unit counts as much as its rows together."
)
_WEIGHTS = (
    "Rows count by their sample_weight: the distributions and the edited data are those "
    "of the weighted rows."
)
_HEAVIEST = "The distributions hold nothing heavier than the heaviest {0} in the table."
_MEDIAN_UNWEIGHTED = "The two medians treat unequal weights as equal."
_EQUAL_ROWS = {
    False: "Any equal rows were read as separate draws, since chance explains them.",
    True: "More rows are equal than chance explains. They were read both as separate draws "
    "and as copies of one draw, and this is the weaker of the two results.",
}
FOUND_MASK = (
    "DomainFinder fitted the flags to these rows, which makes the two sets differ even "
    "where the domains do not."
)
_NOT_TUNED = (
    "The features were not fitted to these rows beforehand, and the seed, witness and "
    "family were not chosen by looking at certificates."
)


def gather_evidence(
    samples: Samples, family: Family | None, witness: Estimator, delta: float, seed: int
) -> Evidence:
    # Streams of their own, so that neither depends on the strategy or on the other.
    rng, copies_rng = (np.random.default_rng([seed, stream]) for stream in (2, 3))
    read: Callable[[Draw], Evidence]
    if family is None:
        limits = DistributionFreeEvidence.limits(samples, witness)
        read = partial(DistributionFreeEvidence, samples, classifier=witness, delta=delta)
    else:
        kind = MedianEvidence if family._statistic == "median" else ParametricEvidence
        limits = kind.limits(samples)
        read = partial(kind, samples, family=family, delta=delta, rng=rng)
    draw = draw_rows(samples, limits, rng)
    # A family measures every row, and hashing them all would double its cost.
    quick = family is not None
    second = draw_without_copies(samples.views(), draw, limits, copies_rng, quick=quick)
    evidence = read(draw)
    if second is None:
        return evidence
    try:
        return WeakerEvidence(evidence, read(second))
    except ValueError as error:
        error.add_note("Many rows are copies of each other, and count as one here.")
        raise


def _assumptions(
    samples: Samples, evidence: Evidence, family: Family | None
) -> tuple[str, ...]:
    has_groups = samples.forget_groups.labels or samples.retain_groups.labels
    drawn = "row" if samples.units is None else "unit"
    found = [_INDEPENDENT.format("group" if has_groups else "set", f"{drawn}s")]
    if samples.units is not None:
        found.append(_UNITS)
    if samples.weights is not None:
        found.append(_WEIGHTS)
        found += [_MEDIAN_UNWEIGHTED] if family and family._statistic == "median" else []
    if len(found) > 1:
        found.append(_HEAVIEST.format(drawn))
    equal_rows = _EQUAL_ROWS[isinstance(evidence, WeakerEvidence)]
    return (*found, equal_rows, _NOT_TUNED, *evidence.assumptions)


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
    geometry, estimate = None, evidence.estimate
    if family is not None and isinstance(estimate, ShiftEstimate):
        is_plain = samples.units is None and samples.weights is None
        is_plain = is_plain and not isinstance(evidence, WeakerEvidence)
        fixed = fixed_budget and is_plain and not samples.learns_features
        geometry = Geometry.of(estimate, len(levels.removals), family._statistic, fixed)
    return SelectionCertificate(
        n_removed=levels.n_removed,
        removals=levels.removals,
        preservations=levels.preservations,
        family=None if family is None else type(family).__name__,
        subject=evidence.subject,
        assumptions=_assumptions(samples, evidence, family),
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
