"""The API server fails, or the reconciler's view of it does."""

import time
from contextlib import ExitStack

from tests.e2e.faults.scenes import inspect_calls, stalling, watch_of
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for


def test_refused_and_expired_watches_stop_moves_until_a_fresh_list(cluster, release, skewed):
    web = skewed("shop")
    inspect_calls(release)
    leader, began = release.leader(), time.monotonic()

    with (
        leader.proxy.answering(403, lambda call: call.path.startswith("/api/v1/pods?")) as forbidden,
        leader.proxy.answering(429, lambda call: call.path.startswith("/api/v1/nodes?")) as throttled,
        leader.proxy.expiring_watches(watch_of("replicasets")) as expired,
    ):
        faults = (forbidden, throttled, expired)
        wait_for(lambda: all(len(fault.hits) >= 2 for fault in faults))
        web.opt_in().wait_until_blocked("ClusterDegraded")
        assert web.evictions() == []
        assert max(len(fault.hits) for fault in faults) <= 4 + (time.monotonic() - began)

    web.check_repaired()


def test_a_change_that_stalled_watches_hide_is_seen_before_the_eviction(cluster, release, skewed):
    web = skewed("shop")
    inspect_calls(release)
    webhook_pods = f"/namespaces/{release.namespace}/pods?"  # A move's first call after its record.

    with ExitStack() as blind:
        with stalling(release, lambda call: webhook_pods in call.path) as recorded:
            web.opt_in()
            recorded.wait_until_hit()
            blind.enter_context(stalling(release, lambda call: call.is_watch))
            cluster.create(objects.pod("filler", cpu="16", nodeName="b1"))
        wait_for(lambda: web.endings() or web.evictions())

    assert web.evictions() == []


def test_a_leader_that_gets_no_answer_gives_way_to_one_that_does(cluster, release, skewed):
    web, old = skewed("shop"), release.leader()

    with old.proxy.silent():
        web.opt_in().check_repaired()
        wait_for(lambda: [sample.value for sample in old.samples("podspread_leader")] == [0])

    assert release.leader() is not old


def test_moves_go_on_after_a_restart_in_the_middle_of_one(cluster, control_plane, release, skewed):
    web = skewed("shop", {"a1": 4})
    cluster.kubelet.delay("shop", ready_after="never")
    web.opt_in()
    [new] = wait_for(lambda: [pod for pod in web.pods() if pod["spec"].get("nodeName") == "b1"])
    wait_for(lambda: cluster.refresh(new)["status"]["phase"] == "Running")
    cluster.kubelet.delay("shop")
    restarts = [pod.restarts for pod in release.pods()]

    control_plane.restart_api_server()
    cluster.set_pod_ready(new, True)

    web.check_repaired(evictions=2)
    assert [pod.restarts for pod in release.pods()] == restarts
