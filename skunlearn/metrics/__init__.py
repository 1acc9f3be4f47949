"""Scoring a model on both domains, choosing a budget, and comparing with a refit."""

from ._budget import smallest_budget
from ._divergence import generalization_error_divergence
from ._scorer import unlearning_scorer

__all__ = ["generalization_error_divergence", "smallest_budget", "unlearning_scorer"]
