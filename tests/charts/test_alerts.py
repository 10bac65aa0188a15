"""The PrometheusRule, under `promtool test rules`."""

import json
import subprocess
from dataclasses import dataclass

import pytest

from tests.charts.rendering import MONITORING, render
from tests.sandbox.release import ROOT
from tests.sandbox.tools import FRUGAL_GO, tool

MINUTE, HOUR, DAY = 60, 3600, 86400
WEB = 'namespace="shop",kind="Deployment",workload="web"'
DNS = 'namespace="kube-system",kind="Deployment",workload="coredns"'
EXPIRY = "certificate_expiry_timestamp_seconds"
HEALTHY = {"leader": 1, "paused": 0, "moves_halted": 0, EXPIRY: 90 * DAY}


@dataclass(frozen=True)
class Case:
    """Series are constants, or in promtool's notation with one value a minute. None removes a healthy one."""

    story: str
    series: dict
    after: int
    fires: tuple[str, ...] = ()


def stacked(workload, policy, *, allowed=1):
    key = f'{workload},topology_key="zone"'
    return {
        f'workload_stacked{{{key},policy="{policy}"}}': 1,
        f"workload_skew{{{key}}}": 2,
        f"workload_allowed_skew{{{key}}}": allowed,
    }


def blocked(reason):
    return {f'workload_blocked{{{WEB},reason="{reason}"}}': 1}


def accepted(workload):
    return {f"workload_risk_accepted{{{workload}}}": 1}


def moves(result, values):
    return {f'moves_total{{result="{result}"}}': values}


REPAIRABLE = {f'workload_repairable{{{WEB},policy="default"}}': 1}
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


def rules(values=None) -> dict:
    return render(MONITORING | (values or {})).one("PrometheusRule")["spec"]


def alerts(values=None) -> dict[str, dict]:
    [group] = rules(values)["groups"]
    return {rule["alert"].removeprefix("Podspread"): rule for rule in group["rules"]}


def unit_test(case: Case) -> dict:
    series = [
        {
            "series": f"podspread_{name}",
            "values": it if isinstance(it, str) else f"{it}x{case.after // MINUTE}",
        }
        for name, it in (HEALTHY | case.series).items()
        if it is not None
    ]
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{case.after}s",
        "exp_samples": [{"labels": f'{{alertname="Podspread{name}"}}', "value": 1} for name in case.fires],
    }
    return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.story)
def test_just_the_right_alerts_fire(case, tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(rules()))
    (tmp_path / "test.json").write_text(
        json.dumps({"rule_files": ["rules.json"], "tests": [unit_test(case)]})
    )

    command = [tool("promtool"), "test", "rules", "test.json"]
    done = subprocess.run(command, cwd=tmp_path, env=FRUGAL_GO, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_and_a_line_in_the_manual():
    manual = (ROOT / "docs/reference/metrics.md").read_text()

    assert alerts().keys() == {name for case in CASES for name in case.fires}
    assert [name for name in alerts() if f"`Podspread{name}`" not in manual] == []


def test_a_short_lived_certificate_does_not_alert_from_birth():
    rule = alerts({"certs": {"lifetime": "24h"}})["CertificateExpiring"]

    assert rule["expr"].endswith(f"< {4 * HOUR}")


def test_an_alert_can_be_left_out():
    fewer = alerts({"prometheusRule": {"enabled": True, "disabled": ["PodspreadPauseLeftOn"]}})

    assert alerts().keys() - fewer.keys() == {"PauseLeftOn"}
