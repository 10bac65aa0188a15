"""Retry-After, resuming a watch, and kinds that have several versions. No test really waits."""

import json
import threading
import time
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from podspread.policies.kinds import NODE, POD
from podspread.policies.scheduler.filters.devices.api import TAINT_RULE
from podspread.webhook.cluster import api as api_module
from podspread.webhook.cluster.api import ApiError
from podspread.webhook.cluster.connection import transport as transport_module
from podspread.webhook.cluster.list_all import listings
from podspread.webhook.cluster.release import lease as lease_module
from podspread.webhook.cluster.release.lease import LeaseHolder
from podspread.webhook.cluster.watch import Watch
from podspread.webhook.installation import Installation
from tests.webhook.cluster.servers import item, page, throttled

MISSING = 404, {}, {"code": 404}


def script(cluster, *answers):
    remaining = iter(answers)
    cluster.server.answer = lambda request: next(remaining)


def event(kind, obj):
    return 200, {}, {"type": kind, "object": obj}


@pytest.fixture(autouse=True)
def sleeps(monkeypatch, cluster):
    """A virtual clock: the time is the sum of these."""
    slept = cluster.sleeps = []
    for module in (api_module, lease_module, transport_module):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    return slept


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (throttled(30), 30),
        (throttled(7, 503), 7),
        (throttled(86400), 300),
        (throttled("soon"), 0),
        (throttled(-5), 0),
        ((429, {}, {"details": {"retryAfterSeconds": 10}}), 10),
        ((429, {}, {}), 0),
    ],
)
def test_an_error_says_how_long_to_wait(cluster, answer, seconds):
    script(cluster, answer)
    with pytest.raises(ApiError) as error:
        cluster.connect().create(NODE, {})

    assert error.value.retry_after == seconds


def test_retry_after_may_be_a_date(cluster):
    script(cluster, throttled(formatdate(time.time() + 200, usegmt=True)))
    with pytest.raises(ApiError) as error:
        cluster.connect().create(NODE, {})

    assert 100 < error.value.retry_after <= 200


