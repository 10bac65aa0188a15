"""How a move is judged when other new pods have come beside its replacement."""

import copy

import pytest
from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.model.annotations.leaving import as_detached
from podspread.policies.moves.facts import Action, ActionResult, Result
from podspread.policies.moves.record import Phase
from podspread.policies.planner.methods.next_step import next_step
from podspread.policies.planner.survey import survey
from tests.policies.scenes import NOW, Scene, ago, config, ready

WEB = OwnerRef("shop", "Deployment.apps", "web")


def stacked():
    """Zones 3/1/0, so a replica is to go from a1 to c1."""
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 3, "b1": 1})
    return scene


def step_after(scene, landed, others=(), *, method="evict", owners_know=True, **policy):
    """Starts the move, makes its replacement and the `others` Ready, and takes the next step."""
    settings = config(rebalance={"method": method}, **policy)
    [move] = survey([WEB], Context(snapshot=scene.snapshot(), config=settings, now=NOW - 600)).moves
    assert (move.source, move.target) == ("a1", "c1")

    for number, node in enumerate([landed, *others]):
        pod = scene.add(copy.deepcopy(scene.find("Pod", move.pod)))
        pod["metadata"] |= {"name": f"new-{number}", "uid": f"new-{number}", "creationTimestamp": ago(500)}
        pod["spec"]["nodeName"], pod["status"]["conditions"] = node, ready(since=400)
    for owner in (scene.find("Deployment", "web"), scene.find("ReplicaSet", "web-h1")):
        owner["spec"]["replicas"] += len(others) if owners_know else 0
    snapshot = scene.snapshot()
    old = snapshot.pods.get("shop", move.pod)
    snapshot.drop(old)
    if move.surge:
        snapshot.put(as_detached(old, WEB))

    move = replace(move, phase=Phase.REPLACED, ready_at=NOW - 400, expires=NOW + 60)
    return next_step(move, ActionResult(), Context(snapshot=snapshot, config=settings, now=NOW))


@pytest.mark.parametrize("owners_know", [True, False], ids=["current", "the owners' watches lag"])
@pytest.mark.parametrize(
    ("landed", "others", "result"),
    [
        ("c1", [], Result.SUCCEEDED),
        ("a1", [], Result.MISSED),
        ("b1", ["b1", "b1"], Result.MISSED),
        ("a1", ["b1", "c1", "c1", "b1"], Result.SUCCEEDED),
        ("c1", ["c1", "c1", "c1", "b1", "b1"], Result.SUCCEEDED),
    ],
)
def test_an_eviction_is_no_miss_if_a_scale_up_has_crowded_its_target(landed, others, result, owners_know):
    assert step_after(stacked(), landed, others, owners_know=owners_know).ending.result is result


@pytest.mark.parametrize(
    ("others", "is_finished"), [(["b1", "c1"], True), (["c1", "c1", "c1", "b1", "b1"], False)]
)
def test_a_surge_is_undone_only_if_it_would_now_make_the_spread_worse(others, is_finished):
    step = step_after(stacked(), "c1", others, method="surge")

    assert (step.action, step.ending and step.ending.result) == (
        (Action.EVICT_SURGED, None) if is_finished else (None, Result.ROLLED_BACK)
    )


def with_a_second_shard():
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 3, "b1": 2})
    for pod, shard in zip(scene.pods("web"), "xxxxy", strict=True):
        pod["metadata"]["labels"]["shard"] = shard
    return scene


def test_the_pods_of_the_controllers_other_sibling_group_are_not_taken_for_a_scale_up():
    assert step_after(with_a_second_shard(), "a1", siblingLabels=["shard"]).ending.result is Result.MISSED


def test_scaling_down_ends_a_move_in_one_of_the_controllers_sibling_groups():
    scene, settings = with_a_second_shard(), config(siblingLabels=["shard"])
    [move] = survey([WEB], Context(snapshot=scene.snapshot(), config=settings, now=NOW)).moves

    scene.find("Deployment", "web")["spec"]["replicas"] -= 1

    step = next_step(
        replace(move, phase=Phase.EVICTED),
        ActionResult(),
        Context(snapshot=scene.snapshot(), config=settings, now=NOW),
    )
    assert step.ending.result is Result.SUPERSEDED
