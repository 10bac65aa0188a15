"""What `plan` says about risks that no move would repair."""

from itertools import product

import pytest

from podspread import policies
from tests import builders as make
from tests.policies.drills.drilling import service
from tests.policies.scenes import Scene, config
from tests.policies.spot_scenes import expression, pin
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

POOL = {"pool": "gpu"}
OLD_ZONE = "failure-domain.beta.kubernetes.io/zone"


@pytest.mark.parametrize(
    ("pool", "others", "placed", "expected"),
    [
        ("a1", "b1", {"a1": 2}, ["one node from an outage"]),
        ("a1", "", {"a1": 2}, ["one node from an outage"]),
        ("a1 a2", "b1", {"a1": 1, "a2": 1}, ["one zone from an outage"]),
        ("a1 a2", "a3", {"a1": 1, "a2": 1}, []),
        ("a1", "b1", {"a1": 1}, []),
        ("a1 b1", "", {"a1": 2}, []),
    ],
)
def test_replicas_with_nowhere_else_to_go_are_said_to_fail_together(pool, others, placed, expected):
    scene = Scene(*others.split())
    for name in pool.split():
        scene.node(name, labels=POOL)
    scene.deployment("web", placed, nodeSelector=POOL)

    assert [each.rpartition("it is ")[2] for each in scene.plan()["web"]["warnings"]] == expected


def test_a_missing_zone_label_is_named_once_with_the_label_that_the_nodes_have():
    scene = Scene()
    for name in ("a1", "b1"):
        scene.node(name, zone=None, labels={OLD_ZONE: name[0]})
    for name in ("web", "api"):
        scene.deployment(name, {"a1": 1, "b1": 1})

    scene.plan()

    (warning,) = scene.warnings
    assert warning.startswith(f"no node has the label {ZONE}")
    assert f"they have {OLD_ZONE}" in warning


@pytest.mark.parametrize(("taints", "warned"), [([], True), ([objects.taint("control-plane")], False)])
def test_a_node_without_a_zone_is_mentioned_only_if_a_workload_may_use_it(taints, warned):
    scene = Scene("a1", "b1")
    scene.node("x1", zone=None, taints=taints)
    scene.deployment("web", {"a1": 1, "b1": 1})

    scene.plan()

    assert [f"{ZONE} is missing on node x1" in each for each in scene.warnings] == [True] * warned


STORE = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"tier": "store"}}}
APART = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": STORE}]}
SHARED = [
    {"topologySpreadConstraints": [STORE | {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]},
    {"affinity": {"podAntiAffinity": APART}},
]


def one_deployment_each(nodes, rule):
    scene = Scene("a1", "b1", "c1")
    for name, node in zip("xyz", nodes.split(), strict=True):
        scene.deployment(name, {node: 1}, labels={"tier": "store"}, **rule)
    return scene


@pytest.mark.parametrize("rule", SHARED)
def test_deployments_that_break_a_shared_rule_get_advice_that_works(rule):
    scene = one_deployment_each("a1 a1 a1", rule)

    (warning,) = {warning for each in scene.plan().values() for warning in each["warnings"]}

    assert warning.startswith(f"x, y, z share a rule on {ZONE} and break it")
    assert "siblingLabels: [tier]" in warning
    repaired = scene.plan(config(siblingLabels=["tier"])).values()
    assert sorted(move["to"] for each in repaired for move in each["moves"]) == ["b1", "c1"]
    assert not any(each["warnings"] for each in repaired)


@pytest.mark.parametrize("rule", SHARED)
def test_a_shared_rule_that_is_kept_goes_unmentioned(rule):
    assert not any(each["warnings"] for each in one_deployment_each("a1 b1 c1", rule).plan().values())


@pytest.mark.parametrize(
    "entry", [{}, {"strength": "required"}, {"inject": "always"}, {"inject": "never"}], ids=str
)
def test_each_workload_has_the_warnings_that_admission_gives_its_pods(entry):
    rules = [
        {},
        {"topologySpreadConstraints": [objects.spread("another", ZONE)]},
        {"affinity": make.affinity(apart=[make.term("another", "example.com/rack")])},
        {"affinity": make.affinity(near=[make.term("another", HOSTNAME)])},
    ]
    scene = Scene()
    scene.node("a1", labels=POOL)
    scene.node("x1", zone=None)
    for number, (rule, selector) in enumerate(product(rules, ({}, POOL))):
        scene.deployment(f"web{number}", {"a1": 1}, nodeSelector=selector, **rule)
    configuration = config(spread={"zone": {"topologyKey": ZONE} | entry})

    plan = scene.plan(configuration)

    for name, workload in plan.items():
        admitted = policies.mutate(
            scene.pods(name)[0] | {"spec": scene.find("Deployment", name)["spec"]["template"]["spec"]},
            configuration,
            snapshot=scene.snapshot(),
        )
        assert [f"podspread: {each}" for each in workload["warnings"]] == list(admitted.warnings)
    assert any(each["warnings"] for each in plan.values())


def test_a_pin_to_a_zone_does_not_make_a_workload_one_that_is_there_by_design():
    scene = Scene("b1", "c1")
    for node in ("a1", "a2"):
        scene.node(node, labels=POOL)
    scene.deployment("web", {"a1": 1, "a2": 1}, labels={"part": "web"}, nodeSelector=POOL)
    scene.deployment("canary", {"b1": 1, "c1": 1}, labels={"part": "web"})
    service(scene, "web", part="web")
    for pod in scene.pods("web"):
        pin(pod)
        [term] = objects.required_node_terms(pod)
        term["matchExpressions"] += expression("In", "a", key=ZONE)["matchExpressions"]

    assert "one zone from an outage" in "".join(scene.plan()["web"]["warnings"])
