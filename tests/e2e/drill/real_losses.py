"""Has `podspread drill` foretell the loss of a zone in each of some cases, and then loses those zones.

The node controller, taint eviction, the workloads' controllers, the disruption controller, the scheduler and
podspread's webhook are real. Only the wait for missing heartbeats is skipped.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tests.e2e.admission.observing import wait_until_known
from tests.policies.drills.cases import POLICIES, PRIORITIES, UNREACHABLE, Case, Workload
from tests.sandbox import objects
from tests.sandbox.cluster import Cluster
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread

VALUES = {"policies": POLICIES, "reconciler": {"enabled": False}, "webhook": {"replicas": 1}}
NODE_CONTROLLER = {
    "node_monitor_period": "200ms",
    "node_monitor_grace_period": "1h",
    "node_eviction_rate": 50,
}


class Figures(NamedTuple):
    replicas: int
    surviving: int
    impact: str
    recovered: int


class Comparison(NamedTuple):
    """A workload that the loss was to touch, or did."""

    workload: str
    model: str  # What becomes of the nodes: unreachable, deleted, or reclaimed.
    foretold: Figures | None
    happened: Figures
    contended: bool
    reasons: set[str]  # Why replicas were to be stuck.

    @property
    def wrong(self) -> bool:
        """Who survives is never contended."""
        if self.contended:
            return self.foretold is not None and self.foretold[:3] != self.happened[:3]
        return self.foretold != self.happened


def compare(cluster: Cluster, release, seeds: Sequence[int], *, real_pod_gc=False) -> list[Comparison]:
    """The lost nodes of odd seeds are deleted. The real pod garbage collector then waits about a minute.

    Some of those nodes are spot, so `--lose spot` foretells their loss a second time, all at once.
    """
    removed = [Case(seed) for seed in seeds if seed % 2]
    unreachable = [Case(seed, toleration=0) for seed in seeds if not seed % 2]
    cases = removed + unreachable
    # One pod that may preempt would make the figures of every case in that loss contended.
    on_spot = [
        it for it in removed if "priorityClassName" not in str([each.manifest for each in it.workloads])
    ]
    for case in on_spot:
        for node in case.nodes_in(case.lost_zone):
            case.nodes[node]["metadata"]["labels"]["karpenter.sh/capacity-type"] = "spot"
    build(cluster, cases)
    _wait_until_healthy(cluster, cases)
    wait_until_known(cluster, release)
    forecasts = _foretell(cluster, removed, "--nodes-removed") | _foretell(cluster, unreachable)
    [reclaim] = _failures(cluster, "--lose", "spot")

    with cluster.control_plane.extra_controllers("nodelifecycle", **NODE_CONTROLLER):
        cut_off(cluster, _lost_nodes(cases))
        surviving, below_budget = wait_for(lambda: _at_once(cluster, cases), "the lost pods to turn unready")
        for node in _lost_nodes(removed):
            cluster.api.delete("Node", node)
        wait_until_known(cluster, release)
    with cluster.control_plane.extra_controllers("taint-eviction-controller", *["podgc"] * real_pod_gc):
        if not real_pod_gc:
            _collect_pods(cluster, removed)
        wait_for(lambda: _all_evicted(cluster, unreachable, removed), "the evictions", timeout=240)
    recovered = _ready(_settled(cluster, cases))

    def happened(key, workload: Workload) -> Figures:
        impact = "Down" if not surviving[key] else "BelowBudget" if key in below_budget else "Degraded"
        return Figures(len(workload.nodes), surviving[key], impact, recovered[key])

    found = []
    for case, workload, key in _workloads(cases):
        real, of_zone = happened(key, workload), forecasts[case.name]
        models = {"deleted" if case in removed else "unreachable": of_zone}
        models |= {"reclaimed": reclaim} if case in on_spot else {}
        for model, failure in models.items():
            foretold, contended, reasons = _forecast_of(key, failure)
            if foretold or min(real.surviving, real.recovered) < real.replicas:
                found.append(Comparison("/".join(key), model, foretold, real, contended, reasons))
    return found


def build(cluster: Cluster, cases: Sequence[Case]) -> None:
    """Creates the cases' objects, and binds each pod to the node that its case names."""
    for name, value in PRIORITIES.items():
        cluster.add_priority_class(name, value)
    for case in cases:
        cluster.add_namespace(case.name)
        for each in (*case.nodes.values(), *case.storage, *case.budgets()):
            cluster.create(each)
    with cluster.control_plane.scheduler_paused():
        for _, workload, _ in _workloads(cases):
            bound = {"nodeName": workload.nodes[0]} if workload.kind == "Pod" else {}
            cluster.create(workload.manifest | {"spec": workload.manifest["spec"] | bound})
        free = {key: list(workload.nodes) for _, workload, key in _workloads(cases) if workload.kind != "Pod"}
        wait_for(lambda: _bind_new_pods(cluster, free), "every pod to be bound", timeout=150)
    wait_for(
        lambda: all(it["status"]["phase"] == "Bound" for it in cluster.api.list("PersistentVolumeClaim"))
    )


