"""The zones' shares once the moves so far have been made, and the ties that those shares break."""

from collections.abc import Iterable

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.moves.observation import old_pod, replacement
from podspread.policies.moves.record import MoveRecord
from podspread.policies.skew.zones.shares import Shares
from podspread.policies.skew.zones.tally import counted_zone


class ZoneOutlook:
    """Open moves count as made, and so does each move that is added."""

    def __init__(self, context: Context, again: MoveRecord | None = None) -> None:
        """`again` is a move that is planned once more. Its ties were broken then, and stay so."""
        self._snapshot, self._again = context.snapshot, again
        self.shares = shares_after_open_moves(context)

    def add(self, old: Pod, target: Node) -> None:
        """The target may be a node that is yet to come."""
        self.shares = self.shares.moved(counted_zone(self._snapshot.node(old.node)), counted_zone(target))

    def sources(self, nodes: NodeSet) -> list[NodeSet]:
        """The nodes in tiers, with the fullest zones first."""
        if self._again:
            return [chosen := nodes.named([self._again.source]), nodes - chosen]
        return list(self.shares.in_tiers(nodes, fullest_first=True))

    def targets(self, nodes: NodeSet) -> Iterable[NodeSet]:
        """The nodes in tiers, with the emptiest zones first."""
        return [nodes] if self._again else self.shares.in_tiers(nodes)


def shares_after_open_moves(context: Context) -> Shares:
    if not (tally := context.zones):
        return Shares()
    snapshot, shares = context.snapshot, tally.shares
    for move in context.ledger.moves.values():
        new = replacement(move, snapshot)  # The tally has it as soon as it has a node.
        to_come = None if new and new.node else _bound_for(move, context)
        shares = shares.moved(tally.zone_of(old_pod(move, snapshot)), to_come)
    return shares


def _bound_for(move: MoveRecord, context: Context) -> str | None:
    """Where an autoscaler may choose the zone, the replica is taken to stay in its own."""
    if not move.request:
        return counted_zone(context.snapshot.node(move.target))
    pinned = (
        it.values for it in move.request.pin.requirements if (it.key, it.operator) == (names.ZONE, "In")
    )
    zones, own = next(pinned, ()), counted_zone(context.snapshot.node(move.source))
    return zones[0] if zones and own not in zones else own
