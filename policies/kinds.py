"""The kinds of Kubernetes object that the core reads.

To read another kind, define it here with its `fields`, and add it to each `FOR_` tuple that needs it. Files,
live listings and dumps follow from that, and `Snapshot.all` and `Snapshot.get` give its objects. If a dump
starts to record more fields of a kind, name them in `dump_format.FIELDS`.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace


class Kind(msgspec.Struct, frozen=True, cache_hash=True):
    """A kind of object, and where the API serves it."""

    api_version: str
    name: str
    plural: str
    namespaced: bool = True
    older_versions: tuple[str, ...] = ()  # Tried in order where `api_version` is not served.
    fields: str = ""
    """The paths of the only fields that a dump may hold, apart by spaces, such as `spec.ports.port`.

    A path goes through lists, and may end in a `[key.with/dots]`, or in `.{}` for an object without its
    contents. Name, owners and our annotations are always kept, and so are labels unless a path picks some.
    """

    @property
    def qualified(self) -> str:
        return qualified(self.api_version, self.name)

    def versions(self) -> list["Kind"]:
        """The kind in each of its API versions, the preferred one first."""
        versions = (self.api_version, *self.older_versions)
        return [replace(self, api_version=version, older_versions=()) for version in versions]


NODE = Kind("v1", "Node", "nodes", namespaced=False)
NAMESPACE = Kind("v1", "Namespace", "namespaces", namespaced=False)
POD = Kind("v1", "Pod", "pods")
REPLICATION_CONTROLLER = Kind("v1", "ReplicationController", "replicationcontrollers")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
SERVICE = Kind(
    "v1",
    "Service",
    "services",
    fields="""
        spec.type spec.selector spec.ports.name spec.ports.port spec.ports.protocol spec.ports.targetPort
        spec.internalTrafficPolicy spec.externalTrafficPolicy spec.publishNotReadyAddresses
    """,
)
NETWORK_POLICY = Kind(
    "networking.k8s.io/v1",
    "NetworkPolicy",
    "networkpolicies",
    fields="""
        spec.podSelector spec.ingress.from.podSelector spec.ingress.from.namespaceSelector
        spec.egress.to.podSelector spec.egress.to.namespaceSelector
    """,
)
JOB = Kind("batch/v1", "Job", "jobs", fields="spec.podReplacementPolicy spec.podFailurePolicy.rules.action")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", fields="metadata.name")  # For our annotations.
WEBHOOK_CONFIGURATIONS = tuple(
    Kind(
        "admissionregistration.k8s.io/v1",
        name,
        f"{name.lower()}s",
        namespaced=False,
        fields="""
            webhooks.name webhooks.failurePolicy webhooks.rules webhooks.namespaceSelector
            webhooks.objectSelector webhooks.matchConditions webhooks.clientConfig.service.namespace
            webhooks.clientConfig.service.name webhooks.clientConfig.service.port
        """,
    )
    for name in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
)
RESOURCE_QUOTA = Kind(
    "v1", "ResourceQuota", "resourcequotas", fields="spec.scopes spec.scopeSelector status.hard status.used"
)
AUTOSCALER = Kind(
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    fields="""
        spec.scaleTargetRef spec.minReplicas spec.maxReplicas spec.metrics.resource
        spec.metrics.containerResource status.currentMetrics.resource status.currentMetrics.containerResource
    """,
)

OWNERS = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, REPLICATION_CONTROLLER)
OTHER_OWNERS = (JOB, DAEMON_SET)  # These own pods too, which podspread never moves.
CORE = (NODE, NAMESPACE, *OWNERS, DISRUPTION_BUDGET, POD)

# What is read besides CORE and the filters' own kinds. A snapshot holds only the `fields` of these,
# unless a filter reads them too.
# The chart must let the reconciler list and watch those that it reads.
FOR_MOVES: tuple[Kind, ...] = (SERVICE, RESOURCE_QUOTA)  # By `plan` and the reconciler.
FOR_SURGE: tuple[Kind, ...] = (NETWORK_POLICY, AUTOSCALER)  # By those two, if a policy may surge.
FOR_DRILL: tuple[Kind, ...] = (SERVICE, JOB, DAEMON_SET, *WEBHOOK_CONFIGURATIONS)  # By `drill`.
FOR_DUMP = tuple(dict.fromkeys((*FOR_MOVES, *FOR_SURGE, *FOR_DRILL)))


def for_plan(*, surges: bool = True) -> tuple[Kind, ...]:
    return (*FOR_MOVES, *FOR_SURGE) if surges else FOR_MOVES


def distinct(wanted: Iterable[Kind]) -> tuple[Kind, ...]:
    """Each kind once, with the fields of all who want it."""
    found: dict[tuple[str, str], Kind] = {}
    for kind in wanted:
        first = found.setdefault((kind.api_version, kind.name), kind)
        if kind.fields not in ("", first.fields):
            found[kind.api_version, kind.name] = replace(first, fields=f"{first.fields} {kind.fields}")
    return tuple(found.values())


def qualified(api_version: str, kind: str) -> str:
    """`Kind.group`, as the configuration writes owners' kinds: versions play no part."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group else kind


OWNERS_BY_NAME = {kind.qualified: kind for kind in OWNERS}