def _wait_until_healthy(cluster: Cluster, cases: list[Case]) -> None:
    replicas = {key: len(workload.nodes) for _, workload, key in _workloads(cases)}
    wait_for(lambda: _ready(_pods(cluster, cases)) == Counter(replicas), "every pod to be Ready")
    wait_for(lambda: _budgets_count(cluster, replicas) is not None, "the budgets to count every pod")


def _bind_new_pods(cluster: Cluster, free: dict) -> bool:
    for pod in cluster.api.list("Pod", fields="spec.nodeName="):
        nodes, ordinal = free[_key(pod)], pod["metadata"]["labels"].get("apps.kubernetes.io/pod-index")
        at = int(ordinal) if ordinal else next(at for at, node in enumerate(nodes) if node)
        cluster.bind_pod(pod, nodes[at])
        nodes[at] = None
    return not any(map(any, free.values()))


def _foretell(cluster: Cluster, cases: list[Case], *options: str) -> dict[str, dict]:
    by_zone = {each["domain"]: each for each in _failures(cluster, "--lose", "zone", *options)}
    return {case.name: by_zone[case.lost_zone] for case in cases}


def _failures(cluster: Cluster, *options: str) -> list[dict]:
    output = podspread("drill", "--kubeconfig", cluster.kubeconfig, "-o", "json", *options)
    return json.loads(output.stdout)["failures"]


def _forecast_of(key: tuple[str, str], failure: dict) -> tuple[Figures | None, bool, set[str]]:
    def is_it(entry: dict) -> bool:
        return (entry["namespace"], entry["name"]) == key

    if entry := next(filter(is_it, failure["workloads"]), None):
        reasons = {each["reason"] for each in entry["stuck"]}
        return Figures(*(entry[field] for field in Figures._fields)), entry["contended"], reasons
    return None, any(map(is_it, (failure["preemption"] or {}).get("mayHurt", ()))), set()


def cut_off(cluster: Cluster, lost: set[str]) -> None:
    status = {"conditions": [objects.condition("Ready", "Unknown")]}
    for node in lost:
        cluster.api.patch("Node", node, {"status": status}, subresource="status", strategic=True)

    def is_tainted(node: dict) -> bool:
        return sum(taint["key"] == UNREACHABLE for taint in node["spec"].get("taints", [])) == 2

    wait_for(lambda: {it["metadata"]["name"] for it in cluster.api.list("Node") if is_tainted(it)} == lost)


def _at_once(cluster: Cluster, cases: list[Case]) -> tuple[Counter, set] | None:
    pods, lost = _pods(cluster, cases), _lost_nodes(cases)
    if any(objects.is_ready(pod) for pod in pods if pod["spec"]["nodeName"] in lost):
        return None
    below = _budgets_count(cluster, surviving := _ready(pods))
    return None if below is None else (surviving, below)


