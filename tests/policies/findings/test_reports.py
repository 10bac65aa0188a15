"""What a team reads in its report."""

import json
import random
import re
from collections import Counter

import pytest

from podspread.policies import names
from podspread.policies.config.schema import LossKind
from podspread.policies.eviction.context import Context
from podspread.policies.findings import find_risks
from podspread.policies.findings.reports import MOST_RESULTS, report_content
from podspread.policies.findings.team_results import _WHY_STUCK, by_namespace, results_of
from podspread.policies.simulation.stuck import StuckReason
from tests import builders as make
from tests.policies.drills.drilling import NO_POLICIES, three_zones
from tests.policies.drills.gates import add_webhook, configuration, exempting
from tests.policies.scenes import NOW, Scene
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

SPREAD, IN_A = {"a1": 1, "b1": 1, "c1": 1}, {"a1": 1, "a2": 1}


def find(scene):
    return find_risks(Context(snapshot=scene.snapshot(), config=NO_POLICIES, now=NOW), list(LossKind))


def reports(scene, *, stored=None, now=NOW):
    found = by_namespace(results_of(find(scene)))
    return {name: report_content(it, stored=stored or {}, now=now) for name, it in found.items()}


def results(scene, namespace="shop", name="web"):
    return [it for it in reports(scene)[namespace]["results"] if it["resources"][0]["name"] == name]


def verdicts(scene, *where):
    return [" ".join(map(it.get, ("policy", "rule", "result", "severity"))) for it in results(scene, *where)]


def budget(scene, name, namespace="shop", *, app=None, allowed=0):
    made = objects.budget(name, namespace, app=app, maxUnavailable=allowed)
    scene.add(made | {"status": {"disruptionsAllowed": allowed}})


def test_a_result_says_what_happens_and_what_to_do_and_a_safe_namespace_has_no_report():
    scene = three_zones()
    scene.deployment("web", IN_A)
    scene.deployment("web", SPREAD, "safe")

    found = reports(scene)

    assert re.fullmatch("[0-9a-f]{16}", found["shop"]["results"][0].pop("properties")["resultID"])
    result = {
        "source": "podspread",
        "category": "Availability",
        "policy": "zone-loss",
        "rule": "down",
        "result": "fail",
        "severity": "high",
        "message": f"Losing zone a can take it down. No rule spreads it over {ZONE}. "
        "Add a topology spread constraint, or give it a podspread policy.",
        "resources": [{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}],
        "timestamp": {"seconds": NOW, "nanos": 0},
    }
    summary = {"pass": 0, "fail": 1, "warn": 0, "error": 0, "skip": 0}
    assert found == {"shop": {"summary": summary, "results": [result]}}


def guarded(scene, *names, allowed):
    scene.deployment("web", SPREAD)
    for name in names:
        budget(scene, name, app="web", allowed=allowed)


def needing(scene):
    scene.deployment("db", {"a1": 2}, "data")
    scene.add(objects.service("db", "data"))
    scene.deployment("web", SPREAD, annotations={names.NEEDS: "data/db"})


def contended(scene):
    for name in ("web", "api"):
        scene.deployment(name, {"a1": 1, "b1": 1} if name == "web" else {"a2": 1, "b2": 1}, cpu="9")
    scene.deployment("filler", {"c2": 1}, cpu="9")


LEVELS = {
    "a lone replica": (lambda it: it.deployment("web", {"a1": 1}), ["zone-loss down warn low"]),
    "on one node": (
        lambda it: it.deployment("web", {"a1": 2}),
        ["node-loss down fail high", "zone-loss down fail high"],
    ),
    "a quorum": (
        lambda it: it.deployment("web", IN_A | {"b1": 1}, annotations={names.QUORUM: "majority"}),
        ["zone-loss quorum fail high"],
    ),
    "surely stuck": (
        lambda it: it.deployment("web", SPREAD, affinity=make.affinity(apart=[make.term("web")])),
        ["node-loss stuck fail medium", "zone-loss stuck fail medium"],
    ),
    "perhaps stuck": (contended, ["zone-loss stuck warn low"]),
    "any StatefulSet": (
        lambda it: it.stateful_set("web", SPREAD),
        ["node-loss stuck warn low", "zone-loss stuck warn low"],
    ),
    "a shut budget": (
        lambda it: guarded(it, "one", allowed=0),
        ["drain budget fail medium", "node-loss budget fail medium", "zone-loss budget fail medium"],
    ),
    "two budgets": (lambda it: guarded(it, "one", "two", allowed=1), ["drain two-budgets fail medium"]),
    "no pod": (lambda it: it.deployment("web", {})["spec"].update(replicas=2), ["drill no-pod warn medium"]),
    "no zone": (
        lambda it: [
            it.node("x1", zone=None),
            it.node("x2", zone=None),
            it.deployment("web", {"x1": 1, "x2": 1}),
        ],
        ["drill no-zone warn low"],
    ),
    "a need": (needing, ["zone-loss needs warn medium"]),
}


