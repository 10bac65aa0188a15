import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podspread.policies import InputError
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters import Resources
from podspread.policies.scheduler.filters.gauge import Gauge
from tests.builders import container, terminating
from tests.policies.scheduler.asking import EVERYWHERE, fits, new, running, snapshot_of, why_not
from tests.sandbox.objects import node

WIDGETS = {"example.com/widget": "1"}


def init(cpu):
    return container("init", cpu=cpu)


def sidecar(cpu):
    return container("sidecar", sidecar=True, cpu=cpu)


def resizing(*, spec, actual, allocated, reason):
    status = {
        "name": "main",
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
    }
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    return running("db", "a1", cpu=spec) | {
        "status": {"containerStatuses": [status], "conditions": conditions}
    }


@pytest.mark.parametrize(
    ("spec", "requests"),
    [
        (
            {"containers": [container(cpu="0.1"), container(cpu="1", memory="1Ki")]},
            {"cpu": 1100, "memory": 1024},
        ),
        ({"containers": [container(cpu="0")]}, {}),
        ({"containers": [container(cpu="100u", memory="1e3")]}, {"cpu": 1, "memory": 1000}),
        (
            {"containers": [container(cpu="1", limits={"cpu": "2", "memory": "1k"})]},
            {"cpu": 1000, "memory": 1000},
        ),
        ({"initContainers": [init("2"), init("3")]}, {"cpu": 3000}),
        ({"initContainers": [sidecar("1"), init("2")]}, {"cpu": 3000}),
        ({"initContainers": [init("2"), sidecar("1")]}, {"cpu": 2000}),
        ({"initContainers": [sidecar("1")], "overhead": {"cpu": "100m"}}, {"cpu": 1600}),
        ({"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}, {"cpu": 5000}),
        ({"resources": {"limits": {"cpu": "4", "memory": "1k"}}}, {"cpu": 500, "memory": 1000}),
    ],
)
def test_a_pods_requests_add_up_as_the_schedulers_do(spec, requests):
    assert from_dict(new(**spec)).spec.requests == requests


@pytest.mark.parametrize(
    ("spec", "actual", "allocated", "reason", "held"),
    [
        ("1", "3", "1", "", 3000),
        ("1", "1", "2", "", 2000),
        ("4", "1", "1", "Deferred", 4000),
        ("4", "1", "1", "Infeasible", 1000),
    ],
)
def test_a_pod_that_is_being_resized_holds_the_most_that_it_may_have(spec, actual, allocated, reason, held):
    pod = from_dict(resizing(spec=spec, actual=actual, allocated=allocated, reason=reason))

    assert (pod.spec.requests["cpu"], pod.spec.held["cpu"]) == (int(spec) * 1000, held)


@pytest.mark.parametrize("quantity", ["lots", "-1", "1Zi", ""])
def test_a_request_that_is_no_quantity_is_bad_input(quantity):
    with pytest.raises(InputError, match="is not a quantity"):
        fits(new(cpu=quantity))


@pytest.mark.parametrize(
    ("pod", "others", "passes"),
    [
        (new(cpu="1"), [running("db", "a1", cpu="15")], True),
        (new(cpu="1001m"), [running("db", "a1", cpu="15")], False),
        (new(cpu="0"), [running("db", "a1", cpu="99")], True),
        (new(), [terminating(running("db", "a1", cpu="16"))], False),
        (new(), [running("db", "a1", cpu="16") | {"status": {"phase": "Succeeded"}}], True),
        (new(), [resizing(spec="1", actual="16", allocated="1", reason="")], False),
        (new(cpu="0"), [node("a1", pods=1), running("db", "a1")], False),
        (new(containers=[container(limits=WIDGETS)]), [], False),
        (
            new(containers=[container(limits=WIDGETS)]),
            [node("a1") | {"status": {"allocatable": WIDGETS | {"pods": 9}}}],
            True,
        ),
    ],
)
def test_every_request_must_fit_in_what_other_pods_leave(pod, others, passes):
    assert ("a1" in fits(pod, *others)) == passes


def test_a_running_pod_does_not_compete_with_itself():
    pod = running("db", "a1", cpu="16")

    assert fits(pod, pod) == EVERYWHERE


@pytest.mark.parametrize(("priority", "expected"), [(0, "a2 b1 c1"), (-1, EVERYWHERE)])
def test_room_is_kept_for_a_nominated_pod_of_no_lower_priority(priority, expected):
    nominee = running("db", "", cpu="16", priority=priority) | {"status": {"nominatedNodeName": "a1"}}

    assert fits(new(), nominee) == expected


@pytest.mark.parametrize(
    ("pod", "others", "reason"),
    [
        (
            new(cpu="1"),
            [running("db", "a1", cpu="16"), running("db", "a2", cpu="15.5")],
            "needs 500m more cpu for another replica",
        ),
        (
            new(containers=[container(cpu="1", memory="65Gi")]),
            [],
            "needs 1Gi more memory for another replica",
        ),
        (new(), [node("a1", pods=0), node("a2", pods=0)], "runs as many pods as its kubelets allow"),
    ],
)
def test_a_refusal_names_what_the_nearest_node_lacks(pod, others, reason):
    assert why_not(pod, "a1 a2", *others) == reason


def test_the_roomiest_node_has_the_largest_share_free_and_then_the_first_name():
    snapshot = snapshot_of(node("a1", cpu=64), running("db", "a1", cpu="8"), running("db", "a2", cpu="1"))
    pod, order = from_dict(new(cpu="4")), []

    for name in "wxyz":
        order.append(snapshot.filter(Resources).roomiest(pod, snapshot.nodes).name)
        snapshot.place(from_dict(running(name, order[-1], cpu="4")))

    assert order == ["b1", "c1", "a2", "a1"]


def test_a_placement_has_only_its_own_node_measured_again(monkeypatch):
    snapshot, pod = snapshot_of(*(node(f"d{number}") for number in range(200))), from_dict(new())
    measured, free = [], Resources.free
    monkeypatch.setattr(Resources, "free", lambda *args: measured.append(args[2].name) or free(*args))
    snapshot.filter(Resources).roomiest(pod, snapshot.fit(pod, snapshot.nodes).nodes)
    measured.clear()

    snapshot.place(pod, "d7")
    snapshot.filter(Resources).roomiest(pod, snapshot.fit(pod, snapshot.nodes).nodes)

    assert set(measured) == {"d7"}


NUMBERS = st.integers(-2, 9) | st.integers(0, 2**63)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(EVERYWHERE.split()), NUMBERS, NUMBERS.map(abs))))
def test_a_gauge_answers_as_a_scan_of_the_numbers_would(steps):
    nodes, numbers = snapshot_of().nodes, dict.fromkeys(EVERYWHERE.split(), 5)
    gauge = Gauge(lambda node: numbers[node.name])

    for name, number, wanted in steps:
        numbers[name] = number
        gauge.expire(name)

        assert gauge.at_least(wanted, nodes) == nodes.where(
            lambda it, n=wanted: max(0, numbers[it.name]) >= n
        )
        assert gauge.highest(nodes) == max(nodes, key=lambda it: max(0, numbers[it.name]))


