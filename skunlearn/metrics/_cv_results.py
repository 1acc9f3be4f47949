"""A search's scores in the layout of GridSearchCV's ``cv_results_``."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._typing import Floats


def tabulate(
    name: str, budgets: list[Any], rows: list[dict[str, float]], fixed: dict[str, Any]
) -> dict[str, Any]:
    """``rows`` has the scores and times of each fold of each budget in turn.

    ``fixed`` has the settings that all the budgets share.
    """
    results: dict[str, Any] = {f"param_{name}": np.ma.array(budgets, mask=False)}
    results["params"] = [{name: budget} | fixed for budget in budgets]
    for key in rows[0]:
        values = np.array([row[key] for row in rows], dtype=float).reshape(len(budgets), -1)
        label = key if key.endswith("_time") else f"test_{key}"
        results[f"mean_{label}"] = values.mean(axis=1)
        results[f"std_{label}"] = values.std(axis=1)
        if not key.endswith("_time"):
            results |= {f"split{i}_{label}": split for i, split in enumerate(values.T)}
            means = np.nan_to_num(values.mean(axis=1), nan=-np.inf)
            results[f"rank_{label}"] = rankdata(-means, method="min").astype(np.int32)
    return results


def split_scores(cv_results: Any, name: str) -> Floats:
    """A row of scores for each split, apart from those whose test set lacks the domain."""
    splits = [
        np.asarray(scores, dtype=np.float64)
        for key, scores in cv_results.items()
        if key.startswith("split") and key.endswith(f"_test_{name}")
    ]
    scored = [scores for scores in splits if not np.isnan(scores).all()]
    return np.array(scored or [cv_results[f"mean_test_{name}"]])
