import subprocess
import sys

import pytest

from podspread.policies import CannotPredict
from podspread.policies.model.decoding.decode import from_dict
from tests import builders as make
from tests.builders import (
    GPUS,
    allocated,
    claim_template,
    claiming,
    device_claim,
    device_slice,
    from_templates,
    gpu,
    model_is,
    request,
)
from tests.policies.scheduler.asking import EVERYWHERE, fits, new, running, snapshot_of, why_not
from tests.sandbox.objects import node, taint

POD = new(resourceClaims=from_templates("wanted"))
CLASS, WANTED = make.device_class(), claim_template("wanted")
A1 = device_slice("a1", gpu("big"), gpu("small", "t4", memory="16Gi", version="1.10.0"))
B1 = device_slice("b1", gpu("big"))
HELD = allocated(device_claim("held"), "b1", "big", users=["db-b1"])
HOLDER = running("db", "b1", resourceClaims=from_templates("wanted")) | {
    "status": {"resourceClaimStatuses": claiming("held")}
}
OURS, MEMORY = f'device.attributes["{GPUS}"]', f'device.capacity["{GPUS}"].memory'


def asking_for(*requests, **fields):
    return [CLASS, A1, B1, claim_template("wanted", *requests, **fields)]


def where(snapshot, pod=POD):
    return " ".join(snapshot.feasible_nodes(pod))


CASES = {
    "any device of the class": (asking_for(request()), "a1 b1"),
    "an exact count": (asking_for(request(count=2)), "a1"),
    "two requests cannot share a device": (asking_for(request(model_is("t4")), request(model_is("t4"))), ""),
    "a loose request leaves a strict one its device": (
        asking_for(request(), request(model_is("a100"))),
        "a1",
    ),
    "quantities by value": (asking_for(request(f'{MEMORY} == quantity("16384Mi")')), "a1"),
    "quantities in order": (asking_for(request(f'{MEMORY}.isLessThan(quantity("20G"))')), "a1"),
    "versions in order": (asking_for(request(f'{OURS}.driverVersion.compareTo(semver("1.9.0")) > 0')), "a1"),
    "a domain that a device lacks is empty": (
        asking_for(request('!("x" in device.attributes["y"])')),
        "a1 b1",
    ),
    "an attribute that is a list": (
        [
            CLASS,
            claim_template("wanted", request(f"1 in {OURS}.numa")),
            device_slice("a1", {"name": "both", "attributes": {"numa": {"ints": [0, 1]}}}),
            device_slice("b1", {"name": "one", "attributes": {"numa": {"ints": [0]}}}),
        ],
        "a1",
    ),
    "an allocated device is taken": ([*asking_for(), HELD], "a1"),
    "but not by an administrator's access": (
        [*asking_for(), allocated(device_claim("held"), "b1", "big", users=["x"], adminAccess=True)],
        "a1 b1",
    ),
    "an old generation of a pool is gone": ([*asking_for(), device_slice("a1", generation=2)], "b1"),
    "a pool that a zone shares": (
        [CLASS, WANTED, device_slice("rack", gpu("far"), reach={"nodeSelector": make.in_zones("a")})],
        "a1 a2",
    ),
    "a pool that all share": (
        [CLASS, WANTED, device_slice("net", gpu("far"), reach={"allNodes": True})],
        EVERYWHERE,
    ),
    "devices that each name their node": (
        [
            CLASS,
            WANTED,
            device_slice("mixed", gpu("one", nodeName="c1"), reach={"perDeviceNodeSelection": True}),
        ],
        "c1",
    ),
    "another driver's device is not put to the request's selector": (
        [*asking_for(request(model_is("t4"))), device_slice("c1", {"name": "nic"}, driver="nic.example.com")],
        "a1",
    ),
    "nor is one on a node that the pod cannot use": (
        [
            *asking_for(request(model_is("t4"))),
            device_slice("c1", {"name": "bare"}),
            node("c1", taints=[taint("x")]),
        ],
        "a1",
    ),
}


