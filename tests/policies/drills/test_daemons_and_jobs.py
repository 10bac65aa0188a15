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
