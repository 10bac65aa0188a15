"""Room that a move may not count on, because Pending pods or other moves' replacements will take it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.context import Context
from podspread.policies.model import Node, NodeSet, OwnerRef, Pod
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.observation import replacement
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.outlook.spot import SpotOutlook
from podspread.policies.planner.outlook.zones import ZoneOutlook
from podspread.policies.reasons import Block, failed_with
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.selection.daemons import belongs_to_node
from podspread.policies.simulation.pending import PendingPods
from podspread.policies.simulation.replacement import replacement_for
from podspread.policies.skew.groups import SiblingGroup


class Reservations:
    """Puts the pods that will take the room into the snapshot. Get one from `reserved`."""

    def __init__(self, context: Context, again: MoveRecord | None = None) -> None:
        self._context, self._snapshot, self._again = context, context.snapshot, again
        self.zones = ZoneOutlook(context, again)
        self.spot = SpotOutlook(context)
        self._leaving: dict[tuple[str, str], Pod | None] = {}  # With what holds the replacement's room.
        self._pending = PendingPods(self._snapshot)
        self._to_drain: dict[str, Counter[str]] = {}  # By resource, then by node.
        for move in context.ledger.moves.values():
            self._hold_open_move(move)
        self._pending.settle()

    def hold(self, old: Pod, new: Pod, target: Node, group: SiblingGroup) -> None:
        """Reserves room for a replacement. The old pod keeps its own room until `complete`."""
        self.spot.add(old, target, group)
        # A placeholder costs two more changes. Use one only if the replacement would overwrite the old pod,
        # or if a sibling group of the same controller would count it.
        own = (
            self._snapshot.pods.controlled_by(group.siblings) if isinstance(group.siblings, OwnerRef) else ()
        )
        plain = new.name != old.name and len(own) == len(group.pods)
        self._leaving[old.namespace, old.name] = self._snapshot.place(
            new if plain else _placeholder(new), target.name
        )
        self.zones.add(old, target)

    def complete(self, old: Pod, new: Pod) -> Pod:
        """Simulates the end of a held move, and returns the replacement as placed."""
        placed = self._leaving.pop((old.namespace, old.name))
        assert placed
        self._snapshot.drop(old)
        if placed.name != new.name:
            self._snapshot.drop(placed)
            self._snapshot.put(placed := replace(new, node=placed.node))
        if source := self._snapshot.node(old.node):
            self._pending.offer(source)
        return placed

    def chosen_first(self, pods: list[Pod]) -> list[Pod]:
        """A move that is planned once more keeps its pod, unless another is now better."""
        again = self._again
        return sorted(pods, key=lambda pod: pod.uid != again.uid) if again else pods

    def is_leaving(self, pod: Pod) -> bool:
        """Whether a move is about to evict the pod, although it may not be terminating yet."""
        return (pod.namespace, pod.name) in self._leaving

    def fullest_draining(self, resource: str, count: int) -> list[tuple[str, int]]:
        """The draining nodes whose pods will need most of the resource elsewhere, as of the first call."""
        if resource not in self._to_drain:
            loads = self._to_drain[resource] = Counter()
            for node in self._snapshot.nodes.having(is_draining):
                for pod in self._snapshot.pods.on(node.name):
                    if not (pod.terminating or belongs_to_node(pod, self._context.config)):
                        loads[node.name] += needs_of(pod).get(resource, 0)
        return self._to_drain[resource].most_common(count)

    def contested(self, new: Pod) -> Iterator[tuple[Block, NodeSet]]:
        """The nodes that may be unable to hold both this pod and those that could not be simulated."""
        if not self._pending.unsimulated:
            return
        requests = Counter(new.spec.requests)
        for each in self._pending.unsimulated:
            requests.update(each.pod.spec.requests)
        together = replace(new, spec=replace(new.spec, requests=requests))
        ample = self._snapshot.filter(Resources).narrow(together, self._snapshot.nodes)
        for pod, nodes, error in self._pending.unsimulated:
            doing = f"pod {pod.namespace}/{pod.name} may take the room, and simulating it"
            by_resources_alone = not (_may_conflict(pod) or _may_conflict(new))
            yield failed_with(error, doing, self._context.now), nodes - ample if by_resources_alone else nodes

    @property
    def errors(self) -> list[Exception]:
        return [each.error for each in self._pending.unsimulated]

    def _hold_open_move(self, move: MoveRecord) -> None:
        snapshot, namespace = self._snapshot, move.controller.namespace
        self._leaving[namespace, move.pod] = None
        target = snapshot.nodes.named([move.target])
        if new := replacement(move, snapshot):
            if not new.node:
                with self._pending.guarded(new, target):
                    snapshot.place(new, move.target)
            return
        # A StatefulSet's old pod is gone before its replacement is created. A sibling then stands in.
        pod = snapshot.pods.get(namespace, move.pod) or next(
            iter(snapshot.pods.controlled_by(move.controller)), None
        )
        if pod and (policy := self._context.policy_of(pod)):
            with self._pending.guarded(pod, target):
                with suppress(CannotPredict):
                    pod = replacement_for(pod, policy, self._context)
                snapshot.place(_placeholder(replace(pod, name=move.pod, terminating=False)), move.target)


@contextmanager
def reserved(context: Context, *, again: MoveRecord | None = None) -> Iterator[Reservations]:
    """Forks the snapshot, and reserves the room in the fork. `again` is as for `ZoneOutlook`."""
    with context.snapshot.fork():
        yield Reservations(context, again)


def _may_conflict(pod: Pod) -> bool:
    required = any(rule.required for rule in pod.spec.anti_affinity)
    return bool(required or pod.spec.host_ports or pod.volumes.claims or pod.device_claims)


def _placeholder(new: Pod) -> Pod:
    """Takes a replacement's room without counting as one of its owner's pods."""
    return replace(new, name=f"held-for-{new.name}", controller=None)
