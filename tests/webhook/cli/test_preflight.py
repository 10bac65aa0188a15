import json

import pytest

from tests.policies.drains.asking import guard
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.webhook.cli.running import podspread, refusal

NODES = [f"{zone}{number}" for zone in "ab" for number in range(20)]


@pytest.fixture
def scene():
    scene = Scene()
    for name in NODES:
        scene.node(name, labels={"pool": "main", "eks.amazonaws.com/nodegroup": "main"})
    scene.deployment("web", dict.fromkeys(NODES, 1))
    scene.deployment("pair", {"a1": 2})
    return scene


def as_input(scene) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": scene.objects})


def table(scene, *options, exits) -> str:
    done = podspread("preflight", "--cluster", "-", *options, stdin=as_input(scene), exits=exits)
    return " ".join(done.stdout.split(" "))


def test_one_budget_that_blocks_forty_nodes_is_one_finding_with_what_the_provider_does(scene):
    guard(scene, "web", maxUnavailable=0)

    shown = table(scene, exits=1)

    assert shown.count("Hangs") == 1
    assert "Hangs 40 nodes: shop/web (DisruptionBudget)" in shown
    assert "EKS fails the update" in shown
    assert "GKE" not in shown


def test_budgets_that_stay_shut_for_one_reason_are_one_finding(scene):
    guard(scene, "web")
    guard(scene, "pair")

    shown = table(scene, "--replace", "none", exits=1)

    assert shown.count("Hangs") == 1
    assert "2 budgets stay shut" in shown


def test_a_workload_that_goes_down_fails_only_the_check_that_asks_and_not_if_it_is_accepted(scene):
    guard(scene, "web")

    assert "every drain" in table(scene, exits=0)
    assert "shop/pair" in table(scene, "--fail-on", "down", exits=1)
    scene.find("Deployment", "pair")["metadata"]["annotations"] = {
        "podspread.dev/accept-risk": "a \x1b[2J [red]demo"
    }
    assert r"a \x1b[2J" in table(scene, "--fail-on", "down", exits=0)


def test_json_has_the_chosen_nodes_and_only_the_chosen_namespaces_blocks(scene):
    guard(scene, "web", maxUnavailable=0)
    scene.add(objects.namespace("lab"))
    options = "--nodes", "node=a1", "--nodes", "node=b2", "-o", "json"

    whole, lab = (
        json.loads(table(scene, *options, exits=1)),
        json.loads(table(scene, *options, "-n", "lab", exits=0)),
    )

    assert [(each["name"], each["drains"]) for each in whole["nodes"]] == [("a1", False), ("b2", False)]
    assert (lab["finishes"], lab["workloads"]) == (True, [])
    assert any("only the pods of namespace lab" in each for each in lab["warnings"])


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ("pool=spare", "no node has pool=spare; the values are main"),
        ("pool", "--nodes takes KEY=VALUE; the values of pool are main"),
        ("zone=a,b", "give each value a --nodes of its own"),
        ("group=x", "no node has the label 'group'"),
    ],
)
def test_nodes_that_match_nothing_exit_2_with_what_exists(scene, nodes, said):
    assert said in refusal("preflight", "--cluster", "-", "--nodes", nodes, stdin=as_input(scene))


def test_a_file_without_budgets_is_never_said_to_finish(scene):
    assert "no poddisruptionbudgets" in refusal("preflight", "--cluster", "-", stdin=as_input(scene))
