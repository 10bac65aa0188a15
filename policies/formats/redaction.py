"""Removes from objects everything that a plan does not read, so that a dump can be shared.

Only what is listed is kept. A core object is written from the structs that it was decoded into, and any other
from its `Kind.fields`.
"""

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


def redacted(kind: Kind, json: Json, handles: dict[str, str] | None = None) -> bytes:
    """Pass the same `handles` for all the objects of one dump, so that it shows which volumes are one."""
    try:
        if kind in _DECODERS:
            return msgspec.json.encode(_core(kind, json))
        return msgspec.json.encode(_extra(kind, json, {} if handles is None else handles))
    except InputError as error:
        raise InputError(f"one of the cluster's {kind.plural}: {error}") from None


def can_be_dumped(kind: Kind) -> bool:
    """A plugin's kind may not say which of its fields are fit to share."""
    return kind in _DECODERS or bool(kind.fields)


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
    names = (msgspec.json.decode(volume["name"]) for volume in spec.volumes if "emptyDir" in volume)
    drop_plain_mounts(spec, but=list(names))
    spec.volumes = tuple(
        {"name": volume["name"], kind: _only(_VOLUME_FIELDS[kind], volume[kind])}
        for volume in spec.volumes
        for kind in volume
        if kind in _VOLUME_FIELDS
    )


def _only(fields: tuple[str, ...], source: msgspec.Raw) -> msgspec.Raw:
    whole = msgspec.json.decode(source) or {}
    return msgspec.Raw(msgspec.json.encode({key: whole[key] for key in fields if key in whole}))


def _extra(kind: Kind, json: Json, handles: dict[str, str]) -> dict[str, Any]:
    whole = wire.without_nulls(msgspec.json.decode(json)) | {
        "apiVersion": kind.api_version,
        "kind": kind.name,
    }
    obj = only_fields(kind.fields, whole)
    match kind.qualified, obj.get("spec"):
        case "PersistentVolume", {"csi": {"volumeHandle": str(handle)} as csi}:
            # A handle often holds a server's address. The first volume that has it lends its name instead.
            csi["volumeHandle"] = handles.setdefault(handle, obj["metadata"]["name"])
        case "VolumeAttachment.storage.k8s.io", dict(spec):
            # Kubernetes names it by a hash of the handle, against which guesses could be tried.
            parts = (
                spec.get("source", {}).get("persistentVolumeName"),
                spec.get("attacher"),
                spec.get("nodeName"),
            )
            obj["metadata"] = {"name": ".".join(filter(None, parts))}
    return obj
