"""`spot.moveBack`: which replicas return to spot, and what they wait for."""

import pytest

from podspread.policies.moves.ledger import Ledger
from tests.policies.scenes import NOW, ago, messages, ready, reasons
from tests.policies.spot_scenes import expression, mixed, pin, preferring, routes, spot_config
from tests.sandbox import objects

NODES = ("ao1", "as1", "bo1", "bs1", "co1", "cs1")
ON_DEMAND = {"ao1": 1, "bo1": 1, "co1": 1}


def scene_with(placed=ON_DEMAND, *, nodes=NODES, full=(), **template):
    scene = mixed(*nodes, full=full)
    scene.deployment("web", placed, **template)
    return scene


def web(scene, floor=1, ledger=None, **settings):
    return scene.plan(spot_config(floor, back=True, **settings), ledger=ledger)["web"]


@pytest.mark.parametrize(("floor", "moves"), [(0, 3), (1, 2), ("50%", 1), (3, 0)])
@pytest.mark.parametrize("method", ["auto", "evict"])
def test_the_replicas_above_the_floor_go_to_spot_within_their_zones(floor, moves, method):
    found = web(scene_with(), floor, method=method)

    assert [target == f"{source[0]}s1" for source, target in routes(found)] == [True] * moves
    assert not reasons(found)


@pytest.mark.parametrize("pinned", range(3))
def test_the_pinned_replica_is_the_one_that_stays(pinned):
    scene = scene_with()
    pin(stays := scene.pods("web")[pinned])

    assert {source for source, _ in routes(web(scene))} == ON_DEMAND.keys() - {stays["spec"]["nodeName"]}


def test_a_pin_is_not_taken_for_the_authors_wish():
    scene = scene_with({"ao1": 1}, nodes=["ao1", "as1"])
    pin(scene.pods("web")[0])

    assert routes(web(scene, 0)) == [("ao1", "as1")]


@pytest.mark.parametrize(
    "taint",
    [
        objects.taint("spot"),
        objects.taint("DeletionCandidateOfClusterAutoscaler", effect="PreferNoSchedule"),
        None,
    ],
)
def test_no_toleration_is_added_no_doomed_node_is_used_and_no_node_is_asked_for(taint):
    scene = scene_with({"ao1": 1}, nodes=["ao1", "as1"], full=[] if taint else ["as1"])
    scene.find("Node", "as1")["spec"]["taints"] = [taint] if taint else []

    found = web(scene, 0, requestRoom=True)

    assert (found["moves"], reasons(found)) == ([], ["NoRoom"])
    assert "requestRoom" not in found["blocked"][0]["advice"]
    assert ("do not tolerate the taint spot" in messages(found)) == (taint == objects.taint("spot"))


def test_an_author_who_prefers_on_demand_has_the_last_word():
    found = web(scene_with(**preferring(expression("NotIn", "spot"))))

    assert (found["moves"], reasons(found)) == ([], ["AuthorPrefers"])


@pytest.mark.parametrize(("minutes", "moves", "expected"), [(11, 0, ["NotSettled"]), (16, 1, [])])
def test_a_spot_node_is_used_once_it_has_outlasted_the_autoscalers_ten_minutes(minutes, moves, expected):
    scene = scene_with({"ao1": 1}, nodes=["ao1", "as1"])
    node = scene.find("Node", "as1")
    node["metadata"]["creationTimestamp"] = ago(minutes * 60 + 30)
    node["status"]["conditions"] = ready(since=minutes * 60)

    found = web(scene, 0)

    assert (len(found["moves"]), reasons(found)) == (moves, expected)


@pytest.mark.parametrize(
    "key",
    [
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/rebalance-recommendation",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
    ],
)
@pytest.mark.parametrize(("node", "moves"), [("cs1", 0), ("co2", 2)])
def test_a_notice_on_a_spot_node_holds_every_move_to_spot(key, node, moves):
    scene = scene_with(nodes=[*NODES, "co2"])
    scene.find("Node", node)["spec"]["taints"] = [objects.taint(key)]

    found = web(scene)

    assert len(found["moves"]) == moves
    assert ("being reclaimed" in messages(found)) == (not moves)


@pytest.mark.parametrize(("minutes", "fleet", "moves"), [(20, 0, 0), (40, 0, 2), (20, 30, 2)])
def test_an_unready_spot_node_holds_them_for_half_an_hour_unless_it_is_one_of_very_many(
    minutes, fleet, moves
):
    scene = scene_with(nodes=[*NODES, "cs2", *(f"as1{number}" for number in range(fleet))])
    scene.find("Node", "cs2")["status"]["conditions"] = ready(False, since=minutes * 60)

    assert len(web(scene)["moves"]) == moves


@pytest.mark.parametrize(("floor", "reclaimed", "expected"), [(1, 0, ["bs1"]), (2, 0, []), (1, NOW - 60, [])])
def test_a_move_for_the_spread_goes_to_spot_only_above_the_floor_and_outside_a_reclaim(
    floor, reclaimed, expected
):
    scene = scene_with({"ao1": 1, "ao2": 1}, nodes=["ao1", "ao2", "bs1"])

    found = web(scene, floor, Ledger(reclaimed_at=reclaimed))

    assert [target for _, target in routes(found)] == expected


def test_one_move_serves_the_spread_and_the_way_back():
    scene = scene_with({"ao1": 1, "as1": 1, "bo1": 1})

    assert routes(web(scene)) == [("ao1", "cs1")]


def test_an_evacuation_takes_only_the_replicas_above_the_floor_to_spot():
    scene = scene_with({"ao1": 2}, nodes=["ao1", "as1", "as2"])
    scene.cordon("ao1", since=10)

    found = web(scene, evacuate=True)

    assert len(found["moves"]) == 1
    assert "one replica fewer off spot" in messages(found)


def test_a_repair_gets_the_last_room_before_a_move_back():
    scene = mixed("ao1", "as1", "bs1", "bs2")
    scene.pod("filler", "as1", "elsewhere", cpu="15.5")
    for name in ("ao1", "bs1", "bs2"):
        scene.pod(f"filler-{name}", name, "elsewhere", cpu="15.5")
    scene.deployment("api", {"ao1": 1})
    scene.deployment("web", {"bs1": 1, "bs2": 1})

    assert [target for _, target in routes(web(scene, 0))] == ["as1"]
