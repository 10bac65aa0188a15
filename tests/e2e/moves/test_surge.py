"""Moves that start the replacement first. A watch counts serving pods, and the audit log evictions."""

import pytest

from tests.e2e.moves import surging
from tests.e2e.moves.scenes import POOL, key_of
from tests.e2e.moves.surging import Watched, full_zone, is_out
from tests.e2e.moves.test_rebalancing import CASES, Run
from tests.sandbox import objects
from tests.sandbox.autoscaler import Autoscaler
from tests.sandbox.waiting import wait_for

VALUES = surging.VALUES
EVEN = {"a": 1, "b": 1}
RECREATE = {"type": "Recreate"}


def create(scene, kind, spec, api_version="v1"):
    metadata = {"name": "web", "namespace": scene.name}
    return scene.cluster.create({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})


def autoscaler(scene, *zones):
    """It has a group in each of these zones. Its first node in zone b is "b-new1"."""
    groups = [objects.node(scene.node(f"{it}-new"), zone=it, labels={POOL: scene.name}) for it in zones]
    return Autoscaler(scene.api, scene.name, groups)


def priority_class(scene, value) -> str:
    return scene.cluster.add_priority_class(f"{scene.name}-{abs(value)}", value)


# Where no pod has anywhere to go, the method makes no difference, and test_rebalancing.py has the case.
MOVABLE = [name for name, case in CASES.items() if case.evictions or case.max_unavailable == 0]


@pytest.mark.parametrize("name", MOVABLE)
def test_each_way_of_being_skewed_is_repaired_by_as_few_evictions_with_no_replica_down(scene, name):
    case = CASES[name]
    if case.max_unavailable == 0:
        case = case._replace(zones=[2, 2, 2], evictions=2, reasons=())
    run, replicas = Run(scene, case, []), sum(case.start.values())

    scene.start()

    wait_for(lambda: len(scene.evictions()) >= case.evictions)
    scene.rests(run.web, *case.reasons)
    assert sorted(scene.by_zone(run.web).values(), reverse=True) == case.zones
    assert len(scene.evictions()) == case.evictions
    assert (run.availability.minimum, run.availability.maximum) == (replicas, replicas + 1)
    if case.on_each_node:
        assert scene.by_node(run.web) == dict.fromkeys(case.start, case.on_each_node)


def test_a_pair_is_separated_under_a_budget_that_wants_both_and_a_protected_pod_stays(scene):
    scene.cluster.create(objects.budget("web", scene.name, minAvailable="100%"))
    web = Watched(scene)
    kept, moved = web.pods()
    scene.cluster.annotate(kept, {"podspread.dev/do-not-evict": "true"})

    scene.start()

    web.check_moved(EVEN, evictions=1)
    assert scene.evictions() == [moved["metadata"]["name"]]
    assert moved["metadata"]["name"] in scene.told("Moving")
    assert scene.told("MoveSucceeded")


def never_ready(scene):
    scene.cluster.kubelet.delay(scene.name, ready_after="never")


def fill_quota(scene, **spec):
    """A quota for the two pods that there are."""
    create(scene, "ResourceQuota", {"hard": {"pods": "2"}} | spec)
    wait_for(lambda: "exceeded quota" in scene.api.refusal(scene.pod("probe")))


def over_quota(scene):
    """podspread does not evaluate scopes."""
    fill_quota(scene, scopes=["NotTerminating"])


def too_large_for_its_target(scene):
    """podspread does not read LimitRanges, so the replacement lands beside its siblings."""
    scene.api.patch(
        "Node", scene.node("b1"), {"status": {"allocatable": {"memory": "1Gi"}}}, subresource="status"
    )
    create(scene, "LimitRange", {"limits": [{"type": "Container", "defaultRequest": {"memory": "2Gi"}}]})
    wait_for(lambda: "2Gi" in str(scene.api.create(scene.pod("probe"), dry_run=True)["spec"]))


@pytest.mark.parametrize(
    ("obstacle", "policy"),
    [(never_ready, "hasty"), (over_quota, "default"), (too_large_for_its_target, "default")],
)
def test_a_move_that_does_not_work_is_rolled_back_and_backs_off(scene, obstacle, policy):
    web = Watched(scene)
    obstacle(scene)

    scene.start(policy)

    assert scene.told("MoveRolledBack")
    scene.rests(web.workload, "BackingOff")
    web.check_untouched()


