"""From the ``strategy`` that a user gives to one that can be run."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._typing import Floats
from ._influence import Influence
from ._likelihood_ratio import LikelihoodRatio
from ._matching import Matching
from ._problem import Problem
from ._random import Random
from ._selective import Selective
from ._strategy import BuiltIn, Strategy

_BUILT_IN = Random, Selective, LikelihoodRatio, Matching, Influence
STRATEGIES: dict[str, Any] = {kind._name: kind for kind in _BUILT_IN}


def resolve(strategy: Any) -> BuiltIn:
    if isinstance(strategy, str) and strategy in STRATEGIES:
        return STRATEGIES[strategy]()
    if isinstance(strategy, BuiltIn) and type(strategy).scores is BuiltIn.scores:
        return strategy
    if isinstance(strategy, Strategy) and not isinstance(strategy, type):
        return _Custom(strategy)
    raise ValueError(
        f"strategy must be one of {list(STRATEGIES)}, or an object with a scores method "
        f"(see skunlearn.strategies.Strategy); got {strategy!r}."
    )


class _Custom(BuiltIn):
    def __init__(self, strategy: Strategy) -> None:
        self.strategy = strategy

    def _describe(self) -> str:
        return f"{type(self.strategy).__name__} (custom)"

    def _scores(self, problem: Problem) -> Floats:
        forget, retain = (
            rows.load(self._describe()) for rows in (problem.forget, problem.retain)
        )
        y_forget, y_retain = problem.labels()
        # A copy, so that whatever it learns about the rows is thrown away.
        scores = clone(self.strategy, safe=False).scores(
            forget, retain, y_forget=y_forget, y_retain=y_retain, random_state=problem.seed
        )
        scores = np.asarray(scores)
        usable = scores.dtype.kind in "biuf" and not np.isnan(scores).any()
        if not usable or scores.shape != (len(problem.forget),):
            raise ValueError(
                f"strategy.scores must return a number, not NaN, for each of the "
                f"{len(problem.forget)} forget rows; got dtype {scores.dtype} and shape "
                f"{scores.shape}."
            )
        return np.clip(scores.astype(np.float64), -1e300, 1e300)
