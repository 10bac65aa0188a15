"""What a surge assumes of Kubernetes when things go wrong. EndpointSlices say what users feel of it."""

from contextlib import suppress
from itertools import count

import pytest

from tests.e2e.faults.scenes import crash, stalling
from tests.e2e.moves import surging
from tests.e2e.moves.scenes import Stage, key_of
from tests.e2e.moves.surging import Watched, has_been_tried, is_out
from tests.sandbox import objects
from tests.sandbox.admission_policies import DENIED, deny_pods
from tests.sandbox.client import ApiError
from tests.sandbox.kubelet import READY_AFTER
from tests.sandbox.waiting import wait_for

_SPREAD = surging.VALUES["policies"]["default"]["spread"]
_REBALANCE = {
    "default": {},
    "hasty": {"moveTimeout": "3s"},
    "careful": {"settle": "15s"},
    "evict": {"method": "evict"},
    "surge": {"method": "surge"},
}
VALUES = surging.VALUES | {
    "policies": {name: {"spread": _SPREAD, "rebalance": each} for name, each in _REBALANCE.items()}
}
EVEN = {"a": 1, "b": 1}


class Served(Watched):
    """A pair on a1, with b1 empty, behind a Service. Takes the keywords of a PodDisruptionBudget."""

    def __init__(self, scene, **budget):
        if budget:
            scene.cluster.create(objects.budget("web", scene.name, **budget))
        super().__init__(scene)
        self.endpoints = self.cluster.record_endpoints(self.workload)

    def hold_with_ready_replacement(self, policy="default") -> tuple[dict, dict, dict]:
        """The old pod, its replacement and their sibling, which all serve. The move cannot finish."""
        old, new = self.stall(policy)
        self.cluster.patch(self.workload, {"spec": {"minReadySeconds": 300}})
        wait_for(lambda: self.replica_sets()[0]["spec"].get("minReadySeconds"))
        self.cluster.set_pod_ready(new, True)
        wait_for(lambda: len(self.endpoints.ready) == 3)
        return old, new, self.sibling_of(old)

    def sibling_of(self, old: dict) -> dict:
        [name] = self.before.keys() - {name_of(old)}
        return self.scene.api.get("Pod", name, self.scene.name)

    def replica_sets(self) -> list[dict]:
        return self.scene.api.list("ReplicaSet", self.scene.name)

    def pause(self) -> None:
        self.cluster.annotate(self.workload, {"podspread.dev/paused": "true"})

    def is_whole_again(self) -> bool:
        return len(pods := self.pods()) == 2 and not any(map(is_out, pods))

    def check_unharmed(self) -> None:
        self.check_untouched()
        assert self.endpoints.minimum == 2


def name_of(pod: dict) -> str:
    return pod["metadata"]["name"]


def evict(scene, pod: dict) -> None:
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
    scene.api.call("POST", scene.api.path("Pod", name_of(pod), scene.name, "eviction"), body)


def results(scene) -> list[str]:
    return [it["result"] for it in scene.stage.release.records(event="move ended", namespace=scene.name)]


def test_annotating_the_deployment_during_a_slow_start_does_not_end_the_move(scene):
    web, numbers = Served(scene), count()
    scene.cluster.kubelet.delay(scene.name, ready_after=4)
    scene.start()
    [new] = wait_for(web.newcomers)

    def annotate_until_ready():
        scene.cluster.annotate(web.workload, {"example.com/synced": str(next(numbers))})
        return objects.is_ready(scene.cluster.refresh(new))

    wait_for(annotate_until_ready)

    web.check_moved(EVEN, evictions=1)
    assert (results(scene), web.endpoints.minimum) == (["succeeded"], 2)
    assert scene.evictions()[0] in scene.told("Replacing", kind="Pod")


def test_a_replacement_that_never_starts_costs_no_endpoint(scene):
    web = Served(scene, maxUnavailable=1)

    web.stall("hasty")

    assert "did not become available" in scene.told("MoveRolledBack")
    web.check_unharmed()


def test_a_replacement_that_crashes_just_after_turning_ready_costs_no_endpoint(scene):
    web = Served(scene, maxUnavailable=1)
    _, new = web.stall("careful")

    scene.cluster.set_pod_ready(new, True)
    wait_for(lambda: scene.move_of(web.workload).get("readyAt"))
    scene.cluster.annotate(new, {READY_AFTER: "never"})

    assert "Ready for a moment only" in scene.told("MoveRolledBack")
    web.check_unharmed()


@pytest.mark.parametrize(
    ("policy", "when", "reason"),
    [
        ("default", "request.operation == 'CREATE'", "MoveRolledBack"),
        ("default", "true", "CannotSurge"),
        ("evict", "true", "Protected"),
    ],
)
def test_a_replacement_that_a_policy_refuses_costs_no_endpoint(scene, policy, when, reason):
    web = Served(scene, maxUnavailable=1)
    deny_pods(scene.cluster, scene.name, when=when)

    scene.start(policy)

    assert DENIED in scene.told(reason)
    web.check_unharmed()


