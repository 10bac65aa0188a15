"""A move gives up no safety that the workload had."""

import random

import pytest

from podspread import policies
from tests.builders import named
from tests.policies.scenes import Scene, config, messages, reasons
from tests.sandbox import objects

METHODS = ["auto", "evict"]
SPOT = {"karpenter.sh/capacity-type": "spot"}
OUTSIDE = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}
LOCAL_BALANCER = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}


def label(scene, labels, *nodes):
    for name in nodes:
        scene.find("Node", name)["metadata"]["labels"] |= labels


def serve(scene, selector=None, **spec):
    scene.add(named("v1", "Service", "web", "shop", spec={"selector": selector or {"app": "web"}} | spec))


def web(scene, method="auto", top=None, **rebalance):
    return scene.plan(config(top, rebalance={"method": method} | rebalance))["web"]


def routes(workload):
    return [(move["from"], move["to"]) for move in workload["moves"]]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "spot",
    [
        SPOT,
        {"eks.amazonaws.com/capacityType": "SPOT"},
        {"cloud.google.com/gke-spot": "true"},
        {"cloud.google.com/gke-preemptible": "true"},
        {"cloud.google.com/gke-provisioning": "spot"},
        {"kubernetes.azure.com/priority": "spot"},
        {"kubernetes.azure.com/scalesetpriority": "spot"},
    ],
    ids=str,
)
@pytest.mark.parametrize(("on_spot", "other"), [("a1", "a2"), ("a2", "a1")])
def test_the_replica_on_spot_moves_and_the_other_stays(method, spot, on_spot, other):
    scene = Scene("a1", "a2", "b1")
    label(scene, spot, on_spot, "b1")
    scene.deployment("web", {on_spot: 1, other: 1})
    assert routes(web(scene, method)) == [(on_spot, "b1")]


@pytest.mark.parametrize(
    ("top", "moves"),
    [({}, 1), ({"spotNodes": [{"matchLabels": {"pool": "cheap"}}]}, 0), ({"spotNodes": []}, 1)],
)
def test_spot_nodes_can_be_named_by_labels_of_ones_own(top, moves):
    scene = Scene("a1", "b1")
    label(scene, {"pool": "cheap"}, "b1")
    scene.deployment("web", {"a1": 2})
    found = web(scene, top=top)
    assert len(found["moves"]) == moves
    assert moves or "on a spot node, and so leave one replica fewer off spot" in messages(found)


@pytest.mark.parametrize(("method", "tainted", "moves"), [("auto", 0, 1), ("evict", 0, 0), ("evict", 1, 1)])
def test_a_pod_is_evicted_first_only_if_its_replacement_cannot_land_on_spot(method, tainted, moves):
    scene = Scene("a1", "b1", "b2")
    label(scene, SPOT, "b2")
    scene.find("Node", "b2")["spec"]["taints"] += [objects.taint("spot")] * tainted
    scene.deployment("web", {"a1": 2})
    found = web(scene, method)
    assert routes(found) == [("a1", "b1")] * moves
    assert moves or "could land on a spot node" in messages(found)


def test_an_evacuation_does_not_go_to_spot_but_may_ask_for_another_node():
    scene = Scene("a1", "a2")
    label(scene, SPOT, "a2")
    scene.cordon("a1", since=10)
    scene.deployment("web", {"a1": 1})
    found = web(scene, evacuate=True)
    assert (found["moves"], reasons(found)) == ([], ["NoRoom"])
    assert "on a spot node" in messages(found)
    [(_, target)] = routes(web(scene, evacuate=True, requestRoom=True))
    assert target != "a2"


