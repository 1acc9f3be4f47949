"""A model's scores against the budget."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from .._typing import Estimator
from ..metrics._cv_results import split_scores
from ._display import NEUTRAL, Axes, Display, literal


class BudgetDisplay(Display):
    """Cross-validated forget and retain scores against the budget, for each strategy.

    Bands show one standard deviation over the folds.

    Parameters
    ----------
    results : mapping from name to ``cv_results_``
        From BudgetSearchCV, or from GridSearchCV with ``unlearning_scorer``. If a grid
        varies more than ``n_r``, each setting of the rest gets its own curves.

    Attributes
    ----------
    forget_lines_, retain_lines_ : dict from name to matplotlib line
    """

    def __init__(self, results: Mapping[str, Mapping[str, Any]]) -> None:
        self.results = results

    @classmethod
    def from_searches(
        cls, searches: Estimator | Mapping[str, Estimator], *, ax: Axes = None
    ) -> Self:
        """Draw one fitted search, or several by name."""
        named = searches if isinstance(searches, Mapping) else {"": searches}
        return cls({name: search.cv_results_ for name, search in named.items()}).plot(ax)

    def _draw(self, ax: Axes) -> None:
        self.forget_lines_: dict[str, Any] = {}
        self.retain_lines_: dict[str, Any] = {}
        for search, results in self.results.items():
            removed = split_scores(results, "n_removed").mean(axis=0)
            for name, members in _settings(search, results["params"]).items():
                order = np.array(members)[np.argsort(removed[members])]
                colour = f"C{len(self.forget_lines_)}"
                for domain, lines, style in [
                    ("forget", self.forget_lines_, "-"),
                    ("retain", self.retain_lines_, "--"),
                ]:
                    scores = split_scores(results, domain)[:, order]
                    mean, spread = scores.mean(axis=0), scores.std(axis=0)
                    label = literal(name) if name and domain == "forget" else None
                    (lines[name],) = ax.plot(
                        removed[order], mean, style, color=colour, label=label
                    )
                    band = mean - spread, mean + spread
                    ax.fill_between(removed[order], *band, color=colour, alpha=0.15, lw=0)
        ax.plot([], [], "-", color=NEUTRAL, label="forget score")
        ax.plot([], [], "--", color=NEUTRAL, label="retain score")
        ax.set(xlabel="Forget rows deleted from a training fold", ylabel="Held-out score")
        ax.legend(loc="lower left")


def _settings(search: str, candidates: list[dict[str, Any]]) -> dict[str, list[int]]:
    """The candidates that share all but their budget, by a name for what they share."""
    settings: dict[str, list[int]] = {}
    for at, params in enumerate(candidates):
        rest = [
            f"{key.split('__')[-1]}={v}"
            for key, v in params.items()
            if not key.endswith("__n_r")
        ]
        settings.setdefault(", ".join(filter(None, [search, *rest])), []).append(at)
    return settings
