"""One course of a pool's drain, in memory: each eviction, choice of node and start of a pod comes at random.

It shares only the scheduler's filters with `preflight`.
"""

import math
from random import Random

from msgspec.structs import replace

from podspread.policies import Snapshot
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.spec import CORDON
from podspread.policies.scheduler.filters.resources import Resources
from tests import builders as make
from tests.policies.drains.pools import Outcome, Pool


class Course:
    def __init__(self, pool: Pool, seed: int):
        self._pool, self._random = pool, Random(seed)
        self._snapshot = Snapshot.from_objects(pool.scene().objects)
        self._workloads = {each.name: each for each in pool.workloads}
        self._packs = self._random.random() < 0.5
        self._uncreated = []
        self._fewest = {name: self._ready(name) for name in self._workloads}

    def run(self, *, in_order: bool) -> Outcome:
        pool, snapshot, left = self._pool, self._snapshot, {}
        nodes = pool.drained if in_order else self._random.sample(pool.drained, len(pool.drained))
        for name in nodes if pool.replace == "none" else ():
            self._cordon(name, True)
        for at in range(0, len(nodes), pool.at_once):
            group = nodes[at : at + pool.at_once]
            for name in group:
                if pool.replace == "surge":
                    snapshot.put(from_dict(pool.successor(name)))
                    snapshot.put(from_dict(make.csi_node(f"{name}-next", None)))
                self._cordon(name, True)
            self._drain(group)
            for name in group:
                if pods := snapshot.pods.on(name):
                    left[name] = {pod.labels["app"] for pod in pods}
                elif pool.replace == "surge":
                    snapshot.drop(snapshot.node(name))
                elif pool.replace == "in-place":
                    self._cordon(name, False)
            while self._schedule():
                pass
        return Outcome(left, self._fewest)

    def _drain(self, nodes: list[str]) -> None:
        steps = [lambda: self._evict(nodes), self._schedule, self._start]
        while any(step() for step in self._random.sample(steps, len(steps))):
            pass
        while self._schedule():
            pass

    def _evict(self, nodes: list[str]) -> bool:
        pods = [pod for name in nodes for pod in self._snapshot.pods.on(name) if self._may_go(pod)]
        if pods:
            self._snapshot.drop(pod := self._random.choice(pods))
            name = pod.labels["app"]
            self._fewest[name] = min(self._fewest[name], self._ready(name))
            if pod.controller:
                self._uncreated.append(replace(pod, node="", ready_since=None, phase_pending=True))
        return bool(pods)

    def _may_go(self, pod) -> bool:
        name = pod.labels["app"]
        specs = [
            it["spec"] for it in self._pool.budgets() if it["spec"]["selector"]["matchLabels"]["app"] == name
        ]
        if pod.phase_pending or len(specs) != 1:
            return pod.phase_pending or not specs
        [spec], workload = specs, self._workloads[name]
        expected = len(workload.nodes) if pod.controller or isinstance(spec.get("minAvailable"), int) else 0
        amount = spec.get("minAvailable", spec.get("maxUnavailable"))
        amount = amount if isinstance(amount, int) else math.ceil(int(amount[:-1]) * expected / 100)
        desired = amount if "minAvailable" in spec else max(0, expected - amount)
        if pod.ready_since is None and (
            "unhealthyPodEvictionPolicy" in spec or self._ready(name) >= desired > 0
        ):
            return True
        return expected > 0 and self._ready(name) > desired

    def _schedule(self) -> bool:
        snapshot = self._snapshot
        for pod in self._random.sample(self._uncreated, len(self._uncreated)):
            if self._is_its_turn(pod) and (
                nodes := list(snapshot.fit(pod, snapshot.nodes.usable_by(pod.spec)).nodes)
            ):
                fullest = min(nodes, key=lambda node: snapshot.filter(Resources).free("cpu", node))
                self._uncreated.remove(pod)
                snapshot.put(replace(pod, node=(fullest if self._packs else self._random.choice(nodes)).name))
                return True
        return False

    def _is_its_turn(self, pod) -> bool:
        name = pod.labels["app"]
        if self._workloads[name].manifest["spec"].get("podManagementPolicy") != "OrderedReady":
            return True
        earlier = (self._snapshot.pods.get(pod.namespace, f"{name}-{at}") for at in range(int(pod.name[-1])))
        return all(each and each.ready_since for each in earlier)

    def _start(self) -> bool:
        if pods := [pod for pod in self._snapshot.pods if pod.phase_pending]:
            pod = self._random.choice(pods)
            ready_since = None if pod.labels["app"] in self._pool.never_ready else 1.0
            self._snapshot.put(replace(pod, phase_pending=False, ready_since=ready_since))
        return bool(pods)

    def _ready(self, name: str) -> int:
        return sum(pod.labels["app"] == name and pod.ready_since is not None for pod in self._snapshot.pods)

    def _cordon(self, name: str, closed: bool) -> None:
        node = self._snapshot.node(name)
        taints = tuple(each for each in node.taints if each != CORDON) + (CORDON,) * closed
        self._snapshot.put(replace(node, cordoned=closed, taints=taints))
