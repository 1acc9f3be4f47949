"""The certificate of a removal from a trained model."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit

from .._typing import Estimator, Table
from ..certificates import Certificate, Seal, Verification
from ..certificates._codec import encode
from ..certificates._ids import ids_match
from ..certificates._report import Report, Section, round_up
from ..tradeoff import TradeOff, gaussian
from ..tradeoff._piecewise import convex_minorant
from ._noise import NOISES
from ._verify import verify_removal

# At this total variation, a test tells the releases from refits almost every time.
_RUN_OUT = 0.95
_METHODS = {
    "newton": "After {c.n_steps} steps the coefficients were within {bound} of the exact "
    "refit, and the noise was scaled to a radius of {c.radius:.3g}.",
    "refit": "The model was fitted from scratch on the remaining rows. That is exact, and "
    "spends no epsilon.",
    "none": "The request named no row, so the model is unchanged.",
}


@dataclass(frozen=True, repr=False)
class RemovalCertificate(Certificate):
    """How hard a released model is to tell from an exact refit with the same noise.

    Attributes
    ----------
    method : {"newton", "refit", "none"}
        How the last release was made: by Newton steps and noise, or by a fit from scratch.
        It is "none" if the only requests so far were empty.
    epsilon : float
        The level of all releases so far together: the root of the sum of their squares
        for Gaussian noise, and their sum for Laplace noise.
    release_epsilon : float
        The level of the last release alone, which is 0 for a refit.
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
    not_covered : tuple of str
        What lies outside the guarantee in this model, such as its frozen steps.
    removed_digest : str
        The SHA-256 digest of the ids that the last release removed.
    library_version : str
    seal : Seal or None
        The time, and what :meth:`verify` compares with. It is None in format version 1.
    """

    _kind: ClassVar[str] = "removal"

    method: str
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
    not_covered: tuple[str, ...]
    removed_digest: str
    library_version: str
    seal: Seal | None

    def __post_init__(self) -> None:
        if not (self.noise in NOISES and self.method in _METHODS):
            raise ValueError("It needs a known noise and a known method.")
        spends = self.method == "newton"
        if not (
            0 <= self.release_epsilon <= self.epsilon
            and spends == (self.release_epsilon > 0)
        ):
            raise ValueError("It needs release_epsilon <= epsilon, and above 0 for steps.")
        if not (self.error_bound <= self.radius or self.caveats):
            raise ValueError("Its error bound exceeds its radius, and it has no caveat.")

    @property
    def certified(self) -> bool:
        """Whether the guarantee holds: not with a seed, nor beyond the radius."""
        return not self.caveats

    @property
    def tradeoff(self) -> TradeOff:
        """If ``certified``, no test between the releases and refits lies below this."""
        if self.noise == "gaussian" or not self.epsilon:
            return gaussian(self.epsilon)
        corner = np.array([expit(-self.epsilon)])
        return convex_minorant(corner, corner)

    @property
    def has_run_out(self) -> bool:
        """Whether so much epsilon is spent that the guarantee, though true, is empty."""
        return self.tradeoff.tv() >= _RUN_OUT

    @cached_property
    def digest(self) -> str:
        """The SHA-256 digest that the next certificate records. It leaves out the key."""
        text = json.dumps(encode(self.without_key()), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def without_key(self) -> Self:
        """The certificate as a history should keep it, once a later one exists."""
        return replace(self, seal=self.seal and replace(self.seal, key=None))

    def verify(
        self,
        X: Table,
        y: Table = None,
        *,
        sample_weight: Table = None,
        ids: Table = None,
        model: Estimator = None,
        history: Iterable["RemovalCertificate"] = (),
    ) -> Verification:
        """Check that these rows, this model and this history are the certified ones.

        It catches mistakes. Against forgery, sign the certificate with your own tools.

        Parameters
        ----------
        X, y, sample_weight : array-like, sparse matrix or frame
            The rows that remain, in any order and any container. Columns match by name.
        ids : array-like, str or None, default=None
            Their ids, or the name of the column of ``X`` that holds them.
        model : fitted estimator or None, default=None
            The released model. After Newton steps, its distance from the optimum of these
            rows is worked out again too.
        history : sequence of RemovalCertificate, default=()
            The earlier certificates from the first on, with or without this one.

        Returns
        -------
        verification : Verification
        """
        return verify_removal(self, (X, y, sample_weight, ids), model, list(history))

    def matches(self, removed_ids: Iterable[Any]) -> bool:
        """Whether these are the ids that the last release removed.

        They are the ``ids`` of ``unlearn``, a selection's ``removed_ids``, or the labels of
        a unique pandas index. Where there are no such ids, they are the rows' positions.
        """
        return ids_match(removed_ids, self.removed_digest)

    def _report(self) -> Report:
        rows = (
            f"Removed {self.n_removed:,} rows from a {self.model}, which now rests on "
            f"{self.n_remaining:,}. This is release {self.n_releases}; "
            f"{self.n_removed_in_all:,} rows are removed in all."
        )
        subject = (
            "The guarantee is about the models of all releases together, compared with "
            "exact refits on the remaining rows, plus the same kind of noise after steps."
        )
        claim = (
            f"With {self.noise} noise at epsilon = {round_up(self.epsilon)}, a test that "
            "wrongly accuses a refit 5% of the time detects the unlearned model at most "
            f"{round_up(100 * (1 - self.tradeoff(0.05)))}% of the time. The total "
            f"variation between them is at most {round_up(self.tradeoff.tv())}."
        )
        if not self.epsilon:
            claim = "The releases are refits, so no test can tell them from refits."
        spent = (
            f"At epsilon = {round_up(self.epsilon)}, the releases may be told from "
            "refits almost every time. Later releases cannot mend that; a smaller epsilon "
            "for each would have lasted longer."
        )
        limits = [
            *self.not_covered,
            "It says nothing against someone who holds a model from before the removal.",
            "It does not cover this record's method, step count and error bound, nor "
            "settings that were chosen by looking at the removed rows.",
        ]
        record = [
            f"skunlearn {self.library_version}. Removed ids: SHA-256 {self.removed_digest}",
            *([f"Issued at {self.seal.time}."] if self.seal else []),
        ]
        title = "Removal certificate" + " (THE GUARANTEE HAS RUN OUT)" * self.has_run_out
        evidence = _METHODS[self.method].format(c=self, bound=round_up(self.error_bound))
        claims = [claim] if self.certified and self.n_releases else []
        return Report(
            title if self.certified else "Removal record (NOT CERTIFIED)",
            [
                Section("Why nothing is certified", list(self.caveats)),
                Section("The guarantee has run out", [spent] * self.has_run_out),
                Section("Subject", [rows, subject]),
                Section("Guarantee, with certainty", claims),
                Section("Evidence", [evidence]),
                Section("Limits", limits),
                Section("Record", record),
            ],
        )


def accumulate(earlier: RemovalCertificate | None, noise: str, epsilon: float) -> float:
    """The level of the earlier releases and one more, each with fresh noise."""
    if earlier is None or not earlier.epsilon:
        return epsilon
    if earlier.noise != noise:
        raise ValueError(
            f"noise must stay {earlier.noise!r}, as in the earlier releases, for the "
            f"certificate to add them up; got {noise!r}."
        )
    if noise == "gaussian":
        return math.hypot(earlier.epsilon, epsilon)
    return earlier.epsilon + epsilon
