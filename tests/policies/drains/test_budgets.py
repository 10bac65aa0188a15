"""The Eviction API's rules, on nodes with room to spare."""

import pytest

from podspread import policies
from podspread.policies.simulation.remedies.fix import merged
from tests import builders as make
from tests.policies.drains.asking import blocks, guard, preflight, unready, workload
from tests.policies.drains.pools import blocks_of
from tests.policies.scenes import NOW, Scene, reference
from tests.sandbox import objects

EVERY_NODE = [(node, "DisruptionBudget") for node in ("a1", "b1", "c1")]


@pytest.fixture
def scene():
    scene = Scene("a1", "b1", "c1")
    scene.deployment("web", {"a1": 1, "b1": 1, "c1": 1})
    return scene


def owned_by(scene, app, api_version, kind):
    for pod in scene.pods(app):
        pod["metadata"]["ownerReferences"] = reference(make.named(api_version, kind, app))


@pytest.mark.parametrize(
    ("spec", "fewest"),
    [
        ({"minAvailable": 2}, 2),
        ({"minAvailable": "50%"}, 2),
        ({"minAvailable": 0}, 0),
        ({"maxUnavailable": 1}, 2),
        ({"maxUnavailable": "50%"}, 1),
        ({"maxUnavailable": "1%"}, 2),
        ({"maxUnavailable": 5}, 0),
    ],
)
def test_an_open_budget_lets_the_drain_finish_and_both_percentages_round_up(scene, spec, fewest):
    guard(scene, "web", **spec)

    result = preflight(scene)

    assert blocks(result) == []
    assert workload(result, "web")["fewestReady"] == fewest


@pytest.mark.parametrize(
    "spec",
    [
        {"minAvailable": 3},
        {"minAvailable": "67%"},
        {"minAvailable": 4},
        {"maxUnavailable": 0},
        {"maxUnavailable": "0%"},
    ],
)
def test_a_budget_that_never_opens_hangs_each_node_and_its_fix_lets_them_drain(scene, spec):
    budget = guard(scene, "web", **spec)

    result = preflight(scene)
    assert blocks(result) == EVERY_NODE
    assert workload(result, "web")["fewestReady"] == 3

    budget.update(merged(budget, blocks_of(result)[0]["fix"]))
    assert preflight(scene)["finishes"]


def test_no_fix_is_offered_that_would_only_hang_later(scene):
    guard(scene, "web", maxUnavailable=0)

    assert {each["fix"] for each in blocks_of(preflight(scene, replace="none"))} == {None}


def test_two_budgets_refuse_a_pod_although_each_would_let_it_go(scene):
    guard(scene, "web")
    guard(scene, "all", app="web", maxUnavailable=3)

    assert blocks(preflight(scene, "b1")) == [("b1", "TwoBudgets")]


@pytest.mark.parametrize(
    ("down", "spec", "phase", "expected"),
    [
        (1, {"minAvailable": 2}, "Running", []),
        (2, {"minAvailable": 2}, "Running", [("a1", "DisruptionBudget")]),
        (2, {"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "Running", []),
        (2, {"minAvailable": 2}, "Pending", [("a1", "DisruptionBudget?")]),
        (3, {"maxUnavailable": 3}, "Running", [("a1", "DisruptionBudget")]),
    ],
)
def test_an_unready_pod_goes_only_if_its_budget_is_met_or_always_allows_it(
    scene, down, spec, phase, expected
):
    guard(scene, "web", **spec)
    unready(*scene.pods("web")[:down], phase=phase)

    assert blocks(preflight(scene, "a1")) == expected


def test_an_unready_pod_elsewhere_uses_up_the_budget(scene):
    guard(scene, "web")
    unready(scene.pods("web")[2])

    assert blocks(preflight(scene, "a1")) == [("a1", "DisruptionBudget")]


def test_the_extra_pod_of_a_rollout_does_not_open_a_budget_for_good(scene):
    scene.revision(scene.find("Deployment", "web"), "h2", {"a1": 1})
    guard(scene, "web", minAvailable=3)

    assert blocks(preflight(scene, "b1")) == [("b1", "DisruptionBudget?")]


@pytest.mark.parametrize(("spec", "finishes"), [({"maxUnavailable": 1}, False), ({"minAvailable": 1}, True)])
def test_only_a_whole_min_available_works_for_an_owner_without_a_scale(scene, spec, finishes):
    owned_by(scene, "web", "batch/v1", "Job")
    guard(scene, "web", **spec)

    assert blocks(preflight(scene)) == ([] if finishes else EVERY_NODE)


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"disruptionsAllowed": 1, "desiredHealthy": 2}, []),
        ({"disruptionsAllowed": 0, "desiredHealthy": 3}, EVERY_NODE),
        (
            {"desiredHealthy": 2, "conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed"}]},
            EVERY_NODE,
        ),
    ],
)
def test_an_operators_scale_is_taken_from_the_budgets_status(scene, status, expected):
    owned_by(scene, "web", "example.com/v1", "Database")
    guard(scene, "web")["status"] = status

    assert blocks(preflight(scene)) == expected


