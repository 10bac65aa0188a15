"""Workloads that are in one zone by design, as one of a service's sets."""

from collections.abc import Iterable

from podspread.policies.errors import CannotPredict
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.health import Health, Peers
from podspread.policies.workloads.peers import find_peers, is_held_to_a_zone
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload, all_workloads, owner_of


def covered_by_peers(pods: Iterable[Pod], scope: Scope) -> set[OwnerRef]:
    """Of these pods' workloads, those that require one zone, and whose peers go on working without it."""
    snapshot = scope.snapshot
    if not (held := {owner_of(pod, snapshot) for pod in pods if is_held_to_a_zone(pod)}):
        return set()
    try:
        found = find_peers(all_workloads(scope, {each.namespace for each in held}).values(), snapshot)
    except CannotPredict:
        return set()
    return {it.owner for it, peers in found.items() if it.owner in held and _is_covered(it, peers, snapshot)}


def _is_covered(workload: Workload, peers: Peers, snapshot: Snapshot) -> bool:
    def zone(pod: Pod) -> str | None:
        return zone_of(node) if (node := snapshot.node(pod.node)) else None

    def ready_elsewhere(peer: Workload) -> int:
        return sum(pod.ready_since is not None and zone(pod) not in lost for pod in peer.replicas)

    lost = {None, *map(zone, workload.replicas)}
    return len(peers.workloads) > 1 and peers.health(ready_elsewhere) is Health.WORKING
