"""Cases that need the control plane or the reconciler to themselves."""

import pytest

from podspread.policies.names import AFFINITY_GATE
from tests.builders import term
from tests.e2e.moves.scenes import VALUES, Stage, applied, gates, near  # noqa: F401 (the release takes VALUES)
from tests.sandbox.objects import HOSTNAME, namespace
from tests.sandbox.waiting import wait_for


@pytest.fixture
def stage(cluster, release):
    stage = Stage(cluster, release)
    yield stage
    stage.check_health()


def test_a_pause_on_our_own_namespace_stops_every_move(stage):
    home, scene = namespace(stage.release.namespace), stage.scene()
    web = scene.place(scene.deployment(), {"a1": 2, "b1": 0})
    stage.cluster.annotate(home, {"podspread.dev/paused": "true"})
    scene.start()
    scene.ends(web, {"a": 2}, "Paused", evictions=0)
    assert stage.release.metric("podspread_paused") == 1

    stage.cluster.annotate(home, {"podspread.dev/paused": None})

    scene.ends(web, {"a": 1, "b": 1}, evictions=1)


def test_while_nothing_changes_nothing_is_listed_or_written_but_the_lease(stage):
    scene, audit = stage.scene(), stage.cluster.audit
    even, blocked = (
        scene.place(scene.deployment("even"), {"a1": 1, "b1": 1}),
        scene.place(scene.deployment("blocked"), {"a1": 2}),
    )
    scene.fill("b1", 15.5)
    scene.start("with-costs")
    scene.cluster.create(scene.pod("waiting", **near(term("db"), labels={"podspread.dev/policy": "default"})))
    scene.told("WaitingForPartners", "Pod")
    scene.told("NoRoom")
    scene.rests(even)
    scene.rests(blocked, "NoRoom")
    wait_for(
        lambda: (
            sorted(it.resource for it in scene.writes() if it.status < 300) == ["events"] * 3 + ["pods"] * 4
        )
    )

    audit.reset()
    wait_for(lambda: sum(it.resource == "leases" for it in audit.writes()) >= 3)

    asked = {(it.verb, it.resource) for it in audit.requests(user="podspread") if it.resource != "leases"}
    # A request without a resource is discovery, as after a drill.
    assert {(verb, resource) for verb, resource in asked if verb != "watch" and resource} == set()


def test_a_burst_that_comes_before_the_reconciler_can_end_the_steering_is_not_all_steered(stage):
    cluster, scene = stage.cluster, stage.scene()
    web = scene.place(scene.deployment(), {"a1": 5, "b1": 4, "c1": 3})
    leader = stage.release.leader()

    with cluster.control_plane.frozen("kube-controller-manager"):  # So that no replacement is made yet.
        scene.start()
        wait_for(lambda: (scene.move_of(web) or {}).get("phase") == "evicted")
        leader.freeze()
        cluster.scale(web, 30)
    try:
        wait_for(lambda: len(cluster.pods(web)) == 30)
    finally:
        leader.thaw()

    steered = [pod["metadata"]["creationTimestamp"] for pod in cluster.pods(web) if "steered" in applied(pod)]
    assert 1 <= len(steered) < 19
    assert max(map(steered.count, steered)) <= 8  # Two replicas, two pods a second, and a second's two ends.
    wait_for(lambda: scene.events("MoveSucceeded"))
    wait_for(lambda: scene.by_zone(web) == {"a": 10, "b": 10, "c": 10})
    scene.rests(web)
    assert "BackingOff" not in str(stage.release.records(namespace=scene.name))


def test_a_reconciler_that_is_killed_leaves_no_pod_gated_and_no_group_with_two_firsts(stage):
    cluster, scene = stage.cluster, stage.scene()
    nodes = ("a1", "b1", "c1")
    scene.add_nodes(*nodes)
    scene.start()
    scene.wait_for_admission()
    full = [scene.fill(node, 16) for node in nodes]
    group = cluster.create(scene.deployment("group", replicas=5, **near(term("group", HOSTNAME))))
    waiting = cluster.create(scene.pod("waiting", **near(term("db", HOSTNAME))))
    wait_for(lambda: sorted(map(gates, cluster.pods(group))) == [[], *[[AFFINITY_GATE]] * 4])

    stage.release.leader().kill()
    scene.run("db", "b1", cpu=0)

    wait_for(lambda: gates(cluster.refresh(waiting)) == [])
    assert sorted(map(gates, cluster.pods(group))) == [[], *[[AFFINITY_GATE]] * 4]
    for pod in full:
        scene.delete(pod)
    assert scene.landing(waiting) == "b1"
    wait_for(lambda: list(scene.by_node(group).values()) == [5])
