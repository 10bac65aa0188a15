"""What RBAC grants each account."""

import pytest

from podspread.policies import kinds
from tests.charts.rendering import component_of, render
from tests.sandbox.release import ROOT

READS = {"get", "list", "watch"}
OWN_KINDS = {"configmaps", "leases", "mutatingwebhookconfigurations", "secrets"}
REPORTS = {"reports", "policyreports"}


def rules(rendered, of=("ClusterRole", "Role")):
    return [
        (component_of(role), rule) for kind in of for role in rendered.all(kind) for rule in role["rules"]
    ]


def grants(rendered) -> set[tuple[str, str, str]]:
    return {
        (component, verb, resource)
        for component, rule in rules(rendered)
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


PUTTING_BACK = {("reconciler", "patch", "pods")}
MUTATING = PUTTING_BACK | {("cleanup", "patch", "pods"), ("cleanup", "create", "pods/eviction")}
ENFORCING = MUTATING | {("reconciler", "create", "pods/eviction"), ("reconciler", "patch", "pods/status")}
OPENSHIFT = "--api-versions=security.openshift.io/v1"


def writes(rendered):
    others = {it for it in grants(rendered) if it[1] not in READS and it[2] not in OWN_KINDS | REPORTS}
    return others - {("reconciler", "create", "events")}


@pytest.mark.parametrize(
    ("mode", "expected"), [("observe", PUTTING_BACK), ("mutate", MUTATING), ("enforce", ENFORCING)]
)
def test_the_mode_decides_the_writes_to_other_peoples_objects(mode, expected):
    assert writes(render({"mode": mode})) == expected


def test_observe_gets_no_write_that_no_admission_policy_would_bound():
    assert writes(render({"mode": "observe", "admissionPolicy": {"enabled": False}}, OPENSHIFT)) == set()
    assert writes(render({"mode": "observe"}, "--kube-version=1.29.0")) == set()


def test_the_rights_for_the_check_of_owners_come_with_openshift_unless_the_values_say_otherwise():
    asked = render({"ownerReferenceRights": True})

    assert grants(asked) - grants(render()) == {
        ("reconciler", "delete", "pods"),
        ("reconciler", "update", "deployments/finalizers"),
        ("reconciler", "update", "replicasets/finalizers"),
        ("cleanup", "delete", "pods"),
        ("cleanup", "update", "replicasets/finalizers"),
    }
    assert bound_by(asked, "may not delete a pod") == {"reconciler", "cleanup"}
    assert render({}, OPENSHIFT).text == asked.text
    assert render({"ownerReferenceRights": False}, OPENSHIFT).text == render().text


def surging(mode="enforce", **rebalance):
    policy = {"mode": mode, "rebalance": {"method": "surge"} | rebalance}
    return {"policies": {"default": policy, "dns": None}}


EVICTING = surging(method="evict")


def bound_by(rendered, words) -> set[str]:
    """The components whose admission policies have these words."""
    return {component_of(it) for it in rendered.all("ValidatingAdmissionPolicy") if words in str(it["spec"])}


PLANNING = {
    ("reconciler", verb, it)
    for verb in ("list", "watch")
    for it in ("horizontalpodautoscalers", "networkpolicies")
}
SURGE_CASES = {
    "the defaults": ({}, PLANNING, True),
    "evict": (EVICTING, set(), False),
    "surgeOnly": (surging(method="surgeOnly", evacuate=True), PLANNING, True),
    "requestRoom": (surging(requestRoom=True), PLANNING | {("reconciler", "list", "events")}, True),
    "the policy observes": (surging("observe", requestRoom=True), PLANNING, False),
    "the release mutates": (surging(requestRoom=True) | {"mode": "mutate"}, PLANNING, False),
    "no reconciler": (surging() | {"reconciler": {"enabled": False}}, set(), False),
}


@pytest.mark.parametrize("case", SURGE_CASES)
def test_surge_adds_reads_where_it_is_planned_and_a_write_only_where_it_is_enforced(case):
    values, reads, takes_out = SURGE_CASES[case]
    rendered = render(values)

    assert grants(rendered) - grants(render(EVICTING)) == reads
    assert bound_by(rendered, "hand it to its own Deployment") == ({"reconciler"} if takes_out else set())


NO_DRILLS = {"reconciler": {"drill": {"enabled": False}}}


def test_drills_add_only_reads_of_their_own_kinds():
    without_reports = render({"reconciler": {"drill": {"reports": False}}})

    assert grants(without_reports) - grants(render(NO_DRILLS)) == {
        ("reconciler", verb, kind.plural)
        for verb in ("list", "watch")
        for kind in set(kinds.FOR_DRILL) - set(kinds.FOR_MOVES)
    }


def test_secrets_and_the_like_are_granted_only_by_name():
    own = [rule for _, rule in rules(render(NO_DRILLS)) if OWN_KINDS & set(rule["resources"])]

    assert {resource for rule in own for resource in rule["resources"]} == OWN_KINDS
    assert all(name.startswith("podspread") for rule in own for name in rule["resourceNames"])


@pytest.mark.parametrize("mode", ["observe", "mutate", "enforce"])
def test_only_a_reconciler_that_makes_moves_writes_the_history_and_the_hook_always_deletes_it(mode):
    named = [
        it for it in rules(render({"mode": mode})) if "podspread-history" in it[1].get("resourceNames", ())
    ]

    writing = {"reconciler": ["get", "create", "patch"]} if mode == "enforce" else {}
    assert {component: rule["verbs"] for component, rule in named} == writing | {"cleanup": ["get", "delete"]}


@pytest.mark.parametrize(
    ("values", "writes_reports"),
    [
        ({}, True),
        ({"mode": "observe"}, True),
        ({"reconciler": {"drill": None}}, True),
        ({"reconciler": {"drill": {"reports": None, "enabled": None}}}, True),
        ({"reconciler": {"drill": {"reports": False}}}, False),
        ({"reconciler": {"drill": {"enabled": False}}}, False),
    ],
)
def test_reports_are_granted_by_name_and_can_be_removed_after_they_are_turned_off(values, writes_reports):
    rendered = render(values)
    removing = {(who, verb) for who in ("reconciler", "cleanup") for verb in ("get", "list", "delete")}
    writing = {("reconciler", it) for it in ("create", "patch", "update")} | {("teams", it) for it in READS}

    for resource in REPORTS:
        granted = {(who, verb) for who, verb, it in grants(rendered) if it == resource}
        assert granted == removing | (writing if writes_reports else set())
    assert all(
        it["resourceNames"] == ["podspread"] for _, it in rules(rendered) if REPORTS & {*it["resources"]}
    )
    assert bound_by(rendered, "only a report that has its release's labels") == {"reconciler"}


def test_no_rule_has_a_wildcard_and_none_reaches_secrets_elsewhere():
    assert "*" not in str(rules(render()))
    everywhere = {resource for _, rule in rules(render(), ["ClusterRole"]) for resource in rule["resources"]}
    assert everywhere & OWN_KINDS == {"mutatingwebhookconfigurations"}


def test_with_cert_manager_the_webhook_writes_nothing():
    granted = grants(render({"certs": {"mode": "certManager"}}))

    assert {verb for component, verb, _ in granted if component == "webhook"} == READS


def test_the_manual_gives_a_reason_for_every_grant():
    sections = (ROOT / "docs/reference/security.md").read_text().split("\n### ")
    rows = {it.split()[0].lower(): [row for row in it.splitlines() if row.startswith("|")] for it in sections}

    unexplained = [
        (component, verb, resource)
        for component, verb, resource in sorted(grants(render(surging(requestRoom=True), OPENSHIFT)))
        if not any(f"`{resource}`" in row and verb in row.split("|")[2] for row in rows[component])
    ]

    assert unexplained == []
