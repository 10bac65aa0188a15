"""What fails `drill --fail-on` and `plan --check`, and how an accepted risk is shown."""

import json

import pytest

from tests.policies.drills.drilling import running, service, three_zones
from tests.policies.drills.test_affected import caller, with_cache
from tests.policies.drills.test_quorums import monitors
from tests.sandbox.objects import ZONE
from tests.webhook.cli.running import podspread

ACCEPT = "podspread.dev/accept-risk"
ZONE_C = ("drill", "--lose", "zone=c")


def run(scene, *arguments, exits=0, padding=0):
    stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": scene.objects}) + " " * padding
    return podspread(*arguments, "--cluster", "-", stdin=stdin, exits=exits).stdout


def test_a_lost_quorum_of_lone_members_fails_down_even_for_the_member_that_is_left():
    scene = monitors("a1", "c1", "c2")

    assert "Ceph needs 2 of its 3 members" in run(scene, *ZONE_C, "--fail-on", "down", exits=1)
    assert "No quorum" in run(scene, *ZONE_C, "--fail-on", "down", "mon-a", exits=1)
    assert "Ceph needs 2 of its 3 members" in run(scene, *ZONE_C, "-o", "html")


@pytest.mark.parametrize("padding", [0, 20 << 20], ids=["a small file", "a file that is streamed"])
def test_a_caller_fails_only_affected(padding):
    scene = caller(with_cache(), "cart", X="redis://:hunter2@cache")

    shown = run(scene, *ZONE_C, "--fail-on", "affected", "cart", exits=1, padding=padding)
    assert "probably needs shop/cache" in shown
    assert "hunter2" not in run(scene, *ZONE_C, "--fail-on", "down", "-o", "html", padding=padding)


@pytest.mark.parametrize("check", [(*ZONE_C, "--fail-on", "down"), ("plan", "--check")])
@pytest.mark.parametrize("kind", ["Deployment", "Pod"])
def test_an_accepted_risk_is_shown_with_its_reason_and_fails_no_check(check, kind):
    scene = three_zones()
    scene.deployment("web", {"c1": 4})
    metadata = scene.find(kind, "web" if kind == "Deployment" else "web-h1-0")["metadata"]

    metadata["annotations"] = {ACCEPT: " "}
    run(scene, *check, exits=1)
    metadata["annotations"] = {ACCEPT: "only a demo"}
    assert "shop/web: only a demo" in run(scene, *check)
    assert '"acceptedRisk": "only a demo"' in run(scene, *check, "-o", "json")


def test_a_reason_that_only_a_replica_set_still_has_accepts_nothing():
    scene = three_zones()
    scene.deployment("web", {"c1": 2})
    scene.find("ReplicaSet", "web-h1")["metadata"]["annotations"] = {ACCEPT: "once"}

    run(scene, *ZONE_C, "--fail-on", "down", exits=1)


def test_a_workload_accepts_its_own_risk_and_not_that_of_its_callers():
    scene = caller(with_cache({"c1": 2}, annotations={ACCEPT: "a cache"}), "cart", needs="cache")
    checks = (*ZONE_C, "--fail-on", "down", "--fail-on", "affected")

    run(scene, *checks, exits=1)
    scene.find("Deployment", "cart")["metadata"]["annotations"] = {ACCEPT: "it can wait"}
    assert "shop/cart: it can wait" in run(scene, *checks)


def test_the_risk_to_cluster_dns_can_be_accepted_too():
    scene = three_zones()
    options = {"labels": {"k8s-app": "kube-dns"}, "annotations": {ACCEPT: "a lab"}}
    scene.deployment("coredns", {"c1": 2}, "kube-system", **options)

    [failure] = json.loads(run(scene, *ZONE_C, "--fail-on", "down", "-o", "json"))["failures"]
    assert failure["cluster"][0]["message"].endswith("(accepted risk: a lab)")


@pytest.mark.parametrize(
    ("sets", "quorum", "at_risk"),
    [
        ({"db-a": "a", "db-b": "b"}, None, False),
        ({"db-a": "a", "db-b": "b", "db-c": "c"}, "majority", False),
        ({"db-a": "a", "db-b": "b"}, "majority", True),
        ({"db-a": "a", "db-b": "a"}, None, True),
        ({"db-primary": "a", "db-replica": "b"}, None, True),
    ],
)
def test_plan_calls_a_set_in_one_zone_at_risk_unless_its_peers_outlast_that_zone(sets, quorum, at_risk):
    scene = three_zones()
    for name, zone in sets.items():
        options = {"labels": {"part": "db"}, "nodeSelector": {ZONE: zone}, "containers": running()}
        annotations = {"podspread.dev/quorum": quorum} if quorum else {}
        scene.stateful_set(name, {f"{zone}1": 1, f"{zone}2": 1}, annotations=annotations, **options)
    service(scene, "db", part="db")

    shown = run(scene, "plan", "--check")
    assert ["At risk" in shown, "from an outage" in shown, "by design" not in shown] == [at_risk] * 3
