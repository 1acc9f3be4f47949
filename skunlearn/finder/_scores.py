"""Learning a score from a few rows of the domain, and a sample of all the others."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel

from .._data.centred import column_moments
from .._data.hashing import Keys, block_keys, mix
from .._data.rows import lay_out_by_content, stack
from .._meta import classifier_scores
from .._typing import Estimator, Floats, Mask, Matrix

#: Gives the scores of some rows, which are high for the domain, from the rows and keys.
Score: TypeAlias = Callable[[Matrix, Keys], Floats]

# The ridge penalty, for features of total variance 1.
_PENALTY = 0.4
# Wider rows, such as embeddings and texts, leave a curved boundary little to add.
_MAX_CURVED_WIDTH, _N_LANDMARKS = 128, 300
_N_ROUNDS = 2
_N_FOLDS = 3


@dataclass(frozen=True)
class _DefaultScore:
    """A linear function of the rows, plus one of their nearness to some ``landmarks``."""

    #: It is 0 for mostly empty rows, which stay sparse.
    centre: Floats | float
    scale: Floats
    weights: Floats
    landmarks: Floats | None

    def __call__(self, values: Matrix, keys: Keys) -> Floats:
        if sparse.issparse(values) and not np.ndim(self.centre):
            return values @ (self.scale * self.weights)
        values = values.toarray() if sparse.issparse(values) else values
        width, centred = len(self.scale), values - np.asarray(self.centre, values.dtype)
        # Row by row, so that a row's score does not depend on its place in a block.
        direction = (self.scale * self.weights[:width]).astype(values.dtype)
        scores = np.einsum("ij,j->i", centred, direction).astype(np.float64)
        if self.landmarks is None:
            return scores
        finite = np.nan_to_num(centred * self.scale, nan=0, posinf=0, neginf=0)
        return scores + rbf_kernel(finite, self.landmarks, gamma=1) @ self.weights[width:]


def default_score(known: Matrix, others: Matrix, rng: np.random.Generator) -> Score:
    """A ridge logistic model, which is refitted without the likeliest of ``others``."""
    values = stack([known, others]).astype(np.float64)
    values = lay_out_by_content(values, _MAX_CURVED_WIDTH)
    is_known = np.arange(values.shape[0]) < known.shape[0]
    _, means, variances = column_moments(values)
    scale, landmarks = _scale(variances, sparse.issparse(values)), None
    centre = 0.0 if sparse.issparse(values) else means
    features = values * scale if sparse.issparse(values) else (values - centre) * scale
    if values.shape[1] > _MAX_CURVED_WIDTH:
        return _DefaultScore(centre, scale, _self_train(features, is_known), None)
    groups = np.flatnonzero(is_known), np.flatnonzero(~is_known)
    chosen = [rng.permutation(rows)[: _N_LANDMARKS // 2] for rows in groups]
    landmarks = features[np.concatenate(chosen)]
    # This is Nyström's map, under which a ridge model is one with a Gaussian kernel.
    levels, axes = np.linalg.eigh(rbf_kernel(landmarks, gamma=1))
    basis = axes[:, levels > 1e-3] / np.sqrt(levels[levels > 1e-3])
    curved = rbf_kernel(features, landmarks, gamma=1) @ basis
    weights = _self_train(np.hstack([features / 2, 1.5 * curved]), is_known)
    weights = np.append(weights[: len(scale)] / 2, 1.5 * basis @ weights[len(scale) :])
    return _DefaultScore(centre, scale, weights, landmarks)


def cross_fitted_score(classifier: Estimator, known: Matrix, others: Matrix) -> Score:
    """Each row is scored by a copy whose ``others`` held neither it nor an equal row."""
    folds, copies = _folds(block_keys(others)), []
    for fold in range(_N_FOLDS):
        seen = others[folds != fold] if np.any(folds != fold) else others
        labels = np.repeat([1, 0], [known.shape[0], seen.shape[0]])
        copies.append(clone(classifier).fit(stack([known, seen]), labels))
    return partial(_score_by_fold, copies)


def _score_by_fold(copies: list[Estimator], values: Matrix, keys: Keys) -> Floats:
    scores, folds = np.empty(len(keys)), _folds(keys)
    for fold in np.unique(folds):
        scores[folds == fold] = classifier_scores(copies[fold], values[folds == fold])
    return scores


def _folds(keys: Keys) -> Keys:
    return (mix(keys) >> np.uint64(32)) % np.uint64(_N_FOLDS)


def _scale(variances: Floats, is_sparse: bool) -> Floats:
    """Factors to a total variance of 1, after which no column's units let it dominate."""
    if not variances.any():
        return np.zeros_like(variances)
    # The weights of words, and the sizes of principal components, are meant as they are.
    typical = np.median(variances[variances > 0])
    capped = np.minimum(variances, (1000 if is_sparse else 10) * typical)
    if len(variances) <= _MAX_CURVED_WIDTH:
        capped = np.maximum(capped, typical / 10) * (variances > 0)
    return np.sqrt(capped / np.where(variances > 0, variances, 1) / capped.sum())


def _self_train(features: Matrix, is_known: Mask) -> Floats:
    """The coefficients. Unflagged rows of the domain would pull against the known ones."""
    model, is_negative = LogisticRegression(warm_start=True), ~is_known
    for _ in range(1 + _N_ROUNDS):
        weights = is_known + is_negative * is_known.sum() / is_negative.sum()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            scores = model.fit(features, is_known, weights / _PENALTY).decision_function(
                features
            )
        others = np.sort(scores[~is_known])
        # About half of the domain's rows score above the known ones' median.
        n_likely = 2.6 * np.count_nonzero(others > np.median(scores[is_known]))
        is_negative = ~is_known & (scores <= others[~min(int(n_likely), len(others) // 2)])
    return model.coef_[0]
