"""The cluster as it would be once a plan's moves, and the surges under way, have ended."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from podspread.policies.model import Pod
from podspread.policies.planner.results.report import Plan, moves_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.new_nodes import made_for, new_node_name, node_like, with_nodes
from podspread.policies.workloads.surges import open_surges


@contextmanager
def after_moves(plan: Plan, snapshot: Snapshot) -> Iterator[list[str]]:
    """Changes the snapshot within the block, and yields warnings about what it had to assume."""
    moves = moves_of(plan)
    requests = enumerate((move for move in moves if move.room), 1)
    new_nodes = {
        (move.old.namespace, move.old.name): made_for(move.new, node_like(move.target, new_node_name(number)))
        for number, move in requests
    }
    with with_nodes(new_nodes.values(), snapshot):
        for move in moves:
            target = new_nodes.get((move.old.namespace, move.old.name), move.target)
            _replace(move.old, replace(move.new, node=target.name), snapshot)
        for old, new in open_surges(snapshot):
            if snapshot.node(new.node):
                _replace(old, new, snapshot)
        yield [_assumption(len(new_nodes))] if new_nodes else []


def _replace(old: Pod, new: Pod, snapshot: Snapshot) -> None:
    if present := snapshot.pods.get(old.namespace, old.name):
        snapshot.drop(present)
        snapshot.put(replace(new, ready_since=present.ready_since))


def _assumption(count: int) -> str:
    nodes = "the node" if count == 1 else f"the {count:,} nodes"
    return f"an autoscaler is taken to add {nodes} that the plan asks for, with no room for other pods"
