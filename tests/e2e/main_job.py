"""The main job: stacked DNS and a skewed workload end up spread. The demo and test_packaging.py run it."""

from dataclasses import dataclass

from tests.sandbox import objects
from tests.sandbox.availability import Availability
from tests.sandbox.cluster import Cluster
from tests.sandbox.kubeadm import core_dns
from tests.sandbox.waiting import wait_for

APPLIED = "podspread.dev/applied"


@dataclass(frozen=True, kw_only=True)
class Stacked:
    """A workload that was made when the cluster had one node."""

    workload: dict
    pods: list[dict]
    availability: Availability


def stack(cluster: Cluster, workload: dict) -> Stacked:
    workload = cluster.wait_until_whole(cluster.create(workload))
    assert cluster.by_node(workload) == {"a1": workload["spec"]["replicas"]}
    return Stacked(
        workload=workload, pods=cluster.pods(workload), availability=cluster.record_availability(workload)
    )


class MainJob:
    """DNS and two workloads start on the first node. Then nodes join, and then the chart is installed."""

    def __init__(self, cluster: Cluster):
        self.cluster = cluster
        cluster.add_nodes("a1")
        shop, other = cluster.add_namespace("shop", policy="default"), cluster.add_namespace("other")
        self.dns = stack(cluster, core_dns(cluster))
        self.web = stack(cluster, objects.deployment("web", shop, replicas=6))
        self.unlabelled = stack(cluster, objects.deployment("web", other, replicas=6))
        cluster.add_nodes("b1", "c1")

    def install(self, **options) -> None:
        """Install the chart with its defaults. Takes the keywords of `Release`."""
        self.release = self.cluster.install(**options)

    def wait_until_done(self) -> None:
        release = self.release
        wait_for(lambda: release.metric("podspread_moves_total", result="succeeded") >= 5, timeout=180)
        wait_for(lambda: release.metric("podspread_moves_open") == 0)
        wait_for(lambda: release.metric("podspread_workload_repairable") == 0)

    def check_dns(self) -> None:
        assert list(self.cluster.by_node(self.dns.workload).values()) == [1, 1]
        assert len(self.cluster.evictions("kube-system")) == 1
        assert self.dns.availability.minimum == 2

    def check_web(self) -> None:
        assert self.cluster.by_zone(self.web.workload) == {"a": 2, "b": 2, "c": 2}
        assert len(self.cluster.evictions("shop")) == 4
        assert self.web.availability.minimum == 6
        moved = [pod for pod in self.cluster.pods(self.web.workload) if pod["spec"]["nodeName"] != "a1"]
        assert all(APPLIED in pod["metadata"]["annotations"] for pod in moved)

    def check_unlabelled(self) -> None:
        assert self.cluster.pods(self.unlabelled.workload) == self.unlabelled.pods
        assert [request for request in self.cluster.audit.writes() if request.namespace == "other"] == []
        newcomer = self.cluster.api.create(objects.pod("new", "other"), dry_run=True)
        assert not {"affinity", "topologySpreadConstraints"} & newcomer["spec"].keys()
        assert APPLIED not in newcomer["metadata"].get("annotations", {})

    def check_health(self) -> None:
        assert self.cluster.audit.forbidden() == []
        assert {pod.name: pod.restarts for pod in self.release.pods() if pod.restarts} == {}
        assert "Traceback" not in self.release.logs()

    def check(self) -> None:
        self.check_dns()
        self.check_web()
        self.check_unlabelled()
        self.check_health()
