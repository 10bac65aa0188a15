"""The eviction is granted, and no better spread comes of it."""

import math

import pytest

from tests.policies.scenes import config
from tests.sandbox import objects
from tests.webhook.reconciler.world import HOUR, MINUTE, World, stacked


def forbid_new_pods(cluster, namespace="shop"):
    cluster.quota_full.add(namespace)


def never_ready(cluster, namespace="shop"):
    cluster.ready_after[namespace] = math.inf


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(forbid_new_pods, "no replacement was created"), (never_ready, "not become available")],
)
def test_one_pod_is_lost_at_most_across_restarts_and_back_offs(fault, cause):
    world = World(stacked(6))
    fault(world.cluster)

    world.run(10 * MINUTE, until=lambda: world.cluster.events("MoveFailed"))
    world.restart()
    world.run(10)
    assert "BackingOff" in world.reasons()
    world.run(48 * HOUR)

    assert cause in world.cluster.events("MoveFailed")[0]["message"]
    assert (world.evictions(), world.cluster.fewest_ready["shop", "web"], world.reasons()) == (
        1,
        5,
        {"NotSettled"},
    )


def test_a_replacement_that_comes_back_is_tried_less_and_less_often():
    world = World(stacked())
    world.cluster.ignores_preferences = True

    world.run(50 * MINUTE)

    assert world.results() == {"missed": 6}  # After waits of 1, 2, 4, 8 and 16 minutes.


@pytest.mark.parametrize(("replicas", "result"), [(3, "succeeded"), (1, "superseded")])
def test_only_scaling_down_ends_a_move(replicas, result):
    world = World(stacked())
    world.run(1, until=world.evictions)

    world.cluster.scale(replicas)
    world.run(10, until=world.results)

    assert world.results() == {result: 1}


def test_failures_in_three_namespaces_halt_all_moves_for_a_while():
    world = World(stacked(2, "one", "two", "three", "shop"))
    world.cluster.pause("shop")
    for namespace in ("one", "two", "three"):
        never_ready(world.cluster, namespace)
    world.run(10 * MINUTE, until=lambda: world.cluster.ledger.halts)

    world.cluster.pause("shop", False)
    world.run(4 * MINUTE)

    assert (world.metric("moves_halted"), world.reasons(), world.evictions()) == (1, {"ClusterDegraded"}, 0)
    world.check_repaired(within=2 * MINUTE)
    assert world.metric("moves_halted") == 0


def test_one_tenants_ten_failing_workloads_keep_nobody_else_from_repair():
    scene = stacked()
    scene.add(objects.namespace("tenant", policy="default"))
    for number in range(10):
        scene.deployment(f"w{number}", {"a1": 2}, "tenant", cpu="100m")
    world = World(scene)
    world.cluster.pause("shop")
    never_ready(world.cluster, "tenant")
    world.run(MINUTE)

    world.cluster.pause("shop", False)
    world.run(MINUTE)

    assert (world.evictions("tenant"), world.cluster.by_node()) == (8, {"a1": 1, "b1": 1})
    assert world.metric("workload_blocked", namespace="tenant", reason="MoveBudget") == 2


def test_an_operators_workload_that_stays_smaller_after_a_failed_move_is_repaired_a_day_later():
    scene = stacked(0)
    operator = objects.deployment("db", "shop") | {"apiVersion": "example.com/v1", "kind": "Cluster"}
    scene.controller(operator, {"a1": 4})
    scene.objects.remove(operator)
    world = World(scene, config(rebalance={"ownerKinds": ["Cluster.example.com"]}))

    world.run(23 * HOUR)
    assert (world.evictions(), world.reasons("db")) == (1, {"NotSettled"})
    world.run(2 * HOUR)

    assert world.evictions() == 2
