"""Removes from objects everything that a plan does not read, so that a dump can be shared.

A core object is written from the structs that it was decoded into, so a field that they lack cannot leak.
"""

import re
from typing import Any

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.kinds import Kind
from podspread.policies.model.decoding import wire
from podspread.policies.model.decoding.decode import Json, read
from podspread.policies.model.decoding.decode_pod import IN_TREE_DISKS, kept_annotations
from podspread.policies.model.decoding.kept_fields import only_fields
from podspread.policies.model.decoding.node_features import drop_plain_mounts

_DECODERS = {kind: msgspec.json.Decoder(getattr(wire, kind.name)).decode for kind in kinds.CORE}
_VOLUME_FIELDS = {
    "emptyDir": ("medium",),
    "persistentVolumeClaim": ("claimName",),
    **dict.fromkeys(("ephemeral", "hostPath", *IN_TREE_DISKS), ()),
}
_METADATA = (
    "name",
    "namespace",
    "uid",
    "labels",
    "ownerReferences",
    "creationTimestamp",
    "deletionTimestamp",
)
_SCHEDULING_ANNOTATION = re.compile(
    r"(pv|volume|storage|storageclass|resource)(\.alpha|\.beta)?\.kubernetes\.io/"
)
_CONTAINERS = ("containers", "initContainers")
_PROCESS_FIELDS = (
    "env",
    "envFrom",
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
)

# Parameters for drivers may hold credentials, and no filter reads them.
_FOR_DRIVERS = {
    "PersistentVolume": {"volumeAttributes", "mountOptions", "options"},
    "StorageClass.storage.k8s.io": {"parameters", "mountOptions"},
    "VolumeAttachment.storage.k8s.io": {"volumeAttributes", "mountOptions", "attachmentMetadata"},
    "CSIDriver.storage.k8s.io": {"tokenRequests"},
    "DeviceClass.resource.k8s.io": {"opaque"},
    "ResourceClaim.resource.k8s.io": {"opaque", "data"},
    "ResourceClaimTemplate.resource.k8s.io": {"opaque", "annotations"},
}


def redacted(kind: Kind, json: Json) -> bytes:
    try:
        return msgspec.json.encode(_core(kind, json) if kind in _DECODERS else _extra(kind, json))
    except InputError as error:
        raise InputError(f"one of the cluster's {kind.plural}: {error}") from None


def _core(kind: Kind, json: Json) -> wire.Object:
    obj: wire.Object = read(_DECODERS[kind], json)
    obj.api_version = kind.api_version
    _keep_our_annotations(obj.metadata)
    if isinstance(obj, wire.AnyOwner):
        for condition in obj.status.conditions:
            condition.message = ""  # Anyone's admission control may have written it.
    if isinstance(obj, wire.Pod):
        _keep_relevant_volumes(obj.spec)
    elif isinstance(obj, wire.Node):
        obj.metadata.managed_fields = tuple(it for it in obj.metadata.managed_fields if it.owns_cordon)
    elif (
        isinstance(obj, wire.ReplicaSet | wire.StatefulSet | wire.ReplicationController) and obj.spec.template
    ):
        _keep_our_annotations(obj.spec.template.metadata)
        _keep_relevant_volumes(obj.spec.template.spec)
    return obj


def _keep_our_annotations(metadata: wire.Metadata) -> None:
    metadata.annotations = dict(kept_annotations(metadata, share=False))


def _keep_relevant_volumes(spec: wire.PodSpec) -> None:
    drop_plain_mounts(spec)
    spec.volumes = tuple(
        {"name": volume["name"], kind: _only(_VOLUME_FIELDS[kind], volume[kind])}
        for volume in spec.volumes
        for kind in volume
        if kind in _VOLUME_FIELDS
    )


def _only(fields: tuple[str, ...], source: msgspec.Raw) -> msgspec.Raw:
    whole = msgspec.json.decode(source) or {}
    return msgspec.Raw(msgspec.json.encode({key: whole[key] for key in fields if key in whole}))


def _extra(kind: Kind, json: Json) -> dict[str, Any]:
    obj = msgspec.json.decode(json)
    if kind.fields:
        return only_fields(kind.fields, obj | {"apiVersion": kind.api_version, "kind": kind.name})
    whole = obj.pop("metadata")
    metadata = {key: whole[key] for key in _METADATA if key in whole}
    annotations = whole.get("annotations") or {}
    if kept := {key: text for key, text in annotations.items() if _SCHEDULING_ANNOTATION.match(key)}:
        metadata["annotations"] = kept
    rest = _without(_FOR_DRIVERS.get(kind.qualified, set()), obj)
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **rest}


def _without(unwanted: set[str], value: Any) -> Any:
    if isinstance(value, list):
        return [_without(unwanted, each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without({*unwanted, *_PROCESS_FIELDS} if key in _CONTAINERS else unwanted, each)
        for key, each in value.items()
        if key not in unwanted
    }
