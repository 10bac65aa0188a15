"""A DaemonSet behind a Service can be down. An agent cannot, and nor can a Job."""

import pytest

from tests.builders import named
from tests.policies.drills.drilling import failure, figures, outcome, service, three_zones
from tests.sandbox import objects


def controlled(scene, api_version, kind, nodes, namespace="shop", **options):
    spec = {"template": objects.template("web", **options)}
    scene.controller(named(api_version, kind, "web", namespace, spec=spec), dict.fromkeys(nodes, 1))
    return scene


def daemons(*nodes, **options):
    return controlled(three_zones(), "apps/v1", "DaemonSet", nodes, **options)


def test_a_daemon_set_behind_a_service_goes_down_with_its_nodes_and_stays_down():
    scene = daemons("c1", "c2")
    service(scene, "web", app="web")

    assert (outcome(scene)["impact"], figures(outcome(scene))) == ("Down", "2 0 0 NoMatchingNode")


def test_cluster_dns_as_a_daemon_set_needs_no_service_to_count():
    scene = daemons("c1", "c2", namespace="kube-system", labels={"k8s-app": "kube-dns"})

    assert outcome(scene)["impact"] == "Down"


def test_a_daemon_set_that_keeps_a_pod_is_no_finding():
    scene = daemons("a1", "c1", "c2")
    service(scene, "web", app="web")

    assert failure(scene)["workloads"] == []


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("other", {"selector": {"app": "other"}}),
        ("gpu-exporter", {}),
        ("web", {"ports": [{"name": "http-metrics", "port": 9100}]}),
        ("web", {"internalTrafficPolicy": "Local"}),
    ],
)
def test_an_agent_is_not_down_when_its_nodes_are(name, spec):
    scene = daemons("c1", "c2")
    service(scene, name, app="web")["spec"] |= spec

    assert failure(scene)["workloads"] == []


def test_a_job_that_loses_every_pod_is_only_degraded():
    assert outcome(controlled(three_zones(), "batch/v1", "Job", ["c1", "c2"]))["impact"] == "Degraded"


def annotated(scene, kind, name, value):
    scene.find(kind, "web")["metadata"]["annotations"] = {f"podspread.dev/{name}": value}
    return scene


@pytest.mark.parametrize(("api_version", "kind"), [("apps/v1", "DaemonSet"), ("batch/v1", "Job")])
def test_a_risk_can_be_accepted_on_the_object_itself(api_version, kind):
    scene = controlled(three_zones(), api_version, kind, ["c1", "c2"])
    service(scene, "web", app="web")

    assert outcome(annotated(scene, kind, "accept-risk", "a test rig"))["acceptedRisk"] == "a test rig"


@pytest.mark.parametrize(("api_version", "kind"), [("apps/v1", "DaemonSet"), ("batch/v1", "Job")])
def test_a_need_can_be_declared_on_the_object_itself(api_version, kind):
    scene = annotated(controlled(three_zones(), api_version, kind, ["a1", "b1"]), kind, "needs", "cache")
    scene.deployment("cache", {"c1": 1})
    service(scene, "cache", app="cache")

    assert [(each["kind"], each["needs"]) for each in failure(scene)["affected"]] == [(kind, "shop/cache")]


@pytest.mark.parametrize(
    ("nodes", "quorum", "found"),
    [("a1 c1 c2", "majority", ["NoQuorum"]), ("a1 b1 c1", "majority", []), ("c1 c2", "none", [])],
)
def test_a_daemon_set_that_declares_a_quorum_needs_no_service_to_count(nodes, quorum, found):
    scene = annotated(daemons(*nodes.split()), "DaemonSet", "quorum", quorum)

    assert [each["impact"] for each in failure(scene)["workloads"]] == found
