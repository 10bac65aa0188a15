"""The installed reconciler's drills, under the chart's own RBAC."""

import json
from datetime import datetime

from podspread.policies import names
from podspread.webhook.cluster.api import connect
from podspread.webhook.cluster.release.lease import read_drilled_at
from podspread.webhook.installation import Installation
from tests.e2e.chart.test_stolen_tokens import refusal
from tests.policies.drills.drilling import running
from tests.policies.drills.gates import configuration
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import podspread
from tests.webhook.reconciler.drilling import exported_risks, risks_in

VALUES = {
    "mode": "observe",
    "webhook": {"replicas": 1, "drainSeconds": 0},
    "reconciler": {"replicas": 1, "drill": {"interval": "1s"}},
}
DRILLED_AT = "podspread_drill_timestamp_seconds"


def stage(cluster):
    """No workload has a policy. The webhook comes last, since nothing serves it."""
    cluster.add_nodes("a1", "b1", "c1")
    shop, gate = cluster.add_namespace("shop"), cluster.add_namespace("gate")
    etcd = {"labels": {"app.kubernetes.io/name": "etcd"}, "containers": running(ports=[2379, 2380])}
    cluster.place(objects.stateful_set("etcd", shop, **etcd), {"a1": 2, "b1": 1})
    cluster.place(objects.deployment("web", shop, labels={"gated": "yes"}), {"a1": 1, "c1": 1})
    cluster.place(objects.deployment("gate", gate, labels={"gated": "yes"}), {"c1": 2})
    proxy = objects.daemon_set("proxy", shop, nodeSelector={objects.HOSTNAME: "b1"})
    cluster.annotate(cluster.create(proxy), {names.ACCEPT_RISK: "a demo"})
    wait_for(lambda: cluster.by_node(proxy))
    cluster.create(objects.service("proxy", shop))
    cluster.create(objects.service("gate", gate))
    budget = cluster.create(objects.budget("web", shop, maxUnavailable=0))
    wait_for(lambda: cluster.refresh(budget)["status"].get("currentHealthy") == 2)
    cluster.create(configuration("gate", objectSelector={"matchLabels": {"gated": "yes"}}))


def last_drill(cluster):
    return read_drilled_at(connect(kubeconfig=str(cluster.kubeconfig), context=None), Installation())


def test_the_leader_exports_what_drill_says_of_a_dump(cluster, release):
    stage(cluster)
    dump = podspread("dump", "--kubeconfig", cluster.kubeconfig).stdout
    printed = podspread("drill", "--cluster", "-", "-o", "json", stdin=dump).stdout
    expected = risks_in(json.loads(printed)["failures"])

    assert expected >= {
        ("zone", "WebhookDown"),
        ("shop", "etcd", "zone", "quorum"),
        ("shop", "web", "node", "stuck"),
        ("shop", "proxy", "node", "down"),
    }
    wait_for(lambda: exported_risks(release.leader().get("/metrics").data.decode()) == expected)
    assert release.metric("podspread_workload_risk_accepted", workload="proxy") == 1
    assert release.metric("podspread_workload_blocks_drain", workload="web", reason="DisruptionBudget") == 1
    wait_for(lambda: last_drill(cluster))
    assert not [each for each in cluster.audit.forbidden() if each.user.endswith("reconciler")]


def test_without_a_right_that_drills_need_it_leads_but_reports_no_drill(cluster, release):
    role = cluster.api.get("ClusterRole", release.account("reconciler"))
    others = [rule for rule in role["rules"] if "validatingwebhookconfigurations" not in rule["resources"]]
    wait_for(lambda: last_drill(cluster))
    cluster.patch(role, {"rules": others})
    try:
        reconciler = cluster.control_plane.client(release.token("reconciler"))
        wait_for(lambda: "forbidden" in refusal(reconciler.list, "ValidatingWebhookConfiguration"))
        cluster.api.delete("Pod", (old := release.leader()).name, release.namespace)
        wait_for(lambda: release.leader() is not old and "drill waits" in release.leader().logs())

        assert [each.value for each in release.leader().samples(DRILLED_AT)] == [0]
        led_since = cluster.api.get("Lease", release.name, release.namespace)["spec"]["acquireTime"]
        assert last_drill(cluster) < datetime.fromisoformat(led_since).timestamp()
    finally:
        cluster.patch(role, {"rules": role["rules"]})
    wait_for(lambda: release.metric(DRILLED_AT))
