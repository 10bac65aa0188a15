import pytest

from podspread.policies import names
from tests.policies.balancing import SPOT, balancing, moves, pairs, plan_of, shares
from tests.policies.scenes import TIGHT, Scene, ready
from tests.sandbox import objects
from tests.sandbox.objects import ZONE

OFF = balancing(enabled=False)


def why(plan):
    return [block["reason"] for block in plan["zoneBalance"]["blocked"]]


def prefers_zones(*zones):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": list(zones)}]}
    preferred = [{"weight": 50, "preference": term}]
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}


def test_nine_pairs_fill_the_third_zone_by_five_surges():
    plan = plan_of(pairs())
    assert moves(plan) == [(f"w{n}", source, "c1") for n, source in enumerate(["a1", "b1", "a1", "b1", "a1"])]
    made = {(it["method"], it["purpose"]) for each in plan["workloads"] for it in each["moves"]}
    assert made == {("surge", "balance")}
    assert (shares(plan, "now"), shares(plan, "planned")) == (
        {"a": 50, "b": 50, "c": 0},
        {"a": 33, "b": 39, "c": 28},
    )
    assert (plan["zoneBalance"]["balanced"], why(plan)) == (False, [])


@pytest.mark.parametrize(("tolerance", "count"), [("0%", 6), ("10%", 5), ("20%", 3), ("33%", 1), ("34%", 0)])
def test_the_tolerance_decides_how_many_move(tolerance, count):
    assert len(moves(plan_of(pairs(), balancing(tolerance)))) == count


def test_the_shares_are_shown_although_the_balance_is_off():
    plan = plan_of(pairs(), OFF)
    assert (moves(plan), why(plan), shares(plan, "planned")) == ([], [], {"a": 50, "b": 50, "c": 0})


def test_a_zone_with_more_room_gets_more_pods():
    scene = Scene("a1", "b1")
    scene.node("c1", cpu=32)
    plan = plan_of(pairs(scene=scene), balancing("0%"))
    assert shares(plan, "room") == {"a": 25, "b": 25, "c": 50}
    assert shares(plan, "planned")["c"] == 50


def test_pods_that_cannot_be_divided_evenly_do_not_go_to_and_fro():
    scene = Scene("a1", "b1")
    for number, node in enumerate(["a1", "a1", "b1"]):
        scene.deployment(f"w{number}", {node: 1})
    plan = plan_of(scene)
    assert (moves(plan), why(plan)) == ([], ["WouldWorsen"])


def test_only_lasting_chosen_pods_with_a_node_are_counted():
    scene = pairs(2)
    scene.add(objects.namespace("other"))
    scene.deployment("unchosen", {"c1": 1}, "other")
    scene.deployment("pending", {"": 1})
    scene.deployment("going", {"c1": 1})
    scene.pods("going")[0]["metadata"]["deletionTimestamp"] = "2026-06-01T12:00:00Z"
    scene.pod("bare", "c1")
    for api, kind in (("batch/v1", "Job"), ("apps/v1", "DaemonSet")):
        owner = {"apiVersion": api, "kind": kind, "name": "x", "controller": True}
        scene.pod(kind.lower(), "c1")["metadata"]["ownerReferences"] = [owner]
    assert [each["pods"] for each in plan_of(scene, OFF)["zoneBalance"]["zones"]] == [2, 2, 0]


@pytest.mark.parametrize(
    "node",
    [
        {"taints": [objects.taint("nvidia.com/gpu")]},
        {"taints": [objects.taint("node-role.kubernetes.io/control-plane")]},
        {"taints": [objects.taint("DeletionCandidateOfClusterAutoscaler", effect="PreferNoSchedule")]},
        {"labels": {"type": "virtual-kubelet"}},
        {"annotations": {names.EXCLUDE: "true"}},
    ],
)
def test_a_node_that_is_set_aside_or_is_about_to_go_is_no_room(node):
    scene = Scene("a1", "b1")
    scene.node("c1", **node)
    plan = plan_of(pairs(scene=scene, tolerations=[{"operator": "Exists"}]))
    assert (moves(plan), why(plan), shares(plan, "room")) == ([], [], {"a": 50, "b": 50})


def test_the_taint_that_aks_puts_on_spot_nodes_sets_none_aside():
    key, scene = "kubernetes.azure.com/scalesetpriority", Scene()
    for name in ("a1", "b1", "c1"):
        scene.node(name, labels={key: "spot"}, taints=[objects.taint(key, "spot")])
    plan = plan_of(pairs(scene=scene, tolerations=[{"key": key, "operator": "Exists"}]))
    assert (len(moves(plan)), shares(plan, "room")) == (5, {"a": 33, "b": 33, "c": 33})