def test_a_full_quota_is_named_and_the_surge_starts_once_one_more_pod_fits(scene):
    web = Watched(scene)
    fill_quota(scene)

    scene.start("only")

    scene.ends(web.workload, {"a": 2}, "CannotSurge", evictions=0)
    assert "ResourceQuota web has no room" in scene.told("CannotSurge")
    scene.api.patch("ResourceQuota", "web", {"spec": {"hard": {"pods": "3"}}}, namespace=scene.name)
    web.check_moved(EVEN, evictions=1)


@pytest.mark.parametrize(
    "strategy", [RECREATE, {"rollingUpdate": {"maxSurge": 0}}], ids=["Recreate", "maxSurge"]
)
def test_a_strategy_that_wants_no_extra_pod_is_not_surged(scene, strategy):
    web = Watched(scene, strategy=strategy)

    scene.start("only")

    scene.ends(web.workload, {"a": 2}, "CannotSurge", evictions=0)
    assert web.availability.maximum == 2


SELECTING = {
    "Service": lambda labels: ({"selector": labels, "ports": [{"port": 80}], "clusterIP": "None"}, "v1"),
    "NetworkPolicy": lambda labels: ({"podSelector": {"matchLabels": labels}}, "networking.k8s.io/v1"),
    "PodDisruptionBudget": lambda labels: (
        {"selector": {"matchLabels": labels}, "maxUnavailable": 1},
        "policy/v1",
    ),
}


@pytest.mark.parametrize("kind", SELECTING)
def test_a_pod_that_is_selected_by_its_hash_is_not_surged(scene, kind):
    web = Watched(scene)
    create(scene, kind, *SELECTING[kind](web.pods()[0]["metadata"]["labels"]))

    scene.start("only")

    scene.ends(web.workload, {"a": 2}, "CannotSurge", evictions=0)
    web.check_untouched()


def test_what_cannot_be_surged_is_evicted_first_unless_the_policy_says_only(scene):
    db = scene.place(scene.stateful_set(), {"a1": 2, "b1": 0})
    scene.start("only")
    scene.ends(db, {"a": 2}, "CannotSurge", evictions=0)

    scene.start("default")

    scene.ends(db, EVEN, evictions=1)


MEANWHILE = {
    "a rollout": ({"template": {"metadata": {"annotations": {"restarted": "1"}}}}, 2),
    "scaling in": ({"replicas": 1}, 1),
    "scaling to zero": ({"replicas": 0}, 0),
}


@pytest.mark.parametrize("change", MEANWHILE)
def test_a_change_to_the_deployment_in_the_middle_leaves_no_pod_behind(scene, change):
    spec, fewest = MEANWHILE[change]
    web = Watched(scene)
    web.stall()

    scene.cluster.patch(web.workload, {"spec": spec})

    assert scene.told("MoveSuperseded")
    wait_for(lambda: scene.cluster.wait_until_whole(web.workload) and not any(map(is_out, web.pods())))
    assert web.availability.minimum == fewest
    if "template" in spec:
        assert all("restarted" in pod["metadata"]["annotations"] for pod in web.pods())


def test_scaling_out_in_the_middle_lets_the_move_finish(scene):
    web = Watched(scene)
    old, new = web.stall()

    scene.cluster.scale(web.workload, 3)
    wait_for(lambda: len(web.newcomers()) == 2)
    scene.cluster.set_pod_ready(new, True)

    assert old["metadata"]["name"] in scene.told("MoveSucceeded")
    assert web.availability.minimum == 2


def test_orphaning_the_deployments_pods_in_the_middle_puts_the_old_pod_back(scene):
    web = Watched(scene)
    web.stall()
    [old] = (pod["metadata"]["name"] for pod in web.pods() if is_out(pod))
    api, path = scene.cluster.api, f"/apis/apps/v1/namespaces/{scene.name}/deployments/web"

    api.call("DELETE", path, propagationPolicy="Orphan")

    def owners():
        return [it["kind"] for it in api.get("Pod", old, scene.name)["metadata"].get("ownerReferences", [])]

    wait_for(lambda: owners() == ["ReplicaSet"])
    assert not set(scene.evictions()) & web.before.keys()


def test_deleting_the_deployment_in_the_middle_takes_the_old_pod_too(scene):
    web = Watched(scene)
    web.stall()

    scene.delete(web.workload)

    wait_for(lambda: not web.pods() and not scene.move_of(web.workload))


