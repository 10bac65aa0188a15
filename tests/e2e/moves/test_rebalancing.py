"""Twelve ways of being skewed, each with the fewest evictions that repair it, and `plan` foretelling them."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest

from tests.e2e.moves.scenes import VALUES, Scene, Stage, key_of
from tests.sandbox import objects
from tests.sandbox.cluster import Cluster
from tests.webhook.cli.running import reasons


class Case(NamedTuple):
    start: dict[str, int]
    zones: list[int]  # At the end, fullest first.
    evictions: int
    reasons: tuple[str, ...] = ()
    on_each_node: int | None = None
    used: dict[str, float] | None = None  # CPUs that other pods hold.
    tainted: str | None = None
    max_unavailable: int | None = None


def start(**replicas):
    return replicas


CASES = {
    "a zone returns": Case(start(a1=3, a2=3, b1=3, b2=3, c1=0, c2=0), [4, 4, 4], 4),
    "the short zone is busier": Case(
        start(a1=2, a2=2, b1=2, b2=2, c1=1, c2=1), [4, 3, 3], 1, used={"c1": 12, "c2": 12}
    ),
    "all on the first node": Case(start(a1=6, b1=0, c1=0), [2, 2, 2], 4),
    "the empty zone is full": Case(start(a1=3, b1=3, c1=0), [3, 3], 0, ("NoRoom",), used={"c1": 16}),
    "it has room for one": Case(start(a1=6, b1=6, c1=0), [6, 5, 1], 1, ("NoRoom",), used={"c1": 15.5}),
    "it is tainted": Case(start(a1=3, b1=3, c1=0), [3, 3], 0, tainted="c1"),
    "zone and host disagree": Case(start(a1=3, b1=1, b2=1, b3=1, b4=0), [3, 3], 0, ("WouldWorsen",)),
    "one zone": Case(start(a1=4, a2=4, a3=2, a4=0, a5=0), [10], 4, on_each_node=2),
    "one move serves both keys": Case(
        start(a1=4, a2=0, b1=2, b2=0, c1=0, c2=0), [2, 2, 2], 4, on_each_node=1
    ),
    "a budget allows one": Case(start(a1=3, b1=3, c1=0), [2, 2, 2], 2, max_unavailable=1),
    "a budget allows none": Case(
        start(a1=3, b1=3, c1=0), [3, 3], 0, ("DisruptionBudget",), max_unavailable=0
    ),
    "as even as can be": Case(start(a1=2, a2=2, b1=2, b2=1, c1=2, c2=1), [4, 3, 3], 0),
}
RULES = {
    "no rules": [],
    "soft rules": [objects.spread("web", key) for key in (objects.ZONE, objects.HOSTNAME)],
}
RUNS = [(name, rules) for rules in RULES for name in CASES]


class Run:
    def __init__(self, scene: Scene, case: Case, rules: list):
        self.scene, cluster = scene, scene.cluster
        if case.tainted:
            scene.add_nodes(case.tainted, taints=[objects.taint("dedicated")])
        if case.max_unavailable is not None:
            cluster.create(objects.budget("web", scene.name, maxUnavailable=case.max_unavailable))
        self.web = scene.place(scene.deployment(topologySpreadConstraints=rules), case.start)
        for node, cpu in (case.used or {}).items():
            scene.fill(node, cpu)
        scene.open_pool()
        self.availability = cluster.record_availability(self.web)
        self.foretold = None


@pytest.fixture(scope="module")
def runs(control_plane, kubelet, shared_release, request):
    """The runs that the selected tests ask for, all started at once."""
    asked = [it.callspec.params for it in request.session.items if it.path == request.path]
    chosen = sorted({(params["name"], params["rules"]) for params in asked})
    release = shared_release.get(VALUES)
    with Cluster(control_plane, kubelet, keep=[release.namespace]) as cluster:
        stage = Stage(cluster, release)
        with ThreadPoolExecutor(8) as threads:
            made = threads.map(lambda run: Run(stage.scene(), CASES[run[0]], RULES[run[1]]), chosen)
            runs = dict(zip(chosen, made, strict=True))
        plan = stage.plan("--policy", "default", "--at", "2100-01-01T00:00Z")  # By then, all has settled.
        for run in runs.values():
            run.foretold = plan[key_of(run.web)]
            run.scene.start()
        yield runs
        stage.check_health()


@pytest.mark.parametrize(("name", "rules"), RUNS)
def test_the_spread_is_repaired_with_the_fewest_evictions_and_one_replica_down_at_most(runs, name, rules):
    case, run = CASES[name], runs[name, rules]

    run.scene.rests(run.web, *case.reasons)

    assert sorted(run.scene.by_zone(run.web).values(), reverse=True) == case.zones
    assert len(run.scene.evictions()) == case.evictions
    assert run.availability.minimum == sum(case.start.values()) - bool(case.evictions)
    if case.on_each_node:
        assert run.scene.by_node(run.web) == dict.fromkeys(case.start, case.on_each_node)


@pytest.mark.parametrize(("name", "rules"), RUNS)
def test_plan_foretold_the_evictions_the_spread_and_the_reason(runs, name, rules):
    case, foretold = CASES[name], runs[name, rules].foretold
    [zones] = [each["planned"] for each in foretold["spread"] if each["topologyKey"] == objects.ZONE]

    assert len(foretold["moves"]) == case.evictions
    assert sorted(filter(None, zones.values()), reverse=True) == case.zones
    assert reasons(foretold) == set(case.reasons)