@pytest.mark.parametrize(
    ("status", "said"),
    [
        ({"conditions": [{"type": "DisruptionAllowed", "reason": "SyncFailed"}]}, "finished Job"),
        ({"desiredHealthy": 4, "currentHealthy": 3}, "expects more pods than its 3"),
    ],
)
def test_a_budget_that_pods_which_have_ended_keep_shut_is_known_by_its_status(scene, status, said):
    guard(scene, "web")["status"] = {"disruptionsAllowed": 0} | status

    result = preflight(scene)

    assert blocks(result) == EVERY_NODE
    assert said in blocks_of(result)[0]["message"]


def test_the_status_of_a_closed_budget_does_not_spoil_its_fix(scene):
    guard(scene, "web", minAvailable=3)["status"] = {"disruptionsAllowed": 0, "desiredHealthy": 3}

    assert blocks_of(preflight(scene))[0]["fix"]["spec"]["maxUnavailable"] == 1


def test_a_budget_that_a_missing_replica_uses_up_is_not_told_to_allow_what_it_does(scene):
    guard(scene, "web", maxUnavailable=1)
    scene.find("Deployment", "web")["spec"]["replicas"] = 4

    [block] = blocks_of(preflight(scene, "a1"))

    assert "replicas are missing" in block["message"]


def test_an_operators_budget_that_has_no_status_yet_is_not_sure_to_hang(scene):
    owned_by(scene, "web", "example.com/v1", "Database")
    guard(scene, "web")

    assert blocks(preflight(scene, "a1")) == [("a1", "DisruptionBudget?")]


def test_a_budget_for_an_operators_leader_may_open_once_it_hands_over(scene):
    owned_by(scene, "web", "example.com/v1", "Database")
    scene.pods("web")[0]["metadata"]["labels"]["role"] = "primary"
    guard(scene, "primary", minAvailable=1)["spec"]["selector"] = {"matchLabels": {"role": "primary"}}

    assert blocks(preflight(scene)) == [("a1", "DisruptionBudget?")]


@pytest.mark.parametrize(
    ("make_it", "block", "says"),
    [
        (Scene.stateful_set, "DisruptionBudget?", "as if it were their leader"),
        (Scene.deployment, "DisruptionBudget", "never lets its only pod go"),
    ],
)
def test_the_replicas_that_a_budget_does_not_select_are_not_missing(make_it, block, says):
    scene = Scene("a1", "b1", "c1")
    make_it(scene, "db", {"a1": 1, "b1": 1, "c1": 1})
    scene.pods("db")[0]["metadata"]["labels"]["role"] = "primary"
    guard(scene, "primary", minAvailable=1)["spec"]["selector"] = {"matchLabels": {"role": "primary"}}

    result = preflight(scene)

    assert blocks(result) == [("a1", block)]
    assert says in str(result)


@pytest.mark.parametrize(("allowed", "down", "finishes"), [(1, 0, True), (0, 0, False), (1, 1, False)])
def test_a_budget_without_its_spec_is_judged_by_its_status_at_worst_and_says_so(
    scene, allowed, down, finishes
):
    scene.budget("web", "web", allowed)
    unready(*scene.pods("web")[:down])

    result = preflight(scene, "c1")

    assert result["finishes"] == finishes
    assert "judged by their status: shop/web" in result["warnings"][0]


def test_no_drain_is_said_to_finish_while_budgets_are_unknown(scene):
    snapshot = scene.snapshot()
    snapshot.know_only(["Pod", "Node"])

    result = policies.preflight(snapshot, policies.load_config(), now=NOW).to_dict()

    assert not result["finishes"]
    assert not any(each["drains"] for each in result["nodes"])


def test_a_daemon_set_stays_under_any_budget_but_another_owners_daemon_is_evicted(scene):
    for app, api_version in (("agent", "apps/v1"), ("probe", "apps.kruise.io/v1alpha1")):
        scene.controller(objects.daemon_set(app, "shop") | {"apiVersion": api_version}, {"a1": 1})
        guard(scene, app, minAvailable=1)

    assert [each["name"] for each in blocks_of(preflight(scene))] == ["probe"]


def test_a_malformed_percentage_is_refused_with_its_field(scene):
    guard(scene, "web", minAvailable="half")

    with pytest.raises(policies.InputError, match="minAvailable"):
        scene.snapshot()


@pytest.mark.parametrize(("in_template", "reasons"), [(True, []), (False, ["CannotPredict?"])])
def test_a_budget_that_selects_by_a_label_that_the_template_lacks_may_stay_shut(scene, in_template, reasons):
    template = scene.find("ReplicaSet", "web-h1")["spec"]["template"]
    for each in (*scene.pods("web"), *[template] * in_template):
        each["metadata"]["labels"]["tier"] = "front"
    guard(scene, "web", minAvailable=2)["spec"]["selector"] = {"matchLabels": {"tier": "front"}}

    assert [reason for _, reason in blocks(preflight(scene))] == reasons
