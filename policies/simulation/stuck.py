"""Why a replica does not come back, in words, and what a user can do about it."""

import re
from enum import Enum, StrEnum, auto
from functools import lru_cache

import msgspec

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Pod, Spec
from podspread.policies.model.nodes.node_set import BLOCKING
from podspread.policies.model.quantity import format_units
from podspread.policies.reasons import failed_with
from podspread.policies.scheduler.filters.resources import Resources, needs_of
from podspread.policies.scheduler.filters.spread import nodes_counted_by
from podspread.policies.scheduler.refusal import Cause, Fit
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


class Setting(Enum):
    """What a patch would have to change."""

    MIN_DOMAINS = auto()
    NODE_SELECTOR = auto()
    NODE_TAINTS_POLICY = auto()
    POD_REPLACEMENT_POLICY = auto()
    TOLERATIONS = auto()


class Stuck(msgspec.Struct, frozen=True, gc=False):
    reason: StuckReason
    message: str
    advice: str
    general_advice: str = ""  # Where `advice` names something of this pod's: the same for any such pod.
    setting: Setting | None = None
    webhook: str = ""  # The name of the one that blocks the replacement.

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
    f"Give its toleration of {UNREACHABLE} a tolerationSeconds, or narrow it.",
    setting=Setting.TOLERATIONS,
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
    setting=Setting.POD_REPLACEMENT_POLICY,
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


def volume_lost(pod: Pod) -> Stuck:
    # The claims of a StatefulSet's pods differ only in their ordinals.
    return _volume_lost(" or ".join(re.sub(r"-\d+$", "-N", name) for name in pod.volumes.claims))


@lru_cache(maxsize=1024)  # A zone's loss holds one for each stuck pod.
def _volume_lost(claims: str) -> Stuck:
    advice = "Keep a replica of the data{} elsewhere, or use a volume that other nodes can reach."
    message = "its volume can be reached only from the lost nodes"
    return Stuck(StuckReason.VOLUME_PINNED, message, advice.format(f" in {claims}"), advice.format(""))


def node_rules_of(spec: Spec) -> str:
    """Its node selector and required node affinity, as in "the nodeSelector pool in (gpu)"."""
    terms = (",".join(map(str, (*it.match_expressions, *it.match_fields))) for it in spec.node_terms or ())
    rules = {"nodeSelector": str(spec.node_selector), "node affinity": " or ".join(terms)}
    return " and ".join(f"the {name} {rule}" for name, rule in rules.items() if rule)


def why_pending(pod: Pod, count: int, but_for_room: Fit, lost: NodeSet, snapshot: Snapshot) -> Stuck:
    """Why `count` such pods fit nowhere, given every filter but Resources. It blames room last."""
    if but_for_room.nodes:
        return _no_room(pod, count, but_for_room.nodes, snapshot.filter(Resources))
    refusal = but_for_room.refusal
    if refusal is None or refusal.cause in _NODE_TRAITS:
        return _no_other_node(pod, snapshot.nodes - lost)
    if refusal.cause is Cause.TOPOLOGY_SPREAD and (found := _counts_lost_domain(pod, lost, snapshot)):
        return found
    reason, advice = _BY_CAUSE.get(refusal.cause, _OTHER_CAUSE)
    message = f"every node that is left for it {snapshot.explain(pod, refusal)}"
    rules = _rules_behind(refusal.cause, pod)
    return Stuck(reason, message, f"It has {rules}. {advice}" if rules else advice, advice)


def _no_other_node(pod: Pod, left: NodeSet) -> Stuck:
    message = "no other schedulable node matches its node selector, node affinity and tolerations"
    general = "Add such a node elsewhere, or let the pod run on others."
    spec, rules = pod.spec, node_rules_of(pod.spec)
    if not (wanted := left.wanted_by(spec)):
        advice = (
            f"Add a node elsewhere that meets {rules}, or widen that." if rules else "Add nodes elsewhere."
        )
    elif opened := wanted.open_to(spec):
        taints = (it for it in next(iter(opened)).taints if it.effect in BLOCKING)
        keys = ", ".join(it.key for it in taints if not any(each.tolerates(it) for each in spec.tolerations))
        advice = f"Tolerate the taint {keys}, or add a node without it elsewhere." if keys else general
    else:
        advice = f"Uncordon {next(iter(wanted)).name}, or add a node like it."
    return Stuck(StuckReason.NO_MATCHING_NODE, message, advice, general, Setting.NODE_SELECTOR)


def _rules_behind(cause: Cause, pod: Pod) -> str:
    spec = pod.spec
    if cause is Cause.POD_AFFINITY:
        terms = {"affinity": spec.affinity, "anti-affinity": spec.anti_affinity}
        required = ((name, it) for name, each in terms.items() for it in each if it.required)
        return " and ".join(
            f"required {name} to {it.selector} over {it.topology_key}" for name, it in required
        )
    if cause is Cause.TOPOLOGY_SPREAD:
        rules = (each for each in spec.constraints if each.required)
        return " and ".join(f"maxSkew {it.max_skew} over {it.topology_key}" for it in rules)
    return ""


def _counts_lost_domain(pod: Pod, lost: NodeSet, snapshot: Snapshot) -> Stuck | None:
    for rule in (each for each in pod.spec.constraints if each.required):
        key = rule.topology_key
        counted = nodes_counted_by(rule, pod, snapshot.nodes)
        left = (counted - lost).domains(key)
        if len(left) < rule.min_domains:
            message = (
                f"its required spread over {key} has minDomains {rule.min_domains}, with {len(left)} left"
            )
            advice = f"Lower minDomains on the constraint over {key}, or use ScheduleAnyway."
            return Stuck(StuckReason.TOPOLOGY_SPREAD, message, advice, setting=Setting.MIN_DOMAINS)
        if dead := counted.domains(key) - left:
            message = (
                f"its required spread over {key} still counts the lost {min(dead)} as the emptiest domain"
            )
            advice = f"Set nodeTaintsPolicy: Honor on the constraint over {key}."
            return Stuck(StuckReason.TOPOLOGY_SPREAD, message, advice, setting=Setting.NODE_TAINTS_POLICY)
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
    return _nodes_need(amounts, each)


@lru_cache(maxsize=1024)  # A zone's loss holds one for each workload that lacks room.
def _nodes_need(amounts: str, requests: str) -> Stuck:
    advice = f"{_SPARE_NODES}: a replica requests {requests}." if requests else f"{_SPARE_NODES}."
    return Stuck(StuckReason.NO_ROOM, f"the other nodes need {amounts}", advice, f"{_SPARE_NODES}.")
