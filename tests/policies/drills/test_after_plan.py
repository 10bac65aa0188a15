"""Drills after a plan's moves, and in the middle of a surge."""

import pytest

from podspread.policies import drill as library_drill
from podspread.policies import names
from podspread.policies.model.annotations.leaving import Leaving
from tests.policies.drills.drilling import drill, failure, figures, outcome, three_zones
from tests.policies.scenes import NOW, TIGHT, Scene, config, ready, reference

ASKS_FOR_ROOM = {"method": "surge", "requestRoom": True}


def by_domain(result, name="web"):
    failures = result["failures"]
    return {
        it["domain"]: figures(each) for it in failures for each in it["workloads"] if each["name"] == name
    }


@pytest.mark.parametrize("method", ["evict", "surge"])
def test_after_the_plan_a_stacked_workload_survives_every_zone(method):
    scene, settings = three_zones(), config(rebalance={"method": method})
    scene.deployment("web", {"c1": 3})
    assert by_domain(drill(scene, "zone", config=settings)) == {"c": "3 0 3"}
    assert by_domain(drill(scene, "zone", config=settings, after_plan=True)) == dict.fromkeys("abc", "3 2 3")


def test_each_move_to_a_node_yet_to_come_gets_a_node_of_its_own_with_no_spare_room():
    scene = Scene("a1")
    scene.node("b1", cpu=1)
    scene.pod("filler", "b1", cpu=1)
    for name in ("api", "web"):
        scene.deployment(name, {"a1": 2})
    settings = config(rebalance=ASKS_FOR_ROOM)
    assert [move["to"] for each in scene.plan(settings).values() for move in each["moves"]] == [None, None]

    result = drill(scene, config=settings, after_plan=True)

    stuck, fine = "2 1 1 NoRoom", "2 1 2"
    assert by_domain(result) == {"a": stuck, "b": fine, "a1": stuck, "(new node 2)": fine}
    assert "add the 2 nodes that the plan asks for" in result["warnings"][0]


def test_a_zone_without_nodes_can_be_lost_after_the_plan_and_the_made_up_node_does_not_stay():
    scene = Scene("a1")
    scene.deployment("web", {"a1": 2})
    zones = TIGHT | {"zone": TIGHT["zone"] | {"domains": ["a", "b"]}}
    snapshot, settings = scene.snapshot(), config(rebalance=ASKS_FOR_ROOM, spread=zones)
    result = library_drill(snapshot, settings, lose=["zone"], after_plan=True, now=NOW).to_dict()
    assert by_domain(result) == {"a": "2 1 1 NoRoom", "b": "2 1 2"}
    assert [node.name for node in snapshot.nodes] == [*{pod.node for pod in snapshot.pods}] == ["a1"]


def surging(replacement_node, *, replacement_ready=False):
    """Two replicas on c1, one of which is being replaced. No node has room for another pod."""
    scene = Scene()
    scene.node("a1", cpu="500m" if replacement_node else "100m")
    scene.node("c1", cpu=1)
    deployment = scene.deployment("web", {"c1": 2, replacement_node: 1})
    for owner in (deployment, scene.find("ReplicaSet", "web-h1")):
        owner["spec"]["replicas"] = 2
    old, _, new = scene.pods("web")
    leaving = Leaving(version=1, move="m", replica_set="web-h1", hash="h1")
    old["metadata"] |= {
        "annotations": {names.LEAVING: leaving.dumps()},
        "ownerReferences": reference(deployment),
    }
    old["metadata"]["labels"][names.TEMPLATE_HASH] = leaving.label
    new["status"]["conditions"] = ready(replacement_ready)
    return scene


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        (surging("a1"), "2 0 1 NoRoom"),
        (surging("a1", replacement_ready=True), "2 1 1 NoRoom"),
        (surging(""), "2 0 0 NoRoom"),
    ],
    ids=["starting", "Ready", "Pending"],
)
def test_a_surged_pod_and_its_replacement_are_one_replica(scene, expected):
    assert figures(outcome(scene)) == expected


def test_losing_only_a_replacement_that_is_starting_costs_no_replica():
    assert failure(surging("a1"), "zone=a")["workloads"] == []


def test_after_the_plan_a_surge_that_was_under_way_has_ended():
    settings = config(rebalance={"method": "surge"})
    result = drill(surging("a1"), "zone", config=settings, after_plan=True)
    assert by_domain(result) == {"a": "2 1 2", "c": "2 1 1 NoRoom"}