@pytest.mark.parametrize(("others", "expected"), CASES.values(), ids=CASES)
def test_a_pod_fits_where_its_requests_find_free_devices(others, expected):
    assert fits(POD, *others) == expected


def test_an_allocated_claim_pins_the_pod_without_any_other_kind():
    assert fits(new(resourceClaims=claiming("held")), HELD, only=[]) == "b1"


def test_a_device_is_freed_when_its_pod_is_removed_and_held_again_on_revert():
    snapshot = snapshot_of(CLASS, WANTED, B1, HELD, HOLDER)

    with snapshot.fork():
        snapshot.remove(from_dict(HOLDER))
        assert where(snapshot) == "b1"
    assert where(snapshot) == ""


def test_a_terminating_pod_keeps_its_device():
    snapshot = snapshot_of(CLASS, WANTED, B1, HELD, HOLDER)

    snapshot.place(from_dict(make.terminating(HOLDER)))

    assert where(snapshot) == ""


def test_a_shared_claim_keeps_its_device_until_its_last_user_is_removed():
    users = [running(app, "b1", resourceClaims=claiming("held")) for app in ("db", "cache")]
    snapshot = snapshot_of(
        CLASS, WANTED, B1, *users, allocated(HELD, "b1", "big", users=["db-b1", "cache-b1"])
    )

    snapshot.remove(from_dict(users[0]))
    assert where(snapshot) == ""
    snapshot.remove(from_dict(users[1]))
    assert where(snapshot) == "b1"


def test_a_placed_pod_takes_a_device_until_it_is_reverted():
    snapshot = snapshot_of(*asking_for())

    with snapshot.fork():
        seen = []
        for app, name in [("db", "b1"), ("db", "a1"), ("cache", "a1")]:
            snapshot.place(from_dict(running(app, name, resourceClaims=from_templates("wanted"))))
            seen.append(where(snapshot))

    assert (seen, where(snapshot)) == (["a1", "a1", ""], "a1 b1")


def test_a_placed_pod_is_taken_to_get_the_very_device_that_the_next_one_needs():
    loose = running("db", "a1", resourceClaims=from_templates("any"))

    assert fits(POD, *asking_for(request(model_is("t4"))), claim_template("any"), loose) == ""


def test_a_device_that_nodes_share_is_taken_from_all_of_them():
    shared = device_slice("net", gpu("far"), reach={"allNodes": True})

    assert (
        fits(POD, CLASS, WANTED, shared, running("db", "c1", resourceClaims=from_templates("wanted"))) == ""
    )


def test_users_of_one_claim_follow_the_first_and_take_one_device_between_them():
    users = [running(app, "a1", resourceClaims=claiming("ours")) for app in ("db", "cache")]
    snapshot = snapshot_of(*asking_for(), device_claim("ours"), *users)

    assert where(snapshot, new(resourceClaims=claiming("ours"))) == "a1"
    assert where(snapshot) == "a1 b1"


@pytest.mark.parametrize(
    ("pod", "others", "reason"),
    [
        (
            POD,
            asking_for(request(count=3)),
            "has too few free devices for the pod's resource claims, which ask for 3",
        ),
        (POD, asking_for(request(of="tpu")), "cannot run the pod, as DeviceClass tpu does not exist"),
        (POD, asking_for(request(count=33)), "asks for more than 32 devices"),
        (POD, [CLASS, A1], "ResourceClaimTemplate wanted does not exist"),
        (
            new(resourceClaims=claiming("held")),
            [HELD],
            "cannot reach the devices that the pod's resource claims hold",
        ),
        (
            new(resourceClaims=claiming("held")),
            [make.terminating(HELD)],
            "ResourceClaim held is being deleted",
        ),
        (
            new(resourceClaims=claiming("held")),
            [allocated(HELD, "a1", "big", users=map(str, range(256)))],
            "has 256 users already",
        ),
    ],
)
def test_a_refusal_is_explained(pod, others, reason):
    assert why_not(pod, "a1", *others).endswith(reason)


