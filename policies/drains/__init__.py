"""What draining a set of nodes does: which drains hang, and who goes down on the way.

Nodes may be drained in any order, the scheduler may pick any feasible node, and a pod may take any time to
start. One play of the whole roll would show one such course, so each budget is asked two questions:

- Does it open again even at worst? `prospects` proves where each replacement surely gets a node.
- Does it stay shut even at best? `play` drains its pods with no other pod in their way.

If neither is so, its block is contended.
"""

from podspread.policies.drains.forecast import forecast
from podspread.policies.drains.report import Preflight

__all__ = ["Preflight", "forecast"]