@pytest.mark.parametrize("case", LEVELS)
def test_only_what_is_sure_and_avoidable_fails(case):
    build, expected = LEVELS[case]
    build(scene := three_zones())

    assert verdicts(scene) == expected


def test_a_webhook_that_locks_itself_out_is_critical_to_its_team_and_named_to_those_that_it_blocks():
    scene = three_zones()
    add_webhook(scene, "gate", IN_A)
    scene.deployment("web", SPREAD)

    assert verdicts(scene, "gate", "gate")[0] == "zone-loss down fail critical"
    [blocked] = results(scene)
    assert "The webhook gate.example.com is down too" in blocked["message"]


@pytest.mark.parametrize("node", ["a2", ""], ids=["running", "pending"])
def test_a_lone_replica_stays_one_beside_the_extra_pod_of_its_rollout(node):
    scene = three_zones()
    scene.revision(scene.deployment("web", {"a1": 1}), "h2", {node: 1})

    assert verdicts(scene) == ["zone-loss down warn low"]


def test_an_accepted_risk_is_skipped_with_its_reason_which_stays_text():
    scene = three_zones()
    scene.deployment("web", IN_A, annotations={names.ACCEPT_RISK: "a {cache}\x1b[2J\nonly\u202e, für uns."})

    [result] = results(scene)

    assert (result["result"], reports(scene)["shop"]["summary"]["fail"]) == ("skip", 0)
    assert result["properties"]["acceptedRisk"] == "a {cache} [2J only , für uns."
    assert result["message"].startswith("Accepted risk: a {cache} [2J only , für uns. Losing zone a")


def test_an_owner_that_a_pod_has_made_up_is_cut_to_size():
    scene = three_zones()
    owner = {"apiVersion": "a.test/v1", "kind": "Set", "name": "\x1b" + "x" * 100_000, "controller": True}
    scene.pod("web", "a1")["metadata"]["ownerReferences"] = [owner]

    text = json.dumps(reports(scene)["shop"])

    assert (len(text) < 3000, "\\u001b" in text) == (True, False)


