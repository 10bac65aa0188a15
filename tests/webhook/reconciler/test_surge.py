"""The replacement starts first. Whatever happens meanwhile, the old pod is evicted or put back."""

import json
import math
from collections import Counter

import pytest

from podspread.policies import kinds, names
from podspread.policies.formats.redaction import redacted
from podspread.webhook import cleanup
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.installation import Installation
from tests.policies.planner.test_cases import SOFT, TWELVE_CASES, placement
from tests.policies.scenes import Scene, config, ready, reference
from tests.sandbox import objects
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.surging import (
    NO_RIGHT,
    check_tidy,
    identities,
    in_phase,
    is_detach,
    is_handover,
    is_put_back,
    leaving,
    surging,
)
from tests.webhook.reconciler.test_crashes import is_not_an_event, nth
from tests.webhook.reconciler.world import MINUTE, crash, is_eviction, stacked


@pytest.mark.parametrize("budget", [None, {"maxUnavailable": 0}, {"minAvailable": "100%"}])
@pytest.mark.parametrize(
    ("replicas", "nodes", "evictions"), [(2, {"a1": 1, "b1": 1}, 1), (6, {"a1": 2, "b1": 2, "c1": 2}, 4)]
)
def test_replicas_are_separated_with_none_down_and_one_extra(replicas, nodes, evictions, budget):
    scene = Scene(*nodes)
    scene.deployment("web", {"a1": replicas})
    if budget:
        scene.add(objects.budget("web", "shop", **budget))
    world = surging(scene)

    world.run(10 * MINUTE)

    check_tidy(world, fewest_ready=replicas)
    assert (world.cluster.by_node(), world.results()) == (nodes, {"succeeded": evictions})
    assert (world.evictions(), world.cluster.most_live["shop", "web"]) == (evictions, replicas + 1)
    assert len(world.cluster.events("Moving")) == 2 * evictions


@pytest.mark.parametrize("rules", [{}, SOFT], ids=["no rules", "soft rules"])
@pytest.mark.parametrize(("start", "change", "zones", "evictions", "blocked"), TWELVE_CASES)
def test_the_twelve_rebalancing_cases_end_as_well_with_none_down(
    start, change, zones, evictions, blocked, rules
):
    if blocked == ["DisruptionBudget"]:  # A surge opens the budget.
        zones, evictions, blocked = [2, 2, 2], 2, []
    scene = Scene(*placement(start))
    scene.deployment("web", placement(start), **rules)
    if change:
        change(scene)
    world = surging(scene)
    foretold = scene.plan(world.cluster.config)["web"]["moves"]

    world.run(10 * MINUTE)

    check_tidy(world, fewest_ready=sum(zones))
    by_zone = Counter(node[0] for node in world.cluster.by_node().elements())
    assert sorted(by_zone.values(), reverse=True) == list(filter(None, zones))
    assert (world.evictions(), sorted(world.reasons())) == (evictions, blocked)
    assert [move["method"] for move in foretold] == ["surge"] * evictions


def test_the_old_pod_serves_until_min_ready_seconds_have_passed():
    scene = stacked()
    scene.find("ReplicaSet", "web-h1")["spec"]["minReadySeconds"] = 30
    world = surging(scene)

    world.run(29)
    assert world.evictions() == 0
    world.run(10, until=world.evictions)


def never_ready(cluster):
    cluster.ready_after["shop"] = math.inf


def full_quota(cluster):
    cluster.quota_full.add("shop")


def bad_landing(cluster):
    cluster.ignores_preferences = True


@pytest.mark.parametrize(
    ("fault", "within", "why"),
    [
        (never_ready, 6 * MINUTE, "did not become available"),
        (full_quota, 5, "exceeded quota: team"),
        (bad_landing, 10, "would not help"),
    ],
)
def test_a_surge_that_does_not_work_leaves_the_same_pods_and_backs_off(fault, within, why):
    world = surging(stacked(4))
    before = identities(world)
    fault(world.cluster)

    world.run(within, until=world.results)
    world.run(30)

    check_tidy(world, fewest_ready=4)
    assert (identities(world), world.evictions(), world.results()) == (before, 0, {"rolled_back": 1})
    assert (world.reasons(), why in world.cluster.events("MoveRolledBack")[0]["message"]) == (
        {"BackingOff"},
        True,
    )


