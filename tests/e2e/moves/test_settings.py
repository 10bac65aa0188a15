"""What annotations and policies change, and what the reconciler says of it."""

from collections import Counter

import pytest

from tests.e2e.moves.scenes import annotations_of, applied, owned
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.sandbox.waiting import wait_for

STACKED, APART = {"a1": 2, "b1": 0}, {"a": 1, "b": 1}
EXTRA_SKEW = "podspread.dev/extra-skew"


def told(scene):
    return Counter((it["reason"], it["involvedObject"]["kind"]) for it in scene.events())


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "Namespace"])
def test_a_pause_holds_the_move_until_it_is_lifted(scene, kind):
    web = scene.place(scene.stateful_set() if kind == "StatefulSet" else scene.deployment(), STACKED)
    paused = objects.namespace(scene.name) if kind == "Namespace" else web
    scene.cluster.annotate(paused, {"podspread.dev/paused": "true"})
    scene.start()
    scene.ends(web, {"a": 2}, "Paused", evictions=0)

    scene.cluster.annotate(paused, {"podspread.dev/paused": None})

    scene.ends(web, APART, evictions=1)


def test_a_workloads_own_extra_skew_decides_where_moves_stop(scene):
    web = scene.place(scene.deployment(), {"a1": 6, "b1": 0})
    scene.cluster.annotate(web, {EXTRA_SKEW: "plenty"})
    scene.start()
    scene.ends(web, {"a": 6}, "CannotPredict", evictions=0)

    scene.cluster.annotate(web, {EXTRA_SKEW: "3"})
    scene.ends(web, {"a": 5, "b": 1}, evictions=1)
    assert scene.series(web) == {
        (name, key): 4 for name in ("skew", "allowed_skew") for key in (ZONE, HOSTNAME)
    }

    scene.cluster.annotate(web, {EXTRA_SKEW: None})
    scene.ends(web, {"a": 3, "b": 3}, evictions=3)


def test_an_excluded_node_is_never_the_target(scene):
    scene.add_nodes("b1", annotations={"podspread.dev/exclude": "true"})
    web = scene.place(scene.deployment(), STACKED)
    scene.start()
    scene.ends(web, {"a": 2}, "NoRoom", evictions=0)

    scene.add_nodes("b2", cpu=1)  # The scheduler would rather take b1.

    scene.ends(web, APART, evictions=1)
    assert scene.by_node(web) == {"a1": 1, "b2": 1}


def test_a_move_starts_only_inside_a_window(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.start("leap-day")
    assert "-02-29 00:00:00 UTC" in scene.told("OutsideWindow")
    scene.waits(web, "OutsideWindow")
    assert scene.evictions() == []

    scene.start("always")

    scene.ends(web, APART, evictions=1)


def test_too_few_domains_are_reported_and_keep_no_move_from_being_made(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.start("three-zones")
    scene.ends(web, APART, "TooFewDomains", evictions=1)

    scene.add_nodes("c1")

    scene.ends(web, APART, evictions=1)


@pytest.mark.parametrize(("policy", "adds_rules"), [("observing", False), ("mutating", True)])
def test_short_of_enforce_an_event_says_what_would_be_done_and_nothing_else_is_written(
    scene, policy, adds_rules
):
    web = scene.place(scene.deployment(), STACKED)
    before = scene.cluster.pods(web)

    scene.start(policy)

    assert f"from {scene.node('a1')} to {scene.node('b1')}" in scene.told("WouldMove")
    scene.waits(web, "NotEnforced")
    assert scene.cluster.pods(web) == before
    assert {it.resource for it in scene.writes()} == {"events"}
    assert bool(applied(scene.api.create(scene.pod("new"), dry_run=True))) == adds_rules


def test_a_move_is_told_once_on_each_pod_and_once_on_its_owner(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.start()

    assert f"on {scene.node('b1')}" in scene.told("MoveSucceeded")

    [victim] = scene.evictions()
    assert scene.told("Replacing", "Pod")
    assert told(scene) == {
        ("Moving", "Pod"): 1,
        ("Moving", "Deployment"): 1,
        ("Replacing", "Pod"): 1,
        ("MoveSucceeded", "Deployment"): 1,
    }
    [replacement] = (it["involvedObject"]["name"] for it in scene.events("Replacing"))
    assert scene.api.get("Pod", replacement, scene.name)["spec"]["nodeName"] == scene.node("b1")
    subjects = {it["involvedObject"]["name"]: it["involvedObject"]["uid"] for it in scene.events()}
    assert subjects.keys() == {victim, replacement, "web"}
    assert subjects["web"] == web["metadata"]["uid"]


def test_a_lasting_block_is_told_once_however_often_the_workload_is_looked_at(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.fill("b1", 16)
    scene.start()
    assert "zone b needs 500m more cpu" in scene.told("NoRoom")

    for replicas in (3, 4):
        scene.cluster.scale(web, replicas)
        wait_for(lambda replicas=replicas: scene.series(web)["skew", ZONE] == replicas)
        scene.rests(web, "NoRoom")
    scene.cluster.annotate(web, {"podspread.dev/paused": "true"})

    scene.told("Paused")  # A second NoRoom would have been due before it.
    assert told(scene) == {
        (reason, kind): 1 for reason in ("NoRoom", "Paused") for kind in ("Pod", "Deployment")
    }


@pytest.mark.parametrize(("policy", "why"), [("defualt", "names no policy"), ("dns", "only its own match")])
def test_a_pods_label_that_chooses_no_policy_is_reported_and_changes_nothing(scene, policy, why):
    web = scene.place(scene.deployment(labels={objects.POLICY: policy}), STACKED)
    scene.start()

    scene.outlast_settling()

    assert why in scene.told("UnknownPolicy")
    assert (scene.series(web), scene.evictions()) == ({}, [])


def test_a_namespaces_label_that_chooses_no_policy_is_logged_once(scene):
    web = scene.place(scene.deployment(), STACKED)
    scene.start("defualt")

    scene.outlast_settling()

    logged = scene.stage.release.logs("reconciler")
    assert (
        logged.count(f"namespace {scene.name}: podspread.dev/policy=defualt is not among the policies") == 1
    )
    assert (scene.series(web), scene.evictions()) == ({}, [])


@pytest.mark.parametrize("ending", ["deleted", "opted out", "scaled to zero"])
def test_a_workloads_series_go_with_it(scene, ending):
    web = scene.place(scene.deployment(), STACKED)
    scene.start("mutating")
    scene.waits(web, "NotEnforced")
    assert scene.series(web)["stacked", ZONE] == 1

    {
        "deleted": lambda: scene.delete(web),
        "opted out": lambda: scene.start(None),
        "scaled to zero": lambda: scene.cluster.scale(web, 0),
    }[ending]()

    wait_for(lambda: scene.series(web) == {})


def test_a_running_pod_that_a_daemon_controller_adopts_is_marked_in_place(scene):
    scene.add_nodes("a1")
    pod = scene.run("agent", "a1")

    scene.cluster.patch(pod, owned({"metadata": {}}, "apps.kruise.io/v1beta1", "DaemonSet", "agent"))

    marks = wait_for(lambda: annotations_of(scene.cluster.refresh(pod)))
    assert list(marks.values()) == ["true", "true"]
