"""When `podspread status` says that an installation is healthy."""

import json

import pytest

from podspread.policies import names
from podspread.policies.moves.ledger import Ledger
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.kinds import REPORT_KINDS
from tests.policies.scenes import NOW, ago
from tests.webhook.reconciler.fake_api import status
from tests.webhook.reconciler.fake_cluster import HOME
from tests.webhook.reconciler.surging import in_phase, is_put_back, leaving, surging
from tests.webhook.reconciler.world import HOUR, MINUTE
from tests.webhook.status.installed import Installed, is_probe

ANOTHER = "edge.tools.svc"


def state(text):
    return lambda it: it.store("podspread-state", "state.json", text)


def history(text):
    return lambda it: it.store("podspread-history", "history.json", text)


def answers(**served):
    return lambda it: setattr(it, "answers", [names.PROBE_ANSWER, it.served(**served)])


def unready(name):
    return lambda it: it.cluster.set_ready(it.cluster.get("Pod", name, HOME), False)


def test_a_healthy_installation_is_found_so_without_a_write_or_a_secret(installed):
    found = installed.healthy()

    assert (found["problems"], found["notes"], found["open"], found["history"]) == ([], [], [], [])
    assert (found["mode"], found["webhookReached"], found["leader"]) == ("enforce", True, "reconciler")
    [probe] = [it for it in installed.cluster.requests if it.method != "GET"]
    assert probe.query["dryRun"] == "All"
    assert not any("secrets" in it.path for it in installed.cluster.requests)
    assert installed.cluster.now == NOW


BROKEN = {
    "firewalled": (lambda it: it.answers.clear(), "does not reach the webhook for namespace podspread"),
    "only another release answers": (answers(days=60, host=ANOTHER), "does not reach the webhook"),
    "no webhook pod": (unready("webhook"), "no webhook pod is Ready"),
    "no reconciler pod": (unready("reconciler"), "Deployment podspread/podspread-reconciler"),
    "not registered": (lambda it: it.remove("MutatingWebhookConfiguration", namespace=""), "is missing"),
    "its name is taken": (lambda it: it.register(namespace="tools"), "does not call this release's Service"),
    "no caBundle": (lambda it: it.register(bundle=b""), "has no usable caBundle"),
    "a broken caBundle": (lambda it: it.register(bundle=b"junk"), "has no usable caBundle"),
    "the authority has expired": (lambda it: it.register(days=-1), "authority in the caBundle expired"),
    "the certificate is overdue": (answers(days=6), "has not been renewed"),
    "no leader": (lambda it: it.renew(ago=250), "no reconciler has led for 4m."),
    "a released Lease": (lambda it: it.renew(holder=""), "no reconciler has led for 6s."),
    "no Lease": (lambda it: it.remove("Lease"), "no reconciler has led yet"),
    "paused": (lambda it: it.cluster.pause(), "kubectl annotate namespace podspread podspread.dev/paused-"),
    "halted": (state(Ledger(halted_until=NOW + MINUTE).dumps()), "all are halted until"),
    "a later state": (state('{"version": 9}'), "podspread-state: the state has format version 9"),
    "a later history": (history('{"version": 2}'), "podspread-history: the history has format version 2"),
    "a broken history": (history("["), "the history is unreadable"),
    "another's state": (lambda it: it.store("podspread-state", "a", "b", labels={}), "state lacks the label"),
    "another's history": (lambda it: it.store("podspread-history", "a", "b", labels={}), "someone else's"),
    "a later configuration": (lambda it: it.configure("version: 2"), "configuration is unreadable"),
}


def test_someone_elses_lease_is_named_and_its_holder_is_no_leader(installed):
    installed.renew(labels={})

    found = installed.unhealthy()

    assert "Lease podspread/podspread lacks the label" in found["problems"][0]["message"]
    assert found["leader"] is None


@pytest.mark.parametrize("case", BROKEN)
def test_a_fault_is_one_problem_with_advice(installed, case):
    damage, expected = BROKEN[case]
    damage(installed)

    assert expected in installed.problem()
    assert "has 1 problem" in installed.command(exits=1)


def without_reconciler(it):
    it.configure("reconciler: {enabled: false}")
    it.remove("Lease")
    it.remove("Pod", "reconciler")


def dry_run(it):
    it.remove("Lease")
    pod = it.cluster.get("Pod", "reconciler", HOME)
    it.cluster.patch(pod, {"spec": {"containers": [{"name": "main", "args": ["reconcile", "--dry-run"]}]}})


