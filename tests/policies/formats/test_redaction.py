"""What `dump` leaves out never changes what is read."""

import json
from random import Random

import pytest
import yaml
from msgspec.structs import replace

from podspread import policies
from podspread.policies import Kind, Snapshot
from podspread.policies.config.load import load_values
from podspread.policies.formats.manifests import objects_in
from podspread.policies.formats.redaction import redacted
from podspread.policies.model.decoding.decode import from_dict, read_template
from tests.policies.mutation.pod_strategies import random_pod
from tests.sandbox import objects
from tests.webhook.cli.running import ROOT

SECRET = "hunter2"
KINDS = {(kind.api_version, kind.name): kind for kind in Snapshot().kinds}


def dumped(obj):
    key = (obj["apiVersion"], obj["kind"])
    return json.loads(redacted(KINDS.get(key) or Kind(*key, "others"), json.dumps(obj).encode()))


def test_random_pods_are_read_the_same_from_a_dump():
    for seed in range(300):
        pod = random_pod(Random(seed))
        pod["metadata"]["name"] = "web"
        assert from_dict(dumped(pod)) == from_dict(pod), seed


def as_planned(obj):
    """An owner keeps its template as JSON, of which only what is read counts."""
    read = from_dict(obj)
    return read if obj["kind"] == "Pod" else replace(read, template=read_template(read.template))


@pytest.mark.parametrize(
    "source",
    [
        {"hostPath": {"path": SECRET}},
        {"emptyDir": {}},
        {"emptyDir": {"medium": "Memory"}},
        {"persistentVolumeClaim": {"claimName": "data"}},
        {"ephemeral": {"volumeClaimTemplate": {"metadata": {"annotations": {"a": SECRET}}}}},
        {"iscsi": {"targetPortal": SECRET}},
        {"csi": {"volumeAttributes": {"a": SECRET}}},
        {"configMap": {"name": SECRET}},
    ],
    ids=lambda source: next(iter(source)),
)
def test_a_volume_keeps_only_what_decides_a_move(source):
    for build in (objects.pod, objects.stateful_set):
        obj = build("web", volumes=[{"name": "v", **source}], annotations={"a": SECRET})
        assert as_planned(dumped(obj)) == as_planned(obj)
        assert SECRET not in str(dumped(obj))


@pytest.mark.parametrize(
    ("api_version", "kind", "rest"),
    [
        ("storage.k8s.io/v1", "StorageClass", {"parameters": {"password": SECRET}}),
        ("resource.k8s.io/v1", "DeviceClass", {"spec": {"config": [{"opaque": {"parameters": SECRET}}]}}),
        ("example.com/v1", "Agent", {"spec": {"containers": [{"env": [SECRET], "args": [SECRET]}]}}),
    ],
)
def test_other_kinds_lose_their_annotations_and_what_drivers_and_processes_are_told(api_version, kind, rest):
    metadata = {"name": "one", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET}}
    written = dumped({"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest})
    assert written["metadata"] == {"name": "one"}
    assert SECRET not in str(written)


def test_a_cluster_with_devices_gives_the_same_plan_from_a_dump():
    example = ROOT / "examples/devices"
    cluster = list(objects_in(list(yaml.safe_load_all((example / "cluster.yaml").read_text())), closed=True))
    config = load_values((example / "values.yaml").read_text())
    whole, cut = (
        policies.plan(Snapshot.from_objects(each), config).to_dict()
        for each in (cluster, map(dumped, cluster))
    )
    assert any(workload["moves"] for workload in whole["workloads"])
    assert cut == whole
