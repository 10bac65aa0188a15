"""A workload is stacked by all its replicas, whichever revision or policy each has."""

import pytest

from podspread.policies import names
from tests.policies.scenes import Scene, config


@pytest.mark.parametrize(
    ("revisions", "stacked"),
    [
        ([{"a1": 1}, {"a1": 1}], True),
        ([{"a1": 1}, {"a2": 1}, {"a1": 1}], True),
        ([{"a1": 1}, {"b1": 1}], False),
        ([{"a1": 2}, {"": 1}], True),
        ([{"a1": 1}, {"": 1}], False),
        ([{"a1": 2, "deleted": 1}], True),
        ([{"a1": 1, "deleted": 1}], False),
    ],
)
def test_the_replicas_that_have_a_node_count_in_every_revision(revisions, stacked):
    scene = Scene("a1", "a2", "b1")
    web = scene.deployment("web", revisions[0])
    for number, placed in enumerate(revisions[1:], 2):
        scene.revision(web, f"h{number}", placed)
    assert scene.plan()["web"]["stacked"] is stacked


@pytest.mark.parametrize(("chosen", "other", "stacked"), [(1, "a1", True), (2, "b1", False)])
def test_a_revision_that_no_policy_chooses_still_counts(chosen, other, stacked):
    scene = Scene("a1", "b1")
    scene.revision(scene.deployment("web", {"a1": chosen}), "h2", {other: 1})
    scene.find("Pod", "web-h2-0")["metadata"]["labels"][names.POLICY] = names.NO_POLICY
    assert scene.plan()["web"]["stacked"] is stacked


def test_a_terminating_pod_in_another_zone_does_not_hide_it():
    scene = Scene("a1", "b1")
    scene.revision(scene.deployment("web", {"b1": 1}), "h2", {"a1": 2})
    scene.find("Pod", "web-h1-0")["metadata"]["deletionTimestamp"] = "2026-06-01T12:00:00Z"
    assert scene.plan()["web"]["stacked"]


@pytest.mark.parametrize(("second", "stacked"), [("a1", True), ("b1", False)])
def test_owners_whose_pods_are_siblings_are_stacked_together_or_not_at_all(second, stacked):
    scene = Scene("a1", "b1")
    scene.deployment("one", {"a1": 2})
    scene.deployment("two", {second: 1})
    for pod in scene.pods("one") + scene.pods("two"):
        pod["metadata"]["labels"]["shard"] = "x"
    assert [each["stacked"] for each in scene.plan(config(siblingLabels=["shard"])).values()] == [stacked] * 2