def test_no_sibling_is_lost_when_a_ready_replacement_is_rolled_back():
    """The ReplicaSet would delete a pod from the crowded node, and the replacement is alone on its own."""
    world = surging()
    before = identities(world)

    with world.cluster.fault(is_eviction, status(403)):
        world.run(6 * MINUTE, until=world.results)
        world.run(30)

    assert (identities(world), world.results()) == (before, {"rolled_back": 1})


def midway(world=None):
    """The old pod is out of its ReplicaSet, and its replacement is starting."""
    world = world or surging(stacked(4))
    world.cluster.ready_after["shop"] = 20
    world.run(5, until=in_phase(world, "replaced"))
    return world


def roll_out(cluster):
    old = cluster.get("ReplicaSet", "web-h1", "shop")
    new = json.loads(json.dumps(old).replace("h1", "h2"))
    del new["metadata"]["uid"]
    cluster.create(new)
    cluster.scale(0)
    cluster.patch(cluster.get("Deployment", "web", "shop"), {"spec": {"replicas": 4}})


def roll_out_and_prune(cluster):
    roll_out(cluster)
    cluster.tick()
    cluster.remove(cluster.get("ReplicaSet", "web-h1", "shop"))


@pytest.mark.parametrize(
    ("change", "fewest_ready"),
    [
        (lambda it: it.scale(2), 2),
        (lambda it: it.scale(0), 0),
        (roll_out, 0),
        (roll_out_and_prune, 0),
    ],
    ids=["down", "to zero", "rollout", "its ReplicaSet is deleted"],
)
def test_a_change_to_the_deployment_in_the_middle_leaves_no_pod_of_ours(change, fewest_ready):
    world = midway()

    change(world.cluster)
    world.run(40)

    check_tidy(world, fewest_ready=fewest_ready)
    assert world.results() == {"superseded": 1}
    assert len({pod["metadata"]["labels"][names.TEMPLATE_HASH] for pod in world.cluster.pods()}) <= 1


@pytest.mark.parametrize("how", ["remove", "terminate"])
def test_no_second_pod_is_taken_when_the_old_one_dies_in_the_middle(how):
    world = midway()

    getattr(world.cluster, how)(leaving(world)[0])
    world.run(40)

    check_tidy(world, fewest_ready=3)
    assert (world.results(), world.evictions()) == ({"superseded": 1}, 0)


def test_the_old_pod_stays_while_a_sibling_is_unready():
    world = midway()
    sibling = next(pod for pod in world.cluster.pods() if pod not in leaving(world))

    world.cluster.set_ready(sibling, False)
    world.run(MINUTE)
    assert world.evictions() == 0

    world.cluster.set_ready(sibling, True)
    world.run(10, until=world.evictions)


def test_a_replacement_that_failed_unseen_is_noticed_before_the_eviction():
    world = midway()
    world.run(30, until=lambda: world.cluster.pods()[-1]["status"]["phase"] == "Running")

    world.process.stall_watches()
    world.cluster.set_ready(world.cluster.pods()[-1], False)
    world.run(30)

    assert world.evictions() == 0


def delete_the_ledger(world):
    world.cluster.pause("shop")
    world.cluster.remove(world.cluster.get("ConfigMap", "podspread-state", HOME))


def damage_the_ledger(world):
    world.cluster.patch(
        world.cluster.get("ConfigMap", "podspread-state", HOME), {"data": {"state.json": "{"}}
    )


def emergency_stop(world):
    world.cluster.pause()


def opt_out(world):
    world.cluster.patch(
        world.cluster.get("Namespace", "shop"), {"metadata": {"labels": {names.POLICY: None}}}
    )


def upgrade_to_observe(world):
    world.restart(config(mode="observe"))


def upgrade_hook(world):
    assert not any(outcome.failed for outcome in cleanup.end_surges(Api(world.cluster), Installation()))
    assert (leaving(world), world.cluster.ledger.moves) == ([], {})


def uninstall(world):
    world.process.leading = False
    assert not any(outcome.failed for outcome in cleanup.release_pods(Api(world.cluster)))


@pytest.mark.parametrize(
    "event",
    [
        delete_the_ledger,
        damage_the_ledger,
        emergency_stop,
        opt_out,
        upgrade_to_observe,
        upgrade_hook,
        uninstall,
    ],
)
def test_the_old_pod_is_put_back_after(event, monkeypatch):
    monkeypatch.setattr(cleanup.time, "sleep", lambda seconds: None)
    world = surging(stacked(4))
    monkeypatch.setattr(cleanup.time, "time", lambda: world.cluster.now)
    before = identities(world)
    midway(world)

    event(world)
    world.run(4 * MINUTE)

    assert (identities(world), world.evictions(), world.cluster.fewest_ready["shop", "web"]) == (before, 0, 4)


