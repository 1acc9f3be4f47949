"""Scoring the rows with some witnesses, in the pass that the ranking makes anyway.

Each doubt about rounding counts as an error of the test. Scores are kept in float32, which
sorts twice as fast, and rounding to it keeps every ``>=`` true.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._data.passes import Block
from .._data.rows import Rows
from .._typing import Floats, Positions
from ._threshold_tests import ThresholdTests
from ._witness import Witness


class Measurement:
    """``measured`` has the positions in ``forget`` for each of the witness's populations.

    ``retain`` has the measured rows of the retain populations, ``retain_counts`` of each.
    """

    def __init__(
        self,
        witness: Witness,
        forget: Rows,
        measured: dict[int, Positions],
        retain: Rows,
        retain_counts: list[int],
    ) -> None:
        self._witness, self._populations = witness, list(measured)
        self._retain, self._retain_ends = retain, np.cumsum(retain_counts)[:-1]
        positions = np.concatenate(list(measured.values()))
        columns = np.repeat(np.arange(len(measured)), list(map(len, measured.values())))
        order = np.argsort(positions, kind="stable")
        own = _Measured(positions[order], columns[order].astype(np.int8))
        self._forget = forget.defer(partial(_score_forget, witness), _join, own)

    def finish(self, retain_sizes: Floats, failure: float) -> dict[int, ThresholdTests]:
        """The tests of each of the forget populations."""
        highest, lowest, columns = self._forget.result
        retain = self._retain.map(lambda block: _highest(*self._witness(block)))
        parts = np.split(retain.T, self._retain_ends, axis=1)
        for part in parts:
            part.sort()
        return {
            population: ThresholdTests.measure(
                highest[:, at],
                np.sort(lowest[columns == at]),
                [part[at] for part in parts],
                retain_sizes,
                failure,
            )
            for at, population in enumerate(self._populations)
        }


@dataclass(frozen=True)
class _Measured:
    """The measured rows' ascending ``positions``, and the ``columns`` of their witnesses.

    It is cut like an array with an entry for each row, and is far less to send to a worker.
    """

    positions: Positions
    columns: NDArray

    def __getitem__(self, rows: slice) -> "_Measured":
        own = slice(*self.positions.searchsorted([rows.start, rows.stop]))
        return _Measured(self.positions[own] - rows.start, self.columns[own])


def _score_forget(witness: Witness, block: Block, measured: _Measured) -> tuple:
    """All the rows' highest scores, and the measured rows' lowest in their own columns."""
    scores, errors = witness(block)
    at, own = measured.positions, measured.columns
    lowest = np.subtract(scores[at, own], errors[at, own % errors.shape[1]], dtype="f8")
    # A score that overflowed to NaN would sort last, and must count as a miss.
    return _highest(scores, errors), np.fmax(lowest, -np.inf).astype(np.float32), own


def _highest(scores: Floats, errors: Floats) -> Floats:
    """NaN sorts last, and so counts as flagged."""
    highest = np.empty(scores.shape, np.float32, order="F")
    return np.add(scores, errors, out=highest, dtype=np.float64)


def _join(parts: list[tuple]) -> list[NDArray]:
    return list(map(np.concatenate, zip(*parts, strict=True)))
