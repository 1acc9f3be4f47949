"""Hiding some of the flagged rows among the unflagged ones, in whole units."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from .._data.hashing import Keys
from .._typing import Positions
from ._threshold import MIN_KNOWN, count_to_hide, n_hidden_needed


@dataclass(frozen=True)
class Hiding:
    """The positions in the table of the flagged rows, by the part that they play."""

    known: Positions
    #: One row of each hidden unit.
    counted: Positions

    @classmethod
    def draw(
        cls,
        flagged: Positions,
        units: Positions | Keys,
        recall: float,
        delta: float,
        rng: np.random.Generator,
    ) -> Self:
        """``units`` is the same for the ``flagged`` rows of one unit."""
        codes, distinct = pd.factorize(units)
        if len(distinct) < (needed := n_flags_needed(recall, delta)):
            counted = " (equal rows, or the rows of one id, count as one)"
            raise ValueError(
                f"recall={recall} at delta={delta} needs at least {needed:,} flags; got "
                f"{len(distinct):,}{counted * (len(distinct) < len(codes))}. Flag more of "
                "the domain at random, or ask for a lower recall."
            )
        is_hidden = rng.permutation(len(distinct)) < count_to_hide(
            len(distinct), recall, delta
        )
        firsts = flagged[np.unique(codes, return_index=True)[1]]
        return cls(flagged[~is_hidden[codes]], firsts[is_hidden])


def n_flags_needed(recall: float, delta: float) -> int:
    return n_hidden_needed(recall, delta) + MIN_KNOWN
