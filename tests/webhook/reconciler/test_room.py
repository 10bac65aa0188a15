"""A pinned replacement waits for an autoscaler's node."""

import json

import pytest

from podspread.policies import names
from podspread.webhook import cleanup
from podspread.webhook.cluster.api import Api
from tests.builders import REQUIRED
from tests.policies.scenes import TIGHT, Scene, config
from tests.sandbox import objects
from tests.sandbox.objects import ZONE
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.surging import check_tidy, identities, in_phase, is_detach, leaving, surging
from tests.webhook.reconciler.world import HOUR, MINUTE, crash, is_ledger_write, stacked

WITH_ZONE_B = TIGHT | {"zone": {"topologyKey": ZONE, "domains": ["a", "b"]}}


def zone_b_is_full(*namespaces):
    scene = stacked(2, *namespaces)
    scene.pod("filler", "b1", cpu="16")
    return scene


def one_node():
    scene = Scene("a1")
    scene.deployment("web", {"a1": 2})
    return scene


def asking(scene=None, top=None, **options):
    return surging(scene or zone_b_is_full(), top, requestRoom=True, **options)


def pending(world):
    return [pod for pod in world.cluster.all("Pod") if not pod["spec"].get("nodeName")]


def waiting(world):
    world.run(2 * HOUR, until=in_phase(world, "waiting"))
    return world


def says(world, reason, component="cluster-autoscaler"):
    [pod] = pending(world)
    metadata = {"name": f"{reason}-{component}", "namespace": "shop"}
    fields = {"reason": reason, "message": f"from {component}", "source": {"component": component}}
    about = {"involvedObject": {"uid": pod["metadata"]["uid"]}, "lastTimestamp": world.cluster.timestamp}
    world.cluster.create({"apiVersion": "v1", "kind": "Event", "metadata": metadata} | fields | about)


def add_node(world, name, **options):
    node = objects.node(name, **options)
    node["status"]["conditions"][0]["lastTransitionTime"] = world.cluster.timestamp
    return world.cluster.create(node)


def remove_node(world, node):
    world.cluster.remove(node)
    for pod in world.cluster.pods():
        if pod["spec"].get("nodeName") == node["metadata"]["name"]:
            world.cluster.remove(pod)


@pytest.mark.parametrize(
    ("scene", "spread", "node"),
    [(zone_b_is_full, None, "b2"), (one_node, WITH_ZONE_B, "b2"), (one_node, None, "a2")],
    ids=["the zone is full", "the zone has no node", "all share the only node"],
)
def test_the_node_comes_and_the_replica_moves(scene, spread, node):
    world = waiting(asking(scene(), spread=spread))
    world.run(10 * MINUTE)
    [pod] = pending(world)
    assert objects.HOSTNAME not in json.dumps(pod["spec"].get("affinity"))
    assert (world.reasons(), "schedulingGates" in pod["spec"]) == ({"WaitingForRoom"}, False)

    add_node(world, node)
    world.run(10 * MINUTE)

    check_tidy(world, fewest_ready=2)
    assert (world.cluster.by_node(), world.results(), world.reasons()) == (
        {"a1": 1, node: 1},
        {"succeeded": 1},
        set(),
    )


def test_the_pin_narrows_each_of_the_authors_terms():
    terms = [
        {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": [os]}]}
        for os in ("linux", "x")
    ]
    scene = stacked(2, affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})
    scene.pod("filler", "b1", cpu="16")

    [pod] = pending(waiting(asking(scene)))

    pinned = pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [[each.get("values") for each in term["matchExpressions"]] for term in pinned] == [
        [["linux"], None, ["b"]],
        [["x"], None, ["b"]],
    ]


@pytest.mark.parametrize(
    ("reason", "component"), [("NotTriggerScaleUp", "cluster-autoscaler"), ("FailedScheduling", "karpenter")]
)
def test_with_no_node_group_it_is_rolled_back_and_says_what_the_autoscaler_said(reason, component):
    world = asking()
    before = identities(world)
    says(waiting(world), reason, component)
    says(world, "FailedScheduling", "default-scheduler")

    world.run(14 * MINUTE)
    assert world.results() == {}
    world.run(MINUTE + 30)

    check_tidy(world, fewest_ready=2)
    assert (identities(world), world.results(), world.reasons()) == (
        before,
        {"rolled_back": 1},
        {"BackingOff"},
    )
    for event in ("WaitingForRoom", "MoveRolledBack"):
        assert any(f"{reason}: from {component}" in each["message"] for each in world.cluster.events(event))


def test_a_pinned_pod_is_removed_at_once_when_the_old_pod_dies_even_under_the_emergency_stop():
    world = waiting(asking())
    world.run(MINUTE)

    world.cluster.pause()
    world.cluster.remove(leaving(world)[0])
    world.run(3)

    check_tidy(world, fewest_ready=1)


def test_the_wait_ends_when_the_old_pod_turns_unready():
    world = waiting(asking())

    world.cluster.set_ready(leaving(world)[0], False)
    world.run(3)

    assert (world.results(), pending(world), leaving(world)) == ({"rolled_back": 1}, [], [])


def scale_up(cluster):
    cluster.scale(5)


def lose_the_sibling(cluster):
    cluster.remove(next(pod for pod in cluster.pods() if names.LEAVING not in pod["metadata"]["annotations"]))


@pytest.mark.parametrize("change", [scale_up, lose_the_sibling])
def test_a_sibling_that_is_created_at_the_same_moment_is_not_left_pinned(change):
    world = asking()
    world.run(1, until=lambda: leaving(world))
    change(world.cluster)
    world.cluster.tick()
    assert len(pending(world)) == 2

    world.run(10)

    assert len(pending(world)) == 1


