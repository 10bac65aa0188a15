"""Which owners replace a terminating pod only once it has ended. On an unreachable node it never does."""

from podspread.policies import kinds
from podspread.policies.model import JOB, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET, OwnerRef
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import stuck
from podspread.policies.simulation.stuck import Stuck

# These give a new pod the old one's name, and two pods cannot share a name.
_FIXED_NAMES = (
    STATEFUL_SET,
    "StatefulSet.apps.kruise.io",
    "StrimziPodSet.core.strimzi.io",
    "Cluster.postgresql.cnpg.io",
)


def waits(owner: OwnerRef, snapshot: Snapshot) -> Stuck | None:
    if owner.kind in _FIXED_NAMES:
        return stuck.keeps_its_name(owner.bare_kind)
    job = snapshot.get(kinds.JOB, owner.name, namespace=owner.namespace) if owner.kind == JOB else None
    spec = (job or {}).get("spec") or {}
    if spec.get("podFailurePolicy") is not None:
        return stuck.JOB_HAS_FAILURE_POLICY
    return stuck.JOB_WAITS if spec.get("podReplacementPolicy") == "Failed" else None


def may_wait(owner: OwnerRef, snapshot: Snapshot) -> bool:
    """Whether it is an operator that we do not know, or a Job that the snapshot lacks."""
    if owner.kind == JOB:
        return snapshot.get(kinds.JOB, owner.name, namespace=owner.namespace) is None
    return owner.kind not in (REPLICA_SET, REPLICATION_CONTROLLER, *_FIXED_NAMES)
