"""`spot.minOnDemand`: which moves `plan` makes for it, and what it says when there is none."""

from itertools import pairwise

import pytest

from podspread.policies import names
from tests import builders as make
from tests.policies.planner.fewest_moves import Case
from tests.policies.scenes import TIGHT, messages, reasons
from tests.policies.spot_scenes import (
    CAPACITY,
    SPOT,
    expression,
    mixed,
    preferring,
    requiring,
    routes,
    spot_config,
)

EVERYWHERE = ("as1", "as2", "ao1", "bs1", "bs2", "bo1", "cs1", "co1")
EVEN = {"as1": 1, "bs1": 1, "cs1": 1}
POOL = "cloud.google.com/gke-nodepool"


def web(nodes, placed, floor, *, full=(), template=None, **settings):
    scene = mixed(*nodes, full=full)
    scene.deployment("web", placed, **template or {})
    return scene.plan(spot_config(floor, **settings))["web"]


@pytest.mark.parametrize(
    ("placed", "floor", "moves"),
    [
        (EVEN, 0, 0),
        (EVEN, 1, 1),
        (EVEN, "34%", 2),
        (EVEN, 99, 3),
        ({"as1": 1}, 1, 1),
        ({"ao1": 1, "bs1": 1, "cs1": 1}, 1, 0),
        ({"ao1": 1, "bo1": 1, "cs1": 1}, 1, 0),
    ],
)
def test_each_move_takes_one_replica_off_spot_until_the_floor_is_met(placed, floor, moves):
    found = web(EVERYWHERE, placed, floor)

    assert [(source[1], target[1]) for source, target in routes(found)] == [("s", "o")] * moves
    assert found["spread"][0]["skew"] == max(found["spread"][0]["planned"].values()) - min(
        found["spread"][0]["planned"].values()
    )
    assert not reasons(found)


def test_the_replica_that_moves_is_the_one_whose_zone_has_the_on_demand_node():
    assert routes(web(["as1", "bs1", "cs1", "co1"], EVEN, 1)) == [("cs1", "co1")]


@pytest.mark.parametrize(
    ("placed", "floor", "expected"),
    [
        ({"as1": 1, "as2": 1, "bs1": 1}, 1, [("s", "co1")]),
        ({"ao1": 1, "as1": 1, "bs1": 1}, 2, [("s", "co1")]),
        ({"as1": 3}, 2, [("s", "bo1"), ("s", "co1")]),
    ],
)
def test_one_move_serves_the_spread_and_the_floor(placed, floor, expected):
    assert sorted((source[1], to) for source, to in routes(web(EVERYWHERE, placed, floor))) == expected


@pytest.mark.parametrize(
    ("nodes", "full", "floor", "reason", "words"),
    [
        (["as1", "bs1", "cs1"], [], 1, "NoRoom", "the cluster has no on-demand node"),
        (["as1", "bs1", "cs1", "co1"], ["co1"], 1, "NoRoom", "each on-demand node that would leave"),
        (["as1", "bs1", "cs1", "co1", "co2"], [], 2, "WouldWorsen", "would make the spread less even"),
    ],
)
def test_a_floor_that_cannot_be_met_has_a_reason_and_with_request_room_a_node(
    nodes, full, floor, reason, words
):
    found = web(nodes, EVEN, floor, full=full)
    asked = web(nodes, EVEN, floor, full=full, requestRoom=True)

    assert reasons(found) == [reason]
    assert words in messages(found)
    assert names.MIN_ON_DEMAND in found["blocked"][0]["advice"]
    assert "requestRoom" in found["blocked"][0]["advice"]
    source, room = routes(asked)[-1]
    assert room == f"an on-demand node in zone {source[0]}"
    assert (len(asked["moves"]), reasons(asked)) == (floor, [])


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [(names.ARCH, "arm64", "an operating system or architecture"), (names.ZONE, None, f"its {names.ZONE}")],
)
def test_an_on_demand_node_that_does_not_count_for_the_spread_is_not_said_to_worsen_it(key, value, words):
    scene = mixed("as1", "ao1")
    scene.find("Node", "as1")["metadata"]["labels"][names.ARCH] = "amd64"
    labels = scene.find("Node", "ao1")["metadata"]["labels"]
    labels |= {names.ARCH: "amd64", key: value}
    if not value:
        del labels[key]
    scene.deployment("web", {"as1": 1})

    found = scene.plan(spot_config(1))["web"]

    assert reasons(found) == ["NoRoom"]
    assert words in messages(found)


