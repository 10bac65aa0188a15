"""A pod whose Node is deleted still says that it is Ready, for about a minute."""

import pytest

from podspread import policies
from tests import builders as make
from tests.policies.drills.drilling import NO_POLICIES, drill, figures, outcome, three_zones
from tests.policies.scenes import Scene


@pytest.mark.parametrize("nodes_removed", [False, True])
def test_it_does_not_survive_but_its_replacement_recovers(nodes_removed):
    scene = three_zones()
    scene.deployment("web", {"gone": 1, "c1": 1})
    web = outcome(scene, nodes_removed=nodes_removed)
    assert (web["impact"], figures(web)) == ("Down", "2 0 2")


def test_a_warning_names_the_node():
    scene = three_zones()
    scene.deployment("web", {"gone": 1, "c1": 1, "": 1})
    assert drill(scene)["warnings"] == [
        "some pods are on nodes that do not exist, and count as lost already: gone"
    ]


@pytest.mark.parametrize(("allowed", "impact"), [(1, "BelowBudget"), (2, "Degraded")])
def test_it_uses_up_a_disruption_that_its_budget_still_allows(allowed, impact):
    scene = three_zones()
    scene.deployment("web", {"gone": 1, "c1": 1, "a1": 2})
    scene.budget("guard", "web", allowed)
    assert outcome(scene)["impact"] == impact


def test_its_replacement_takes_room_from_other_workloads():
    scene, size = Scene(), {"containers": [make.container(cpu="3")]}
    for name in ("a1", "c1"):
        scene.node(name, cpu="4")
    scene.deployment("web", {"c1": 1}, **size)
    assert figures(outcome(scene)) == "1 0 1"

    scene.deployment("other", {"gone": 1}, **size)
    assert figures(outcome(scene)) == "1 0 0 NoRoom"


def test_it_does_not_recover_if_its_replacement_cannot_be_foreseen():
    scene = three_zones()
    scene.deployment("web", {"gone": 1, "c1": 1}, schedulerName="other")
    assert outcome(scene)["recovered"] == 0


def test_the_snapshot_keeps_it():
    scene = three_zones()
    scene.deployment("web", {"gone": 1, "c1": 1})
    policies.drill(snapshot := scene.snapshot(), NO_POLICIES)
    assert sorted(pod.node for pod in snapshot.pods) == ["c1", "gone"]


def test_a_pending_pod_that_is_nominated_for_such_a_node_has_no_node_yet():
    scene, size = Scene(), {"containers": [make.container(cpu="3")]}
    scene.node("a1", cpu="1")
    scene.node("c1", cpu="4")
    scene.deployment("web", {"c1": 1, "": 1}, **size)
    scene.find("Pod", "web-h1-1")["status"]["nominatedNodeName"] = "gone"
    assert outcome(scene)["recovered"] == 0
