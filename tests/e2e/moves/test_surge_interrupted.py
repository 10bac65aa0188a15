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
WITHOUT_SURGE = {
    "method: evict": {"policies": dict.fromkeys([*VALUES["policies"], "dns"], _EVICT)},
    "mode: observe": {"mode": "observe"},
    "no reconciler": {"reconciler": {"enabled": False}},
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
def test_each_upgrade_that_takes_surge_away_has_the_hook(release, change):
    values = [SANDBOX_VALUES, VALUES, WITHOUT_SURGE[change]]

    assert "- --surges-only" in release.helm.run(
        "upgrade", "--dry-run=server", release.name, CHART, values=values
    )


def test_surges_outlast_a_crash_and_an_upgrade_and_are_put_back_before_surge_is_taken_away(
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

    release.upgrade(VALUES, WITHOUT_SURGE["method: evict"], wait=False)

    for web in (late, surges.waiting):
        assert not any(map(is_out, web.pods()))
        web.check_untouched()
    wait_for(lambda: [pod.exit_codes for pod in release.pods("cleanup", ended=True)] == [[0]])


def test_an_uninstall_puts_the_pods_back(cluster, release, surges):
    release.uninstall()

    for web in (surges.starting, surges.waiting):
        assert not any(map(is_out, web.pods()))
        web.check_untouched()
    assert [it for it in cluster.audit.forbidden() if it.user.endswith("-cleanup")] == []
