"""The pods that wait for a node now. They are first in line for the room that is free, or is freed."""

from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.scheduling.placing import (
    may_wait_for_others,
    place,
    queue_order,
    run_queue,
)
from podspread.policies.simulation.scheduling.waiting_pods import WaitingPods


class Unsimulated(NamedTuple):
    """A pod whose simulation raised an error."""

    pod: Pod
    nodes: NodeSet  # Where it has the resources to run.
    error: Exception


class PendingPods:
    """Places Pending pods in the snapshot, so use it within a fork."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._waiting = WaitingPods(snapshot.filter(Resources))
        self.unsimulated: list[Unsimulated] = []

    def settle(self) -> None:
        """Places those that fit. The others wait for an `offer`."""
        snapshot = self._snapshot
        pods = sorted(filter(is_queued, snapshot.pods.pending()), key=queue_order)
        queue = [((pod.equivalence_key(), pod.nominated), pod) for pod in pods]
        left: dict[Hashable, deque[Pod]] = {}
        for kind, pod in run_queue(queue, self._attempt, retry=self._is_worth_a_retry):
            left.setdefault(kind, deque()).append(pod)
        self._waiting = WaitingPods(snapshot.filter(Resources))
        for alike in left.values():
            self._waiting.add(alike, snapshot.nodes.usable_by(alike[0].spec))

    def offer(self, node: Node) -> None:
        """Gives them the room that a pod has left on the node."""
        for pods in self._waiting.fitting(node):
            here = self._snapshot.nodes.named([node.name])
            with self.guarded(pods[0], here):
                while pods and self._choices(pods[0], here):
                    self._snapshot.place(pods.popleft(), node.name)

    @contextmanager
    def guarded(self, pod: Pod, nodes: NodeSet) -> Iterator[None]:
        """A plugin that raises on this pod makes it `unsimulated` on these nodes, and stops nothing else."""
        try:
            yield
        except Exception as error:
            self.unsimulated.append(Unsimulated(pod, self._with_resources(pod, nodes), error))

    def _attempt(self, _: Hashable, pod: Pod) -> bool:
        """False if the pod stays in the queue."""
        snapshot = self._snapshot
        with self.guarded(pod, snapshot.nodes):
            if not pod.nominated:
                return place(pod, self._choices(pod, snapshot.nodes), snapshot)
            snapshot.place(pod, pod.nominated)
        return True

    def _is_worth_a_retry(self, _: Hashable, pod: Pod) -> bool:
        return self._snapshot.has_plugins or may_wait_for_others(pod)

    def _choices(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        pod = replace(pod, spec=pod.spec.resolved(pod.labels))
        try:
            return self._snapshot.fit(pod, nodes).nodes
        except CannotPredict:  # It may still want the room.
            return self._with_resources(pod, nodes)

    def _with_resources(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        return self._snapshot.filter(Resources).narrow(pod, nodes.usable_by(pod.spec))


def is_queued(pod: Pod) -> bool:
    """Whether the scheduler is trying to place the pod."""
    return not (pod.node or pod.gates or pod.terminating)
