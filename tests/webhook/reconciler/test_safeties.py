"""A safety holds where the replacement really lands, and quotas cost the reconciler little."""

import json

import pytest

from podspread.policies import names
from podspread.webhook.reconciler import leader
from tests.builders import named
from tests.policies.scenes import Scene
from tests.webhook.reconciler.surging import check_tidy, identities, in_phase, surging
from tests.webhook.reconciler.world import MINUTE, stacked

SPOT = {"karpenter.sh/capacity-type": "spot"}
OUTSIDE = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}


def service(**spec):
    return named("v1", "Service", "web", "shop", spec={"selector": {"app": "web"}} | spec)


@pytest.mark.parametrize(("labels", "why"), [(SPOT, "off spot"), (OUTSIDE, "out of reach of Service web")])
def test_a_surge_whose_replacement_lands_on_an_unsafe_node_is_rolled_back(labels, why):
    scene = Scene("b2", "c1")
    scene.node("b1", labels=labels)  # With no steering, the first by name takes the pod.
    scene.deployment("web", {"c1": 2})
    scene.add(service(type="LoadBalancer", externalTrafficPolicy="Local"))
    world = surging(scene)
    world.cluster.ignores_preferences, before = True, identities(world)

    world.run(MINUTE, until=world.results)
    world.run(30)

    check_tidy(world, fewest_ready=2)
    assert (identities(world), world.results()) == (before, {"rolled_back": 1})
    assert why in world.cluster.events("MoveRolledBack")[0]["message"]


def test_a_surge_is_rolled_back_once_its_old_pod_is_the_last_local_endpoint():
    scene = Scene("a1", "a2", "b1")
    scene.deployment("web", {"a1": 1, "a2": 1})
    world = surging(scene)
    world.run(MINUTE, until=in_phase(world, "replaced"))

    world.cluster.create(service(internalTrafficPolicy="Local"))
    world.run(MINUTE)

    assert (world.cluster.by_node(), world.results()) == ({"a1": 1, "a2": 1}, {"rolled_back": 1})


@pytest.mark.parametrize("traffic", ["Local", "Cluster"])
def test_behind_a_load_balancer_the_old_pod_serves_until_the_new_one_can_have_been_registered(traffic):
    scene = stacked()
    scene.add(service(type="LoadBalancer", externalTrafficPolicy=traffic))
    world = surging(scene, moveTimeout="1m")

    world.run(175)
    assert world.evictions() == 0
    world.run(20, until=world.evictions)


def test_the_node_that_is_asked_for_in_place_of_one_off_spot_is_off_spot():
    scene = Scene("a1")
    scene.node("b1", labels=SPOT)
    scene.deployment("web", {"a1": 2})
    world = surging(scene, requestRoom=True)

    world.run(MINUTE, until=in_phase(world, "waiting"))

    [pending] = [pod for pod in world.cluster.pods() if not pod["spec"].get("nodeName")]
    off_spot = {"key": "karpenter.sh/capacity-type", "operator": "NotIn", "values": ["spot"]}
    assert json.dumps(off_spot) in json.dumps(pending["spec"]["affinity"])
    assert "cloud.google.com" not in json.dumps(pending["spec"]["affinity"])
    assert names.APPLIED in pending["metadata"]["annotations"]


def test_a_change_to_a_quota_wakes_only_the_workloads_that_are_blocked(monkeypatch):
    scene = stacked()
    scene.deployment("even", {"a1": 1, "b1": 1})
    scene.add(named("v1", "ResourceQuota", "team", "shop", status={"hard": {"pods": 4}, "used": {"pods": 4}}))
    world = surging(scene, method="auto")
    world.run(MINUTE)
    assert world.reasons() == {"CannotSurge"}
    looked_at, survey = set(), leader.survey
    monkeypatch.setattr(
        leader, "survey", lambda tops, *rest: looked_at.update(it.name for it in tops) or survey(tops, *rest)
    )

    world.cluster.patch(world.cluster.get("ResourceQuota", "team", "shop"), {"status": {"hard": {"pods": 5}}})
    world.run(MINUTE, until=world.results)

    assert (world.results(), looked_at) == ({"succeeded": 1}, {"web"})


def test_workloads_that_share_a_full_quota_do_not_wait_for_each_other_for_ever():
    scene = stacked()
    scene.deployment("api", {"a1": 2})
    scene.add(named("v1", "ResourceQuota", "team", "shop", status={"hard": {"pods": 4}, "used": {"pods": 4}}))
    world = surging(scene)

    world.run(5 * MINUTE)

    assert world.results()["succeeded"] == 2
    assert world.cluster.by_node("api") == world.cluster.by_node("web") == {"a1": 1, "b1": 1}
