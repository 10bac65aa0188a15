"""`plan --check` fails on a move for the floor, and on nothing that concerns the way back to spot."""

import json

import pytest

from podspread.policies import names
from tests.policies.spot_scenes import mixed
from tests.webhook.cli.running import podspread


@pytest.mark.parametrize(
    ("node", "floor", "full", "purposes", "exits"),
    [("as1", 1, [], ["floor"], 1), ("ao1", 0, [], ["moveBack"], 0), ("ao1", 0, ["as1"], [], 0)],
)
def test_only_a_move_for_the_floor_fails_the_check(tmp_path, node, floor, full, purposes, exits):
    scene = mixed("as1", "ao1", full=full)
    scene.deployment("web", {node: 1})
    spot = {"minOnDemand": floor, "moveBack": True}
    (values := tmp_path / "values.yaml").write_text(json.dumps({"policies": {"default": {"spot": spot}}}))
    source = "--cluster", "-", "--values", values

    done = podspread("plan", *source, "--check", "-o", "json", stdin=json.dumps(scene.objects), exits=exits)

    assert [move["purpose"] for move in json.loads(done.stdout)["workloads"][0]["moves"]] == purposes


@pytest.mark.parametrize(("others", "exits"), [({}, 1), ({names.ACCEPT_RISK: "known"}, 0)])
def test_a_mistyped_floor_fails_the_check(others, exits):
    scene = mixed("as1", "ao1")
    scene.deployment("web", {"as1": 1})["metadata"]["annotations"] = {names.MIN_ON_DEMAND: "30 %"} | others

    done = podspread(
        "plan", "--cluster", "-", "--check", "-o", "json", stdin=json.dumps(scene.objects), exits=exits
    )

    assert [each["reason"] for each in json.loads(done.stdout)["workloads"][0]["blocked"]] == [
        "CannotPredict"
    ]
