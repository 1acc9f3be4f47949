"""The records of guarantees."""

from ._audit import Certificate
from ._guarantee import Guarantee, Levels, LossBounds
from ._joint import JointCertificate, compose
from ._record import FamilyMisfitWarning, Group, SelectionCertificate
from ._seal import Seal
from ._verification import Verification

__all__ = [
    "Certificate",
    "FamilyMisfitWarning",
    "Group",
    "Guarantee",
    "JointCertificate",
    "Levels",
    "LossBounds",
    "Seal",
    "SelectionCertificate",
    "Verification",
    "compose",
]
