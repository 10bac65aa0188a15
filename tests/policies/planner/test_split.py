import json

import pytest

from podspread.policies import kinds
from podspread.policies.config.pods_or_share import parse_min_on_demand
from podspread.policies.errors import InputError
from podspread.policies.formats.redaction import redacted
from podspread.policies.skew.groups import groups_of
from podspread.policies.skew.split import splits_of
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import Split
from tests.policies.scenes import Scene, ago, config, messages, reasons

SPOT = {"karpenter.sh/capacity-type": "spot"}
FLOOR = "podspread.dev/min-on-demand"


@pytest.fixture
def scene():
    scene = Scene("a1", "b1")
    scene.node("a2", labels=SPOT)
    scene.node("b2", labels=SPOT)
    return scene


def splits(scene, **policy) -> dict[str, Split]:
    scope = Scope(snapshot=scene.snapshot(), config=config(**policy))
    groups = groups_of(scope.snapshot.pods.controllers(), scope)
    return {top.name: split for group in groups for top, split in splits_of(group, scope).items()}


@pytest.mark.parametrize(
    ("given", "replicas", "floor"),
    [(2, 5, 2), ("2", 1, 1), ("30%", 10, 3), ("30%", 11, 4), ("1%", 1, 1), ("100%", 7, 7), ("50%", 0, 0)],
)
def test_a_floor_is_rounded_up_and_never_above_the_replicas(given, replicas, floor):
    assert parse_min_on_demand(given).of(replicas) == floor


@pytest.mark.parametrize("given", [-1, "101%", "half", 1.5, True, ""])
def test_a_bad_floor_is_refused_with_its_key(given):
    with pytest.raises(InputError, match=r"policies\.default\.spot\.minOnDemand"):
        config(spot={"minOnDemand": given})


def test_a_group_has_no_split_until_something_asks_for_one(scene):
    scene.deployment("web", {"a1": 1, "a2": 2})
    assert splits(scene) == {}
    assert splits(scene, spot={"moveBack": True}) == {"web": Split(on_demand=1, spot=2, floor=0)}


def test_a_split_counts_the_running_replicas_of_every_revision(scene):
    scene.revision(scene.deployment("web", {"a1": 2, "a2": 2, "": 1, "gone": 1}), "h2", {"b2": 1})
    scene.pods("web")[0]["metadata"]["deletionTimestamp"] = ago(1)
    assert splits(scene, spot={"minOnDemand": "50%"}) == {"web": Split(on_demand=1, spot=3, floor=2)}


def test_each_owner_of_a_group_has_its_own_floor(scene):
    scene.deployment("web", {"a2": 3}, labels={"team": "x"})["metadata"]["annotations"] = {FLOOR: " 2 "}
    scene.deployment("api", {"a1": 1, "b2": 1}, labels={"team": "x"})
    scene.deployment("batch", {"b2": 1}, labels={"team": "x"})["metadata"]["annotations"] = {FLOOR: "0"}
    found = splits(scene, siblingLabels=["team"], spot={"minOnDemand": 1})
    assert found == {"web": Split(0, 3, 2), "api": Split(1, 1, 1)}


def test_among_pods_the_newest_annotation_holds(scene):
    scene.deployment("web", {"a2": 3})
    for pod, age, floor in zip(scene.pods("web"), (90, 10, 50), "132", strict=True):
        pod["metadata"] |= {"annotations": {FLOOR: floor}, "creationTimestamp": ago(age)}
    assert splits(scene)["web"].floor == 3


def test_a_move_changes_the_split_only_if_it_changes_sides():
    split = Split(on_demand=1, spot=3, floor=2)
    assert split.moved(from_spot=True, to_spot=True) == split
    met = split.moved(from_spot=True, to_spot=False)
    assert (split.short, met.short, met.spare, met.spot) == (1, 0, 0, 2)
    assert met.moved(from_spot=False, to_spot=True) == split


@pytest.mark.parametrize("holder", ["workload", "pod"])
def test_an_unreadable_annotation_holds_every_move(scene, holder):
    web = scene.deployment("web", {"a1": 4})
    (web if holder == "workload" else scene.pods("web")[1])["metadata"]["annotations"] = {FLOOR: "most"}
    found = scene.plan()["web"]
    assert (found["moves"], reasons(found)) == ([], ["CannotPredict"])
    assert f"{FLOOR} on Deployment shop/web is unreadable: 'most' is neither" in messages(found)


def test_an_unreadable_annotation_is_reported_where_no_move_is_needed(scene):
    scene.deployment("web", {"a1": 1, "b1": 1})["metadata"]["annotations"] = {FLOOR: "most"}
    scene.plan()
    assert [each for each in scene.warnings if "is unreadable" in each]


def test_a_dump_keeps_the_annotation_on_a_workload_and_on_its_pods(scene):
    for kind, obj in (
        (kinds.DEPLOYMENT, scene.deployment("web", {"a2": 1})),
        (kinds.POD, scene.pods("web")[0]),
    ):
        obj["metadata"]["annotations"] = {FLOOR: "30%", "example.com/other": "x"}
        assert json.loads(redacted(kind, json.dumps(obj).encode()))["metadata"]["annotations"] == {
            FLOOR: "30%"
        }


def test_plan_warns_of_a_floor_that_no_policy_keeps(scene):
    scene.deployment("web", {"a2": 2}, namespace="other")["metadata"]["annotations"] = {FLOOR: "1"}
    scene.plan()
    assert [each for each in scene.warnings if f"{FLOOR} does nothing, as no policy applies" in each]
