"""Surge on an API server that checks who may change a pod's owner, as OpenShift's does."""

from tests.e2e.chart.test_stolen_tokens import Account, refusal
from tests.e2e.moves.scenes import Stage
from tests.e2e.moves.surging import Watched
from tests.sandbox.cluster import own_cluster
from tests.sandbox.waiting import wait_for

SMALL = {"webhook": {"replicas": 1, "drainSeconds": 0}, "reconciler": {"replicas": 1}}


def test_it_says_which_value_is_missing_and_with_it_surges_and_puts_back_but_cannot_delete():
    with own_cluster(plugins=["OwnerReferencesPermissionEnforcement"]) as cluster:
        release = cluster.install(SMALL)
        stage = Stage(cluster, release)
        web = Watched(stage.scene())

        web.scene.start()

        assert "ownerReferenceRights: true" in web.scene.told("CannotSurge")
        web.check_untouched()

        release.upgrade(SMALL, {"ownerReferenceRights": True})
        release.leader().delete()  # It would remember the refusal for a while.

        web.check_moved({"a": 1, "b": 1}, evictions=1)
        path = cluster.api.path("Pod", web.pods()[0]["metadata"]["name"], web.scene.name)
        delete = Account(cluster, release, "reconciler").api.call
        wait_for(lambda: "podspread may not delete" in refusal(delete, "DELETE", path, dryRun="All"))

        paused, stalled = Watched(stage.scene()), Watched(stage.scene())
        paused.stall()
        stalled.stall()
        cluster.annotate(paused.workload, {"podspread.dev/paused": "true"})
        paused.check_untouched()
        release.uninstall()
        stalled.check_untouched()
