"""The strategies that are compared. The published rules are re-implementations."""

from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from skunlearn import DistributionalUnlearner, make_unlearning_pipeline
from skunlearn.strategies import LikelihoodRatio

N_SPLITS = 5
PUBLISHED = {
    "distance": {"strategy": "selective"},
    "cosine": {"strategy": "selective", "metric": "cosine"},
    "lr-cos": {"strategy": "likelihood_ratio", "metric": "cosine"},
    "lr-maha": {"strategy": "likelihood_ratio", "metric": "mahalanobis"},
    "classifier": {"strategy": LikelihoodRatio(LogisticRegression(max_iter=1000))},
}
RULES = {
    "random": {"strategy": "random"},
    **PUBLISHED,
    "influence": {"strategy": "influence"},
}


def cross_fitted_mlp(n_rows):
    """The variant that Mohanty et al. find best, with about 2,000 updates in each fold."""
    network = MLPClassifier((64,), max_iter=-(-500_000 // n_rows), random_state=0)
    return {"strategy": LikelihoodRatio(network)}


def ranking(settings, model, train, seed):
    """The positions among the flagged rows, first to go first."""
    unlearner = DistributionalUnlearner(0, random_state=seed, **settings)
    pipeline = make_unlearning_pipeline(unlearner, model)
    return pipeline.fit(train.X, train.y, forget_mask=train.flagged).unlearner_.ranking_
