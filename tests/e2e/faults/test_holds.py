"""What stops every move: a zone's outage, the emergency stop, and a state that cannot be read."""

import json
import math
import time

from podspread.webhook.cluster.ownership import OUR_LABELS
from tests.e2e.faults.scenes import OUTAGE_HOLD, crash, pause, read_state, write_state
from tests.sandbox import objects
from tests.sandbox.waiting import wait_for


def test_nothing_moves_after_a_zone_fails_or_returns_even_across_a_restart(cluster, release, skewed):
    cluster.add_nodes("c1", "c2", taints=[objects.taint("other-pool")])
    web = skewed("shop")

    for node in ("c1", "c2"):
        cluster.set_ready(node, False)
    failed = wait_for(lambda: read_state(cluster, release).get("outageAt"))
    web.opt_in().wait_until_blocked("ClusterDegraded")
    wait_for(lambda: time.time() > failed + 2, "the return to be told from the failure")
    returned = math.floor(time.time())
    for node in ("c1", "c2"):
        cluster.set_ready(node, True)
    wait_for(lambda: read_state(cluster, release)["outageAt"] >= returned)
    crash(cluster, release)  # The nodes are so young that nothing but the ledger tells of their return.

    web.check_repaired()
    assert web.evictions()[0].time.timestamp() >= returned + OUTAGE_HOLD


def test_the_emergency_stop_lets_no_move_start_after_two_seconds(cluster, release, skewed):
    busy = [skewed(name, {"a1": 6}) for name in ("one", "two")]
    for workload in busy:
        cluster.kubelet.delay(workload.namespace, ready_after=1)
        workload.opt_in()
    wait_for(cluster.evictions)

    pause(cluster, release.namespace)
    paused = time.time()
    wait_for(lambda: all(workload.reasons() == {"Paused"} for workload in busy))
    wait_for(lambda: all(cluster.events(workload.namespace, reason="Paused") for workload in busy))

    assert [it for it in cluster.audit.eviction_attempts() if it.time.timestamp() > paused + 2] == []
    assert (
        release.leader().samples("podspread_paused")[0].value,
        release.metric("podspread_moves_open"),
    ) == (1, 0)
    pause(cluster, release.namespace, False)
    for workload in busy:
        cluster.kubelet.delay(workload.namespace)
    for workload in busy:
        workload.check_repaired(evictions=3)


def test_a_newer_state_stops_moves_and_is_never_overwritten(cluster, release, skewed):
    text = json.dumps({"version": 99, "moves": []})
    web, name = skewed("shop"), f"{release.name}-state"
    if not cluster.api.get("ConfigMap", name, release.namespace):
        cluster.create(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": name, "namespace": release.namespace, "labels": OUR_LABELS},
            }
        )
    write_state(cluster, release, text)

    web.opt_in().wait_until_blocked("ClusterDegraded")
    wait_for(lambda: release.metric("podspread_moves_halted") == 1)
    assert cluster.api.get("ConfigMap", name, release.namespace)["data"] == {"state.json": text}
    assert web.evictions() == []
    logged = wait_for(lambda: release.records("reconciler", event="state unreadable"))
    assert "Delete it to start afresh" in logged[-1]["error"]

    cluster.api.delete("ConfigMap", name, release.namespace)
    web.check_repaired()
