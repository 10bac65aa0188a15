"""The fields that we read of the API's JSON, under the API's own names. msgspec skips all others."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

from podspread.policies.model.selectors import NodeTerm, Requirement
from podspread.policies.model.spec import NodePreference, Toleration

Quantities = dict[str, str | int | float]


class _Wire(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    pass


class OwnerReference(_Wire):
    kind: str
    name: str
    api_version: str = ""
    controller: bool = False


class Metadata(_Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()


class LabelSelector(_Wire):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class Condition(_Wire):
    type: str
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class Resources(_Wire):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(_Wire):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = ""


class RestartRule(_Wire):
    action: str = ""


class VolumeMount(_Wire):
    name: str = ""
    mount_path: str = ""
    read_only: bool = False
    bind_mount_options: tuple[str, ...] = ()


class Container(_Wire):
    name: str = ""
    resources: Resources | None = None
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()


class NodeSelector(_Wire):
    node_selector_terms: tuple[NodeTerm, ...] = ()


class PodAffinityTerm(_Wire):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedTerm(_Wire):
    weight: int
    pod_affinity_term: PodAffinityTerm


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(_Wire):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[NodePreference, ...] = msgspec.field(default=(), name=PREFERRED)


class PodAffinity(_Wire):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[WeightedTerm, ...] = msgspec.field(default=(), name=PREFERRED)


class Affinity(_Wire):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(_Wire):
    topology_key: str
    max_skew: int
    when_unsatisfiable: str
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Named(_Wire):
    name: str = ""


class SchedulingGroup(_Wire):
    pod_group_name: str = ""


class ClaimSource(_Wire):
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class ResourceClaim(ClaimSource):
    name: str = ""
    source: ClaimSource | None = None  # Before Kubernetes 1.31.


class PodSpec(_Wire):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: Quantities = {}
    host_network: bool = False
    host_users: bool = True
    os: Named | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    workload_ref: Named | None = None  # What `scheduling_group` was in Kubernetes 1.35.
    eviction_responders: tuple[Named, ...] = ()
    scheduler_name: str = ""
    runtime_class_name: str = ""
    priority: int = 0
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    termination_grace_period_seconds: int = 30
    volumes: tuple[dict[str, msgspec.Raw], ...] = ()
    resource_claims: tuple[ResourceClaim, ...] = ()


class ContainerStatus(_Wire):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: Quantities = {}


class PodStatus(_Wire):
    phase: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    resources: Resources | None = None
    allocated_resources: Quantities = {}
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[ResourceClaim, ...] = ()
    extended_resource_claim_status: ClaimSource | None = None


class Allocated(_Wire, array_like=True):
    """The parts of a pod's status that say what the kubelet has given it. Not a type of the API."""

    containers: tuple[ContainerStatus, ...]
    resources: Resources | None
    allocated_resources: Quantities | None
    resize_infeasible: bool


class Template(_Wire):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: PodSpec = msgspec.field(default_factory=PodSpec)


class NodeTaint(_Wire):
    key: str
    effect: str
    value: str = ""
    time_added: datetime | None = None


class ManagedSpec(_Wire):
    unschedulable: dict[str, Any] | None = msgspec.field(default=None, name="f:unschedulable")


class ManagedFields(_Wire):
    spec: ManagedSpec | None = msgspec.field(default=None, name="f:spec")


class FieldManager(_Wire):
    time: datetime | None = None  # When this manager last changed any of its fields.
    fields_v1: ManagedFields | None = None

    @property
    def owns_cordon(self) -> bool:
        return bool(self.fields_v1 and self.fields_v1.spec and self.fields_v1.spec.unschedulable is not None)


class NodeMetadata(Metadata):
    managed_fields: tuple[FieldManager, ...] = ()


class NodeSpec(_Wire):
    unschedulable: bool = False
    taints: tuple[NodeTaint, ...] = ()


class NodeStatus(_Wire):
    allocatable: Quantities = {}
    capacity: Quantities = {}
    declared_features: tuple[str, ...] = ()
    conditions: tuple[Condition, ...] = ()


class RollingUpdate(_Wire):
    max_surge: int | str = "25%"


class Strategy(_Wire):
    type: str = ""
    rolling_update: RollingUpdate | None = None


class ScaledSpec(_Wire):
    replicas: int = 1
    min_ready_seconds: int = 0
    selector: LabelSelector | None = None


class DeploymentSpec(ScaledSpec):
    strategy: Strategy | None = None


class ControllerSpec(ScaledSpec):
    template: Template | None = None
    pod_management_policy: str = "OrderedReady"  # A StatefulSet's.


class ReplicationSpec(_Wire):
    replicas: int = 1
    min_ready_seconds: int = 0
    selector: dict[str, str] = {}
    template: Template | None = None


class OwnerCondition(Condition):
    message: str = ""

    @property
    def failed_to_create(self) -> bool:
        return self.reason == "FailedCreate" and self.status == "True"


class OwnerStatus(_Wire):
    observed_generation: int | None = None
    current_revision: str = ""
    update_revision: str = ""
    conditions: tuple[OwnerCondition, ...] = ()


Percentage = Annotated[str, msgspec.Meta(pattern=r"^[0-9]+%$")]


class BudgetSpec(_Wire):
    selector: LabelSelector | None = None
    min_available: int | Percentage | None = None
    max_unavailable: int | Percentage | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(_Wire):
    observed_generation: int | None = None
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0
    conditions: tuple[Condition, ...] = ()


class Object(_Wire, tag_field="kind", tag=True):
    """A class's name is its kind, which the items of an API list leave out."""

    api_version: str = ""
    metadata: Metadata = msgspec.field(default_factory=Metadata)


class Pod(Object):
    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class Node(Object):
    metadata: NodeMetadata = msgspec.field(default_factory=NodeMetadata)
    spec: NodeSpec = msgspec.field(default_factory=NodeSpec)
    status: NodeStatus = msgspec.field(default_factory=NodeStatus)


class Namespace(Object):
    pass


class Owner(Object):
    status: OwnerStatus = msgspec.field(default_factory=OwnerStatus)


class Deployment(Owner):
    spec: DeploymentSpec = msgspec.field(default_factory=DeploymentSpec)


class ReplicaSet(Owner):
    spec: ControllerSpec = msgspec.field(default_factory=ControllerSpec)


class StatefulSet(Owner):
    spec: ControllerSpec = msgspec.field(default_factory=ControllerSpec)


class ReplicationController(Owner):
    spec: ReplicationSpec = msgspec.field(default_factory=ReplicationSpec)


class PodDisruptionBudget(Object):
    spec: BudgetSpec = msgspec.field(default_factory=BudgetSpec)
    status: BudgetStatus = msgspec.field(default_factory=BudgetStatus)


AnyOwner = Deployment | ReplicaSet | StatefulSet | ReplicationController
AnyObject = Pod | Node | Namespace | AnyOwner | PodDisruptionBudget


def without_nulls(value: Any) -> Any:
    """The API reads a null field as an absent one, and people's YAML is full of them."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value
