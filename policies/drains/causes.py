"""Why a drain's replacement is stuck, or may be, in words. `simulation.stuck` has those of a loss."""

from msgspec.structs import replace

from podspread.policies.drains.own_place import required_spread
from podspread.policies.model import NodeSet, Owner, OwnerRef, Pod
from podspread.policies.model.quantity import format_units
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.volumes import VolumeTopology
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import stuck
from podspread.policies.simulation.stuck import Stuck, StuckReason

DAEMON = replace(stuck.BELONGS_TO_ITS_NODE, advice="Take daemon pods out of the budget's selector.")
IN_ORDER = Stuck(
    StuckReason.WAITS_FOR_POD,
    "the StatefulSet creates its pods in order, and an earlier one may not become Ready",
    "Make every pod Ready, or use podManagementPolicy: Parallel.",
)
NOT_SELECTED = Stuck(
    StuckReason.CANNOT_PREDICT,
    "the budget selects by a label that the pod template lacks, so it may never count the new pod",
    "Add the label to the template, or select by one that the template has.",
)
PREEMPTED = Stuck(
    StuckReason.NO_ROOM,
    "a pod of a higher priority may preempt one of its pods, which may then find no room",
    "Add spare nodes before the drain.",
)
_VOLUME_STAYS = Stuck(
    StuckReason.VOLUME_PINNED,
    "its volume can be reached only from nodes that are drained",
    "Add a node that can reach the volume. If it is local, move its data first, or upgrade in place.",
)
_NO_NODE_LEFT = Stuck(
    StuckReason.NO_MATCHING_NODE,
    "no node is left for it",
    "Create new nodes first, and drain only the old ones.",
)


def why_pending(pod: Pod, away: NodeSet, snapshot: Snapshot) -> Stuck:
    """Why the pod fits on no node but those that are away."""
    left = snapshot.nodes - away
    reached = snapshot.filter(VolumeTopology).reaching_claims(pod, snapshot.nodes)
    if reached != snapshot.nodes and not reached & left:
        return _VOLUME_STAYS
    if not left:
        return _NO_NODE_LEFT
    why = stuck.why_pending(pod, 1, snapshot.fit(pod, left, skip=(Resources,)), away, snapshot)
    return replace(why, message=why.message.replace("the lost ", "the cordoned "))


def may_find_no_node(pod: Pod) -> Stuck:
    """For a replacement that fits at best, but not at worst."""
    spec = pod.spec
    if keys := " and ".join(each.topology_key for each in required_spread(pod)):
        message = f"its required spread over {keys} may allow only nodes that are cordoned or full"
        return Stuck(
            StuckReason.TOPOLOGY_SPREAD, message, "Add a spare node to each domain, or use ScheduleAnyway."
        )
    if keys := " and ".join(each.topology_key for each in spec.anti_affinity if each.required):
        message = f"its required anti-affinity over {keys} may allow only nodes that are cordoned or full"
        return Stuck(StuckReason.POD_AFFINITY, message, "Add a spare node, or make the rule preferred.")
    each = " and ".join(f"{format_units(name, amount)} {name}" for name, amount in spec.requests.items())
    advice = "Add spare nodes before the drain" + (f": a replica requests {each}." if each else ".")
    return Stuck(StuckReason.NO_ROOM, "other pods may take the room on the nodes that it can use", advice)


def partner_moves(partner: OwnerRef) -> Stuck:
    message = f"its required affinity ties it to {partner}, whose pods are evicted too"
    return Stuck(StuckReason.POD_AFFINITY, message, "Make the rule preferred.")


def shares_claim(claim: str) -> Stuck:
    message = f"another pod may keep the ReadWriteOnce claim {claim} on the old node"
    return Stuck(StuckReason.VOLUME_PINNED, message, "Give each replica a claim of its own.")


def over_quota(refusal: str) -> Stuck:
    return Stuck(StuckReason.NO_ROOM, refusal, "Raise the quota, or bring the namespace's pods within it.")


def cannot_create(owner: Owner) -> Stuck:
    state = "is being deleted" if owner.terminating else "cannot create a pod even now"
    return Stuck(StuckReason.CANNOT_PREDICT, f"{owner.ref} {state}", "Look at its Events.")