@pytest.mark.parametrize("seed", range(60))
def test_no_plan_ever_lowers_the_replicas_off_spot(seed):
    dice = random.Random(seed)
    nodes = [f"{zone}{number}" for zone in "abc" for number in range(1, dice.randint(2, 4))]
    scene, spot = Scene(*nodes), dice.sample(nodes, len(nodes) // 2)
    label(scene, SPOT, *spot)
    scene.deployment("web", {dice.choice(nodes[:3]): dice.randint(1, 4) for _ in range(3)})
    scene.budget("web", "web", 1)
    method = dice.choice(["auto", "evict", "surge", "surgeOnly"])
    if evacuate := method != "evict" and dice.random() < 0.5:
        scene.cordon(nodes[0], since=10)
    found = web(scene, method, evacuate=evacuate, requestRoom=evacuate and dice.random() < 0.5)
    assert [(old, new) for old, new in routes(found) if new in spot and old not in spot] == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("spec", "placed", "moves"),
    [
        ({"internalTrafficPolicy": "Local"}, {"a1": 1, "a2": 1}, []),
        ({"internalTrafficPolicy": "Local"}, {"a1": 2}, [("a1", "b1")]),
        ({"type": "NodePort", "externalTrafficPolicy": "Local"}, {"a1": 1, "a2": 1}, []),
        (LOCAL_BALANCER, {"a1": 1, "a2": 1}, [("a1", "b1")]),
        ({}, {"a1": 1, "a2": 1}, [("a1", "b1")]),
    ],
)
def test_a_node_keeps_its_last_endpoint_where_its_traffic_stays_local(method, spec, placed, moves):
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", placed)
    serve(scene, **spec)
    found = web(scene, method)
    assert routes(found) == moves
    assert moves or "last endpoint on node" in messages(found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("spec", "outside", "moves"),
    [(LOCAL_BALANCER, ["b1"], 0), (LOCAL_BALANCER, ["a1", "b1"], 1), ({"type": "LoadBalancer"}, ["b1"], 1)],
)
def test_a_pod_stays_within_reach_of_its_load_balancer(method, spec, outside, moves):
    scene = Scene("a1", "b1")
    label(scene, OUTSIDE, *outside)
    scene.deployment("web", {"a1": 2})
    serve(scene, **spec)
    found = web(scene, method)
    assert len(found["moves"]) == moves
    assert moves or "out of reach of Service web" in messages(found)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("primary", [0, 1])
def test_the_standby_moves_and_not_the_primary_that_a_service_selects(method, primary):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 2})
    pods = scene.pods("web")
    pods[primary]["metadata"]["labels"]["role"] = "primary"
    serve(scene, {"role": "primary"})
    assert [move["pod"] for move in web(scene, method)["moves"]] == [pods[1 - primary]["metadata"]["name"]]


@pytest.mark.parametrize(("method", "moves"), [("auto", 1), ("evict", 0)])
def test_a_services_only_endpoint_is_not_evicted_first_for_the_sake_of_its_siblings(method, moves):
    scene = Scene("a1", "b1")
    for name in ("web", "api"):
        scene.deployment(name, {"a1": 1}, labels={"team": "shop"})
        scene.add(named("v1", "Service", name, "shop", spec={"selector": {"app": name}}))
    plan = scene.plan(config(siblingLabels=["team"], rebalance={"method": method}))
    assert len({move["pod"] for each in plan.values() for move in each["moves"]}) == moves
    assert moves or "only Ready endpoint" in "".join(map(messages, plan.values()))


@pytest.mark.parametrize(
    "taint", ["node.kubernetes.io/memory-pressure", "aws-node-termination-handler/spot-itn"]
)
def test_a_pod_that_tolerates_everything_is_not_moved_to_an_ailing_node(taint):
    scene = Scene("a1", "b1")
    scene.find("Node", "b1")["spec"]["taints"].append(objects.taint(taint))
    scene.deployment("web", {"a1": 2}, tolerations=[{"operator": "Exists"}])
    found = web(scene)
    assert found["moves"] == []
    assert "under pressure, or about to shut down" in messages(found)


def test_a_selector_of_spot_nodes_that_is_wrong_is_named():
    with pytest.raises(policies.InputError, match="spotNodes"):
        policies.load_config("spotNodes: [{capacity: spot}]")
