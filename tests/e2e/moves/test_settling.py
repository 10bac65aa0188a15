"""No move starts while a workload is changing, and a move that a change overtakes ends in peace."""

import pytest

from tests.e2e.moves.scenes import applied, owned
from tests.sandbox import objects
from tests.sandbox.kubelet import READY_AFTER
from tests.sandbox.objects import ZONE
from tests.sandbox.waiting import wait_for

NEW_REVISION = {"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}


def test_an_unready_sibling_holds_the_move(scene):
    web = scene.place(scene.deployment(), {"a1": 3, "b1": 0})
    ailing = scene.cluster.pods(web)[0]
    scene.cluster.set_pod_ready(ailing, False)
    scene.start()
    scene.ends(web, {"a": 2}, "NotSettled", evictions=0)

    scene.cluster.set_pod_ready(ailing, True)

    scene.ends(web, {"a": 2, "b": 1}, evictions=1)


def test_a_scale_up_holds_the_move_until_its_pods_are_ready(scene):
    web = scene.place(scene.deployment(), {"a1": 3, "b1": 0})
    scene.cluster.kubelet.delay(scene.name, ready_after="never")
    scene.bind(scene.cluster.scale(web, 4), {"b1": 1})
    scene.start()
    scene.ends(web, {"a": 3}, "NotSettled", evictions=0)

    [new] = [pod for pod in scene.cluster.pods(web) if not objects.is_ready(pod)]
    scene.cluster.kubelet.delay(scene.name)
    scene.cluster.set_pod_ready(new, True)

    scene.ends(web, {"a": 2, "b": 2}, evictions=1)


def test_a_workload_waits_out_the_settle_time_of_its_policy(scene):
    web = scene.place(scene.deployment(), {"a1": 2, "b1": 0})
    scene.start("patient")
    scene.waits(web, "NotSettled")
    assert scene.evictions() == []


def test_a_rolling_update_of_a_stacked_workload_ends_even_with_no_eviction(scene):
    web = scene.place(scene.deployment(), {"a1": 6, "b1": 0, "c1": 0})
    scene.start("mutating")
    scene.wait_for_admission()
    scene.cluster.kubelet.delay(scene.name, ready_after="never")
    scene.cluster.patch(web, NEW_REVISION)
    wait_for(
        lambda: sum(bool(applied(pod) and pod["status"].get("podIP")) for pod in scene.cluster.pods(web)) == 3
    )
    scene.start("default")
    scene.rests(web, "NotSettled")

    scene.cluster.kubelet.delay(scene.name)
    for pod in filter(applied, scene.cluster.pods(web)):
        scene.cluster.annotate(pod, {READY_AFTER: "0"})

    scene.cluster.wait_until_whole(web)
    scene.ends(web, {"a": 2, "b": 2, "c": 2}, evictions=0)


def test_a_deployment_that_is_paused_with_two_revisions_is_not_settled(scene):
    canary = scene.deployment()
    canary["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    web = scene.place(canary, {"a1": 3, "b1": 0})
    scene.cluster.patch(web, NEW_REVISION)
    wait_for(lambda: len(scene.cluster.pods(web)) == 4)
    scene.cluster.patch(web, {"spec": {"paused": True}})
    scene.bind(web, {"a1": 1})

    scene.start()

    scene.ends(web, {"a": 4}, "NotSettled", evictions=0)


def test_an_argo_rollout_is_not_settled_until_its_canary_is_gone(scene):
    def revision(name, counts):
        made = scene.deployment(f"web-{name}", labels={"rollouts-pod-template-hash": name}) | {
            "kind": "ReplicaSet"
        }
        return scene.place(owned(made, "argoproj.io/v1alpha1", "Rollout", "web"), counts)

    stable, canary = revision("stable", {"a1": 3, "b1": 0}), revision("canary", {"a1": 1})
    rollout = {"metadata": {"namespace": scene.name, "name": "web"}}
    scene.start()
    scene.rests(rollout, "NotSettled")
    assert scene.evictions() == []

    scene.cluster.scale(canary, 0)

    wait_for(lambda: scene.by_zone(stable) == {"a": 2, "b": 1})
    scene.rests(rollout)
    assert len(scene.evictions()) == 1
    assert "Evicted pod web-stable-" in scene.told("Moving", "ReplicaSet")


def test_pods_on_a_cordoned_node_count_in_their_zone_and_stay_until_it_is_open(scene):
    web = scene.place(scene.deployment(), {"a1": 3, "a2": 0, "b1": 3})
    scene.cluster.cordon(scene.node("a1"))
    scene.start()

    scene.ends(web, {"a": 3, "b": 3}, "NotSettled", evictions=0)
    assert scene.series(web)["skew", ZONE] == 0

    scene.cluster.cordon(scene.node("a1"), False)

    wait_for(lambda: scene.by_node(web) == {"a1": 2, "a2": 1, "b1": 3})
    scene.ends(web, {"a": 3, "b": 3}, "WouldWorsen", evictions=1)


@pytest.mark.parametrize("taint", ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"])
def test_an_autoscalers_drain_holds_the_move(scene, taint):
    scene.add_nodes("a2", taints=[objects.taint(taint)])
    web = scene.place(scene.deployment(), {"a1": 2, "a2": 1, "b1": 0})
    scene.start()
    scene.ends(web, {"a": 3}, "NotSettled", evictions=0)

    scene.patch_node("a2", {"spec": {"taints": None}})

    scene.ends(web, {"a": 2, "b": 1}, evictions=1)


def test_a_sibling_on_an_unready_node_holds_the_move(scene):
    web = scene.place(scene.deployment(), {"a1": 3, "a2": 1, "a3": 0, "b1": 0})
    scene.cluster.set_ready(scene.node("a2"), False)
    scene.start()
    scene.ends(web, {"a": 3}, "NotSettled", evictions=0)

    scene.cluster.set_ready(scene.node("a2"), True)

    wait_for(lambda: scene.by_zone(web) == {"a": 2, "b": 2})


def test_the_next_move_waits_until_a_draining_pod_is_gone(scene):
    ingress = scene.place(scene.deployment(terminationGracePeriodSeconds=300), {"a1": 3, "b1": 0, "c1": 0})
    scene.hold_termination(ingress)
    scene.start()
    first = scene.victim(ingress)
    wait_for(lambda: len(scene.by_zone(ingress)) == 2 and scene.move_of(ingress)["phase"] == "replaced")

    scene.outlast_settling()
    scene.rests(ingress, "NotSettled")
    assert len(scene.evictions()) == 1

    scene.let_go(first)
    wait_for(lambda: not scene.cluster.refresh(first))
    scene.let_go(scene.victim(ingress))
    scene.ends(ingress, {"a": 1, "b": 1, "c": 1}, evictions=2)


def in_mid_move(scene):
    """A Deployment of twelve, and its pods, which stay terminating."""
    web = scene.place(scene.deployment(), {"a1": 5, "b1": 4, "c1": 3})
    held = scene.hold_termination(web)
    scene.start()
    scene.victim(web)
    wait_for(lambda: scene.move_of(web)["phase"] == "replaced")
    return web, held


def test_scaling_in_during_a_move_supersedes_it(scene):
    web, held = in_mid_move(scene)

    scene.cluster.scale(web, 9)

    assert "scaled down" in scene.told("MoveSuperseded")
    for pod in held:
        scene.let_go(pod)


def test_scaling_out_during_a_move_lets_it_finish_with_no_back_off(scene):
    web, held = in_mid_move(scene)

    scene.cluster.scale(web, 30)

    wait_for(lambda: len(scene.cluster.pods(web)) == 30)
    assert sum("steered" in applied(pod) for pod in scene.cluster.pods(web)) <= 5  # One, unless a watch lags.
    for pod in held:
        scene.let_go(pod)
    wait_for(lambda: scene.by_zone(web) == dict.fromkeys("abc", 10))
    scene.rests(web)
    assert scene.events("MoveSuperseded") == []
    assert "BackingOff" not in str(scene.stage.release.records(namespace=scene.name))


def test_a_move_that_is_undone_twice_is_not_made_a_third_time(scene):
    web = scene.place(scene.deployment(), {"a1": 2, "b1": 0})
    scene.start()

    def drained():
        scene.api.delete_all("Pod", scene.name, fields=f"spec.nodeName={scene.node('b1')}")
        return scene.by_zone(web) == {"a": 2}

    for evictions in (1, 2):
        scene.ends(web, {"a": 1, "b": 1}, evictions=evictions)
        scene.cluster.cordon(scene.node("b1"))  # Node consolidation, and then a new node.
        wait_for(drained)
        scene.cluster.cordon(scene.node("b1"), False)

    assert "keeps undoing" in scene.told("BackingOff")
    scene.ends(web, {"a": 2}, "BackingOff", evictions=2)


def test_a_replacement_that_misses_is_not_evicted_again(scene):
    db = scene.place(scene.stateful_set(), {"a1": 2, "b1": 0})
    scene.hold_termination(db)
    scene.start()
    victim = scene.victim(db)

    filler = scene.fill("b1", 16)
    wait_for(lambda: objects.is_ready(scene.cluster.refresh(filler)))
    scene.let_go(victim)

    assert "did not help" in scene.told("MoveMissed", "StatefulSet")
    scene.delete(filler)
    scene.ends(db, {"a": 2}, "BackingOff", evictions=1)
