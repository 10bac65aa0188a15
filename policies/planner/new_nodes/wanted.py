"""Which new nodes would improve a workload's spread. `trial` checks whether asking for one would work."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.protections import protection
from podspread.policies.model import Pod, Requirement
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.model.steering import Pin
from podspread.policies.planner.purposes.purpose import Purpose
from podspread.policies.planner.purposes.spread import SPREAD
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.spread import Spread


class Request(NamedTuple):
    """A node to ask an autoscaler for."""

    pod: Pod  # The pod to move.
    place: str  # In words, such as "a node in zone c".
    pin: Pin
    purpose: Purpose = SPREAD


def shares_one_node(layout: Layout) -> bool:
    """Whether all replicas are on one node. Only then may the spread over hosts ask for another."""
    hosts = (each for each in layout.spreads if each.key == names.HOSTNAME)
    return any(len(each.counts) == 1 and each.replicas > each.bound for each in hosts)


def requests_for_spread(occupancy: Occupancy, context: Context) -> Iterator[Request]:
    """The new nodes that would lower the excess, best first."""
    layout, snapshot, policy = occupancy.layout, context.snapshot, occupancy.group.policy

    def pod_to_move(position: int) -> Pod | None:
        pods = (pod for node in occupancy.gains().fullest_first(position) for pod in occupancy.on(node.name))
        return next((pod for pod in pods if not protection(pod, policy, snapshot, context.now)), None)

    for position, spread in enumerate(layout.spreads):
        if spread.skewed and spread.key != names.HOSTNAME and (pod := pod_to_move(position)):
            others = tuple(_no_worse(pod, layout.spreads[:position], snapshot))
            for domain in _short_domains(pod, spread, occupancy, context):
                pin = Pin((Requirement(spread.key, "In", (domain,)), *others))
                yield Request(pod, f"a node in {spread.place(domain)}", pin)
    if shares_one_node(layout) and (pod := pod_to_move(-1)):
        yield Request(pod, "a second node", Pin(own_node=True))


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
