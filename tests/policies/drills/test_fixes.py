import pytest

from podspread import policies
from podspread.policies.simulation.remedies import allowance
from podspread.policies.simulation.remedies.fix import merged
from tests.policies.drills.drilling import NO_POLICIES, drill, failure, outcome, three_zones
from tests.policies.drills.gates import add_webhook, exempting
from tests.policies.drills.remedies import EVERYWHERE, FIXABLE, REQUIRED, spread
from tests.policies.scenes import Scene, config, reference
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

HARD = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor"}
HARD |= {"matchLabelKeys": ["pod-template-hash"]}


def with_all_fixable() -> Scene:
    scene = three_zones()
    for name, each in FIXABLE.items():
        scene.deployment(name, each.placed, cpu="10m", **each.spec)
    return scene


def web(placed, **spec) -> Scene:
    scene = three_zones()
    scene.deployment("web", placed, **spec)
    return scene


def patched_spec(name: str) -> dict:
    scene = with_all_fixable()
    return merged(scene.find("Deployment", name), outcome(scene, name=name)["fix"])["spec"]["template"][
        "spec"
    ]


@pytest.mark.parametrize("configuration", [NO_POLICIES, config()])
def test_each_kind_of_finding_has_a_fix(configuration):
    found = failure(with_all_fixable(), config=configuration)["workloads"]

    assert {it["name"]: (it["impact"], it["replicas"] - it["recovered"]) for it in found} == {
        name: each.before for name, each in FIXABLE.items()
    }
    assert [each["name"] for each in found if not (each["fix"] and each["advice"])] == []


def test_a_lone_replica_gets_a_second_and_a_rule_that_holds_through_the_rollout():
    rule = HARD | {"labelSelector": {"matchLabels": {"app": "web"}}}
    rules = [rule, rule | {"topologyKey": HOSTNAME, "whenUnsatisfiable": "ScheduleAnyway"}]

    assert outcome(web({"c1": 1}))["fix"] == {
        "spec": {"replicas": 2, "template": {"spec": {"topologySpreadConstraints": rules}}}
    }


