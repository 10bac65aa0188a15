"""The PrometheusRule, under `promtool test rules`."""

import re
from dataclasses import dataclass, field

import pytest

from tests.charts.promtool import (
    DAY,
    DNS,
    HOUR,
    MINUTE,
    TIMESTAMP,
    WEB,
    accepted,
    assert_gives,
    at_risk,
    blocks_drain,
    cluster_loses,
    drilled,
    labelled,
    lacks_room,
    lone,
)
from tests.charts.rendering import MONITORING, render
from tests.manual.pages import ROOT

EXPIRY = "certificate_expiry_timestamp_seconds"
FIRING = 'ALERTS{alertstate="firing"}'
HEALTHY = {"leader": 1, "paused": 0, "moves_halted": 0, EXPIRY: 90 * DAY}


@dataclass(frozen=True)
class Case:
    """The series replace the healthy ones. `ever` also counts the alerts that have been resolved."""

    story: str
    series: dict
    after: int
    fires: tuple[str, ...] = ()
    values: dict = field(default_factory=dict)
    ever: bool = False


def stacked(workload, policy, *, allowed=1):
    key = f'{workload},topology_key="zone"'
    return {
        f'workload_stacked{{{key},policy="{policy}"}}': 1,
        f"workload_skew{{{key}}}": 2,
        f"workload_allowed_skew{{{key}}}": allowed,
    }


def blocked(reason):
    return {f'workload_blocked{{{WEB},reason="{reason}"}}': 1}


def drill(**settings):
    return {"reconciler": {"drill": settings}}


def moves(result, values):
    return {f'moves_total{{result="{result}"}}': values}


REPAIRABLE = {f'workload_repairable{{{WEB},policy="default"}}': 1}
BELOW_FLOOR = {f"workload_below_floor{{{WEB}}}": 2}
NOT_REPAIRABLE = dict.fromkeys(REPAIRABLE, 0)
GATED = 'gated_pod_age_seconds{namespace="shop"}'
OVERDUE = 'leaving_pod_overdue{namespace="shop",pod="web-abc-x2k8p"}'
ERRORS = 'admission_requests_total{policy="default",result="error"}'

