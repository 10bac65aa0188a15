import pytest

from podspread.policies import CannotPredict
from podspread.policies.model.decoding.decode import from_dict
from tests.builders import (
    GPUS,
    allocated,
    claim_template,
    claiming,
    device_claim,
    device_class,
    device_slice,
    from_templates,
    gpu,
    request,
    taint_rule,
)
from tests.policies.scheduler.asking import fits, new, snapshot_of, why_not
from tests.sandbox.objects import taint

POD = new(resourceClaims=from_templates("wanted"))
REPAIR = {"key": "repair", "operator": "Exists"}


def cluster(*tolerations, count=1):
    template = claim_template("wanted", request(count=count, tolerations=list(tolerations)))
    return [device_class(), template, device_slice("a1", gpu("x"), gpu("y")), device_slice("b1", gpu("x"))]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (taint_rule({"pool": "b1"}), "a1"),
        (taint_rule({"pool": "b1"}, "NoExecute"), "a1"),
        (taint_rule({"pool": "b1"}, version="resource.k8s.io/v1beta2"), "a1"),
        (taint_rule({"pool": "b1"}, "None"), "a1 b1"),
        (taint_rule({"pool": "b1"}, "SomethingNew"), "a1 b1"),
        (taint_rule({"device": "x"}), "a1"),
        (taint_rule({"device": "y", "pool": "b1"}), "a1 b1"),
        (taint_rule({"driver": GPUS}), ""),
        (taint_rule({"driver": "nic.example.com"}), "a1 b1"),
        (taint_rule({}), ""),
        (taint_rule(None), "a1 b1"),
    ],
)
def test_a_rule_taints_the_devices_that_it_selects(rule, expected):
    assert fits(POD, *cluster(), rule) == expected


@pytest.mark.parametrize(
    "source",
    [taint_rule({"pool": "b1"}), device_slice("b1", gpu("x", taints=[taint("repair", "fan")]))],
    ids=["rule", "slice"],
)
@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (REPAIR, "a1 b1"),
        ({"key": "repair", "value": "fan"}, "a1 b1"),
        ({"key": "repair", "value": "cable"}, "a1"),
        (REPAIR | {"effect": "NoExecute"}, "a1"),
        ({"key": "other", "operator": "Exists"}, "a1"),
    ],
)
def test_a_request_may_tolerate_a_taint(source, toleration, expected):
    assert fits(POD, *cluster(toleration), source) == expected


def test_the_pods_own_tolerations_are_for_nodes_only():
    pod = new(resourceClaims=from_templates("wanted"), tolerations=[REPAIR])

    assert fits(pod, *cluster(), taint_rule({"pool": "b1"})) == "a1"


def test_a_tainted_device_does_not_count_toward_a_request():
    assert fits(POD, *cluster(count=2)) == "a1"
    assert fits(POD, *cluster(count=2), taint_rule({"device": "y"})) == ""


def test_a_refusal_names_the_taint_only_where_a_device_has_it():
    others = (*cluster(count=2), taint_rule({"device": "y"}))

    assert why_not(POD, "a1", *others).endswith("ask for 2; device y there has the taint repair:NoSchedule")
    assert why_not(POD, "b1", *others).endswith("ask for 2")


def test_a_taint_ends_with_its_generation_of_the_pool():
    tainted, clean = gpu("x", taints=[taint("repair")]), gpu("x")

    def generations(old, new):
        return [device_slice("b1", new, generation=3), device_slice("b1", old, generation=2)]

    assert fits(POD, *cluster(), *generations(tainted, clean)) == "a1 b1"
    assert fits(POD, *cluster(), *generations(clean, tainted)) == "a1"


def test_a_rule_takes_effect_when_it_is_added_and_ends_when_it_is_deleted():
    snapshot, rule = snapshot_of(*cluster()), from_dict(taint_rule({"pool": "b1"}))
    assert snapshot.feasible_nodes(POD) == ["a1", "b1"]

    snapshot.put(rule)
    assert snapshot.feasible_nodes(POD) == ["a1"]
    snapshot.drop(rule)
    assert snapshot.feasible_nodes(POD) == ["a1", "b1"]


def test_only_no_execute_keeps_a_pod_from_a_claim_that_is_allocated():
    pod, evicting = new(resourceClaims=claiming("held")), taint_rule({}, "NoExecute")

    def held(**fields):
        return allocated(device_claim("held"), "b1", "x", users=[], **fields)

    assert fits(pod, held(), taint_rule({})) == "b1"
    assert fits(pod, held(tolerations=[REPAIR]), evicting) == "b1"
    assert why_not(pod, "b1", held(), evicting).endswith("held has the taint repair:NoExecute")


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        ([*cluster(), taint_rule({"deviceClassName": "gpu"})], "repair selects by class or CEL"),
        ([*cluster(REPAIR | {"tolerationSeconds": 60}), taint_rule({}, "NoExecute")], "only for a time"),
        ([*cluster(), taint_rule({"pool": 7})], "DeviceTaintRule repair is unreadable"),
    ],
)
def test_what_is_not_simulated_is_not_guessed(others, cause):
    with pytest.raises(CannotPredict, match=cause):
        fits(POD, *others)
    assert fits(new(), *others) == "a1 a2 b1 c1"