@pytest.mark.parametrize(
    ("spec", "actual", "allocated", "reason", "held"),
    [
        ("2", "2", "2", "", 2000),
        ("1", "3", "1", "", 3000),
        ("1", "1", "3", "", 3000),
        ("4", "1", "1", "Deferred", 4000),
        ("4", "1", "1", "Infeasible", 1000),
    ],
)
def test_a_resize_of_the_whole_pod_counts_likewise(spec, actual, allocated, reason, held):
    made = running(
        "db", "a1", resources={"requests": {"cpu": spec, "memory": "1Ki"}}, overhead={"cpu": "10m"}
    )
    made["status"] = {
        "resources": {"requests": {"cpu": actual}},
        "allocatedResources": {"cpu": allocated},
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
    }
    pod = from_dict(made)

    assert pod.spec.requests == {"cpu": int(spec) * 1000 + 10, "memory": 1024}
    assert pod.spec.held == {"cpu": held + 10, "memory": 1024}


@pytest.mark.parametrize(("reported", "held"), [("500m", 500), ("2", 2000)])
def test_the_status_of_any_pod_is_its_total_and_is_not_added_to_its_containers(reported, held):
    status = {"resources": {"requests": {"cpu": reported}}, "allocatedResources": {"cpu": reported}}

    assert from_dict(running("db", "a1", cpu="500m") | {"status": status}).spec.held == {"cpu": held}
