"""The pods that a roll evicts, sorted by their replacements and by their budgets."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from podspread.policies.drains.allowance import Allowance, allowance_of
from podspread.policies.drains.roll import Roll, is_evicted, is_left_in_place
from podspread.policies.model import Budget, Pod
from podspread.policies.simulation.pending import is_queued
from podspread.policies.simulation.replicas import Replica, ReplicaIndex, Variant
from podspread.policies.simulation.scheduling.batches import Batch, QueuedPod, QueuedPods
from podspread.policies.simulation.scheduling.playing import Progress
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload, owner_of


class Evictions:
    """Create it while every pod is still on its node. Lists of replicas are in order of their nodes."""

    def __init__(self, roll: Roll, scope: Scope, progress: Progress) -> None:
        self.roll = roll
        snapshot = self.snapshot = scope.snapshot
        self.index = ReplicaIndex(scope)
        self.replicas = [each for node in roll.nodes for each in self._on(node.name)]
        self.of: defaultdict[Workload, list[Replica]] = defaultdict(list)
        self.under: defaultdict[Budget, list[Replica]] = defaultdict(list)  # Those that have one budget.
        self._batches: dict[QueuedPod, Batch] = {}
        self._batch_of: dict[Variant, Batch] = {}
        self._queued = QueuedPods(self.index, scope)
        for number, each in enumerate(self.replicas):
            if not number % 1000:
                progress(number / len(self.replicas))
            self.of[each.variant.workload].append(each)
            self.batch_of(each).replicas.append(each)
            if len(each.variant.budgets) == 1:
                self.under[each.variant.budgets[0]].append(each)
        self.batches = list(self._batches.values())
        for each in self.index.on(""):
            if is_queued(each.pod):
                self.batch_of(each).replicas.append(each)
        self.pending = list(self._batches.values())[len(self.batches) :]  # They fit nowhere now.
        self.lowest_priority = min((pod.spec.priority for pod in snapshot.pods), default=0)
        self.allowances: dict[Budget, Allowance] = {
            budget: allowance_of(budget, roll.nodes, snapshot) for budget in self.under
        }

    def batch_of(self, replica: Replica) -> Batch:
        if (batch := self._batch_of.get(replica.variant)) is None:
            queued = self._queued.of(replica.variant)
            batch = self._batch_of[replica.variant] = self._batches.setdefault(queued, Batch(queued, []))
        return batch

    @contextmanager
    def done(self) -> Iterator[None]:
        """A fork in which the nodes hold only what a drain leaves, and nothing has been replaced."""
        with self.snapshot.fork() as trial:
            for node in self.roll.nodes:
                for pod in trial.pods.on(node.name)[::-1]:  # The last is the cheapest to remove.
                    if not is_left_in_place(pod):
                        trial.remove(pod)
            yield

    def _on(self, node: str) -> list[Replica]:
        replicas = [each for each in self.index.on(node) if is_evicted(each.pod)]
        known = {(each.pod.namespace, each.pod.name) for each in replicas}
        others = (pod for pod in self.snapshot.pods.on(node) if (pod.namespace, pod.name) not in known)
        return replicas + [self.as_replica(pod) for pod in others if is_evicted(pod)]

    def as_replica(self, pod: Pod) -> Replica:
        """For a pod that the index lacks, such as a daemon pod that no DaemonSet owns. It is evicted too."""
        workload = Workload(owner_of(pod, self.snapshot), [pod], 0, is_dns=False, is_daemon=True)
        return Replica(pod, Variant(workload, pod, budgets_of(pod, self.snapshot)))
