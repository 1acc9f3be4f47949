"""A model's scores against the budget."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._checks import check_option
from .._typing import Estimator
from ..metrics._cv_results import split_scores
from ._display import NEUTRAL, Axes, Display, literal

_LABELS = {
    "imprint": "Imprint (1: original, 0: never trained)",
    "recovered_ratio": "Share of the recall that a moved threshold gets back",
}


class BudgetDisplay(Display):
    """How much a model forgets against the budget, for each strategy.

    Bands show one standard deviation over the folds.

    Parameters
    ----------
    results : mapping from name to ``cv_results_``
        From BudgetSearchCV, or from GridSearchCV with ``unlearning_scorer``. If a grid
        varies more than ``n_r``, each setting of the rest gets its own curves.
    show : {"auto", "imprint", "recovered_ratio", "scores"}, default="auto"
        "scores" draws the forget and retain scores against the rows deleted. The two
        before it are drawn against the share deleted, and must have been a goal of every
        search. "auto" takes the first that all the searches have.
    goals : sequence of dict, default=()
        The searches' ``goals_``. The levels for what is shown are drawn as lines.

    Attributes
    ----------
    forget_lines_, retain_lines_ : dict from name to matplotlib line
        The first has the imprint or the ratio if that is shown, and the second is empty.
    """

    def __init__(
        self,
        results: Mapping[str, Mapping[str, Any]],
        *,
        show: str = "auto",
        goals: Sequence[Mapping[str, float]] = (),
    ) -> None:
        self.results, self.show, self.goals = results, show, goals

    @classmethod
    def from_searches(
        cls,
        searches: Estimator | Mapping[str, Estimator],
        *,
        show: str = "auto",
        ax: Axes = None,
    ) -> Self:
        """Draw one fitted search, or several by name."""
        named = searches if isinstance(searches, Mapping) else {"": searches}
        results = {name: search.cv_results_ for name, search in named.items()}
        goals = [getattr(search, "goals_", {}) for search in named.values()]
        return cls(results, show=show, goals=goals).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shown = self._shown()
        self.forget_lines_: dict[str, Any] = {}
        self.retain_lines_: dict[str, Any] = {}
        if shown == "scores":
            self._draw_curves(ax, "n_removed", "forget", "-", self.forget_lines_)
            self._draw_curves(ax, "n_removed", "retain", "--", self.retain_lines_)
            ax.plot([], [], "-", color=NEUTRAL, label="forget score")
            ax.plot([], [], "--", color=NEUTRAL, label="retain score")
            ax.set_xlabel("Forget rows deleted from a training fold")
        else:
            self._draw_curves(ax, "share_removed", shown, "-", self.forget_lines_)
            key = f"max_{shown}"
            for level in sorted({goals[key] for goals in self.goals if key in goals}):
                ax.axhline(level, color=NEUTRAL, linestyle=":", label=f"goal: {level:g}")
            ax.set(xlabel="Share of the forget rows deleted", ylim=(0, None))
        ax.set_ylabel(_LABELS.get(shown, "Held-out score"))
        if ax.get_legend_handles_labels()[0]:
            ax.legend(loc="lower left" if shown == "scores" else "best")

    def _shown(self) -> str:
        results = self.results.values()
        found = [key for key in _LABELS if all(f"mean_test_{key}" in r for r in results)]
        if check_option(self.show, "show", ["auto", *_LABELS, "scores"]) == "auto":
            return [*found, "scores"][0]
        if self.show not in [*found, "scores"]:
            raise ValueError(f"show={self.show!r} needs searches with max_{self.show}.")
        return self.show

    def _draw_curves(
        self, ax: Axes, budget: str, score: str, style: str, lines: dict[str, Any]
    ) -> None:
        for search, results in self.results.items():
            removed = split_scores(results, budget).mean(axis=0)
            for name, members in _settings(search, results["params"]).items():
                order = np.array(members)[np.argsort(removed[members])]
                scores, colour = split_scores(results, score)[:, order], f"C{len(lines)}"
                mean, spread = scores.mean(axis=0), scores.std(axis=0)
                label = literal(name) if name and score != "retain" else None
                x, band = removed[order], (mean - spread, mean + spread)
                (lines[name],) = ax.plot(x, mean, style, color=colour, label=label)
                ax.fill_between(x, *band, color=colour, alpha=0.15, lw=0)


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
    # A search's own name is enough if it has only one setting.
    return (
        {search: list(range(len(candidates)))}
        if search and len(settings) == 1
        else settings
    )