@pytest.mark.parametrize(
    ("others", "cause"),
    [
        (asking_for(request("device.driver ==")), "Syntax error"),
        (asking_for(request("(" * 5000)), "recursion limit"),
        (asking_for(request("device.driver")), "neither true nor false"),
        (asking_for(request(f"{OURS}.absent == 1")), "Key not found"),
        (asking_for(request(f"{MEMORY}.isInteger()")), "undeclared reference to 'isInteger'"),
        (asking_for(request(f'{MEMORY}.isLessThan(quantity("much"))')), "is not a quantity"),
        (asking_for(request(f'{MEMORY}.isLessThan(semver("1.0.0"))')), "cannot be compared"),
        (asking_for(request(f'{OURS}.driverVersion.isLessThan(semver("1.0.0-rc.1"))')), "order of version"),
        (asking_for(request(allocationMode="All")), "allocationMode All"),
        (asking_for(request(adminAccess=True)), "adminAccess"),
        (asking_for(request(capacity={"requests": {"memory": "1Gi"}})), "uses capacity"),
        (asking_for({"firstAvailable": []}), "other than `exactly`"),
        (asking_for(constraints=[{"matchAttribute": "x/y"}]), "constraints between devices"),
        (asking_for(*(request(model_is(number)) for number in range(9))), "more than 8 different kinds"),
        (asking_for(request(count="two")), "ResourceClaimTemplate wanted is unreadable"),
        (
            [*asking_for(), device_slice("a1", gpu("big"), generation=2, slices=2)],
            "1 of its 2 ResourceSlices",
        ),
        ([*asking_for(), device_slice("c1", gpu("twin"), gpu("twin"))], "lists a device twice"),
        (
            [*asking_for(), device_slice("c1", gpu("cpu", nodeAllocatableResources={"cpu": {}}))],
            "nodeAllocatable",
        ),
        (
            [
                *asking_for(),
                device_slice("c1", gpu("x"), reach={"nodeName": "c1", "skipNodeOperations": ["*"]}),
            ],
            "sets skipNodeOperations",
        ),
        ([*asking_for(), device_slice("c1", gpu("part", consumesCounters=[{}]))], "sets consumesCounters"),
        ([*asking_for(), A1 | {"apiVersion": "resource.k8s.io/v1beta1"}], "not as resource.k8s.io/v1beta1"),
        ([], "no resource.k8s.io/v1 objects"),
        (
            [
                *asking_for(),
                device_claim("all", request(allocationMode="All")),
                running("db", "c1", resourceClaims=claiming("all")),
            ],
            "pod default/db-c1 waits for devices, and the device request r0 uses allocationMode All",
        ),
    ],
)
def test_what_is_faulty_or_not_simulated_is_not_guessed(others, cause):
    with pytest.raises(CannotPredict, match=cause):
        fits(POD, *others)


@pytest.mark.parametrize("kind", ["ResourceSlice", "DeviceClass", "ResourceClaim", "ResourceClaimTemplate"])
def test_a_kind_that_a_file_lacks_is_named(kind):
    others = [each for each in [*asking_for(), HELD] if each["kind"] != kind]

    with pytest.raises(CannotPredict, match=f"no {kind} objects"):
        fits(POD, *others, only=[])
    assert fits(new(), *others, only=[]) == EVERYWHERE


def test_the_cel_runtime_is_loaded_only_for_a_selector():
    script = f"""
import sys
from podspread import policies
snapshot = policies.Snapshot.from_objects({[node("a1"), *asking_for()]!r})
for pod in {[new(), POD]!r}:
    print(snapshot.feasible_nodes(pod), "cel_expr_python" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert output.splitlines() == ["['a1'] False", "['a1'] True"]
