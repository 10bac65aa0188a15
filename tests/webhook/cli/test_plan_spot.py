"""What `plan` shows and checks of each workload's replicas on and off spot."""

import json

import pytest

from tests.policies.scenes import Scene, config
from tests.webhook.cli.output.clusters import flowing, listed, mostly_spot, printed

SPOT = {"karpenter.sh/capacity-type": "spot"}
FLOOR = "podspread.dev/min-on-demand"
BELOW = "Fewer replicas off spot than its floor"


def cluster(placed, *, room="16", **annotations) -> Scene:
    scene = Scene()
    for zone in "abc":
        scene.node(f"{zone}1", cpu=room)
        scene.node(f"{zone}2", labels=SPOT)
    web = scene.deployment("web", placed, cpu="1")
    web["metadata"]["annotations"] = {FLOOR: "50%"} | {
        f"podspread.dev/{k}": v for k, v in annotations.items()
    }
    return scene


def split(on_demand, spot):
    return {"onDemand": on_demand, "spot": spot}


EVEN = {"a2": 1, "b2": 1, "c2": 1}


def test_the_json_has_the_split_now_and_planned_and_the_floor():
    [web] = json.loads(printed("plan", cluster(EVEN), "-o", "json"))["workloads"]

    assert web["split"] == {"floor": 2, "now": split(0, 3), "planned": split(2, 1)}


def test_a_paused_workload_has_its_split_as_if_resumed_too():
    web = cluster(EVEN, paused="true").plan(config())["web"]

    assert (web["split"]["planned"], web["ifResumed"]["split"]["planned"]) == (split(0, 3), split(2, 1))


def test_a_node_that_is_yet_to_come_counts_as_on_demand():
    scene = cluster(EVEN, room="2")
    for zone in "abc":
        scene.pod(f"filler-{zone}", f"{zone}1", "other", cpu="2")

    web = scene.plan(config(rebalance={"method": "surge", "requestRoom": True}))["web"]

    assert [move["to"] for move in web["moves"]] == [None, None]
    assert web["split"]["planned"] == split(2, 1)


def test_without_spot_nodes_there_is_no_split():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 1, "b1": 1})

    assert scene.plan()["web"]["split"] is None
    assert "Spot" not in printed("plan", scene)


def test_an_even_workload_below_its_floor_is_ranked_above_a_skewed_one():
    scene = cluster(EVEN)
    scene.deployment("api", {"a1": 3, "b1": 1})
    table = printed("plan", scene)

    assert listed(table) == {BELOW: ["web"], "Skewed": ["api"]}
    assert "At risk: 1 below the floor off spot." in table
    assert "shop/web 1/1/1 1 0/3 → 2/1 (2) 2 surges" in flowing(table)
    assert "on demand, floor 2 0 ██ 2 on spot ███ 3 █ 1" in flowing(printed("plan", scene, "web"))


def test_a_lone_replica_below_its_floor_still_counts_as_lone():
    table = printed("plan", cluster({"a2": 1}))

    assert list(listed(table)) == [BELOW]
    assert "At risk: 1 with a lone replica, 1 below the floor off spot." in table


@pytest.mark.parametrize(
    ("placed", "options", "exits"),
    [
        (EVEN, {}, 1),
        (EVEN, {"room": "500m"}, 1),
        (EVEN, {"accept-risk": "it is a cache"}, 0),
        ({"a1": 1, "b1": 1, "c2": 1}, {}, 0),
    ],
    ids=["a move would meet it", "no move can", "accepted", "met"],
)
def test_check_fails_below_the_floor(placed, options, exits):
    assert "shop/web" in printed("plan", cluster(placed, **options), "--check", exits=exits)


def test_a_realistic_cluster_on_spot_fits_the_terminal():
    lines = printed("plan", mostly_spot()).splitlines()

    assert max(map(len, lines)) <= 80
    assert len(lines) < 90
