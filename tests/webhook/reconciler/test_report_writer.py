"""Which requests the teams' reports cost, and when they are written and removed."""

import json
from itertools import pairwise

import pytest

from podspread.policies.config.schema import LossKind
from podspread.policies.findings import Findings, NeedsService
from podspread.policies.model import OwnerRef
from podspread.webhook.cleanup import delete_reports
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.kinds import REPORT_KINDS
from podspread.webhook.installation import Installation
from podspread.webhook.reconciler.drills import report_writer
from podspread.webhook.reconciler.drills.report_writer import ReportWriter
from podspread.webhook.reconciler.environment import Environment
from tests.policies.scenes import NOW, config
from tests.webhook.reconciler.fake_api import FakeApi, status
from tests.webhook.reconciler.world import HOUR, VirtualRuntime

OPEN_REPORTS, POLICY_REPORTS = REPORT_KINDS


def findings(*namespaces, service="data/db", declared=True):
    facts = {
        "loss": LossKind.ZONE,
        "domains": ("a",),
        "service": service,
        "declared": declared,
        "accepted": None,
    }
    needs = (NeedsService(workload=OwnerRef(it, "Deployment.apps", "web"), **facts) for it in namespaces)
    return Findings(losses={}, needs=tuple(needs))


class Cluster(FakeApi):
    def serve(self, *kinds):
        self.custom = {kind.api_version: kind.plural for kind in kinds}

    def reported(self, kind="Report"):
        return sorted(each["metadata"]["namespace"] for each in self.all(kind))

    def report(self, namespace="shop"):
        return self.get("Report", "podspread", namespace)


class Replica:
    def __init__(self, cluster, *, name="podspread", dry_run=False, **drill):
        self.cluster, self.runtime, self.leading = cluster, VirtualRuntime(cluster), True
        settings = config({"reconciler": {"drill": {"interval": "1h"} | drill}})  # Each drill is believed.
        where = Installation(name=name)
        env = Environment(Api(cluster), where, settings, self.runtime, lambda: self.leading, dry_run)
        self.errors = []  # When each was counted.
        self.writer = ReportWriter(env, count_error=lambda: self.errors.append(cluster.now))

    def run(self, seconds=5):
        """Returns the requests that it made."""
        cluster, end = self.cluster, self.cluster.now + seconds
        cluster.requests.clear()
        while cluster.now < end:
            self.runtime.run_threads()
            cluster.now += 0.05 if seconds <= 60 else 1
        return list(cluster.requests)

    def drilled(self, *namespaces, seconds=5, **options):
        self.writer.publish(findings(*namespaces, **options))
        return self.run(seconds)


def writes(requests):
    return [(it.method, it.path.split("/")[5]) for it in requests if it.method != "GET"]


def writes_in(namespace):
    return lambda request: request.method != "GET" and f"/namespaces/{namespace}/" in request.path


