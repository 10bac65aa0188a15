"""The cluster as it would be once a plan's moves, and the surges under way, have ended."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import Node, Pod
from podspread.policies.model.spec import CORDON
from podspread.policies.planner.results.report import Plan, PlannedMove, moves_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.capacity import needs_of
from podspread.policies.workloads.workload import open_surges


@contextmanager
def after_moves(plan: Plan, snapshot: Snapshot) -> Iterator[list[str]]:
    """Changes the snapshot within the block, and yields warnings about what it had to assume."""
    moves = moves_of(plan)
    requests = (move for move in moves if move.room)
    new_nodes = {id(move): _new_node(move, number) for number, move in enumerate(requests, 1)}
    with ExitStack() as stack:
        for node in new_nodes.values():  # Nodes cannot change within a fork.
            snapshot.put(node)
            stack.callback(snapshot.drop, node)
        stack.enter_context(snapshot.fork())
        for move in moves:
            _replace(move.old, replace(move.new, node=new_nodes.get(id(move), move.target).name), snapshot)
        for old, new in open_surges(snapshot).replaced:
            if new.node:
                _replace(old, new, snapshot)
        yield [_assumption(len(new_nodes))] if new_nodes else []


def _replace(old: Pod, new: Pod, snapshot: Snapshot) -> None:
    if present := snapshot.pods.get(old.namespace, old.name):
        snapshot.drop(present)
        snapshot.put(replace(new, ready_since=present.ready_since))


def _new_node(move: PlannedMove, number: int) -> Node:
    """An autoscaler chooses the node's size, so this one has room for the replacement alone."""
    name = f"(new node {number})"
    labels = {**move.target.labels, names.HOSTNAME: name}
    tolerations = move.new.spec.tolerations
    taints = tuple(
        it for it in move.target.taints if it != CORDON and any(t.tolerates(it) for t in tolerations)
    )
    return replace(
        move.target, name=name, labels=labels, taints=taints, cordoned=False, allocatable=needs_of(move.new)
    )


def _assumption(count: int) -> str:
    nodes = "the node" if count == 1 else f"the {count:,} nodes"
    return f"an autoscaler is taken to add {nodes} that the plan asks for, with no room for other pods"
