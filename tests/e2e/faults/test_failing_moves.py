"""The eviction is granted, and no replacement comes of it."""

import json
import time

from tests.builders import named
from tests.e2e.faults.scenes import crash, read_state, write_state
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for

AT_ONCE = {"terminationGracePeriodSeconds": 0}  # Or the old pod's grace is added to the time allowed.


def forbid_new_pods(cluster, namespace):
    """By a LimitRange, which podspread does not read. It would foresee a ResourceQuota."""
    limits = [{"type": "Pod", "max": {"ephemeral-storage": "1"}}]
    cluster.create(named("v1", "LimitRange", "tiny", namespace, spec={"limits": limits}))
    wait_for(lambda: "ephemeral-storage" in cluster.api.refusal(objects.pod("probe", namespace)))


def end_waits_soon(cluster, release):
    """Instead of a minute's wait. How long they last is tested on a virtual clock."""
    state, soon = read_state(cluster, release), time.time() + 2
    state["haltedUntil"] = min(state["haltedUntil"], soon)
    for history in state["histories"].values():
        history["until"] = min(history.get("until", 0), soon)
    write_state(cluster, release, json.dumps(state))
    return soon


def test_one_pod_is_lost_at_most_across_restarts_and_back_offs(cluster, release, skewed):
    forbidden, unready = skewed("forbidden", {"a1": 4}, **AT_ONCE), skewed("unready", {"a1": 6}, **AT_ONCE)
    witness = skewed("witness", {"a1": 4})
    forbid_new_pods(cluster, "forbidden")
    cluster.kubelet.delay("unready", ready_after="never")
    failed = release.metric("podspread_moves_total", result="failed")

    for workload in (forbidden, unready):
        workload.opt_in("hasty")
    wait_for(lambda: release.metric("podspread_moves_total", result="failed") == failed + 2)
    for namespace, cause in [
        ("forbidden", "no replacement was created"),
        ("unready", "not become available"),
    ]:
        [event] = wait_for(lambda namespace=namespace: cluster.events(namespace, reason="MoveFailed"))
        assert cause in event["message"]

    crash(cluster, release)
    for workload in (forbidden, unready):
        workload.wait_until_blocked("BackingOff")
    end_waits_soon(cluster, release)
    wait_for(lambda: forbidden.reasons() == unready.reasons() == {"NotSettled"})
    witness.opt_in().check_repaired(evictions=2)

    assert [(len(it.evictions()), it.availability.minimum) for it in (forbidden, unready)] == [(1, 3), (1, 5)]