CASES = [
    Case("all is well", NOT_REPAIRABLE | moves("succeeded", "0+1x180"), 3 * HOUR),
    Case("DNS has just been stacked", stacked(DNS, "dns"), 10 * MINUTE),
    Case("DNS stays stacked", stacked(DNS, "dns"), 2 * HOUR, ("DNSStacked",)),
    Case("a workload stays stacked", stacked(WEB, "default"), 2 * HOUR, ("ReplicasStacked",)),
    Case("its risk is accepted", stacked(WEB, "default") | REPAIRABLE | accepted(WEB), 3 * HOUR),
    Case("the risk to DNS is accepted", stacked(DNS, "dns") | accepted(DNS), 2 * HOUR),
    Case("another's risk is accepted", stacked(DNS, "dns") | accepted(WEB), 2 * HOUR, ("DNSStacked",)),
    Case("its author wants it stacked", stacked(WEB, "default") | blocked("AuthorPrefers"), 2 * HOUR),
    Case("volumes hold it in one zone", stacked(WEB, "default") | blocked("VolumePinned"), 2 * HOUR),
    Case("extra-skew accepts the stacking", stacked(WEB, "default", allowed=2), 2 * HOUR),
    Case("a move keeps waiting", REPAIRABLE | blocked("BackingOff"), 3 * HOUR, ("SkewNotRepaired",)),
    Case("a move waits for its window", REPAIRABLE | blocked("OutsideWindow"), 3 * HOUR),
    Case("no move could help", NOT_REPAIRABLE | blocked("WouldWorsen"), 3 * HOUR),
    Case("a floor cannot be met", BELOW_FLOOR | blocked("NoRoom"), 2 * HOUR, ("BelowFloor",)),
    Case("a floor waits for its window", BELOW_FLOOR | REPAIRABLE | blocked("OutsideWindow"), 2 * HOUR),
    Case("an unmet floor is paused", BELOW_FLOOR | blocked("Paused"), 2 * HOUR),
    Case("an unmet floor is accepted", BELOW_FLOOR | accepted(WEB), 2 * HOUR),
    Case("the cluster has one zone", NOT_REPAIRABLE | blocked("TooFewDomains"), 3 * HOUR),
    Case("a move has failed", moves("failed", "0x10 1x120"), 30 * MINUTE, ("MovesFailing",)),
    Case("a move failed long ago", moves("failed", "0x10 1x120"), 2 * HOUR),
    Case("one move has missed", moves("missed", "0x10 1x120"), 30 * MINUTE),
    Case("moves keep missing", moves("missed", "0+1x30"), 30 * MINUTE, ("MovesFailing",)),
    Case("one move was rolled back", moves("rolled_back", "0x10 1x120"), 30 * MINUTE),
    Case("moves keep being rolled back", moves("rolled_back", "0+1x30"), 30 * MINUTE, ("MovesRolledBack",)),
    Case("a pod was put back late", {OVERDUE: "1x3 stale"}, 7 * MINUTE),
    Case("a pod stays outside its ReplicaSet", {OVERDUE: 1}, 7 * MINUTE, ("PodNotPutBack",)),
    Case("one turn has failed", {"reconcile_errors_total": "0x5 1x60"}, 25 * MINUTE),
    Case("turns keep failing", {"reconcile_errors_total": "0+12x60"}, 25 * MINUTE, ("ReconcilerFailing",)),
    Case("moves are halted", {"moves_halted": 1}, MINUTE, ("MovesHalted",)),
    Case("the webhook was just unreachable", blocked("WebhookUnreachable"), 5 * MINUTE),
    Case("the webhook stays unreachable", blocked("WebhookUnreachable"), HOUR, ("WebhookUnreachable",)),
    Case("a short pause", {"paused": 1} | REPAIRABLE | blocked("Paused"), 3 * HOUR),
    Case("a forgotten pause", {"paused": 1} | REPAIRABLE | blocked("Paused"), 25 * HOUR, ("PauseLeftOn",)),
    Case("a forgotten workload", REPAIRABLE | blocked("Paused"), 25 * HOUR, ("WorkloadPauseLeftOn",)),
    Case("a pod waits briefly", {GATED: "0+60x30"}, 10 * MINUTE),
    Case("a pod waits long", {GATED: "0+60x30"}, 20 * MINUTE, ("PodGatedTooLong",)),
    Case("only a standby runs", {"leader": 0}, 15 * MINUTE, ("ReconcilerDown",)),
    Case("nothing runs", dict.fromkeys(HEALTHY), 15 * MINUTE, ("ReconcilerDown", "WebhookDown")),
    Case("renewal has just come due", {EXPIRY: 30 * DAY}, 10 * MINUTE),
    Case("renewal is overdue", {EXPIRY: 6 * DAY}, 10 * MINUTE, ("CertificateExpiring",)),
    Case("one pod was not understood", {ERRORS: "0x10 1x60"}, 45 * MINUTE),
    Case("pods keep failing", {ERRORS: "0+1x60"}, 45 * MINUTE, ("AdmissionErrors",)),
    Case(
        "a required rule is left out",
        {'admission_rules_skipped_total{policy="default"}': "0+1x10"},
        10 * MINUTE,
        ("RequiredRulesSkipped",),
    ),
]

DOWN = drilled() | at_risk("down")
EVERY_RISK = [
    at_risk("down"),
    at_risk("stuck", workload=DNS),
    blocks_drain(),
    lacks_room(),
    *map(cluster_loses, ("DnsDown", "ControlPlaneDown", "WebhookDown")),
]


def caught_for(minutes, start=10):
    """A rollout in which a drill finds all that it can."""
    return {name: f"_x{start} 1x{minutes - 1} stale" for each in EVERY_RISK for name in each}