def test_do_not_evict_still_holds_even_if_it_comes_in_the_middle():
    world = midway(surging())
    for pod in world.cluster.pods():
        world.cluster.annotate(pod, {names.DO_NOT_EVICT: "true"})

    world.run(5 * MINUTE)

    check_tidy(world, fewest_ready=2)
    assert (world.evictions(), world.reasons()) == (0, {"Protected"})


def lose_the_connection(request):
    raise ClusterError("connection reset")


@pytest.mark.parametrize("after", [False, True], ids=["before it arrives", "after it took effect"])
@pytest.mark.parametrize("effect", [crash, lose_the_connection])
@pytest.mark.parametrize("lands", [True, False], ids=["succeeding", "rolled back"])
def test_a_failure_at_any_request_leaves_no_stray_pod_and_takes_none_down(effect, after, lands):
    def fresh():
        world = surging()
        world.cluster.ignores_preferences = not lands
        return world

    (undisturbed := fresh()).run(40)
    for number in range(sum(map(is_not_an_event, undisturbed.cluster.requests))):
        world = fresh()

        with world.once(nth(number, world), effect, after=after):
            world.run(40)

        check_tidy(world, fewest_ready=2)
        assert (world.evictions(), world.cluster.most_live["shop", "web"]) == (lands, 3)


def test_two_brief_refusals_far_apart_do_not_make_it_evict_first():
    world = surging()

    with world.cluster.fault(is_handover, status(403, message=NO_RIGHT)):
        world.run(2)
        world.cluster.pause("shop")
        world.run(5 * MINUTE)
        world.cluster.pause("shop", False)
        world.run(20)
    world.run(MINUTE)

    check_tidy(world, fewest_ready=2)
    assert world.evictions() == 1


def test_a_refused_patch_back_raises_the_alerts_metric_and_is_tried_again():
    world = surging()
    full_quota(world.cluster)

    with world.cluster.fault(is_put_back, status(403)) as refused:
        world.run(30 * MINUTE)
        [stray] = leaving(world)
        assert world.metric("leaving_pod_overdue", namespace="shop", pod=stray["metadata"]["name"]) == 1
        assert (world.results(), len(refused.hits) > 50) == ({"rolled_back": 1}, True)
    world.cluster.pause()
    world.run(20)

    check_tidy(world, fewest_ready=2)
    assert world.metric("leaving_pod_overdue") == 0


def test_a_frozen_leaders_patch_fails_once_the_next_leader_has_taken_over():
    world = surging()
    with world.once(is_detach, crash) as frozen:
        world.run(1, until=lambda: world.crashes)
    world.cluster.pause("shop")
    world.run(10)

    with pytest.raises(ClusterError, match="409"):
        world.cluster.send(frozen.hits[0], timeout=1)


def counted(world):
    """By `plan` on what `dump` would write, and by the metrics."""
    by_name = {kind.name: kind for kind in kinds.CORE}
    (scene := Scene()).objects = [
        json.loads(redacted(by_name[each["kind"]], json.dumps(each).encode()))
        for each in world.cluster.stored.values()
        if each["kind"] in by_name
    ]
    [workload] = scene.plan(world.cluster.config).values()
    skew = world.metric("workload_skew", topology_key=objects.ZONE)
    return workload["replicas"], workload["spread"][0]["now"], skew


def test_plan_and_the_metrics_count_the_old_pod_until_its_replacement_is_ready():
    world = midway(surging())
    assert counted(world) == (2, {"a": 2, "b": 0}, 2)

    with world.cluster.fault(is_eviction, status(429)):
        world.run(30)
    assert (len(leaving(world)), counted(world)) == (1, (2, {"a": 1, "b": 1}, 0))


def test_an_unready_sibling_is_not_counted_as_the_replacement():
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 2, "c1": 1})
    world = midway(surging(scene))

    world.cluster.set_ready(world.cluster.get("Pod", "web-h1-2", "shop"), False)
    world.run(5)
    assert counted(world) == (3, {"a": 2, "b": 0, "c": 1}, 2)
    world.run(30)
    assert counted(world) == (3, {"a": 1, "b": 1, "c": 1}, 0)


def cordon_b1(cluster):
    cluster.cordon("b1")


