"""Who goes down on the way, what podspread's evacuation changes, and what else a preflight reports."""

import pytest

from podspread import policies
from tests.policies.drains.asking import blocks, guard, preflight, workload
from tests.policies.drains.pools import blocks_of
from tests.policies.scenes import Scene, config
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

EVACUATE = {"method": "auto", "evacuate": True}


def dip(result, name):
    return tuple(map(workload(result, name).get, ("fewestReady", "impact", "onlyIfSlow")))


@pytest.mark.parametrize(
    ("placed", "drained", "expected"),
    [
        ({"a1": 2}, [], (0, "Down", False)),
        ({"a1": 1, "b1": 1}, [], (0, "Down", True)),
        ({"a1": 2, "b1": 1}, ["a1"], (1, "Degraded", False)),
    ],
)
def test_without_a_budget_only_the_pods_on_other_nodes_are_sure_to_stay(placed, drained, expected):
    scene = Scene("a1", "b1")
    scene.deployment("web", placed)

    assert dip(preflight(scene, *drained), "web") == expected


def test_a_budget_lets_a_pair_on_one_node_drain_without_harm():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    guard(scene, "web")

    assert dip(preflight(scene), "web") == (1, "Degraded", False)


@pytest.mark.parametrize(("unavailable", "impact"), [(1, "Degraded"), (2, "NoQuorum")])
def test_a_budget_that_is_too_wide_loses_a_quorum(unavailable, impact):
    scene = Scene("a1", "b1", "c1")
    scene.stateful_set("etcd", {"a1": 1, "b1": 1, "c1": 1}, annotations={"podspread.dev/quorum": "majority"})
    guard(scene, "etcd", maxUnavailable=unavailable)

    assert workload(preflight(scene), "etcd")["impact"] == impact


def test_one_budget_over_a_set_for_each_zone_keeps_them_up_together():
    scene = Scene("a1", "b1", "c1")
    for zone in "abc":
        scene.stateful_set(
            f"store-zone-{zone}", {f"{zone}1": 1}, labels={"of": "store"}, nodeSelector={ZONE: zone}
        )
    guard(scene, "store")["spec"]["selector"] = {"matchLabels": {"of": "store"}}

    result = preflight(scene)

    assert blocks(result) == []
    assert {dip(result, f"store-zone-{zone}") for zone in "abc"} == {(0, "Degraded", False)}


def test_a_workload_that_may_be_preempted_is_contended():
    scene = Scene("a1", "b1")
    scene.deployment("urgent", {"a1": 1}, cpu=12, priority=1000)
    scene.deployment("web", {"a1": 1, "b1": 2}, cpu=4)

    assert workload(preflight(scene, "a1", replace="none"), "web")["contended"]
    assert not workload(preflight(scene, "a1"), "web")["contended"]


@pytest.fixture
def lone():
    scene = Scene("a1", "b1")
    scene.deployment("admin", {"a1": 1})
    guard(scene, "admin", minAvailable=1)
    return scene


@pytest.mark.parametrize("replace", ["surge", "in-place", "none"])
def test_evacuation_takes_a_lone_replica_past_its_budget(lone, replace):
    result = preflight(lone, "a1", replace=replace, config=config(rebalance=EVACUATE))

    assert blocks(result) == []
    assert [each["name"] for each in result["evacuated"]] == ["admin"]
    assert workload(result, "admin")["fewestReady"] == 1


def test_evacuation_needs_no_other_node_than_the_one_that_joins(lone):
    lone.objects.remove(lone.find("Node", "b1"))

    assert blocks(preflight(lone, config=config(rebalance=EVACUATE))) == []
    assert not preflight(lone, replace="in-place", config=config(rebalance=EVACUATE))["finishes"]


def annotate(kind, name, key, value):
    return lambda scene: scene.find(kind, name)["metadata"].setdefault("annotations", {}).update({key: value})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (annotate("Deployment", "admin", "podspread.dev/paused", "true"), "podspread.dev/paused"),
        (annotate("Pod", "admin-h1-0", "podspread.dev/do-not-evict", "true"), "do-not-evict"),
        (
            lambda scene: scene.find("Deployment", "admin")["spec"].update(strategy={"type": "Recreate"}),
            "strategy",
        ),
    ],
)
def test_what_stops_the_planner_leaves_the_drain_hanging_and_gets_no_advice_to_evacuate(lone, change, said):
    change(lone)

    [on] = blocks_of(preflight(lone, config=config(rebalance=EVACUATE)))
    [off] = blocks_of(preflight(lone))

    assert said in on["message"]
    assert not on["contended"]
    assert "evacuate" not in off["advice"]


def test_a_pause_of_rebalancing_and_a_closed_window_do_not_stop_an_evacuation(lone):
    annotate("Deployment", "admin", "podspread.dev/paused", "rebalance")(lone)
    nightly = EVACUATE | {"windows": [{"schedule": "0 2 * * *", "duration": "1h"}]}

    assert preflight(lone, config=config(rebalance=nightly))["finishes"]


def test_a_policy_that_only_observes_evacuates_nothing(lone):
    assert not preflight(lone, config=config({"mode": "observe"}, rebalance=EVACUATE))["finishes"]


@pytest.mark.parametrize("labels", [{}, {objects.POLICY: "default"}])
def test_where_evacuation_is_off_and_would_help_the_advice_says_so(lone, labels):
    lone.find("Namespace", "shop")["metadata"]["labels"] = labels

    [block] = blocks_of(preflight(lone))

    assert "rebalance.evacuate: true" in block["advice"]


def test_it_lists_the_flags_that_kubectl_needs_and_what_holds_an_autoscaler_back():
    scene = Scene("a1", "b1")
    scene.pod("debug", "a1")
    scene.deployment("cache", {"a1": 2}, volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}])
    scene.controller(objects.daemon_set("agent", "shop"), {"a1": 1})
    scene.deployment("train", {"a1": 1, "b1": 1}, annotations={"karpenter.sh/do-not-disrupt": "true"})
    for name, value in (("kept", "false"), ("free", "true")):
        scene.deployment(
            name, {"a1": 1}, annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": value}
        )

    result = preflight(scene, "a1")

    assert [(each["flag"], each["name"], each["pods"]) for each in result["flags"]] == [
        ("--delete-emptydir-data", "cache", 2),
        ("--force", "debug", 1),
        ("--ignore-daemonsets", "agent", 1),
    ]
    assert [(each["name"], each["pods"]) for each in result["autoscalerHolds"]] == [("kept", 1), ("train", 1)]
    assert result["finishes"]


@pytest.mark.parametrize(
    ("nodes", "replace", "keys"),
    [
        (["a1", "b1"], "none", [HOSTNAME]),
        (["a1", "b1", "b2"], "none", [ZONE]),
        (["a1", "b1", "c1"], "none", []),
        (["a1", "b1"], "in-place", [HOSTNAME]),
        (["a1", "b1"], "surge", []),
    ],
)
def test_a_workload_ends_stacked_where_one_node_or_zone_is_left_for_it(nodes, replace, keys):
    scene = Scene(*nodes)
    scene.deployment("web", {"a1": 1, "b1": 1})

    assert [each["topologyKey"] for each in preflight(scene, "a1", replace=replace)["stacked"]] == keys


@pytest.mark.parametrize("options", [{"replace": "rolling"}, {"at_once": 0}])
def test_the_library_refuses_a_bad_option_by_name(lone, options):
    with pytest.raises(policies.InputError, match=next(iter(options))):
        preflight(lone, **options)