CASES += [
    Case("the drills find nothing", drilled(), 2 * HOUR, ever=True),
    Case("it would go down", DOWN, 31 * MINUTE, ("WorkloadAtRisk",)),
    Case("it would lose its quorum", drilled() | at_risk("quorum", "node"), HOUR, ("WorkloadAtRisk",)),
    Case(
        "it would go with the spot nodes",
        drilled(spot=1) | at_risk("down", "spot"),
        HOUR,
        ("WorkloadAtRisk",),
    ),
    Case("it would stay stuck", drilled() | at_risk("stuck"), HOUR, ("WorkloadWouldNotRecover",)),
    Case("there is no headroom", drilled() | lacks_room(), HOUR, ("NoRoomToRecover",)),
    Case("an autoscaler would add the room", drilled() | lacks_room("true"), HOUR),
    Case("it would only fall below its budget", drilled() | at_risk("budget"), HOUR),
    Case(
        "its many risks are one alert",
        DOWN | at_risk("quorum", "node") | at_risk("stuck") | at_risk("stuck", "node"),
        HOUR,
        ("WorkloadAtRisk",),
        ever=True,
    ),
    Case("it is a lone replica", DOWN | at_risk("stuck") | lone(WEB), HOUR),
    Case("another is a lone replica", DOWN | lone(DNS), HOUR, ("WorkloadAtRisk",)),
    Case("its loss is accepted", DOWN | at_risk("stuck") | blocks_drain() | accepted(WEB), HOUR),
    Case(
        "a lone replica blocks drains",
        DOWN | lone(WEB) | blocks_drain() | blocks_drain("TwoBudgets"),
        HOUR,
        ("DrainsBlocked",),
    ),
    Case(
        "DNS would go down",
        drilled() | cluster_loses("DnsDown") | cluster_loses("DnsDown", "node"),
        HOUR,
        ("DNSAtRisk",),
    ),
    Case(
        "the control plane would",
        drilled() | cluster_loses("ControlPlaneDown"),
        HOUR,
        ("ControlPlaneAtRisk",),
    ),
    Case("a webhook would", drilled() | cluster_loses("WebhookDown"), HOUR, ("AdmissionWebhookAtRisk",)),
    Case(
        "it is stacked, and so would go down",
        DOWN | at_risk("stuck") | stacked(WEB, "default"),
        2 * HOUR,
        ("ReplicasStacked",),
        ever=True,
    ),
    Case(
        "DNS is stacked, and so would go down",
        drilled() | cluster_loses("DnsDown") | at_risk("down", workload=DNS) | stacked(DNS, "dns"),
        2 * HOUR,
        ("DNSStacked",),
        ever=True,
    ),
    Case(
        "volumes stack it, so it would go down",
        DOWN | stacked(WEB, "default") | blocked("VolumePinned"),
        2 * HOUR,
        ("WorkloadAtRisk",),
    ),
    Case(
        "the alert on stacking is left out",
        DOWN | stacked(WEB, "default"),
        2 * HOUR,
        ("WorkloadAtRisk",),
        {"prometheusRule": {"enabled": True, "disabled": ["PodspreadReplicasStacked"]}},
    ),
    Case(
        "everything is in the only zone",
        drilled(zones=1) | at_risk("down") | cluster_loses("DnsDown") | cluster_loses("ControlPlaneDown"),
        HOUR,
        ("SingleDomain",),
    ),
    Case(
        "in the only zone, it is on one node",
        drilled(zones=1) | at_risk("down", "node"),
        HOUR,
        ("SingleDomain", "WorkloadAtRisk"),
    ),
    Case("findings are left out", drilled() | {"drill_omitted_series": 7}, HOUR, ("FindingsOmitted",)),
    Case("two drills catch a rollout", drilled() | caught_for(10), HOUR, ever=True),
    Case("two late drills catch a rollout", drilled(14) | caught_for(28, start=14), HOUR, ever=True),
    Case(
        "two hourly drills catch a rollout",
        drilled(60) | caught_for(120, start=60),
        4 * HOUR,
        (),
        drill(interval="1h"),
        ever=True,
    ),
    Case(
        "hourly drills keep finding it",
        drilled(60) | at_risk("down"),
        3 * HOUR,
        ("WorkloadAtRisk",),
        drill(interval="1h"),
        ever=True,
    ),
    Case(
        "drills come three times too late",
        drilled(15) | at_risk("down"),
        HOUR,
        ("WorkloadAtRisk",),
        ever=True,
    ),
    Case(
        "the last drill ever catches a rollout",
        drilled() | {TIMESTAMP: 1} | caught_for(120, start=1),
        HOUR,
        ("DrillsStopped",),
        ever=True,
    ),
    # promtool's clock starts at 0, so these leaders start an hour later.
    Case("the first drill is under way", {TIMESTAMP: "_x60 0x30"}, 74 * MINUTE),
    Case("no drill has ever finished", {TIMESTAMP: "_x60 0x30"}, 76 * MINUTE, ("DrillsStopped",)),
    Case(
        "each new leader dies in its first drill",
        {TIMESTAMP: "_x60 " + "0x3 stale _ " * 5},
        80 * MINUTE,
        ("DrillsStopped",),
    ),
    Case("drills are disabled", DOWN | {TIMESTAMP: 0}, HOUR, (), drill(enabled=False), ever=True),
    Case(
        "another release's drills go on",
        labelled(drilled(), 'job="a"') | labelled({TIMESTAMP: 1}, 'job="b"'),
        HOUR,
        ("DrillsStopped",),
    ),
    Case(
        "two releases find the same",
        labelled(DOWN, 'job="a"') | labelled(DOWN, 'job="b"'),
        HOUR,
        ("WorkloadAtRisk",),
    ),
    Case(
        "it is a lone replica in another cluster",
        labelled(DOWN, 'cluster="a"') | labelled(DOWN | lone(WEB), 'cluster="b"'),
        HOUR,
        ("WorkloadAtRisk",),
    ),
]


