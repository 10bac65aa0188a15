"""A replacement that is stuck keeps its budget shut."""

import pytest

from podspread import policies
from podspread.policies.drains import forecast
from podspread.policies.drains.roll import Roll
from podspread.policies.eviction.context import Context
from tests import builders as make
from tests.policies.drains.asking import blocks, guard, preflight, workload
from tests.policies.drains.pools import blocks_of
from tests.policies.drills.gates import add_webhook, configuration, exempting, rule
from tests.policies.scenes import NOW, Scene, ago, ready
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

APART = make.affinity(apart=[make.term("web", HOSTNAME)])
ONE_EACH = {"a1": 1, "b1": 1, "c1": 1}


def guarded(placed, *others, **options) -> Scene:
    scene = Scene(*placed, *others)
    scene.deployment("web", placed, **options)
    guard(scene, "web")
    return scene


def with_volumes(reach) -> Scene:
    scene = Scene(*ONE_EACH)
    scene.stateful_set("db", ONE_EACH)
    guard(scene, "db")
    for pod in scene.pods("db"):
        name = pod["metadata"]["name"]
        pod["spec"]["volumes"] = make.mounts(name)
        scene.objects += make.disk(name, "shop", nodes=reach(pod["spec"]["nodeName"]))
    return scene


@pytest.mark.parametrize(
    ("placed", "replace", "expected"),
    [
        ({"a1": 2, "b1": 2}, "surge", []),
        ({"a1": 2, "b1": 2}, "in-place", [("a1", "NoRoom"), ("b1", "NoRoom")]),
        ({"a1": 2, "b1": 2}, "none", [("a1", "NoMatchingNode"), ("b1", "NoMatchingNode")]),
    ],
)
def test_full_nodes_drain_only_if_another_joins_first(placed, replace, expected):
    assert blocks(preflight(guarded(placed, cpu=8), replace=replace)) == expected


@pytest.mark.parametrize("replace", ["surge", "in-place"])
def test_replicas_that_fill_every_host_roll_one_at_a_time(replace):
    result = preflight(guarded(ONE_EACH, affinity=APART), replace=replace)

    assert blocks(result) == []
    assert workload(result, "web")["fewestReady"] == 2


def test_two_nodes_at_once_may_leave_them_no_host():
    result = preflight(guarded(ONE_EACH, affinity=APART), replace="in-place", at_once=2)

    assert blocks(result) == [("b1", "PodAffinity?")]


@pytest.mark.parametrize(("spare", "expected"), [([], [("b1", "PodAffinity")]), (["d1"], [])])
def test_retired_nodes_drain_if_no_more_pods_stay_pending_than_the_budget_allows(spare, expected):
    scene = guarded(ONE_EACH, *spare, affinity=APART)

    assert blocks(preflight(scene, "a1", "b1", replace="none")) == expected


@pytest.mark.parametrize(
    ("replace", "policy", "expected"),
    [
        ("surge", "Ignore", []),
        ("in-place", "Ignore", [("a1", "TopologySpread")]),
        ("none", "Ignore", [("a1", "TopologySpread")]),
        ("in-place", "Honor", []),
        ("none", "Honor", []),
    ],
)
def test_a_cordoned_zone_still_counts_for_a_required_spread_unless_it_honours_taints(
    replace, policy, expected
):
    spread = objects.spread("web", ZONE, when="DoNotSchedule") | {"nodeTaintsPolicy": policy}
    scene = guarded({"a1": 2, "b1": 2, "c1": 2}, topologySpreadConstraints=[spread])

    assert blocks(preflight(scene, "a1", replace=replace)) == expected


def test_a_pod_may_slip_past_min_domains_before_a_cordoned_node_is_tainted():
    spread = objects.spread("web", ZONE, when="DoNotSchedule") | {
        "nodeTaintsPolicy": "Honor",
        "minDomains": 3,
    }
    scene = guarded({"a1": 2, "b1": 2, "c1": 1}, topologySpreadConstraints=[spread])

    assert blocks(preflight(scene, "a1", replace="in-place")) == [("a1", "TopologySpread?")]


@pytest.mark.parametrize("replace", ["surge", "in-place"])
def test_a_zonal_volume_follows_its_node(replace):
    assert blocks(preflight(with_volumes(lambda node: make.in_zones(node[0])), replace=replace)) == []


@pytest.mark.parametrize("key", [HOSTNAME, "topology.topolvm.io/node"])
def test_a_local_volume_survives_only_an_upgrade_in_place(key):
    scene = with_volumes(lambda node: make.node_terms(make.expression(key, "In", node)))
    for name in ONE_EACH:
        scene.find("Node", name)["metadata"]["labels"][key] = name

    surged = preflight(scene)

    assert blocks(surged) == [("b1", "VolumePinned"), ("c1", "VolumePinned")]
    assert [each["reason"] for each in workload(surged, "db")["stuck"]] == ["VolumePinned"]
    assert blocks(preflight(scene, replace="in-place")) == []


