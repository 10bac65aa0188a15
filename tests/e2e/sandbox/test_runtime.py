"""The chart's pods live and die in the sandbox as they would on a node."""

import signal

from tests.sandbox.waiting import wait_for

VALUES = {"reconciler": {"enabled": False}, "webhook": {"drainSeconds": 1}}


def test_a_crashed_container_is_restarted_and_turns_ready_again(cluster, release):
    pod = release.pods("webhook")[0]

    pod.kill()

    wait_for(lambda: pod.ready)
    assert pod.exit_codes == [-signal.SIGKILL]
    assert pod.object["status"]["containerStatuses"][0]["restartCount"] == 1


def test_a_deleted_pod_is_asked_to_stop_and_is_replaced(cluster, release):
    pod = release.pods("webhook")[0]

    pod.delete()

    wait_for(lambda: pod.ended)
    assert pod.exit_codes[-1] == 0
    assert cluster.api.get("Pod", pod.name, pod.namespace) is None
    release.wait_until_ready()
    assert len(release.pods("webhook")) == 2
