"""The dashboard's answers to "do we survive?", as Grafana would word what promtool gives."""

import json

import pytest

from tests.charts.promtool import (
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
    not_drilled,
)
from tests.charts.rendering import MONITORING, render

ZONE, NODE, SPOT = "Do we survive a zone?", "Do we survive a node?", "Do we survive a spot reclaim?"
DRAINS, COUNTS = "Workloads that block every drain", "Workloads that a zone would hit"
EXCUSED, NOT_DRILLED = "Only lone or accepted ones go down", "Unknown: not drilled"
PARTLY = "Yes, but some are not drilled"
UNKNOWN = dict.fromkeys((ZONE, NODE, SPOT, DRAINS), "Unknown")
STALE, OMITTED = {TIMESTAMP: 30 * MINUTE}, {"drill_omitted_series": 3}


def panels(values=None) -> dict[str, dict]:
    """By title, with the variables filled in."""
    text = render(MONITORING | (values or {})).one("ConfigMap", "monitoring")["data"]["podspread.json"]
    [stale] = (it["query"] for it in json.loads(text)["templating"]["list"] if it["name"] == "stale_after")
    dashboard = json.loads(text.replace("$stale_after", stale).replace("$namespace", ".*"))
    return {panel["title"]: panel for panel in dashboard["panels"]}


def reading(panel: dict, answer, time=HOUR):
    [target], [mapping] = panel["targets"], panel["fieldConfig"]["defaults"]["mappings"]
    values = {it["text"]: int(value) for value, it in mapping["options"].items()}
    return target["expr"], time, {"{}": values.get(answer, answer)}


CASES = {
    "nothing is at risk": (drilled(), {ZONE: "Yes", NODE: "Yes", SPOT: NOT_DRILLED, DRAINS: "None"}),
    "a workload goes down": (drilled() | at_risk("down"), {ZONE: "No", NODE: "Yes"}),
    "a quorum is lost": (drilled(spot=1) | at_risk("quorum", "spot"), {ZONE: "Yes", SPOT: "No"}),
    "DNS is lost": (drilled() | cluster_loses("DnsDown", "node"), {NODE: "No"}),
    "a workload only limps": (drilled() | at_risk("stuck") | at_risk("budget"), {ZONE: "Yes"}),
    "there is no headroom": (drilled() | lacks_room("true"), {ZONE: "Not without more nodes", NODE: "Yes"}),
    "a workload has no pod": (drilled() | not_drilled("NoPod"), {ZONE: PARTLY, NODE: PARTLY}),
    "a workload is in no zone": (drilled() | not_drilled("NoZone"), {ZONE: PARTLY, NODE: "Yes"}),
    "a lone replica goes down": (drilled() | at_risk("down") | lone(WEB), {ZONE: EXCUSED}),
    "the loss is accepted": (drilled() | at_risk("down") | accepted(WEB), {ZONE: EXCUSED}),
    "a budget is shut": (drilled() | blocks_drain() | blocks_drain("TwoBudgets"), {DRAINS: 1}),
    "nothing is scraped": ({}, UNKNOWN),
    "no drill has finished": ({TIMESTAMP: 0}, UNKNOWN),
    "the last drill is old": (drilled() | STALE, UNKNOWN),
    "an old drill found something": (drilled() | STALE | at_risk("down") | blocks_drain(), UNKNOWN),
    "series are omitted": (drilled(spot=1) | OMITTED, UNKNOWN),
    "what is not omitted says no": (drilled() | OMITTED | at_risk("down"), {ZONE: "No"}),
    "no node has a zone": (drilled(zones=0), {ZONE: NOT_DRILLED, NODE: "Yes"}),
    "zones are not among the losses": (drilled(zones=None), {ZONE: NOT_DRILLED}),
    "one of two clusters has an old drill": (
        labelled(drilled(), 'cluster="a"') | labelled(drilled() | STALE, 'cluster="b"'),
        UNKNOWN,
    ),
    "one of two clusters drills no zone": (
        labelled(drilled(), 'cluster="a"') | labelled(drilled(zones=0), 'cluster="b"'),
        {ZONE: NOT_DRILLED},
    ),
}


@pytest.mark.parametrize(("series", "answers"), CASES.values(), ids=CASES)
def test_it_says_yes_only_after_a_whole_and_recent_drill(series, answers):
    assert_gives(series, [reading(panels()[title], answer) for title, answer in answers.items()])


def test_a_drill_counts_for_longer_under_a_longer_interval():
    panel = panels({"reconciler": {"drill": {"interval": "1h"}}})[ZONE]

    assert_gives(
        drilled() | {TIMESTAMP: 1}, [reading(panel, "Yes", 2 * HOUR), reading(panel, "Unknown", 3 * HOUR)]
    )


def test_lone_replicas_and_accepted_risks_are_counted_apart_and_listed():
    solo = 'namespace="shop",kind="Deployment",workload="solo"'
    series = drilled() | OMITTED | not_drilled("NoPod") | at_risk("down") | at_risk("stuck", workload=solo)
    series |= at_risk("down", workload=solo) | lone(solo) | at_risk("quorum", workload=DNS) | accepted(DNS)
    counts = [
        (it["expr"], HOUR, {"{}": 3 if "omitted" in it["legendFormat"] else 1})
        for it in panels()[COUNTS]["targets"]
    ]
    rows = [
        f'{WEB},risk="down"',
        f'{solo},risk="down",note="lone replica"',
        f'{solo},risk="stuck",note="lone replica"',
        f'{DNS},risk="quorum",note="accepted"',
    ]
    [table] = panels()["Who is at risk"]["targets"]

    assert_gives(series, [*counts, (table["expr"], HOUR, {f'{{{row},loss="zone"}}': 1 for row in rows})])


def test_an_old_drill_counts_nobody_rather_than_zero():
    *workloads, _ = panels()[COUNTS]["targets"]

    assert_gives(drilled() | STALE, [(it["expr"], HOUR, {}) for it in workloads])