def test_churn_that_changes_no_finding_changes_no_word():
    def cluster(nodes, replicas, *, lone_on, filler):
        scene = Scene(*nodes)
        scene.deployment("web", dict.fromkeys(nodes[:2], replicas), cpu=str(12 // replicas))
        budget(scene, "web")
        scene.deployment("lone", {lone_on: 1})
        scene.deployment("filler", dict.fromkeys(nodes[2:], 1), "other", cpu=filler)
        return reports(scene)["shop"]

    before = cluster(["a1", "a2", "b1", "c1"], 2, lone_on="b1", filler="12")

    assert {it["rule"] for it in before["results"]} == {"down", "budget", "stuck"}
    assert cluster(["a7", "a8", "b7", "c7"], 2, lone_on="c7", filler="14") == before
    assert cluster(["a1", "a2", "b1", "c1"], 3, lone_on="b1", filler="14") == before


@pytest.mark.parametrize("protected_by", ["annotation", "Service"])
def test_a_rollout_changes_no_word_on_why_a_pod_is_not_moved_off_spot(protected_by):
    def words(revision, node):
        scene = three_zones()
        for name in (node, f"{node}x"):
            scene.node(name, labels={"karpenter.sh/capacity-type": "spot"})
        opted_out = {names.DO_NOT_EVICT: "true"} if protected_by == "annotation" else None
        web = scene.deployment("web", {}, annotations=opted_out)
        web["spec"]["replicas"] = 2
        scene.revision(web, revision, {node: 1, f"{node}x": 1})
        scene.add(objects.service("web", "shop"))["spec"]["internalTrafficPolicy"] = "Local"
        return next(it["message"] for it in results(scene) if it["policy"] == "spot-loss")

    assert "would not move it" in words("h2", "a3")
    assert words("h2", "a3") == words("h3", "a4")


def test_a_result_keeps_its_id_and_timestamp_while_it_holds_even_if_its_words_change():
    scene, later = three_zones(), three_zones()
    scene.deployment("web", IN_A)
    later.deployment("web", {"b1": 2})
    stored = reports(scene)["shop"]

    new, kept = reports(later, stored=stored, now=NOW + 60)["shop"]["results"]

    assert ("zone b" in kept["message"], kept["properties"]) == (True, stored["results"][0]["properties"])
    assert (kept["timestamp"]["seconds"], new["timestamp"]["seconds"]) == (NOW, NOW + 60)


def test_a_long_report_lists_the_worst_and_counts_the_rest():
    scene = three_zones(pods=1000)
    for number in range(MOST_RESULTS + 5):
        scene.deployment(f"lone{number}", {"b1": 1}, cpu="1m")
    scene.deployment("web", IN_A)

    report = reports(scene)["shop"]

    first, *_, last = report["results"]
    assert (len(report["results"]), first["resources"][0]["name"]) == (MOST_RESULTS + 1, "web")
    assert "Left out: 6, of which 0 fail." in last["message"]
    assert (report["summary"]["fail"], report["summary"]["warn"]) == (1, MOST_RESULTS + 5)
    assert len({it["properties"]["resultID"] for it in report["results"]}) == MOST_RESULTS + 1


def test_every_reason_to_be_stuck_has_words_for_a_team():
    assert _WHY_STUCK.keys() == set(StuckReason)


EBS = "ebs.csi.aws.com"
TEAMS = ("qqx", "qqy", "qqz")  # Every name and label in a namespace has the namespace's name in it.


def tenants(chance):
    """Teams that compete for room, preempt and repel each other, and need each other's Services."""
    nodes = ["a1", "a2", "b1", "b2", "c1"]
    scene = Scene()
    for name in nodes:
        scene.node(name, cpu=chance.choice(["4", "8", "16"]))
        scene.add(make.csi_node(name, 10, EBS))
    for team in TEAMS:
        scene.add(objects.namespace(team))
        for app in (f"{team}-{number}" for number in range(3)):
            placed = Counter(chance.choices(nodes, k=chance.randint(1, 3)))
            scene.deployment(app, placed, team, **traits(chance, team, app))
            scene.add(objects.service(app, team))
            scene.objects += make.disk(
                app, team, mode="ReadWriteMany", source={"csi": {"driver": EBS, "volumeHandle": app}}
            )
            for number in range(chance.choice([0, 0, 1, 2])):
                budget(scene, f"{app}-budget{number}", team, app=app, allowed=chance.randint(0, 1))
        if chance.random() < 0.3:
            served = {"service": {"namespace": team, "name": f"{team}-0", "port": 80}}
            spared = exempting(chance.choice(TEAMS))
            gate = configuration(f"{team}-config", clientConfig=served, namespaceSelector=spared)
            gate["webhooks"][0]["name"] = f"{team}.example.com"
            scene.add(gate)
    return scene


def traits(chance, team, app):
    everyone_else = {"matchExpressions": [make.expression("app", "NotIn", app)]}
    repels = {"topologyKey": HOSTNAME, "labelSelector": everyone_else, "namespaceSelector": {}}
    choices = [
        {"affinity": make.affinity(apart=[repels])},
        {"priority": 1000},
        {"volumes": [{"name": app, "awsElasticBlockStore": {"volumeID": app}}]},
        {"volumes": make.mounts(app)},
        {"nodeSelector": {ZONE: "a"}},
        {"annotations": {names.NEEDS: "{0}/{0}-1".format(chance.choice(TEAMS))}},
        {"annotations": {names.ACCEPT_RISK: f"{team} says so"}},
        {"annotations": {names.QUORUM: "majority"}},
    ]
    first, second = chance.sample(choices, 2)
    return first | second | {"cpu": chance.choice(["500m", "1", "2"])}


def test_a_report_names_nothing_of_another_namespace_but_a_needed_service_or_a_blocking_webhook():
    withheld, allowed = set(), Counter()
    for seed in range(60):
        scene = tenants(random.Random(seed))
        found = find(scene)
        for team, of_team in by_namespace(results_of(found)).items():
            others = re.compile("|".join(each for each in TEAMS if each != team))
            stuck = [it for each in found.at_risk if each.workload.namespace == team for it, _ in each.stuck]
            withheld |= {it.reason for it in stuck if others.search(it.message + it.advice)}
            needed = [it.service for it in found.needs if it.workload.namespace == team]
            text = json.dumps(report_content(of_team, stored={}, now=NOW))
            for kind, named in (("Service", needed), ("webhook", [it.webhook for it in stuck if it.webhook])):
                for name in filter(others.search, named):
                    allowed[kind] += text.count(f"{kind} {name}")
                    text = text.replace(f"{kind} {name}", "")

            assert not others.search(text), (seed, text)

    # The drill's own words would have given these away.
    assert withheld >= {StuckReason.POD_AFFINITY, StuckReason.WEBHOOK_DOWN, StuckReason.CANNOT_PREDICT}
    assert allowed["Service"] > 0 < allowed["webhook"]