def test_room_that_another_workload_may_take_first_is_contended():
    scene = guarded({"a1": 2}, "b1", cpu=4)
    assert blocks(preflight(scene, "a1", replace="none")) == []

    scene.deployment("batch", {"a1": 1}, cpu=8)
    scene.deployment("cache", {"b1": 1}, cpu=6)
    assert blocks(preflight(scene, "a1", replace="none")) == [("a1", "NoRoom?")]


def test_a_pending_pod_may_take_the_node_that_joins():
    scene = guarded({"a1": 2}, cpu=8)
    scene.deployment("starved", {"": 1}, cpu=16)

    assert blocks(preflight(scene)) == [("a1", "NoRoom?")]


def test_a_template_that_has_outgrown_every_node_hangs_a_surge():
    scene = guarded({"a1": 2})
    scene.find("ReplicaSet", "web-h1")["spec"]["template"] = objects.template("web", cpu=32)

    assert blocks(preflight(scene)) == [("a1", "NoRoom")]


def test_nodes_that_an_upgrade_has_cordoned_already_are_replaced_by_open_ones():
    scene = guarded(ONE_EACH, affinity=APART)
    for name in ONE_EACH:
        scene.cordon(name, since=60)

    assert blocks(preflight(scene)) == []


@pytest.mark.parametrize(("hard", "expected"), [("3", []), ("2", [("b1", "NoRoom?")])])
def test_a_full_quota_admits_a_replacement_and_one_that_is_exceeded_does_not(hard, expected):
    scene = guarded(ONE_EACH)
    status = {"hard": {"pods": hard}, "used": {"pods": "3"}}
    metadata = {"name": "team", "namespace": "shop"}
    scene.add({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "status": status})

    assert blocks(preflight(scene)) == expected


def test_retiring_every_node_is_not_blamed_on_a_node_selector():
    scene = guarded(ONE_EACH)

    assert blocks_of(preflight(scene, replace="none"))[0]["message"].endswith("no node is left for it")


def test_a_pod_of_another_scheduler_is_never_said_to_come_back():
    assert blocks(preflight(guarded(ONE_EACH, schedulerName="volcano"))) == [("b1", "CannotPredict?")]


@pytest.mark.parametrize(
    ("fields", "has_budget", "expected"),
    [
        ({}, False, ["WebhookDown?"]),
        ({}, True, []),
        ({"namespaceSelector": exempting("gate")}, False, []),
        ({"failurePolicy": "Ignore"}, False, []),
        ({"namespaceSelector": exempting("gate"), "rules": [rule("pods/eviction")]}, False, ["WebhookDown?"]),
        ({"rules": [rule("nodes", operations=["UPDATE"])]}, False, ["WebhookDown?"]),
    ],
)
def test_a_webhook_blocks_a_drain_that_may_take_down_all_its_pods(fields, has_budget, expected):
    scene = guarded(ONE_EACH)
    add_webhook(scene, "gate", {"a1": 1, "b1": 1}, **fields)
    if has_budget:
        scene.add(objects.budget("gate", "gate", minAvailable=1))

    assert [reason for _, reason in blocks(preflight(scene))] == expected


def test_a_webhook_for_evictions_that_is_down_already_fails_every_drain():
    scene = guarded({"a1": 1, "b1": 1})
    scene.add(configuration("gone", rules=[rule("pods/eviction")]))

    assert blocks(preflight(scene)) == [("a1", "WebhookDown"), ("b1", "WebhookDown")]


def test_a_pod_that_may_never_end_holds_its_node_up():
    scene = Scene(*ONE_EACH)
    scene.deployment("web", ONE_EACH)
    scene.find("Node", "a1")["status"]["conditions"] = ready(False)
    for pod, since in zip(scene.pods("web")[1:], (3600, -30), strict=True):
        pod["metadata"]["deletionTimestamp"] = ago(since)

    assert blocks(preflight(scene)) == [("a1", "WaitsForNode?"), ("b1", "WaitsForPod?")]


@pytest.mark.parametrize("replace", ["surge", "in-place", "none"])
def test_the_snapshot_is_left_as_it_was(replace):
    snapshot = guarded({"a1": 2, "b1": 2}, cpu=8).snapshot()

    def state():
        return list(snapshot.nodes), sorted(snapshot.pods, key=lambda pod: pod.name)

    before = state()
    first, second = (
        policies.preflight(snapshot, policies.load_config(), replace=replace, now=NOW) for _ in "12"
    )

    assert state() == before
    assert blocks_of(first.to_dict()) == blocks_of(second.to_dict())


def test_progress_only_moves_forwards():
    snapshot, shares = guarded(ONE_EACH).snapshot(), []
    roll = Roll.of(snapshot.nodes, labels=(), replace="surge", at_once=1)

    forecast(Context(snapshot=snapshot, config=policies.load_config(), now=NOW), roll, progress=shares.append)

    assert shares == sorted(shares)
    assert shares[0] == 0 < shares[-1] < 1
