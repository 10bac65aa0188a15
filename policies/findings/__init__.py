"""What is at risk in a cluster now, cut down to what metrics and reports show.

The verdicts are those of `drill` and `preflight`. A finding holds no pod, so it is cheap to keep.
"""

from podspread.policies.findings.find import find_risks
from podspread.policies.findings.values import (
    AtRisk,
    BlocksDrain,
    ClusterAtRisk,
    Findings,
    NeedsService,
    NotDrilled,
    Risk,
)

__all__ = [
    "AtRisk",
    "BlocksDrain",
    "ClusterAtRisk",
    "Findings",
    "NeedsService",
    "NotDrilled",
    "Risk",
    "find_risks",
]
