"""A copy of a sample of rows minus a centre, for a search that reads them many times."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._typing import Floats
from .centred import Centred, centre_rows
from .passes import Block, Job, add_up
from .rows import Rows
from .threads import parallel_map


class HeldRows:
    """The rows ``z = x - centre``, with their columns' ``sums`` and ``squares``.

    Dense rows with more than ``max_values`` are not copied, but read again each time.
    """

    def __init__(self, rows: Rows, centre: Floats, max_values: float = math.inf) -> None:
        is_copied = rows.is_sparse or len(rows) * rows.n_features <= max_values

        def hold(block: Block) -> tuple:
            z = centre_rows(block.values, centre)
            held = (z, block.rows) if is_copied else None
            return held, z.combine(np.ones(len(block))), z.column_squares()

        blocks, sums, squares = zip(*rows.reduce(Job(hold, list)), strict=True)
        self._rows, self._centre, self._blocks = rows, centre, blocks if is_copied else ()
        self.sums, self.squares = add_up([*sums]), add_up([*squares])

    def __len__(self) -> int:
        return len(self._rows)

    def project(self, directions: Floats) -> Floats:
        """``z @ directions``."""
        return np.concatenate(self._each(lambda z, _: z.project(directions)))

    def combine(self, weights: Floats) -> Floats:
        """``weights @ z``."""
        return add_up(self._each(lambda z, rows: z.combine(weights[rows])))

    def scatter_times(self, directions: Floats, offsets: Floats) -> Floats:
        """``(z @ directions - offsets).T @ z``, reading each block only once."""
        return add_up(
            self._each(lambda z, _: z.combine((z.project(directions) - offsets).T))
        )

    def _each(self, function: Callable[[Centred, slice], Any]) -> list:
        if not self._blocks:
            centre = self._centre
            return self._rows.reduce(
                Job(lambda b: function(b.centred(centre), b.rows), list)
            )

        def apply(block: tuple[Centred, slice]) -> Any:
            with np.errstate(all="ignore"):
                return function(*block)

        with parallel_map(len(self._blocks)) as run_all:
            return list(run_all(apply, self._blocks))
