import json
import sys
from unittest.mock import ANY

import pytest

from tests.policies.drills.drilling import three_zones
from tests.policies.drills.gates import add_webhook, exempting
from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE
from tests.webhook.cli.running import EXAMPLE, podspread, refusal


def drill(scene, *arguments, **options) -> dict:
    stdin = json.dumps({"apiVersion": "v1", "kind": "List", "items": scene.objects})
    return json.loads(
        podspread("drill", "--cluster", "-", "-o", "json", *arguments, stdin=stdin, **options).stdout
    )


def names(result: dict) -> set[str]:
    return {each["name"] for failure in result["failures"] for each in failure["workloads"]}


def test_the_json_has_the_documented_fields():
    scene = three_zones(cpu="500m")
    scene.deployment("web", {"a1": 1, "a2": 1, "b1": 1, "c1": 1, "c2": 1})
    scene.budget("guard", "web", allowed=1)
    advice = "Keep spare nodes, or let an autoscaler add them: a replica requests 500m cpu."
    stuck = {
        "replicas": 1,
        "reason": "NoRoom",
        "message": "the other nodes need 500m more cpu",
        "advice": advice,
    }
    web = {"namespace": "shop", "kind": "Deployment", "name": "web", "replicas": 5, "surviving": 3}
    web |= {"impact": "BelowBudget", "budget": "guard", "recovered": 4, "contended": False, "stuck": [stuck]}
    web |= {"together": [], "quorum": None, "acceptedRisk": None, "advice": ANY, "fix": None}
    failure = {"topologyKey": ZONE, "domain": "c", "nodes": 2, "lacking": {"cpu": "500m"}, "preemption": None}
    failure |= {"cluster": [], "warnings": [], "workloads": [web], "affected": []}
    failure["nodesToAdd"] = [
        {"like": "a1", "count": 1, "message": "1 node like a1 in zone a", "contended": False}
    ]
    assert drill(scene, "--lose", "zone=c") == {"failures": [failure], "warnings": [ANY]}


def test_by_default_each_zone_and_each_node_is_lost_without_a_server_or_anything_only_unix_has():
    done = podspread("drill", "--cluster", EXAMPLE, "-o", "json", within=[sys.executable, "-X", "importtime"])
    assert {each["topologyKey"] for each in json.loads(done.stdout)["failures"]} == {ZONE, HOSTNAME}
    modules = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "msgspec" in modules
    assert modules.isdisjoint({"flask", "gunicorn", "kubernetes", "rich", "jinja2", "resource", "termios"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lose", "zone=d"], "the values are a, b, c"),
        (["-n", "shpo"], "no namespace 'shpo'"),
        (["nothing"], "no workload is called 'nothing'"),
        (["-n", "blog", "web"], "no workload in namespace blog is called 'web'"),
    ],
)
def test_a_choice_that_matches_nothing_is_exit_2(arguments, message):
    assert message in refusal("drill", "--cluster", EXAMPLE, *arguments)


@pytest.mark.parametrize(
    ("lose", "fail_on", "exits"),
    [
        ("zone=a", ["down"], 1),
        ("zone=a", ["budget", "stuck"], 0),
        ("zone=b", ["down", "budget"], 1),
        ("node=c1", ["stuck"], 1),
        ("node=c2", ["down", "budget", "stuck"], 0),  # Only a lone replica.
    ],
)
def test_fail_on_judges_workloads_of_several_replicas(lose, fail_on, exits):
    scene = three_zones()
    scene.deployment("stacked", {"a1": 2})
    scene.deployment("guarded", {"b1": 2, "c1": 1})
    scene.budget("guarded", "guarded", allowed=1)
    scene.stateful_set("db", {"b2": 1, "c1": 1})
    scene.pod("lone", "c2")
    assert drill(scene, "--lose", lose, *(f"--fail-on={each}" for each in fail_on), exits=exits)["failures"]


def test_other_namespaces_are_left_out_of_the_result_and_the_check_but_compete_for_room():
    scene = three_zones(cpu=1)
    scene.add(objects.namespace("other"))
    scene.deployment("web", {"a1": 1, "c1": 1}, cpu=1)
    scene.deployment("large", {"b1": 1, "b2": 1}, "other", cpu=1)
    scene.deployment("stacked", {"c2": 2}, "other")
    result = drill(scene, "--lose", "zone", "-n", "shop", "--fail-on", "down")
    assert names(result) == {"web"}
    assert result["failures"][2]["workloads"][0]["contended"]


def test_with_a_policy_to_try_after_plan_shows_what_installing_would_buy():
    scene = three_zones()
    scene.objects[0] = objects.namespace("shop")
    scene.deployment("web", {"a1": 3})
    drill(scene, "--after-plan", "--fail-on", "down", exits=1)
    drill(scene, "--after-plan", "--policy", "default", "--fail-on", "down", exits=0)


@pytest.mark.parametrize(("exempt", "exits"), [("kube-system", 1), ("gate", 0)])
def test_fail_on_down_takes_a_webhook_of_any_namespace_unless_it_comes_back(exempt, exits):
    scene = three_zones()
    scene.deployment("web", {"a1": 1, "c1": 1})
    add_webhook(scene, "gate", {"c1": 1}, namespaceSelector=exempting(exempt))
    [failure] = drill(scene, "--lose", "zone=c", "-n", "shop", "--fail-on", "down", exits=exits)["failures"]
    assert [each["name"] for each in failure["cluster"]] == ["gate.example.com"]


def test_one_namespace_is_told_of_the_nodes_that_would_bring_back_a_webhook_that_blocks_it():
    scene = Scene()
    for name in ("a1", "c1"):
        scene.node(name, cpu="4")
    scene.deployment("web", {"a1": 1, "c1": 1}, cpu="100m")
    scene.deployment("large", {"a1": 1}, cpu="3")
    add_webhook(scene, "gate", {"c1": 1}, cpu="2", namespaceSelector=exempting("gate"))

    asked = "drill", "--cluster", "-", "--lose", "zone=c", "-n", "shop"
    table = " ".join(podspread(*asked, stdin=json.dumps(scene.objects)).stdout.split())

    assert "the pods of cluster DNS or a webhook fit nowhere" in table
    assert "Add 1 node like a1" in table


def test_a_workload_that_loses_no_node_is_told_that_it_may_be_preempted():
    scene = Scene()
    for name in ("a1", "c1"):
        scene.node(name, cpu="4")
    scene.deployment("web", {"a1": 1}, cpu="3")
    scene.deployment("urgent", {"c1": 1}, "other", cpu="3", priority=1000)

    table = podspread("drill", "--cluster", "-", "--lose", "zone=c", "web", stdin=json.dumps(scene.objects))

    assert "other/urgent may preempt pods of shop/web" in " ".join(table.stdout.split())


@pytest.mark.parametrize(
    ("wanted", "exits", "words"), [(1, 0, "It has one replica"), (3, 1, "Only 1 of its 3")]
)
def test_the_last_pod_of_a_workload_that_wants_more_is_no_lone_replica(wanted, exits, words):
    scene = three_zones()
    scene.deployment("web", {"c1": 1})["spec"]["replicas"] = wanted

    [failure] = drill(scene, "--lose", "zone=c", "--fail-on", "down", exits=exits)["failures"]

    assert failure["workloads"][0]["advice"].startswith(words)
