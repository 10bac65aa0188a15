"""Losses that take the control plane or cluster DNS."""

import pytest

from podspread.policies import names
from tests.policies.drills.drilling import failure, figures, outcome, three_zones
from tests.policies.scenes import ready
from tests.sandbox import objects

ETCD, API_SERVER = {"component": "etcd"}, {"component": "kube-apiserver"}
MIRROR = {names.MIRROR: "1"}


def with_web():
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "c1": 1})
    return scene


def add_static(scene, labels, *nodes, namespace="kube-system", annotations=MIRROR):
    name = "-".join(labels.values())
    return [scene.pod(f"{name}-{it}", it, namespace, labels=labels, annotations=annotations) for it in nodes]


def add_role(scene, role, *nodes):
    for name in nodes:
        scene.find("Node", name)["metadata"]["labels"][f"node-role.kubernetes.io/{role}"] = "true"


def lost(scene, **options):
    return [f"{each['reason']} {each['name']}" for each in failure(scene, **options)["cluster"]]


@pytest.mark.parametrize(
    ("labels", "nodes", "down"),
    [
        (ETCD, "a1 b1 c1", None),
        (ETCD, "a1 c1 c2", "etcd"),
        (ETCD, "a1 c1", "etcd"),
        (ETCD, "a1 b1 c1 c2", "etcd"),
        (ETCD, "a1 a2 b1 c1 c2", None),
        ({"k8s-app": "etcd-manager-main"}, "a1 c1 c2", "etcd"),
        ({"k8s-app": "etcd-manager-events"}, "a1 c1 c2", "the etcd of events"),
        (API_SERVER, "a1 c1 c2", None),
        (API_SERVER, "c1 c2", "kube-apiserver"),
        ({"k8s-app": "kube-apiserver"}, "c1", "kube-apiserver"),
        ({"component": "kube-scheduler"}, "c1", "kube-scheduler"),
    ],
)
@pytest.mark.parametrize("nodes_removed", [False, True])
def test_etcd_needs_a_majority_and_the_rest_one_member(labels, nodes, down, nodes_removed):
    add_static(scene := with_web(), labels, *nodes.split())
    assert lost(scene, nodes_removed=nodes_removed) == ([f"ControlPlaneDown {down}"] if down else [])
    expected = "2 1 1 ControlPlaneDown" if down else "2 1 2"
    assert figures(outcome(scene, nodes_removed=nodes_removed)) == expected


def test_a_member_that_is_down_already_counts_against_the_majority():
    first, *_ = add_static(scene := with_web(), ETCD, "a1", "b1", "c1")
    first["status"]["conditions"] = ready(False)
    assert "etcd keeps 1 of 3 members and needs 2" in failure(scene)["cluster"][0]["message"]


@pytest.mark.parametrize("options", [{"namespace": "shop"}, {"annotations": {}}])
def test_an_etcd_that_is_no_static_pod_of_kube_system_is_not_the_control_plane(options):
    add_static(scene := with_web(), ETCD, "c1", **options)
    assert lost(scene) == []


@pytest.mark.parametrize(
    ("etcd", "servers", "down"),
    [
        ("a1 c1 c2", "a1 b1", ["ControlPlaneDown etcd"]),
        ("a1 b1 c1", "a1 c1 c2", []),
        ("a1 b1 c1", "c1 c2", ["ControlPlaneDown kube-apiserver"]),
        ("", "a1 c1 c2", []),
    ],
)
def test_without_static_pods_the_roles_of_the_nodes_tell(etcd, servers, down):
    add_role(scene := with_web(), "etcd", *etcd.split())
    add_role(scene, "control-plane", *servers.split())
    assert lost(scene) == down


def add_dns(scene, name, *nodes, labels=None, namespace="kube-system", make=objects.daemon_set):
    owner = make(name, namespace, labels=labels or {"k8s-app": "kube-dns"})
    placed = dict.fromkeys(nodes, 1)
    scene.revision(scene.add(owner), "h1", placed) if make is objects.deployment else scene.controller(
        owner, placed
    )


@pytest.mark.parametrize(
    ("options", "fate"),
    [
        ({"make": objects.deployment}, "until one is rescheduled"),
        ({}, "does not come back"),
        (
            {"namespace": "openshift-dns", "labels": {"dns.operator.openshift.io/daemonset-dns": "default"}},
            "does not come back",
        ),
    ],
)
def test_dns_is_down_without_a_ready_pod_whatever_caches_are_left(options, fate):
    add_dns(scene := with_web(), "dns", "c1", "c2", **options)
    add_dns(scene, "cache", "a1", "b1", "c1", labels={"k8s-app": "node-local-dns"})
    [finding] = failure(scene)["cluster"]
    assert (finding["reason"], finding["name"].partition("/")[2]) == ("DnsDown", "dns")
    assert fate in finding["message"]


def test_dns_is_up_while_any_of_its_workloads_has_a_pod():
    add_dns(scene := with_web(), "dns-c", "c1", "c2", make=objects.deployment)
    add_dns(scene, "dns-a", "a1", make=objects.deployment)
    assert lost(scene) == []


def test_the_control_plane_comes_before_dns_which_then_stays_down():
    add_dns(scene := with_web(), "dns", "c1", make=objects.deployment)
    add_static(scene, ETCD, "c1")
    assert lost(scene) == ["ControlPlaneDown etcd", "DnsDown kube-system/dns"]
    assert "does not come back" in failure(scene)["cluster"][1]["message"]


@pytest.mark.parametrize(
    ("api_servers", "etcd", "warns"),
    [("a1 c1 c2", "", True), ("a1 c1", "", True), ("a1 b1 c1", "", False), ("a1 c1 c2", "a1 b1 c1", False)],
)
def test_an_etcd_that_does_not_show_may_go_with_the_api_servers(api_servers, etcd, warns):
    add_static(scene := with_web(), API_SERVER, *api_servers.split())
    add_static(scene, ETCD, *etcd.split())
    assert any("etcd is not visible" in each for each in failure(scene)["warnings"]) == warns


@pytest.mark.parametrize(("quorum", "found"), [("majority", ["DnsDown kube-system/dns"]), ("1", [])])
def test_dns_is_down_without_the_quorum_that_it_declares(quorum, found):
    scene, declared = three_zones(), {names.QUORUM: quorum}
    scene.deployment(
        "dns", {"a1": 1, "c1": 2}, "kube-system", labels={"k8s-app": "kube-dns"}, annotations=declared
    )
    assert lost(scene) == found
