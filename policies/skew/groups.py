"""Finds the sibling groups: the pods that a policy spreads apart from each other."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

import msgspec

from podspread.policies.config.schema import Policy
from podspread.policies.model import OwnerRef, Pod, Selector
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.policy import choose, mistaken_label
from podspread.policies.selection.siblings import named_siblings
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.surges import counting_surges_once, pods_under, surged_pods


class SiblingGroup(msgspec.Struct, frozen=True, gc=False):
    """The pods of one controller, or of several controllers if the policy has `siblingLabels`."""

    policy: Policy
    siblings: OwnerRef | Selector
    owners: tuple[OwnerRef, ...]  # The top owners, such as the Deployment. Sorted, and never empty.
    pods: list[Pod]  # Pending and terminating ones too.

    @property
    def namespace(self) -> str:
        return self.owners[0].namespace

    @property
    def identity(self) -> tuple[str, str, OwnerRef | Selector]:
        return self.namespace, self.policy.name, self.siblings

    @property
    def replicas(self) -> list[Pod]:
        """The pods that count towards skew."""
        return [pod for pod in self.pods if pod.node and not pod.terminating]


def group_of(pod: Pod, scope: Scope) -> SiblingGroup | None:
    found = groups_of([pod.controller], scope) if pod.controller else ()
    return next((each for each in found if pod in each.pods), None)


def groups_of(controllers: Iterable[OwnerRef], scope: Scope) -> list[SiblingGroup]:
    """Every group that has a pod of these controllers, once."""
    found: dict[object, SiblingGroup] = {}
    for controller in controllers:
        pods = _pods_near(controller, scope.snapshot)
        for (_, siblings), (policy, members) in _grouped(pods, controller.namespace, scope).items():
            key = (controller.namespace, policy.name, siblings)
            if isinstance(siblings, OwnerRef):
                found[key] = SiblingGroup(policy, siblings, (top_owner(siblings, scope.snapshot),), members)
            elif siblings and key not in found:
                found[key] = _across_owners(controller.namespace, policy, siblings, scope)
    return [each for each in found.values() if each.pods]


def label_mistakes(controller: OwnerRef, scope: Scope) -> Iterator[str]:
    """What is wrong with the labels that were meant to choose the controller's pods."""
    for pod in islice(scope.snapshot.pods.controlled_by(controller), 1):
        if mistake := mistaken_label(pod, scope.config, None):
            yield f"{top_owner(controller, scope.snapshot)}: {mistake}, so its pods are left alone"


def _pods_near(controller: OwnerRef, snapshot: Snapshot) -> Iterable[Pod]:
    """The controller's pods. During a surge, those of its whole Deployment."""
    if not surged_pods(top := top_owner(controller, snapshot), snapshot):
        return snapshot.pods.controlled_by(controller)
    return pods_under(top, snapshot)


_Groups = dict[tuple[str, OwnerRef | Selector | None], tuple[Policy, list[Pod]]]


def _grouped(pods: Iterable[Pod], namespace: str, scope: Scope) -> _Groups:
    namespace_policy = scope.namespace_policy(namespace)
    groups: _Groups = {}
    last_key: Hashable = None
    members: list[Pod] = []
    for pod in pods:
        if (key := pod.equivalence_key()) != last_key:  # Most pods are like the one before.
            last_key, members = key, []
            if policy := choose(pod, scope.config, namespace_policy):
                siblings = named_siblings(pod, policy) or pod.controller
                members = groups.setdefault((policy.name, siblings), (policy, []))[1]
        members.append(pod)
    return groups


def _across_owners(namespace: str, policy: Policy, selector: Selector, scope: Scope) -> SiblingGroup:
    snapshot = scope.snapshot
    matching = counting_surges_once(list(snapshot.pods.matching(namespace, selector)), snapshot)
    _, pods = _grouped(matching, namespace, scope).get((policy.name, selector), (policy, []))
    owners = {top_owner(pod.controller, snapshot) for pod in pods if pod.controller}
    return SiblingGroup(policy, selector, tuple(sorted(owners)), pods)
