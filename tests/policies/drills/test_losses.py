"""Which nodes are lost, and what that does at once."""

import pytest

from podspread import policies
from tests.policies.drills.drilling import drill, failure, figures, outcome, three_zones
from tests.policies.scenes import Scene, ready
from tests.sandbox.objects import HOSTNAME, ZONE


def racks():
    scene = Scene()
    for name, rack in (("a1", "1"), ("a2", "2"), ("b1", "2")):
        scene.node(name, labels={"rack": rack})
    return scene


def losses(result):
    return [(each["topologyKey"], each["domain"], each["nodes"]) for each in result["failures"]]


@pytest.mark.parametrize(
    ("lose", "expected"),
    [
        ([], [(ZONE, "a", 2), (ZONE, "b", 1), (HOSTNAME, "a1", 1), (HOSTNAME, "a2", 1), (HOSTNAME, "b1", 1)]),
        (["zone", ZONE], [(ZONE, "a", 2), (ZONE, "b", 1)]),
        (["rack"], [("rack", "1", 1), ("rack", "2", 2)]),
        (["rack=2"], [("rack", "2", 2)]),
        (["node=a1", "node=b1", "node=a1"], [(HOSTNAME, "a1,b1", 2)]),
        (["zone=a", "rack=2"], [(f"{ZONE},rack", "a,2", 3)]),
        (["zone=b", "rack"], [(ZONE, "b", 1), ("rack", "1", 1), ("rack", "2", 2)]),
    ],
)
def test_a_key_is_each_value_in_turn_and_values_are_lost_together(lose, expected):
    assert losses(drill(racks(), *lose)) == expected


@pytest.mark.parametrize(
    ("lose", "message"),
    [
        (["zone=c"], f"no node has {ZONE}=c; the values are a, b"),
        (["zone="], "the values are a, b"),
        (["zone=a,b"], "the values are a, b; give each value a --lose of its own"),
        (["zone=a", "node=x"], "the values are a1, a2, b1"),
        (["rakc"], "no node has the label 'rakc'.* rack, "),
        (["=a"], "no node has the label ''"),
    ],
)
def test_a_loss_that_matches_no_node_is_refused_with_what_exists(lose, message):
    with pytest.raises(policies.InputError, match=message):
        drill(racks(), *lose)


def test_a_cluster_without_nodes_is_refused():
    with pytest.raises(policies.InputError, match="no nodes"):
        drill(Scene())


def test_a_node_can_be_named_although_its_hostname_label_differs():
    scene = Scene("a1")
    scene.node("b1.example.com", labels={HOSTNAME: "b1"})
    assert failure(scene, "node=b1.example.com")["nodes"] == failure(scene, "node=b1")["nodes"] == 1


def test_a_node_can_be_named_as_the_table_prints_it_unless_that_names_several():
    scene = Scene("ip-10-0-1-7.eu.internal", "b1", "b1.old.example", "c1.one.example", "c1.two.example")

    assert [failure(scene, f"node={name}")["nodes"] for name in ("ip-10-0-1-7", "b1")] == [1, 1]
    with pytest.raises(policies.InputError, match=r"several nodes are called c1; .*c1\.two\.example"):
        failure(scene, "node=c1")


def test_nodes_in_no_zone_are_named_and_without_any_zone_only_nodes_are_lost():
    scene = Scene()
    scene.node("x1", zone=None)
    assert losses(result := drill(scene)) == [(HOSTNAME, "x1", 1)]
    assert f"no node has the label {ZONE}" in result["warnings"][0]
    scene.node("a1")
    scene.node("v1", labels={"type": "virtual-kubelet"})
    assert losses(result := drill(scene, "zone")) == [(ZONE, "a", 1)]
    assert result["warnings"][0].endswith("v1, x1")


def test_losing_every_node_leaves_every_pod_stuck():
    scene = Scene("c1")
    scene.deployment("web", {"c1": 2})
    for removed in (False, True):
        assert figures(outcome(scene, nodes_removed=removed)) == "2 0 0 NoMatchingNode"


