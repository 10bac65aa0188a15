"""What the reconciler decides on a snapshot, with no cluster."""

import json

import pytest

from podspread.policies import Filter, Snapshot, names
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.rate_limits import free_slots
from podspread.policies.model import OwnerRef
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.observation import is_outdated
from podspread.policies.planner.search.targets import remedy_for
from podspread.policies.planner.survey import survey
from podspread.policies.planner.upkeep.stranded import stranded_pods
from podspread.policies.scheduler.refusal import Cause
from tests.builders import REQUIRED, host_port, term
from tests.policies.scenes import NOW, Scene, ago, config
from tests.sandbox.objects import HOSTNAME

INDEPENDENT = {names.APPLIED: json.dumps({"version": 1, "policy": "default", "independent": [0]})}


def top(name):
    return OwnerRef("shop", "Deployment.apps", name)


def context_of(scene, configuration=None, *, filters=(), **fields):
    snapshot = Snapshot.from_objects(scene.objects, filters=filters)
    return Context(snapshot=snapshot, config=configuration or config(), now=NOW, **fields)


def decided(context, *workloads):
    return survey(map(top, workloads), context)


def stacked(*workloads):
    scene = Scene("a1", "b1")
    for name in workloads:
        scene.deployment(name, {"a1": 2})
    return scene


def needing_a_db(released_to=None):
    """The keywords of an admitted pod with an independent term."""
    preferred = [{"weight": 100, "podAffinityTerm": term("db", HOSTNAME)}]
    affinity = {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}
    if released_to:
        narrowed = [
            {"key": names.NARROWED, "operator": "DoesNotExist"},
            {"key": HOSTNAME, "operator": "In", "values": [released_to]},
        ]
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": narrowed}]}}
    return {"annotations": INDEPENDENT, "affinity": affinity}


