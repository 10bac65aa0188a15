"""What `dump` leaves out never changes what is read."""

import json
from random import Random

import pytest
import yaml
from msgspec.structs import replace

from podspread import policies
from podspread.policies import Kind, Snapshot, kinds
from podspread.policies.config.load import load_values
from podspread.policies.formats.manifests import objects_in
from podspread.policies.formats.redaction import can_be_dumped, redacted
from podspread.policies.model.decoding.decode import from_dict, read_template
from tests.policies.mutation.pod_strategies import random_pod
from tests.policies.scenes import NOW, Scene
from tests.sandbox import objects
from tests.webhook.cli.running import ROOT

SECRET = "hunter2"
KINDS = {(kind.api_version, kind.name): kind for kind in Snapshot().kinds}


def dumped(obj, handles=None):
    key = (obj["apiVersion"], obj["kind"])
    return json.loads(redacted(KINDS.get(key) or Kind(*key, "others"), json.dumps(obj).encode(), handles))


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
def test_a_field_that_is_not_listed_is_not_kept(api_version, kind, rest):
    metadata = {"name": "one", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": SECRET}}
    written = dumped({"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest})
    assert written["metadata"] == {"name": "one"}
    assert SECRET not in str(written)


def stored_thing(kind, name, spec, **rest):
    told = {"pv.kubernetes.io/provisioned-by": SECRET, "volume.kubernetes.io/server": SECRET}
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    metadata = {"name": name, "annotations": told} | rest.pop("metadata", {})
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, **rest}


def cluster_with_volumes(second_handle):
    """Node b1 can attach one volume, and has `held` already. The pods of `web` use `wanted`."""
    scene = Scene()
    scene.node("a1"), scene.node("b1")
    things = []
    for name, handle in (("held", f"{SECRET}#1"), ("wanted", second_handle)):
        csi = {"driver": "nfs.test", "volumeHandle": handle, "volumeAttributes": {"server": SECRET}}
        labels = {"labels": {"server": SECRET}}
        claim = {"volumeName": name, "accessModes": ["ReadWriteMany"], "dataSource": {"name": SECRET}}
        things += [
            stored_thing("PersistentVolume", name, {"csi": csi}, metadata=labels),
            stored_thing("PersistentVolumeClaim", name, claim, metadata=labels | {"namespace": "shop"}),
        ]
    for source in ("nfs", "iscsi", "cephfs", "azureDisk", "awsElasticBlockStore", "local", "flexVolume"):
        things.append(stored_thing("PersistentVolume", source.lower(), {source: {"where": SECRET}}))
    driver = {"name": "nfs.test", "nodeID": SECRET, "allocatable": {"count": 1}}
    things.append(stored_thing("CSINode", "b1", {"drivers": [driver]}))
    for source in ({"persistentVolumeName": "held"}, {"inlineVolumeSpec": {"csi": {"volumeHandle": SECRET}}}):
        spec = {"attacher": "nfs.test", "nodeName": "b1", "source": source}
        name, status = f"csi-{SECRET}-{len(things)}", {"attachError": {"message": SECRET}}
        things.append(stored_thing("VolumeAttachment", name, spec, status=status))
    scene.deployment(
        "web", {"a1": 2}, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "wanted"}}]
    )
    scene.pod("holder", "b1", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "held"}}])
    scene.objects[1]["status"]["volumesAttached"] = [{"name": SECRET}]
    return [*scene.objects, *things]


@pytest.mark.parametrize(("handle", "moves"), [(f"{SECRET}#1", 1), (f"{SECRET}#2", 0)])
def test_a_dump_has_no_address_or_handle_and_still_knows_which_volumes_are_one(handle, moves):
    cluster, handles = cluster_with_volumes(handle), {}
    written = [dumped(each, handles) for each in cluster]
    config = load_values("policies: {default: {rebalance: {protect: {persistentVolume: false}}}}")

    whole, cut = (policies.plan(Snapshot.from_objects(it), config, now=NOW) for it in (cluster, written))

    assert SECRET not in str(written)
    assert len(whole.to_dict()["workloads"][0]["moves"]) == moves
    assert cut.to_dict() == whole.to_dict()


def test_a_volume_keeps_its_zone_and_its_type():
    zone = {"failure-domain.beta.kubernetes.io/zone": "a"}
    volume = stored_thing(
        "PersistentVolume", "old", {"cinder": {"volumeID": SECRET}}, metadata={"labels": zone}
    )

    assert dumped(volume) == volume | {"metadata": {"name": "old", "labels": zone}, "spec": {"cinder": {}}}


@pytest.mark.parametrize("kind", [it for it in Snapshot().kinds if it.fields], ids=lambda kind: kind.name)
def test_an_object_keeps_its_whole_owner(kind):
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": "1", "controller": True}]
    owned = json.dumps({"metadata": {"name": "data", "ownerReferences": owners}}).encode()

    assert json.loads(redacted(kind, owned))["metadata"]["ownerReferences"] == owners


def test_every_built_in_kind_lists_what_a_dump_keeps():
    assert all(map(can_be_dumped, (*Snapshot().kinds, *kinds.FOR_DUMP)))
    assert not can_be_dumped(Kind("example.com/v1", "Agent", "agents"))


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
