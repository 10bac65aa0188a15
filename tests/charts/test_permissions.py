"""What RBAC grants each account."""

import pytest

from tests.charts.rendering import component_of, render
from tests.sandbox.release import ROOT

READS = {"get", "list", "watch"}
OWN_KINDS = {"configmaps", "leases", "mutatingwebhookconfigurations", "secrets"}


def rules(rendered, kinds=("ClusterRole", "Role")):
    return [
        (component_of(role), rule) for kind in kinds for role in rendered.all(kind) for rule in role["rules"]
    ]


def grants(rendered) -> set[tuple[str, str, str]]:
    return {
        (component, verb, resource)
        for component, rule in rules(rendered)
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


MUTATING = {
    ("reconciler", "patch", "pods"),
    ("cleanup", "patch", "pods"),
    ("cleanup", "create", "pods/eviction"),
}
ENFORCING = MUTATING | {("reconciler", "create", "pods/eviction"), ("reconciler", "patch", "pods/status")}


@pytest.mark.parametrize(
    ("mode", "expected"), [("observe", set()), ("mutate", MUTATING), ("enforce", ENFORCING)]
)
def test_the_mode_decides_the_writes_to_other_peoples_objects(mode, expected):
    writes = {it for it in grants(render({"mode": mode})) if it[1] not in READS and it[2] not in OWN_KINDS}

    assert writes == expected | {("reconciler", "create", "events")}


def surging(mode="enforce", **rebalance):
    policy = {"mode": mode, "rebalance": {"method": "surge"} | rebalance}
    return {"policies": {"default": policy, "dns": None}}


EVICTING = surging(method="evict")


def may_change_owners(rendered) -> set[str]:
    policies = rendered.all("ValidatingAdmissionPolicy")
    return {component_of(it) for it in policies if "ownerReferences" in str(it["spec"])}


PLANNING = {("reconciler", verb, it) for verb in ("list", "watch") for it in ("services", "networkpolicies")}
SURGING = PLANNING | {("cleanup", "get", "replicasets")}
SURGE_CASES = {
    "the defaults": ({}, SURGING),
    "evict": (EVICTING, set()),
    "surge": (surging(), SURGING),
    "surgeOnly": (surging(method="surgeOnly", evacuate=True), SURGING),
    "requestRoom": (surging(requestRoom=True), SURGING | {("reconciler", "list", "events")}),
    "the policy observes": (surging("observe", requestRoom=True), PLANNING),
    "the release mutates": (surging(requestRoom=True) | {"mode": "mutate"}, PLANNING),
    "no reconciler": (surging() | {"reconciler": {"enabled": False}}, set()),
}


@pytest.mark.parametrize("case", SURGE_CASES)
def test_surge_adds_reads_where_it_is_planned_and_a_write_only_where_it_is_enforced(case):
    values, expected = SURGE_CASES[case]
    rendered = render(values)

    assert grants(rendered) - grants(render(EVICTING)) == expected
    assert may_change_owners(rendered) == ({"reconciler", "cleanup"} if expected >= SURGING else set())


def test_secrets_and_the_like_are_granted_only_by_name():
    own = [rule for _, rule in rules(render()) if OWN_KINDS & set(rule["resources"])]

    assert {resource for rule in own for resource in rule["resources"]} == OWN_KINDS
    assert all(name.startswith("podspread") for rule in own for name in rule["resourceNames"])


@pytest.mark.parametrize("mode", ["observe", "mutate", "enforce"])
def test_only_a_reconciler_that_makes_moves_writes_the_history_and_the_hook_always_deletes_it(mode):
    named = [
        it for it in rules(render({"mode": mode})) if "podspread-history" in it[1].get("resourceNames", ())
    ]

    writing = {"reconciler": ["get", "create", "patch"]} if mode == "enforce" else {}
    assert {component: rule["verbs"] for component, rule in named} == writing | {"cleanup": ["get", "delete"]}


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
        for component, verb, resource in sorted(grants(render(surging(requestRoom=True))))
        if not any(f"`{resource}`" in row and verb in row.split("|")[2] for row in rows[component])
    ]

    assert unexplained == []
