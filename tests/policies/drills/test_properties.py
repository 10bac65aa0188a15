"""What holds for every seeded case."""

import json
from collections import Counter

import pytest

from podspread import policies
from podspread.policies import kinds
from podspread.policies.drills import run_drill
from podspread.policies.formats.redaction import redacted
from podspread.policies.workloads.scope import Scope
from tests.policies.drills.cases import POLICIES, Case
from tests.policies.drills.random_recovery import Recovery
from tests.policies.scenes import NOW, TIGHT
from tests.sandbox import objects

CONFIG = policies.load_config(json.dumps({"policies": POLICIES | {"default": {"spread": TIGHT}}}))
SEEDS = range(30)

both_models = pytest.mark.parametrize("nodes_removed", [False, True], ids=["unreachable", "removed"])


def drilled(everything, *, after_plan=False, **options):
    """Without fixes, as each is made for all the losses that are asked for."""
    snapshot = policies.Snapshot.from_objects(everything)
    plan = policies.plan(snapshot, CONFIG, now=NOW) if after_plan else None
    scope = Scope(snapshot=snapshot, config=CONFIG)
    return run_drill(scope, after=plan, fixes=False, **options).to_dict()["failures"]


def opted_in(case):
    scene = case.scene()
    scene.objects[0] = objects.namespace(case.name, policy="default")
    return scene


@both_models
@pytest.mark.parametrize("key", ["zone", "node"])
def test_a_figure_that_is_not_contended_holds_whatever_kubernetes_chooses(key, nodes_removed):
    seen = Counter()
    for seed in SEEDS:
        case = Case(seed)
        node = case.nodes_in(case.lost_zone)[0]
        value, lost = (node, [node]) if key == "node" else (case.lost_zone, case.nodes_in(case.lost_zone))
        [failure] = drilled(case.scene().objects, lose=[f"{key}={value}"], nodes_removed=nodes_removed)
        listed = {each["name"]: each for each in failure["workloads"]}
        unsure = {name for name, each in listed.items() if each["contended"]}
        unsure |= {each["name"] for each in (failure["preemption"] or {}).get("mayHurt", ())}
        foretold = {it.name: len(it.nodes) for it in case.workloads} | {
            name: each["recovered"] for name, each in listed.items()
        }
        for attempt in range(3):
            ended = Recovery(case, lost, CONFIG, nodes_removed=nodes_removed, seed=attempt).run()
            different = {name for name, count in foretold.items() if ended[name] != count}
            assert different <= unsure, seed
            seen["different"] += len(different)
        seen.update(listed=len(listed), unsure=len(unsure & listed.keys()))
    assert seen["different"]  # The choices do matter.
    assert seen["unsure"] <= seen["listed"] / 4


@both_models
def test_every_replica_survives_or_recovers_or_is_stuck(nodes_removed):
    for seed in SEEDS:
        case = Case(seed)
        for failure in drilled(case.scene().objects, nodes_removed=nodes_removed):
            lost = {it for it in case.nodes if case.label(it, failure["topologyKey"]) == failure["domain"]}
            touched = {it.name: it.nodes for it in case.workloads if lost.intersection(it.nodes)}
            assert sorted(each["name"] for each in failure["workloads"]) == sorted(touched)
            for each in failure["workloads"]:
                nodes, stuck = touched[each["name"]], sum(it["replicas"] for it in each["stuck"])
                assert each["surviving"] == sum(node not in lost for node in nodes) <= each["recovered"]
                assert each["recovered"] + stuck == each["replicas"] == len(nodes)
                assert "CannotPredict" not in str(each)


@both_models
def test_the_snapshot_is_left_as_it_was(nodes_removed):
    def state(snapshot, scene):
        pods = [each for each in scene.objects if each["kind"] == "Pod"]
        stored = {(each.namespace, each.name): each for each in snapshot.pods}
        return stored, list(snapshot.nodes), list(map(snapshot.feasible_nodes, pods))

    for seed in SEEDS[:12]:
        snapshot = (scene := opted_in(Case(seed))).snapshot()
        policies.drill(snapshot, CONFIG, nodes_removed=nodes_removed, after_plan=seed % 2, now=NOW)
        assert state(snapshot, scene) == state(scene.snapshot(), scene)


@both_models
def test_a_loss_does_not_depend_on_the_losses_tried_before_it(nodes_removed):
    for seed in SEEDS[:12]:
        everything = Case(seed).scene().objects
        last = drilled(everything, nodes_removed=nodes_removed)[-1]
        assert drilled(everything, lose=[f"node={last['domain']}"], nodes_removed=nodes_removed) == [last]


def test_after_the_plan_each_zone_holds_what_the_plan_says():
    moved = 0
    for seed in SEEDS[:12]:
        scene = opted_in(Case(seed))
        failures = drilled(scene.objects, lose=["zone"], after_plan=True)
        held = Counter()
        for failure in failures:
            for each in failure["workloads"]:
                held[each["name"], failure["domain"]] = each["replicas"] - each["surviving"]
        for name, workload in scene.plan(CONFIG).items():
            moved += len(workload["moves"])
            for spread in (it for it in workload["spread"] if it["topologyKey"] == objects.ZONE):
                assert {zone: held[name, zone] for zone in spread["planned"]} == spread["planned"]
    assert moved > 10


@both_models
def test_a_dump_holds_all_that_a_drill_reads(nodes_removed):
    by_name = {kind.name: kind for kind in (*policies.Snapshot().kinds, *kinds.CORE)}
    for seed in SEEDS:
        everything = Case(seed).scene().objects
        dumped = [json.loads(redacted(by_name[it["kind"]], json.dumps(it).encode())) for it in everything]
        options = {"lose": ["zone"], "nodes_removed": nodes_removed}
        assert drilled(dumped, **options) == drilled(everything, **options)