CALLS = {
    "get": lambda api, name: api.get(POD, name, namespace="shop"),
    "patch": lambda api, name: api.patch(POD, name, {}, namespace="shop"),
    "evict": lambda api, name: api.within(3).post(POD, name, "eviction", {}, namespace="shop"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_caller_can_repeat_a_request_too_soon_and_other_requests_go_on(cluster, sleeps, call):
    api, granted = cluster.connect(), (200, {}, {})
    script(cluster, throttled(30), granted, granted)
    for remaining in (30, 20, 10):
        with pytest.raises(ApiError, match=r"answered 429 .* slow down") as error:
            call(api, "web")
        assert error.value.retry_after == remaining
        if remaining == 20:
            call(api, "other")
        sleeps.append(10)
    call(api, "web")

    assert ["web" in request.path for request in cluster.requests] == [True, False, True]


def test_a_refusal_without_retry_after_holds_nothing_back(cluster):
    api = cluster.connect()
    script(cluster, (429, {}, {}), (200, {}, {}))
    with pytest.raises(ApiError):
        api.create(NODE, {})

    assert api.create(NODE, {})


def test_a_list_waits_as_long_as_it_is_told(cluster, sleeps):
    script(cluster, throttled(30), throttled(9, 503), page("a1"))

    assert len(list(cluster.connect().list(NODE))) == 1
    assert sleeps == [30, 9]


def test_a_list_gives_up_in_the_end_or_at_once_if_the_caller_cannot_wait(cluster, sleeps):
    cluster.server.answer = lambda request: throttled(30)
    for api, expected in ((cluster.connect().within(4), []), (cluster.connect(), [30] * 4)):
        with pytest.raises(ApiError, match="slow down"):
            list(api.list(NODE))
        assert sleeps == expected


class Stopping(threading.Event):
    """Records each wait and returns at once. It is set when the server has had so many requests."""

    def __init__(self, cluster, requests):
        super().__init__()
        self.waits, self.is_set = cluster.sleeps, lambda: len(cluster.requests) >= requests

    def wait(self, seconds):
        self.waits.append(seconds)
        assert len(self.waits) < 50, "the server is never reached"
        return self.is_set()


def follow(cluster, *answers, kind=NODE, **options):
    """Runs a watch through the answers. Returns what its callbacks heard, and its long waits."""
    script(cluster, *answers, MISSING)
    heard = []
    watch = Watch(
        cluster.connect(),
        kind,
        decode=lambda raw: json.loads(bytes(raw))["metadata"]["name"],
        listed=heard.append,
        changed=lambda name: heard.append((name, watch.current)),
        deleted=heard.append,
        **options,
    )
    watch._stopping = Stopping(cluster, len(answers) + 1)
    watch._run()
    return heard, [seconds for seconds in watch._stopping.waits[:-1] if seconds > 15]


@pytest.mark.parametrize(
    "refusal",
    [throttled(30), event("ERROR", {"code": 429, "details": {"retryAfterSeconds": 30}})],
    ids=["status", "event"],
)
def test_a_throttled_watch_waits_resumes_and_is_stale_until_it_has_caught_up(cluster, refusal):
    added = [event("ADDED", item(name, version)) for name, version in (("b1", "2"), ("c1", "3"), ("d1", "4"))]
    heard, waits = follow(cluster, page("a1"), added[0], refusal, refusal, *added[1:])

    assert heard == [["a1"], ("b1", True), ("c1", False), ("d1", True)]
    assert waits == [30, 30]
    assert [request.query["resourceVersion"] for request in cluster.requests[1:]] == list("122234")


def test_a_forbidden_kind_is_not_taken_to_be_empty(cluster):
    forbidden = 403, {}, {"code": 403}

    heard, _ = follow(cluster, forbidden, forbidden, page("a1"))

    assert heard == [["a1"]]


def test_a_watch_whose_connection_breaks_resumes(cluster):
    cut_short = 200, {"Content-Length": "9999"}, {"type": "BOOKMARK", "object": item("")}
    heard, _ = follow(cluster, page("a1"), cut_short, event("ADDED", item("b1")))

    assert heard == [["a1"], ("b1", False)]


def test_a_watch_that_expired_while_it_was_throttled_lists_again(cluster):
    heard, _ = follow(cluster, page("a1"), throttled(1), event("ERROR", {"code": 410}), page("b1"))

    assert heard == [["a1"], ["b1"]]


def test_after_another_failure_a_watch_waits_as_told_before_it_lists(cluster):
    assert follow(cluster, page("a1"), throttled(20, 503), page("b1")) == ([["a1"], ["b1"]], [20])


def test_a_throttled_lease_is_left_alone_for_as_long_as_the_server_asks(cluster, monkeypatch):
    holder = LeaseHolder(cluster.connect(), Installation(), changed=lambda: None)
    waits = (stopping := Stopping(cluster, 2)).waits
    monkeypatch.setattr(holder, "_stopping", stopping)
    times = []
    cluster.server.answer = lambda request: times.append(sum(waits)) or throttled(30)
    holder._run()

    assert times == [0, 30]


SERVED = 200, {}, {"resources": [{"name": "devicetaintrules"}]}
NOT_SERVED = 200, {}, {"resources": [{"name": "resourceslices"}]}


@pytest.mark.parametrize(
    ("discovery", "version"),
    [([SERVED], "v1"), ([NOT_SERVED, SERVED], "v1beta2"), ([NOT_SERVED, MISSING, SERVED], "v1alpha3")],
)
def test_a_kind_is_listed_and_watched_in_the_newest_version_that_is_served(cluster, discovery, version):
    heard, _ = follow(cluster, *discovery, page("rule"), event("ADDED", item("new")), kind=TAINT_RULE)

    assert heard == [["rule"], ("new", True)]
    paths = {request.path.partition("?")[0] for request in cluster.requests[len(discovery) :]}
    assert paths == {f"/apis/resource.k8s.io/{version}/devicetaintrules"}

    script(cluster, *discovery, page("rule"))
    [(kind, items)] = listings(cluster.connect(), [TAINT_RULE], {})
    assert (kind.api_version, len(list(items))) == (f"resource.k8s.io/{version}", 1)


def test_a_kind_that_is_not_served_is_empty_until_one_of_its_versions_is(cluster):
    older = [MISSING, SERVED]
    heard, _ = follow(cluster, *[MISSING] * 4, *older, *older, page("rule"), kind=TAINT_RULE)

    assert heard == [[], ["rule"]]


def test_a_list_may_come_compressed_but_a_watch_may_not(cluster):
    status, _, body = page("a1")
    script(cluster, (status, {"Content-Encoding": "gzip"}, body), event("ADDED", item("b1")))
    api = cluster.connect()

    assert [json.loads(each) for each in api.list(NODE)] == body["items"]
    list(api.watch(NODE, since="1", seconds=1).lines())
    assert [each.headers["Accept-Encoding"] for each in cluster.requests] == ["gzip", "identity"]
