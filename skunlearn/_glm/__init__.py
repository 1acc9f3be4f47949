"""L2-penalised generalised linear models, for the influence strategy and for removal."""

from ._curvature import InverseHessian
from ._design import Design
from ._losses import LOGISTIC, MULTINOMIAL, POISSON, SQUARED, Loss, encode_classes
from ._objective import Objective
from ._quasi_newton import Iterate, descend

__all__ = [
    "LOGISTIC",
    "MULTINOMIAL",
    "POISSON",
    "SQUARED",
    "Design",
    "InverseHessian",
    "Iterate",
    "Loss",
    "Objective",
    "descend",
    "encode_classes",
]
