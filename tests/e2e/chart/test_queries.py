"""Every query of the dashboard and the alerts, against a real Prometheus that scrapes the chart's pods."""

import json
import re

import pytest
import urllib3

from podspread.policies import names
from tests.charts.rendering import MONITORING, render
from tests.e2e.chart.workloads import waiting_for_a_partner
from tests.policies.spot_scenes import SPOT
from tests.sandbox import objects
from tests.sandbox.client import Unreachable
from tests.sandbox.cluster import Cluster
from tests.sandbox.processes import Process
from tests.sandbox.tools import tool
from tests.sandbox.waiting import wait_for

VARIABLES = {"$namespace": ".*", "$__rate_interval": "5m", "$stale_after": "1500"}
SERIES = re.compile(r"podspread_\w+")


class Prometheus:
    def __init__(self, address: str):
        self._address = address

    def get(self, path: str, **fields):
        try:
            response = urllib3.request(
                "GET", f"http://{self._address}/api/v1/{path}", fields=fields, retries=False
            )
        except Unreachable:
            return None
        assert response.status == 200, response.data
        return response.json()["data"]

    def query(self, expression: str) -> list[dict]:
        for variable, value in VARIABLES.items():
            expression = expression.replace(variable, value)
        return (self.get("query", query=expression) or {}).get("result", [])


def scrape_config(release) -> dict:
    """What the Prometheus Operator makes of the ServiceMonitor."""
    rendered = render(MONITORING)
    monitor = rendered.one("ServiceMonitor")["spec"]
    [endpoint] = monitor["endpoints"]
    [service] = [it for it in rendered.all("Service") if selects(monitor["selector"]["matchLabels"], it)]
    [port] = [it["targetPort"] for it in service["spec"]["ports"] if it["name"] == endpoint["port"]]
    pods = [pod for pod in release.pods() if selects(service["spec"]["selector"], pod.object)]
    targets = [f"{pod.address}:{pod.port(port)}" for pod in pods]
    return {
        "job_name": service["metadata"]["name"],
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": targets, "labels": {"namespace": release.namespace}}],
    }


def selects(labels: dict, item: dict) -> bool:
    return labels.items() <= item["metadata"]["labels"].items()


def stage(cluster):
    """Workloads that are repaired, paused, accepted, observed and short of a floor.

    One pod is gated, and one not put back. Cluster DNS is a lone replica, whose budget blocks every drain.
    """
    cluster.add_nodes("a1", "b1")
    shop = cluster.add_namespace("shop", policy="default")
    cluster.place(objects.deployment("web", shop), {"a1": 2})
    cluster.annotate(cluster.place(objects.deployment("held", shop), {"a1": 2}), {names.PAUSED: "true"})
    cluster.place(objects.deployment("seen", shop, labels={names.POLICY: "watch"}), {"a1": 3, "b1": 1})
    meant = cluster.place(objects.deployment("meant", shop), {"a1": 2})
    cluster.annotate(meant, {names.PAUSED: "true", names.ACCEPT_RISK: "it is being retired"})
    cluster.add_nodes("a2", labels=SPOT, taints=[objects.taint("spot")])
    cheap = objects.deployment(
        "cheap", shop, nodeSelector=SPOT, tolerations=[{"key": "spot", "operator": "Exists"}]
    )
    cluster.annotate(cluster.place(cheap, {"a2": 1}), {names.MIN_ON_DEMAND: "1"})
    watch = {"mode": "observe", "spread": {"zone": {"topologyKey": objects.ZONE}}}
    cluster.place(objects.deployment("dns", "kube-system", labels={"k8s-app": "kube-dns"}), {"b1": 1})
    cluster.create(objects.budget("dns", "kube-system", maxUnavailable=0))
    cluster.place(objects.deployment("tight", cluster.add_namespace("blog"), cpu="9"), {"a1": 1, "b1": 1})
    release = cluster.install(
        {"policies": {"watch": watch, "dns": None}, "reconciler": {"drill": {"interval": "1s"}}}
    )
    wait_for(lambda: release.metric("podspread_moves_total", result="succeeded"))
    # The alerts remember series for five minutes, so Prometheus must not see web before its repair.
    wait_for(
        lambda: (
            not any(
                release.metric(f"podspread_workload_{it}", workload="web") for it in ("stacked", "repairable")
            )
        )
    )
    cluster.create(waiting_for_a_partner("api"))
    leaving = json.dumps({"version": 1, "move": "ended", "replicaSet": "gone-abc", "hash": "abc"})
    marks = {"labels": {names.TEMPLATE_HASH: "abc-leaving"}, "annotations": {names.LEAVING: leaving}}
    cluster.create(objects.pod("stray", "shop", **marks))
    return release


