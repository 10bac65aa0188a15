"""Evacuation lets a drain finish in the 15 minutes that EKS gives it, though a whole group is cordoned."""

import pytest

from podspread.policies import names
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.past_moves import LastMove
from podspread.webhook.cluster.errors import ApiError
from tests.policies.scenes import NOW, Scene
from tests.sandbox import objects
from tests.webhook.reconciler.surging import check_tidy, surging
from tests.webhook.reconciler.test_room import add_node, pending
from tests.webhook.reconciler.upgrading import DRAIN_TIMEOUT, Upgrade
from tests.webhook.reconciler.world import HOUR, MINUTE

NIGHTLY = [{"schedule": "0 2 * * *", "duration": "1h"}]


def lone_replicas(placed, *others, cpu="500m"):
    """By name, a Deployment of one replica on a node, under a budget that allows nothing."""
    scene = Scene(*sorted({*placed.values(), *others}))
    for name, node in placed.items():
        scene.deployment(name, {node: 1}, cpu=cpu)
        scene.add(objects.budget(name, "shop", minAvailable=1))
    return scene


def drain(world, node, within=DRAIN_TIMEOUT):
    world.cluster.cordon(node)
    world.run(within, until=lambda: world.cluster.drain(node))


def test_a_group_is_upgraded_in_time_with_no_replica_down():
    upgrade = Upgrade(
        nodes=9, pods_per_node=8, seed=1, reconciler={"maxConcurrentMoves": 3, "maxMovesPerHour": 10}
    )

    assert len(upgrade.run()) == 9
    assert not upgrade.went_down()


def test_the_pod_that_blocks_a_drain_gets_the_next_slot():
    scene = lone_replicas({f"app{it}": f"a{it}" for it in range(6)}, "b1")
    world = surging(scene, {"reconciler": {"maxConcurrentMoves": 1}}, evacuate=True)
    world.cluster.ready_after["shop"] = MINUTE
    for index in range(6):
        world.cluster.cordon(f"a{index}")

    drain(world, "a4")

    assert world.results() == {"succeeded": 2}  # One had begun before the drain.


def test_of_a_workloads_pods_the_one_that_blocks_a_drain_goes_next():
    placed = {f"a{index}": 1 for index in range(6)}
    scene = Scene(*placed, "b1")
    scene.deployment("web", placed)
    scene.add(objects.budget("web", "shop", maxUnavailable=0))
    world = surging(scene, evacuate=True)
    world.cluster.ready_after["shop"] = MINUTE
    for node in placed:
        world.cluster.cordon(node)

    drain(world, "a2")

    assert world.cluster.by_node()["b1"] <= 3


def test_the_spare_room_is_kept_for_whichever_node_is_drained_first():
    world = surging(lone_replicas({"api": "a1", "web": "a2", "db": "a3"}, "b1", cpu="10"), evacuate=True)
    for node in ("a1", "a2", "a3"):
        world.cluster.cordon(node)
    world.run(10 * MINUTE)
    assert (world.results(), world.reasons()) == ({}, {"NoRoom"})

    drain(world, "a2", within=MINUTE)

    check_tidy(world, fewest_ready=1)


def write_ledger(world, ledger):
    world.run(1)
    world.process.controller.store.change(lambda _: ledger, allowed=lambda: True)


def backing_off(world):
    [top] = world.process.controller.leader.queue.statuses
    return Ledger().with_last_move(
        LastMove(workload=top, ended=NOW, failure="x", failures=7, until=NOW + HOUR)
    )


@pytest.mark.parametrize(
    ("reason", "ledger", "rebalance"),
    [
        ("BackingOff", backing_off, {}),
        ("ClusterDegraded", lambda world: Ledger(outage_at=NOW), {}),
        ("ClusterDegraded", lambda world: Ledger(halted_until=NOW + HOUR), {}),
        ("OutsideWindow", lambda world: Ledger(), {"windows": NIGHTLY}),
    ],
)
def test_a_long_hold_applies_on_a_cordoned_node_until_it_is_drained(reason, ledger, rebalance):
    world = surging(lone_replicas({"web": "a1"}, "b1"), evacuate=True, **rebalance)
    world.run(1)
    write_ledger(world, ledger(world))
    world.cluster.cordon("a1")
    world.run(5 * MINUTE)
    assert (world.results(), world.reasons()) == ({}, {reason})

    drain(world, "a1", within=MINUTE)

    check_tidy(world, fewest_ready=1)


