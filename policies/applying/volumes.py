"""The volumes that new claims would get. No StorageClass is read, so each is taken to be a zonal disk."""

from typing import Any

from podspread.policies import names
from podspread.policies.model import STATEFUL_SET, Node, Object, Pod
from podspread.policies.model.decoding.decode import from_dict, read_template
from podspread.policies.scheduler.filters.volumes.storage import CLAIM, VOLUME
from podspread.policies.scheduler.snapshot import Snapshot


def unbound_claims(pod: Pod, snapshot: Snapshot) -> list[str]:
    """A claim that does not exist is among them only if the pod's StatefulSet would create it."""

    def is_unbound(name: str) -> bool:
        if claim := snapshot.get(CLAIM, name, namespace=pod.namespace):
            return bool(claim.get("status", {}).get("phase") == "Pending")
        owner = snapshot.owner(pod.controller) if pod.controller else None
        if not (owner and owner.template and owner.ref.kind == STATEFUL_SET):
            return False
        return name not in read_template(owner.template).volumes.claims

    return list(filter(is_unbound, pod.volumes.claims))


def bound_at(node: Node, name: str, namespace: str, snapshot: Snapshot) -> list[Object]:
    """The claim and its new volume. One that many nodes may mount is reached from every zone."""
    claim = snapshot.get(CLAIM, name, namespace=namespace) or {}
    modes = claim.get("spec", {}).get("accessModes") or ["ReadWriteOnce"]
    volume, zone = f"new-{namespace}-{name}", node.labels.get(names.ZONE)
    is_zonal = zone and all("Once" in str(each) for each in modes)
    objects: list[dict[str, Any]] = [
        {
            "kind": CLAIM.name,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"volumeName": volume, "accessModes": modes},
        },
        {
            "kind": VOLUME.name,
            "metadata": {"name": volume, "labels": {names.ZONE: zone} if is_zonal else {}},
            "spec": {"csi": {"driver": "unknown", "volumeHandle": volume}},
        },
    ]
    return [from_dict({"apiVersion": "v1", **each}) for each in objects]