@pytest.fixture(scope="module")
def prometheus(control_plane, kubelet, shared_release, tmp_path_factory):
    shared_release.remove()
    folder, address = tmp_path_factory.mktemp("prometheus"), f"{control_plane.network.next_address()}:19090"
    (folder / "rules.json").write_text(json.dumps(render(MONITORING).one("PrometheusRule")["spec"]))
    with Cluster(control_plane, kubelet) as cluster:
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [scrape_config(stage(cluster))],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        with Process([tool("prometheus"), f"--web.listen-address={address}"], log=folder / "log", cwd=folder):
            prometheus = Prometheus(address)
            wait_for(lambda: len(prometheus.query("up == 1")) == 4, "Prometheus to scrape all four pods")
            yield prometheus


def test_series_keep_their_workloads_namespace(prometheus):
    found = wait_for(lambda: prometheus.query("podspread_workload_skew"))

    assert {it["metric"]["namespace"] for it in found} == {"shop"}


def test_every_query_of_the_dashboard_has_data(prometheus):
    dashboard = json.loads(render(MONITORING).one("ConfigMap", "monitoring")["data"]["podspread.json"])
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]

    assert queries
    for name in set(SERIES.findall(" ".join(queries))):  # Some queries answer even without their series.
        wait_for(lambda name=name: prometheus.query(name), name)
    for query in queries:
        wait_for(lambda query=query: prometheus.query(query.removesuffix(" or vector(0)")), query)


def test_the_dashboard_says_that_the_cluster_would_not_survive_a_zone(prometheus):
    dashboard = json.loads(render(MONITORING).one("ConfigMap", "monitoring")["data"]["podspread.json"])
    first = dashboard["panels"][0]
    [target], [words] = first["targets"], first["fieldConfig"]["defaults"]["mappings"]

    wait_for(
        lambda: (
            [words["options"][it["value"][1]]["text"] for it in prometheus.query(target["expr"])] == ["No"]
        )
    )


def test_every_alert_reads_series_that_exist_and_only_the_true_ones_are_pending(prometheus):
    def rules():
        return [rule for group in prometheus.get("rules")["groups"] for rule in group["rules"]]

    def active():
        alerts = [alert["labels"] for rule in rules() for alert in rule["alerts"]]
        return {(it["alertname"], it.get("workload")) for it in alerts}

    for name in {name for rule in rules() for name in SERIES.findall(rule["query"])}:
        wait_for(lambda name=name: prometheus.query(name), name)
    true = {"ReplicasStacked": "held", "WorkloadPauseLeftOn": "held", "SkewNotRepaired": "seen"}
    true |= {"PodNotPutBack": None, "DNSAtRisk": None, "DrainsBlocked": "dns"}
    true |= {"NoRoomToRecover": None, "WorkloadWouldNotRecover": "tight", "BelowFloor": "cheap"}
    # The sandbox runs all of the chart's pods on one node.
    own = {("PodspreadWorkloadAtRisk", f"podspread-{it}") for it in ("webhook", "reconciler")}
    expected = own | {(f"Podspread{alert}", workload) for alert, workload in true.items()}
    wait_for(lambda: active() == expected)
    assert {rule["health"] for rule in rules()} == {"ok"}
    assert "<error" not in json.dumps([alert["annotations"] for rule in rules() for alert in rule["alerts"]])
