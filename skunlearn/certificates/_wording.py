"""A selection's certificate in plain words."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ._report import Report, Section, confidence, round_down, round_up

if TYPE_CHECKING:
    from ._record import Certificate, Levels

_BOUNDS: list[tuple[str, str, Callable[[float], str]]] = [
    ("removal alpha >=", "alpha", round_down),
    ("removal TV >=", "removal_tv", round_down),
    ("removal KL >=", "removal_kl", round_down),
    ("preservation epsilon <=", "epsilon", round_up),
    ("preservation TV <=", "preservation_tv", round_up),
    ("preservation KL <=", "preservation_kl", round_up),
]


def explain_selection(c: Certificate) -> Report:
    action = (
        f"Deleted {c.n_removed:,} of {c.n_forget:,} forget rows and kept all "
        f"{c.n_retain:,} retain rows."
    )
    limits = [
        "It speaks of the data, not of any model trained on them, and is no promise "
        "of privacy for a single row."
    ]
    if c.family is None:
        limits.append("It has no alpha or epsilon: naming a family gives them.")
    record = [
        f"Strategy {c.strategy}, metric {c.metric}, seed {c.seed}, skunlearn "
        f"{c.library_version}.",
        f"Removed ids: SHA-256 {c.removed_digest}",
    ]
    doubts = [f"{warning} The guarantee may not hold." for warning in c.warnings]
    return Report(
        f"Unlearning certificate ({c.family or 'distribution-free'})",
        [
            Section("Warning: the data contradict an assumption", doubts),
            Section("Subject", [action, c.subject]),
            Section(
                f"Guarantee, with confidence {confidence(c.delta)}",
                [_removal(c), _preservation(c)],
            ),
            Section(
                "What the deletion adds",
                ["Distinct domains are apart before any deletion, so compare:"],
                _comparison(c),
            ),
            Section("Assumptions", list(c.assumptions)),
            Section("Limits", limits),
            Section("Record", record),
        ],
    )


def _removal(levels: Levels) -> str:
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


def _preservation(levels: Levels) -> str:
    if levels.preservation_tv >= 1:
        return (
            "Preservation: nothing could be certified. The subject may be wholly "
            "unlike the retain distribution."
        )
    return (
        "Preservation: the probability of any event differs between the subject and "
        f"the retain distribution by at most {round_up(levels.preservation_tv)}."
    )


def _comparison(c: Certificate) -> list[list[str]]:
    columns = [c.nothing_deleted, c, c.everything_deleted]
    return [["", "nothing deleted", "this selection", "everything deleted"]] + [
        [label, *(show(getattr(levels, name)) for levels in columns)]
        for label, name, show in _BOUNDS
        if getattr(c, name) is not None
    ]
