"""Deleting the rows that look most like forget rather than retain."""

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import StratifiedKFold

from .._checks import check_count
from .._data.rows import stack
from .._data.samples import Samples
from .._extras import progress
from .._meta import classifier_scores, seeded_copy
from .._typing import Estimator, Floats
from ._metrics import METRICS
from ._problem import Problem
from ._strategy import BuiltIn


class LikelihoodRatio(BuiltIn):
    """Delete the rows that look most like forget rather than retain first.

    Without a classifier the score depends on the unlearner's ``metric``. "euclidean"
    projects on the difference of the two means, which is the Gaussian log-likelihood
    ratio. "cosine" and "mahalanobis" take the distance to the retain mean minus that to
    the forget mean: the rules lr-cos and lr-maha of Allouah et al., re-implemented.

    Parameters
    ----------
    classifier : classifier or None, default=None
        If given, copies of it learn to tell forget from retain, and each row is
        scored by the copy that did not see it.
    cv : int, default=5
        The number of folds for that.
    """

    _name = "likelihood_ratio"

    def __init__(self, classifier: Estimator = None, *, cv: int = 5) -> None:
        self.classifier = classifier
        self.cv = cv

    def _announce(self, samples: Samples) -> None:
        if self.classifier is None:
            samples.features[0].expect_mean()

    def _scores(self, problem: Problem) -> Floats:
        if self.classifier is not None:
            return self._cross_fit(problem)
        forget, centre = problem.forget, problem.retain.mean
        if problem.metric == "euclidean":
            gap = forget.mean - centre
            return forget.map(lambda block: block.centred(centre).project(gap))
        distances = METRICS[problem.metric](problem.retain)
        both = np.array([distances(forget, mean) for mean in (centre, forget.mean)])
        return np.subtract(*(both if problem.metric == "cosine" else np.sqrt(both)))

    def _cross_fit(self, problem: Problem) -> Floats:
        if isinstance(self.classifier, type) or not is_classifier(self.classifier):
            raise ValueError(
                f"classifier must be None or a classifier; got {self.classifier!r}."
            )
        n_forget, n_retain = len(problem.forget), len(problem.retain)
        if check_count(self.cv, "cv", 2) > min(n_forget, n_retain):
            raise ValueError(
                f"cv={self.cv} needs that many forget and retain rows; got {n_forget} and "
                f"{n_retain}."
            )
        values = stack([rows.load(repr(self)) for rows in (problem.forget, problem.retain)])
        is_forget = np.repeat([1, 0], [n_forget, n_retain])
        classifier = seeded_copy(self.classifier, problem.seed)
        folds = StratifiedKFold(self.cv, shuffle=True, random_state=problem.seed)
        scores = np.empty(n_forget)
        for train, test in progress(
            list(folds.split(values, is_forget)), "Ranking", problem.verbose
        ):
            fitted = clone(classifier).fit(values[train], is_forget[train])
            own = test[test < n_forget]
            scores[own] = classifier_scores(fitted, values[own])
        return scores
