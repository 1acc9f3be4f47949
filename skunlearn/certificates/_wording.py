"""The certificates of selections, in plain words."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ._guarantee import Guarantee, shifts_of
from ._report import Report, Section, confidence, round_down, round_up

if TYPE_CHECKING:
    from ._joint import JointCertificate
    from ._record import SelectionCertificate

_BOUNDS: list[tuple[str, str, Callable[[float], str]]] = [
    ("removal alpha >=", "alpha", round_down),
    ("removal TV >=", "removal_tv", round_down),
    ("removal KL >=", "removal_kl", round_down),
    ("preservation epsilon <=", "epsilon", round_up),
    ("preservation TV <=", "preservation_tv", round_up),
    ("preservation KL <=", "preservation_kl", round_up),
]
_COMPARE = "Distinct domains are apart before any deletion, so compare:"
_DATA_ONLY = (
    "It speaks of the data, not of any model trained on them, and is no promise of "
    "privacy for a single row."
)


def explain_selection(c: SelectionCertificate) -> Report:
    action = (
        f"Deleted {c.n_removed:,} of {c.n_forget:,} forget rows and kept all "
        f"{c.n_retain:,} retain rows."
    )
    limits = [_DATA_ONLY]
    if c.family is None:
        limits.append("It has no alpha or epsilon: naming a family gives them.")
    record = [
        f"Strategy {c.strategy}, metric {c.metric}, seed {c.seed}, skunlearn "
        f"{c.library_version}.",
        f"Removed ids: SHA-256 {c.removed_digest}",
    ]
    record += [f"Issued at {c.seal.time}."] if c.seal else []
    columns: dict[str, Guarantee] = {"nothing deleted": c.nothing_deleted}
    columns |= {"this selection": c, "everything deleted": c.everything_deleted}
    return Report(
        f"Unlearning certificate ({c.family or 'distribution-free'})",
        [
            _doubts(c.warnings),
            Section("Subject", [action, c.subject]),
            _guarantee(c, c.delta),
            _by_population(c),
            Section("What the deletion adds", [_COMPARE], _table(columns)),
            Section("Assumptions", list(c.assumptions)),
            Section("Limits", limits),
            Section("Record", record),
        ],
    )


def explain_joint(c: JointCertificate) -> Report:
    subject = (
        "The guarantee is about the product of the models fitted to the edited data of "
        "each modality, and not about those data themselves."
    )
    numbered = list(enumerate(c.parts, 1))
    parts = [
        f"Part {number} ({part.family}): deleted {part.n_removed:,} of {part.n_forget:,} "
        f"forget rows; delta {part.delta:g}; removed ids SHA-256 {part.removed_digest}"
        for number, part in numbered
    ]
    assumptions = ["Within each domain, the modalities are independent of one another."]
    assumptions += [
        f"Part {n}: {each}" for n, part in numbered for each in part.assumptions
    ]
    return Report(
        f"Unlearning certificate (composed of {len(parts)} parts)",
        [
            _doubts(f"Part {n}: {each}" for n, part in numbered for each in part.warnings),
            Section("Subject", [subject, *parts]),
            _guarantee(c, c.delta),
            Section("Levels", [], _table({"all parts together": c})),
            Section("Assumptions", assumptions),
            Section("Limits", [_DATA_ONLY]),
        ],
    )


def _doubts(warnings: Iterable[str]) -> Section:
    doubts = [f"{warning} The guarantee may not hold." for warning in warnings]
    return Section("Warning: an assumption is contradicted", doubts)


def _guarantee(levels: Guarantee, delta: float) -> Section:
    claims = [_removal(levels), _preservation(levels)]
    if len(levels.removals) + len(levels.preservations) > 2:
        claims.append(
            "These are the weakest of the populations' guarantees, which all hold together."
        )
    return Section(f"Guarantee, with confidence {confidence(delta)}", claims)


def _by_population(c: SelectionCertificate) -> Section:
    rows = [
        [f"{side} {group.label}", f"{group.n_rows:,}", f"{group.n_removed:,}"]
        + [f"{sign} {show(value)}" for value in (curve.tv(), *shifts_of([curve]))]
        for side, sign, show, groups, curves in [
            ("forget", ">=", round_down, c.forget_groups, c.removals),
            ("retain", "<=", round_up, c.retain_groups, c.preservations),
        ]
        for group, curve in zip(groups, curves, strict=False)
    ]
    header = ["", "rows", "deleted", "TV", *["distance"] * (c.alpha is not None)]
    return Section("By population", [], [header, *rows] if rows else None)


def _removal(levels: Guarantee) -> str:
    if levels.removal_tv <= 0:
        return (
            "Removal: nothing could be certified. These rows do not show that the "
            "subject differs from the forget distribution: the two may be alike, or "
            "the rows too few."
        )
    return (
        "Removal: the subject can be told from the forget distribution. The total "
        f"variation (TV) between them is at least {round_down(levels.removal_tv)}, "
        "where 0 is identical and 1 is disjoint."
    )


def _preservation(levels: Guarantee) -> str:
    if levels.preservation_tv >= 1:
        return (
            "Preservation: nothing could be certified. The subject may be wholly "
            "unlike the retain distribution."
        )
    return (
        "Preservation: the probability of any event differs between the subject and "
        f"the retain distribution by at most {round_up(levels.preservation_tv)}."
    )


def _table(columns: dict[str, Guarantee]) -> list[list[str]]:
    rows = [["", *columns]]
    for label, name, show in _BOUNDS:
        values = [getattr(levels, name) for levels in columns.values()]
        if None not in values:
            rows.append([label, *map(show, values)])
    return rows
