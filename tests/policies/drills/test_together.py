"""Workloads that are one service are judged as one, and nothing else is."""

import pytest

from tests.policies.drills.drilling import figures, impacts, outcome, running, service, three_zones


def pair(one=None, other=None, *, behind="service"):
    """`web` is in zone c, and `other` in zone a."""
    scene = three_zones()
    for name, node, options in (("web", "c1", one or {}), ("other", "a1", other or {})):
        scene.deployment(name, {node: 2}, **options | {"labels": {"part": "x"} | options.get("labels", {})})
    if behind == "budget":
        scene.budget("all", "web", allowed=2)["spec"]["selector"] = {"matchLabels": {"part": "x"}}
    elif behind:
        service(scene, behind, part="x")
    return scene


@pytest.mark.parametrize("behind", ["service", "budget"])
def test_one_program_behind_one_service_or_budget_shares_its_impact_and_keeps_its_counts(behind):
    found = outcome(pair(behind=behind))

    assert (found["impact"], found["together"], figures(found)) == ("Degraded", ["other"], "2 0 2")


def test_they_are_down_together_once_no_replica_of_any_is_left():
    assert impacts(pair(), "zone=a", "zone=c") == {"web": "Down", "other": "Down"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (running("app:1.2.0"), running("app:1.3.0@sha256:0123abcd")),
        (running(ZONE="c"), running(ZONE="a")),
        (running(args=["-ring.availability-zone=zone-c"]), running(args=["-ring.availability-zone=zone-a"])),
        (running(args=["--rack", "2"]), running(args=["--rack", "1"])),
        (running(PLACE="us-east-1c"), running(PLACE="us-east-1a")),
    ],
)
def test_a_version_or_a_zone_makes_no_other_program(one, other):
    assert impacts(pair({"containers": one}, {"containers": other})) == {"web": "Degraded"}


@pytest.mark.parametrize("behind", ["service", "budget"])
@pytest.mark.parametrize(
    ("one", "other"),
    [
        (running("api:1"), running("mail:1")),
        (running("app:1.2-server"), running("app:1.2-worker")),
        (running(args=["web"]), running(args=["other"])),
        (running(MODE="primary"), running(MODE="replica")),
        (running(NAME="db-zone-c-primary"), running(NAME="db-zone-a-replica")),
        (running(SHARD="1"), running(SHARD="2")),
        (running(""), running("")),
    ],
)
def test_different_programs_and_unknown_ones_are_judged_apart(one, other, behind):
    found = outcome(pair({"containers": one}, {"containers": other}, behind=behind))

    assert (found["impact"], found["together"]) == ("Down", [])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"labels": {"role": "primary"}}, {"labels": {"role": "replica"}}),
        tuple({"volumes": [{"name": "c", "configMap": {"name": it}}]} for it in ("primary", "replica")),
    ],
)
def test_another_role_or_configuration_is_judged_apart(one, other):
    assert impacts(pair(one, other)) == {"web": "Down"}


@pytest.mark.parametrize("behind", [None, "all-metrics"])
def test_one_program_is_no_service_without_something_in_front(behind):
    assert impacts(pair(behind=behind)) == {"web": "Down"}


def test_a_workload_with_a_service_of_its_own_has_no_stand_in():
    scene = pair()
    service(scene, "writes", app="web")

    assert impacts(scene) == {"web": "Down"}


def test_a_service_for_each_zone_parts_nothing():
    scene = pair()
    service(scene, "ingester-zone-c", app="web")
    service(scene, "ingester-zone-a", app="other")

    assert impacts(scene) == {"web": "Degraded"}
