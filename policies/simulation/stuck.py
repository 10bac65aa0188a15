"""Why a replica does not come back, in words, and what a user can do about it."""

from enum import StrEnum

import msgspec

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Pod
from podspread.policies.model.quantity import format_units
from podspread.policies.reasons import failed_with
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.scheduler.filters.spread import nodes_counted_by
from podspread.policies.scheduler.refusal import Cause, Refusal
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.node_controller import UNREACHABLE


class StuckReason(StrEnum):
    NO_ROOM = "NoRoom"
    VOLUME_PINNED = "VolumePinned"
    NO_MATCHING_NODE = "NoMatchingNode"
    TOPOLOGY_SPREAD = "TopologySpread"
    POD_AFFINITY = "PodAffinity"
    WAITS_FOR_NODE = "WaitsForNode"
    WAITS_FOR_POD = "WaitsForPod"
    NOT_EVICTED = "NotEvicted"
    NO_OWNER = "NoOwner"
    WEBHOOK_DOWN = "WebhookDown"
    CONTROL_PLANE_DOWN = "ControlPlaneDown"
    CANNOT_PREDICT = "CannotPredict"


class Stuck(msgspec.Struct, frozen=True, gc=False):
    reason: StuckReason
    message: str
    advice: str

    @property
    def by_other_pods(self) -> bool:
        """Whether the pod might fit if other pods came or went."""
        return self.reason in (StuckReason.NO_ROOM, StuckReason.TOPOLOGY_SPREAD, StuckReason.POD_AFFINITY)


_RELEASE_NODE = "Delete the Node, or taint it node.kubernetes.io/out-of-service, once it is surely off."

NO_OWNER = Stuck(
    StuckReason.NO_OWNER, "the pod has no controller to replace it", "Run it under a controller."
)
NAMES_ITS_NODE = Stuck(
    StuckReason.NO_MATCHING_NODE, "the pod template's nodeName is a lost node", "Remove nodeName from it."
)
BELONGS_TO_ITS_NODE = Stuck(
    StuckReason.NO_MATCHING_NODE,
    "a daemon pod belongs to its node, and no other node gets one in its place",
    "Let it run on nodes in other zones too.",
)
TOLERATES_LOSS = Stuck(
    StuckReason.NOT_EVICTED,
    f"the pod tolerates {UNREACHABLE} with no time limit, so it is never replaced",
    "Give the toleration a tolerationSeconds, or narrow it.",
)
EVICTIONS_HALTED = Stuck(
    StuckReason.NOT_EVICTED,
    "Kubernetes evicts no pod in a zone of up to 50 nodes while most of them are down, but not all",
    _RELEASE_NODE,
)
JOB_WAITS = Stuck(
    StuckReason.WAITS_FOR_NODE,
    "with podReplacementPolicy: Failed, a Job does not replace a pod while its unreachable Node exists",
    f"{_RELEASE_NODE} Or use podReplacementPolicy: TerminatingOrFailed.",
)
JOB_HAS_FAILURE_POLICY = Stuck(
    StuckReason.WAITS_FOR_NODE,
    "with a podFailurePolicy, a Job does not replace a pod while its unreachable Node exists",
    _RELEASE_NODE,
)
NO_CONTROL_PLANE = Stuck(
    StuckReason.CONTROL_PLANE_DOWN,
    "the control plane is down, so nothing replaces a pod",
    "Spread the control plane's nodes, so that it outlasts this loss.",
)
VOLUME_ATTACHED = Stuck(
    StuckReason.WAITS_FOR_NODE,
    "its ReadWriteOnce volume stays attached to the unreachable Node",
    _RELEASE_NODE,
)
VOLUME_LOST = Stuck(
    StuckReason.VOLUME_PINNED,
    "its volume can be reached only from the lost nodes",
    "Keep a replica of the data elsewhere, or use a volume that other nodes can reach.",
)
_NO_OTHER_NODE = Stuck(
    StuckReason.NO_MATCHING_NODE,
    "no other schedulable node matches its node selector, node affinity and tolerations",
    "Add such a node elsewhere, or let the pod run on others.",
)
_SPARE_NODES = "Keep spare nodes, or let an autoscaler add them"
_NODE_TRAITS = (Cause.CORDON, Cause.TAINT, Cause.NODE_AFFINITY)
_BY_CAUSE = {
    Cause.TOPOLOGY_SPREAD: (StuckReason.TOPOLOGY_SPREAD, "Raise maxSkew, or use ScheduleAnyway."),
    Cause.POD_AFFINITY: (StuckReason.POD_AFFINITY, "Make the rule preferred, or add nodes that meet it."),
    Cause.VOLUME_TOPOLOGY: (StuckReason.VOLUME_PINNED, "Add a node for it that can reach the volume."),
    Cause.VOLUME_IN_USE: (StuckReason.VOLUME_PINNED, "Give each replica a claim of its own."),
    **dict.fromkeys(
        (Cause.HOST_PORT, Cause.DEVICES, Cause.ATTACH_LIMIT), (StuckReason.NO_ROOM, f"{_SPARE_NODES}.")
    ),
}
_OTHER_CAUSE = (StuckReason.NO_MATCHING_NODE, "Add a node elsewhere that can take the pod.")


