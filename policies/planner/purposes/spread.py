"""Moves that bring a skewed workload closer to its bounds."""

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, OwnerRef
from podspread.policies.moves.facts import Mark, Need
from podspread.policies.moves.observation import has_grown
from podspread.policies.moves.record import FOR_SPREAD, MoveRecord
from podspread.policies.planner.purposes.purpose import Leaving, Purpose, Shift
from podspread.policies.reasons import Block
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout


class ForSpread(Purpose):
    name, need, otherwise = FOR_SPREAD, Need.REPAIR, f"accept the skew with {names.EXTRA_SKEW}"

    def serving(self, leaving: Leaving, nodes: NodeSet) -> NodeSet:
        return leaving.departure.helping(nodes)

    def describe(self, leaving: Leaving, nodes: NodeSet) -> tuple[str, NodeSet]:
        return leaving.departure.best_domain(nodes)

    def why_not_evict_first(self, leaving: Leaving) -> Block | None:
        """A skewed group has other replicas."""
        return None

    def a_new_node_would_do(self, leaving: Leaving, nodes: NodeSet) -> bool:
        return leaving.departure.helps_beyond(names.HOSTNAME, nodes)

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        before, after = shift.before.excess, shift.after.excess
        if not has_grown(move, context.snapshot):
            return after < before
        # The other new pods may have evened out what this move was meant to, or crowded its target.
        # A surge can then still be undone. For an eviction, a miss would only delay the next move.
        return after <= before or (not move.surge and shift.target.name == move.target)

    def mark(self, workload: OwnerRef, group: SiblingGroup, layout: Layout, context: Context) -> Mark:
        return layout.crowding


SPREAD = ForSpread()
