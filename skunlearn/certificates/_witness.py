"""Scores that tell forget rows from retain rows, with bounds on their rounding.

Equal rows can get scores that differ in the last bits. Taken at face value, that
would separate two samples of one discrete law.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.base import clone

from .._data.held import HeldRows
from .._data.passes import Block
from .._data.rows import Rows, stack
from .._data.threads import parallel_map, serial_blas
from .._meta import classifier_scores
from .._typing import Estimator, Floats, Positions
from ._directions import discriminants, group_alike

#: Maps a block to its rows' scores, high for forget, and a bound on each one's error.
#: There is a row of scores for each witness, and their errors may share one.
Witnesses: TypeAlias = Callable[[Block], tuple[Floats, Floats]]

# A classifier's arithmetic is unknown; this covers one that works in float32.
_CLASSIFIER_ERROR = 1e-5
# As a share of the scores' spread, an error too small to weaken the certificate.
_NEGLIGIBLE = 4e-3
# Sparse rows this wide are first cut down to the columns that they use.
_WIDE = 10_000
# On wide rows only some populations are compared at a time, so that their means stay small.
_MAX_COMPARED_VALUES, _MIN_COMPARED = 2**22, 16


@np.errstate(all="ignore")
def linear_teams(forget: list[Rows], retain: Rows) -> list[list[int]]:
    """Which populations share a linear witness, from the rows to fit on of each."""
    if len(forget) == 1:
        return [[0]]
    teams, size = [], max(_MIN_COMPARED, _MAX_COMPARED_VALUES // retain.n_features)
    for start in range(0, len(forget), size):
        samples = _without_empty_columns([*forget[start : start + size], retain])[1]
        *own, others = _hold(samples, max_values=0)
        teams += [[start + at for at in team] for team in group_alike(own, others)]
    return teams


@np.errstate(all="ignore")
def linear_witnesses(forget: list[Rows], retain: Rows, centre: Floats) -> Witnesses:
    """``forget`` has the rows to fit on of each witness."""
    directions = np.zeros((retain.n_features, len(forget)), retain.dtype)
    # The standard bound for an inner product of d terms, with room for the subtraction.
    rounding = float(np.finfo(retain.dtype).eps) * (retain.n_features + 2)
    used, samples = _without_empty_columns([*forget, retain])
    with serial_blas():
        *own, others = _hold(samples)
        directions[used] = discriminants(own, others).T
        # With one length for them all, they share a bound on their errors.
        lengths = np.linalg.norm(directions, axis=0)
        directions *= lengths.max() / np.where(lengths > 0, lengths, np.inf)
        per_length = rounding * float(lengths.max())
        # Both error bounds below are true. The first reuses the distances of a dense block,
        # but is too loose where the features' units differ widely.
        by_length = not any(each.is_sparse for each in samples)
        if by_length:
            pair = own[-1], others
            tried = [each.project(directions) for each in pair]
            length = np.sqrt(max(each.squares.sum() / len(each) for each in pair))
            spread = np.concatenate(tried).std(axis=0).min()
            by_length = bool(per_length * length < _NEGLIGIBLE * spread)

    return partial(
        _linear_scores, centre, directions, rounding, per_length if by_length else 0
    )


def _linear_scores(
    centre: Floats, directions: Floats, rounding: float, per_length: float, block: Block
) -> tuple[Floats, Floats]:
    rows = block.centred(centre)
    scores = rows.project(directions).T
    if per_length:
        return scores, per_length * np.sqrt(rows.row_squares)
    return scores, rounding * rows.project_magnitudes(directions).T


def classifier_witnesses(
    classifier: Estimator, forget: list[Rows], retain: Rows
) -> Witnesses:
    others, copies, typical = retain.take(), [], []
    for own in forget:
        training = stack([own.take(), others])
        is_forget = np.repeat([1, 0], [len(own), len(retain)])
        copies.append(clone(classifier).fit(training, is_forget))
        typical.append([np.median(np.abs(classifier_scores(copies[-1], training)))])

    def score(block: Block) -> tuple[Floats, Floats]:
        scores = np.array([classifier_scores(each, block.values) for each in copies])
        return scores, _CLASSIFIER_ERROR * (np.abs(scores) + typical)

    return score


def _hold(samples: list[Rows], max_values: float = np.inf) -> list[HeldRows]:
    # Measured from one of the rows, a constant column has exactly no variance.
    origin = np.ones(1) @ samples[-1].read(slice(0, 1))
    # The retain rows and one population are not worth starting a thread.
    with parallel_map(len(samples) - 1) as run_all:
        return list(run_all(lambda rows: HeldRows(rows, origin, max_values), samples))


def _without_empty_columns(samples: list[Rows]) -> tuple[slice | Positions, list[Rows]]:
    """Most columns of hashed text are empty in so few rows, and would cost the most."""
    if samples[0].n_features < _WIDE or not all(each.is_sparse for each in samples):
        return slice(None), samples
    values = [each.take() for each in samples]
    is_used = np.arange(samples[0].n_features) == 0
    for each in values:
        is_used[each.indices] = True
    used = np.flatnonzero(is_used)
    return used, [Rows(each[:, used], "X") for each in values]
