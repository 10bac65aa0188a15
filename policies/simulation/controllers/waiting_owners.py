"""Which owners replace a terminating pod only once it has ended. On an unreachable node it never does."""

import msgspec

from podspread.policies import kinds
from podspread.policies.model import REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET, OwnerRef
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import stuck
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import is_job

# These give a new pod the old one's name, and two pods cannot share a name.
_FIXED_NAMES = (
    STATEFUL_SET,
    "StatefulSet.apps.kruise.io",
    "StrimziPodSet.core.strimzi.io",
    "Cluster.postgresql.cnpg.io",
)


class _JobSpec(msgspec.Struct, rename="camel"):
    pod_replacement_policy: str | None = None
    pod_failure_policy: dict[str, object] | None = None


def waits(owner: OwnerRef, snapshot: Snapshot) -> Stuck | None:
    if owner.kind in _FIXED_NAMES:
        return stuck.keeps_its_name(owner.bare_kind)
    job = _job(owner, snapshot)
    if job and job.pod_failure_policy is not None:
        return stuck.JOB_HAS_FAILURE_POLICY
    return stuck.JOB_WAITS if job and job.pod_replacement_policy == "Failed" else None


def may_wait(owner: OwnerRef, snapshot: Snapshot) -> bool:
    """Whether it is an operator that we do not know, or a Job that is absent or unreadable."""
    if is_job(owner):
        return _job(owner, snapshot) is None
    return owner.kind not in (REPLICA_SET, REPLICATION_CONTROLLER, *_FIXED_NAMES)


def _job(owner: OwnerRef, snapshot: Snapshot) -> _JobSpec | None:
    job = snapshot.get(kinds.JOB, owner.name, namespace=owner.namespace) if is_job(owner) else None
    try:
        return msgspec.convert(job.get("spec") or {}, _JobSpec) if job else None
    except msgspec.ValidationError:
        return None
