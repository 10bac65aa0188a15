"""Whether most of a zone's nodes have lately turned NotReady, or come back, or the zone is shifted away."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.model import Node, NodeSet
from podspread.policies.model.nodes.domains import by_zone, is_virtual, zone_of
from podspread.policies.model.nodes.draining import is_shifted_away

_FIRST_READY_WITHIN = 600  # A node that turns Ready longer than this after its creation has come back.
_CLOCKS_DIFFER_BY = 1


class Outage(NamedTuple):
    place: str
    at: float
    shifted: bool = False  # A zonal shift is in force there. It has no known end.


def latest_outage(nodes: NodeSet, hold: float, witnessed: Mapping[str, float] | None = None) -> Outage | None:
    """`witnessed` has when nodes were seen to fail or come back, which a young node's status cannot show."""
    outages = (
        Outage(place, began)
        for place, members in _places(nodes - nodes.having(is_virtual))
        if len(members) > 1 and (began := _most_changed_at(list(members), hold, witnessed or {}))
    )
    latest = max(outages, key=lambda outage: outage.at, default=None)
    if shifted := nodes.having(is_shifted_away).domains(names.ZONE):
        return Outage(f"zone {min(shifted)}", latest.at if latest else 0, shifted=True)
    return latest


def outage_inputs(node: Node | None) -> tuple[object, ...]:
    """All that `latest_outage` reads of a node. While these stay the same, so does its answer."""
    if not node:
        return ()
    place = zone_of(node), is_virtual(node), is_shifted_away(node) and node.labels
    return place, node.created, node.ready, node.ready_changed


def _places(nodes: NodeSet) -> Iterator[tuple[str, NodeSet]]:
    """One node's reboot is no outage, so a zone's only node is judged along with the whole cluster."""
    zones = {f"zone {zone}": members for zone, members in by_zone(nodes).items()}
    yield from zones.items()
    if min(map(len, zones.values()), default=0) <= 1:
        yield "the cluster", nodes


def _most_changed_at(nodes: list[Node], hold: float, witnessed: Mapping[str, float]) -> float | None:
    changes = sorted(filter(None, (witnessed.get(node.name) or changed_at(node) for node in nodes)))
    if not changes:
        return None
    majority = sum(node.created <= changes[-1] for node in nodes) // 2 + 1
    if len(changes) < majority:
        return None
    return max(change for change in changes if change <= changes[-majority] + hold)


def changed_at(node: Node) -> float | None:
    """When the node turned NotReady or came back. None if it has only started."""
    if node.ready and not node.created:
        return None
    starting = _FIRST_READY_WITHIN if node.ready else _CLOCKS_DIFFER_BY
    return node.ready_changed if node.ready_changed > node.created + starting else None