def remove_b1_soon(cluster):
    taints = [objects.taint("ToBeDeletedByClusterAutoscaler")]
    cluster.patch(cluster.get("Node", "b1"), {"spec": {"taints": taints}})


def fail_b1(cluster):
    cluster.set_ready(cluster.get("Node", "b1"), False)


@pytest.mark.parametrize("change", [cordon_b1, remove_b1_soon, fail_b1])
def test_the_old_pod_is_not_evicted_for_a_replacement_whose_node_is_going(change):
    scene = Scene("a1", "b1", "b2")
    scene.deployment("web", {"a1": 2})
    scene.pod("filler", "b2", cpu="16")
    world = midway(surging(scene))

    change(world.cluster)
    world.run(40)

    check_tidy(world, fewest_ready=2)
    assert (world.evictions(), world.results()) == (0, {"rolled_back": 1})


def test_putting_back_overwrites_no_siblings_own_deletion_cost():
    world = surging(stacked(4, annotations={names.DELETION_COST: "100"}))
    midway(world).cluster.scale(3)  # The ReplicaSet deletes the replacement.
    world.cluster.tick()

    world.run(10)

    costs = [
        each for each in world.cluster.requests if names.OWN_DELETION_COST.encode() in (each.body or b"")
    ]
    assert (costs, leaving(world)) == ([], [])


def test_the_old_pod_goes_when_its_deployment_is_deleted():
    cluster = (world := surging(stacked(4))).cluster
    cluster.scale(4)  # This gives the owners a generation.
    midway(world)

    for kind, name in (("Deployment", "web"), ("ReplicaSet", "web-h1")):
        cluster.remove(cluster.get(kind, name, "shop"))
    world.run(10)

    assert (leaving(world), world.results(), world.cluster.ledger.moves) == ([], {"superseded": 1}, {})


def test_the_old_pod_returns_to_a_replica_set_that_outlives_its_deployment():
    """As after `kubectl delete --cascade=orphan`."""
    cluster = (world := surging(stacked(4))).cluster
    cluster.scale(4)  # This gives the owners a generation.
    midway(world)

    cluster.remove(cluster.get("Deployment", "web", "shop"))
    for orphan in (*leaving(world), cluster.get("ReplicaSet", "web-h1", "shop")):
        cluster.patch(orphan, {"metadata": {"ownerReferences": None}})
    world.run(10)

    assert [pod["metadata"]["ownerReferences"][0]["name"] for pod in cluster.pods()] == ["web-h1"] * 4
    assert (world.evictions(), cluster.fewest_ready["shop", "web"]) == (0, 4)


@pytest.mark.parametrize(
    ("label", "note"),
    [
        ("h1", {}),
        ("h1-leaving", {"replicaSet": "other-h1"}),
        ("h1-leaving", {"version": 2}),
        ("h1-leaving", {"hash": 1}),
    ],
)
def test_an_annotation_that_the_pod_does_not_bear_out_is_ignored(label, note):
    scene = stacked(1)
    text = json.dumps({"version": 1, "move": "x", "replicaSet": "web-h1", "hash": "h1"} | note)
    forged = scene.pod("forged", "b1", labels={names.TEMPLATE_HASH: label}, annotations={names.LEAVING: text})
    forged["metadata"]["ownerReferences"] = reference(scene.find("Deployment", "web"))
    world = surging(scene)

    world.run(MINUTE)

    assert [each for each in world.cluster.requests if "/pods/" in each.path] == []


def forged(replica_set):
    """A pod without an owner that claims to be out of this ReplicaSet."""
    text = json.dumps({"version": 1, "move": "x", "replicaSet": replica_set, "hash": "h1"})
    labels = {"app": "web", names.TEMPLATE_HASH: "h1-leaving"}
    pod = objects.pod("forged", "shop", labels=labels, annotations={names.LEAVING: text}, nodeName="a1")
    return pod | {"status": {"phase": "Running", "conditions": ready(since=0)}}


def test_a_forged_annotation_gets_no_older_replica_deleted():
    world = surging(stacked(1))
    before = identities(world)

    world.cluster.create(forged("web-h1"))
    world.run(MINUTE)

    assert identities(world) == before


def test_a_pod_with_no_owner_and_no_replica_set_is_never_evicted():
    world = surging(stacked(1))

    world.cluster.create(forged("other-h1"))
    world.run(MINUTE)
    assert [each for each in world.cluster.requests if "/pods/" in each.path] == []
    list(cleanup.release_pods(Api(world.cluster)))
    assert world.evictions() == 0
