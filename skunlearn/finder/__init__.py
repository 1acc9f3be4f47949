"""Finding the rest of a domain from a few flagged rows."""

from ._certificate import DomainCertificate
from ._finder import DomainFinder

__all__ = ["DomainCertificate", "DomainFinder"]
