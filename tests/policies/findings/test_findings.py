"""What is kept of a drill and a preflight."""

import pytest

from podspread.policies.config.schema import LossKind
from podspread.policies.eviction.context import Context
from podspread.policies.findings import find_risks
from tests import builders as make
from tests.policies.drains.asking import blocks, guard, preflight, unready
from tests.policies.drills.drilling import NO_POLICIES, service, three_zones
from tests.policies.drills.gates import add_webhook
from tests.policies.scenes import NOW, Scene, ago, config, reference
from tests.sandbox.objects import ZONE

SPREAD = {"a1": 1, "b1": 1, "c1": 1}


def find(scene, *lose, configuration=NO_POLICIES):
    context = Context(snapshot=scene.snapshot(), config=configuration, now=NOW)
    return find_risks(context, lose or list(LossKind))


def risks(scene, *lose):
    return {(it.workload.name, it.loss, it.risk): it.domains for it in find(scene, *lose).at_risk}


def blocking(scene, **options):
    return [(each.workload.name, each.reason) for each in find(scene, **options).blocks_drain]


def test_a_workload_that_recovers_has_no_finding_and_each_loss_is_counted():
    scene = three_zones()
    scene.deployment("web", SPREAD)

    found = find(scene)

    assert (found.at_risk, found.losses) == ((), {"zone": 3, "node": 6, "spot": 0})


def test_nodes_without_zones_lose_no_zone():
    scene = Scene("a1", "b1")
    for name in ("a1", "b1"):
        del scene.find("Node", name)["metadata"]["labels"][ZONE]

    assert find(scene, "zone", "node").losses == {"zone": 0, "node": 2}


def test_each_risk_names_the_domains_that_cause_it():
    scene = three_zones()
    scene.deployment("stacked", {"a1": 1, "a2": 1})
    scene.deployment("guarded", {"a1": 1, "b1": 1, "b2": 1, "c1": 2})
    scene.budget("guarded", "guarded", allowed=1)
    scene.stateful_set("db", {"a1": 1, "b1": 2})["metadata"]["annotations"] = {"podspread.dev/quorum": "2"}

    assert risks(scene, "zone") == {
        ("stacked", "zone", "down"): ("a",),
        ("guarded", "zone", "budget"): ("b", "c"),
        ("db", "zone", "quorum"): ("b",),
        ("db", "zone", "stuck"): ("b", "a"),
    }


def test_a_lone_replica_and_an_accepted_risk_are_marked_and_a_job_is_left_out():
    scene = three_zones()
    scene.deployment("lone", {"a1": 1})
    scene.deployment("meant", {"a1": 2})["metadata"]["annotations"] = {"podspread.dev/accept-risk": "a demo"}
    job = scene.add(make.named("batch/v1", "Job", "job", "shop", spec={"podReplacementPolicy": "Failed"}))
    scene.pod("job", "a1")["metadata"]["ownerReferences"] = reference(job)

    found = find(scene, "node").at_risk

    assert [(it.workload.name, it.lone, it.accepted) for it in found] == [
        ("lone", True, None),
        ("meant", False, "a demo"),
    ]


def test_a_blocking_webhook_and_a_needed_service_are_named_apart_from_the_words():
    scene = three_zones()
    add_webhook(scene, "gate", {"c1": 2})
    scene.deployment("web", SPREAD)["metadata"]["annotations"] = {"podspread.dev/needs": "cache"}
    scene.deployment("cache", {"b1": 2})
    service(scene, "cache", app="cache")

    found = find(scene, "zone")

    [stuck] = [each for each in found.at_risk if each.workload.name == "web"]
    assert [(why.webhook, count) for why, count in stuck.stuck] == [("gate.example.com", 1)]
    assert [(it.workload.name, it.service, it.domains) for it in found.needs] == [
        ("web", "shop/cache", ("b",))
    ]
    assert [(it.reason, it.domains, it.passing) for it in found.cluster] == [("WebhookDown", ("c",), False)]


@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        ([{"maxUnavailable": 1}], []),
        ([{"maxUnavailable": 0}], [("web", "DisruptionBudget")]),
        ([{"minAvailable": 3}], [("web", "DisruptionBudget")]),
        ([{"maxUnavailable": 1}, {"maxUnavailable": 2}], [("web", "TwoBudgets")]),
    ],
)
def test_a_budget_blocks_every_drain_if_it_never_opens_or_shares_a_pod(specs, expected):
    scene = three_zones()
    scene.deployment("web", SPREAD)
    for number, spec in enumerate(specs):
        guard(scene, f"web-{number}", app="web", **spec)

    assert blocking(scene) == expected


@pytest.mark.parametrize(
    ("rolling", "newest_pod_age", "expected"),
    [(True, 599, []), (True, 601, [("web", "DisruptionBudget")]), (False, 0, [("web", "DisruptionBudget")])],
)
def test_a_budget_that_unready_pods_keep_shut_counts_unless_a_rollout_is_making_progress(
    rolling, newest_pod_age, expected
):
    scene = three_zones()
    web = scene.deployment("web", {"a1": 2} if rolling else {"a1": 2, "b1": 2})
    if rolling:
        scene.revision(web, "h2", {"b1": 2})
        web["spec"]["replicas"] = 4
    unready(*scene.pods("web")[2:])
    scene.pods("web")[-1]["metadata"]["creationTimestamp"] = ago(newest_pod_age)
    guard(scene, "web", maxUnavailable=1)

    assert ("a1", "DisruptionBudget") in blocks(preflight(scene))
    assert blocking(scene) == expected


