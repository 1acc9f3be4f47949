"""What a strategy is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.matrices import as_array
from .._data.rows import Rows
from .._data.samples import Samples


@dataclass(frozen=True)
class Problem:
    """The two samples and the settings. Rows are embedded when first asked for."""

    samples: Samples
    metric: str
    seed: int
    verbose: bool = False

    @property
    def forget(self) -> Rows:
        return self.samples.features[0]

    @property
    def retain(self) -> Rows:
        return self.samples.features[1]

    @cached_property
    def rng(self) -> np.random.Generator:
        # A stream of its own: the certificate's split must not depend on the strategy.
        return np.random.default_rng([self.seed, 1])

    def labels(self) -> tuple[Any, Any]:
        """The labels of the forget and of the retain rows, as arrays or None."""
        if self.samples.y is None:
            return None, None
        y_forget, y_retain = np.split(
            as_array(self.samples.y).copy(), [self.samples.n_forget]
        )
        return y_forget, y_retain