@pytest.mark.parametrize("trouble", ["cordoned", "down"])
def test_a_zone_that_is_out_or_being_drained_causes_no_move_between_the_others(trouble):
    scene = pairs(scene=Scene("a1", "b1", "c1", "d1"))
    if trouble == "cordoned":
        scene.cordon("d1", since=7200)
    else:
        scene.find("Node", "d1")["status"]["conditions"] = ready(False)
    plan = plan_of(scene)
    assert (moves(plan), why(plan)) == ([], ["ClusterDegraded"])


def test_one_cordoned_node_among_many_holds_nothing_up():
    scene = pairs(scene=Scene(*(f"{zone}{number}" for zone in "abc" for number in range(1, 7))))
    scene.cordon("b6", since=60)
    assert len(moves(plan_of(scene))) == 5


@pytest.mark.parametrize(
    ("template", "policy", "reason"),
    [
        ({}, {"rebalance": {"method": "evict"}}, "CannotSurge"),
        ({"annotations": {names.DO_NOT_EVICT: "true"}}, {}, "Protected"),
        ({"affinity": prefers_zones("a", "b")}, {}, "AuthorPrefers"),
        ({"nodeSelector": {"pool": "old"}}, {}, "NoRoom"),
    ],
)
def test_what_stands_in_the_way_is_said_once_and_on_no_workload(template, policy, reason):
    scene = Scene("c1")
    for name in ("a1", "b1"):
        scene.node(name, labels={"pool": "old"})
    plan = plan_of(pairs(scene=scene, **template), balancing(**policy))
    assert (moves(plan), why(plan)) == ([], [reason])
    assert plan["zoneBalance"]["blocked"][0]["message"].startswith("Deployment shop/w0 and 8 more: ")
    assert not any(each["blocked"] for each in plan["workloads"])


@pytest.mark.parametrize("method", ["auto", "surge", "surgeOnly", "evict"])
def test_no_method_evicts_first_for_the_balance(method):
    scene = Scene("a1", "b1", "c1")
    for number in range(4):
        scene.stateful_set(f"s{number}", {"a1": 1, "b1": 1})
        scene.budget(f"s{number}", f"s{number}", allowed=1)
    plan = plan_of(scene, balancing(rebalance={"method": method}))
    assert (moves(plan), why(plan)) == ([], ["CannotSurge"])


def test_a_pause_and_a_closed_budget_pass_the_turn_to_other_workloads():
    scene = pairs()
    scene.find("Deployment", "w0")["metadata"]["annotations"] = {names.PAUSED: "rebalance"}
    scene.budget("w1", "w1", allowed=0)
    assert [name for name, *_ in moves(plan_of(scene))] == ["w2", "w3", "w4", "w5", "w6"]


def test_a_workload_that_can_move_now_goes_before_one_that_has_to_settle():
    scene = pairs(6)
    for number in range(3):
        scene.pods(f"w{number}")[0]["status"]["conditions"] = ready(since=5)
    assert [name for name, *_ in moves(plan_of(scene))] == ["w3", "w4", "w5"]
    waiting = [each for each in plan_of(scene, balancing("0%"))["workloads"] if each["blocked"]]
    assert [(it["name"], len(it["moves"]), it["blocked"][0]["reason"]) for it in waiting] == [
        ("w0", 1, "NotSettled")
    ]


@pytest.mark.parametrize("spread", [TIGHT, {"host": TIGHT["host"]}])
def test_no_workload_is_crowded_into_a_large_zone_even_if_its_policy_leaves_zones_out(spread):
    scene = Scene("a1", "b1", *(f"b{number}" for number in range(2, 9)))
    plan = plan_of(pairs(scene=scene), balancing(spread=spread))
    assert (moves(plan), why(plan)) == ([], ["WouldWorsen"])


def spot_in(*spot, others=()):
    scene = Scene(*others)
    for name in spot:
        scene.node(name, labels=SPOT)
    return pairs(scene=scene)


def test_no_replica_goes_to_spot_for_the_balance():
    plan = plan_of(spot_in("c1", others=["a1", "b1"]))
    assert (moves(plan), why(plan)) == ([], ["NoRoom"])


def test_a_replica_leaves_spot_only_as_a_last_resort_and_never_under_move_back():
    def targets(scene, **policy):
        return {target for *_, target in moves(plan_of(scene, balancing(**policy)))}

    assert targets(spot_in("a1", "b1", "c2", others=["c1"])) == {"c2"}
    assert targets(spot_in("a1", "b1", others=["c1"])) == {"c1"}
    assert targets(spot_in("a1", "b1", others=["c1"]), spot={"moveBack": True}) == set()


