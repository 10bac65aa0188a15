"""ResourceQuotas and autoscalers that leave no room for a surge's extra pod."""

import pytest

from tests.builders import container, named
from tests.policies.scenes import Scene, ago, config, messages, reasons

SIZED = {"containers": [container(cpu="100m", limits={"memory": "1Gi"})]}


def stacked(replicas=2, *, budget=False):
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": replicas}, **SIZED)
    if budget:
        scene.budget("web", "web", 1)
    return scene


def limit(scene, key, used, hard, **spec):
    status = {"hard": {key: hard}, "used": {key: used}}
    scene.add(named("v1", "ResourceQuota", "team", "shop", spec=spec, status=status))


def outcome(scene, method="auto"):
    """The first move's method, or else the reason."""
    web = scene.plan(config(rebalance={"method": method}))["web"]
    return web["moves"][0]["method"] if web["moves"] else f"{reasons(web)[0]}: {messages(web)}"


@pytest.mark.parametrize(
    ("key", "used", "full", "enough"),
    [
        ("pods", "2", "2", "3"),
        ("count/pods", "2", "2", "3"),
        ("cpu", "200m", "299m", "0.3"),
        ("requests.cpu", "900m", "999m", "1"),
        ("requests.memory", "2Gi", "3071Mi", "3Gi"),
        ("limits.memory", "2Gi", "3071Mi", "3Gi"),
    ],
)
def test_a_workload_is_surged_only_if_one_more_pod_fits_the_quota(key, used, full, enough):
    tight, roomy = stacked(), stacked()
    limit(tight, key, used, full)
    limit(roomy, key, used, enough)
    assert outcome(tight) == f"CannotSurge: ResourceQuota team has no room for one more pod ({key}: {full})"
    assert outcome(roomy) == "surge"


@pytest.mark.parametrize(
    ("key", "spec"), [("pods", {"scopes": ["BestEffort"]}), ("services", {}), ("limits.cpu", {})]
)
def test_a_quota_that_may_not_count_the_pod_is_left_to_the_rollback(key, spec):
    limit(scene := stacked(), key, "2", "2", **spec)
    assert outcome(scene) == "surge"


@pytest.mark.parametrize("method", ["auto", "evict", "surge"])
@pytest.mark.parametrize(
    ("key", "hard", "expected"),
    [("pods", "2", "evict"), ("pods", "1", "NoRoom: ResourceQuota team would have no room")],
)
def test_a_pod_is_evicted_first_only_if_its_replacement_will_fit_the_quota(method, key, hard, expected):
    limit(scene := stacked(budget=True), key, "2", hard)
    assert outcome(scene, method).startswith(expected)


def test_a_pod_that_is_older_than_a_quota_which_would_refuse_it_is_not_evicted():
    limit(scene := stacked(), "limits.cpu", "0", "10")
    assert "does not state its limits.cpu" in outcome(scene, "evict")


def test_a_pod_is_not_evicted_while_another_workload_waits_for_the_quota():
    limit(scene := stacked(), "pods", "2", "2")
    scene.deployment("api", {})
    failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}
    scene.find("ReplicaSet", "api-h1")["status"] = {"conditions": [failure]}
    assert "ReplicaSet shop/api-h1 may take the replacement's room" in outcome(scene, "evict")


@pytest.mark.parametrize(("gone_in", "expected"), [(30, "NotSettled"), (-30, "evict")])
def test_room_that_a_terminating_pod_is_about_to_free_is_waited_for(gone_in, expected):
    limit(scene := stacked(budget=True), "pods", "3", "3")
    scene.pod("old", "b1")["metadata"]["deletionTimestamp"] = ago(-gone_in)
    assert outcome(scene).startswith(expected)


@pytest.mark.parametrize("method", ["auto", "evict"])
@pytest.mark.parametrize("hard", ["many", ["2"]])
def test_an_unreadable_quota_is_named_and_nothing_moves(method, hard):
    limit(scene := stacked(budget=True), "pods", "2", hard)
    assert outcome(scene, method).startswith("CannotPredict: ResourceQuota team is unreadable")


@pytest.mark.parametrize(
    ("resource", "target", "current", "replicas", "most", "kept"),
    [
        ("memory", {"averageUtilization": 80}, {"averageUtilization": 64}, 3, 10, True),
        ("memory", {"averageUtilization": 80}, {"averageUtilization": 60}, 3, 10, False),
        ("memory", {"averageValue": "1Gi"}, {"averageValue": "900Mi"}, 3, 10, True),
        ("memory", {"averageValue": "1Gi"}, {"averageValue": "500Mi"}, 3, 10, False),
        ("memory", {"averageUtilization": 80}, {}, 3, 10, True),
        ("memory", {"averageUtilization": 80}, {"averageUtilization": 64}, 3, 3, False),
        ("memory", {"averageUtilization": 80}, {"averageUtilization": 76}, 9, 20, False),
        ("cpu", {"averageUtilization": 80}, {"averageUtilization": 64}, 3, 10, False),
    ],
)
def test_an_autoscaler_that_would_keep_the_extra_pod_forbids_a_surge(
    resource, target, current, replicas, most, kept
):
    scene = stacked(replicas)
    spec = {
        "scaleTargetRef": {"kind": "Deployment", "name": "web"},
        "maxReplicas": most,
        "metrics": [{"resource": {"name": resource, "target": target}}],
    }
    status = {"currentMetrics": [{"resource": {"name": resource, "current": current}}]}
    scene.add(named("autoscaling/v2", "HorizontalPodAutoscaler", "web", "shop", spec=spec, status=status))
    assert outcome(scene).startswith("CannotSurge: HorizontalPodAutoscaler web" if kept else "surge")
