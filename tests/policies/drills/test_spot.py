"""`--lose spot`: every spot node is removed at once."""

import random

import pytest

from podspread.policies.errors import InputError
from tests.policies.drills.drilling import drill, failure, figures, outcome, service
from tests.policies.scenes import Scene, config
from tests.policies.spot_scenes import pin
from tests.sandbox.objects import ZONE

CAPACITY = "karpenter.sh/capacity-type"
SPOT = {CAPACITY: "spot"}
FLOOR = "podspread.dev/min-on-demand"
ON_SPOT = {"a2": 1, "b2": 1, "c2": 1}


def mixed(on_demand=("a1", "b1", "c1"), **options) -> Scene:
    scene = Scene()
    for name in on_demand:
        scene.node(name, **options)
    for name in ON_SPOT:
        scene.node(name, labels=SPOT)
    return scene


def template_of(scene, name="web") -> list[dict]:
    """The specs of its template and its pods."""
    return [scene.find("ReplicaSet", f"{name}-h1")["spec"]["template"]["spec"]] + [
        pod["spec"] for pod in scene.pods(name)
    ]


def test_a_workload_that_outlasts_any_zone_goes_down_with_the_spot_nodes():
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    found = {(it["topologyKey"], it["domain"]): it for it in drill(scene)["failures"]}
    spot = found.pop(("podspread.dev/spot", "spot"))
    [web] = spot["workloads"]
    assert (spot["nodes"], web["impact"], figures(web), web["fix"]) == (3, "Down", "3 0 3", None)
    assert {it["impact"] for each in found.values() for it in each["workloads"]} == {"Degraded"}


def test_without_spot_nodes_the_default_passes_over_the_loss_and_asking_for_it_is_an_error():
    scene = Scene("a1", "b1")
    assert {each["domain"] for each in drill(scene)["failures"]} == {"a", "b", "a1", "b1"}
    with pytest.raises(InputError, match=r"no node is spot.*spotNodes"):
        drill(scene, "zone", "spot")


def test_the_configuration_says_which_nodes_are_spot():
    scene = mixed(labels={"cheap": "yes"}, on_demand=["a1"])
    assert (
        failure(scene, "spot", config=config({"spotNodes": [{"matchLabels": {"cheap": "yes"}}]}))["nodes"]
        == 1
    )


def test_with_a_value_spot_is_a_label_like_any_other():
    scene = Scene("a1")
    scene.node("b1", labels={"spot": "true"})
    scene.deployment("web", {"b1": 2})
    found = failure(scene, "spot=true")
    assert (found["topologyKey"], found["domain"], found["nodes"]) == ("spot", "true", 1)


def test_spot_nodes_are_removed_while_the_other_losses_leave_theirs_unreachable():
    scene = mixed()
    scene.stateful_set("web", {"c2": 1, "a1": 1})
    found = {it["domain"]: it["workloads"] for it in drill(scene, "zone=c", "spot", "node")["failures"]}
    assert [figures(found[it][0]) for it in ("c", "spot", "c2")] == [
        "2 1 1 WaitsForNode",
        "2 1 2",
        "2 1 1 WaitsForNode",
    ]


@pytest.mark.parametrize("seed", range(25))
def test_among_other_losses_it_ends_as_removing_the_same_nodes_by_their_label_does(seed):
    dice, scene = random.Random(seed), mixed(cpu="2")
    nodes = ["a1", "b1", "c1", *ON_SPOT, *ON_SPOT]
    for number in range(5):
        placed = dict.fromkeys(dice.sample(nodes, dice.randint(1, 4)), 1)
        dice.choice([scene.deployment, scene.stateful_set])(f"app{number}", placed, cpu="400m")

    def facts(found):
        return [(it["name"], it["impact"], figures(it)) for it in found["workloads"]], found["nodesToAdd"]

    [spot] = (each for each in drill(scene)["failures"] if each["domain"] == "spot")
    assert facts(spot) == facts(failure(scene, f"{CAPACITY}=spot", nodes_removed=True))


def test_the_nodes_to_add_are_on_demand_and_the_autoscaler_does_not_stop_for_nodes_that_are_gone():
    scene = mixed(on_demand=["a1"], cpu="1")
    scene.node("c3", labels=SPOT)
    scene.deployment("web", ON_SPOT, cpu="1")
    found = failure(scene, "spot")
    assert [(it["like"], it["count"]) for it in found["nodesToAdd"]] == [("a1", 2)]
    assert found["warnings"] == []
    assert "Cluster Autoscaler" in str(failure(scene, f"{CAPACITY}=spot")["warnings"])


def test_in_a_cluster_that_is_all_spot_everything_goes_down_and_the_advice_is_to_add_other_nodes():
    scene = mixed(on_demand=())
    scene.deployment("web", ON_SPOT)
    web = outcome(scene, "spot")
    assert (web["impact"], figures(web), web["fix"]) == ("Down", "3 0 0 NoMatchingNode", None)
    assert web["advice"] == web["stuck"][0]["advice"]
    assert web["advice"].startswith("Every node is spot. Add on-demand nodes")


@pytest.mark.parametrize(
    ("placed", "policy", "annotation", "advice"),
    [
        (ON_SPOT, None, None, f'Give it a podspread policy, and the annotation {FLOOR}: "1".'),
        (ON_SPOT, {}, None, f'Annotate it with {FLOOR}: "1", or set spot.minOnDemand in its policy default.'),
        ({"a2": 1}, {}, None, "or set spot.minOnDemand in its policy default."),
        (ON_SPOT, {"minOnDemand": 2}, "0", f'Raise its annotation to {FLOOR}: "1".'),
        (ON_SPOT, {"minOnDemand": "50%"}, None, "Its floor is 2 on demand, and it has 0. `podspread plan`"),
    ],
)
def test_the_advice_names_the_floor(placed, policy, annotation, advice):
    scene = mixed()
    scene.deployment("web", placed)["metadata"]["annotations"] = {FLOOR: annotation} if annotation else {}
    assert (
        advice
        in outcome(scene, "spot", **({} if policy is None else {"config": config(spot=policy)}))["advice"]
    )


