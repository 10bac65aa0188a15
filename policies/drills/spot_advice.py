"""What to do about losing every spot node. They fail together in all zones, so no spread helps."""

import math

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Policy
from podspread.policies.drills.report import Effect
from podspread.policies.model import DEPLOYMENT, NodeSet, Pod
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.spot import requires_spot
from podspread.policies.simulation.settled import Settled
from podspread.policies.simulation.stuck import Setting, Stuck, StuckReason, node_rules_of
from podspread.policies.workloads.protections import protection
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import declared_minimum, minimum_of, split_of
from podspread.policies.workloads.workload import Workload

_BY_AFFINITY = "Keep it off spot with a required node affinity."
_WITHOUT_A_SURGE = (
    "It cannot be surged, so by default a move takes a second replica and a PodDisruptionBudget."
)


def on_keeping_off_spot(effect: Effect, needed: int, left: NodeSet, scope: Scope) -> str:
    """`needed` of its replicas would have to be on the nodes that are `left`."""
    workload = effect.workload
    on_spot = [pod for pod in workload.replicas if pod.node and pod.node not in left]
    if not on_spot:
        return "The workloads that it is judged with are on spot nodes. See their advice."
    if why := _why_only_on_spot(pod := on_spot[0], left, scope):
        return why
    if pinned := next((it for it in effect.stuck if it.reason is StuckReason.VOLUME_PINNED), None):
        return f"Its volumes tie its replicas to spot nodes. {pinned.advice}"
    policy = scope.policy_of(pod)
    if workload.is_job or workload.is_daemon or pod.controller is None:
        return f"podspread never moves such pods. {_BY_AFFINITY}"
    protections = [protection(each, policy or Policy(), scope.snapshot, math.inf) for each in on_spot]
    if all(protections) and (first := protections[0]):
        return f"podspread would not move it, as {first.message}. {_BY_AFFINITY}"
    advice = _on_the_floor(workload, min(needed, len(workload.replicas)), policy, scope)
    owner = scope.snapshot.owner(workload.owner)
    surges = workload.owner.kind == DEPLOYMENT and not (owner and owner.allows_surge is False)
    return advice if surges else f"{advice} {_WITHOUT_A_SURGE}"


def reword_stuck(settled: Settled, left: NodeSet, scope: Scope) -> None:
    """The usual advice is to add a node like the lost ones, which would be spot too."""
    for workload, recovery in settled.recoveries.items():
        lacks_a_node = {it for it in recovery.stuck if it.setting is Setting.NODE_SELECTOR}
        if workload.is_daemon:
            reworded = {it: replace(it, advice="Let it run on on-demand nodes too.") for it in recovery.stuck}
        elif lacks_a_node and (why := _why_only_on_spot(workload.replicas[0], left, scope)):
            reworded = {it: _with_advice(it, why) for it in lacks_a_node}
        else:
            continue
        recovery.stuck = tuple(reworded.get(each, each) for each in recovery.stuck)


def _with_advice(stuck: Stuck, advice: str) -> Stuck:
    return replace(stuck, advice=advice, general_advice="Keep on-demand nodes, and let its pods run on them.")


def _why_only_on_spot(pod: Pod, left: NodeSet, scope: Scope) -> str | None:
    spec = authored(pod)
    rules = node_rules_of(spec)
    if requires_spot(spec, scope.config.spot_nodes):
        return f"It requires spot, by {rules}. Prefer spot instead, or annotate it with {names.ACCEPT_RISK}."
    if not left:
        return "Every node is spot. Add on-demand nodes, and keep replicas on them with spot.minOnDemand."
    if not left.wanted_by(spec):
        return f"Only spot nodes meet {rules}. Add an on-demand node that does, or widen that."
    if not left.usable_by(spec):
        return "Every on-demand node is cordoned, or has a taint that it does not tolerate. Add one for it."
    return None


def _on_the_floor(workload: Workload, needed: int, policy: Policy | None, scope: Scope) -> str:
    top, snapshot = workload.owner, scope.snapshot
    annotation = f'{names.MIN_ON_DEMAND}: "{needed}"'
    if policy is None:
        return f"Nothing keeps it off spot. Give it a podspread policy, and the annotation {annotation}."
    split = split_of(top, minimum_of(top, policy, snapshot), scope)
    if split.floor >= needed and split.short:
        return (
            f"Its floor is {split.floor} on demand, and it has {split.on_demand}. `podspread plan` shows the "
            "moves that would meet it, or what prevents them."
        )
    if split.floor >= needed:
        return "It meets its floor, but too few of its replicas off spot are Ready. Find out why."
    facts = f"It needs {needed} off spot, and " + (
        f"its floor is {split.floor}" if split.floor else "has no floor"
    )
    if declared_minimum(top, snapshot) is not None:
        return f"{facts}. Raise its annotation to {annotation}."
    return f"{facts}. Annotate it with {annotation}, or set spot.minOnDemand in its policy {policy.name}."
