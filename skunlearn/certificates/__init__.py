"""The record of a guarantee."""

from ._record import Certificate, FamilyMisfitWarning, Levels

__all__ = ["Certificate", "FamilyMisfitWarning", "Levels"]
