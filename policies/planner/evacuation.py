"""Surges pods off nodes that are cordoned or being removed."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import blocks_a_drain, is_held
from podspread.policies.model import Pod
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.planner.attempt import Attempt
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.purposes.evacuation import EVACUATION
from podspread.policies.planner.purposes.purpose import Leaving
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import open_nodes


def must_evacuate(group: SiblingGroup, snapshot: Snapshot) -> bool:
    hosts = (snapshot.node(pod.node) for pod in group.pods if not pod.terminating)
    return group.policy.rebalance.evacuate and any(map(is_draining, filter(None, hosts)))


def pods_to_evacuate(occupancy: Occupancy) -> Iterator[Pod]:
    if occupancy.group.policy.rebalance.evacuate:
        for node in occupancy.nodes.having(is_draining):
            yield from (pod for pod in occupancy.on(node.name) if not pod.terminating)


def will_block_a_drain(pods: Iterable[Pod], snapshot: Snapshot) -> bool:
    draining = snapshot.nodes.having(is_draining)
    return bool(draining) and any(pod.node in draining and is_held(pod, snapshot) for pod in pods)


def next_to_leave(occupancy: Occupancy, context: Context) -> Iterator[Pod]:
    """The pods that block a drain, earliest drain first. If none does, the others that have to leave."""
    drains = sorted(context.drain_began, key=context.drain_began.__getitem__)
    if blocking := [pod for name in drains for pod in occupancy.on(name) if blocks_a_drain(pod, context)]:
        yield from blocking
        return
    for node in reversed(list(occupancy.nodes.having(is_draining))):
        live = (pod for pod in reversed(occupancy.on(node.name)) if not pod.terminating)
        yield from {pod.equivalence_key(): pod for pod in live}.values()


def best_evacuation(occupancy: Occupancy, context: Context, reservations: Reservations) -> Move | list[Block]:
    """The first of the pods that can leave."""
    gains, blocks = occupancy.gains(), {}
    for pod in next_to_leave(occupancy, context):
        source = context.snapshot.node(pod.node)
        assert source
        found = Attempt(
            EVACUATION, Leaving(pod, gains.leaving(source), occupancy, context), reservations
        ).evacuation()
        if isinstance(found, Move):
            return found
        blocks[found.reason] = found
    return list(blocks.values())


def room_kept_for_drains(move: Move, context: Context, reservations: Reservations) -> Block | None:
    """An upgrade adds only a few spare nodes, and any cordoned node may be drained next.

    So a pod that no drain is waiting for leaves room for the two fullest of the others: the second drain may
    begin before the first node has been replaced. The room is a sum, whichever nodes it is on.
    """
    if move.request or blocks_a_drain(move.pod, context):
        return None
    snapshot, resources = context.snapshot, context.snapshot.filter(Resources)
    staying = open_nodes(authored(move.pod), snapshot) - snapshot.nodes.having(is_draining)
    for resource, amount in needs_of(move.replacement).items():
        loads = reservations.fullest_draining(resource, 3)
        kept = sum([load for name, load in loads if name != move.source.name][:2])
        free = accumulate(max(0, resources.free(resource, node)) for node in staying)
        if amount and kept and not any(total >= kept + amount for total in free):
            message = f"pod {move.pod.name} blocks no drain yet, and the room is kept for those that will"
            return Block(Reason.NO_ROOM, message, f"Add nodes, or drain node {move.source.name}.")
    return None
