"""The volumes that new claims would get. No StorageClass is read, so each is taken to be a zonal disk."""

from collections.abc import Iterable, Iterator
from typing import Any

from podspread.policies import names
from podspread.policies.model import Node, Object, Pod
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.scheduler.filters.volumes.storage import CLAIM, VOLUME, Claim
from podspread.policies.scheduler.snapshot import Snapshot


def claim_name(template: Claim, pod_name: str) -> str:
    return f"{template.metadata.name}-{pod_name}"


def missing_claims(templates: Iterable[Claim], pod: Pod, snapshot: Snapshot) -> Iterator[Object]:
    """Those that a StatefulSet would create for the pod."""
    for each in templates:
        if not snapshot.get(CLAIM, name := claim_name(each, pod.name), namespace=pod.namespace):
            yield from_dict(
                {
                    "apiVersion": "v1",
                    "kind": CLAIM.name,
                    "metadata": {"name": name, "namespace": pod.namespace},
                    "spec": {"accessModes": list(each.spec.access_modes)},
                    "status": {"phase": "Pending"},
                }
            )


def unbound_claims(pod: Pod, snapshot: Snapshot) -> list[str]:
    def is_unbound(name: str) -> bool:
        claim = snapshot.get(CLAIM, name, namespace=pod.namespace) or {}
        return bool(claim.get("status", {}).get("phase") == "Pending")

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
