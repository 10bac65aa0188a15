"""A leader dies or freezes in the middle of its moves. Each namespace is at a different step of one."""

from contextlib import ExitStack

import pytest

from tests.e2e.faults.scenes import Skewed, crash, eviction_in, inspect_calls, pause, stalling, victim_of
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

GATE = {"name": "podspread.dev/steering"}


@pytest.fixture
def skewed(cluster, release):
    """Two moves each, among so many nodes that a replacement is gated and nominated."""
    cluster.add_nodes("b1", "b2", *(f"a{number}" for number in range(1, 103)))
    return lambda namespace: Skewed(cluster, release, namespace, {"a1": 1, "a2": 1, "a3": 1, "a4": 1})


def gated(workload):
    return [pod for pod in workload.pods() if GATE in pod["spec"].get("schedulingGates", [])]


def patch_in(namespace):
    pods = f"/namespaces/{namespace}/pods/"
    return lambda call: call.method == "PATCH" and pods in call.path and "dryRun" not in call.path


def rehearsal_once_recorded(workload):
    """A move is also rehearsed before it is recorded."""
    is_rehearsal = eviction_in(workload.namespace, rehearsal=True)
    return lambda call: is_rehearsal(call) and bool(workload.move())


def hold(stack, release, when, workload):
    """Opt a workload in, and wait until its move is stuck at the chosen call."""
    fault = stack.enter_context(stalling(release, when))
    workload.opt_in()
    return fault.wait_until_hit()


def notes_eviction(call):
    return (
        call.method == "PUT"
        and "/configmaps/" in call.path
        and b'\\"namespace\\":\\"unnoted\\",\\"moves' in call.body
    )


def test_a_crash_at_any_step_costs_no_extra_eviction_and_leaves_no_pod_gated(cluster, release, skewed):
    steps = ["starting", "gated", "recorded", "verifying", "lost", "late", "unnoted"]
    at = {step: skewed(step) for step in steps}
    inspect_calls(release)
    cluster.kubelet.delay("starting", ready_after="never")
    at["starting"].opt_in()
    wait_for(lambda: (at["starting"].move() or {}).get("phase") == "replaced")

    with ExitStack() as stack:
        hold(stack, release, patch_in("gated"), at["gated"])
        hold(stack, release, rehearsal_once_recorded(at["recorded"]), at["recorded"])
        hold(stack, release, lambda call: call.path == "/api/v1/namespaces/verifying", at["verifying"])
        hold(stack, release, eviction_in("lost"), at["lost"])
        with ExitStack() as in_flight:
            hold(in_flight, release, eviction_in("late"), at["late"])
            hold(stack, release, notes_eviction, at["unnoted"])
            assert gated(at["gated"])
            for pod in release.pods("reconciler"):
                pod.freeze()
        wait_for(at["late"].evictions, "the request of the stopped leader to arrive")
        for pod in release.pods("reconciler"):
            pod.proxy.drop_connections()
        crash(cluster, release)

    release.leader()
    [unready] = [pod for pod in at["starting"].pods() if not objects.is_ready(pod)]
    at["recorded"].check_repaired(evictions=2)
    assert len(at["starting"].evictions()) == 1
    cluster.kubelet.delay("starting")
    cluster.set_pod_ready(unready, True)
    for workload in at.values():
        workload.check_repaired(evictions=2)


def test_a_leader_frozen_past_its_lease_can_no_longer_evict(cluster, release, skewed):
    overtaken, granted = skewed("overtaken"), skewed("granted")
    inspect_calls(release)
    old = release.leader()
    [standby] = set(release.pods("reconciler")) - {old}

    with ExitStack() as thawing:
        with old.proxy.stalling(eviction_in("overtaken")) as stale:
            with old.proxy.stalling(eviction_in("granted")) as timely:
                overtaken.opt_in(), granted.opt_in()
                wait_for(lambda: stale.hits and timely.hits)
                thawing.enter_context(old.frozen())
            # Its request is granted, and it is the other replica that lifts the replacement's gate.
            wait_for(lambda: cluster.by_zone(granted.workload) == {"a": 3, "b": 1})
            assert [
                call
                for call in standby.proxy.calls
                if patch_in("granted")(call) and b"nominated" in call.body
            ]
            assert cluster.api.get("Lease", release.name, release.namespace)["spec"][
                "holderIdentity"
            ].startswith(old.name)

            pause(cluster, "overtaken")  # So that the victim is still there when the old request arrives.
            wait_for(lambda: not overtaken.move(), "the next leader to drop the record")
        [attempt] = wait_for(lambda: cluster.audit.eviction_attempts("overtaken"))
        assert (attempt.name, attempt.status) == (victim_of(stale.hits[0]), 409)

    pause(cluster, "overtaken", False)
    overtaken.check_repaired(evictions=2)
    granted.check_repaired(evictions=2)
    wait_for(lambda: old.ready and release.metric("podspread_leader") == 1)
    assert release.leader() is standby


def test_a_leader_that_is_told_to_stop_exits_cleanly_and_hands_its_move_over(cluster, release):
    cluster.add_nodes("a1", "b1")
    web, old = Skewed(cluster, release, "shop", {"a1": 4}), release.leader()

    with old.proxy.stalling(eviction_in("shop")) as fault:
        web.opt_in()
        wait_for(lambda: fault.hits)
        old.delete()
        web.check_repaired(evictions=2)

    wait_for(lambda: old.exit_codes[-1:] == [0])
