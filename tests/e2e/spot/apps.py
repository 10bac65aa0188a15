"""A Deployment with a floor, as its users see it: by its Service's endpoints and its pods' nodes."""

import math
from contextlib import ExitStack
from typing import NamedTuple

from tests.e2e.moves.scenes import applied
from tests.e2e.moves.surging import is_out
from tests.sandbox import objects
from tests.sandbox.cluster import Cluster
from tests.sandbox.informer import Informer
from tests.sandbox.provisioning import name_of


class Floor(NamedTuple):
    replicas: int = 0
    percent: int = 0

    def of(self, replicas: int) -> int:
        return min(replicas, self.replicas or math.ceil(replicas * self.percent / 100))


class App:
    """Its rollouts take no replica down. So a dip is podspread's doing, unless the pod is in `disrupted`."""

    def __init__(self, cluster: Cluster, workload: dict, floor: Floor, disrupted: set[str], stack: ExitStack):
        self.cluster, self.workload, self.name, self._floor = cluster, workload, name_of(workload), floor
        self.replicas = self._wanted = workload["spec"]["replicas"]
        self.our_dips: list[str] = []
        self.other_dips = 0
        self._disrupted, self._serving, self._bound = disrupted, set(), {}
        self._namespace, selector = workload["metadata"]["namespace"], objects.selector_of(workload)
        stack.enter_context(
            Informer(cluster.api, "Pod", self._namespace, labels=selector, changed=self._note)
        )
        self.endpoints = None  # Its watch calls back before it is returned.
        self.endpoints = cluster.record_endpoints(workload, changed=self._attribute)
        self._serving = self.endpoints.ready

    @property
    def floor(self) -> int:
        return self._floor.of(self.replicas)

    def nodes(self) -> list[str]:
        """Of the Ready replicas."""
        return [pod["spec"]["nodeName"] for pod in self.cluster.pods(self.workload) if objects.is_ready(pod)]

    def is_whole(self) -> bool:
        pods = self.cluster.pods(self.workload, terminating=True)
        serving = {name_of(pod) for pod in pods if objects.is_ready(pod) and not is_out(pod)}
        return len(pods) == len(serving) == self.replicas and serving == self.endpoints.ready

    def scale(self, replicas: int) -> None:
        self.replicas, self._wanted = replicas, min(replicas, self._wanted)
        self.cluster.scale(self.workload, replicas)

    def roll(self, version: str) -> None:
        template = {"metadata": {"annotations": {"example.com/version": version}}}
        self.cluster.patch(self.workload, {"spec": {"template": template}})

    def rolled_to(self, version: str) -> list[str]:
        """The nodes on which that rollout put its pods, before any was moved."""
        pods = (
            pod
            for pod in list(self._bound.values())
            if pod["metadata"]["annotations"].get("example.com/version") == version
            and "steered" not in applied(pod)
        )
        return [pod["spec"]["nodeName"] for pod in pods][: self.replicas]

    def moves(self) -> int:
        """The evictions that podspread was granted, from the audit log."""
        ours = (it for it in self.cluster.evictions(self._namespace) if "reconciler" in it.user)
        return len({it.name for it in ours if it.name.startswith(f"{self.name}-")})

    def _note(self, pod: dict) -> None:
        if pod["spec"].get("nodeName") and "annotations" in pod["metadata"]:
            self._bound.setdefault(name_of(pod), pod)

    def _attribute(self) -> None:
        if not self.endpoints:
            return
        before, self._serving = self._serving, self.endpoints.ready
        self._wanted = min(self.replicas, max(self._wanted, len(self._serving)))
        if (gone := before - self._serving) and len(self._serving) < self._wanted:
            ours = gone - self._disrupted
            if ours and len(before) - len(ours) < self._wanted:
                self.our_dips.append(f"{sorted(ours)} left {len(self._serving)} of {self._wanted}")
            else:
                self.other_dips += 1
