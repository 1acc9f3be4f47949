"""Judging whether a model forgot, against one that never saw the domain."""

from ._auditor import Auditor
from ._certificate import ModelCertificate

__all__ = ["Auditor", "ModelCertificate"]