def test_if_the_old_pod_dies_in_the_middle_no_second_one_is_taken(scene):
    web = Watched(scene)
    old, new = web.stall()

    scene.delete(old)
    wait_for(lambda: not scene.cluster.refresh(old))
    scene.cluster.set_pod_ready(new, True)

    scene.ends(web.workload, EVEN, evictions=0)


def test_a_pause_in_the_middle_puts_the_pod_back(scene):
    web = Watched(scene)
    web.stall()

    scene.cluster.annotate(web.workload, {"podspread.dev/paused": "true"})

    web.check_untouched()


def test_a_refusal_of_the_patch_changes_nothing(scene):
    web = Watched(scene)

    with scene.refusing_updates(web.pods()[0]):
        scene.start("only")
        wait_for(lambda: ("blocked", "CannotSurge") in scene.series(web.workload))
        web.check_untouched()
        assert web.availability.maximum == 2


def test_a_pod_that_may_not_be_put_back_is_named_in_a_metric_until_it_may(scene):
    web = Watched(scene)
    old, _ = web.stall()
    namespace, name = key_of(old)

    def overdue():
        return [(it.name, it.value) for it in scene.stage.samples(namespace=namespace, pod=name)]

    with scene.refusing_updates(old):
        scene.cluster.annotate(web.workload, {"podspread.dev/paused": "true"})
        wait_for(lambda: overdue() == [("podspread_leaving_pod_overdue", 1)])

    web.check_untouched()
    wait_for(lambda: not overdue())


def test_kubectl_drain_ends_with_a_lone_replica_serving_throughout(scene):
    scene.cluster.create(objects.budget("web", scene.name, minAvailable=1))
    web = Watched(scene, {"a1": 1, "b1": 0})
    scene.start("evacuating")

    scene.cluster.kubectl("drain", scene.node("a1"), "--timeout=80s")

    assert scene.by_node(web.workload) == {"b1": 1}
    assert (web.availability.minimum, web.availability.maximum) == (1, 2)


def test_kubectl_drain_empties_a_node_under_a_budget_that_allows_nothing(scene):
    scene.cluster.create(objects.budget("web", scene.name, maxUnavailable=0))
    web = Watched(scene, {"a1": 2, "b1": 2})
    scene.start("evacuating")

    scene.cluster.kubectl("drain", scene.node("a1"), "--timeout=80s")

    assert scene.by_node(web.workload) == {"b1": 4}
    assert (web.availability.minimum, web.availability.maximum) == (4, 5)


def test_of_two_cordoned_nodes_only_the_one_that_kubectl_drains_is_evacuated_outside_the_window(scene):
    scene.cluster.create(objects.budget("web", scene.name, maxUnavailable=0))
    web = Watched(scene, {"a1": 1, "a2": 1, "b1": 0})
    scene.cluster.annotate(web.workload, {"podspread.dev/paused": "rebalance"})
    for node in ("a1", "a2"):
        scene.cluster.cordon(scene.node(node))
    scene.start("frozen")
    assert scene.told("OutsideWindow")

    scene.cluster.kubectl("drain", scene.node("a1"), "--timeout=80s")

    assert scene.by_node(web.workload) == {"a2": 1, "b1": 1}
    assert (web.availability.minimum, web.availability.maximum) == (2, 3)


def test_an_evacuation_with_no_room_anywhere_gets_a_node(scene):
    web = Watched(scene, {"a1": 1})

    with autoscaler(scene, "a"):
        scene.start("evacuating")
        scene.cluster.cordon(scene.node("a1"))
        assert scene.told("MoveSucceeded")

    assert (scene.by_node(web.workload), web.availability.minimum) == ({"a-new1": 1}, 1)


def test_evacuation_leaves_a_lone_recreate_replica_and_a_mere_candidate_alone(scene):
    web = Watched(scene, {"a1": 1, "a2": 0, "b1": 0}, strategy=RECREATE)
    api = scene.place(scene.deployment("api"), {"a2": 1})
    witness = scene.place(scene.deployment("witness"), {"a1": 1})
    scene.start("evacuating")

    candidate = objects.taint("DeletionCandidateOfClusterAutoscaler", effect="PreferNoSchedule")
    scene.patch_node("a2", {"spec": {"taints": [candidate]}})
    scene.cluster.cordon(scene.node("a1"))

    wait_for(lambda: scene.by_node(witness) == {"b1": 1} and not scene.move_of(witness))
    web.check_untouched()
    assert (scene.by_node(api), scene.evictions(api), web.availability.maximum) == ({"a2": 1}, [], 1)


