"""Certificates of independent modalities, combined (Pandey and Kulkarni, Lemma 2)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from ..tradeoff import Product, TradeOff, tensor
from ._audit import Certificate
from ._guarantee import Guarantee
from ._record import SelectionCertificate
from ._report import Report
from ._wording import explain_joint


@dataclass(frozen=True, repr=False)
class JointCertificate(Certificate, Guarantee):
    """The :class:`Guarantee` for the product of its parts' subjects; see :func:`compose`.

    Attributes
    ----------
    parts : tuple of SelectionCertificate
    """

    _kind: ClassVar[str] = "joint"

    parts: tuple[SelectionCertificate, ...]

    def __post_init__(self) -> None:
        if not self.parts or any(part.family is None for part in self.parts):
            raise ValueError(
                "Only certificates with a family compose, and one or more are needed. "
                "Deleting the same rows from two modalities gives no product law, so "
                "distribution-free bounds would be false: certify the modalities' "
                "features together instead."
            )
        if self.delta >= 1:
            raise ValueError(
                f"The parts' failure probabilities add up to {self.delta:g}, which "
                "guarantees nothing. Fit each with a smaller delta."
            )

    @property
    def delta(self) -> float:
        """The probability that the guarantee fails: the sum of the parts'."""
        return math.fsum(part.delta for part in self.parts)

    @cached_property
    def removals(self) -> tuple[TradeOff, ...]:  # type: ignore[override]
        return (_product([part.removal for part in self.parts], "up"),)

    @cached_property
    def preservations(self) -> tuple[TradeOff, ...]:  # type: ignore[override]
        return (_product([part.preservation for part in self.parts], "down"),)

    def _report(self) -> Report:
        return explain_joint(self)


def _product(curves: list[TradeOff], rounding: str) -> TradeOff:
    product = tensor(*curves)
    return replace(product, rounding=rounding) if isinstance(product, Product) else product


def compose(*certificates: SelectionCertificate | JointCertificate) -> JointCertificate:
    """Combine the parametric certificates of independent modalities into one.

    Its subject is the product of their fitted members, and it assumes that each
    domain's modalities are independent. Failure probabilities add up. It has
    ``alpha`` and ``epsilon`` if all the families are Gaussian.

    Examples
    --------
    >>> import numpy as np
    >>> from skunlearn import DistributionalUnlearner, compose
    >>> from skunlearn.families import Gaussian, Poisson
    >>> rng = np.random.default_rng(0)
    >>> sizes = DistributionalUnlearner(family=Gaussian(1))
    >>> sizes = sizes.fit(rng.normal(2, 1, 500), rng.normal(0, 1, 500))
    >>> links = DistributionalUnlearner(family=Poisson())
    >>> links = links.fit(rng.poisson(6, 500), rng.poisson(2, 500))
    >>> joint = compose(sizes.certify_, links.certify_)
    >>> joint.delta, joint.removal_tv > links.certify_.removal_tv
    (0.1, True)
    """
    parts: list[SelectionCertificate] = []
    for certificate in certificates:
        if not isinstance(certificate, SelectionCertificate | JointCertificate):
            raise TypeError(
                f"compose takes selections' certificates; got {type(certificate)}."
            )
        parts += getattr(certificate, "parts", [certificate])
    joint = JointCertificate(tuple(parts))
    if len(set(map(_rows_seen, parts))) < len(parts):
        raise ValueError(
            "Two of the certificates are about the same rows and features, so they are not "
            "independent, and composing them would count the same evidence twice."
        )
    return joint


def _rows_seen(part: SelectionCertificate) -> tuple:
    """What two certificates of one modality share, whatever their budgets and seeds."""
    if part.geometry is not None:
        return part.n_forget, part.n_retain, part.geometry.estimated_distance
    # A curve of counts starts from the mean of the edited data.
    means = (
        getattr(each.removals[0], "a", each)
        for each in (part.nothing_deleted, part.everything_deleted)
    )
    return part.n_forget, part.n_retain, *means
