"""What lets a drill run beside the reconciler: it pauses, and it frees indexes."""

import pytest

from podspread.policies.config.schema import LossKind
from podspread.policies.eviction.context import Context
from podspread.policies.findings import find_risks
from podspread.policies.model import OwnerRef, Selector
from podspread.policies.simulation.pauses import with_pauses
from podspread.policies.simulation.scheduling.batches import QueuedPods
from tests.policies.drills.drilling import NO_POLICIES, three_zones
from tests.policies.scenes import NOW


def test_pauses_come_between_items_and_lose_none():
    seen = []
    for each in with_pauses(range(600), lambda: seen.append("pause")):
        seen.append(each)

    assert seen == [*range(256), "pause", *range(256, 512), "pause", *range(512, 600)]


def test_a_drill_pauses_while_it_makes_a_whole_zones_replacements(monkeypatch):
    scene, steps, of = three_zones(), [], QueuedPods.of
    for number in range(600):
        scene.deployment(f"web{number}", {"c1": 1}, cpu="1m")
    monkeypatch.setattr(QueuedPods, "of", lambda *arguments: steps.append("+") or of(*arguments))

    context = Context(snapshot=scene.snapshot(), config=NO_POLICIES, now=NOW)
    find_risks(context, [LossKind.ZONE], pause=lambda: steps.append(" "))

    assert [len(each) for each in "".join(steps).split()] == [256, 256, 88]


@pytest.mark.parametrize("asked_within_the_fork", [False, True])
def test_a_snapshot_that_forgets_its_indexes_gives_the_same_answers(asked_within_the_fork):
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "b1": 1})
    snapshot, web = scene.snapshot(), OwnerRef("shop", "Deployment.apps", "web")

    def names():
        [revision] = snapshot.owned_by(web)
        controlled = {pod.name for pod in snapshot.pods.controlled_by(revision.ref)}
        assert controlled == {pod.name for pod in snapshot.pods.matching("shop", Selector.of({"app": "web"}))}
        return controlled

    assert names() == {"web-h1-0", "web-h1-1"}
    with snapshot.fork():
        snapshot.forget_indexes()
        snapshot.remove(snapshot.pods.get("shop", "web-h1-0"))
        if asked_within_the_fork:
            assert names() == {"web-h1-1"}
    assert names() == {"web-h1-0", "web-h1-1"}