def unschedulable(scene):
    scene.deployment("web", {"a1": 1, "b1": 1, "": 1}, cpu="1")
    scene.pods("web")[-1]["spec"]["nodeSelector"] = {"pool": "gone"}
    guard(scene, "web")


def bad_image(scene):
    scene.revision(scene.deployment("web", {"a1": 1}), "h2", {"b1": 1})
    unready(scene.pods("web")[-1], phase="Pending")
    guard(scene, "web", minAvailable=1)


def not_created(scene):
    scene.deployment("web", {"a1": 1, "b1": 1})["spec"]["replicas"] = 3
    guard(scene, "web")


def operated(scene):
    owner = {"apiVersion": "a.test/v1", "kind": "PodSet", "name": "web", "controller": True}
    for node in SPREAD:
        scene.pod(f"web-{node}", node, labels={"app": "web"})["metadata"]["ownerReferences"] = [owner]
    unready(scene.pods("web")[-1])
    status = {"observedGeneration": 1, "desiredHealthy": 2, "expectedPods": 3, "disruptionsAllowed": 0}
    budget = guard(scene, "web")
    budget["metadata"]["generation"], budget["status"] = 1, status


def scaled_up(scene):
    scene.stateful_set("web", SPREAD | {"a2": 1})["spec"]["replicas"] = 12
    unready(scene.pods("web")[-1])
    guard(scene, "web")


@pytest.mark.parametrize("build", [unschedulable, bad_image, not_created, operated, scaled_up])
@pytest.mark.parametrize(("age", "expected"), [(599, []), (601, [("web", "DisruptionBudget")])])
def test_a_budget_that_waits_for_a_pod_counts_once_that_is_overdue(build, age, expected):
    build(scene := three_zones())
    scene.pods("web")[-1]["metadata"]["creationTimestamp"] = ago(age)

    assert not preflight(scene)["finishes"]
    assert blocking(scene) == expected


@pytest.mark.parametrize(("age", "expected"), [(599, []), (601, [("web", "DisruptionBudget")])])
def test_so_does_one_that_waits_for_a_pod_to_end(age, expected):
    scene = three_zones()
    scene.stateful_set("web", SPREAD)
    scene.pods("web")[-1]["metadata"]["deletionTimestamp"] = ago(age)
    guard(scene, "web")

    assert blocking(scene) == expected


def test_a_budget_for_the_leader_alone_waits_for_no_pod_as_its_operator_may_hand_over():
    scene = three_zones()
    scene.stateful_set("web", SPREAD)
    scene.pods("web")[0]["metadata"]["labels"]["role"] = "leader"
    guard(scene, "web", minAvailable=1)["spec"]["selector"] = {"matchLabels": {"role": "leader"}}

    assert blocking(scene) == []


def test_a_budget_that_podspread_evacuates_past_blocks_no_drain():
    scene = three_zones()
    scene.deployment("web", SPREAD)
    guard(scene, "web", maxUnavailable=0)

    assert blocking(scene, configuration=config(rebalance={"method": "auto", "evacuate": True})) == []


def test_what_no_loss_touches_is_named_rather_than_taken_for_safe():
    scene = three_zones()
    scene.node("x1", zone=None)
    scene.deployment("web", {"a1": 1, "x1": 1})
    scene.deployment("idle", {})
    scene.pod("task", "")
    scene.deployment("podless", {})["spec"]["replicas"] = 2
    scene.deployment("huge", {"": 2}, cpu="64", nodeSelector={ZONE: "a"})
    scene.deployment("zoneless", {"x1": 2})

    found = find(scene)

    assert [(it.workload.name, it.why) for it in found.not_drilled] == [
        ("huge", "NoPod"),
        ("podless", "NoPod"),
        ("zoneless", "NoZone"),
    ]
    assert [it.rpartition(": ")[2] for it in found.warnings] == ["x1", "Deployment shop/huge"]


@pytest.mark.parametrize(
    ("placed", "options", "expected"),
    [
        (SPREAD, {"cpu": "9"}, ("node", "zone")),
        (SPREAD, {"cpu": "8"}, ()),
        (SPREAD, {"cpu": "9", "annotations": {"podspread.dev/accept-risk": "a demo"}}, ()),
        (SPREAD, {"affinity": make.affinity(apart=[make.term("web")])}, ()),
    ],
)
def test_the_cluster_lacks_room_only_if_that_is_why_a_replica_is_stuck(placed, options, expected):
    scene = Scene(*SPREAD)
    scene.deployment("web", placed, **options)

    assert find(scene).lacks_room == expected


def test_karpenter_and_cluster_autoscaler_are_seen():
    plain, karpenter, classic = three_zones(), three_zones(), three_zones()
    plain.deployment("cluster-autoscaler-operator", {"a1": 1})
    karpenter.node("a3", labels={"karpenter.sh/nodepool": "default"})
    classic.deployment("aws-cluster-autoscaler", {"a1": 1})

    assert [find(each).has_autoscaler for each in (plain, karpenter, classic)] == [False, True, True]
