"""One Deployment of the chaos run, and the watches that say whether podspread has harmed it."""

import time
from contextlib import suppress

from tests.e2e.moves.surging import is_out
from tests.sandbox import objects
from tests.sandbox.client import ApiError
from tests.sandbox.cluster import Cluster
from tests.sandbox.informer import Informer
from tests.sandbox.kubelet import READY_AFTER

SPOT_NODES = ["b2", "c2"]


class App:
    """It starts on one node and rolls with none down. `budget` is its PDB's maxUnavailable, if it has one."""

    def __init__(self, cluster: Cluster, name: str, replicas: int, *, budget: int | None, history: int):
        self._cluster, self.name, self.budget = cluster, cluster.add_namespace(name, policy="default"), budget
        body = objects.deployment(name, name, cpu="10m", labels={"guarded": str(budget == 0)})
        body["spec"]["strategy"] = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}
        body["spec"]["revisionHistoryLimit"] = history
        if budget is not None:
            cluster.create(objects.budget(name, name, maxUnavailable=budget))
        self.workload = cluster.place(body, {"a1": replicas})
        cluster.kubelet.delay(name, ready_after=2, gone_after=0.5)
        self._replicas = self._floor = replicas
        self._broken: set[str] = set()  # The pods that a disturbance has taken down.
        self._short, self.shortfalls = False, []
        self._at_detach: dict[str, set[str]] = {}  # By the old pod, the pods that there were.
        self.kept_off_spot: dict[str, bool] = {}  # By each old pod that left an on-demand node.
        self._off_spot_at_rest, self.spot_counts = None, []
        self.pods = Informer(cluster.api, "Pod", name, changed=self._pod_changed)
        self._endpoints = None
        self._endpoints = cluster.record_endpoints(self.workload, changed=self._count_endpoints)

    def is_steady(self) -> bool:
        """A scale during a rollout can take replicas down without podspread, so each waits for the last."""
        self._count_endpoints()
        now = self._cluster.refresh(self.workload)
        counts = {now["status"].get("replicas"), now["status"].get("updatedReplicas"), self._floor}
        observed = now["status"]["observedGeneration"] == now["metadata"]["generation"]
        return observed and counts == {self._replicas}

    def is_surging(self) -> bool:
        return bool(self.old_pod())

    def old_pod(self) -> dict | None:
        return next((pod for pod in self.pods.values() if is_out(pod) and objects.is_ready(pod)), None)

    def siblings(self, *, ready: bool) -> list[dict]:
        """The pods of its ReplicaSets, oldest first."""
        live = (pod for pod in self.pods.values() if not (is_out(pod) or objects.is_terminating(pod)))
        chosen = ({"kind": "Pod"} | pod for pod in live if objects.is_ready(pod) == ready)
        return sorted(chosen, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def strays(self) -> list[str]:
        return [name_of(pod) for pod in self._cluster.pods(self.workload) if is_out(pod)]

    def scale(self, replicas: int) -> None:
        self.expect_other_nodes()
        self._replicas, self._floor = replicas, min(replicas, self._floor)
        self._cluster.scale(self.workload, replicas)

    def roll(self) -> None:
        self.expect_other_nodes()
        self._at_detach.clear()  # An old pod that outlives its ReplicaSet has no replacement.
        restarted = {"metadata": {"annotations": {"restarted": str(time.time())}}}
        self._cluster.patch(self.workload, {"spec": {"template": restarted}})

    def set_ready_after(self, pod: dict, seconds) -> None:
        with suppress(ApiError):  # It has changed since it was seen.
            unchanged = {"resourceVersion": pod["metadata"]["resourceVersion"]}
            self._cluster.patch(pod, {"metadata": unchanged | {"annotations": {READY_AFTER: str(seconds)}}})

    def expect_loss_of(self, pod: dict) -> None:
        self.expect_other_nodes()
        self._at_detach.pop(name_of(pod), None)
        self._broken.add(name_of(pod))
        self._floor = min(self._floor, self._replicas - 1)

    def expect_recovery(self) -> None:
        self._broken.clear()

    def expect_other_nodes(self) -> None:
        """Someone else is about to replace pods, which the scheduler may put on spot nodes."""
        self._off_spot_at_rest = None

    def count_off_spot(self) -> None:
        """Notes the change since it was last at rest, if only podspread has touched its pods since."""
        pods = self._cluster.pods(self.workload)
        if len(pods) == self._replicas and all(map(objects.is_ready, pods)) and self.is_steady():
            before, self._off_spot_at_rest = self._off_spot_at_rest, sum(map(_is_off_spot, pods))
            if before is not None:
                self.spot_counts.append((before, self._off_spot_at_rest))

    def _pod_changed(self, pod: dict) -> None:
        name, pods = name_of(pod), self.pods.values()
        if not (is_out(pod) and _is_off_spot(pod)):
            self._at_detach.pop(name, None)
        elif objects.is_ready(pod):
            self._at_detach.setdefault(name, set(map(name_of, pods)))
        elif (before := self._at_detach.pop(name, None)) and objects.is_terminating(pod):
            new = (it for it in pods if name_of(it) not in before and objects.is_ready(it))
            self.kept_off_spot[name] = any(map(_is_off_spot, new))

    def _count_endpoints(self) -> None:
        """After scaling out or a loss, the full number must serve only once it has been reached."""
        if not self._endpoints:
            return
        ready = self._endpoints.ready
        lasting = set(map(name_of, self.siblings(ready=True))) - self._broken
        if len(ready & lasting) == self._replicas:
            self._floor = self._replicas
        if len(ready) < self._floor and not self._short:
            self.shortfalls.append(f"{objects.now()} {self.name}: {len(ready)} of {self._floor}")
        self._short = len(ready) < self._floor


def name_of(pod: dict) -> str:
    return pod["metadata"]["name"]


def _is_off_spot(pod: dict) -> bool:
    return pod["spec"].get("nodeName") not in SPOT_NODES
