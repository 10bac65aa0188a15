"""Has `preflight` foretell the drain of some pools from a dump, and then drains them all side by side.

kubectl, the Eviction API, the disruption controller, the workloads' controllers and the scheduler are real.
"""

import subprocess
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from podspread.policies import kinds
from podspread.webhook.cli.input.files import read_cluster_files
from tests import builders as make
from tests.e2e.drill.real_losses import build, lacks_no_pod
from tests.policies.drains.pools import Outcome, Pool, blocks_of, mistakes
from tests.sandbox import objects
from tests.sandbox.client import ApiError
from tests.sandbox.cluster import Cluster
from tests.sandbox.informer import Informer
from tests.sandbox.tools import FRUGAL_GO, tool
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread

_PATIENCE = 150


class Comparison(NamedTuple):
    pool: Pool
    forecast: dict
    outcome: Outcome

    @property
    def mistakes(self) -> list[str]:
        found = mistakes(self.forecast, self.outcome, by_node=self.pool.at_once == 1)
        return [f"{self.pool.name}: {each}" for each in found]

    @property
    def blocks(self) -> list[dict]:
        return blocks_of(self.forecast)


def compare(cluster: Cluster, seeds: Sequence[int]) -> list[Comparison]:
    """The pods of odd seeds take a second to start."""
    pools = list(map(Pool, seeds))
    build(cluster, pools)
    with Informer(cluster.api, "PodDisruptionBudget") as budgets, _Pods(cluster) as pods:
        drains = [_Drain(cluster, pool, pods, budgets) for pool in pools]
        wait_for(lambda: all(each.is_at_rest() for each in drains), "every pod to start", timeout=_PATIENCE)
        dump = cluster.control_plane.folder / "before-the-drains.json"
        dump.write_text(podspread("dump", "--kubeconfig", cluster.kubeconfig).stdout)
        snapshot = read_cluster_files([str(dump)], also=kinds.FOR_DUMP, programs=True)[0]
        forecasts = [pool.foretell(snapshot) for pool in pools]
        for seed, pool in zip(seeds, pools, strict=True):
            cluster.kubelet.delay(pool.name, ready_after=seed % 2)
        with ThreadPoolExecutor(len(pools)) as threads:
            return list(map(Comparison, pools, forecasts, threads.map(_Drain.run, drains)))


class _Pods(Informer):
    """Sees every change to a pod, and keeps the fewest Ready of each workload."""

    def __init__(self, cluster: Cluster):
        super().__init__(cluster.api, "Pod", changed=self._count)
        self._within = defaultdict(dict)
        self.fewest = defaultdict(dict)

    def __enter__(self):
        super().__enter__()
        for pod in self.values():
            self._count(pod)
        return self

    def within(self, namespace: str) -> list[dict]:
        return list(self._within[namespace].values())

    def ready(self, namespace: str) -> Counter:
        return Counter(_app(pod) for pod in self.within(namespace) if objects.is_ready(pod))

    def _count(self, pod: dict) -> None:
        namespace, uid = pod["metadata"]["namespace"], pod["metadata"]["uid"]
        if current := self.objects.get(uid):
            self._within[namespace][uid] = current
        else:
            self._within[namespace].pop(uid, None)
        if (app := _app(pod)) in (fewest := self.fewest[namespace]):
            fewest[app] = min(fewest[app], self.ready(namespace)[app])


