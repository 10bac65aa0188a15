"""Simulates a move to a node that does not exist yet."""

from collections.abc import Iterator

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import is_awaited
from podspread.policies.eviction.safeties import off_spot, safeties_of
from podspread.policies.model import Node, NodeSet, Pod, Requirement, Selector
from podspread.policies.model.annotations.applied import as_pinned
from podspread.policies.model.nodes.node_set import index_nodes
from podspread.policies.model.steering import Pin, own_node_rule
from podspread.policies.moves.facts import Need
from podspread.policies.moves.record import NodeRequest
from podspread.policies.planner.methods.evict import budget_to_respect
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.methods.request_node import REQUEST_NODE
from podspread.policies.planner.new_nodes.lost import times_lost, why_no_more_nodes
from podspread.policies.planner.new_nodes.wanted import Request
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.search.targets import Limit, limits
from podspread.policies.reasons import Block, Reason, cannot_predict
from podspread.policies.scheduler.filters.spread import nodes_counted_by
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.new_nodes import (
    closed_domains,
    could_come_for,
    fits_a_new_node,
    new_node_name,
    node_like,
)
from podspread.policies.simulation.preemption import ordinary_victim


def move_to_new_node(
    request: Request, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Move | Block | None:
    """The move that makes the request. None if an existing node would do, or a new one would not."""
    old, snapshot, forced = request.pod, context.snapshot, request.purpose.need is Need.FORCED
    if obstacle := REQUEST_NODE.obstacle(old, context):
        return obstacle.block
    if not forced and (block := budget_to_respect(old, occupancy.group.policy, snapshot)):
        return block
    assert old.controller
    if block := REQUEST_NODE.budget_refusal(old, snapshot):
        return block
    drain_waits = forced and is_awaited(old, context)
    if not drain_waits and (block := why_no_more_nodes(old.controller, context)):
        return block
    source = snapshot.node(old.node)
    assert source
    try:
        new = occupancy.replacement_for(old, context)
        pin, nodes = _pinned(request, new, source, occupancy, context)
        hosts = occupancy.hosts_of(old.controller) if pin.own_node and own_node_rule(new, pin) else None
        nodes -= hosts or nodes.none()
        if not _allows_such_a_node(request, new, nodes, occupancy, context, reservations):
            return None
        with snapshot.fork() as trial:
            REQUEST_NODE.depart(old, trial)
            pinned = as_pinned(new, pin.requirements)
            if not could_come_for(pinned, closed := closed_domains(pinned, occupancy.new_nodes, trial)):
                return None
            nodes = nodes.selected_by(Selector(closed))
            if trial.fit(pinned, nodes).nodes or not fits_a_new_node(pinned, nodes, trial, context.config):
                return None
            if request.off_spot and _would_join_a_sibling(pinned, old, closed, occupancy, trial):
                return None
            if victim := ordinary_victim(pinned, nodes, trial):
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
    asked = NodeRequest(place=request.place, pin=pin, timeout=timeout, losses=losses)
    name = new_node_name(len(occupancy.new_nodes) + 1)
    # If the new node could be spot, the plan must not count on its being on demand.
    model = next(iter(nodes & reservations.spot.nodes or nodes), source)
    if not request.off_spot and model.name not in reservations.spot.nodes:
        as_source = (each.requirements for each in context.config.spot_nodes if each.matches(source.labels))
        model = node_like(model, name, meeting=next(as_source, ()))
    target = node_like(model, name, meeting=(_without(closed, each) for each in pin.requirements))
    return Move(REQUEST_NODE, old, new, source, target, nodes.none(), (), request.purpose, asked)


def _pinned(
    request: Request, new: Pod, source: Node, occupancy: Occupancy, context: Context
) -> tuple[Pin, NodeSet]:
    """The whole pin, and the nodes that meet its requirements. Raises CannotPredict."""
    snapshot, everything = context.snapshot, context.snapshot.nodes
    safe = [it for each in safeties_of(request.pod, context) for it in each.for_new_node(source, everything)]
    if request.off_spot:
        safe += off_spot(context).for_new_node(next(iter(FLOOR.targets(context)), None), everything)
    required = tuple(dict.fromkeys((*request.pin.requirements, *_platform(source, snapshot), *safe)))
    pin, nodes = replace(request.pin, requirements=required), everything.selected_by(Selector(required))
    if request.off_spot and nodes - occupancy.gains().leaving(source).no_worse(nodes) & occupancy.nodes:
        # Without this the replacement would join a sibling on an on-demand node, and no node would come.
        pin = replace(pin, own_node=True, min_domains=len(nodes) + 1)
    return pin, nodes.usable_by(new.spec)


def _would_join_a_sibling(
    pinned: Pod, old: Pod, closed: tuple[Requirement, ...], occupancy: Occupancy, trial: Snapshot
) -> bool:
    """Whether it would crowd a node that `plan` has asked for, so that the reconciler will ask for no other.

    A pod with a required constraint over hosts cannot take the `own_node_rule`, and its own is weaker.
    """
    spec = pinned.spec
    rule = next((it for it in spec.constraints if it.required and it.topology_key == names.HOSTNAME), None)
    repels = any(it.required and it.selects(pinned.labels) for it in spec.anti_affinity)
    if not rule or repels or len(occupancy.on(old.node)) > 1:
        return False
    coming, hosts = index_nodes(occupancy.new_nodes), nodes_counted_by(rule, pinned, trial.nodes)
    too_few = len(hosts) + len(nodes_counted_by(rule, pinned, coming)) < rule.min_domains
    keeps_it_off = rule.max_skew == 1 and (too_few or hosts - occupancy.nodes)
    return not keeps_it_off and bool(coming.wanted_by(spec).selected_by(Selector(closed)))


def _without(closed: tuple[Requirement, ...], asked: Requirement) -> Requirement:
    """Leaves out the domains in which the autoscaler will add no node."""
    if asked.operator != "In":
        return asked
    on_key = [each for each in closed if each.key == asked.key]
    return replace(asked, values=tuple(it for it in asked.values if all(each.accepts(it) for each in on_key)))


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
    # A request for the floor allows the pod's own domains, which meet its preferences as well as now.
    if not nodes and pinned & preferred and request.purpose is not FLOOR:
        return False
    # With no such node to judge by, every node of the domains that are asked for has to be allowed.
    around = snapshot.nodes.selected_by(Selector(request.pin.requirements)) or snapshot.nodes

    def allows(limit: Limit) -> bool:
        if nodes:
            return bool(nodes & limit.allowed)
        # A dependent that allows a single node may need that very host.
        return not (around - limit.allowed or (limit.reason is Reason.PROTECTED and len(limit.allowed) == 1))

    return all(
        allows(limit)
        for limit in limits(request.pod, new, occupancy, context, reservations, off_spot=request.off_spot)
        if limit.reason is not Reason.NO_ROOM and not (limit.soft and request.purpose.need is Need.FORCED)
    )
