import json
from xml.etree import ElementTree

from tests.policies.drains.asking import guard
from tests.policies.scenes import Scene
from tests.webhook.cli.running import podspread


def report(*arguments, exits, name="pair"):
    scene = Scene()
    for node in ("a1", "a2", "b1", "b2"):
        scene.node(node)
    scene.deployment("web", {"a1": 1, "b1": 1})
    scene.deployment("lone", {"a1": 1})
    scene.deployment("pair", {"a1": 1, "a2": 1})
    guard(scene, "web", maxUnavailable=0)
    cluster = json.dumps(scene.objects).replace('"pair"', json.dumps(name))
    done = podspread(*arguments, "--cluster", "-", "-o", "junit", stdin=cluster, exits=exits)
    return ElementTree.fromstring(done.stdout)


def cases(root, outcome):
    return [each.get("name") for each in root.iterfind(f".//testcase[{outcome}]")]


def test_a_drill_fails_what_fails_its_check_and_skips_a_lone_replica():
    root = report("drill", "--fail-on", "down", exits=1)

    assert cases(root, "failure") == ["Deployment shop/pair"]
    assert cases(root, "skipped") == ["Deployment shop/lone"]
    assert [root.get(each) for each in ("tests", "failures", "skipped")] == ["2", "1", "1"]


def test_the_default_drill_fails_a_workload_that_is_all_on_spot():
    scene = Scene("c1")
    for node in ("a1", "b1"):
        scene.node(node, labels={"karpenter.sh/capacity-type": "spot"})
    scene.deployment("web", {"a1": 1, "b1": 1})
    arguments = ("drill", "--fail-on", "down", "--cluster", "-", "-o", "junit")

    root = ElementTree.fromstring(podspread(*arguments, stdin=json.dumps(scene.objects), exits=1).stdout)

    assert cases(root, "failure") == ["Deployment shop/web"]
    assert "Without the spot nodes, it goes down." in root.find(".//failure").get("message")


def test_a_check_that_finds_nothing_has_a_case_that_passes():
    root = report("drill", "web", "--fail-on", "down", exits=0)

    assert (root.get("tests"), root.get("failures")) == ("1", "0")


def test_a_preflight_fails_the_workload_that_blocks_a_drain():
    assert cases(report("preflight", exits=1), "failure") == ["Deployment shop/web"]


def test_text_from_a_cluster_stays_text():
    root = report("drill", "--fail-on", "down", exits=1, name='<a b="&">]]>\x1b\ufffeé')

    assert cases(root, "failure") == ['Deployment shop/<a b="&">]]>\\x1b\\ufffeé']
