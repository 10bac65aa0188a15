"""The running reconciler on 5,000 nodes and 150,000 pods. The API server needs about 10 GB of memory.

The missing zone is full, so every change may have made room for 1,500 workloads. Pods and nodes change.
Then the API server restarts, which makes the reconciler list everything again. At last a new zone joins.
It runs no drills: `drilling` measures what those add.
"""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

import psutil
import urllib3

from tests.bench.clusters import BigCluster
from tests.bench.loaded import serving
from tests.bench.usage import MB, PODSPREAD, Row, memory_row
from tests.sandbox import objects
from tests.sandbox.audit import AuditLog
from tests.sandbox.processes import Process
from tests.sandbox.waiting import wait_for

NODES = 5000
CHANGES_A_SECOND, NODE_CHANGES_A_SECOND, SCRAPE_EVERY = 20, 5, 30
BUSY, QUIET = 120, 60  # Seconds.


def run() -> Iterator[Row]:
    cluster = BigCluster(NODES, full=True)
    with serving(cluster) as control_plane:
        api, address = control_plane.api, control_plane.network.next_address()
        command = reconciler(control_plane, administrator(control_plane), "podspread", enabled=False)
        environment = os.environ | {"PODSPREAD_ADDRESS": address}
        with Process(command, log=control_plane.folder / "reconciler.log", env=environment) as process:
            wait_for(lambda: process.output().count('"NoRoom"') >= cluster.skewed, timeout=1200)
            decided = '"event":"decision"'  # Each is told in two Events.
            wait_for(lambda: _told(control_plane) >= 2 * process.output().count(decided), timeout=600)
            yield _quiet_row(control_plane)

            changes = changes_to_pods(api, cluster), changes_to_nodes(api, cluster)
            first, _ = _busy(psutil.Process(process.pid), *changes, address)  # It spends the sweeps' bursts.
            share, rate = _busy(psutil.Process(process.pid), *changes, address)
            _check_that_it_kept_up(process, api, cluster, workload=0, timeout=60)
            what = f"Reconciler, 150,000 pods, {rate:.0f} pod changes a second and a quarter as many to nodes"
            met = share <= 0.1 and round(rate) >= CHANGES_A_SECOND
            yield Row(f"{what}: CPU at first", f"{first:.3f} of a core", "at most 0.1", first <= 0.1)
            yield Row(f"{what}: CPU after {BUSY} s", f"{share:.3f} of a core", "at most 0.1", met)
            yield memory_row(f"{what}: peak", peak_of(process), 512)

            _make_it_list_again(control_plane, process)
            _check_that_it_kept_up(process, api, cluster, workload=10, timeout=600)
            yield memory_row("Reconciler, listing everything again: peak", peak_of(process), 640)
            yield from _new_zone_rows(process, api, cluster)


def reconciler(control_plane, kubeconfig: Path, name: str, **drill) -> list:
    (values := control_plane.folder / f"{name}.json").write_text(json.dumps({"reconciler": {"drill": drill}}))
    return [PODSPREAD, "reconcile", "--kubeconfig", kubeconfig, "--name", name, "--values", values]


def peak_of(process: Process) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / MB


def _make_it_list_again(control_plane, process: Process) -> None:
    """A new API server has no history, so it refuses to resume a watch."""
    logged = len(process.output())
    with control_plane.api_server_down():
        pass
    wait_for(
        lambda: re.search('"watch (expired|failed)".*"kind":"Pod"', process.output()[logged:]), timeout=600
    )
    audit = AuditLog(control_plane.folder / "audit.log")

    def pages() -> int:
        ours = (it for it in audit.requests(user="reconciler") if (it.verb, it.resource) == ("list", "pods"))
        return sum(it.status == 200 for it in ours)

    wait_for(lambda: pages() >= 100, "the reconciler to list the pods again", timeout=600)


def _new_zone_rows(process: Process, api, cluster: BigCluster) -> Iterator[Row]:
    """Every workload outside the tainted pools lacks the new zone. They are decided on in order of name."""
    last = next(it for number in reversed(range(cluster.workloads)) if (it := _unpooled(cluster, number)))
    logged, began = len(process.output()), time.monotonic()
    api.create(objects.node("d-node", cpu="32", memory="128Gi"))
    api.patch("Node", "d-node", {"spec": {"taints": []}})  # The API server has tainted it as not ready.
    for which, sign in (("first", "to d-node"), ("last", f'"workload":"{last}"')):
        wait_for(lambda sign=sign: sign in process.output()[logged:], timeout=300)
        took = time.monotonic() - began
        yield Row(
            f"From a new zone to the {which} decision on it", f"{took:.1f} s", "at most 15 s", took <= 15
        )