def test_the_old_pod_goes_back_although_a_policy_forbids_deletion_costs(scene):
    web, cost = Served(scene), "controller.kubernetes.io/pod-deletion-cost"
    deny_pods(scene.cluster, scene.name, when=f"object.metadata.?annotations[?'{cost}'].hasValue()")
    _, new = web.stall()
    scene.cluster.annotate(new, {"podspread.dev/do-not-evict": "true"})  # That leaves only the cost.

    web.pause()

    web.check_unharmed()
    assert [it.status for it in scene.writes() if it.name == name_of(new) and cost in str(it.body)] == [422]


def test_a_move_finishes_when_the_old_pods_node_is_drained(scene):
    """Both replicas end up on b1, which is no better a spread than before."""
    web = Served(scene, maxUnavailable=1)
    old, new = web.stall()

    scene.cluster.cordon(scene.node("a1"))
    evict(scene, web.sibling_of(old))
    wait_for(lambda: scene.by_node(web.workload) == {"a1": 1, "b1": 1})
    scene.cluster.set_pod_ready(new, True)

    assert name_of(new) in scene.told("MoveSucceeded")
    scene.cluster.kubectl("drain", scene.node("a1"), "--timeout=60s")
    assert scene.by_node(web.workload) == {"b1": 2}


def test_a_rollback_spares_an_unready_sibling_that_must_not_be_disrupted(scene):
    web = Served(scene)
    _, _, sibling = web.hold_with_ready_replacement()
    scene.cluster.annotate(sibling, {"karpenter.sh/do-not-disrupt": "true"})
    scene.cluster.set_pod_ready(sibling, False)
    scene.cluster.kubelet.delay(scene.name, ready_after="never")

    web.pause()

    wait_for(lambda: scene.stage.release.records(event="pod not changed", namespace=scene.name))
    scene.cluster.set_pod_ready(sibling, True)
    wait_for(lambda: web.is_whole_again() and web.identities().keys() == web.before.keys())
    assert web.endpoints.minimum == 2


@pytest.mark.parametrize("begins", ["at once", "when the move has ended", "when the old pod is back"])
def test_evicting_a_sibling_in_a_tight_loop_during_a_put_back_never_breaks_the_budget(scene, begins):
    web = Served(scene, maxUnavailable=0)
    old, _, sibling = web.hold_with_ready_replacement("surge")
    scene.cluster.kubelet.delay(scene.name, ready_after="never")
    has_begun = {
        "at once": lambda: True,
        "when the move has ended": lambda: not scene.move_of(web.workload),
        "when the old pod is back": lambda: not is_out(scene.cluster.refresh(old)),
    }[begins]

    def keep_evicting():
        for _ in range(100):
            if has_begun():
                with suppress(ApiError):
                    evict(scene, sibling)
        return web.is_whole_again()

    web.pause()
    wait_for(keep_evicting)

    assert (web.endpoints.minimum, web.availability.minimum) == (2, 2)


def test_an_old_pod_that_fails_while_it_is_out_is_removed(scene):
    web = Served(scene)
    old, new = web.stall()

    scene.api.patch("Pod", name_of(old), {"status": {"phase": "Failed"}}, scene.name, subresource="status")

    wait_for(lambda: not scene.cluster.refresh(old))
    scene.cluster.set_pod_ready(new, True)
    scene.ends(web.workload, EVEN, evictions=1)


def test_the_old_pod_is_put_back_when_a_service_starts_to_select_by_the_hash(scene):
    web = Served(scene)
    _, new = web.stall()

    scene.cluster.create(objects.service("by-hash", scene.name, selector=new["metadata"]["labels"]))

    assert "Service by-hash has begun to select" in scene.told("MoveRolledBack")
    web.check_unharmed()

    def endpoints():
        slices = scene.api.list("EndpointSlice", scene.name, labels="kubernetes.io/service-name=by-hash")
        return {it["targetRef"]["name"] for each in slices for it in each["endpoints"] or ()}

    wait_for(lambda: endpoints() == web.before.keys())


def test_a_third_pod_that_is_created_in_the_middle_of_a_put_back_is_the_one_to_go(cluster, release):
    web = Served(Stage(cluster, release).scene())
    old, new, _ = web.hold_with_ready_replacement()
    cluster.kubelet.delay(web.scene.name, ready_after="never")

    def is_put_back(call):
        return call.method == "PATCH" and name_of(old) in call.path and "dryRun" not in call.path

    with stalling(release, is_put_back):
        web.pause()
        wait_for(lambda: [it for it in web.newcomers() if key_of(it) != key_of(new) and has_been_tried(it)])

    web.check_unharmed()


def test_a_rollout_that_keeps_no_history_is_seen_by_a_reconciler_that_was_down(cluster, release):
    web = Served(scene := Stage(cluster, release).scene())
    cluster.patch(web.workload, {"spec": {"revisionHistoryLimit": 0}})
    old, _ = web.stall()
    [first] = web.replica_sets()

    for pod in release.pods("reconciler"):
        pod.freeze()
    web.pause()  # Or a move of the new pods might follow.
    cluster.patch(web.workload, {"spec": {"template": {"metadata": {"annotations": {"restarted": "now"}}}}})
    wait_for(lambda: not cluster.refresh(first))
    crash(cluster, release)

    wait_for(lambda: not cluster.refresh(old))
    assert "rolled out" in scene.told("MoveSuperseded")
    assert web.endpoints.minimum == 2
