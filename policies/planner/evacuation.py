"""Surges pods off nodes that are cordoned or being removed."""

from collections.abc import Iterator

from podspread.policies.eviction.context import Context
from podspread.policies.model import Pod
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.planner.attempt import Attempt
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.reasons import Block
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup


def must_evacuate(group: SiblingGroup, snapshot: Snapshot) -> bool:
    hosts = (snapshot.node(pod.node) for pod in group.pods if not pod.terminating)
    return group.policy.rebalance.evacuate and any(map(is_draining, filter(None, hosts)))


def pods_to_evacuate(occupancy: Occupancy) -> Iterator[Pod]:
    if occupancy.group.policy.rebalance.evacuate:
        for node in occupancy.nodes.having(is_draining):
            yield from (pod for pod in occupancy.on(node.name) if not pod.terminating)


def best_evacuation(occupancy: Occupancy, context: Context, reservations: Reservations) -> Move | list[Block]:
    """The first of the pods that can leave. They all have to, so the order matters little."""
    gains, blocks = occupancy.gains(), {}
    for source in reversed(list(occupancy.nodes.having(is_draining))):
        for pod in {pod.equivalence_key(): pod for pod in reversed(occupancy.on(source.name))}.values():
            found = Attempt(pod, gains.leaving(source), occupancy, context, reservations).evacuation()
            if isinstance(found, Move):
                return found
            blocks[found.reason] = found
    return list(blocks.values())
