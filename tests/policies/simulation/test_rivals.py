"""Only the pods that could change a contended figure are placed together."""

import pytest

from podspread.policies.drills import run_drill
from podspread.policies.simulation.scheduling import rescheduling
from podspread.policies.simulation.scheduling.rivals import with_their_rivals
from podspread.policies.workloads.scope import Scope
from tests import builders as make
from tests.policies.drills.cases import Case
from tests.policies.drills.drilling import NO_POLICIES, drill
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import ZONE

IN_THE_POOL = {"cpu": "1", "nodeSelector": {"pool": "small"}}
ELSEWHERE = {"nodeSelector": {"pool": "large"}}
AVOIDS_WEB = {"affinity": make.affinity(apart=[make.term("web", ZONE)])}
COUNTS_WEB = {"topologySpreadConstraints": [objects.spread("web", ZONE, when="DoNotSchedule", max_skew=9)]}


@pytest.fixture
def played(monkeypatch):
    """The names of the workloads that are placed together."""
    names = set()

    def noting(chosen, queue):
        rivals = with_their_rivals(chosen, queue)
        names.update(each.queued.workload.owner.name for each in rivals)
        return rivals

    monkeypatch.setattr(rescheduling, "with_their_rivals", noting)
    return names


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (ELSEWHERE, {"web", "api"}),
        ({}, {"web", "api", "other", "its-neighbour"}),
        (ELSEWHERE | AVOIDS_WEB, {"web", "api", "other", "its-neighbour"}),
        (ELSEWHERE | COUNTS_WEB, {"web", "api", "other", "its-neighbour"}),
    ],
)
def test_a_pool_that_is_short_of_room_is_played_with_those_who_share_a_node_or_a_rule(
    other, expected, played
):
    scene = Scene()
    for name, pool, cpu in (("a1", "small", 1), ("c1", "small", 2), ("b2", "large", 8), ("c2", "large", 8)):
        scene.node(name, cpu=cpu, labels={"pool": pool})
    scene.deployment("web", {"c1": 1}, **IN_THE_POOL)
    scene.deployment("api", {"c1": 1}, **IN_THE_POOL)
    scene.deployment("other", {"c2": 1}, **other)
    scene.deployment("its-neighbour", {"c2": 1}, **ELSEWHERE)

    drill(scene, "zone=c")

    assert played == expected


def test_playing_the_whole_queue_gives_the_same_figures(played, monkeypatch):
    def two_pools(seed):
        scene = Case(seed).scene()
        scene.objects += Case(seed + 100).scene().objects
        for each in scene.objects:
            if each["kind"] == "Node":
                each["metadata"]["labels"]["rack"] = each["metadata"]["labels"][ZONE][-1]
        return scene

    def by_rack(scene):
        scope = Scope(snapshot=scene.snapshot(), config=NO_POLICIES)
        return run_drill(scope, lose=["rack"], fixes=False).to_dict()

    scenes = [two_pools(seed) for seed in range(20)]
    found = [by_rack(each) for each in scenes]
    assert played

    monkeypatch.setattr(rescheduling, "with_their_rivals", lambda chosen, queue: queue)
    assert [by_rack(each) for each in scenes] == found
