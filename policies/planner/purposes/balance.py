"""Moves that even out the whole cluster's zones. A workload gains nothing, and must lose nothing."""

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet
from podspread.policies.moves.facts import Need
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.purposes.purpose import Leaving, Purpose, Shift
from podspread.policies.skew.zones.shares import Shares
from podspread.policies.skew.zones.tally import counted_zone
from podspread.policies.workloads.split import spot_nodes


class ForBalance(Purpose):
    name, need, otherwise = "balance", Need.OPTIONAL, "raise reconciler.zoneBalance.tolerance"

    def __init__(self, targets: NodeSet | None = None, shares: Shares | None = None) -> None:
        """A search gives the `targets`, which are all in one zone, and the `shares` before the move."""
        self._targets, self._shares = targets, shares or Shares()

    def serving(self, leaving: Leaving, nodes: NodeSet) -> NodeSet:
        assert self._targets is not None
        return leaving.departure.no_worse(nodes & self._targets)

    def describe(self, leaving: Leaving, nodes: NodeSet) -> tuple[str, NodeSet]:
        return f"zone {next(iter(nodes)).labels[names.ZONE]}", nodes

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        from_spot, to_spot = (node.name in spot_nodes(context) for node in (shift.source, shift.target))
        keeps_split = from_spot == to_spot or (from_spot and not shift.group.policy.spot.move_back)
        arrived = bool(move.zones and counted_zone(shift.target) == move.zones.target)
        return arrived and shift.no_worse and keeps_split

    def in_words(self, shift: Shift, context: Context) -> str:
        """About the target's zone, unless only the source's is outside the tolerance."""
        source, target = (node.labels[names.ZONE] for node in (shift.source, shift.target))
        before = self._shares
        zone = (
            target if target in before.outside(context.config.reconciler.zone_balance.tolerance) else source
        )
        old, new = before.of_pods(zone), before.moved(source, target).of_pods(zone)
        pods = f"{old:.0%} to {new:.0%}" if f"{old:.0%}" != f"{new:.0%}" else f"{old:.0%}"
        return f"zone balance: {zone} {pods} of pods, {before.of_room(zone):.0%} of room"


BALANCE = ForBalance()
