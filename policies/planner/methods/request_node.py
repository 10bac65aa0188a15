"""Moves to a node that does not exist yet: the replacement is pinned, and left Pending for an autoscaler."""

from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.lost_nodes import times_lost, why_no_more_nodes
from podspread.policies.eviction.protections import budget_refusal
from podspread.policies.eviction.surge import why_not_surge
from podspread.policies.model import Node, Pod
from podspread.policies.model.nodes.node_set import NodeSet
from podspread.policies.model.selectors import Requirement, Selector
from podspread.policies.model.steering import Pin, own_node_rule
from podspread.policies.moves.ledger import Room
from podspread.policies.planner.methods.wanted_nodes import Request
from podspread.policies.planner.search.attempt import Move, simulate_departure
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.search.targets import limits
from podspread.policies.reasons import Block, Reason, cannot_predict
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.reservations import Reservations

_SAMPLE = 20  # A new node is assumed to resemble one of this many of its domain's nodes.


def room_move(
    request: Request, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Move | Block | None:
    """The move that makes the request. None if an existing node would do, or a new one would not."""
    old, snapshot = request.pod, context.snapshot
    if obstacle := why_not_surge(old, context):
        return obstacle.block
    assert old.controller
    if block := budget_refusal(old, snapshot, surge=True) or why_no_more_nodes(old.controller, context):
        return block
    source = snapshot.node(old.node)
    assert source
    pin = replace(request.pin, requirements=(*request.pin.requirements, *_platform(source, snapshot)))
    try:
        new = occupancy.replacement_for(old, context)
        nodes = snapshot.nodes.usable_by(new.spec).selected_by(Selector(pin.requirements))
        nodes -= nodes.named([old.node] if pin.own_node and own_node_rule(new) else [])
        if not _allows_such_a_node(request, new, nodes, occupancy, context, reservations):
            return None
        with snapshot.fork() as trial:
            simulate_departure(old, trial, surge=True)
            if trial.fit(new, nodes).nodes or not _a_new_node_would_do(new, nodes, trial):
                return None
            if victim := _preempted(new, nodes, trial):
                who = f"pod {victim.namespace}/{victim.name}"
                message = f"instead of waiting for {request.place}, the replacement would preempt {who}"
                return Block(
                    Reason.WOULD_PREEMPT,
                    message,
                    "Add the node yourself, or keep pods of negative priority there.",
                )
    except CannotPredict as error:
        return cannot_predict(str(error))
    timeout, losses = occupancy.group.policy.rebalance.room_timeout, times_lost(old.controller, context)
    room = Room(place=request.place, pin=pin, timeout=timeout, losses=losses)
    target = _future_node(next(iter(nodes), None), source, pin, occupancy)
    return Move(
        old, new, source, target, nodes.none(), (), surge=True, evacuation=request.evacuation, room=room
    )


def _platform(source: Node, snapshot: Snapshot) -> Iterator[Requirement]:
    """In a mixed cluster, the new node must be one on which the image is known to run."""
    for key in (names.OS, names.ARCH):
        if key in source.labels and len(snapshot.nodes.domains(key)) > 1:
            yield Requirement(key, "In", (source.labels[key],))


def _allows_such_a_node(
    request: Request,
    new: Pod,
    nodes: NodeSet,
    occupancy: Occupancy,
    context: Context,
    reservations: Reservations,
) -> bool:
    """Whether the author's preferences and the pod's dependents allow a node like these."""
    snapshot, pinned = context.snapshot, {each.key for each in request.pin.requirements}
    preferred = {it.key for each in new.spec.node_preferences for it in each.preference.match_expressions}
    if not nodes and pinned & preferred:
        return False
    return all(
        nodes & limit.allowed if nodes else limit.allowed == snapshot.nodes
        for limit in limits(request.pod, new, occupancy, snapshot, reservations)
        if limit.reason is not Reason.NO_ROOM and not (limit.soft and request.evacuation)
    )


def _a_new_node_would_do(new: Pod, nodes: NodeSet, trial: Snapshot) -> bool:
    """Whether the pod would fit on one of the nodes if that were empty."""
    if not nodes:  # There is no node to try, so rule out what could tie the pod to the existing ones.
        return not (new.volumes.claims or new.spec.affinity or new.device_claims)
    return any(
        _fits_without(list(trial.pods.on(node.name)), new, node, trial) for node in islice(nodes, _SAMPLE)
    )


def _preempted(new: Pod, nodes: NodeSet, trial: Snapshot) -> Pod | None:
    """An ordinary pod that the scheduler could preempt for it. Pods of negative priority go first."""
    if not new.spec.preempts:
        return None
    priority, resources = new.spec.priority, trial.filter(Resources)

    def below(limit: int, node: Node) -> list[Pod]:
        return [pod for pod in trial.pods.on(node.name) if pod.spec.priority < limit]

    for node in resources.with_pods_below(min(0, priority), nodes):
        if _fits_without(below(min(0, priority), node), new, node, trial):
            return None
    for node in resources.with_pods_below(priority, nodes):
        ordinary = [pod for pod in below(priority, node) if pod.spec.priority >= 0]
        if ordinary and _fits_without(below(priority, node), new, node, trial):
            return min(ordinary, key=lambda pod: pod.spec.priority)
    return None


def _fits_without(pods: list[Pod], new: Pod, node: Node, snapshot: Snapshot) -> bool:
    with snapshot.fork() as trial:
        for pod in pods:
            trial.remove(pod)
        return bool(trial.fit(new, trial.nodes.named([node.name])).nodes)


def _future_node(like: Node | None, source: Node, pin: Pin, occupancy: Occupancy) -> Node:
    """A made-up node, for `plan` to count the replacement on."""
    name = next(name for number in count(1) if not occupancy.on(name := f"(new node {number})"))
    known = (like or source).labels
    pinned = {each.key: each.values[0] for each in pin.requirements if known.get(each.key) not in each.values}
    labels = {**known, **pinned, names.HOSTNAME: name}
    return replace(source, name=name, labels=labels, ready_changed=0)
