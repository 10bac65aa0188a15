"""The cluster changes between a decision and its eviction, and the reconciler's watches do not show it."""

import json

import pytest

from podspread.policies import names
from tests.builders import REQUIRED, term
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.webhook.reconciler.world import (
    MINUTE,
    World,
    is_dry_run,
    is_eviction,
    reads_emergency_stop,
    stacked,
)


def unready_sibling(cluster):
    cluster.set_ready(cluster.pods()[-1], False)


def full_target(cluster):
    cluster.create(objects.pod("filler", cpu="16", nodeName="b1"))


def cordoned_target(cluster):
    cluster.cordon("b1")


def drain_under_a_sibling(cluster):
    cluster.cordon("a2")


def scaled_owner(cluster):
    owner = cluster.get("ReplicaSet", "web-h1", "shop")
    cluster.patch(owner, {"metadata": {"generation": 2}, "status": {"observedGeneration": 1}})


def paused_owner(cluster):
    cluster.annotate(cluster.get("Deployment", "web", "shop"), {names.PAUSED: "true"})


def paused_namespace(cluster):
    cluster.pause("shop")


def emergency_stop(cluster):
    cluster.pause()


def nothing(cluster):
    pass


def evictions_after(change, scene, *, stalled):
    world = World(scene)

    def strike(request):
        if stalled:
            world.process.stall_watches()
        change(world.cluster)

    with world.once(is_dry_run, strike) as fault:
        world.run(1, until=lambda: fault.hits)
    assert world.evictions() or not (world.cluster.ledger.spent or world.cluster.ledger.last_moves)
    return world.evictions()


PAUSES = [paused_owner, paused_namespace, emergency_stop]


@pytest.mark.parametrize("stalled", [False, True], ids=["watched", "stalled"])
@pytest.mark.parametrize(
    "change",
    [nothing, unready_sibling, full_target, cordoned_target, drain_under_a_sibling, scaled_owner, *PAUSES],
)
def test_a_change_is_seen_before_a_moves_eviction(change, stalled):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 2, "a2": 1})

    assert evictions_after(change, scene, stalled=stalled) == (change is nothing)


def with_a_stranded_pod():
    """The pod was released to a1, and its partner is now on b1."""
    narrowed = [
        {"key": names.NARROWED, "operator": "DoesNotExist"},
        {"key": objects.HOSTNAME, "operator": "In", "values": ["a1"]},
    ]
    preferred = [{"weight": 100, "podAffinityTerm": term("db", objects.HOSTNAME)}]
    scene = Scene("b1")
    scene.pod("db", "b1")
    scene.deployment("web", {"": 1})
    [pod] = scene.pods("web")
    pod["metadata"]["annotations"] = {
        names.APPLIED: json.dumps({"version": 1, "policy": "default", "independent": [0]})
    }
    pod["spec"]["affinity"] = {
        "podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred},
        "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": narrowed}]}},
    }
    return scene


@pytest.mark.parametrize("stalled", [False, True], ids=["watched", "stalled"])
@pytest.mark.parametrize("change", [nothing, scaled_owner, *PAUSES])
def test_a_change_is_seen_before_a_stranded_pods_eviction(change, stalled):
    assert evictions_after(change, with_a_stranded_pod(), stalled=stalled) == (change is nothing)


@pytest.mark.parametrize("change", [cordoned_target, lambda cluster: cluster.remove(cluster.pods("db")[0])])
def test_a_stranded_pod_stays_if_a_new_one_could_no_longer_run(change):
    assert evictions_after(change, with_a_stranded_pod(), stalled=False) == 0


def reads_nodes(request):
    return request.path == "/api/v1/nodes"


@pytest.mark.parametrize(
    ("when", "seconds", "evictions"),
    [
        (reads_emergency_stop, 1.5, 1),
        (reads_emergency_stop, 2.5, 0),
        (reads_nodes, 4, 1),
        (reads_nodes, 6, 0),
    ],
)
def test_what_was_read_before_a_hang_is_not_acted_on_after_it(when, seconds, evictions):
    world = World(stacked())

    with world.once(when, lambda request: world.process.runtime.sleep(seconds), after=True) as fault:
        world.run(1, until=lambda: fault.hits)

    assert world.evictions() == evictions


def test_broken_watches_stop_moves_until_they_are_back():
    world = World(stacked())
    world.process.current = False

    world.run(MINUTE)

    assert (world.evictions(), world.reasons()) == (0, {"ClusterDegraded"})
    world.process.current = True
    world.check_repaired()


def test_a_stalled_watch_makes_no_failure_of_a_move_that_went_well():
    world = World(stacked())
    with world.once(is_eviction, lambda request: world.process.stall_watches()):
        world.run(15 * MINUTE)
    assert world.results() == {}

    world.process.resume_watches()

    world.check_repaired()
    assert world.results() == {"succeeded": 1}
