"""What one call keeps in memory to speed up the next, and the start that it gives."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._glm._objective import Objective
from .._typing import Floats, Mask
from ._preconditioner import Preconditioner
from ._training import TrainingTable


@dataclass(frozen=True)
class Cache:
    """It depends on rows that may go, so it stays out of pickles."""

    preconditioner: Preconditioner | None = None
    row_norms: Floats | None = None
    #: What training left of the gradient. After a release it would give the noise away.
    gradient: Floats | float = 0.0

    @classmethod
    def after(
        cls, stored: Any, table: TrainingTable, keep: Mask, gradient: Any = 0.0
    ) -> Self:
        """The cache for the rows ``keep``. A pipeline makes its features anew."""
        if table.design is None:
            return cls(stored and stored.for_survivors(None), None, gradient)
        return cls(
            stored and stored.for_survivors(keep), table.design.row_norms[keep], gradient
        )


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
    change = np.abs(removed.design.times(step)).max()
    return start + step if objective.loss.concordance * change < 1 else start, stored
