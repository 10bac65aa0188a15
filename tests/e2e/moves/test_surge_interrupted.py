"""The release is disturbed in the middle of two surges: one is starting, and one is waiting for room."""

import pytest

from tests.e2e.faults.scenes import crash, pause
from tests.e2e.moves import surging
from tests.e2e.moves.scenes import Stage
from tests.e2e.moves.surging import Watched, full_zone, is_out
from tests.sandbox import objects
from tests.sandbox.release import CHART, SANDBOX_VALUES
from tests.sandbox.waiting import wait_for

VALUES = surging.VALUES
_EVICT = {"rebalance": {"method": "evict", "requestRoom": False, "evacuate": False}}
EVICTING = {"policies": dict.fromkeys([*VALUES["policies"], "dns"], _EVICT)}
NO_RECONCILER = {"reconciler": {"enabled": False}}
# Each change, and whether it needs the hook.
WITHOUT_SURGE = {
    "method: evict": (EVICTING, False),
    "mode: observe": ({"mode": "observe"}, False),
    "mode: observe, with no admission policy": (
        {"mode": "observe", "admissionPolicy": {"enabled": False}},
        True,
    ),
    "no reconciler": (NO_RECONCILER, True),
}


def close_budget(web: Watched) -> None:
    """Then no move that evicts first can follow the surge."""
    web.cluster.create(objects.budget("web", web.scene.name, maxUnavailable=0))


class Surges:
    def __init__(self, stage):
        self.starting, self.waiting = Watched(stage.scene()), full_zone(stage.scene())
        for web in (self.starting, self.waiting):
            close_budget(web)
        _, self.replacement = self.starting.stall()
        self.waiting.stall("room")


@pytest.fixture
def surges(cluster, release):
    return Surges(Stage(cluster, release))


def test_a_lost_ledger_leaves_no_pod_outside_or_pinned(cluster, release, surges):
    release.leader().freeze()
    pause(cluster, release.namespace)  # Or new moves would start at once.
    cluster.api.delete("ConfigMap", "podspread-state", release.namespace)
    crash(cluster, release)

    surges.starting.check_untouched()
    surges.waiting.check_untouched()


@pytest.mark.parametrize("change", WITHOUT_SURGE)
def test_only_an_upgrade_that_leaves_nobody_to_put_pods_back_has_the_hook(release, change):
    values, needed = WITHOUT_SURGE[change]

    rendered = release.helm.run(
        "upgrade", "--dry-run=server", release.name, CHART, values=[SANDBOX_VALUES, VALUES, values]
    )

    assert ("- --surges-only" in rendered) == needed


def test_surges_outlast_a_crash_and_an_upgrade_and_are_put_back_before_the_reconciler_is_turned_off(
    cluster, release, surges
):
    crash(cluster, release)
    release.leader()
    release.upgrade(VALUES, {"antiAffinityNodeLimit": 299})
    assert release.pods("cleanup", ended=True) == []

    cluster.set_pod_ready(surges.replacement, True)
    surges.starting.check_moved({"a": 1, "b": 1}, evictions=1)
    assert any(map(is_out, surges.waiting.pods()))
    late = Watched(surges.starting.scene.stage.scene())
    close_budget(late)
    late.stall()

    release.upgrade(VALUES, NO_RECONCILER, wait=False)

    for web in (late, surges.waiting):
        assert not any(map(is_out, web.pods()))
        web.check_untouched()
    wait_for(lambda: [pod.exit_codes for pod in release.pods("cleanup", ended=True)] == [[0]])


def test_after_a_rollback_to_observe_the_reconciler_puts_the_pods_back(cluster):
    release = cluster.install(VALUES, {"mode": "observe"}, wait=False)
    release.upgrade(VALUES)
    surges = Surges(Stage(cluster, release))

    release.helm.run("rollback", release.name, "1")

    surges.starting.check_untouched()
    surges.waiting.check_untouched()


def test_a_leader_that_may_no_longer_put_a_pod_back_finishes_the_surge_before_it_stops(cluster, release):
    """As in a rollback to a chart whose admission policy lets no owner change. The signal may come first."""
    web = Watched(Stage(cluster, release).scene())
    old, new = web.stall()
    leader = release.leader()

    leader.delete()
    with web.scene.refusing_updates(old, message="podspread may change nothing but annotations"):
        wait_for(lambda: "finishing surges" in leader.logs())
        cluster.set_pod_ready(new, True)
        wait_for(lambda: leader.exit_codes == [0])

    assert '"result":"succeeded"' in leader.logs()
    release.wait_until_ready()
    web.check_moved({"a": 1, "b": 1}, evictions=1)


def test_an_uninstall_puts_the_pods_back(cluster, release, surges):
    release.uninstall()

    for web in (surges.starting, surges.waiting):
        assert not any(map(is_out, web.pods()))
        web.check_untouched()
    assert [it for it in cluster.audit.forbidden() if it.user.endswith("-cleanup")] == []
