"""Finds one of our annotations on a workload's top owner, or else on its pods."""

from collections.abc import Iterable, Mapping

from podspread.policies import kinds
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot

_OTHER_OWNERS = {kind.qualified: kind for kind in kinds.OTHER_OWNERS}


def annotation(name: str, top: OwnerRef, pods: Iterable[Pod], snapshot: Snapshot) -> str | None:
    """A ReplicaSet is not asked: it keeps a copy after the annotation has left its Deployment."""
    if isinstance(own := _annotations_of(top, snapshot).get(name), str):
        return own.strip()
    for pod in pods:
        if name in pod.annotations:
            return pod.annotations[name].strip()
    return None


def _annotations_of(top: OwnerRef, snapshot: Snapshot) -> Mapping[str, object]:
    if owner := snapshot.owner(top):
        return owner.annotations
    kind = _OTHER_OWNERS.get(top.kind)
    found = snapshot.get(kind, top.name, namespace=top.namespace) if kind else None
    return (found and found["metadata"].get("annotations")) or {}
