"""From a pod's controller to the owner that users know, such as its Deployment, and back."""

from collections.abc import Iterable

from podspread.policies import names
from podspread.policies.model import REPLICA_SET, REPLICATION_CONTROLLER, Owner, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot


def top_owner(controller: OwnerRef, snapshot: Snapshot) -> OwnerRef:
    """The owner of a ReplicaSet or ReplicationController. Any other controller is its own top owner."""
    if controller.kind in (REPLICA_SET, REPLICATION_CONTROLLER):
        owner = snapshot.owner(controller)
        if owner and owner.controller:
            return owner.controller
    return controller


def controllers_under(top: OwnerRef, snapshot: Snapshot) -> list[OwnerRef]:
    return [top, *(each.ref for each in snapshot.owned_by(top) if top_owner(each.ref, snapshot) == top)]


def owners_without_pods(snapshot: Snapshot) -> list[OwnerRef]:
    """The top owners that want replicas and have no pod, not even a Pending one."""
    return [each.ref for each in snapshot.owners() if _has_no_pod(each, snapshot)]


def _has_no_pod(owner: Owner, snapshot: Snapshot) -> bool:
    if not owner.replicas or owner.terminating or top_owner(owner.ref, snapshot) != owner.ref:
        return False
    if any(map(snapshot.pods.controlled_by, controllers_under(owner.ref, snapshot))):
        return False
    # The input may lack the ReplicaSets between a Deployment and its pods.
    selected = snapshot.pods.matching(owner.ref.namespace, owner.selector)
    return not any(pod.controller and not snapshot.owner(pod.controller) for pod in selected)


def available_since(pod: Pod, snapshot: Snapshot) -> float | None:
    """When the pod became available, or will after its owner's `minReadySeconds`. None if it is not Ready."""
    if pod.ready_since is None:
        return None
    owner = snapshot.owner(pod.controller) if pod.controller else None
    return pod.ready_since + (owner.min_ready if owner else 0)


def has_revision_pending(owner: Owner, pods: Iterable[Pod]) -> bool:
    """Whether a StatefulSet would create one of these pods again from another template."""
    revisions = (pod.labels.get(names.STATEFUL_REVISION, owner.current_revision) for pod in pods)
    return bool(owner.revision) and any(each != owner.revision for each in revisions)
