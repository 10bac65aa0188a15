"""`feasible_nodes` against what the filters of a real kube-scheduler pass, on seeded random clusters."""

from functools import partial
from types import SimpleNamespace

import pytest

from podspread.policies import Snapshot
from podspread.policies.scheduler.filters import (
    BUILT_IN,
    DeclaredFeatures,
    IndependentAffinity,
    PodGroups,
    VolumeDrivers,
)
from tests import builders as make
from tests.e2e.scheduler import devices_world
from tests.e2e.scheduler.oracle import record
from tests.policies.scheduler.worlds import World


@pytest.fixture(scope="module")
def records():
    return record(map(World, range(6)), pods_each=250)


def disagreements(records, *, ask=lambda verdict: verdict.stored, read=lambda obj: obj):
    for each in records:
        snapshot = Snapshot.from_objects(map(read, each.objects))
        for verdict in each.verdicts:
            if (ours := snapshot.feasible_nodes(read(ask(verdict)))) != verdict.passed:
                yield {"ours": ours, "theirs": verdict.passed, "pod": ask(verdict)}


def without(field, value):
    if isinstance(value, dict):
        return {key: without(field, item) for key, item in value.items() if key != field}
    return [without(field, item) for item in value] if isinstance(value, list) else value


def test_most_of_the_pods_fit_some_nodes_but_not_all(records):
    telling = [
        verdict
        for each in records
        for verdict in each.verdicts
        if 0 < len(verdict.passed) < sum(obj["kind"] == "Node" for obj in each.objects)
    ]

    assert len(telling) >= 1000
    assert len(telling) > 2 / 3 * sum(len(each.verdicts) for each in records)
    assert sum("resourceClaims" in verdict.stored["spec"] for verdict in telling) >= 100


def test_every_pod_as_stored_gets_the_schedulers_nodes(records):
    assert next(disagreements(records), None) is None


def test_every_pod_as_written_gets_them_too_before_the_api_server_has_filled_it_in(records):
    assert next(disagreements(records, ask=lambda verdict: verdict.manifest), None) is None


def test_a_claim_still_to_be_made_from_its_template_gets_the_nodes_that_the_claim_got(records):
    def with_templates(verdict):
        spec = verdict.manifest["spec"]
        names = [each["resourceClaimName"] for each in spec.get("resourceClaims", ())]
        if any("held" in name for name in names):
            return verdict.manifest
        return verdict.manifest | {"spec": spec | {"resourceClaims": make.from_templates(*names)}}

    assert next(disagreements(records, ask=with_templates), None) is None


def test_the_oldest_supported_scheduler_agrees_too():
    records = record([World(29, modern=False)], pods_each=250, version="1.29")

    assert sum(bool(verdict.passed) for verdict in records[0].verdicts) > 125
    assert next(disagreements(records), None) is None


def test_device_taints_and_extended_resources_agree_with_their_alpha_versions():
    pods = devices_world.PODS
    world = SimpleNamespace(objects=devices_world.OBJECTS, newcomer=iter(pods).__next__)
    records = record([world], pods_each=len(pods), gates=["DRADeviceTaints", "DRAExtendedResource"])

    assert next(disagreements(records), None) is None
    for field in ("deviceSelector", "taints", "tolerations", "extendedResourceName"):
        assert any(disagreements(records, read=partial(without, field))), field


# The scheduler knows nothing of independent terms, and the others came after Kubernetes 1.34.
NOT_IN_THE_SCHEDULER = (IndependentAffinity, DeclaredFeatures, VolumeDrivers, PodGroups)


@pytest.mark.parametrize("broken", [each for each in BUILT_IN if each not in NOT_IN_THE_SCHEDULER])
def test_a_filter_that_passes_every_node_is_found_out(records, broken, monkeypatch):
    monkeypatch.setattr(broken, "narrow", lambda self, pod, nodes: nodes)

    assert any(disagreements(records))


@pytest.mark.parametrize(
    "field",
    [
        "allocatedResources",
        "allocation",
        "count",
        "deletionTimestamp",
        "ephemeral-storage",
        "hostIP",
        "initContainers",
        "limits",
        "matchFields",
        "matchLabelKeys",
        "minDomains",
        "mismatchLabelKeys",
        "namespaceSelector",
        "namespaces",
        "nodeAffinityPolicy",
        "nodeTaintsPolicy",
        "overhead",
        "persistentVolumeName",
        "phase",
        "podAffinity",
        "podAntiAffinity",
        "protocol",
        "reason",
        "restartPolicy",
        "selectors",
        "tolerations",
    ],
)
def test_a_field_that_goes_unread_is_found_out(records, field):
    found = disagreements(records, ask=lambda verdict: verdict.manifest, read=lambda obj: without(field, obj))

    assert any(found)