@pytest.mark.parametrize(("large", "moved"), [(0, "as2"), (1, "as1")])
def test_a_replica_that_was_resized_and_fits_nowhere_does_not_hide_a_smaller_one(large, moved):
    scene = mixed("as1", "as2", "ao1")
    scene.pod("filler", "ao1", "elsewhere", cpu="14")
    scene.deployment("web", {"as1": 1, "as2": 1}, cpu="1")
    scene.pods("web")[large]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"

    assert routes(scene.plan(spot_config(1))["web"]) == [(moved, "ao1")]


@pytest.mark.parametrize(("full", "route"), [("ao1", ("bs1", "bo1")), ("bo1", ("as1", "ao1"))])
def test_without_a_zone_key_a_volume_in_a_full_zone_does_not_hide_the_other_zones(full, route):
    scene = mixed("as1", "ao1", "bs1", "bo1", full=[full])
    scene.stateful_set("db", {"as1": 1, "bs1": 1})
    for pod, zone in zip(scene.pods("db"), "ab", strict=True):
        pod["spec"]["volumes"] = make.mounts(f"data-{zone}")
        scene.objects += make.disk(f"data-{zone}", "shop", nodes=make.in_zones(zone))
    settings = {"method": "evict", "protect": {"persistentVolume": False}, "spread": {"host": TIGHT["host"]}}

    assert routes(scene.plan(spot_config(1, **settings))["db"]) == [route]


def test_the_allowed_skew_is_not_spent_on_the_floor():
    loose = {key: rule | {"extraSkew": 5} for key, rule in TIGHT.items()}

    assert reasons(web(["as1", "bs1", "bo1"], {"as1": 1, "bo1": 1}, 2, spread=loose)) == ["WouldWorsen"]


def test_a_node_is_asked_for_if_the_only_on_demand_node_has_a_sibling():
    nodes, placed = ["as1", "ao1"], {"as1": 1, "ao1": 1}

    assert routes(web(nodes, placed, 2, requestRoom=True)) == [("as1", "an on-demand node in zone a")]


def test_one_request_serves_the_spread_and_the_floor():
    found = web(["as1", "as2", "bs1"], {"as1": 1, "as2": 1}, 1, full=["bs1"], requestRoom=True)

    assert [room for _, room in routes(found)] == ["an on-demand node in zone b"]


@pytest.mark.parametrize(
    "template",
    [
        {"nodeSelector": SPOT},
        requiring(expression("In", "spot")),
        requiring(expression("In", "cheap", key=POOL)),
    ],
    ids=str,
)
@pytest.mark.parametrize("on_demand", [["ao1"], []])
def test_a_pod_whose_author_requires_spot_is_left_alone_and_asks_for_no_node(template, on_demand):
    scene = mixed("as1", *on_demand)
    scene.find("Node", "as1")["metadata"]["labels"][POOL] = "cheap"
    scene.deployment("web", {"as1": 1}, **template)

    found = scene.plan(spot_config(1, requestRoom=True))["web"]

    assert (found["moves"], reasons(found)) == ([], ["Protected"])
    assert "requires spot" in messages(found)


def test_a_pod_that_allows_either_kind_asks_for_a_node():
    either = requiring(expression("In", "spot", "on-demand"))

    assert len(web(["as1"], {"as1": 1}, 1, template=either, requestRoom=True)["moves"]) == 1


@pytest.mark.parametrize("on_demand", [["ao1"], []])
def test_the_floor_outranks_a_preference_for_spot(on_demand):
    template = preferring(expression("In", "spot"))

    assert len(web(["as1", *on_demand], {"as1": 1}, 1, template=template, requestRoom=True)["moves"]) == 1


def test_the_floor_heeds_the_authors_other_preferences():
    template = preferring(expression("In", "a", key=names.ZONE))

    assert routes(web(["as1", "ao1", "bo1"], {"as1": 1}, 1, template=template)) == [("as1", "ao1")]
    assert not web(["as1", "ao1", "bo1"], {"as1": 1}, 1, full=["ao1"], template=template)["moves"]


@pytest.mark.parametrize(("replicas", "expected"), [(1, ["CannotSurge"]), (2, [])])
@pytest.mark.parametrize("method", ["evict", "surge"])
def test_the_only_replica_is_never_evicted_first(method, replicas, expected):
    scene = mixed("as1", "ao1")
    scene.stateful_set("db", {"as1": replicas})
    zones = {"zone": TIGHT["zone"]}

    found = scene.plan(spot_config(1, method=method, spread=zones))["db"]

    assert (len(found["moves"]), reasons(found)) == (replicas - 1, expected)
    assert not any("surged" in each["advice"] for each in found["blocked"])


