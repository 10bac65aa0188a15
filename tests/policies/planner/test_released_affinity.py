"""The node affinity with which a pod with independent affinity terms is released."""

import jsonpatch
import pytest

from podspread import policies
from podspread.policies.planner.upkeep.affinity_gates import resolutions
from tests import builders
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE


def add_gated(scene, name, terms):
    asked = {"podspread.dev/affinity-terms": "independent"}
    affinity = builders.affinity(near=[builders.term(*each) for each in terms])
    pod = objects.pod(name, "shop", labels={"app": "api"}, annotations=asked, affinity=affinity)
    admitted = jsonpatch.apply_patch(pod, policies.mutate(pod, policies.load_config()).patch)
    scene.add(builders.with_metadata(admitted, uid=name))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([("api", HOSTNAME)], []),
        ([("api", HOSTNAME), ("db", ZONE)], [f"{ZONE} in (b)"]),
        ([("api", ZONE)], [ZONE]),
        ([("api", ZONE), ("db", HOSTNAME)], [ZONE, f"{HOSTNAME} in (b1)"]),
    ],
)
def test_the_first_of_a_group_names_hosts_only_to_follow_a_partner_and_the_second_waits(terms, expected):
    scene = Scene("a1", "b1")
    scene.pod("db", "b1")
    add_gated(scene, "api-1", terms)
    add_gated(scene, "api-2", terms)

    first, second = resolutions(scene.snapshot())

    assert (first.unmet, [str(each) for each in first.requirements]) == ("", expected)
    assert "the first of its group" in second.unmet


def test_the_first_of_a_group_is_kept_off_a_node_without_a_hostname_label():
    scene = Scene("a1")
    del scene.node("b1")["metadata"]["labels"][HOSTNAME]
    add_gated(scene, "api-1", [("api", HOSTNAME)])

    [first] = resolutions(scene.snapshot())

    assert [str(each) for each in first.requirements] == [HOSTNAME]