def test_an_uncordon_ends_the_drain_and_its_exemptions():
    scene = lone_replicas({"web": "a1"}, "b1")
    world = surging(scene, evacuate=True, windows=NIGHTLY)
    cluster = world.cluster
    cluster.pause()
    cluster.cordon("a1")
    cluster.drain("a1")
    world.run(2 * MINUTE)

    cluster.patch(cluster.get("Node", "a1"), {"spec": {"unschedulable": False}})
    world.run(1)
    cluster.cordon("a1")
    cluster.pause(paused=False)
    world.run(5 * MINUTE)

    assert (world.results(), world.reasons()) == ({}, {"OutsideWindow"})


def test_a_drain_that_was_given_up_lifts_no_hold():
    world = surging(lone_replicas({"web": "a1"}, "b1"), evacuate=True, windows=NIGHTLY)
    world.cluster.pause()
    world.cluster.cordon("a1")
    world.cluster.drain("a1")
    world.run(10 * MINUTE)

    world.cluster.pause(paused=False)
    world.run(5 * MINUTE)

    assert (world.results(), world.reasons()) == ({}, {"OutsideWindow"})


def test_evictions_in_one_namespace_lift_no_hold_in_another():
    scene = lone_replicas({"web": "a1"}, "b1")
    scene.add(objects.namespace("lab"))
    scene.deployment("probe", {"a1": 1}, namespace="lab")
    scene.add(objects.budget("probe", "lab", minAvailable=1))
    world = surging(scene, evacuate=True, windows=NIGHTLY)
    world.cluster.cordon("a1")

    for _ in range(4):
        with pytest.raises(ApiError):
            world.cluster.evict(world.cluster.get("Pod", "probe-h1-0", "lab"))
        world.run(30)

    assert (world.results(), world.reasons()) == ({}, {"OutsideWindow"})


def test_failing_moves_are_retried_each_minute_for_the_first_hour_of_a_drain_and_then_back_off():
    world = surging(lone_replicas({"web": "a1"}, "b1"), evacuate=True, moveTimeout="1m")
    world.cluster.ready_after["shop"] = 24 * HOUR
    world.cluster.cordon("a1")

    def failures_after(minutes):
        for _ in range(minutes * 2):
            world.cluster.drain("a1")
            world.run(30)
        return world.results()["rolled_back"]

    first_hour = failures_after(60)
    assert 20 <= first_hour <= 30
    assert failures_after(60) - first_hour <= 2


def test_only_a_pod_that_blocks_a_drain_asks_for_a_node_beyond_the_hourly_limit():
    scene = lone_replicas({"api": "a1", "db": "a2", "web": "a3"}, cpu="10")
    top = {"reconciler": {"maxRoomRequestsPerHour": 1}}
    world = surging(scene, top, evacuate=True, requestRoom=True)
    for node in ("a1", "a2", "a3"):
        world.cluster.cordon(node)
    world.run(MINUTE)
    assert (len(pending(world)), world.reasons()) == (1, {"MoveBudget"})

    world.cluster.drain("a3")
    world.run(15, until=lambda: len(pending(world)) == 2)
    add_node(world, "a4")
    add_node(world, "a5")

    drain(world, "a3", within=MINUTE)
    assert world.cluster.by_node("db") == {"a2": 1}


@pytest.mark.parametrize(("marks", "asks"), [({}, True), ({names.DAEMON_MARKS[1]: "true"}, False)])
def test_no_node_is_asked_for_if_its_daemons_would_leave_too_little_room(marks, asks):
    scene = lone_replicas({"web": "a1"}, "b1", cpu="10")
    scene.pod("agent", "b1", cpu="8", annotations=marks)
    world = surging(scene, evacuate=True, requestRoom=True)

    world.cluster.cordon("a1")
    world.run(MINUTE)

    assert bool(pending(world)) == asks
