"""Extended resources that a DeviceClass provides, beside those of device plugins."""

import pytest

from podspread.policies import CannotPredict
from podspread.policies.model.decoding.decode import from_dict
from tests.builders import (
    allocated,
    claim_template,
    container,
    device_claim,
    device_class,
    device_slice,
    from_templates,
    gpu,
    taint_rule,
    with_metadata,
)
from tests.policies.scheduler.asking import fits, new, running, snapshot_of, why_not
from tests.sandbox.objects import node

GPU, IMPLICIT = "example.com/gpu", "deviceclass.resource.kubernetes.io/gpu"
CLASS = device_class(extendedResourceName=GPU)
SLICES = [device_slice("a1", gpu("x"), gpu("y")), device_slice("b1", gpu("x"))]
NICS = device_slice("a2", {"name": "nic"}, driver="nic.example.com")


def asking(count=1, resource=GPU):
    return {"containers": [container(limits={resource: count})]}


def with_plugin(name, count):
    made = node(name)
    made["status"]["allocatable"][GPU] = count
    return made


def nic_class(name, created):
    made = device_class(name, "nic.example.com", extendedResourceName=GPU)
    return with_metadata(made, creationTimestamp=f"{created}-01-01T00:00:00Z")


OF_2025 = with_metadata(CLASS, creationTimestamp="2025-01-01T00:00:00Z")
HELD = allocated(device_claim("held"), "b1", "x", users=["db-b1"])
HOLDER = running("db", "b1", **asking()) | {
    "status": {"extendedResourceClaimStatus": {"resourceClaimName": "held"}}
}
CASES = {
    "devices provide it": (asking(), [CLASS], "a1 b1"),
    "as many as are asked for": (asking(2), [CLASS], "a1"),
    "every class has an implicit name": (asking(resource=IMPLICIT), [device_class()], "a1 b1"),
    "a class that names no resource provides no other": (asking(), [device_class()], ""),
    "nor does one that names another": (asking(resource="example.com/fpga"), [CLASS], ""),
    "a device plugin serves its own node": (asking(), [CLASS, with_plugin("c1", 1)], "a1 b1 c1"),
    "and devices do not add to it": (asking(2), [CLASS, with_plugin("a1", 1)], ""),
    "a plugin that has gone leaves a zero": (asking(), [CLASS, with_plugin("b1", 0)], "a1 b1"),
    "a device that is in use": (asking(), [CLASS, HELD, HOLDER], "a1"),
    "a tainted device": (asking(), [CLASS, taint_rule({"pool": "b1"})], "a1"),
    "beside a claim": (
        asking() | {"resourceClaims": from_templates("one")},
        [CLASS, claim_template("one")],
        "a1",
    ),
    "the newer class wins": (asking(), [OF_2025, nic_class("nic", 2026), NICS], "a2"),
    "the older loses": (asking(), [OF_2025, nic_class("a-nic", 2024), NICS], "a1 b1"),
    "then the first by name": (asking(), [OF_2025, nic_class("a-nic", 2025), NICS], "a2"),
    "cpu still counts": (asking(), [CLASS, running("db", "b1", cpu="1"), node("b1", pods=1)], "a1"),
}


@pytest.mark.parametrize(("spec", "others", "expected"), CASES.values(), ids=CASES)
def test_a_node_without_the_resource_may_have_devices_for_it(spec, others, expected):
    assert fits(new(**spec), *SLICES, *others) == expected


def test_a_running_pod_is_not_pinned_by_the_claim_that_was_made_for_it():
    assert fits(HOLDER, CLASS, *SLICES, HELD, HOLDER) == "a1 b1"


def test_a_simulated_pod_takes_devices_until_it_is_reverted():
    snapshot, pod = snapshot_of(CLASS, *SLICES), new(**asking())

    with snapshot.fork():
        for name in ("a1", "b1"):
            snapshot.place(from_dict(running("db", name, **asking())))
        assert snapshot.feasible_nodes(pod) == ["a1"]
        assert snapshot.feasible_nodes(new(**asking(2))) == []
    assert snapshot.feasible_nodes(pod) == ["a1", "b1"]


def test_the_refusal_speaks_of_devices():
    assert "too few free devices" in why_not(new(**asking(2)), "b1", CLASS, *SLICES)


def test_a_file_without_classes_is_enough_for_a_device_plugin_only():
    assert fits(new(**asking()), with_plugin("c1", 1), only=[]) == "c1"
    for pod in (HOLDER, new(**asking(resource=IMPLICIT))):
        with pytest.raises(CannotPredict, match="no DeviceClass objects"):
            fits(pod, HOLDER, only=[])
