"""The certificate under a named family."""

from __future__ import annotations

import numpy as np

from .._blocks import Block
from .._samples import Samples, Split
from .._typing import Floats, Mask, Positions
from ..families import Gaussian
from ._distribution_free import MAX_LEARNER_ROWS
from ._holdout import draw_parts
from ._record import Levels


class ParametricEvidence:
    """Confidence regions for both laws, taken from the rows before any deletion.

    They do not involve the selection, so they serve every strategy and budget at once.
    """

    def __init__(
        self, samples: Samples, family: Gaussian, delta: float, rng: np.random.Generator
    ) -> None:
        self._n_forget, self._n_retain = samples.n_forget, samples.n_retain
        self._measured: Positions | slice = slice(None)
        source = "the mean of the edited data"
        if samples.learns_features:
            if min(samples.n_forget, samples.n_retain) < 2:
                raise ValueError(
                    "With a family and an embedder, forget and retain each need two "
                    "or more rows: some fit the embedder, and others are measured."
                )
            (forget_training, self._measured), (retain_training, retain_measured) = (
                draw_parts(n, MAX_LEARNER_ROWS, n, rng)
                for n in (samples.n_forget, samples.n_retain)
            )
            forget, retain = samples.held_out_features(
                Split(forget_training, retain_training)
            )
            forget, retain = (
                forget.subset(self._measured),
                retain.subset(retain_measured),
            )
            # The centre too: on the rows it saw, an embedder finds gaps that are noise.
            source += " (measured on rows that the embedder was not fitted to)"
        else:
            forget, retain = samples.features
        self._forget = forget.astype(np.float64)
        self._estimate = family._estimate(forget, retain, delta, samples.feature_names, rng)
        self.subject = (
            f"The guarantee is about the {type(family).__name__} model centred at "
            f"{source}, and not about those data themselves, which are a mixture."
        )
        self.assumptions = (self._estimate.assumption,)
        self.misfits = self._estimate.misfits

    def levels(self, removed: Mask) -> tuple[Levels, Levels, Levels]:
        """With nothing deleted, with the rows ``removed``, and with everything."""
        kept, estimate = ~removed[self._measured], self._estimate

        def total(block: Block) -> Floats:
            return block.centred(estimate.origin).combine(kept[block.rows].astype(float))

        return (
            self._at(0, 1, estimate.forget_mean),
            self._at(int(removed.sum()), kept.mean(), self._forget.sum(total) / len(kept)),
            self._at(len(removed), 0, np.zeros_like(estimate.origin)),
        )

    def _at(self, n_removed: int, kept_share: float, kept_part: Floats) -> Levels:
        """``kept_part`` is what the kept rows contribute to the forget mean."""
        total = self._n_retain * self._estimate.retain_mean + self._n_forget * kept_part
        centre = total / (self._n_retain + self._n_forget * kept_share)
        return Levels(n_removed, *self._estimate.curves(centre))