def test_waiting_takes_no_move_slot():
    scene = zone_b_is_full()
    scene.deployment("small", {"a1": 2}, cpu="0")
    world = asking(scene, {"reconciler": {"maxConcurrentMoves": 1}})
    world.cluster.annotate(small := world.cluster.get("Deployment", "small", "shop"), {names.PAUSED: "true"})
    waiting(world)

    world.cluster.annotate(small, {names.PAUSED: None})
    world.run(MINUTE)

    assert (world.cluster.by_node("small"), world.reasons()) == ({"a1": 1, "b1": 1}, {"WaitingForRoom"})


def test_requests_have_their_own_hourly_limit():
    world = asking(
        zone_b_is_full("shop", "two", "three"),
        {"reconciler": {"maxRoomRequestsPerHour": 2}},
        roomTimeout="1m",
    )

    world.run(59 * MINUTE)
    assert (world.results(), world.metric("workload_blocked", reason="MoveBudget") > 0) == (
        {"rolled_back": 2},
        True,
    )
    assert world.cluster.ledger.room_requests
    world.run(5 * MINUTE)
    assert world.results() == {"rolled_back": 4}

    world.cluster.pause()
    world.run(HOUR + 2 * MINUTE)
    assert not world.cluster.ledger.room_requests


def test_after_its_node_was_removed_three_times_no_more_is_asked_for_until_someone_acts():
    world = asking()
    for _ in range(3):
        node = add_node(waiting(world), "b2")
        world.run(10 * MINUTE)
        remove_node(world, node)

    world.restart()
    world.run(72 * HOUR)

    assert (world.results(), world.reasons()) == ({}, {"BackingOff", "NoRoom"})
    assert any("kubectl rollout restart" in each["message"] for each in world.cluster.events("BackingOff"))
    world.cluster.scale(0)
    world.run(MINUTE)
    world.cluster.scale(2)
    waiting(world)


def test_losing_several_nodes_at_once_counts_once():
    scene = Scene("a1")
    scene.deployment("web", {"a1": 8})
    world = asking(scene, spread={"zone": {"topologyKey": ZONE, "domains": list("abcd")}})
    nodes = []
    for name in ("b1", "c1", "d1"):
        nodes.append(add_node(waiting(world), name, cpu=1))
        world.run(MINUTE, until=lambda: not in_phase(world, "waiting")())
    world.run(20 * MINUTE)
    assert world.cluster.by_node() == {"a1": 2, "b1": 2, "c1": 2, "d1": 2}

    for node in nodes:
        remove_node(world, node)

    waiting(world)


def test_nodes_that_lasted_a_day_are_forgotten():
    world = asking()
    for lasts in (10 * MINUTE, 10 * MINUTE, 25 * HOUR):
        node = add_node(waiting(world), "b2")
        world.run(lasts)
        remembered = world.cluster.ledger.bought
        remove_node(world, node)

    assert not remembered
    waiting(world)


def test_a_second_node_takes_its_share_of_the_replicas_not_only_the_pinned_one():
    scene = Scene("a1")
    scene.deployment("web", {"a1": 6})
    world = waiting(asking(scene))

    add_node(world, "a2")
    world.run(10 * MINUTE)

    check_tidy(world, fewest_ready=6)
    assert world.cluster.by_node() == {"a1": 3, "a2": 3}


def test_the_webhook_pins_no_pod_while_no_reconciler_runs_to_remove_it():
    world = asking()
    with world.once(is_detach, crash):
        world.run(1, until=lambda: world.crashes)
    world.process.leading = world.cluster.lease_is_fresh = False

    world.cluster.scale(3)
    world.run(5)

    assert world.cluster.by_node() == {"a1": 3}


def test_pinning_stops_after_a_crash_even_if_the_old_pod_cannot_be_patched():
    world = asking()
    with world.once(is_detach, crash):
        world.run(1, until=lambda: world.crashes)

    with world.cluster.fault(lambda it: it.method == "PATCH" and "/pods/" in it.path, status(403)):
        world.cluster.remove(world.cluster.pods()[-1])
        world.cluster.tick()
        assert pending(world)
        world.run(3)

    check_tidy(world, fewest_ready=1)


def test_a_pinned_pod_is_removed_when_the_old_pod_dies_even_if_the_ledger_cannot_be_written():
    world = waiting(asking())

    with world.cluster.fault(is_ledger_write, status(403)):
        world.cluster.remove(leaving(world)[0])
        world.run(5)
        assert world.cluster.by_node() == {"a1": 2}


def test_the_wait_ends_when_the_pinned_pod_takes_the_quota_that_a_sibling_needs():
    world = waiting(asking())

    world.cluster.quota_full.add("shop")
    lose_the_sibling(world.cluster)
    world.run(5)

    assert (world.results(), pending(world), leaving(world)) == ({"rolled_back": 1}, [], [])


def test_the_wait_ends_when_request_room_is_turned_off():
    world = waiting(asking())

    world.restart(config(rebalance={"method": "surge"}))
    world.run(10)

    check_tidy(world, fewest_ready=2)
    assert world.results() == {"rolled_back": 1}


def test_a_pod_whose_template_says_that_it_is_pinned_is_left_alone():
    """Someone has copied a pod's annotations. Its ReplicaSet would recreate it as fast as we removed it."""
    copied = pending(waiting(asking()))[0]["metadata"]["annotations"]
    scene = Scene("a1")
    scene.deployment("web", {"": 1}, cpu="99", annotations=copied)
    world = asking(scene)

    world.run(MINUTE)
    assert [each for each in world.cluster.requests if "/pods/" in each.path] == []
    list(cleanup.release_pods(Api(world.cluster)))
    assert world.evictions() == 0
