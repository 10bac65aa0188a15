"""Every workload of a cluster, with a policy or not, and which of its replicas each node holds."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import msgspec

from podspread.policies import names
from podspread.policies.model import Budget, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.daemons import is_daemon
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.owners import controllers_under, top_owner
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.surges import counting_surges_once, surged_pods

_DNS_NAMESPACE, _DNS_LABEL, _DNS_APPS = "kube-system", "k8s-app", ("kube-dns", "coredns")


class Workload(msgspec.Struct, eq=False):
    """The replicas of one top owner. A pod with no controller is a workload of its own."""

    owner: OwnerRef
    is_dns: bool
    replicas: list["Replica"] = []
    ready: int = 0


class Variant(msgspec.Struct, eq=False, gc=False):
    """The replicas of a workload that differ only in name, node and status have the same Variant."""

    workload: Workload
    sample: Pod
    budgets: tuple[Budget, ...]


class Replica(msgspec.Struct, gc=False):
    pod: Pod
    variant: Variant
    # For a Pending pod, the node that it is about to get. For a surged pod, its replacement's.
    starting_on: str = ""


class Surges(NamedTuple):
    """A surged pod and its replacement are one replica: the old pod, until the new one is Ready."""

    replaced: list[tuple[Pod, Pod]]  # Each old pod that still counts, and its replacement.
    counted: list[Pod]  # All the old pods that still count, as if they were back in their ReplicaSet.
    skipped: set[int]  # The `id` of every surged pod, and of each replacement that is not Ready.


class WorkloadIndex:
    """Daemon pods and static pods belong to their node, so they are no replicas. Nor are terminating pods."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.workloads: dict[OwnerRef, Workload] = {}
        self._by_node: defaultdict[str, list[Replica]] = defaultdict(list)
        self._variants: dict[Hashable, Variant | None] = {}
        surges = open_surges(scope.snapshot)
        for pod in scope.snapshot.pods:
            if not pod.terminating and id(pod) not in surges.skipped:
                self._add(pod)
        starting = {id(old): new.node for old, new in surges.replaced}
        for pod in surges.counted:
            self._add(pod, starting.get(id(pod), ""))

    def on(self, node: str) -> list[Replica]:
        return self._by_node.get(node, [])

    def pending(self) -> list[Replica]:
        """The replicas that the scheduler is trying to place."""
        return [each for each in self.on("") if not each.pod.gates]

    def workloads_with(self, pods: Iterable[Pod]) -> set[Workload]:
        owners = {self._owner_of(pod) for pod in pods}
        return {self.workloads[owner] for owner in owners if owner in self.workloads}

    def _add(self, pod: Pod, starting_on: str = "") -> None:
        key = _variant_key(pod)
        if key not in self._variants:
            self._variants[key] = self._variant(pod)
        if variant := self._variants[key]:
            replica = Replica(pod, variant, starting_on)
            variant.workload.replicas.append(replica)
            variant.workload.ready += pod.ready_since is not None
            self._by_node[pod.node].append(replica)

    def _variant(self, pod: Pod) -> Variant | None:
        if names.MIRROR in pod.annotations or is_daemon(pod, self._scope.config):
            return None
        if (owner := self._owner_of(pod)) not in self.workloads:
            is_dns = pod.namespace == _DNS_NAMESPACE and pod.labels.get(_DNS_LABEL) in _DNS_APPS
            self.workloads[owner] = Workload(owner, is_dns)
        return Variant(self.workloads[owner], pod, tuple(budgets_of(pod, self._scope.snapshot)))

    def _owner_of(self, pod: Pod) -> OwnerRef:
        if pod.controller is None:
            return OwnerRef(pod.namespace, "Pod", pod.name)
        return top_owner(pod.controller, self._scope.snapshot)


def open_surges(snapshot: Snapshot) -> Surges:
    surges = Surges([], [], set())
    for top in [each for each in snapshot.pods.controllers() if surged_pods(each, snapshot)]:
        pods = [pod for each in controllers_under(top, snapshot) for pod in snapshot.pods.controlled_by(each)]
        counted = counting_surges_once(list(pods), snapshot)
        old, skipped = [it for it in counted if it not in pods], [it for it in pods if it not in counted]
        surges.replaced.extend(zip(old, (it for it in skipped if it.controller != top), strict=False))
        surges.counted.extend(old)
        surges.skipped.update(map(id, skipped))
    return surges


def _variant_key(pod: Pod) -> Hashable:
    """Like `Pod.equivalence_key`, but without the annotations that differ by pod, such as a deletion cost."""
    shared = id(pod.spec), id(pod.labels), id(pod.volumes)
    owner = pod.controller or (pod.namespace, pod.name)
    return shared, owner, pod.device_claims, not pod.node, pod.annotations.get(names.APPLIED)