def second_replica_unready(it):
    pod = it.cluster.get("Pod", "webhook", HOME)
    it.cluster.create(pod | {"metadata": pod["metadata"] | {"name": "new", "uid": "new"}, "status": {}})


def pause_rebalancing(namespace):
    return lambda it: it.cluster.annotate(it.cluster.get("Namespace", namespace), {names.PAUSED: "rebalance"})


FINE = {
    "observe": (lambda it: it.configure("mode: observe"), None),
    "a short-lived certificate": (answers(days=0.4, lifetime=1), None),
    "a halt that is over": (state(Ledger(halted_until=NOW - 1).dumps()), None),
    "no reconciler": (without_reconciler, "not enabled"),
    "a dry run": (dry_run, "--dry-run"),
    "one replica is starting": (second_replica_unready, "webhook pod new is not Ready"),
    "a paused namespace": (lambda it: it.cluster.pause("shop"), "paused: namespace shop"),
    "rebalancing paused in a namespace": (pause_rebalancing("shop"), "rebalancing paused: namespace shop"),
    "rebalancing paused everywhere": (pause_rebalancing("podspread"), "evacuation goes on"),
    "an outage": (state(Ledger(outage_at=NOW - 1).dumps()), "after a zone's outage"),
}


@pytest.mark.parametrize("case", FINE)
def test_what_is_no_fault_is_at_most_a_note(installed, case):
    change, expected = FINE[case]
    change(installed)

    assert [expected in note for note in installed.healthy()["notes"]] == ([True] if expected else [])
    assert "is healthy" in installed.command(exits=0)


@pytest.mark.parametrize("offset", [-HOUR, HOUR])
def test_a_leader_whose_clock_differs_is_known_by_its_renewals(installed, offset):
    with installed.cluster.fault(lambda it: "/leases/" in it.path, lambda _: installed.renew(ago=offset)):
        assert installed.healthy()["leader"] == "reconciler"


def test_with_two_releases_one_is_chosen_and_an_answer_must_name_it(installed):
    installed.configure("mode: observe", "tools")
    installed.register("edge", namespace="tools")
    installed.answers.append(installed.served(days=1, host=ANOTHER))

    assert "choose with --installation" in installed.command(exits=2)
    assert installed.healthy("--installation", "podspread")["mode"] == "enforce"
    del installed.answers[1]
    assert "does not reach the webhook" in installed.problem("--installation", "podspread")


def test_without_an_installation_or_the_right_to_look_for_one_it_exits_2(installed):
    with installed.cluster.fault(lambda it: True, status(403)):
        assert "may not list ConfigMaps" in installed.command(exits=2)
    with installed.cluster.fault(is_probe, status(401)):
        assert "log in again" in installed.command(exits=2)
    installed.remove("ConfigMap", "podspread-config")
    assert "not installed" in installed.command(exits=2)


def lose_the_connection(request):
    raise ClusterError("connection reset")


@pytest.mark.parametrize("effect", [status(403, message="forbidden"), status(500), lose_the_connection])
def test_a_check_that_cannot_be_made_is_a_problem(installed, effect):
    installed.configure("policies: {default: {rebalance: {method: surge}}}")
    installed.healthy()
    requests = installed.cluster.requests
    _, _, *checks = requests  # The first two find the release.

    for number, check in enumerate(checks, start=3):
        requests.clear()
        with installed.cluster.fault(lambda _, number=number: len(requests) == number, effect):
            if check.path == "/api/v1/namespaces":
                assert "could not be listed" in installed.healthy()["notes"][0]
            else:
                assert installed.problem().startswith("cannot tell wh")
    assert len(checks) == 15


def test_the_namespace_that_is_asked_for_is_probed_and_its_paused_workloads_are_named(installed):
    cluster = installed.cluster
    cluster.annotate(cluster.get("Deployment", "web", "shop"), {names.PAUSED: "true"})
    hidden = status(404, message='pods "podspread-status" not found')

    with cluster.fault(lambda it: is_probe(it) and "/shop/" in it.path, hidden):
        assert installed.healthy()["notes"] == []
        assert "does not reach the webhook for namespace shop" in installed.problem("-n", "shop")
    assert installed.healthy("-n", "shop")["notes"] == ["paused: Deployment shop/web"]