def test_an_annotation_gives_a_workload_its_own_floor():
    scene = mixed(*EVERYWHERE)
    scene.deployment("web", EVEN)["metadata"]["annotations"] = {names.MIN_ON_DEMAND: "2"}
    scene.deployment("batch", EVEN)["metadata"]["annotations"] = {names.MIN_ON_DEMAND: "0"}
    scene.deployment("api", EVEN)

    plan = scene.plan(spot_config(1))

    assert {name: len(each["moves"]) for name, each in plan.items()} == {"web": 2, "batch": 0, "api": 1}


def test_each_of_the_workloads_that_are_spread_together_has_its_own_floor():
    scene = mixed(*EVERYWHERE)
    scene.deployment("blue", {"ao1": 1, "bo1": 1}, labels={"tier": "front"})
    scene.deployment("green", {"cs1": 1}, labels={"tier": "front"})

    plan = scene.plan(spot_config(1, siblings=["tier"]))

    assert (routes(plan["blue"]), routes(plan["green"])) == ([], [("cs1", "co1")])


def test_two_sibling_groups_of_one_workload_share_its_floor():
    scene = mixed(*EVERYWHERE)
    scene.deployment("web", {"as1": 1, "bs1": 1})
    for pod, shard in zip(scene.pods("web"), "xy", strict=True):
        pod["metadata"]["labels"]["shard"] = shard

    assert len(scene.plan(spot_config(1, siblings=["shard"]))["web"]["moves"]) == 1


def test_a_sibling_group_that_is_wholly_on_demand_gives_no_reason_for_its_workloads_floor():
    scene = mixed("as1", "ao1", "bo1", full=["ao1", "bo1"])
    scene.deployment("web", {"as1": 1, "bo1": 1})
    for pod, shard in zip(scene.pods("web"), "xy", strict=True):
        pod["metadata"]["labels"]["shard"] = shard

    assert reasons(scene.plan(spot_config(2, siblings=["shard"]))["web"]) == ["NoRoom"]


@pytest.mark.parametrize(
    ("nodes", "placed", "floor", "targets"),
    [
        (["as1", "bo1", "co1", "cs1"], {"bo1": 3}, 2, ["as1", "co1"]),
        (["ao1", "as1", "bo1", "cs1"], {"bo1": 3}, 2, ["cs1", "ao1"]),
        (["ao1", "bs1", "co1", "cs1"], {"bs1": 3}, 1, ["ao1", "cs1"]),
        (["ao1", "as1", "bs1", "co1"], {"bs1": 3}, 1, ["co1", "as1"]),
    ],
)
def test_a_zone_with_one_kind_of_node_is_filled_before_one_that_leaves_a_choice(
    nodes, placed, floor, targets
):
    assert [to for _, to in routes(web(nodes, placed, floor, back=True))] == targets


def test_a_spread_that_cannot_be_repaired_does_not_hold_up_the_floor():
    found = web(["as1", "as2", "ao1", "bs1"], {"as1": 1, "as2": 1}, 1, full=["bs1"])

    assert ([to for _, to in routes(found)], reasons(found)) == (["ao1"], ["NoRoom"])


def test_a_plan_is_nearly_always_as_short_as_any_sequence_of_allowed_moves():
    small = (case for case in map(Case.seeded, range(300)) if len(case.nodes) <= 6 and len(case.placed) <= 4)
    shortest = []
    for case in small:
        steps = case.planned()
        assert all(case.allows(*pair) for pair in pairwise(steps)), case
        if fewest := case.fewest():
            shortest.append(len(steps) - 1 == fewest and not any(case.faults(steps[-1])))

    assert sum(shortest) >= 0.97 * len(shortest) > 50


@pytest.mark.parametrize(("on_demand", "zones"), [(["ao1", "bo1"], "a"), (["bo1"], "a or b")])
def test_a_node_is_asked_for_in_the_zone_that_the_author_prefers_if_that_has_on_demand_nodes(
    on_demand, zones
):
    template = preferring(expression("In", "a", key=names.ZONE))

    found = web(["as1", *on_demand], {"as1": 1}, 1, full=on_demand, template=template, requestRoom=True)

    assert routes(found) == [("as1", f"an on-demand node in zone {zones}")]


@pytest.mark.parametrize(
    ("nodes", "placed", "floor", "route"),
    [
        (["as1", "bs1"], {"as1": 1}, 1, ("as1", "an on-demand node in zone a or b")),
        (["ao1", "bs1"], {"ao1": 1, "bs1": 1}, 2, ("bs1", "an on-demand node in zone b")),
    ],
)
def test_a_preferred_zone_does_not_stop_a_request_for_the_first_on_demand_node_of_the_pods_zone(
    nodes, placed, floor, route
):
    template = preferring(expression("In", "a", key=names.ZONE))

    assert routes(web(nodes, placed, floor, template=template, requestRoom=True)) == [route]