def rules(values=None) -> dict:
    return render(MONITORING | (values or {})).one("PrometheusRule")["spec"]


def alerts(values=None) -> dict[str, dict]:
    [group] = rules(values)["groups"]
    return {rule["alert"].removeprefix("Podspread"): rule for rule in group["rules"]}


def firing(names) -> dict[str, int]:
    return {f'{{alertname="Podspread{name}"}}': 1 for name in names}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.story)
def test_just_the_right_alerts_fire_once_each(case):
    fired = f"max_over_time({FIRING}[2d])" if case.ever else FIRING

    assert_gives(
        HEALTHY | case.series,
        [(f"count by (alertname) ({fired})", case.after, firing(case.fires))],
        rules(case.values),
    )


def test_a_change_of_leader_neither_resolves_an_alert_nor_raises_one():
    """The new leader reports its workloads after two minutes, and its first drill after ten."""
    other = 'namespace="shop",kind="Deployment",workload="solo"'
    found = drilled() | {name: 1 for each in EVERY_RISK[2:] for name in each} | at_risk("down")
    found |= at_risk("down", workload=other) | lone(other) | {TIMESTAMP: "1+60x69 stale"}
    seen = stacked(DNS, "default")
    old = {name: it if name == TIMESTAMP else f"{it}x69 stale" for name, it in (found | seen).items()}
    new = {name: f"_x72 {it}x30" for name, it in seen.items()}
    new |= {name: f"_x80 {it}x30" for name, it in found.items()} | {TIMESTAMP: "_x71 0x8 4800+60x30"}
    series = HEALTHY | labelled(old, 'pod="old"') | labelled(new, 'pod="new"')
    expected = firing(
        [
            "ReplicasStacked",
            "WorkloadAtRisk",
            "DrainsBlocked",
            "NoRoomToRecover",
            "DNSAtRisk",
            "ControlPlaneAtRisk",
            "AdmissionWebhookAtRisk",
        ]
    )

    queries = [(f"count by (alertname) ({FIRING})", minute * MINUTE, expected) for minute in range(65, 100)]
    assert_gives(series, queries, rules())


def test_an_alert_is_resolved_by_the_first_drill_that_finds_it_mended():
    query = f"count by (alertname) ({FIRING})"
    queries = [(query, 39 * MINUTE, firing(["WorkloadAtRisk"])), (query, 40 * MINUTE, {})]

    assert_gives(HEALTHY | drilled() | at_risk("down", values="1x39 stale"), queries, rules())


def test_every_alert_has_a_case():
    assert alerts().keys() == {name for case in CASES for name in case.fires}


def test_every_alert_has_a_runbook_with_its_severity_and_every_runbook_an_alert():
    page = "docs/reference/runbooks.md"
    runbooks = re.findall(r"^### (\w+)\n\n\*(\w+)\.\*", (ROOT / page).read_text(), re.MULTILINE)

    assert {(name, f"{page}#{name.lower()}", severity.lower()) for name, severity in runbooks} == {
        (it["alert"], it["annotations"]["runbook_url"], it["labels"]["severity"]) for it in alerts().values()
    }


def test_runbooks_are_linked_where_the_user_keeps_them():
    page = "https://git.example.com/podspread/blob/main/docs/reference/runbooks.md"
    rule = alerts({"prometheusRule": {"enabled": True, "runbookUrl": page}})["DNSStacked"]

    assert rule["annotations"]["runbook_url"] == f"{page}#podspreaddnsstacked"


def test_a_short_lived_certificate_does_not_alert_from_birth():
    rule = alerts({"certs": {"lifetime": "24h"}})["CertificateExpiring"]

    assert rule["expr"].endswith(f"< {4 * HOUR}")


def test_an_alert_can_be_left_out():
    fewer = alerts({"prometheusRule": {"enabled": True, "disabled": ["PodspreadPauseLeftOn"]}})

    assert alerts().keys() - fewer.keys() == {"PauseLeftOn"}
