"""The Flask app, without a server or a cluster."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podspread.policies import Snapshot, load_config, names
from podspread.policies.moves.ledger import Ledger
from podspread.policies.mutation.admit import read_candidate
from podspread.webhook.admission import bodies, handler
from podspread.webhook.admission.app import create_app
from podspread.webhook.admission.cache import StaticCache
from podspread.webhook.admission.evictions import RecentEvictions
from podspread.webhook.admission.metrics import Metrics
from podspread.webhook.admission.review import MAX_REVIEW_BYTES, NotAReviewError, read_review
from podspread.webhook.admission.steering import OpenMoves
from podspread.webhook.cluster.pods.probe import PROBED_POD, Served
from tests.e2e.admission.observing import rules
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, POLICY, ZONE
from tests.webhook.admission.reviews import MOVE, NODES, patched, replica, review

SPREAD = [f"spread {HOSTNAME}", f"spread {ZONE}"]
seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


class Webhook:
    def __init__(self, config=None):
        config = load_config(config)
        self.cache = StaticCache(Snapshot.from_objects(NODES), gates_lifted=True)
        self.metrics = Metrics(config)
        self.client = create_app(
            handler.AdmissionHandler(config, self.cache, self.metrics), self.metrics
        ).test_client()

    def post(self, body, path="/mutate/default"):
        return self.client.post(path, data=body if isinstance(body, bytes) else json.dumps(body))

    def admit(self, pod, path="/mutate/default", **request):
        return patched(pod, self.post(review(pod, **request), path).json)

    def series(self):
        return [sample for family in self.metrics.registry.collect() for sample in family.samples]

    def counts(self):
        counted = [it for it in self.series() if it.name == "podspread_admission_requests_total" and it.value]
        return {(it.labels["policy"], it.labels["result"]): it.value for it in counted}


@pytest.fixture
def webhook():
    return Webhook()


def logged(capsys):
    return [json.loads(line) for line in capsys.readouterr().err.splitlines()]


@pytest.mark.parametrize("version", ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"])
def test_an_answer_repeats_the_version_and_uid_and_is_logged_and_counted(webhook, capsys, version):
    answer = webhook.post(review(replica(), uid="42") | {"apiVersion": version}).json
    assert (answer["apiVersion"], answer["response"]["uid"]) == (version, "42")
    assert rules(patched(replica(), answer)) == SPREAD
    assert webhook.counts() == {("default", "mutated"): 1}
    [line] = logged(capsys)
    assert line.items() >= {"namespace": "shop", "owner": "web-abc", "policy": "default"}.items()


@pytest.mark.parametrize(
    ("path", "labels", "expected"),
    [
        ("/mutate", {}, []),
        ("/mutate", {POLICY: "default"}, SPREAD),
        ("/mutate/default?timeout=3s", {}, SPREAD),
        ("/mutate/default", {POLICY: "none"}, []),
        ("/mutate/added-by-an-upgrade", {}, []),
        ("/mutate/added-by-an-upgrade", {POLICY: "default"}, SPREAD),
    ],
)
def test_the_path_names_the_namespaces_policy(webhook, path, labels, expected):
    assert rules(webhook.admit(replica(labels=labels), path)) == expected


def test_under_observe_nothing_changes():
    config = {"mode": "observe", "policies": {"default": {"spread": {"zone": {"topologyKey": ZONE}}}}}
    webhook = Webhook(json.dumps(config))
    assert webhook.admit(replica()) == replica()
    assert webhook.counts() == {("default", "unchanged"): 1}


@pytest.mark.parametrize(
    "request_",
    [
        {"operation": "UPDATE"},
        {"operation": "DELETE", "object": None},
        {"subResource": "binding"},
        {"kind": {"group": "apps", "version": "v1", "kind": "Deployment"}},
    ],
)
def test_anything_but_a_new_pod_is_allowed_unchanged(webhook, request_):
    assert webhook.admit(replica(), **request_) == replica()
    assert webhook.counts() == {("", "ignored"): 1}


def test_a_probe_is_answered_with_a_warning(webhook):
    response = webhook.post(review({"kind": "Eviction"}, subResource="eviction"), "/probe").json["response"]
    assert (response["allowed"], response["warnings"]) == (True, [names.PROBE_ANSWER])


def test_an_eviction_is_allowed_in_silence_and_remembered_for_a_minute_unless_it_is_a_dry_run():
    now = 0
    evictions = RecentEvictions(lambda: now)
    client = create_app(None, Metrics(load_config()), note_eviction=evictions.note).test_client()

    for name, dry_run in (("web", False), ("api", True)):
        asked = review(
            {"kind": "Eviction"}, subResource="eviction", namespace="shop", name=name, dryRun=dry_run
        )
        response = client.post("/evictions", data=json.dumps(asked)).json["response"]
        assert response == {"uid": asked["request"]["uid"], "allowed": True}

    assert evictions.pods() == ["shop/web"]
    now = 61
    assert evictions.pods() == []


def test_only_the_probe_of_status_is_told_of_the_certificate():
    served, config = Served("edge.tools.svc", 10, 20), load_config()
    client = create_app(None, Metrics(config), lambda: served).test_client()

    def warnings(name):
        asked = review({"kind": "Eviction"}, subResource="eviction", name=name)
        return client.post("/probe", data=json.dumps(asked)).json["response"]["warnings"]

    assert warnings(PROBED_POD) == [names.PROBE_ANSWER, str(served)]
    assert warnings("web") == [names.PROBE_ANSWER]


def nested(depth):
    return json.dumps(review(replica(deep="HERE"))).replace('"HERE"', "[" * depth + "]" * depth).encode()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "truncated", id="empty"),
        pytest.param(json.dumps(review(replica())).encode()[:-9], "truncated", id="cut short"),
        pytest.param(b"\xff\xfe{\x00}\x00", "malformed", id="UTF-16"),
        pytest.param(b"[]", "Expected `object`", id="a list"),
        pytest.param(replica(), "apiVersion", id="a bare pod"),
        pytest.param(review(replica()) | {"kind": "TokenReview"}, "kind", id="another kind"),
        pytest.param(review(replica()) | {"request": None}, "request", id="no request"),
        pytest.param(review(replica(), uid=""), "uid", id="no uid"),
        pytest.param(nested(100_000), "nested too deeply", id="nested"),
    ],
)
def test_what_is_no_review_gets_a_400_that_names_the_cause(webhook, body, cause):
    response = webhook.post(body)
    assert (response.status_code, response.mimetype) == (400, "text/plain")
    assert cause in response.text
    assert webhook.counts() == {("", "invalid"): 1}


def test_other_paths_methods_and_sizes_get_a_4xx(webhook):
    assert webhook.post(review(replica()), "/validate").status_code == 404
    assert webhook.client.get("/mutate").status_code == 405
    assert webhook.post(b" " * (MAX_REVIEW_BYTES + 1)).status_code == 413


def test_pods_larger_and_deeper_than_real_ones_are_mutated(webhook):
    pod = replica()
    pod["spec"]["containers"][0]["env"] = [{"name": f"V{n}", "value": "x" * 60} for n in range(60_000)]
    assert "patch" in webhook.post(review(pod)).json["response"]
    assert "patch" in webhook.post(nested(500)).json["response"]


@pytest.mark.parametrize(
    "pod",
    [
        None,
        "a pod",
        {"metadata": {"labels": ["web"]}, "spec": {}},
        replica(containers="main"),
        replica(topologySpreadConstraints={"maxSkew": 1}),
        {"metadata": "x" * 100_000},
    ],
    ids=range(6),
)
def test_a_pod_that_we_cannot_understand_is_allowed_unchanged_logged_and_counted(webhook, capsys, pod):
    assert webhook.post(review(pod, uid="42")).json["response"] == {"uid": "42", "allowed": True}
    assert webhook.counts() == {("", "unreadable"): 1}
    [line] = logged(capsys)
    assert (line["level"], line["namespace"], bool(line["error"])) == ("warning", "shop", True)


def padded(body, size):
    return json.dumps(body).encode().ljust(size)


def test_without_room_a_large_pod_is_allowed_unchanged_and_the_room_comes_back(monkeypatch):
    monkeypatch.setattr(bodies, "ROOM", 2 * bodies.PIECE)
    webhook = Webhook()

    response = webhook.post(padded(review(replica(), uid="42"), bodies.ROOM + 1)).json["response"]

    assert (response["uid"], response["allowed"], "patch" in response) == ("42", True, False)
    assert webhook.counts() == {("", "overloaded"): 1}
    assert webhook.post(padded({}, bodies.ROOM + 1)).status_code == 503
    assert webhook.post(padded({}, bodies.ROOM)).status_code == 400
    assert "patch" in webhook.post(padded(review(replica()), bodies.ROOM)).json["response"]


def test_a_body_of_very_many_values_is_not_even_scanned(webhook):
    request = review(replica(unknown=[0] * bodies.MAX_MARKS))
    assert "500,000 commas" in webhook.post(request).json["response"]["warnings"][0]
    assert webhook.counts() == {("", "too_costly"): 1}
    assert webhook.post(json.dumps(request, sort_keys=True).encode()).status_code == 413  # The uid is last.


def test_a_small_pod_is_answered_while_a_large_one_is_worked_on(webhook, monkeypatch):
    admit, answered = handler.admit, []

    def admit_another_meanwhile(*arguments, **options):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as thread:
            answered.append(thread.submit(webhook.admit, replica()).result(60))
        return admit(*arguments, **options)

    monkeypatch.setattr(handler, "admit", admit_another_meanwhile)
    assert "patch" in webhook.post(padded(review(replica()), bodies.PIECE)).json["response"]
    assert rules(answered[0]) == SPREAD


def test_costly_pods_that_wait_for_their_turn_hold_up_no_usual_pod_and_then_get_their_rules(monkeypatch):
    monkeypatch.setattr(bodies, "_SMALL_AT_ONCE", 1)
    webhook, turn_for, arrived = Webhook(), handler.turn_for, threading.Event()
    monkeypatch.setattr(handler, "turn_for", lambda *arguments: arrived.set() or turn_for(*arguments))
    costly = replica(labels={f"k{number}": "v" for number in range(500)})

    with ThreadPoolExecutor(2) as threads, turn_for(read_candidate(json.dumps(costly).encode()).pod, None):
        waiting = threads.submit(webhook.admit, costly)
        assert arrived.wait(60)
        assert rules(threads.submit(webhook.admit, replica()).result(60)) == SPREAD
        assert not waiting.done()

    assert rules(waiting.result()) == SPREAD
    assert webhook.counts() == {("default", "mutated"): 2}


def test_a_fault_of_ours_does_not_keep_a_pod_from_running(webhook, capsys, monkeypatch):
    monkeypatch.setattr(handler, "admit", lambda *_, **__: 1 / 0)
    assert webhook.admit(replica()) == replica()
    assert webhook.counts() == {("", "error"): 1}
    assert "ZeroDivisionError" in logged(capsys)[0]["error"]


def test_a_tenants_text_makes_no_series_and_stays_text_in_the_log(webhook, capsys):
    series = len(webhook.series())
    for text in ("x" * 100_000, 'a"}\n{"event":"forged"}', "\x1b[2J\x9b\u2028"):
        webhook.admit(replica(text, text), namespace=text)
        webhook.admit(replica(labels={POLICY: text}), f"/mutate/{len(text)}")
    assert len(webhook.series()) == series
    lines = capsys.readouterr().err.splitlines()
    assert [json.loads(line)["event"] for line in lines] == ["pod admitted"] * 6
    assert all(line.isascii() and line.isprintable() and len(line) < 2000 for line in lines)


# OpenMoves


def test_only_the_moved_workloads_pod_is_steered(webhook):
    webhook.cache.steering.update(Ledger().with_move(MOVE))
    assert '"c1"' in json.dumps(webhook.admit(replica())["spec"]["affinity"]["nodeAffinity"])
    assert "affinity" not in webhook.admit(replica("api"))["spec"]
    assert "affinity" not in webhook.admit(replica("web", "other"), namespace="other")["spec"]


def test_a_burst_is_not_all_steered_to_one_place():
    steering, pod = OpenMoves(), read_candidate(json.dumps(replica()).encode()).pod
    steering.update(Ledger().with_move(MOVE))
    assert all(steering.claim(pod, now=10, dry_run=True) for _ in range(5))
    claims = [steering.claim(pod, now=now) for now in (10, 10.1, 10.2, 10.9, 11.0, 11.05)]
    assert claims == [MOVE, MOVE, None, None, MOVE, None]


# Fuzzing

_leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    _leaves | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=6,
)
_TERM = {"topologyKey": ZONE, "labelSelector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}
FULL = review(
    replica(
        annotations={names.AFFINITY_TERMS: "independent", names.APPLIED: '{"version":1,"policy":"default"}'},
        affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_TERM, _TERM]}},
        topologySpreadConstraints=[objects.spread("web", "rack")],
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        nodeSelector={"kubernetes.io/os": "linux"},
        schedulingGates=[{"name": "example.com/quota"}],
        volumes=[{"name": "cache", "emptyDir": {"medium": "Memory"}}],
    )
)


def paths(value, path=()):
    children = (
        enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from paths(child, (*path, key))


@settings(seeded, max_examples=600)
@given(path=st.sampled_from(list(paths(FULL))), value=values)
def test_with_any_field_replaced_a_review_is_refused_or_its_patch_applies(webhook, path, value):
    parent = changed = json.loads(json.dumps(FULL))
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value

    response = webhook.post(changed)

    if response.status_code == 200:
        patched(changed["request"].get("object"), response.json)
    else:
        assert (response.status_code, path[:2]) != (400, ("request", "object"))
        assert response.status_code == 400
    assert ("", "error") not in webhook.counts()


@settings(seeded, max_examples=600)
@given(at=st.integers(0, len(json.dumps(FULL))), cut=st.integers(0, 9), junk=st.binary(max_size=4))
def test_with_any_bytes_replaced_the_reader_refuses_or_the_pod_is_allowed(webhook, at, cut, junk):
    body = json.dumps(FULL).encode()
    try:
        read = read_review(body[:at] + junk + body[at + cut :])
    except NotAReviewError:
        return
    response = webhook.post(body[:at] + junk + body[at + cut :]).json["response"]
    assert (response["uid"], response["allowed"]) == (read.request.uid, True)
    assert ("", "error") not in webhook.counts()