def _budgets_count(cluster: Cluster, healthy: dict) -> set | None:
    """Once every budget counts so many healthy pods: those that are not met."""
    budgets = {
        (it["metadata"]["namespace"], it["metadata"]["name"]): it["status"]
        for it in cluster.api.list("PodDisruptionBudget")
        if it["metadata"]["namespace"] != "podspread"
    }
    if any(it["currentHealthy"] != healthy[key] or not it["desiredHealthy"] for key, it in budgets.items()):
        return None
    return {key for key, it in budgets.items() if it["currentHealthy"] < it["desiredHealthy"]}


def _collect_pods(cluster: Cluster, cases: list[Case]) -> None:
    """What the pod garbage collector does once a Node is gone."""
    for case in cases:
        for node in case.nodes_in(case.lost_zone):
            cluster.api.delete_all("Pod", case.name, fields=f"spec.nodeName={node}")


def _all_evicted(cluster: Cluster, unreachable: list[Case], removed: list[Case]) -> bool:
    gone, silent = _lost_nodes(removed), _lost_nodes(unreachable)

    def is_due(pod: dict) -> bool:
        limited = any(it.get("tolerationSeconds") == 0 for it in pod["spec"]["tolerations"])
        node = pod["spec"].get("nodeName")
        return node in gone or (node in silent and limited and not objects.is_terminating(pod))

    return not any(map(is_due, _pods(cluster, unreachable + removed)))


def _settled(cluster: Cluster, cases: list[Case]) -> list[dict]:
    """The scheduler may be yet to retry a pod. So replace the Pending ones, until that changes nothing."""
    before = None
    while True:
        pods = wait_for(lambda: _at_rest(cluster, cases), "every pod to be Ready or unschedulable")
        if (running := {it["metadata"]["uid"] for it in pods if objects.is_ready(it)}) == before:
            return pods
        before = running
        for case in cases:
            cluster.api.delete_all("Pod", case.name, fields="spec.nodeName=")


def _at_rest(cluster: Cluster, cases: list[Case]) -> list[dict]:
    pods, lost = _pods(cluster, cases), _lost_nodes(cases)
    for pod in pods:
        if node := pod["spec"].get("nodeName"):
            assert node in lost or objects.is_ready(pod), pod["metadata"]["name"]
        else:
            assert objects.is_unschedulable(pod), pod["metadata"]["name"]
            assert "nominatedNodeName" not in pod["status"], pod["metadata"]["name"]
    for _, workload, key in _workloads(cases):
        assert lacks_no_pod(workload, [pod for pod in pods if _key(pod) == key]), key
    return pods


def lacks_no_pod(workload: Workload, pods: list[dict]) -> bool:
    """Whether its controller has created all that it will."""
    if workload.kind == "Deployment":
        return sum(not objects.is_terminating(pod) for pod in pods) == len(workload.nodes)
    by_name = {pod["metadata"]["name"]: pod for pod in pods}
    for ordinal in range(len(workload.nodes)) if workload.kind == "StatefulSet" else ():
        if not (pod := by_name.get(f"{workload.name}-{ordinal}")):
            return False
        if workload.manifest["spec"]["podManagementPolicy"] != "Parallel" and not objects.is_ready(pod):
            break
    return True


def _workloads(cases: list[Case]):
    return ((case, each, (case.name, each.name)) for case in cases for each in case.workloads)


def _lost_nodes(cases: list[Case]) -> set[str]:
    return {node for case in cases for node in case.nodes_in(case.lost_zone)}


def _pods(cluster: Cluster, cases: list[Case]) -> list[dict]:
    namespaces = {case.name for case in cases}
    return [pod for pod in cluster.api.list("Pod") if pod["metadata"]["namespace"] in namespaces]


def _ready(pods: list[dict]) -> Counter:
    return Counter(_key(pod) for pod in pods if objects.is_ready(pod))


def _key(pod: dict) -> tuple[str, str]:
    return pod["metadata"]["namespace"], pod["metadata"]["labels"]["app"]