def test_a_node_is_asked_for_in_the_pods_own_zone_if_the_other_that_it_prefers_would_crowd_it():
    template = preferring(expression("In", "a", "b", key=names.ZONE))
    found = web(["as1", "bo1", "cs1"], {"as1": 1, "bo1": 1}, 2, template=template, requestRoom=True)

    assert routes(found) == [("as1", "an on-demand node in zone a")]


@pytest.mark.parametrize(
    "template",
    [
        {"nodeSelector": {names.HOSTNAME: "as1"}},
        requiring(expression("In", "as1", "ao1", key=names.HOSTNAME)),
        requiring({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["as1"]}]}),
    ],
    ids=str,
)
def test_no_node_is_asked_for_if_the_pod_names_its_hosts(template):
    found = web(["as1", "ao1"], {"as1": 1}, 1, full=["ao1"], template=template, requestRoom=True)

    assert (routes(found), reasons(found)) == ([], ["NoRoom"])


@pytest.mark.parametrize(
    ("placed", "floor", "reason"),
    [({"as1": 1, "ao1": 1}, 2, "WouldWorsen"), ({"ao1": 1, "ao2": 1}, 0, "NoRoom")],
)
def test_no_node_is_asked_for_that_would_have_to_be_both_spot_and_not(placed, floor, reason):
    scene = mixed("as1", "ao1", "ao2")
    for name in ("ao1", "ao2"):
        scene.find("Node", name)["metadata"]["labels"][CAPACITY] = "on-demand"
    scene.deployment("web", placed)

    found = scene.plan(spot_config(floor, spread={"kind": {"topologyKey": CAPACITY}}, requestRoom=True))

    assert (routes(found["web"]), reasons(found["web"])) == ([], [reason])


@pytest.mark.parametrize(
    ("key", "placed", "moves"),
    [(names.ZONE, EVEN, 0), (names.ZONE, {"as1": 1, "bs1": 1}, 1), (names.HOSTNAME, EVEN, 1)],
)
def test_no_node_is_asked_for_in_zones_that_anti_affinity_closes(key, placed, moves):
    template = {"affinity": make.affinity(apart=[make.term("web", key)])}

    assert len(web(EVEN, placed, 1, template=template, requestRoom=True)["moves"]) == moves


@pytest.mark.parametrize(
    ("key", "others"),
    [
        (CAPACITY, ["on-demand", "reserved"]),
        ("cloud.google.com/gke-provisioning", ["standard"]),
        ("kubernetes.azure.com/priority", ["regular"]),
    ],
)
def test_a_pod_that_rules_out_every_other_kind_of_node_requires_spot(key, others):
    scene = mixed("as1", "ao1")
    scene.find("Node", "ao1")["metadata"]["labels"][key] = others[0]
    scene.deployment("web", {"as1": 1}, **requiring(expression("NotIn", *others, key=key)))

    found = scene.plan(spot_config(1, requestRoom=True))["web"]

    assert (routes(found), reasons(found)) == ([], ["Protected"])


@pytest.mark.parametrize(
    "spot", [expression("NotIn", "normal", key="life"), expression("DoesNotExist", key="life")], ids=str
)
def test_where_spot_nodes_lack_a_label_the_first_on_demand_node_is_asked_for_by_that_label(spot):
    scene = mixed("as1", "bs1")
    scene.deployment("web", {"as1": 1, "bs1": 1})

    found = scene.plan(spot_config(1, top={"spotNodes": [spot]}, requestRoom=True))["web"]

    assert (routes(found), reasons(found)) == ([("as1", "an on-demand node in zone a")], [])


@pytest.mark.parametrize(
    ("key", "nodes", "moves"), [(names.HOSTNAME, [], 0), (names.ZONE, ["as2", "bs2"], 1)]
)
def test_the_first_on_demand_node_is_not_asked_for_away_from_a_pod_that_needs_the_replica(key, nodes, moves):
    scene = mixed("as1", "bs1", *nodes)
    scene.deployment("web", {"as1": 1, "bs1": 1})
    preferred = [{"weight": 100, "podAffinityTerm": make.term("web", key)}]
    affinity = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    independent = {names.APPLIED: '{"version":1,"policy":"default","independent":[0]}'}
    for node in ("as1", "bs1"):
        scene.pod(f"api-{node}", node, annotations=independent, affinity=affinity)

    assert len(scene.plan(spot_config(1, requestRoom=True))["web"]["moves"]) == moves