def test_the_floor_that_is_advised_meets_the_budget_or_the_quorum():
    scene = mixed()
    scene.deployment("web", {"a1": 1, "a2": 2, "b2": 2})
    scene.budget("web", "web", allowed=1)
    raft = scene.deployment("raft", {"a1": 2} | ON_SPOT)
    raft["metadata"]["annotations"] = {"podspread.dev/quorum": "majority"}
    found = {it["name"]: it for it in failure(scene, "spot", config=config())["workloads"]}
    assert (found["web"]["impact"], found["raft"]["impact"]) == ("BelowBudget", "NoQuorum")
    assert f'{FLOOR}: "4"' in found["web"]["advice"]
    assert f'{FLOOR}: "3"' in found["raft"]["advice"]
    assert [each["fix"] for each in found.values()] == [None, None]


def test_the_advice_says_what_a_floor_takes_where_no_surge_is_possible():
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    scene.stateful_set("db", ON_SPOT)
    found = failure(scene, "spot", config=config())["workloads"]
    assert [each["name"] for each in found if "cannot be surged" in each["advice"]] == ["db"]


def test_no_floor_is_advised_for_pods_that_would_not_be_moved():
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    for pod in scene.pods("web"):
        pod["metadata"]["annotations"] = {"podspread.dev/do-not-evict": "true"}
    advice = outcome(scene, "spot", config=config())["advice"]
    assert advice.endswith("podspread.dev/do-not-evict. Keep it off spot with a required node affinity.")


def requiring(*terms: list[tuple]) -> dict:
    written = [
        {"matchExpressions": [{"key": k, "operator": "In", "values": v} for k, v in it]} for it in terms
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": written}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        ({"nodeSelector": SPOT}, "It requires spot, by the nodeSelector"),
        (
            requiring([(CAPACITY, ["spot"]), (ZONE, ["a", "b", "c"])]),
            "It requires spot, by the node affinity",
        ),
        (requiring([(CAPACITY, ["spot", "on-demand"])]), "Only spot nodes meet the node affinity"),
        (requiring([(CAPACITY, ["spot"])], [("pool", ["x"])]), "Only spot nodes meet the node affinity"),
    ],
)
def test_a_pod_that_only_spot_nodes_can_take_is_not_told_to_add_another_like_them(rules, advice):
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    for spec in template_of(scene):
        spec |= rules
    web = outcome(scene, "spot", config=config())
    assert figures(web) == "3 0 0 NoMatchingNode"
    assert [it["advice"][: len(advice)] for it in (web, *web["stuck"])] == [advice] * 2


def test_a_spread_is_offered_against_a_zone_and_never_against_spot():
    scene = mixed()
    scene.deployment("web", {"a2": 3})
    fixed = {
        it["domain"]: bool(it["workloads"][0]["fix"]) for it in drill(scene)["failures"] if it["workloads"]
    }
    assert fixed == {"a": True, "a2": True, "spot": False}


def test_a_fix_for_another_loss_is_not_credited_with_spot():
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    for spec in template_of(scene):
        spec["tolerations"] = [{"operator": "Exists", "effect": "NoExecute"}]
    fixed = {
        it["domain"]: bool(it["workloads"][0]["fix"]) for it in drill(scene)["failures"] if it["workloads"]
    }
    assert (fixed["a"], fixed["spot"]) == (True, False)


def test_cluster_dns_on_spot_is_told_to_keep_a_floor():
    scene = mixed()
    scene.deployment("coredns", ON_SPOT, "kube-system", labels={"k8s-app": "kube-dns"})
    service(scene, "kube-dns", "kube-system", **{"k8s-app": "kube-dns"})
    [finding] = failure(scene, "spot")["cluster"]
    assert finding["reason"] == "DnsDown"
    assert ("minOnDemand" in finding["advice"], "Spread" in finding["advice"]) == (True, False)


@pytest.mark.parametrize(("floor", "expected"), [(0, "3 0 3"), (1, "3 1 3"), ("50%", "3 2 3")])
def test_after_the_plan_the_floor_survives(floor, expected):
    scene = mixed()
    scene.deployment("web", ON_SPOT)
    assert (
        figures(outcome(scene, "spot", config=config(spot={"minOnDemand": floor}), after_plan=True))
        == expected
    )


@pytest.mark.parametrize(("floor", "surviving"), [(0, "0"), (1, "1")])
def test_a_node_that_is_asked_for_survives_only_if_it_must_be_on_demand(floor, surviving):
    scene = Scene()
    scene.node("a1", labels=SPOT)
    scene.node("b1", cpu=1)
    scene.pod("filler", "b1", cpu=1)
    scene.deployment("web", {"a1": 2})
    settings = config(spot={"minOnDemand": floor}, rebalance={"method": "auto", "requestRoom": True})
    assert [move["to"] for move in scene.plan(settings)["web"]["moves"]] == [None]

    assert figures(outcome(scene, "spot", config=settings, after_plan=True)).split()[1] == surviving


def test_a_pin_changes_neither_the_outcome_nor_the_advice():
    scene = mixed(on_demand=("a1", "b1"))
    scene.deployment("web", {"a1": 1, "b1": 1})
    unpinned = outcome(scene, "node=a1", "node=b1")
    for pod in scene.pods("web"):
        pin(pod)

    assert outcome(scene, "node=a1", "node=b1") == unpinned
    assert figures(unpinned) == "2 0 2"
