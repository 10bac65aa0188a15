"""The cluster's budgets of moves, and who gets them first."""

from collections import Counter

import pytest

from tests.builders import term
from tests.e2e.moves import scenes
from tests.e2e.moves.scenes import Stage, near
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

# No namespace gets more than 2 of the 3 slots that are not kept for DNS, or 4 of the 5.
VALUES = scenes.VALUES | {"reconciler": {"maxConcurrentMoves": 4, "maxMovesPerHour": 5, "replicas": 1}}
STACKED = {"a1": 2, "b1": 0}


@pytest.fixture
def stage(cluster, release):
    return Stage(cluster, release)


def tenant(stage, workloads: int):
    scene = stage.scene()
    return scene, [scene.place(scene.deployment(f"web{number}"), STACKED) for number in range(workloads)]


def queued(stage) -> Counter:
    """How many workloads of each namespace wait for the budget alone."""
    blocked = [it.labels for it in stage.samples() if it.name == "podspread_workload_blocked"]
    waiting = Counter((it["namespace"], it["workload"]) for it in blocked)
    return Counter(
        it["namespace"]
        for it in blocked
        if it["reason"] == "MoveBudget" and waiting[it["namespace"], it["workload"]] == 1
    )


def evicted(stage) -> Counter:
    return Counter(it.namespace for it in stage.cluster.evictions())


def test_no_namespace_takes_every_slot_and_one_is_kept_for_dns(stage):
    (big, many), (small, few) = tenant(stage, 3), tenant(stage, 2)
    for scene, workloads in ((big, many), (small, few)):
        for each in workloads:
            scene.hold_termination(each)

    big.start()
    wait_for(lambda: (evicted(stage), queued(stage)) == ({big.name: 2}, {big.name: 1}))
    small.start()
    wait_for(lambda: (evicted(stage)[small.name], queued(stage)[small.name]) == (1, 1))
    system = stage.scene()
    system.place(system.dns(), STACKED)
    system.open_pool()
    wait_for(lambda: evicted(stage) == {big.name: 2, small.name: 1, "kube-system": 1})
    wait_for(lambda: queued(stage) == {big.name: 1, small.name: 1})

    small.let_go(next(filter(objects.is_terminating, small.api.list("Pod", small.name))))

    # The free slot goes to the namespace that has had least, and that is the hour's fifth move.
    wait_for(lambda: len(stage.cluster.evictions()) == 5)
    assert [it.namespace for it in stage.cluster.evictions()[3:]] == ["kube-system", small.name]


def test_no_namespace_takes_the_whole_hour_and_the_hour_is_not_overspent(stage):
    (big, _), (small, _) = tenant(stage, 6), tenant(stage, 2)

    def at_rest(evictions, waiting):
        return not stage.ledger().get("moves") and (evicted(stage), queued(stage)) == (evictions, waiting)

    big.start()
    wait_for(lambda: at_rest({big.name: 4}, {big.name: 2}))
    small.start()
    wait_for(lambda: at_rest({big.name: 4, small.name: 1}, {big.name: 2, small.name: 1}))


def test_stranded_pods_are_replaced_within_the_hours_budget(stage):
    scene = stage.scene()
    scene.add_nodes("a1", "b1")
    scene.start()
    scene.wait_for_admission()
    scene.run("db", "a1", cpu=16)
    api = scene.cluster.create(scene.deployment("api", replicas=7, **near(term("db"))))
    wait_for(lambda: sum(map(objects.is_unschedulable, scene.cluster.pods(api))) == 7)

    scene.run("db-2", "b1", app="db")

    wait_for(lambda: scene.by_zone(api) == {"b": 4} and len(scene.events("BackingOff")) >= 3)
    assert len(scene.evictions()) == 4
