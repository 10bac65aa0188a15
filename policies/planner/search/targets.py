"""Which nodes a replacement may be sent to, beyond what the scheduler's filters allow."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, Pod
from podspread.policies.model.nodes.draining import is_ailing, takes_moves
from podspread.policies.model.nodes.platforms import is_mixed
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.authors_scores import preferences
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.planner.upkeep.affinity_gates import dependents_of
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.refusal import Cause
from podspread.policies.skew.layout import on_known_platforms

_REMEDIES = {
    Cause.CORDON: "Uncordon a node there",
    Cause.TAINT: "Add a toleration or remove the taint",
    Cause.NODE_AFFINITY: "Widen the pod template's node selector or affinity",
    Cause.NODE_FEATURE: "Upgrade the kubelet of a node there",
    Cause.VOLUME_DRIVER: "Install the CSI driver on a node there",
    Cause.POD_GROUP: "Recreate the whole pod group",
    Cause.HOST_PORT: "Add a node there on which the port is free",
    Cause.RESOURCES: "Make room there",
    Cause.TOPOLOGY_SPREAD: "Loosen the required topology spread constraint",
    Cause.POD_AFFINITY: "Loosen the required affinity or add a node that meets it",
    Cause.VOLUME_TOPOLOGY: "Move the data to a volume that can be attached there",
    Cause.VOLUME_IN_USE: "Give each pod a volume of its own",
    Cause.ATTACH_LIMIT: "Add a node there that can attach more volumes",
    Cause.DEVICES: "Add or free such a device there",
    Cause.PLUGIN: "Meet the filter plugin's condition there",
}


class Limit(NamedTuple):
    """Only the `allowed` nodes may be targets."""

    allowed: NodeSet
    reason: Reason
    why_not: str  # About the other nodes, to follow a subject such as "zone c".
    remedy: str
    soft: bool = False  # An evacuation may break it.


def limits(
    old: Pod, new: Pod, occupancy: Occupancy, context: Context, reservations: Reservations, *, off_spot: bool
) -> Iterator[Limit]:
    """`off_spot` says that the move is to take the pod off spot, for its floor. Raises CannotPredict."""
    snapshot = context.snapshot
    if is_mixed(snapshot.nodes):
        why_not = "has only an operating system or architecture that no replica runs on"
        remedy = "If the images run there, name it in the pod template's node affinity"
        known = on_known_platforms(old.spec, occupancy.hosts_of(old.controller), snapshot.nodes)
        yield Limit(known, Reason.NO_ROOM, why_not, remedy)
    spot, group = reservations.spot, occupancy.group
    # The floor outranks a preference for spot, which is how most workloads come to be there.
    among = snapshot.nodes - spot.nodes if off_spot else snapshot.nodes
    for what, nodes in preferences(old, new, occupancy, snapshot, among):
        why_not = f"would meet the author's {what} less well"
        yield Limit(nodes, Reason.AUTHOR_PREFERS, why_not, "Drop the preference", soft=True)
    for dependent, nodes in dependents_of(old, snapshot, reservations.is_leaving):
        why_not = f"would take pod {old.name} away from {dependent}, which needs it"
        yield Limit(nodes, Reason.PROTECTED, why_not, "Move the two pods together yourself")
    remedy = f"Add a node there that is staying and lacks {names.EXCLUDE}"
    yield Limit(
        snapshot.nodes.having(takes_moves), Reason.NO_ROOM, "is excluded, or marked for removal", remedy
    )
    why_not, remedy = "is under pressure, or about to shut down", "Add a healthy node there"
    yield Limit(snapshot.nodes - snapshot.nodes.having(is_ailing), Reason.NO_ROOM, why_not, remedy)
    for safety in spot.safeties_of(old, group):
        why_not = f"would put pod {old.name} on {safety.such_a_node}, and so {safety.loss}"
        remedy = "Add another kind of node there"
        yield Limit(snapshot.nodes - safety.lost_on(snapshot.nodes), Reason.NO_ROOM, why_not, remedy)
    untainted = snapshot.nodes.tolerated_by(new.spec, ("PreferNoSchedule",))
    if old.node in untainted:  # The scheduler weighs such a taint above our steering.
        why_not = "has a PreferNoSchedule taint that the pod does not tolerate"
        yield Limit(untainted, Reason.NO_ROOM, why_not, remedy_for(Cause.TAINT), soft=True)


def remedy_for(cause: Cause) -> str:
    """What a user can do when a filter refuses every target."""
    return _REMEDIES[cause]


def volume_pinned(pod: Pod, place: str, advise: Callable[[str], str]) -> Block:
    message = f"the persistent volume of pod {pod.name} cannot be reached from {place}"
    return Block(Reason.VOLUME_PINNED, message, advise("Recreate a replica with a new volume there"))