def stranded_reasons(scene):
    """Once the partner of the pods of `api` is on b1."""
    scene.pod("db", "b1")
    for pod in scene.pods("api"):
        pod["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    return [block and block.reason for _, block in stranded_pods(context_of(scene))]


@pytest.mark.parametrize(("labels", "expected"), [({}, ["Protected"]), ({names.POLICY: "none"}, [])])
def test_a_stranded_pod_without_a_controller_is_reported_if_it_is_chosen(labels, expected):
    scene = Scene("a1", "b1")
    scene.pod("api", "", labels=labels, **needing_a_db(released_to="a1"))

    assert stranded_reasons(scene) == expected


@pytest.mark.parametrize(("update", "expected"), [("old", [None]), ("new", ["NotSettled"])])
def test_a_stranded_pod_is_not_upgraded_by_its_eviction(update, expected):
    scene = Scene("a1", "b1")
    made = scene.stateful_set("api", {"": 1}, **needing_a_db(released_to="a1"))
    made["status"] = {"currentRevision": "old", "updateRevision": update}

    assert stranded_reasons(scene) == expected


def test_the_last_two_partners_of_a_pod_are_not_moved_at_once():
    scene = Scene("a1", "b1")
    for name in ("first", "second"):
        scene.deployment(name, {"a1": 2})
        partner, pinned = scene.pods(name)
        partner["metadata"]["labels"]["role"] = "db"
        pinned["metadata"]["annotations"] = {names.DO_NOT_EVICT: "true"}
    options = needing_a_db()
    [[preferred]] = options["affinity"]["podAffinity"].values()
    preferred["podAffinityTerm"]["labelSelector"] = {"matchLabels": {"role": "db"}}
    scene.pod("api", "a1", **options)

    decisions = decided(context_of(scene), "first", "second")

    assert [move.pod for move in decisions.moves] == ["first-h1-0"]
    assert decisions.statuses[top("second")].reasons == {"Protected"}


def scale_down(scene):
    scene.find("Deployment", "web")["spec"]["replicas"] = 1


def replace_a_sibling(scene):
    scene.pods("web")[1]["metadata"] |= {"uid": "new", "creationTimestamp": ago(0)}


@pytest.mark.parametrize("change", [scale_down, replace_a_sibling])
def test_a_move_whose_steering_would_end_at_once_is_outdated(change):
    scene = stacked("web")
    [move] = decided(context_of(scene), "web").moves
    assert not is_outdated(move, scene.snapshot())

    change(scene)

    assert is_outdated(move, scene.snapshot())


def test_a_newer_pod_that_has_opted_out_is_not_taken_for_the_replacement():
    scene = Scene("a1", "b1")
    scene.deployment("web", {"a1": 3})
    newest = scene.pods("web")[2]["metadata"]
    newest["labels"][names.POLICY], newest["creationTimestamp"] = "none", ago(3600)

    [move] = decided(context_of(scene), "web").moves

    assert not is_outdated(move, scene.snapshot())


def test_an_error_over_one_workload_holds_no_other_up():
    class Faulty(Filter):
        def narrow(self, pod, nodes):
            return nodes if pod.labels["app"] == "web" else 1 / 0

    decisions = decided(context_of(stacked("odd", "web"), filters=[Faulty]), "odd", "web")

    assert [move.workload for move in decisions.moves] == [top("web")]
    [block] = decisions.statuses[top("odd")].blocks
    assert (block.reason, "ZeroDivisionError" in block.message) == ("CannotPredict", True)


@pytest.mark.parametrize(
    ("cpu", "ports", "expected"),
    [("15", [], set()), ("16", [], {"CannotPredict"}), ("17", [], set()), ("1", [80], {"CannotPredict"})],
)
def test_an_error_over_a_pending_pod_holds_up_only_a_move_that_competes_with_it(cpu, ports, expected):
    class Faulty(Filter):
        def narrow(self, pod, nodes):
            return nodes if pod.labels["app"] == "web" else 1 / 0

    scene = stacked("web")
    scene.pod("odd", "", cpu=cpu)["spec"]["containers"][0]["ports"] = list(map(host_port, ports))

    decisions = decided(context_of(scene, filters=[Faulty]), "web")

    assert (decisions.statuses[top("web")].reasons, len(decisions.moves)) == (expected, not expected)


def test_plan_and_the_reconciler_give_the_one_free_slot_to_the_same_workload():
    scene = stacked("first", "second")
    scene.pod("filler", "b1", cpu="15500m")

    decisions, plan = decided(context_of(scene), "second", "first"), scene.plan()

    assert [move.pod for move in decisions.moves] == [move["pod"] for move in plan["first"]["moves"]] != []
    assert (
        [it.to_dict() for it in decisions.statuses[top("second")].blocks] == plan["second"]["blocked"] != []
    )


@pytest.mark.parametrize(("budgets", "advice"), [(1, "Set rebalance.method: surge"), (2, "Let exactly one")])
def test_advice_is_for_the_particular_block(budgets, advice):
    scene = stacked("web")
    for number in range(budgets):
        scene.budget(f"pdb{number}", "web", allowed=0)

    [block] = scene.plan()["web"]["blocked"]

    assert (block["reason"], block["advice"].startswith(advice)) == ("DisruptionBudget", True)


def after_evictions(count):
    ledger = Ledger()
    for _ in range(count):
        ledger = ledger.with_eviction("other", NOW)
    return ledger


@pytest.mark.parametrize(("evictions", "free"), [(0, 10), (117, 3), (120, 0), (125, 0)])
def test_no_more_slots_are_free_than_the_hour_has_left(evictions, free):
    assert free_slots(context_of(Scene(), ledger=after_evictions(evictions))) == free


@pytest.mark.parametrize(("mode", "reason"), [("enforce", "MoveBudget"), ("observe", "NotEnforced")])
def test_only_a_move_that_would_be_made_waits_for_the_budget(mode, reason):
    context = context_of(stacked("web"), config(mode=mode), ledger=after_evictions(120))

    assert decided(context, "web").statuses[top("web")].reasons == {reason}


def test_every_cause_of_a_refusal_has_its_own_advice():
    assert len({remedy_for(cause) for cause in Cause}) == len(Cause)
