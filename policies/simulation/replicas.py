"""Which replicas each node holds, and which of them are so alike that one can be simulated for all."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import msgspec

from podspread.policies import names
from podspread.policies.model import Budget, Pod
from podspread.policies.simulation.pauses import Pause, no_pause, with_pauses
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload, all_workloads, owner_of


class Variant(msgspec.Struct, eq=False, gc=False):
    """Replicas of a workload that differ only in name, node and status."""

    workload: Workload
    sample: Pod
    budgets: Sequence[Budget]


class Replica(msgspec.Struct, eq=False, gc=False):
    pod: Pod
    variant: Variant


class ReplicaIndex:
    def __init__(self, scope: Scope, pause: Pause = no_pause) -> None:
        self._snapshot = scope.snapshot
        self.workloads = all_workloads(scope)
        # For a Pending pod, the node that it is about to get. For a surged pod, its replacement's.
        self.starting_on: dict[Replica, str] = {}
        self._by_node: defaultdict[str, list[Replica]] = defaultdict(list)
        self._by_workload = {it: self._replicas_of(it) for it in with_pauses(self.workloads.values(), pause)}

    def on(self, node: str) -> list[Replica]:
        """The empty name gives those that have no node."""
        return self._by_node.get(node, [])

    def of(self, workload: Workload) -> Sequence[Replica]:
        return self._by_workload[workload]

    def is_only(self, variant: Variant) -> bool:
        """Whether its workload is known to have no other variant."""
        replicas = self._by_workload.get(variant.workload, ())
        return bool(replicas) and replicas[0].variant is variant is replicas[-1].variant

    def workloads_with(self, pods: Iterable[Pod]) -> set[Workload]:
        one_of_each = {pod.controller or (pod.namespace, pod.name): pod for pod in pods}
        owners = (owner_of(pod, self._snapshot) for pod in one_of_each.values())
        return {self.workloads[owner] for owner in owners if owner in self.workloads}

    def _replicas_of(self, workload: Workload) -> Sequence[Replica]:
        replicas: list[Replica] = []
        last: Hashable = None
        for pod in workload.replicas:
            if (traits := _traits(pod)) != last:  # Most pods are like the one before.
                last, variant = traits, Variant(workload, pod, tuple(budgets_of(pod, self._snapshot)))
            replicas.append(replica := Replica(pod, variant))
            self._by_node[pod.node].append(replica)
        return tuple(replicas)


def _traits(pod: Pod) -> tuple[object, ...]:
    """All that decides a replacement. Other annotations, such as a deletion cost, differ from pod to pod."""
    applied = pod.annotations.get(names.APPLIED)
    return pod.labels, pod.spec, pod.volumes, pod.controller, pod.device_claims, not pod.node, applied
