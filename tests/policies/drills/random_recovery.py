"""A slow and obvious Kubernetes, which makes every free choice at random.

It evicts the lost pods in any order, and schedules any waiting pod on any node that passes the filters.
Of podspread it uses only `feasible_nodes` and `mutate`, which have tests of their own.
"""

import copy
from collections import Counter
from itertools import count
from random import Random

import jsonpatch

from podspread import policies
from podspread.policies.model.decoding.decode import from_dict
from tests import builders as make
from tests.policies.drills.cases import UNREACHABLE, Case
from tests.sandbox import objects


class Recovery:
    def __init__(self, case: Case, lost: list[str], config, *, nodes_removed: bool, seed: int):
        self._case, self._lost, self._config, self._removed = case, lost, config, nodes_removed
        self._random, self._numbers = Random(seed), count()
        self._workloads = {each.name: each for each in case.workloads}
        everything = case.scene().objects
        self._pods = {_name(each): each for each in everything if each["kind"] == "Pod"}
        self._snapshot = policies.Snapshot.from_objects(everything)
        self._waiting: list[dict] = []
        self._uncreated: list[dict] = []

    def run(self) -> Counter:
        """How many replicas of each workload run in the end."""
        doomed = self._lose_nodes()
        self._random.shuffle(doomed)
        eagerness = self._random.choice([0, 0.5, 1])
        for pod in doomed:
            self._evict(pod)
            while self._random.random() < eagerness and self._schedule_one():
                pass
        while self._schedule_one():
            pass
        return Counter(map(_app, self._running()))

    def _running(self) -> list[dict]:
        return [pod for pod in self._pods.values() if pod["spec"]["nodeName"] not in self._lost]

    def _lose_nodes(self) -> list[dict]:
        doomed = [pod for pod in self._pods.values() if pod["spec"]["nodeName"] in self._lost]
        for node in (self._case.nodes[name] for name in self._lost):
            if self._removed:
                self._snapshot.drop(from_dict(node))
            else:
                taints = [*node["spec"]["taints"], objects.taint(UNREACHABLE)]
                self._snapshot.put(from_dict(node | {"spec": {"taints": taints}}))
        for pod in doomed if self._removed else ():
            self._snapshot.drop(from_dict(pod))
        return [it for it in doomed if self._removed or "tolerationSeconds" in it["spec"]["tolerations"][-1]]

    def _evict(self, pod: dict) -> None:
        if self._removed or pod["spec"]["nodeName"] not in self._lost:
            self._snapshot.drop(from_dict(self._pods.pop(_name(pod))))
        else:
            self._snapshot.put(from_dict(make.terminating(pod)))
        workload = self._workloads[_app(pod)]
        if workload.kind == "Deployment":
            self._create(make.with_metadata(pod, name=f"new-{next(self._numbers)}"))
        elif workload.kind == "StatefulSet" and _name(pod) not in self._pods:
            self._uncreated.append(pod)

    def _create(self, like: dict) -> None:
        pod = copy.deepcopy(like) | {"status": {}}
        volumes = {"volumes": pod["spec"].get("volumes", [])}
        pod["spec"] = copy.deepcopy(self._workloads[_app(pod)].template["spec"]) | volumes
        pod["metadata"]["annotations"] = {}
        patch = policies.mutate(pod, self._config, policy=None, snapshot=self._snapshot).patch
        self._waiting.append(jsonpatch.apply_patch(pod, patch))

    def _create_in_order(self) -> None:
        running = set(map(_name, self._running()))
        for pod in list(self._uncreated):
            app, _, ordinal = _name(pod).rpartition("-")
            parallel = self._workloads[app].manifest["spec"]["podManagementPolicy"] == "Parallel"
            if parallel or all(f"{app}-{earlier}" in running for earlier in range(int(ordinal))):
                self._uncreated.remove(pod)
                self._create(pod)

    def _schedule_one(self) -> bool:
        self._create_in_order()
        self._random.shuffle(self._waiting)
        for pod in self._waiting:
            if nodes := self._snapshot.feasible_nodes(pod) or self._preempt_for(pod):
                self._waiting.remove(pod)
                pod["spec"]["nodeName"] = self._random.choice(nodes)
                self._pods[_name(pod)] = pod
                self._snapshot.put(from_dict(pod))
                return True
        return False

    def _preempt_for(self, pod: dict) -> list[str]:
        lower = [each for each in self._running() if _priority(each) < _priority(pod)]
        self._random.shuffle(lower)
        for node in dict.fromkeys(each["spec"]["nodeName"] for each in lower):
            victims = [each for each in lower if each["spec"]["nodeName"] == node]
            for number in range(1, len(victims) + 1):
                with self._snapshot.fork() as trial:
                    for each in victims[:number]:
                        trial.remove(from_dict(each))
                    helps = node in trial.feasible_nodes(pod)
                if helps:
                    for each in victims[:number]:
                        self._evict(each)
                    return [node]
        return []


def _name(pod: dict) -> str:
    return pod["metadata"]["name"]


def _app(pod: dict) -> str:
    return pod["metadata"]["labels"]["app"]


def _priority(pod: dict) -> int:
    return pod["spec"].get("priority", 0)
