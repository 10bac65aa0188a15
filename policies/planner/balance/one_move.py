"""One sibling group's move from a fuller zone to an emptier one, or why there is none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet
from podspread.policies.moves.record import MoveRecord, ZoneMove
from podspread.policies.planner.attempt import Attempt
from podspread.policies.planner.decide import Decision, consider
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.purposes.balance import BALANCE, ForBalance
from podspread.policies.planner.purposes.purpose import Leaving
from podspread.policies.planner.records import record_of
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.zones.shares import Route
from podspread.policies.skew.zones.tally import counts
from podspread.policies.workloads.split import spot_nodes

_MOST_SOURCES = 10  # If no replica can leave so many nodes, those on a large workload's others hardly will.


def decide_on_route(
    subject: Decision, route: Route, context: Context, reservations: Reservations
) -> Decision:
    """It holds no room. There is neither a move nor a block if the route would crowd the group's zones."""
    held = _by_zone(subject, context)
    if held.get(route.source, 0) <= held.get(route.target, 0):
        return subject
    return consider(subject, partial(_move, route, context, reservations), context)


def record_on_route(decision: Decision, route: Route, context: Context) -> MoveRecord:
    assert decision.move
    record = record_of(decision.move, decision.group, decision.layout, context)
    own = context.snapshot.pods.controlled_by(record.controller)
    there = sum(context.snapshot.domain_of(pod, names.ZONE) == route.target for pod in own)
    return replace(record, zones=ZoneMove(route.source, route.target, there + 1))


def _by_zone(subject: Decision, context: Context) -> Mapping[str, int] | Counter[str | None]:
    """The zones count even where the group's policy does not spread over them."""
    if spread := next((each for each in subject.layout.spreads if each.key == names.ZONE), None):
        return spread.counts
    return Counter(context.snapshot.domain_of(pod, names.ZONE) for pod in subject.group.replicas)


def _move(
    route: Route, context: Context, reservations: Reservations, occupancy: Occupancy
) -> Move | list[Block]:
    gains, blocks = occupancy.gains(), {}
    for sources, targets in _ways(route, occupancy, context):
        purpose = ForBalance(targets, reservations.zones.shares)
        for _, source in islice(gains.most_crowded_first([occupancy.nodes - sources]), _MOST_SOURCES):
            for pod in {each.equivalence_key(): each for each in occupancy.on(source.name)[::-1]}.values():
                leaving = Leaving(pod, gains.leaving(source), occupancy, context)
                if isinstance(found := Attempt(purpose, leaving, reservations).surge(), Move):
                    return found
                if found:
                    blocks[found.reason] = found
    message = (
        f"no node of zone {route.target} suits its pods, and keeps their spread and their split with spot"
    )
    return list(blocks.values()) or [Block(Reason.NO_ROOM, message, BALANCE.advise("Add such a node"))]


def _ways(route: Route, occupancy: Occupancy, context: Context) -> Iterator[tuple[NodeSet, NodeSet]]:
    """Sources and targets. No replica goes to spot, and one leaves it last, and never under `moveBack`."""
    nodes, spot = context.snapshot.nodes.having(counts), spot_nodes(context)
    sources = nodes.labelled(names.ZONE, [route.source]) & occupancy.nodes
    targets = nodes.labelled(names.ZONE, [route.target])
    ways = [(sources - spot, targets - spot), (sources & spot, targets & spot)]
    if not occupancy.group.policy.spot.move_back:
        ways.append((sources & spot, targets - spot))
    return (way for way in ways if all(way))