def test_a_replica_that_the_floor_needs_stays_off_spot_when_it_moves():
    scene = Scene("a1", "c1")
    for name in ("b1", "c2"):
        scene.node(name, labels=SPOT)
    plan = plan_of(pairs(scene=scene), balancing(spot={"minOnDemand": 1, "moveBack": True}))
    assert {move[1:] for move in moves(plan)} == {("a1", "c1"), ("b1", "c2")}


def test_repairs_come_first_and_count_towards_the_balance():
    scene = pairs(6)
    scene.deployment("web", {"a1": 6})
    plan = plan_of(scene)
    purposes = [it["purpose"] for each in plan["workloads"] for it in each["moves"]]
    assert (purposes.count("spread"), purposes.count("balance")) == (4, 3)


def test_a_repair_gets_the_last_room():
    scene = Scene("a1", "b1")
    scene.node("c1", pods=1)
    pairs(scene=scene).deployment("web", {"a1": 2, "b1": 1})
    plan = plan_of(scene)
    assert (moves(plan), why(plan)) == ([("web", "a1", "c1")], ["NoRoom"])


def test_a_repair_gets_the_room_that_the_balance_frees():
    scene = Scene("b1", "c1")
    scene.node("a1", pods=9)
    tolerant = {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [
                    {"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["c"]}]}
                ]
            }
        }
    }
    pairs(scene=scene).deployment("web", {"b1": 2}, affinity=tolerant)
    assert ("web", "b1", "a1") not in moves(plan_of(scene, OFF))
    plan = plan_of(scene)
    assert ("web", "b1", "a1") in moves(plan)
    assert not any(each["blocked"] for each in plan["workloads"])


def test_moves_that_are_only_observed_do_not_spare_any_enforced_move():
    scene = pairs(6)
    scene.deployment("web", {"a1": 6}, labels={names.POLICY: "watch"})
    policies = {"default": {"spread": TIGHT}, "watch": {"spread": TIGHT, "mode": "observe"}}
    plan = plan_of(scene, balancing(top={"policies": policies}))
    assert len([name for name, *_ in moves(plan) if name != "web"]) == 5


def test_under_observe_the_plan_lists_the_same_moves_as_waiting():
    plan = plan_of(pairs(), balancing(top={"mode": "observe"}))
    assert moves(plan) == moves(plan_of(pairs()))
    assert [it["reason"] for each in plan["workloads"] for it in each["blocked"]] == ["NotEnforced"] * 5


def test_a_plan_of_one_namespace_or_workload_is_a_part_of_the_whole_one():
    scene = pairs(5)
    scene.add(objects.namespace("bank", policy="default"))
    for number in range(4):
        scene.deployment(f"v{number}", {"a1": 1, "b1": 1}, "bank")
    whole, shop = plan_of(scene), plan_of(scene, namespace="shop")
    assert moves(shop) == [each for each in moves(whole) if each[0] == "w0"] != []
    assert moves(plan_of(scene, shown=lambda owner: owner.name == "w0")) == moves(shop)
    assert shop["zoneBalance"] == whole["zoneBalance"]


@pytest.mark.parametrize(("busy", "target"), [("b1", "c1"), ("c1", "b1")])
def test_a_tie_goes_to_the_emptier_zone_although_the_balance_is_off(busy, target):
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 2})
    scene.deployment("light", {busy: 1}, cpu="10m")
    scene.pod("heavy", target, "other", cpu=8)  # The roomier node does not decide.
    assert moves(plan_of(scene, OFF)) == [("web", "a1", target)]


@pytest.mark.parametrize("busy", ["a1", "b1"])
def test_a_tie_takes_from_the_fuller_zone(busy):
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 2, "b1": 2})
    scene.deployment("light", {busy: 1})
    assert moves(plan_of(scene, OFF)) == [("web", busy, "c1")]


def test_the_moves_of_one_round_count_towards_the_next_tie():
    scene = Scene("a1", "b1")
    scene.node("c1", memory="640Gi")
    scene.pod("heavy", "b1", "other", cpu=8)
    for number in range(4):
        scene.deployment(f"w{number}", {"a1": 2})
    assert sorted(target for *_, target in moves(plan_of(scene, OFF))) == ["b1", "b1", "c1", "c1"]


def test_the_spread_and_the_authors_preference_rank_above_the_emptier_zone():
    scene = pairs(3)
    scene.deployment("picky", {"a1": 2}, affinity=prefers_zones("a", "b"))
    scene.deployment("web", {"a1": 3, "c1": 1})
    assert moves(plan_of(scene, OFF)) == [("picky", "a1", "b1"), ("web", "a1", "b1")]