def test_a_full_zone_gets_a_node_from_the_autoscaler(scene):
    web = full_zone(scene)

    with autoscaler(scene, "a", "b") as groups:
        with groups.slow():
            scene.start("room")
            wait_for(lambda: ("blocked", "WaitingForRoom") in scene.series(web.workload))
            assert scene.by_node(web.workload) == {"a1": 2}
        web.check_moved(EVEN, evictions=1)

    assert groups.added == [scene.node("b-new1")]


def test_replicas_on_the_only_node_get_a_second_one_and_siblings_follow_the_pinned_pod(scene):
    web = Watched(scene, {"a1": 4})

    with autoscaler(scene, "a") as groups:
        scene.start("room")
        wait_for(lambda: scene.by_node(web.workload) == {"a1": 2, "a-new1": 2})
        web.check_moved({"a": 4}, evictions=2)

    assert groups.added == [scene.node("a-new1")]


def test_a_listed_zone_gets_its_first_node(scene):
    web = Watched(scene, {"a1": 2, "b1": 1})

    with autoscaler(scene, "a", "b", "c") as groups:
        scene.start("three-zones")
        web.check_moved({"a": 1, "b": 1, "c": 1}, evictions=1)

    assert groups.added == [scene.node("c-new1")]


def test_a_pair_on_the_only_node_gets_a_second_one(scene):
    web = Watched(scene, {"a1": 2})

    with autoscaler(scene, "a"):
        scene.start("room")
        assert scene.told("MoveSucceeded")

    web.check_moved({"a": 2}, evictions=1)
    assert scene.by_node(web.workload) == {"a1": 1, "a-new1": 1}


def test_after_its_new_node_was_removed_three_times_a_workload_asks_for_no_more(scene):
    web = full_zone(scene)
    removal = {"spec": {"taints": [objects.taint("ToBeDeletedByClusterAutoscaler")]}}

    with autoscaler(scene, "b") as groups:
        scene.start("room")
        for node in ("b-new1", "b-new2", "b-new3"):
            wait_for(lambda n=node: scene.by_node(web.workload) == {"a1": 1, n: 1})
            wait_for(lambda: not scene.move_of(web.workload))
            # A new generation spares us the back-off of a workload whose moves are undone.
            scene.cluster.annotate(web.workload, {"example.com/lost": node})
            scene.patch_node(node, removal)
            scene.delete(next(it for it in web.pods() if it["spec"]["nodeName"] == scene.node(node)))
        wait_for(lambda: any("asks for no more" in it["message"] for it in scene.events("BackingOff")))

    assert (len(groups.added), scene.by_node(web.workload)) == (3, {"a1": 2})


def test_scaling_out_while_waiting_for_room_pins_no_second_pod(scene):
    web = full_zone(scene)
    web.stall("room")

    scene.cluster.scale(web.workload, 4)

    wait_for(lambda: scene.by_node(web.workload) == {"a1": 4} and len(web.pods()) == 5)
    assert web.availability.minimum == 2


def test_with_no_group_in_that_zone_the_move_is_rolled_back(scene):
    web = full_zone(scene)

    with autoscaler(scene, "a") as groups:
        scene.start("hasty-room")
        assert scene.told("MoveRolledBack")

    web.check_untouched()
    assert groups.added == []
    assert scene.cluster.events(scene.name, reason="NotTriggerScaleUp")


def test_if_the_old_pod_dies_while_waiting_for_room_a_free_pod_replaces_the_pinned_one(scene):
    web = full_zone(scene)
    old, pinned = web.stall("room")

    scene.delete(old)

    wait_for(lambda: not scene.cluster.refresh(pinned) and scene.by_node(web.workload) == {"a1": 2})
    assert not set(scene.evictions()) & web.before.keys()


def test_a_replacement_is_not_pinned_where_it_would_preempt_an_ordinary_pod(scene):
    web = full_zone(scene, priorityClassName=priority_class(scene, 1000))

    scene.start("room")

    wait_for(lambda: ("blocked", "WouldPreempt") in scene.series(web.workload))
    web.check_untouched()
    assert web.availability.maximum == 2


def test_a_placeholder_of_negative_priority_gives_way(scene):
    web = Watched(scene)
    scene.run(
        "placeholder",
        "b1",
        cpu=16,
        labels={objects.POLICY: "none"},
        priorityClassName=priority_class(scene, -5),
    )

    scene.start("room")

    web.check_moved(EVEN, evictions=1)
