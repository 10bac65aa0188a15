"""The pod that a workload's controller would send to admission."""

import hashlib
import uuid
from typing import Any

import msgspec

from podspread.policies import kinds, names
from podspread.policies.model.decoding.wire import without_nulls

# These make their pods through a ReplicaSet for each template, and label them with its hash.
_HASH_LABELS = {"Deployment.apps": names.TEMPLATE_HASH, "Rollout.argoproj.io": "rollouts-pod-template-hash"}
_EXTENDED_DAEMON_SET = "ExtendedDaemonSet.datadoghq.com"
_VERSIONS = {
    **dict.fromkeys(("Pod", "ReplicationController"), "v1"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"), "apps/v1"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
}


def is_workload(obj: dict[str, Any]) -> bool:
    """Whether the object is a Pod, or of a built-in kind that must have a pod template."""
    return obj["kind"] in _VERSIONS and obj.get("apiVersion") in (None, _VERSIONS[obj["kind"]])


def pod_of(obj: dict[str, Any]) -> dict[str, Any] | None:
    """None if the object is not a Pod and has no pod template. Hashes and uids are made up, but stable."""
    obj = dict(without_nulls(obj))
    obj.setdefault("apiVersion", _VERSIONS.get(obj["kind"], "v1"))
    kind = kinds.qualified(str(obj["apiVersion"]), obj["kind"])
    if kind == kinds.POD.qualified:
        return obj
    if kind == "CronJob.batch":
        job = {
            "kind": "Job",
            "metadata": obj.get("metadata"),
            "spec": _at(obj, "spec", "jobTemplate").get("spec"),
        }
        return pod_of(job)
    template = _at(obj, "spec", "template")
    if not (containers := _at(template, "spec").get("containers")):
        return None
    if not isinstance(containers, list) and not is_workload(obj):
        return None  # A custom resource's template need not be a pod's.
    metadata = _at(template, "metadata") | _identity(obj, kind, template)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _identity(obj: dict[str, Any], kind: str, template: dict[str, Any]) -> dict[str, Any]:
    own = _at(obj, "metadata")
    name = str(own.get("name") or own.get("generateName") or obj["kind"].lower())
    digest = hashlib.sha256(msgspec.json.encode([name, template], order="sorted"))
    revision, uid = "h" + digest.hexdigest()[:9], str(uuid.UUID(digest.hexdigest()[:32]))
    owner = {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": name,
        "uid": uid,
        "controller": True,
    }
    labels: dict[str, str] = {}
    if kind in _HASH_LABELS:
        owner |= {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{name}-{revision}"}
        labels = {_HASH_LABELS[kind]: revision}
    elif kind == _EXTENDED_DAEMON_SET:
        owner |= {"kind": "ExtendedDaemonSetReplicaSet", "name": f"{name}-{revision}"}
    elif kind == "Job.batch" and not _at(obj, "spec").get("manualSelector"):
        labels = {"batch.kubernetes.io/controller-uid": uid, "batch.kubernetes.io/job-name": name}
    naming = {"generateName": f"{owner['name']}-"}
    if kind == kinds.STATEFUL_SET.qualified:
        naming = {"name": f"{name}-0"}
        labels = {
            names.STATEFUL_REVISION: f"{name}-{revision}",
            "statefulset.kubernetes.io/pod-name": f"{name}-0",
        }
    written = _at(template, "metadata").get("labels", {})
    return {
        **naming,
        **({"namespace": own["namespace"]} if "namespace" in own else {}),
        "labels": labels | written if isinstance(written, dict) else written,
        "ownerReferences": [owner],
    }


def _at(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