class _Drain:
    def __init__(self, cluster: Cluster, pool: Pool, pods: _Pods, budgets: Informer):
        self._cluster, self._pool, self._pods, self._budgets = cluster, pool, pods, budgets
        self._under_two = {app for app, n in Counter(map(_selected, pool.budgets())).items() if n > 1}

    def run(self) -> Outcome:
        cluster, pool, left = self._cluster, self._pool, {}
        ready = self._pods.ready(pool.name)
        self._pods.fewest[pool.name] = {each.name: ready[each.name] for each in pool.workloads}
        for name in pool.drained if pool.replace == "none" else ():
            cluster.cordon(name)
        for at in range(0, len(pool.drained), pool.at_once):
            nodes = pool.drained[at : at + pool.at_once]
            for name in nodes if pool.replace == "surge" else ():
                cluster.create(pool.successor(name))
                cluster.cordon(f"{name}-next", False)  # Waits until it has lost the taint of a new node.
            left |= self._drain(nodes)
            for name in (each for each in nodes if each not in left):
                if pool.replace == "surge":
                    cluster.api.delete("Node", name)
                elif pool.replace == "in-place":
                    cluster.cordon(name, False)
            self._retry_pending()
        return Outcome(left, self._pods.fewest[pool.name])

    def _drain(self, nodes: list[str]) -> dict[str, set[str]]:
        """Returns the workloads that stay on each node."""
        with ExitStack() as stack:
            running = [stack.enter_context(self._kubectl_drain(name)) for name in nodes]

            def has_ended() -> bool:
                return all(each.poll() == 0 for each in running) or self._hangs(nodes)

            wait_for(has_ended, f"the drain of {nodes} to end or hang", timeout=_PATIENCE)
        pods = self._cluster.api.list("Pod", self._pool.name)
        stayed = {name: {_app(pod) for pod in pods if pod["spec"].get("nodeName") == name} for name in nodes}
        return {name: apps for name, apps in stayed.items() if apps}

    @contextmanager
    def _kubectl_drain(self, node: str):
        cluster = self._cluster
        environment = FRUGAL_GO | {
            "HOME": str(cluster.control_plane.folder),
            "KUBECONFIG": str(cluster.kubeconfig),
        }
        command = [tool("kubectl"), "drain", node, "--force"]
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as it:
            try:
                yield it
            finally:
                it.kill()

    def _hangs(self, nodes: list[str]) -> bool:
        """kubectl would wait for ever. It does once nothing is under way, and every eviction is refused."""

        def is_refused() -> bool:
            pods = [it for it in self._pods.within(self._pool.name) if it["spec"].get("nodeName") in nodes]
            shut = {_selected(it) for it in self._own_budgets() if not it["status"]["disruptionsAllowed"]}
            shut |= self._under_two
            if not (pods and all(_app(pod) in shut for pod in pods) and self.is_at_rest()):
                return False
            return not any(map(self._could_evict, pods))

        if not (
            is_refused()
            and all(self._cluster.api.get("Node", it)["spec"].get("unschedulable") for it in nodes)
        ):
            return False
        self._retry_pending()
        return is_refused()

    def _could_evict(self, pod: dict) -> bool:
        api, name = self._cluster.api, pod["metadata"]["name"]
        eviction = make.named("policy/v1", "Eviction", name, self._pool.name)
        try:
            api.call("POST", api.path("Pod", name, self._pool.name, "eviction"), eviction, dryRun="All")
        except ApiError as error:
            return error.status not in (429, 500)
        return True

    def _retry_pending(self) -> None:
        """The scheduler may be yet to retry a pod. So replace the Pending ones, until that places none."""
        api, before = self._cluster.api, None
        while True:
            wait_for(lambda: self._is_scheduled(api.list("Pod", self._pool.name)), "pods", timeout=_PATIENCE)
            pending = [it for it in api.list("Pod", self._pool.name) if "nodeName" not in it["spec"]]
            if len(pending) in (0, before):
                return
            before = len(pending)
            for each in (it["metadata"] for it in pending):
                options = {
                    "preconditions": {"resourceVersion": each["resourceVersion"]}
                }  # Unless it has a node.
                try:
                    api.call("DELETE", api.path("Pod", each["name"], self._pool.name), options)
                except ApiError:
                    before = None

    def _is_scheduled(self, pods: list[dict]) -> bool:
        def is_decided(pod: dict) -> bool:
            is_refused = objects.is_unschedulable(pod) and "nominatedNodeName" not in pod["status"]
            return not objects.is_terminating(pod) and ("nodeName" in pod["spec"] or is_refused)

        return all(map(is_decided, pods)) and all(
            lacks_no_pod(each, [pod for pod in pods if _app(pod) == each.name])
            for each in self._pool.workloads
        )

    def is_at_rest(self) -> bool:
        pods, ready = self._pods.within(self._pool.name), self._pods.ready(self._pool.name)
        # Of two budgets on one pod, the disruption controller updates only one.
        budgets = [each for each in self._own_budgets() if _selected(each) not in self._under_two]
        statuses = [(_selected(each), each["status"]) for each in budgets]
        return (
            self._is_scheduled(pods)
            and all(pod["status"]["phase"] == "Running" for pod in pods if "nodeName" in pod["spec"])
            and all(
                objects.is_ready(it) or _app(it) in self._pool.never_ready
                for it in pods
                if "nodeName" in it["spec"]
            )
            and all(
                it.get("observedGeneration") and it["currentHealthy"] == ready[app] for app, it in statuses
            )
            and not any(it.get("disruptedPods") for _, it in statuses)
        )

    def _own_budgets(self) -> list[dict]:
        return [each for each in self._budgets.values() if each["metadata"]["namespace"] == self._pool.name]


def _app(pod: dict) -> str:
    return pod["metadata"].get("labels", {}).get("app", "")


def _selected(budget: dict) -> str:
    return budget["spec"]["selector"]["matchLabels"]["app"]
