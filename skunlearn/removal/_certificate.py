"""The certificate of a removal from a trained model."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from ..certificates import Certificate
from ..certificates._record import digest_ids
from ..certificates._report import Report, Section, round_up
from ..tradeoff import TradeOff, gaussian
from ..tradeoff._piecewise import convex_minorant
from ._noise import NOISES


@dataclass(frozen=True, repr=False)
class RemovalCertificate(Certificate):
    """How hard a released model is to tell from an exact refit with the same noise.

    Attributes
    ----------
    epsilon : float
        The level of all releases so far together: the root of the sum of their squares
        for Gaussian noise, and their sum for Laplace noise.
    release_epsilon : float
        The level of the last release alone.
    n_releases : int
    noise : {"gaussian", "laplace"}
    radius : float
        The distance from the exact refit that the last release's noise was scaled to.
    error_bound : float
        The computed bound on that distance, before the noise.
    n_steps : int
        The steps that the last release took.
    n_removed, n_removed_in_all, n_remaining : int
        The rows removed by the last release and by all, and the rows left.
    model : str
        The class of the model.
    caveats : tuple of str
        Why the guarantee does not hold, if it does not.
    removed_digest : str
        The SHA-256 digest of the ids that the last release removed.
    library_version : str
    """

    _kind: ClassVar[str] = "removal"

    epsilon: float
    release_epsilon: float
    n_releases: int
    noise: str
    radius: float
    error_bound: float
    n_steps: int
    n_removed: int
    n_removed_in_all: int
    n_remaining: int
    model: str
    caveats: tuple[str, ...]
    removed_digest: str
    library_version: str

    def __post_init__(self) -> None:
        if not (self.noise in NOISES and 0 < self.release_epsilon <= self.epsilon):
            raise ValueError("It needs a known noise, and 0 < release_epsilon <= epsilon.")
        if not (self.error_bound <= self.radius or self.caveats):
            raise ValueError("Its error bound exceeds its radius, and it has no caveat.")

    @property
    def certified(self) -> bool:
        """Whether the guarantee holds: not with a seed, nor beyond the radius."""
        return not self.caveats

    @property
    def tradeoff(self) -> TradeOff:
        """If ``certified``, no test between the releases and refits lies below this."""
        if self.noise == "gaussian":
            return gaussian(self.epsilon)
        corner = np.array([expit(-self.epsilon)])
        return convex_minorant(corner, corner)

    def matches(self, removed_ids: Iterable[Any]) -> bool:
        """Whether these are the ids that the last release removed.

        They are a selection's ``removed_ids``, or for a mask the labels of a unique
        pandas index. Where there are no such ids, they are the rows' positions.
        """
        return digest_ids(removed_ids) == self.removed_digest

    def _report(self) -> Report:
        rows = (
            f"Removed {self.n_removed:,} rows from a {self.model}, which now rests on "
            f"{self.n_remaining:,}. This is release {self.n_releases}; "
            f"{self.n_removed_in_all:,} rows are removed in all."
        )
        subject = (
            "The guarantee is about coef_ and intercept_ of all releases together, "
            "compared with exact refits on the remaining rows plus the same kind of noise."
        )
        claim = (
            f"With {self.noise} noise at epsilon = {round_up(self.epsilon)}, a test that "
            "wrongly accuses a refit 5% of the time detects the unlearned model at most "
            f"{round_up(100 * (1 - self.tradeoff(0.05)))}% of the time. The total "
            f"variation between them is at most {round_up(self.tradeoff.tv())}."
        )
        numbers = (
            f"After {self.n_steps} steps the coefficients were within "
            f"{round_up(self.error_bound)} of the exact refit, and the noise was scaled to "
            f"a radius of {self.radius:.3g}."
        )
        limits = [
            "It says nothing against someone who holds a model from before the removal.",
            "It does not cover this record's step count and error bound, nor whatever a "
            "frozen earlier step learned.",
        ]
        record = [
            f"skunlearn {self.library_version}. Removed ids: SHA-256 {self.removed_digest}"
        ]
        return Report(
            "Removal certificate" if self.certified else "Removal record (NOT CERTIFIED)",
            [
                Section("Why nothing is certified", list(self.caveats)),
                Section("Subject", [rows, subject]),
                Section("Guarantee, with certainty", [claim] if self.certified else []),
                Section("Evidence", [numbers]),
                Section("Limits", limits),
                Section("Record", record),
            ],
        )


def accumulate(earlier: RemovalCertificate | None, noise: str, epsilon: float) -> float:
    """The level of the earlier releases and one more, each with fresh noise."""
    if earlier is None:
        return epsilon
    if earlier.noise != noise:
        raise ValueError(
            f"noise must stay {earlier.noise!r}, as in the earlier releases, for the "
            f"certificate to add them up; got {noise!r}."
        )
    if noise == "gaussian":
        return math.hypot(earlier.epsilon, epsilon)
    return earlier.epsilon + epsilon
