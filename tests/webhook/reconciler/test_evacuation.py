"""Pods are surged off nodes that are cordoned or being removed."""

import pytest

from podspread.policies import names
from tests.policies.scenes import Scene, ready
from tests.sandbox import objects
from tests.webhook.reconciler.surging import check_tidy, surging
from tests.webhook.reconciler.test_room import add_node, waiting
from tests.webhook.reconciler.world import MINUTE, reads_emergency_stop, stacked


def test_a_drain_ends_although_the_budget_allows_nothing_with_a_lone_replica_serving_throughout():
    scene = stacked(1)
    scene.add(objects.budget("web", "shop", minAvailable=1))
    scene.pods("web")[0]["status"]["conditions"] = ready(since=0)  # It has not settled.
    world = surging(scene, evacuate=True)
    cluster = world.cluster

    cluster.cordon("a1")
    world.run(10, until=lambda: cluster.drain("a1"))
    world.run(5)

    check_tidy(world, fewest_ready=1)
    assert (cluster.by_node(), world.results()) == ({"b1": 1}, {"succeeded": 1})


def test_cordoning_a_zone_empties_it_even_though_the_spread_gets_worse():
    scene = Scene("a1", "a2", "b1", "b2")
    scene.deployment("web", dict.fromkeys(("a1", "a2", "b1", "b2"), 1))
    world = surging(scene, evacuate=True)

    for node in ("a1", "a2"):
        world.cluster.cordon(node)
    world.run(MINUTE)

    check_tidy(world, fewest_ready=4)
    assert (world.cluster.by_node(), world.results(), world.reasons()) == (
        {"b1": 2, "b2": 2},
        {"succeeded": 2},
        set(),
    )


def test_a_replacement_whose_node_is_cordoned_meanwhile_is_rolled_back():
    world = surging(stacked(1), evacuate=True)
    world.cluster.cordon("a1")
    world.run(5, until=lambda: world.cluster.by_node()["b1"])

    world.cluster.cordon("b1")
    world.run(30)

    check_tidy(world, fewest_ready=1)
    assert (world.cluster.by_node(), world.results()) == ({"a1": 1}, {"rolled_back": 1})


def test_with_nowhere_to_go_it_asks_for_a_node():
    scene = stacked(1)
    scene.pod("filler", "b1", cpu="16")
    world = surging(scene, evacuate=True, requestRoom=True)
    world.cluster.cordon("a1")

    add_node(waiting(world), "a2")
    world.run(MINUTE)

    check_tidy(world, fewest_ready=1)
    assert world.cluster.by_node() == {"a2": 1}


PAUSABLE = [("Deployment", "web", "shop"), ("Namespace", "shop"), ("Namespace", "podspread")]


@pytest.mark.parametrize("where", PAUSABLE)
def test_a_pause_of_rebalancing_keeps_evacuating(where):
    world = surging(evacuate=True)
    cluster = world.cluster
    cluster.annotate(cluster.get(*where), {names.PAUSED: "rebalance"})
    world.run(5 * MINUTE)
    assert (cluster.by_node(), world.reasons()) == ({"a1": 2}, {"Paused"})
    assert (world.metric("paused"), world.metric("evacuation_paused")) == ("podspread" in where, 0)

    cluster.cordon("a1")
    world.run(2 * MINUTE)

    check_tidy(world, fewest_ready=2)
    assert (cluster.by_node(), world.results()) == ({"b1": 2}, {"succeeded": 2})


@pytest.mark.parametrize("where", PAUSABLE)
@pytest.mark.parametrize("value", ["true", "yes", "Rebalance", "", "false"])
def test_any_other_pause_but_false_stops_evacuation(where, value):
    world = surging(stacked(1), evacuate=True)
    world.cluster.annotate(world.cluster.get(*where), {names.PAUSED: value})
    world.cluster.cordon("a1")

    world.run(MINUTE)

    assert world.cluster.by_node() == {"b1" if value == "false" else "a1": 1}
    assert world.metric("evacuation_paused") == ("podspread" in where and value != "false")
    said = {"so taken as true" in it["message"] for it in world.cluster.events("Paused")}
    assert said == (set() if value == "false" else {value != "true"})


def test_a_pause_of_rebalancing_that_only_the_last_look_sees_stops_a_move_for_the_spread():
    world = surging(evacuate=True)
    world.process.stall_watches()
    world.cluster.annotate(world.cluster.get("Namespace", "podspread"), {names.PAUSED: "rebalance"})

    with world.once(reads_emergency_stop, lambda request: None):
        world.run(20)

    assert (world.cluster.by_node(), set(world.results())) == ({"a1": 2}, {"abandoned"})


def test_evacuations_neither_wait_for_the_hours_moves_nor_use_them_up():
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 2})
    scene.deployment("api", {"a2": 3})
    scene.find("Deployment", "web")["metadata"]["annotations"] = {names.PAUSED: "true"}
    world = surging(scene, {"reconciler": {"maxMovesPerHour": 1}}, evacuate=True)
    cluster = world.cluster

    cluster.cordon("a2")
    world.run(2 * MINUTE, until=lambda: not cluster.by_node("api")["a2"])
    cluster.annotate(cluster.get("Deployment", "web", "shop"), {names.PAUSED: None})
    world.run(2 * MINUTE, until=lambda: cluster.by_node() == {"a1": 1, "b1": 1})
    cluster.cordon("a1")

    world.run(5 * MINUTE, until=lambda: (cluster.by_node(), cluster.by_node("api")) == ({"b1": 2}, {"b1": 3}))
