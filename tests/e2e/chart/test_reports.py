"""A team's report, under the chart's own rights."""

import pytest

from podspread.webhook.cluster.kinds import REPORT_KINDS
from tests.e2e.chart.report_kinds import serve
from tests.sandbox import objects
from tests.sandbox.client import ApiError
from tests.sandbox.waiting import wait_for

OPEN_REPORTS, POLICY_REPORTS = REPORT_KINDS
QUICK = {
    "mode": "observe",
    "webhook": {"replicas": 1, "drainSeconds": 0},
    "reconciler": {"replicas": 1, "drill": {"interval": "1s", "lose": ["zone"]}},
}


def viewer_of(cluster, namespace):
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "team", "namespace": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    }
    cluster.create(binding)
    return cluster.control_plane.client(cluster.control_plane.token(namespace, "default"))


def test_a_report_appears_is_not_rewritten_and_goes_with_its_finding_or_the_release(cluster):
    def report(namespace, kind="Report"):
        return cluster.api.get(kind, "podspread", namespace)

    def requests(verb):
        return [it for it in cluster.audit.requests() if (it.verb, it.resource) == (verb, "reports")]

    cluster.add_nodes("a1", "b1")
    web = cluster.place(objects.deployment("web", cluster.add_namespace("shop")), {"a1": 2})
    cluster.place(objects.deployment("lone", cluster.add_namespace("blog")), {"a1": 1})
    team = viewer_of(cluster, "shop")
    serve(cluster, POLICY_REPORTS)
    release = cluster.install(QUICK)

    wait_for(lambda: report("shop", "PolicyReport"))
    serve(cluster, OPEN_REPORTS)
    written = wait_for(lambda: report("blog") and report("shop"))
    assert [(it["rule"], it["result"]) for it in written["results"]] == [("down", "fail")]
    assert report("shop", "PolicyReport") is None
    assert team.call("GET", cluster.api.path("Report", "podspread", "shop")) == written
    for closed in (cluster.api.path("Report", "podspread", "blog"), cluster.api.path("Report", "", "shop")):
        with pytest.raises(ApiError, match="403"):
            team.call("GET", closed)

    cluster.api.patch("Report", "podspread", {"results": []}, "shop")
    wait_for(lambda: report("shop")["results"])
    rounds = len(requests("list"))
    wait_for(lambda: len(requests("list")) >= rounds + 2)
    assert [it.namespace for it in requests("update")] == ["shop"]

    cluster.scale(web, 0)
    wait_for(lambda: not report("shop"))
    assert report("blog")
    assert [it for it in cluster.audit.forbidden() if "podspread" in it.user] == []
    release.upgrade(QUICK | {"reconciler": {"enabled": False}})
    wait_for(lambda: not report("blog"), "the garbage collector", timeout=90)
    release.upgrade(QUICK)
    wait_for(lambda: report("blog"))
    release.uninstall()
    assert report("blog") is None