def test_a_move_that_nobody_ends_is_a_problem(installed):
    installed.configure("reconciler: {drill: {enabled: false}}")
    installed.run(MINUTE, until=in_phase(installed.world, "evicted"))
    installed.healthy()

    installed.cluster.now += HOUR
    installed.renew()

    assert "should have ended by" in installed.problem()


def test_a_surged_pod_is_a_problem_only_once_its_move_has_ended_even_if_surge_is_now_off(monkeypatch, capsys):
    installed = Installed(world := surging(), monkeypatch, capsys)
    world.cluster.ready_after["shop"] = HOUR
    installed.run(MINUTE, until=in_phase(world, "replaced"))
    assert [move["method"] for move in installed.healthy()["open"]] == ["surge"]

    with world.cluster.fault(is_put_back, status(403)):
        installed.run(6 * MINUTE)
        [pod] = leaving(world)
        assert f"outside their ReplicaSet: shop/{pod['metadata']['name']}" in installed.problem()
        assert installed.healthy("-n", "other")

    world.cluster.pause("shop")
    with world.cluster.fault(
        lambda it: (
            it.path == "/api/v1/namespaces/shop/pods" and it.query["labelSelector"] == names.TEMPLATE_HASH
        ),
        lambda _: installed.run(30),
    ) as second_look:
        installed.healthy()
    assert (len(second_look.hits), leaving(world)) == (1, [])


def test_a_history_that_cannot_be_written_is_noted_and_its_moves_are_shown_all_the_same(installed):
    with installed.cluster.fault(lambda it: it.path.endswith("-history"), status(403)):
        installed.run(10 * MINUTE)

    found = installed.healthy()
    assert len(found["history"]) == 2
    assert "not writing ConfigMap podspread-history" in json.dumps(found["notes"])


@pytest.mark.parametrize(
    ("served", "drill", "expected", "words"),
    [
        ((), "{}", "NotServed", "none, as neither OpenReports nor PolicyReport is installed"),
        (REPORT_KINDS[1:], "{}", "PolicyReport", "policyreports.wgpolicyk8s.io"),
        (REPORT_KINDS, "{}", "Report", "reports.openreports.io"),
        (REPORT_KINDS, "{enabled: false}", "Off", "off"),
    ],
)
def test_it_says_where_the_reports_go_and_is_healthy_without_any(installed, served, drill, expected, words):
    installed.cluster.custom = {kind.api_version: kind.plural for kind in served}
    installed.configure(f"reconciler: {{drill: {drill}}}")

    assert installed.healthy()["reports"] == expected
    assert f"reports      {words}\n" in installed.command(exits=0)


@pytest.mark.parametrize(
    ("noted", "shown"), [("1780315200", "2026-06-01T12:00:00Z"), ("soon", None), (None, None)]
)
def test_it_says_when_the_leader_last_drilled(installed, noted, shown):
    lease = installed.cluster.get("Lease", "podspread", "podspread")
    installed.cluster.patch(lease, {"metadata": {"annotations": {"podspread.dev/drilled-at": noted}}})

    assert installed.healthy()["lastDrill"] == shown
    assert ("last drill " in installed.command(exits=0)) == bool(shown)


@pytest.mark.parametrize(
    ("drill", "drilled_ago", "pod_age", "is_problem"),
    [
        ("{}", 29 * MINUTE, HOUR, False),
        ("{}", 31 * MINUTE, HOUR, True),
        ("{}", None, HOUR, True),
        ("{}", None, MINUTE, False),
        ("{}", 9 * HOUR, MINUTE, False),
        ("{interval: 1h}", None, HOUR, False),
        ("{enabled: false}", None, HOUR, False),
    ],
)
def test_drills_that_have_stopped_are_a_problem_however_new_the_leader_is(
    installed, drill, drilled_ago, pod_age, is_problem
):
    installed.configure(f"reconciler: {{drill: {drill}}}")
    noted = {"podspread.dev/drilled-at": drilled_ago and str(int(NOW - drilled_ago))}
    lease = installed.cluster.get("Lease", "podspread", "podspread")
    installed.cluster.patch(lease, {"metadata": {"annotations": noted}, "spec": {"acquireTime": ago(5)}})
    pod = installed.cluster.get("Pod", "reconciler", "podspread")
    installed.cluster.patch(pod, {"metadata": {"creationTimestamp": ago(pod_age)}})

    if is_problem:
        assert installed.problem().startswith("no drill has finished for ")
    else:
        assert installed.healthy()["problems"] == []
