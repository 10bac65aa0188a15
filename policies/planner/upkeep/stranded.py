"""Stranded pods: Pending pods whose node affinity holds them to where their partners no longer are."""

from collections.abc import Iterator

from msgspec.structs import replace

from podspread.policies.config.schema import Policy
from podspread.policies.eviction import holds
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.readiness import replacement_troubles
from podspread.policies.model import Pod
from podspread.policies.model.annotations.applied import authored, is_pinned
from podspread.policies.model.annotations.independent_terms import independent_terms
from podspread.policies.reasons import Block, not_settled
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import group_of
from podspread.policies.workloads.protections import protection


def stranded_pods(context: Context) -> Iterator[tuple[Pod, Block | None]]:
    """Each stranded pod that has a policy, with what keeps it from being evicted and created again."""
    for pod in [pod for pod in context.snapshot.pods.pending() if _is_stranded(pod, context.snapshot)]:
        if policy := context.policy_of(pod):
            yield pod, _first_block(pod, policy, context)


def why_not_evict(pod: Pod, context: Context) -> Block | None:
    """Decides again on one pod, just before its eviction."""
    if (policy := context.policy_of(pod)) and _is_stranded(pod, context.snapshot):
        return _first_block(pod, policy, context)
    return not_settled(f"a new pod would no longer help pod {pod.name}")


def _first_block(pod: Pod, policy: Policy, context: Context) -> Block | None:
    return protection(pod, policy, context.snapshot, context.now) or next(_blocks(pod, context), None)


def _is_stranded(pod: Pod, snapshot: Snapshot) -> bool:
    if pod.gates or pod.terminating or not pod.unschedulable or not independent_terms(pod) or is_pinned(pod):
        return False
    fresh = replace(pod, spec=replace(pod.spec, node_terms=authored(pod).node_terms))
    try:
        return not snapshot.fit(pod, snapshot.nodes).nodes and bool(snapshot.fit(fresh, snapshot.nodes).nodes)
    except Exception:  # CannotPredict, or a plugin's bug. Either way we do not know that a new pod would run.
        return False


def _blocks(pod: Pod, context: Context) -> Iterator[Block]:
    """The pod is Pending, so of the readiness checks keep only that its owner would recreate it unchanged."""
    if not (group := group_of(pod, context)):  # A surged pod counts in its place.
        yield not_settled("a move is under way")
        return
    yield from holds.stops(group, context)
    if pod.controller and (owner := context.snapshot.owner(pod.controller)):
        yield from map(not_settled, replacement_troubles(owner, [pod]))
    yield from holds.waits(group, context)
