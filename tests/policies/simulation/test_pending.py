"""Pending pods take their room in the scheduler's order."""

from podspread.policies.simulation.pending import PendingPods
from tests import builders as make
from tests.policies.scenes import Scene
from tests.sandbox.objects import HOSTNAME


def settled(scene) -> dict[str, str]:
    snapshot = scene.snapshot()
    PendingPods(snapshot).settle()
    return {pod.name: pod.node for pod in snapshot.pods}


def test_the_higher_priority_gets_the_last_room():
    scene, size = Scene(), {"containers": [make.container(cpu="3")]}
    scene.node("a1", cpu="4")
    scene.pod("early", "", **size)
    scene.pod("urgent", "", priority=10, **size)
    assert settled(scene) == {"early": "", "urgent": "a1"}


def test_a_pod_is_tried_again_once_its_partner_has_a_node():
    scene, term = Scene("a1"), {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "partner"}}}
    scene.pod(
        "first", "", affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    )
    scene.pod("partner", "")
    assert settled(scene) == {"first": "a1", "partner": "a1"}