@pytest.mark.parametrize(
    ("placed", "allowed", "impact"),
    [
        ({"c1": 2}, None, "Down"),
        ({"c1": 2}, 1, "Down"),
        ({"a1": 2, "c1": 2}, 1, "BelowBudget"),
        ({"a1": 2, "c1": 2}, 2, "Degraded"),
        ({"a1": 1, "c1": 3}, None, "Degraded"),
    ],
)
def test_the_impact_is_down_or_below_the_budget_or_degraded(placed, allowed, impact):
    scene = three_zones()
    scene.deployment("web", placed)
    if allowed is not None:
        scene.budget("guard", "web", allowed)
    assert (web := outcome(scene))["impact"] == impact
    assert web["budget"] == ("guard" if allowed == 1 else None)


def test_a_budget_over_two_workloads_counts_the_losses_of_both():
    scene = three_zones()
    for name in ("api", "web"):
        scene.deployment(name, {"a1": 1, "c1": 1}, labels={"tier": "front"})
    scene.budget("front", "web", allowed=1)["spec"]["selector"]["matchLabels"] = {"tier": "front"}
    assert [each["impact"] for each in failure(scene)["workloads"]] == ["BelowBudget"] * 2


def test_a_pod_that_is_not_ready_neither_survives_nor_spends_the_budget():
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "c1": 1})
    scene.budget("web", "web", allowed=0)
    scene.pods("web")[1]["status"]["conditions"] = ready(False)
    assert outcome(scene)["impact"] == "Degraded"
    assert outcome(scene, "zone=a")["impact"] == "Down"


def test_the_revisions_of_a_deployment_are_one_workload():
    scene = three_zones()
    scene.revision(scene.deployment("web", {"c1": 2}), "h2", {"a1": 1})
    assert list(map(figures, failure(scene)["workloads"])) == ["3 1 3"]


def test_cluster_dns_comes_first_and_then_the_worst():
    scene = three_zones()
    scene.deployment("degraded", {"a1": 1, "c1": 1})
    scene.deployment("lone", {"c1": 1})
    scene.deployment("stacked", {"c1": 2})
    scene.deployment("untouched", {"a1": 2})
    scene.deployment("zdns", {"a1": 1, "c1": 1}, "kube-system", labels={"k8s-app": "kube-dns"})
    assert [each["name"] for each in failure(scene)["workloads"]] == ["zdns", "stacked", "lone", "degraded"]


@pytest.mark.parametrize(
    ("others", "removed", "warned"), [(4, False, True), (5, False, False), (4, True, False)]
)
def test_it_says_when_cluster_autoscaler_would_not_make_up_for_the_lacking_room(others, removed, warned):
    scene = Scene("c1", "c2", "c3", "c4")
    for number in range(others):
        scene.node(f"a{number}", cpu=1)
    scene.deployment("web", {"c1": 1}, cpu=2)
    assert ("Cluster Autoscaler" in str(failure(scene, nodes_removed=removed)["warnings"])) == warned


@pytest.mark.parametrize(
    ("generation", "status", "warned"),
    [
        (0, {}, True),  # A manifest.
        (1, {"disruptionsAllowed": 0}, True),  # Its controller could not count the pods.
        (2, {"observedGeneration": 1, "disruptionsAllowed": 1}, True),
        (1, {"observedGeneration": 1}, False),  # Older dumps leave zeros out.
        (0, {"disruptionsAllowed": 0}, False),
    ],
)
def test_it_warns_of_a_budget_that_has_no_current_status(generation, status, warned):
    scene = three_zones()
    scene.deployment("web", {"a1": 3, "c1": 1})
    budget = scene.budget("guard", "web", allowed=0)
    budget["metadata"]["generation"], budget["status"] = generation, status
    assert [each.endswith(": shop/guard") for each in drill(scene)["warnings"]] == [True] * warned


def test_a_node_without_a_hostname_label_is_lost_by_its_name():
    scene = Scene("a1", "b1")
    for name in ("a1", "b1"):
        del scene.find("Node", name)["metadata"]["labels"][HOSTNAME]
    assert losses(result := drill(scene, "node")) == [(HOSTNAME, "a1", 1), (HOSTNAME, "b1", 1)]
    assert (result["warnings"], failure(scene, "node=b1")["nodes"]) == ([], 1)
    with pytest.raises(policies.InputError, match="the values are a1, b1"):
        drill(scene, "node=x")