def keeps_its_name(kind: str) -> Stuck:
    message = f"a {kind} does not replace a pod while its unreachable Node exists"
    return Stuck(StuckReason.WAITS_FOR_NODE, message, _RELEASE_NODE)


def waits_for(predecessor: str) -> Stuck:
    message = f"the StatefulSet creates its pods in order, and {predecessor} does not become Ready"
    return Stuck(StuckReason.WAITS_FOR_POD, message, "Use podManagementPolicy: Parallel.")


def unpredictable(error: Exception) -> Stuck:
    if isinstance(error, CannotPredict):
        advice = "Supply what is missing, or judge these pods yourself."
        return Stuck(StuckReason.CANNOT_PREDICT, str(error), advice)
    block = failed_with(error, "simulating its replacement", now=0)
    return Stuck(StuckReason.CANNOT_PREDICT, block.message, block.advice)


def why_pending(pod: Pod, count: int, nodes: NodeSet, lost: NodeSet, snapshot: Snapshot) -> Stuck:
    """Why `count` such pods fit on none of the nodes. It blames room only if more room would help."""
    otherwise = snapshot.fit(pod, nodes, skip=(Resources,))
    if otherwise.nodes:
        return _no_room(pod, count, otherwise.nodes, snapshot.filter(Resources))
    if otherwise.refusal and otherwise.refusal.cause is Cause.TOPOLOGY_SPREAD:
        return _counts_lost_domain(pod, lost, snapshot) or _refused(pod, otherwise.refusal, snapshot)
    return _refused(pod, otherwise.refusal, snapshot)


def _refused(pod: Pod, refusal: Refusal | None, snapshot: Snapshot) -> Stuck:
    if refusal is None or refusal.cause in _NODE_TRAITS:
        return _NO_OTHER_NODE
    reason, advice = _BY_CAUSE.get(refusal.cause, _OTHER_CAUSE)
    return Stuck(reason, f"every node that is left for it {snapshot.explain(pod, refusal)}", advice)


def _counts_lost_domain(pod: Pod, lost: NodeSet, snapshot: Snapshot) -> Stuck | None:
    for rule in (each for each in pod.spec.constraints if each.required):
        key = rule.topology_key
        counted = nodes_counted_by(rule, pod, snapshot.nodes)
        left = (counted - lost).domains(key)
        if len(left) < rule.min_domains:
            message = (
                f"its required spread over {key} has minDomains {rule.min_domains}, with {len(left)} left"
            )
            return Stuck(StuckReason.TOPOLOGY_SPREAD, message, "Lower minDomains, or use ScheduleAnyway.")
        if dead := counted.domains(key) - left:
            message = (
                f"its required spread over {key} still counts the lost {min(dead)} as the emptiest domain"
            )
            return Stuck(
                StuckReason.TOPOLOGY_SPREAD, message, "Set nodeTaintsPolicy: Honor on the constraint."
            )
    return None


def _no_room(pod: Pod, count: int, nodes: NodeSet, resources: Resources) -> Stuck:
    """Names what would have to be added to the nodes that come nearest to having room, one for each pod."""
    needs = needs_of(pod)
    lacking = {name: amount * max(0, count - len(nodes)) for name, amount in needs.items()}
    short = set()
    for _ in range(min(count, len(nodes))):
        node = resources.nearest(pod, nodes)[1]
        nodes -= nodes.named([node.name])
        for name, amount in needs.items():
            if (missing := amount - resources.free(name, node)) > 0:
                lacking[name] += missing
                short.add(name)
    amounts = " and ".join(f"{format_units(it, lacking[it])} more {it}" for it in needs if it in short)
    each = " and ".join(f"{format_units(name, amount)} {name}" for name, amount in pod.spec.requests.items())
    advice = f"{_SPARE_NODES}: a replica requests {each}." if each else f"{_SPARE_NODES}."
    return Stuck(StuckReason.NO_ROOM, f"the other nodes need {amounts}", advice)
