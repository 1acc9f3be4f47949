"""What a strategy is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._blocks import Rows
from .._samples import Samples


@dataclass(frozen=True)
class Problem:
    """The two samples and the settings. Rows are embedded when first asked for."""

    samples: Samples
    metric: str
    rng: np.random.Generator

    @property
    def forget(self) -> Rows:
        return self.samples.features[0]

    @property
    def retain(self) -> Rows:
        return self.samples.features[1]
