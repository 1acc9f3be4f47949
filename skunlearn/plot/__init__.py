"""Pictures, in scikit-learn's Display convention. They need the "plot" extra.

Each ``from_*`` constructor draws, and returns a display whose ``ax_`` and ``figure_``
can be styled further and whose ``plot`` draws it again.
"""

from ._audit import AuditDisplay
from ._budget import BudgetDisplay
from ._frontier import FrontierDisplay
from ._recall import RecallDisplay
from ._region import RegionDisplay
from ._tradeoff import TradeOffDisplay

__all__ = [
    "AuditDisplay",
    "BudgetDisplay",
    "FrontierDisplay",
    "RecallDisplay",
    "RegionDisplay",
    "TradeOffDisplay",
]
