"""A node with only failure-domain.beta.kubernetes.io/zone fails with its zone like any other."""

import pytest

from podspread.policies.eviction.outage import latest_outage
from podspread.policies.model.nodes.domains import OLDER_ZONE
from tests.policies.drills.drilling import drill, failure, figures, outcome, three_zones
from tests.policies.scenes import ready
from tests.sandbox.objects import ZONE


def with_older_label(scene, *nodes):
    for name in nodes:
        labels = scene.find("Node", name)["metadata"]["labels"]
        labels[OLDER_ZONE] = labels.pop(ZONE)
    return scene


@pytest.mark.parametrize("older", [["c1"], ["c1", "c2"], ["a1", "a2", "b1", "b2", "c1", "c2"]])
def test_a_zone_is_lost_whole_whichever_label_its_nodes_have(older):
    scene = with_older_label(three_zones(), *older)
    scene.deployment("web", {"c1": 1, "c2": 1})
    assert figures(outcome(scene)) == "2 0 2"
    each_zone = drill(scene, "zone")
    assert [(it["domain"], it["nodes"]) for it in each_zone["failures"]] == [("a", 2), ("b", 2), ("c", 2)]
    assert each_zone["warnings"] == []


def test_the_current_label_wins_where_a_node_has_both():
    scene = three_zones()
    scene.find("Node", "a1")["metadata"]["labels"][OLDER_ZONE] = "c"
    assert failure(scene)["nodes"] == 2


def test_a_bare_number_on_aks_is_no_zone_under_the_older_label_either():
    scene = with_older_label(three_zones(), "c1")
    scene.find("Node", "c1")["metadata"]["labels"] |= {OLDER_ZONE: "0", "kubernetes.azure.com/cluster": "x"}
    assert [each["domain"] for each in drill(scene, "zone")["failures"]] == ["a", "b", "c"]


def test_evictions_halt_by_the_older_label_too():
    scene = three_zones()
    scene.node("c3"), scene.node("c4")
    with_older_label(scene, "a1", "a2", "b1", "b2", "c1", "c2", "c3", "c4").deployment("web", {"c1": 1})
    assert figures(outcome(scene, "node=c1", "node=c2", "node=c3")) == "1 0 0 NotEvicted"


def test_an_outage_of_such_a_zone_is_seen():
    scene = with_older_label(three_zones(), "c1", "c2")
    for name in ("c1", "c2"):
        scene.find("Node", name)["status"]["conditions"] = ready(False, since=60)
    assert latest_outage(scene.snapshot().nodes, hold=600).place == "zone c"
