"""Which new nodes would improve a workload's spread or floor. `trial` checks whether asking would work."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, Pod, Requirement, Selector
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.model.steering import Pin
from podspread.policies.planner.outlook.spot import SpotOutlook
from podspread.policies.planner.purposes.floor import FLOOR, is_bound_to_spot
from podspread.policies.planner.purposes.purpose import Purpose
from podspread.policies.planner.purposes.spread import SPREAD
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.protections import protection


class Request(NamedTuple):
    """A node to ask an autoscaler for."""

    pod: Pod  # The pod to move.
    place: str  # In words, such as "a node in zone c".
    pin: Pin
    purpose: Purpose = SPREAD
    off_spot: bool = False  # The pod is on spot, and the new node must not be.


def shares_one_node(layout: Layout) -> bool:
    """Whether all replicas are on one node. Only then may the spread over hosts ask for another."""
    hosts = (each for each in layout.spreads if each.key == names.HOSTNAME)
    return any(len(each.counts) == 1 and each.replicas > each.bound for each in hosts)


def requests_for_spread(occupancy: Occupancy, context: Context, spot: SpotOutlook) -> Iterator[Request]:
    """The new nodes that would lower the excess, best first."""
    group, layout = occupancy.group, occupancy.layout
    last = context.ledger.last_move_of(group.owners[0])
    # After a failure any node will do: the autoscaler may have no on-demand node to give there.
    serve_both = not (last and last.failures)

    def pods_to_move(position: int) -> Iterator[tuple[Pod, bool]]:
        if serve_both:
            below_floor = _below_floor(position, occupancy.nodes, occupancy, context, spot)
            yield from ((pod, True) for pod in islice(below_floor, 1))
        yield from (
            (pod, False) for pod in islice(_movable(position, occupancy.nodes, occupancy, context), 1)
        )

    for position, spread in enumerate(layout.spreads):
        for pod, off_spot in pods_to_move(position) if spread.skewed and spread.key != names.HOSTNAME else ():
            others = tuple(_no_worse(pod, layout.spreads[:position], context.snapshot))
            for domain in _short_domains(pod, spread, occupancy, context):
                pin = Pin((Requirement(spread.key, "In", (domain,)), *others))
                place = f"{'an on-demand' if off_spot else 'a'} node in {spread.place(domain)}"
                yield Request(pod, place, pin, off_spot=off_spot)
    for pod, off_spot in pods_to_move(-1) if shares_one_node(layout) else ():
        place = "an on-demand node" if off_spot else "a second node"
        yield Request(pod, place, Pin(own_node=not off_spot), off_spot=off_spot)


def requests_for_floor(occupancy: Occupancy, context: Context, spot: SpotOutlook) -> Iterator[Request]:
    """An on-demand node in any domain that leaves the spread no worse. The autoscaler may choose.

    It heeds no preference. So on a key about which the author has one, the pod's own domain is tried too:
    first if that is known to have on-demand nodes, and otherwise last.
    """
    last = context.ledger.last_move_of(occupancy.group.owners[0])
    for pod in _one_of_each_domain(occupancy, context, spot):
        terms = (each.preference for each in authored(pod).node_preferences)
        preferred = {it.key for term in terms for it in term.match_expressions}
        anywhere = _for_floor(pod, occupancy.layout, context.snapshot, staying=())
        at_home = _for_floor(pod, occupancy.layout, context.snapshot, staying=preferred)
        is_known = FLOOR.targets(context).selected_by(Selector(at_home.pin.requirements))
        if at_home.pin == anywhere.pin:
            yield anywhere
        elif is_known and not (last and last.failures):
            yield from (at_home, anywhere)
        else:
            yield from (anywhere, at_home)


def _for_floor(pod: Pod, layout: Layout, snapshot: Snapshot, *, staying: Container[str]) -> Request:
    """On the keys in `staying`, the pod keeps its domain."""
    allowed = []
    for spread in layout.spreads:
        if spread.key != names.HOSTNAME and (own := snapshot.domain_of(pod, spread.key)) is not None:
            allowed.append((spread, (own,) if spread.key in staying else _no_more_crowded(own, spread)))
    pin = Pin(tuple(Requirement(spread.key, "In", domains) for spread, domains in allowed))
    where = "".join(f" in {spread.place(' or '.join(domains[:3]))}" for spread, domains in allowed[:1])
    return Request(pod, f"an on-demand node{where}", pin, FLOOR, off_spot=True)


def _movable(position: int, among: NodeSet, occupancy: Occupancy, context: Context) -> Iterator[Pod]:
    """The unprotected pods of these nodes, from the fullest domain of one key to the emptiest."""
    nodes = occupancy.gains().fullest_first(position, among) if occupancy.layout.spreads else iter(among)
    pods = (pod for node in nodes for pod in occupancy.on(node.name))
    return (pod for pod in pods if not protection(pod, occupancy.group.policy, context.snapshot, context.now))


def _one_of_each_domain(occupancy: Occupancy, context: Context, spot: SpotOutlook) -> Iterator[Pod]:
    """Pods below the floor. If no node can be had for one, it may be for a pod of another zone."""
    left = occupancy.nodes
    while pod := next(_below_floor(0, left, occupancy, context, spot), None):
        yield pod
        node = context.snapshot.node(pod.node)
        left -= (node and occupancy.beside(node)) or left


def _below_floor(
    position: int, among: NodeSet, occupancy: Occupancy, context: Context, spot: SpotOutlook
) -> Iterator[Pod]:
    """The movable pods of these nodes that are on spot and should not be."""
    group = occupancy.group
    if any(split.short for split in spot.splits(group)):
        for pod in _movable(position, among & spot.nodes, occupancy, context):
            if spot.should_leave_spot(pod, group) and not is_bound_to_spot(pod, context):
                yield pod


def _no_more_crowded(own: str, spread: Spread) -> tuple[str, ...]:
    """A pod's own domain, and those that hold fewer."""
    fewer = (it for it in spread.open_domains if spread.counts.get(it, 0) < spread.counts.get(own, 0))
    return tuple(sorted({own, *fewer}))


def _short_domains(pod: Pod, spread: Spread, occupancy: Occupancy, context: Context) -> list[str]:
    """The domains in which a new node would help, in the order in which to ask for them."""
    source = context.snapshot.node(pod.node)
    assert source
    held = spread.counts.get(failure_domain(source, spread.key) or "")
    departure = occupancy.gains().leaving(source)

    def helps(domain: str) -> bool:
        nodes = occupancy.layout.nodes.labelled(spread.key, [domain])
        lower = spread.change(held, spread.counts.get(domain, 0)) < 0
        return lower and (not nodes or bool(departure.helping(nodes)))

    domains = sorted(filter(helps, spread.open_domains), key=lambda it: (spread.counts.get(it, 0), it))
    # The autoscaler may have no node group in the first, so after each failure start with another.
    last = context.ledger.last_move_of(occupancy.group.owners[0])
    first = last.failures % len(domains) if last and domains else 0
    return domains[first:] + domains[:first]


def _no_worse(pod: Pod, earlier: Sequence[Spread], snapshot: Snapshot) -> Iterator[Requirement]:
    """Keeps the new node out of the domains that would worsen a more important key."""
    for spread in earlier:
        own = snapshot.domain_of(pod, spread.key)
        held = spread.counts.get(own or "")
        worse = {
            it
            for it in spread.open_domains
            if it != own and spread.change(held, spread.counts.get(it, 0)) > 0
        }
        if worse and (others := sorted({*spread.open_domains, *filter(None, [own])} - worse)):
            yield Requirement(spread.key, "In", tuple(others))