def _unpooled(cluster: BigCluster, number: int) -> str | None:
    pod = next(cluster.pods(number))
    return None if "nodeSelector" in pod["spec"] else pod["metadata"]["labels"]["app"]


def _check_that_it_kept_up(
    process: Process, api, cluster: BigCluster, *, workload: int, timeout: int
) -> None:
    """A watch delivers changes in order, so a reconciler that sees one last change has seen them all."""
    metadata, logged = next(cluster.pods(workload))["metadata"], len(process.output())
    api.patch(
        "Pod", metadata["name"], {"status": {"conditions": []}}, metadata["namespace"], subresource="status"
    )
    wait_for(lambda: f"pod {metadata['name']} is not Ready" in process.output()[logged:], timeout=timeout)


def administrator(control_plane) -> Path:
    api, named = control_plane.api, {"name": "reconciler", "namespace": "podspread"}
    api.create(objects.namespace("podspread"))
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": named})
    api.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "reconciler"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount"} | named],
        }
    )
    return control_plane.kubeconfig_for("podspread", "reconciler")


def _told(control_plane) -> int:
    page = control_plane.api.call("GET", "/api/v1/events", limit=1)
    return page["metadata"].get("remainingItemCount", 0) + len(page["items"])


def _quiet_row(control_plane) -> Row:
    audit = AuditLog(control_plane.folder / "audit.log")
    time.sleep(QUIET)
    requests = [each for each in audit.requests() if each.user.endswith(":reconciler")]
    assert requests
    others = [each for each in requests if each.verb != "watch" and each.resource != "leases"]
    discovery = sum(not each.resource for each in others)  # For kinds that the cluster does not serve.
    return Row(
        f"Requests in {QUIET} quiet seconds, watches and the Lease aside",
        f"{len(others) - discovery} for objects, {discovery} for discovery",
        "none for objects",
        len(others) == discovery,
    )


def changes_to_pods(api, cluster: BigCluster) -> Iterator[None]:
    """Replace pods, and yield after each change that this makes."""
    random = Random(0)
    for number in random.sample(range(cluster.workloads), cluster.workloads):
        pod = random.choice(list(cluster.pods(number)))
        name, namespace, status = pod["metadata"]["name"], pod["metadata"]["namespace"], pod.pop("status")
        yield api.patch("Pod", name, {"status": {"conditions": []}}, namespace, subresource="status")
        yield api.delete("Pod", name, namespace, grace=0)
        pod["spec"] |= {"serviceAccountName": "default", "automountServiceAccountToken": False}
        if not api.get("ServiceAccount", "default", namespace):
            account = {"name": "default", "namespace": namespace}
            api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        yield api.create(pod)
        yield api.patch("Pod", name, {"status": status}, namespace, subresource="status")


def changes_to_nodes(api, cluster: BigCluster) -> Iterator[None]:
    """Cluster Autoscaler marks a node as a candidate, then for removal, and then thinks better of it."""
    for name in Random(0).sample(cluster.nodes, len(cluster.nodes)):
        own, now = api.get("Node", name)["spec"].get("taints", []), str(int(time.time()))
        candidate = objects.taint("DeletionCandidateOfClusterAutoscaler", now, "PreferNoSchedule")
        for ours in ([candidate], [candidate, objects.taint("ToBeDeletedByClusterAutoscaler", now)], []):
            yield api.patch("Node", name, {"spec": {"taints": [*own, *ours]}})


def _busy(
    process: psutil.Process, changes: Iterator[None], node_changes: Iterator[None], address: str
) -> tuple[float, float]:
    """Return the reconciler's share of a core, and how many changes were made per second."""
    began, before = time.monotonic(), sum(process.cpu_times()[:2])
    for made in range(BUSY * CHANGES_A_SECOND):
        if made % (SCRAPE_EVERY * CHANGES_A_SECOND) == 0:
            assert urllib3.request("GET", f"http://{address}:8080/metrics", timeout=60).status == 200
        next(changes)
        if made % (CHANGES_A_SECOND // NODE_CHANGES_A_SECOND) == 0:
            next(node_changes)
        time.sleep(max(0, began + (made + 1) / CHANGES_A_SECOND - time.monotonic()))
    took = time.monotonic() - began
    return (sum(process.cpu_times()[:2]) - before) / took, BUSY * CHANGES_A_SECOND / took
