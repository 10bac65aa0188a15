"""Whether a pod can be surged: taken out of its ReplicaSet, to serve beside its replacement."""

from collections import defaultdict
from itertools import count
from typing import NamedTuple

import msgspec

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.quotas import why_no_extra_pod
from podspread.policies.eviction.unlisted import unlisted
from podspread.policies.model import DEPLOYMENT, REPLICA_SET, Owner, OwnerRef, Pod, Selector
from podspread.policies.model.annotations.leaving import as_detached
from podspread.policies.model.decoding.pod_selectors import SelectingSpec
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.reasons import Block, Reason, cannot_predict, clock_time, not_settled
from podspread.policies.scheduler.filters.volumes import VolumeAccess
from podspread.policies.scheduler.filters.volumes.storage import CLAIM
from podspread.policies.scheduler.view import ClusterView, Index
from podspread.policies.workloads.autoscalers import autoscaler_keeping_extra_pod
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.owners import top_owner


class Obstacle(NamedTuple):
    """Why a pod cannot be surged."""

    block: Block
    may_evict: bool = True  # If not, no method that prefers a surge evicts first in its place.


def why_not_surge(pod: Pod, context: Context) -> Obstacle | None:
    snapshot = context.snapshot
    top = snapshot.owner(top_owner(pod.controller, snapshot)) if pod.controller else None
    if not (top and _belongs_to_deployment(pod, top)):
        return _cannot_surge(f"pod {pod.name} is not a Deployment's", "Move it yourself")
    if top.allows_surge is False:  # Kubernetes' default strategy allows an extra pod.
        return _cannot_surge(
            f"the strategy of {top.ref} allows no extra pod", "Use RollingUpdate with a maxSurge"
        )
    if pod.volumes.claims and not snapshot.knows(CLAIM):
        lack = CannotPredict.for_lack_of(CLAIM, f"a surge needs a second mount of {pod.volumes.claims[0]}")
        return Obstacle(cannot_predict(str(lack)), may_evict=False)
    if volume := snapshot.filter(VolumeAccess).exclusive_claim(pod) or next(iter(pod.volumes.in_tree), None):
        return _cannot_surge(
            f"two pods may be unable to mount the volume {volume} at once", "Use ReadWriteMany"
        )
    if selector := selecting_by_hash(pod, top.ref, context):
        return _cannot_surge(
            f"{selector} selects pod {pod.name} by {names.TEMPLATE_HASH}", "Select by other labels"
        )
    if block := unlisted(kinds.FOR_SURGE, snapshot):
        return Obstacle(block, may_evict=False)
    if context.now < (until := context.ledger.no_surge_until):
        return Obstacle(
            not_settled(f"podspread is being upgraded; no surge until {clock_time(until)}", until), False
        )
    if (refused := context.surge_refused.get(top.ref)) and context.now < (refused.until or 0):
        return Obstacle(refused)
    try:
        return _kept_by_autoscaler(top, context) or _over_quota(pod, context)
    except CannotPredict as error:
        return Obstacle(cannot_predict(str(error)), may_evict=False)


def _kept_by_autoscaler(top: Owner, context: Context) -> Obstacle | None:
    if not (name := autoscaler_keeping_extra_pod(top, context.snapshot)):
        return None
    message = f"HorizontalPodAutoscaler {name} would keep the extra pod, since it scales by memory"
    return _cannot_surge(message, "Raise its memory target, or scale by another metric")


def _over_quota(pod: Pod, context: Context) -> Obstacle | None:
    """Room that another surge or a terminating pod is about to free is no reason to evict first."""
    if not (message := why_no_extra_pod(pod, context.snapshot)):
        return None
    if any(it.surge and it.workload.namespace == pod.namespace for it in context.ledger.moves.values()):
        return Obstacle(not_settled(f"{message} while another surge is under way"), may_evict=False)
    gone_at = (each.down_at for each in context.snapshot.pods.terminating(pod.namespace))
    if context.now < (until := max(gone_at, default=0)):
        return Obstacle(not_settled(f"{message} while pods are terminating", until), may_evict=False)
    return _cannot_surge(message, "Raise the quota by one pod's worth")


def _cannot_surge(message: str, remedy: str) -> Obstacle:
    return Obstacle(Block(Reason.CANNOT_SURGE, message, f"{remedy}."))


def _belongs_to_deployment(pod: Pod, top: Owner) -> bool:
    """The chart's admission policy knows a Deployment's ReplicaSet by its name, so we go by that too."""
    name = f"{top.ref.name}-{pod.labels.get(names.TEMPLATE_HASH)}"
    return top.ref.kind == DEPLOYMENT and bool(
        pod.controller and (pod.controller.kind, pod.controller.name) == (REPLICA_SET, name)
    )


def selecting_by_hash(pod: Pod, top: OwnerRef, context: Context) -> str | None:
    """An object that would lose the pod, or gain it, when its hash changes."""
    detached, deployment = as_detached(pod, top), context.snapshot.owner(top)
    selectors = [
        (f"PodDisruptionBudget {budget.name}", budget.selector)
        for each in (pod, detached)
        for budget in budgets_of(each, context.snapshot)
    ]
    selectors += [
        (str(top), deployment.selector if deployment else None),
        *context.snapshot.index(_HashSelectors).matching_either(pod, detached),
    ]
    differing = (
        name for name, it in selectors if it and it.matches(pod.labels) != it.matches(detached.labels)
    )
    return next(differing, None)


class _User(NamedTuple):
    serial: int
    name: str
    selector: Selector


class _HashSelectors(Index):
    """The few selectors of Services and NetworkPolicies that mention the hash."""

    kinds = (kinds.SERVICE, kinds.NETWORK_POLICY)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        # By namespace. Those under None may reach into any.
        self._found: defaultdict[str | None, SelectorIndex[_User]] = defaultdict(SelectorIndex)
        serials = count()
        for kind in self.kinds:
            for obj in snapshot.all(kind):
                namespace, name = obj["metadata"].get("namespace", "default"), obj["metadata"].get("name")
                for selector, anywhere in msgspec.convert(obj.get("spec") or {}, SelectingSpec).selectors():
                    if selector and any(each.key == names.TEMPLATE_HASH for each in selector.requirements):
                        user = _User(next(serials), f"{kind.name} {name}", selector)
                        self._found[None if anywhere else namespace].add(user, selector)

    def matching_either(self, pod: Pod, detached: Pod) -> list[tuple[str, Selector]]:
        indexes = [self._found[each] for each in (pod.namespace, None) if each in self._found]
        users = {
            user for index in indexes for each in (pod, detached) for user in index.matching(each.labels)
        }
        return [(user.name, user.selector) for user in sorted(users)]
