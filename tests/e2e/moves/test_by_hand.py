"""`podspread reconcile` from a terminal, beside a release that has only its webhook."""

import json
import os
import signal

import pytest

from podspread.policies.names import DAEMON_MARKS
from tests.builders import term
from tests.e2e.moves import scenes
from tests.e2e.moves.scenes import Stage, annotations_of, gates, near, owned
from tests.sandbox import objects
from tests.sandbox.processes import Process
from tests.sandbox.waiting import wait_for
from tests.webhook.cli.running import PODSPREAD, podspread

VALUES = scenes.VALUES | {"reconciler": {"replicas": 0}}


@pytest.fixture
def stage(cluster, release):
    return Stage(cluster, release)


@pytest.fixture
def skewed(stage):
    """Two moves from even, beside a workload that cannot move."""
    scene = stage.scene()
    web = scene.place(scene.deployment(), {"a1": 4, "b1": 0})
    scene.place(scene.deployment("kept", annotations={"podspread.dev/do-not-evict": "true"}), {"a1": 2})
    scene.start()
    return scene, web


@pytest.fixture
def values(tmp_path):
    def write(**more):
        (tmp_path / "values.yaml").write_text(json.dumps(VALUES | {"reconciler": {"settle": "0s"}} | more))
        return "--values", tmp_path / "values.yaml"

    return write


def as_reconciler(release):
    return (
        "--kubeconfig",
        release.kubeconfig("reconciler"),
        "--namespace",
        release.namespace,
        "--name",
        release.name,
    )


def old_daemon_pods(scene):
    """Made before their controller was named as a daemon's, one with a value of its own."""
    pods = [
        objects.pod("plain", scene.name),
        objects.pod("decided", scene.name, annotations={DAEMON_MARKS[1]: "false"}),
    ]
    return [scene.cluster.create(owned(pod, "example.com/v1", "NodeAgent", "agent")) for pod in pods]


def test_once_makes_one_move_a_workload_marks_old_daemon_pods_and_exits(stage, skewed, values):
    scene, web = skewed
    daemons = old_daemon_pods(scene)

    podspread("reconcile", "--once", *as_reconciler(stage.release), *values(**scenes.example("daemons.yaml")))

    assert (scene.by_zone(web), len(scene.evictions())) == ({"a": 3, "b": 1}, 1)
    assert scene.move_of(web) is None
    assert len(scene.events("MoveSucceeded")) == 1
    assert [
        [annotations_of(scene.cluster.refresh(pod))[mark] for mark in DAEMON_MARKS] for pod in daemons
    ] == [
        ["true", "true"],
        ["true", "false"],
    ]


def test_once_as_a_dry_run_needs_only_to_read_and_says_what_it_would_do(stage, skewed, values):
    cluster, (scene, _) = stage.cluster, skewed
    groups = ["", "apps", "policy", "storage.k8s.io", "resource.k8s.io"]
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list"]}]
    reader = cluster.add_account("reader", rules)

    done = podspread("reconcile", "--once", "--dry-run", "--kubeconfig", reader, *values())

    kept, web = done.stdout.splitlines()
    assert "kept: Protected" in kept
    assert web.endswith(f"from {scene.node('a1')} to {scene.node('b1')}")
    assert {
        (it.verb in ("get", "list"), it.status != 403) for it in cluster.audit.requests(user="reader")
    } == {(True, True)}


@pytest.mark.parametrize("mode", ["observe", "mutate"])
def test_short_of_enforce_the_reconciler_tells_what_it_would_do_and_evicts_nothing(
    stage, skewed, values, tmp_path, mode
):
    scene, _ = skewed
    daemons = old_daemon_pods(scene)
    arguments = (
        *as_reconciler(stage.release),
        *values(mode=mode, **scenes.example("daemons.yaml")),
        "--metrics-port=0",
    )
    environment = {"PATH": os.defpath, "PODSPREAD_ADDRESS": "127.0.0.1"}

    with Process([PODSPREAD, "reconcile", *arguments], log=tmp_path / "log", env=environment) as reconciler:
        assert f"is in mode {mode}" in scene.told("WouldMove")
        wait_for(
            lambda: sum(it.resource == "pods" for it in scene.writes()) == len(daemons) * (mode == "mutate")
        )
        reconciler.signal(signal.SIGTERM)
        assert reconciler.wait(timeout=60) == 0

    written = {it.resource for it in stage.cluster.audit.writes(user="reconciler")}
    assert written == {"events", "leases"} | ({"pods"} if mode == "mutate" else set())


def test_with_no_reconciler_to_lift_it_no_gate_is_added_and_the_terms_keep_their_meaning(stage):
    scene = stage.scene()
    scene.add_nodes("a1", "b1")
    scene.start()
    scene.wait_for_admission()
    asked = scene.pod("api", **near(term("db"), term("cache")))

    pod = scene.cluster.create(asked)

    assert gates(pod) == []
    assert pod["spec"]["affinity"]["podAffinity"] == asked["spec"]["affinity"]["podAffinity"]
    assert "nodeAffinity" not in pod["spec"]["affinity"]
