"""Moves off a node that is being drained. Any node that stays will do, even if the spread gets worse."""

from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.facts import Need
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.purposes.purpose import Leaving, Purpose, Shift


class Evacuation(Purpose):
    name, need, otherwise = "evacuation", Need.FORCED, "drain the node as usual"

    def serving(self, leaving: Leaving, nodes: NodeSet) -> NodeSet:
        return nodes - nodes.having(is_draining)

    def describe(self, leaving: Leaving, nodes: NodeSet) -> tuple[str, NodeSet]:
        return f"node {leaving.pod.node} is being drained, but every other node", nodes

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        return True

    def in_words(self, shift: Shift, context: Context) -> str:
        return "evacuation"


EVACUATION = Evacuation()
