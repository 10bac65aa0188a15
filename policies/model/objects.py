"""The objects of a cluster, cut down to what decides a placement. Times are seconds since the epoch."""

from collections.abc import Hashable, Mapping

import msgspec

from podspread.policies.model.pause import Pause
from podspread.policies.model.selectors import Labels, Selector
from podspread.policies.model.spec import DeviceClaim, Spec, Taint, Volumes

DEPLOYMENT = "Deployment.apps"
REPLICA_SET = "ReplicaSet.apps"
STATEFUL_SET = "StatefulSet.apps"
REPLICATION_CONTROLLER = "ReplicationController"
JOB = "Job.batch"


class OwnerRef(msgspec.Struct, frozen=True, order=True, cache_hash=True, gc=False):
    """Names an object that controls others."""

    namespace: str
    kind: str  # Kind.group
    name: str

    @property
    def bare_kind(self) -> str:
        return self.kind.partition(".")[0]

    def __str__(self) -> str:
        return f"{self.bare_kind} {self.namespace}/{self.name}"


class Pod(msgspec.Struct, frozen=True, gc=False):
    name: str
    namespace: str
    uid: str
    labels: Labels
    annotations: Mapping[str, str]  # Only those that podspread reads.
    controller: OwnerRef | None
    spec: Spec
    volumes: Volumes
    device_claims: tuple[DeviceClaim, ...]
    gates: tuple[str, ...]
    node: str  # Empty until it is scheduled.
    nominated: str
    created: float
    ready_since: float | None  # None unless it is Ready.
    unschedulable: bool  # The scheduler has tried, and found no node.
    terminating: bool
    finished: bool
    started: float | None = None  # Kept only with Karpenter's do-not-disrupt, whose duration counts from it.
    gate_opened_unchecked: bool = False  # GKE made it Ready before its load balancer had checked it.
    down_at: float = 0  # When a terminating pod is due to be gone, or another turned unready, if known.
    phase_pending: bool = False  # Its containers have yet to start, so no budget guards it.

    def equivalence_key(self) -> Hashable:
        """Pods with equal keys differ only in name, node and status, so one can be simulated for all.

        Decoding shares equal values between siblings, and this compares them by identity. Pods that are
        alike may therefore have different keys, which costs only time. A key is valid while its pod is kept.
        A key made of the values takes four times as long (1.7 against 0.44 microseconds), for every pod.
        """
        shared = id(self.spec), id(self.labels), id(self.annotations), id(self.volumes)
        return shared, self.namespace, self.controller, self.device_claims, self.gates, self.started


class Node(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    name: str
    labels: Labels
    taints: tuple[Taint, ...]
    allocatable: Mapping[str, int]
    cordoned: bool
    excluded: bool
    terminating: bool
    created: float
    ready: bool
    ready_changed: float
    declared_features: tuple[str, ...] = ()
    cordoned_at: float = 0  # Zero if it is not cordoned, or nothing says since when.


class Namespace(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    labels: Labels
    paused: Pause | None
    terminating: bool


class Owner(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A Deployment, ReplicaSet, StatefulSet or ReplicationController."""

    ref: OwnerRef
    uid: str
    controller: OwnerRef | None
    annotations: Mapping[str, str]
    generation: int
    observed: bool  # Its controller has acted on this generation.
    terminating: bool
    replicas: int
    min_ready: int
    selector: Selector
    # JSON for `read_template`: few templates are ever decoded. Empty for a Deployment, or with no replicas.
    template: bytes
    revision: str  # A StatefulSet's `status.updateRevision`.
    current_revision: str  # A StatefulSet's `status.currentRevision`.
    ordered: bool = False  # A StatefulSet that creates a pod only once those before it are Ready.
    allows_surge: bool | None = None  # By a Deployment's strategy. None if that was not read.
    cannot_create: str = ""  # The message of a ReplicaSet's ReplicaFailure condition.


class Budget(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True, gc=False):
    """A PodDisruptionBudget."""

    namespace: str
    name: str
    selector: Selector | None
    allowed: int
    missing: int  # How many more healthy pods it takes to meet the budget.
    observed: bool
    computed: bool = True  # False if its controller has never worked out how many disruptions it allows.
    min_available: int | str | None = None  # A number or a percentage. An old dump has neither of these two.
    max_unavailable: int | str | None = None
    evicts_unready: bool = False  # Its unhealthyPodEvictionPolicy is AlwaysAllow.
    desired: int = 0  # Its `status.desiredHealthy`.
    sync_failed: bool = False  # Its controller cannot count the pods, and so allows nothing.


class Extra(msgspec.Struct, frozen=True, gc=False):
    """An object that only a filter plugin reads, kept as JSON until it does."""

    kind: str  # Kind.group
    namespace: str
    name: str
    json: bytes


Object = Pod | Node | Namespace | Owner | Budget | Extra
