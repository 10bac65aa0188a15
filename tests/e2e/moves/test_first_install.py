"""podspread is installed into a cluster whose workloads are stacked already."""

import yaml

from tests.sandbox import objects
from tests.sandbox.kubeadm import core_dns
from tests.sandbox.release import CHART
from tests.sandbox.waiting import wait_for


def test_with_the_charts_defaults_stacked_dns_is_separated_while_both_replicas_serve(cluster):
    settle = yaml.safe_load((CHART / "values.yaml").read_text())["reconciler"]["settle"]
    cluster.add_nodes("a1", "b1")
    dns = cluster.place(core_dns(cluster), {"a1": 2})
    endpoints = cluster.record_endpoints(dns)
    cluster.kubelet.delay("kube-system", ready_after=2)

    release = cluster.install({"reconciler": {"settle": settle}})  # The sandbox would shorten it.

    [ended] = wait_for(lambda: release.records(event="move ended"), timeout=180)
    wait_for(lambda: cluster.by_node(dns) == {"a1": 1, "b1": 1})
    assert (ended["result"], endpoints.minimum) == ("succeeded", 2)


def test_no_move_is_abandoned_because_the_webhook_is_still_starting(cluster):
    cluster.add_nodes("a1", "b1")
    for number in range(6):
        namespace = cluster.add_namespace(f"app{number}")
        cluster.place(objects.deployment("web", namespace), {"a1": 2})
        cluster.opt_in(namespace)

    release = cluster.install()

    wait_for(lambda: len(release.records(event="move ended")) >= 6)
    endings = release.records(event="move ended")
    assert [it["message"] for it in endings if it["result"] != "succeeded"] == []
