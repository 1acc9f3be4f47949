"""What one call keeps in memory to speed up the next, and the start that it gives."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._glm import Design, Objective
from .._typing import Floats, Mask
from ._preconditioner import Preconditioner


@dataclass(frozen=True)
class Cache:
    """It depends on rows that may go, so it stays out of pickles."""

    preconditioner: Preconditioner | None = None
    row_norms: Floats | None = None
    #: What training left of the gradient. After a release it would give the noise away.
    gradient: Floats | float = 0.0

    @classmethod
    def after(
        cls, preconditioner: Preconditioner | None, design: Design | None, keep: Mask
    ) -> Cache:
        """For the rows ``keep`` of ``design``, which is None behind a pipeline."""
        if preconditioner is not None:
            preconditioner = preconditioner.for_survivors(None if design is None else keep)
        return cls(preconditioner, None if design is None else design.row_norms[keep])


def head_start(
    objective: Objective, start: Floats, removed_weights: Floats, cache: Cache
) -> tuple[Floats, Preconditioner | None]:
    """A better start and preconditioner, from the removed rows alone, if they are few."""
    stored = cache.preconditioner
    if stored is None or stored.inverse.shape != start.shape:
        return start, None
    gone = np.flatnonzero(removed_weights)
    if not stored.inverse.is_exact or not 0 < 10 * len(gone) <= len(removed_weights):
        return start, stored
    removed = replace(objective, weights=removed_weights, penalty=0.0).restricted(gone)
    pull, outputs = removed.gradient(start)
    if not np.isfinite(pull).all():
        return start, stored
    if stored.can_revise(len(gone)):
        stored = stored.without(objective, gone)
    else:
        stored = replace(stored, lost=removed.hessian_product(outputs), curvatures=None)
    step = stored(pull - cache.gradient)
    change = np.abs(removed.design.map(lambda part: part.times(step))).max()
    return start + step if objective.loss.concordance * change < 1 else start, stored
