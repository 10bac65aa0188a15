"""Moves that return the replicas above the floor to spot. `SpotOutlook` has what they wait for."""

from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet
from podspread.policies.model.nodes.draining import is_ailing
from podspread.policies.moves.facts import Mark, Need
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.purposes.purpose import Shift
from podspread.policies.planner.purposes.transfer import Transfer
from podspread.policies.workloads.split import Split, spot_nodes


class MoveBack(Transfer):
    name, need, kind_of_node = "moveBack", Need.OPTIONAL, "spot node"
    otherwise = "leave the replicas on demand"
    outlasts_scaling = True  # Or a busy HorizontalPodAutoscaler would hide that its moves are undone.

    def is_wanted(self, split: Split, policy: Policy) -> bool:
        return policy.spot.move_back and bool(split.spare)

    def targets(self, context: Context) -> NodeSet:
        return spot_nodes(context)

    def is_undone(self, stored: Mark, now: Mark) -> bool:
        """Scaling up or down alone changes only one of the two counts in that direction."""
        (on_demand_then, spot_then), (on_demand, spot) = stored, now
        return on_demand > on_demand_then and spot < spot_then

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        return not is_ailing(shift.target) and super().is_served(shift, move, context)

    def in_words(self, shift: Shift, context: Context) -> str:
        return "back to spot"


MOVE_BACK = MoveBack()
