"""Moves that return the replicas above the floor to spot. `SpotOutlook` has what they wait for."""

from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet
from podspread.policies.model.nodes.draining import is_ailing
from podspread.policies.moves.facts import Need
from podspread.policies.moves.ledger import MoveRecord
from podspread.policies.planner.purposes.purpose import Shift
from podspread.policies.planner.purposes.transfer import Transfer
from podspread.policies.workloads.split import Split, spot_nodes


class MoveBack(Transfer):
    name, need, kind_of_node = "moveBack", Need.OPTIONAL, "spot node"
    otherwise = "leave the replicas on demand"

    def is_wanted(self, split: Split, policy: Policy) -> bool:
        return policy.spot.move_back and bool(split.spare)

    def targets(self, context: Context) -> NodeSet:
        return spot_nodes(context)

    def misplaced(self, split: Split) -> int:
        return split.on_demand

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        return not is_ailing(shift.target) and super().is_served(shift, move, context)

    def in_words(self, shift: Shift, context: Context) -> str:
        return "back to spot"


MOVE_BACK = MoveBack()
