"""Each workload's split once the moves so far have been made, and what that allows its next move."""

from collections.abc import Hashable, Iterator
from functools import cached_property

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.holds import resting
from podspread.policies.eviction.reclaims import RECLAIM_HOLD, reclaimed_at
from podspread.policies.eviction.safeties import Safety, off_spot, safeties_of
from podspread.policies.model import Node, NodeSet, OwnerRef, Pod
from podspread.policies.model.annotations.applied import is_pinned
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.model.steering import Pin
from podspread.policies.reasons import Block, Reason, clock_time, degraded, not_settled
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.split import splits_of
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.split import Split, minimum_of, spot_nodes

# Cluster Autoscaler removes a node that has been unneeded for ten minutes. One that outlasts that may stay.
_NEW_FOR = 900


class SpotOutlook:
    """A workload's pods are read once, and only if it has a floor or `moveBack`."""

    def __init__(self, context: Context) -> None:
        self._context, self._snapshot = context, context.snapshot
        self._splits: dict[OwnerRef, Split] = {}  # Several groups may share an owner.
        self._peak_floors: dict[OwnerRef, int] = {}
        self._owners: dict[Hashable, tuple[OwnerRef, ...]] = {}  # Those of each group that have a split.

    @cached_property
    def nodes(self) -> NodeSet:
        """The spot nodes."""
        return spot_nodes(self._context)

    def splits(self, group: SiblingGroup) -> Iterator[Split]:
        return (self._splits[top] for top in self._owners_of(group))

    def split_of(self, controller: OwnerRef | None, group: SiblingGroup) -> Split | None:
        if not (controller and self._owners_of(group)):
            return None
        return self._splits.get(top_owner(controller, self._snapshot))

    def add(self, old: Pod, target: Node, group: SiblingGroup) -> None:
        if old.controller and (split := self.split_of(old.controller, group)):
            to_spot = is_spot(target, self._context.config.spot_nodes)
            moved = split.moved(from_spot=old.node in self.nodes, to_spot=to_spot)
            self._splits[top_owner(old.controller, self._snapshot)] = moved

    def should_leave_spot(self, pod: Pod, group: SiblingGroup) -> bool:
        split = self.split_of(pod.controller, group)
        return bool(split and split.short and pod.node in self.nodes)

    def may_go_to_spot(self, pod: Pod, group: SiblingGroup) -> bool:
        """Whether the pod is on demand, and the policy wants it on spot."""
        split = group.policy.spot.move_back and self.split_of(pod.controller, group)
        return bool(split and split.spare and pod.node not in self.nodes)

    def safeties_of(self, pod: Pod, group: SiblingGroup) -> list[Safety]:
        """Raises CannotPredict."""
        return safeties_of(pod, self._context, may_go_to_spot=self.may_go_to_spot(pod, group))

    def preferred(self, pod: Pod, group: SiblingGroup, layout: Layout, places: NodeSet) -> NodeSet:
        """Of equally good places, those that call for no further move, if there are any.

        While more moves are to come, a zone that has both kinds of node is left for them: it suits any.
        """
        if self.should_leave_spot(pod, group):
            wanted = places - self.nodes
        else:
            wanted = places & self.nodes if group.policy.spot.move_back else places
        if wanted == places or not wanted:
            return places
        if any(each.key == names.ZONE and each.moves_left(None, None) > 1 for each in layout.spreads):
            return wanted - wanted.labelled(names.ZONE, (places - wanted).domains(names.ZONE)) or wanted
        return wanted

    def pin_for(self, old: Pod, group: SiblingGroup, target: Node) -> Pin | None:
        """Keeps a replacement that the floor needs off spot, as an autoscaler heeds only required rules."""
        split = self.split_of(old.controller, group)
        if not (split and split.floor) or target.name in self.nodes:
            return None
        if not (split.short if old.node in self.nodes else is_pinned(old) or not split.spare):
            return None
        requirements = tuple(off_spot(self._context).for_new_node(target, self._snapshot.nodes))
        return Pin(requirements) if requirements else None

    def waits(self, pod: Pod, group: SiblingGroup) -> Iterator[tuple[Block, NodeSet]]:
        """What a pod that may go to spot must wait for, each with the nodes that it keeps the pod from."""
        if not (pod.controller and self.may_go_to_spot(pod, group)):
            return
        top = top_owner(pod.controller, self._snapshot)
        for block in filter(
            None, (resting(top, self._context), self._after_a_peak(top, group), self._reclaim)
        ):
            yield block, self.nodes
        yield from filter(None, [self._new_nodes])

    def _owners_of(self, group: SiblingGroup) -> tuple[OwnerRef, ...]:
        if (owners := self._owners.get(identity := group.identity)) is None:
            splits = splits_of(group, self._context)
            owners = self._owners[identity] = tuple(splits)
            for top, split in splits.items():
                self._splits.setdefault(top, split)
        return owners

    def _after_a_peak(self, top: OwnerRef, group: SiblingGroup) -> Block | None:
        """A share of the replicas rises and falls with them, and moves must not follow an HPA to and fro."""
        last = self._context.ledger.last_move_of(top)
        if not (last and (peak := last.peak) and self._context.now < peak.until):
            return None
        if top not in self._peak_floors:
            self._peak_floors[top] = minimum_of(top, group.policy, self._snapshot).of(peak.replicas)
        if self._splits[top].on_demand > (floor := self._peak_floors[top]):
            return None
        had = f"it lately had {peak.replicas} replicas and needed {floor} on demand"
        return not_settled(f"{had}; none of those goes to spot until {clock_time(peak.until)}", peak.until)

    @cached_property
    def _reclaim(self) -> Block | None:
        context = self._context
        at = max(context.ledger.reclaimed_at, reclaimed_at(context, context.node_losses, context.now))
        if not at or context.now >= (until := at + RECLAIM_HOLD):
            return None
        return degraded(f"spot nodes are being reclaimed; no move to spot until {clock_time(until)}", until)

    @cached_property
    def _new_nodes(self) -> tuple[Block, NodeSet] | None:
        ready_by = self._context.now - _NEW_FOR
        if not (new := self.nodes.where(lambda node: node.ready and node.ready_changed > ready_by)):
            return None
        until = min(node.ready_changed for node in new) + _NEW_FOR
        message = (
            f"the spot nodes that have room are new, and may not stay; no move until {clock_time(until)}"
        )
        return Block(Reason.NOT_SETTLED, message, "Wait.", until), new
