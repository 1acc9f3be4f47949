"""Scoring the rows with some witnesses, in the pass that the ranking makes anyway.

Each doubt about rounding counts as an error of the test. Scores are kept in float32, which
sorts twice as fast, and rounding to it keeps every ``>=`` true.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._data.passes import Block, Job
from .._data.rows import Rows
from .._data.threads import parallel_map
from .._typing import Floats, Positions
from ._band import MixtureBand
from ._threshold_tests import ThresholdTests
from ._witness import Witnesses


class Measurement:
    """``retain`` has the measured retain rows.

    For each witness, ``measured`` has the positions in ``forget`` of the measured rows of
    each population that it serves.
    """

    def __init__(
        self,
        witnesses: Witnesses,
        forget: Rows,
        measured: list[dict[int, Positions]],
        retain: Rows,
    ) -> None:
        self._witnesses, self._retain, self._measured = witnesses, retain, measured
        self.n_witnesses = len(measured)
        self._lengths = [len(own) for team in measured for own in team.values()]
        positions = np.concatenate([own for team in measured for own in team.values()])
        populations = np.arange(len(self._lengths)).repeat(self._lengths)
        # Sorting the positions with their populations attached is quicker than argsort.
        packed = np.sort(positions << 16 | populations)
        self._populations = packed.astype(np.uint16)
        owners = np.arange(len(measured), dtype=np.int8).repeat(list(map(len, measured)))
        own = _Measured(packed >> 16, owners[self._populations])
        self._forget = forget.defer(partial(_score_forget, witnesses), _join, own)

    def finish(self, failure: float, retain_band: MixtureBand) -> list[ThresholdTests]:
        """The tests of each witness."""
        highest, lowest = self._forget.result
        lowest = lowest[np.argsort(self._populations, kind="stable")]
        parts = iter(np.split(lowest, np.cumsum(self._lengths)))
        lows = [{population: next(parts) for population in team} for team in self._measured]
        job = Job(lambda block: _highest(*self._witnesses(block)), np.hstack)
        retain = self._retain.reduce(job)

        def measure(at: int) -> ThresholdTests:
            return ThresholdTests.measure(
                highest[at], lows[at], failure, retain[at], retain_band
            )

        with parallel_map(len(lows)) as run_all:
            return list(run_all(measure, range(len(lows))))


@dataclass(frozen=True)
class _Measured:
    """The measured rows' ascending ``positions``, and the numbers of their witnesses.

    It is cut like an array with an entry for each row, and is far less to send to a worker.
    """

    positions: Positions
    owners: NDArray

    def __getitem__(self, rows: slice) -> "_Measured":
        own = slice(*self.positions.searchsorted([rows.start, rows.stop]))
        return _Measured(self.positions[own] - rows.start, self.owners[own])


def _score_forget(witnesses: Witnesses, block: Block, measured: _Measured) -> tuple:
    """All the rows' highest scores, and the measured rows' lowest by their own witness."""
    scores, errors = witnesses(block)
    at, own = measured.positions, measured.owners
    lowest = scores[own, at] - np.broadcast_to(errors, scores.shape)[own, at]
    # A score that overflowed to NaN would sort last, and must count as a miss.
    return _highest(scores, errors), np.fmax(lowest, -np.inf).astype(np.float32)


def _highest(scores: Floats, errors: Floats) -> Floats:
    """NaN sorts last, and so counts as flagged."""
    return np.add(scores, errors, out=np.empty(scores.shape, np.float32))


def _join(parts: list[tuple]) -> list[NDArray]:
    return list(map(np.hstack, zip(*parts, strict=True)))