def logged(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


@pytest.fixture
def cluster():
    cluster = Cluster(NOW)
    cluster.serve(OPEN_REPORTS)
    return cluster


@pytest.fixture
def leader(cluster):
    """It has written a report in `shop`."""
    leader = Replica(cluster)
    assert writes(leader.drilled("shop")) == [("PATCH", "shop")]
    return leader


def test_with_no_change_a_drill_costs_two_discoveries_and_one_list(leader):
    assert [it.method for it in leader.drilled("shop", seconds=HOUR)] == ["GET"] * 3


def test_a_new_leader_writes_nothing_that_is_there(cluster, leader):
    successor = Replica(cluster)

    assert successor.run(HOUR) == []  # It has no findings yet, which is not the same as having found none.
    assert writes(successor.drilled("shop")) == []


def test_only_what_has_changed_is_written_and_what_no_longer_holds_is_removed(cluster, leader):
    assert writes(leader.drilled("shop", "blog")) == [("PATCH", "blog")]
    assert writes(leader.drilled("blog", service="data/cache")) == [("PUT", "blog"), ("DELETE", "shop")]
    assert "data/cache" in cluster.report("blog")["results"][0]["message"]


def test_only_what_three_drills_in_a_row_find_changes_a_report(cluster):
    leader = Replica(cluster, interval="5m")
    leader.drilled("shop")

    for rollout in (["shop", "blog"], ["shop", "blog"], ["shop"], [], [], ["shop"]):
        assert writes(leader.drilled(*rollout)) == []
    assert [writes(leader.drilled("blog")) for _ in range(4)] == [
        [],
        [],
        [("PATCH", "blog"), ("DELETE", "shop")],
        [],
    ]


def test_one_drill_that_misses_a_risk_does_not_remove_it_while_its_words_are_changing(cluster):
    leader = Replica(cluster, interval="5m")
    leader.drilled("shop")
    for _ in range(2):
        leader.drilled("shop", declared=False)

    assert writes(leader.drilled()) == []


@pytest.mark.parametrize(("interval", "drills"), [("10s", 3), ("5m", 3), ("10m", 2), ("11m", 1), ("24h", 1)])
def test_a_new_risk_is_kept_back_for_at_most_ten_minutes(cluster, interval, drills):
    leader = Replica(cluster, interval=interval)
    leader.drilled()

    assert [bool(writes(leader.drilled("shop"))) for _ in range(drills)] == [False] * (drills - 1) + [True]


@pytest.mark.parametrize(
    "edit", [None, {"results": [{"timestamp": 7}]}, {"summary": {"warn": 0}}, {"scope": {"name": "x"}}]
)
def test_a_report_that_was_deleted_or_edited_is_restored(cluster, leader, edit):
    def words():
        return [it["message"] for it in cluster.report()["results"]], cluster.report()["summary"]

    before = words()
    cluster.patch(cluster.report(), edit) if edit else cluster.remove(cluster.report())

    leader.drilled("shop")

    assert (words(), "scope" in cluster.report()) == (before, False)


def test_a_label_that_someone_adds_is_no_change_and_outlasts_one(cluster, leader):
    cluster.patch(cluster.report(), {"metadata": {"labels": {"team": "a"}}})

    assert writes(leader.drilled("shop")) == []
    assert writes(leader.drilled("shop", service="data/cache")) == [("PUT", "shop")]
    assert cluster.report()["metadata"]["labels"]["team"] == "a"


def test_someone_elses_report_of_our_name_is_never_written_or_deleted(cluster, capsys):
    theirs = cluster.create({"kind": "Report", "metadata": {"name": "podspread", "namespace": "shop"}})
    leader = Replica(cluster)

    assert writes(leader.drilled("shop", seconds=HOUR) + leader.drilled()) == []
    assert list(delete_reports(Api(cluster), Installation())) == []
    assert cluster.report() == theirs
    assert ["someone else's" in it["error"] for it in logged(capsys)] == [True]


def test_two_releases_each_keep_their_own(cluster, leader):
    other = Replica(cluster, name="edge")
    other.drilled("shop", service="data/cache")

    assert (cluster.reported(), writes(leader.drilled("shop"))) == (["shop", "shop"], [])
    other.drilled()
    assert cluster.all("Report") == [cluster.report()]


def test_with_neither_kind_it_only_asks_and_says_nothing(cluster, capsys):
    cluster.serve()

    asked = [it.path for it in Replica(cluster).drilled("shop", seconds=HOUR)]

    assert (asked, logged(capsys)) == ([f"/apis/{it.api_version}" for it in REPORT_KINDS], [])


def test_reports_follow_the_kinds_that_come_and_go(cluster):
    leader = Replica(cluster)

    def with_only(*kinds):
        cluster.serve(*kinds)
        leader.drilled("shop")
        return cluster.reported(), cluster.reported("PolicyReport")

    assert with_only() == ([], [])
    assert with_only(POLICY_REPORTS) == ([], ["shop"])
    assert with_only(POLICY_REPORTS, OPEN_REPORTS) == (["shop"], [])
    cluster.remove(cluster.report())
    assert with_only(POLICY_REPORTS) == ([], ["shop"])


def test_a_crd_that_goes_in_the_middle_of_a_round_ends_it_quietly(cluster, capsys):
    def gone(request):
        cluster.serve()
        status(404)(request)

    with cluster.fault(lambda request: request.method == "PATCH", gone):
        assert len(writes(Replica(cluster).drilled("a", "b", "c", seconds=HOUR))) == 1
    assert logged(capsys) == []


def test_a_discovery_that_fails_is_not_taken_for_a_missing_kind(cluster, leader, capsys):
    cluster.serve(*REPORT_KINDS)

    with cluster.fault(lambda request: request.path == f"/apis/{OPEN_REPORTS.api_version}", status(503)):
        requests = leader.drilled("blog", seconds=HOUR)

    assert (writes(requests), len(requests) < 20, len(logged(capsys))) == ([], True, 1)
    leader.run(HOUR)
    assert cluster.reported() == ["blog"]


@pytest.mark.parametrize("refused", [writes_in("shop"), lambda request: "fieldSelector" in request.query])
def test_a_report_that_stays_out_of_date_keeps_being_counted_as_an_error(cluster, leader, refused):
    """PodspreadReconcilerFailing needs an error in every ten minutes."""
    with cluster.fault(refused, status(403)):
        leader.drilled("shop", service="data/cache", seconds=HOUR)

    assert max(later - earlier for earlier, later in pairwise([*leader.errors, cluster.now])) < 360


def test_a_new_leader_that_cannot_word_its_findings_removes_no_report(cluster, leader, monkeypatch):
    monkeypatch.setattr(report_writer, "results_of", lambda findings: 1 / 0)

    assert writes(Replica(cluster).drilled("shop", seconds=HOUR)) == []


REFUSALS = {
    "terminating": (status(403, causes=("NamespaceTerminating",)), 0),
    "gone": (status(404), 0),
    "denied": (status(403, message="exceeded quota"), 1),
    "throttled": (status(429, retry_after=3), 1),
    "conflict": (status(409), 1),
    "a bug": (lambda request: 1 / 0, 1),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_one_namespace_that_refuses_stops_no_other(cluster, capsys, case):
    effect, lines = REFUSALS[case]
    leader = Replica(cluster)

    with cluster.fault(writes_in("b"), effect) as fault:
        leader.drilled("a", "b", "c", seconds=HOUR)
        assert (cluster.reported(), len(logged(capsys)), len(fault.hits) < 20) == (["a", "c"], lines, True)
    assert len(leader.errors) == lines * len(fault.hits)

    leader.drilled("a", "b", "c")
    assert cluster.reported() == ["a", "b", "c"]


def test_nothing_is_sent_for_as_long_as_the_server_has_asked(cluster):
    with cluster.fault(writes_in("a"), status(429, retry_after=30)):
        assert writes(Replica(cluster).drilled("a", "b", seconds=29)) == [("PATCH", "a")]


def test_thousands_of_namespaces_are_written_at_a_steady_pace(cluster):
    requests = Replica(cluster).drilled(*(f"team{number}" for number in range(3000)), seconds=10)

    assert 200 < len(requests) <= 305


def test_every_namespace_gets_its_turn_when_findings_change_faster_than_they_are_written(cluster):
    leader, teams = Replica(cluster), [f"team{number:02}" for number in range(40)]

    for drill in range(10):
        leader.drilled(*teams, service=f"data/db{drill}", seconds=1)

    assert cluster.reported() == teams


@pytest.mark.parametrize("drill", [{"reports": False}, {"enabled": False}])
def test_turning_reports_off_removes_them_each_time_that_it_comes_to_lead(cluster, leader, drill):
    successor = Replica(cluster, **drill)
    assert writes(successor.drilled("shop", "blog")) == [("DELETE", "shop")]
    assert successor.run(HOUR) == []

    successor.leading = False  # The upgrade is still rolling, and an old replica leads again.
    leader.drilled("shop")
    assert successor.run() == []
    successor.leading = True
    assert writes(successor.run()) == [("DELETE", "shop")]


def test_with_reports_off_no_right_to_them_is_needed(cluster, capsys):
    with cluster.fault(lambda request: request.path.endswith("/reports"), status(403)):
        assert len(Replica(cluster, reports=False).run(HOUR)) == 3
    assert logged(capsys) == []


@pytest.mark.parametrize("reports", [True, False])
def test_a_dry_run_sends_nothing(cluster, leader, reports):
    assert Replica(cluster, dry_run=True, reports=reports).drilled("blog") == []


def test_a_replica_that_loses_the_lease_stops_at_once_and_drops_its_findings(cluster):
    leader = Replica(cluster)

    with cluster.fault(
        lambda request: "/namespaces/b/" in request.path, lambda _: setattr(leader, "leading", False)
    ):
        leader.drilled("a", "b", "c")
    leader.leading = True

    assert (leader.run(HOUR), cluster.reported()) == ([], ["a"])


def test_cleanup_deletes_both_kinds_goes_on_after_a_refusal_and_needs_no_crd(cluster, leader):
    def clean():
        return [(it.message, it.failed) for it in delete_reports(Api(cluster), Installation())]

    leader.drilled("blog", "shop")
    cluster.create(cluster.report() | {"kind": "PolicyReport"})
    cluster.serve(*REPORT_KINDS)
    with cluster.fault(writes_in("shop"), status(403)):
        assert [failed for _, failed in clean()] == [True, False, True]
    assert clean() == [
        (f"{kind.name} podspread: deleted in 1 of the namespaces", False) for kind in REPORT_KINDS
    ]
    assert cluster.reported() == cluster.reported("PolicyReport") == []

    cluster.serve()
    with cluster.fault(lambda request: request.path.endswith("reports"), status(403)):
        assert clean() == []
