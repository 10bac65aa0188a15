"""A workload, and when it is stacked or down. Every command and metric takes these definitions from here."""

from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Self

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import JOB, NodeSet, OwnerRef, Pod
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.daemons import is_daemon
from podspread.policies.workloads.annotations import annotation
from podspread.policies.workloads.dns import serves_dns
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.services import Service, services_of
from podspread.policies.workloads.surges import pods_under


class Workload(msgspec.Struct, eq=False):
    """The replicas of one top owner, over all its revisions. A pod with no controller is its own workload.

    Terminating pods are no replicas. Nor are daemon pods and static pods, which belong to their node, except
    where `of_daemons` finds that they are more than agents.
    A replica whose Node has been deleted has no node here, and is not Ready, whatever its status still says.
    """

    owner: OwnerRef
    replicas: list[Pod]  # Pending ones too.
    ready: int
    is_dns: bool
    is_daemon: bool = False

    @classmethod
    def of(cls, owner: OwnerRef, pods: Iterable[Pod], scope: Scope) -> Self:
        replicas = list(_replicas_among(pods, scope))
        is_dns = any(map(serves_dns, replicas[:1]))
        return cls(owner, replicas, _ready(replicas), is_dns)

    @classmethod
    def of_daemons(cls, owner: OwnerRef, snapshot: Snapshot) -> Self:
        """Daemon pods are replicas if they are cluster DNS, may answer for a Service, or are declared so."""
        running = (
            pod
            for pod in snapshot.pods.controlled_by(owner)
            if snapshot.node(pod.node) and not pod.terminating and names.MIRROR not in pod.annotations
        )
        first = next(running, None)
        if first and _is_more_than_an_agent(first, owner, snapshot):
            replicas = [first, *running]
            return cls(owner, replicas, _ready(replicas), serves_dns(first), is_daemon=True)
        return cls(owner, [], 0, is_dns=False)

    @property
    def is_job(self) -> bool:
        return is_job(self.owner)

    @property
    def runs_nowhere(self) -> bool:
        """Whether no replica has a node. Never a Job or a pod with no controller, which often wait."""
        return not (self.is_job or any(pod.node or not pod.controller for pod in self.replicas))

    def ready_without(self, lost: NodeSet) -> int:
        return sum(pod.ready_since is not None and pod.node not in lost for pod in self.replicas)

    def is_down(self, *, ready: int) -> bool:
        """Whether the workload is down when only so many of its replicas are Ready."""
        return ready == 0 and not self.is_job

    def is_stacked(
        self, key: str, domains: Iterable[str], snapshot: Snapshot, beside: Iterable[Pod] = ()
    ) -> bool:
        """Whether several replicas have a node, all in one domain of the key, although there are others.

        `domains` are those that it may run in. `beside` are other owners' pods that count as its replicas.
        """
        nodes = [snapshot.node(pod.node) for pod in (*self.replicas, *beside)]
        held = [failure_domain(node, key) for node in nodes if node]
        shared = held[0] if len(held) > 1 and len(set(held)) == 1 else None
        return shared is not None and not self.is_job and any(each != shared for each in domains)


def is_job(owner: OwnerRef) -> bool:
    """A Job's pods run to their end. They are not replicas of a service."""
    return owner.kind == JOB


def owner_of(pod: Pod, snapshot: Snapshot) -> OwnerRef:
    """What the pod's workload is named after."""
    return top_owner(pod.controller, snapshot) if pod.controller else OwnerRef(pod.namespace, "Pod", pod.name)


def workload_of(top: OwnerRef, scope: Scope) -> Workload:
    """Costs as much as the owner has pods."""
    return Workload.of(top, pods_under(top, scope.snapshot), scope)


def all_workloads(scope: Scope, namespaces: Container[str] | None = None) -> dict[OwnerRef, Workload]:
    """Every workload that has a replica, with a policy or not."""
    snapshot = scope.snapshot
    chosen = set(snapshot.pods.namespaces()) if namespaces is None else namespaces
    tops = dict.fromkeys(
        top_owner(it, snapshot) for it in snapshot.pods.controllers() if it.namespace in chosen
    )
    found = [workload_of(top, scope) for top in tops]
    found = [each if each.replicas else Workload.of_daemons(each.owner, snapshot) for each in found]
    bare = (pod for pod in snapshot.pods if not pod.controller and pod.namespace in chosen)
    found += [Workload.of(owner_of(pod, snapshot), [pod], scope) for pod in bare]
    return {each.owner: each for each in found if each.replicas}


def _ready(replicas: list[Pod]) -> int:
    return sum(pod.ready_since is not None for pod in replicas)


def _is_more_than_an_agent(pod: Pod, owner: OwnerRef, snapshot: Snapshot) -> bool:
    if serves_dns(pod) or any(map(_stands_for_all, services_of(pod, snapshot))):
        return True
    declared = (annotation(name, owner, [pod], snapshot) for name in (names.QUORUM, names.NEEDS))
    return any(each and each != "none" for each in declared)


def _stands_for_all(service: Service) -> bool:
    """An agent's Service is there to be scraped, or sends each client to the agent on its own node."""
    return not service.is_for_metrics and service.internal_traffic_policy != "Local"


def _replicas_among(pods: Iterable[Pod], scope: Scope) -> Iterator[Pod]:
    last: Hashable = None
    belongs_to_node = False
    for pod in pods:
        if (traits := (pod.controller, pod.labels, pod.annotations)) != last:  # Most are like the one before.
            last, belongs_to_node = traits, names.MIRROR in pod.annotations or is_daemon(pod, scope.config)
        if not (belongs_to_node or pod.terminating):
            is_gone = pod.node and not scope.snapshot.node(pod.node)
            yield replace(pod, node="", ready_since=None) if is_gone else pod