def test_a_fix_changes_only_what_is_at_fault():
    assert patched_spec("selecting")["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert patched_spec("drawn")["affinity"] == {"nodeAffinity": {}}
    [term] = patched_spec("drawn-twice")["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [each["key"] for each in term["matchExpressions"]] == ["kubernetes.io/os"]
    for name in ("counting", "domains"):
        honouring = spread(name, nodeTaintsPolicy="Honor")
        assert patched_spec(name)["topologySpreadConstraints"] == honouring["topologySpreadConstraints"]
    assert [each["tolerationSeconds"] for each in patched_spec("patient")["tolerations"]] == [300]


def _mounting(volume: dict) -> dict:
    container = objects.template("web")["spec"]["containers"][0]
    mounts = [{"name": "data", "mountPath": "/data"}]
    return {"volumes": [{"name": "data"} | volume], "containers": [container | {"volumeMounts": mounts}]}


@pytest.mark.parametrize(
    ("spec", "strategy", "words"),
    [
        (_mounting({"persistentVolumeClaim": {"claimName": "db"}}), "RollingUpdate", "it holds the claim db"),
        (_mounting({"emptyDir": {}}), "RollingUpdate", "it keeps data"),
        (_mounting({"hostPath": {"path": "/data"}}), "RollingUpdate", "it keeps data"),
        ({}, "Recreate", "its strategy never runs an extra pod"),
    ],
)
def test_a_second_replica_is_not_offered_where_it_could_harm_data(spec, strategy, words):
    scene = web({"c1": 1}, **spec)
    scene.find("Deployment", "web")["spec"]["strategy"] = {"type": strategy}

    assert outcome(scene)["fix"] is None
    assert words in outcome(scene)["advice"]


def test_a_lone_stateful_set_gets_no_second_replica():
    scene = three_zones()
    scene.stateful_set("web", {"c1": 1})

    assert outcome(scene)["fix"] is None


def test_a_stacked_stateful_set_is_spread_without_a_hash():
    scene = three_zones()
    scene.stateful_set("web", {"c1": 3})

    [rule, _] = outcome(scene, nodes_removed=True)["fix"]["spec"]["template"]["spec"][
        "topologySpreadConstraints"
    ]
    assert "matchLabelKeys" not in rule


def test_no_fix_is_offered_that_an_operator_would_undo():
    scene = web({"c1": 2})
    operator = {"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "web"}}
    scene.find("Deployment", "web")["metadata"]["ownerReferences"] = reference(operator)

    assert outcome(scene)["fix"] is None


def test_two_constraints_on_one_key_get_no_fix_as_a_patch_cannot_tell_them_apart():
    rules = [spread("web", whenUnsatisfiable=it) for it in ("ScheduleAnyway", "DoNotSchedule")]
    both = [each["topologySpreadConstraints"][0] for each in rules]

    found = outcome(web(EVERYWHERE, topologySpreadConstraints=both))

    assert (found["stuck"][0]["reason"], found["fix"]) == ("TopologySpread", None)


def test_no_spread_is_offered_whose_rollout_would_hang():
    scene = Scene("c1")
    scene.node("a1", cpu="100m")
    scene.deployment("web", {"c1": 2})

    assert outcome(scene)["fix"] is None


@pytest.mark.parametrize(("cpu", "is_offered"), [("3", False), ("16", True)])
def test_no_fix_is_offered_that_takes_the_room_that_another_workload_needs(cpu, is_offered):
    scene = Scene()
    for name in ("a1", "c1"):
        scene.node(name, cpu=cpu)
    scene.deployment("web", {"c1": 1}, cpu="1")
    scene.deployment("api", {"a1": 1, "c1": 1}, cpu="1")

    assert bool(outcome(scene)["fix"]) is is_offered


@pytest.mark.parametrize(
    ("lose", "replicas", "is_offered"), [("zone=c", 3, True), ("zone=c", 4, False), ("node=c1", 4, True)]
)
def test_a_spread_must_meet_the_budget_whichever_zone_gets_a_pod_more(replicas, is_offered, lose):
    scene = web({"c1": replicas - 1, "a1": 1})
    scene.budget("web", "web", allowed=1)

    found = outcome(scene, lose)

    assert (found["impact"], bool(found["fix"])) == ("BelowBudget", is_offered)
    assert (
        f"PodDisruptionBudget web allows 1 of its pods to go, and this takes {replicas - 1}"
        in found["advice"]
    )
    assert ("No spread would meet it" in found["advice"]) is not is_offered


def test_without_zones_a_fix_spreads_over_nodes():
    scene = Scene()
    for name in ("a1", "a2"):
        scene.node(name, zone=None)
    scene.deployment("web", {"a1": 2})

    [rule] = outcome(scene, "node=a1")["fix"]["spec"]["template"]["spec"]["topologySpreadConstraints"]
    assert rule["topologyKey"] == HOSTNAME


@pytest.mark.parametrize(
    ("spec", "fix"),
    [
        ({}, {"spec": {"podReplacementPolicy": "TerminatingOrFailed"}}),
        ({"podFailurePolicy": {"rules": [{"action": "Ignore"}]}}, None),  # The API server would refuse it.
    ],
)
def test_a_job_that_waits_is_told_to_replace_its_pod(spec, fix):
    scene = three_zones()
    spec = spec | {"podReplacementPolicy": "Failed", "template": objects.template("web")}
    metadata = {"name": "web", "namespace": "shop"}
    scene.controller({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}, {"c1": 1})

    assert outcome(scene)["fix"] == fix


def test_a_webhook_that_blocks_itself_exempts_its_namespace_and_keeps_its_other_exemptions():
    scene = web(EVERYWHERE)
    add_webhook(scene, "gate", {"c1": 2}, namespaceSelector=exempting("kube-system"))
    both = [exempting(name)["matchExpressions"][0] for name in ("kube-system", "gate")]

    [finding] = failure(scene)["cluster"]

    assert finding["fix"] == {
        "webhooks": [{"name": "gate.example.com", "namespaceSelector": {"matchExpressions": both}}]
    }


def test_no_exemption_is_offered_to_a_webhook_that_would_still_not_come_back():
    scene = web(EVERYWHERE)
    add_webhook(scene, "gate", {"c1": 1}, cpu="12")
    for name in ("a1", "a2", "b1", "b2"):
        scene.pod(f"filler-{name}", name, cpu="8")

    assert [each["fix"] for each in failure(scene)["cluster"]] == [None]


def test_fixes_that_are_tried_together_are_those_that_are_found_one_by_one(monkeypatch):
    one_by_one = drill(with_all_fixable())
    monkeypatch.setattr(allowance, "_PODS", 900)

    assert drill(with_all_fixable()) == one_by_one


def test_a_cluster_that_is_too_large_to_drill_again_says_so_and_offers_nothing_untried(monkeypatch):
    monkeypatch.setattr(allowance, "_PODS", 1)

    result = drill(with_all_fixable())

    assert not any(it["fix"] for each in result["failures"] for it in each["workloads"])
    assert "some fixes were not tried" in result["warnings"][0]
    assert outcome(web({"c1": 1}))["fix"]  # One loss is always worth it.


def test_trying_fixes_and_nodes_leaves_the_snapshot_as_it_was():
    scene = with_all_fixable()
    scene.deployment("large", dict.fromkeys(("a1", "a2", "b1", "b2", "c1", "c2"), 1), cpu="9")
    snapshot = scene.snapshot()

    def contents():
        return [sorted(map(repr, snapshot.stored(kind))) for kind in snapshot.kinds]

    before = contents()
    first, second = (policies.drill(snapshot, config(), after_plan=True, now=0).to_dict() for _ in range(2))

    assert first["failures"][0]["nodesToAdd"]
    assert (contents(), first) == (before, second)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lone", f"to 2, and spread them over {ZONE}"),
        ("stacked", f"No rule spreads it over {ZONE}"),
        ("soft", f"Its ScheduleAnyway constraint over {ZONE} is only a preference"),
        ("counting", f"nodeTaintsPolicy: Honor on the constraint over {ZONE}"),
        ("domains", f"minDomains on the constraint over {ZONE}"),
        ("patient", "toleration of node.kubernetes.io/unreachable"),
        ("selecting", f"the nodeSelector kubernetes.io/os in (linux),{ZONE} in (c)"),
        ("drawn", f"the node affinity {ZONE} in (c)"),
    ],
)
def test_advice_names_what_is_at_fault(name, words):
    found = outcome(with_all_fixable(), name=name)

    assert all(words in each["advice"] for each in (found, *found["stuck"]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "or give it a podspread policy"),
        ({"config": config()}, f"Its policy default covers {ZONE}"),
        (
            {"config": config(spread={"host": {"topologyKey": objects.HOSTNAME}})},
            "or add that key to its policy default",
        ),
    ],
)
def test_advice_offers_a_policy_only_to_a_workload_that_has_none(options, words):
    assert words in outcome(web({"c1": 2}), **options)["advice"]


def test_advice_names_the_taint_that_keeps_a_pod_from_the_other_nodes():
    scene = Scene("c1")
    scene.node("a1", taints=[objects.taint("dedicated")])
    scene.deployment("web", {"c1": 2})

    assert outcome(scene)["stuck"][0]["advice"].startswith("Tolerate the taint dedicated")


def test_advice_on_a_quorum_says_how_many_members_it_can_spare():
    found = outcome(web({"c1": 2, "a1": 1}, annotations={"podspread.dev/quorum": "majority"}))

    assert found["advice"].startswith("Its quorum needs 2 of 3, so no one loss may take more than 1.")
    assert found["fix"]


def test_advice_on_a_budget_counts_only_the_pods_that_it_selects():
    scene = web({"c1": 2, "a1": 1})
    scene.pods("web")[0]["metadata"]["labels"]["role"] = "primary"
    scene.budget("primary", "web", allowed=0)["spec"]["selector"] = {"matchLabels": {"role": "primary"}}

    assert "primary allows 0 of its pods to go, and this takes 1. No spread" in outcome(scene)["advice"]
