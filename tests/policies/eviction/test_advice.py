"""The advice is to wait only while that can work."""

import pytest

from tests.policies.scenes import Scene, ago, ready


def unready(scene, seconds):
    scene.pods("web")[0]["status"]["conditions"] = ready(False, seconds)


def pending(scene, seconds):
    pod = scene.pods("web")[0]
    pod["metadata"]["creationTimestamp"] = ago(seconds)
    pod["spec"]["nodeName"], pod["status"] = "", {"phase": "Pending"}


def terminating(scene, seconds):
    scene.pods("web")[0]["metadata"]["deletionTimestamp"] = ago(seconds)


def on_a_dead_node(scene, seconds):
    scene.find("Node", "a1")["status"]["conditions"] = ready(False, seconds)


def rolling_out(scene, seconds):
    scene.revision(scene.find("Deployment", "web"), "h2", {"b1": 1})
    for pod in scene.pods("web"):
        pod["metadata"]["creationTimestamp"] = ago(seconds)


@pytest.mark.parametrize(
    ("trouble", "remedy"),
    [
        (unready, "standby"),
        (pending, "Make room"),
        (terminating, "finalizer"),
        (on_a_dead_node, "Repair the node"),
        (rolling_out, "paused or stuck"),
    ],
)
def test_what_has_lasted_a_day_is_not_waited_for(trouble, remedy):
    def advice(seconds):
        scene = Scene("a1", "b1", "c1")
        scene.deployment("web", {"a1": 4})
        trouble(scene, seconds)
        [block] = scene.plan()["web"]["blocked"]
        return block["advice"]

    assert advice(60).startswith("Wait")
    assert remedy in advice(24 * 3600)
    assert "Wait" not in advice(24 * 3600)
