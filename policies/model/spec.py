"""What a pod asks of the scheduler. Siblings share these values, so none may be changed."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Self

import msgspec
from msgspec.structs import replace

from podspread.policies.model.selectors import Labels, NodeTerm, Requirement, Selector

MAX_WEIGHT = 100  # Of a preferred term of node affinity, pod affinity or anti-affinity.

_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class SpreadMethod(StrEnum):
    TOPOLOGY_SPREAD = "topologySpread"
    ANTI_AFFINITY = "antiAffinity"


class Strength(StrEnum):
    PREFERRED = "preferred"
    REQUIRED = "required"


class Taint(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    key: str
    effect: str
    value: str = ""


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")


class Toleration(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = msgspec.field(default=None, name="tolerationSeconds")

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            actual, limit = _int64(taint.value), _int64(self.value)
            if actual is None or limit is None:
                return False
            return actual > limit if self.operator == "Gt" else actual < limit
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def _int64(text: str) -> int | None:
    """Stricter than for node affinity: a plus sign or a leading zero makes it no number."""
    return int(text) if _CANONICAL_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class NodePreference(msgspec.Struct, frozen=True, gc=False):
    weight: int
    preference: NodeTerm = NodeTerm()


class Constraint(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A topology spread constraint."""

    topology_key: str
    required: bool
    max_skew: int
    selector: Selector | None
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False
    match_label_keys: tuple[str, ...] = ()

    def selects(self, labels: Labels) -> bool:
        """Whether a pod with these labels is counted. An empty selector counts none."""
        return (
            self.selector is not None and bool(self.selector.requirements) and self.selector.matches(labels)
        )

    def resolved(self, labels: Labels) -> Self:
        if self.selector is None or not self.match_label_keys:
            return self
        return replace(self, selector=self.selector.narrowed(labels, same=self.match_label_keys))


class AffinityTerm(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A term of pod affinity or anti-affinity. A required one has no weight."""

    topology_key: str
    selector: Selector | None
    weight: int | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    @property
    def required(self) -> bool:
        return self.weight is None

    def covers(self, namespace: str, labels: Labels, *, home: str) -> bool:
        """Whether the term applies to a namespace with these labels. `home` is its own pod's namespace."""
        if self.namespace_selector is None:
            return namespace in (self.namespaces or (home,))
        return namespace in self.namespaces or self.namespace_selector.matches(labels)

    def selects(self, labels: Labels) -> bool:
        return self.selector is not None and self.selector.matches(labels)

    def resolved(self, labels: Labels) -> Self:
        same, other = self.match_label_keys, self.mismatch_label_keys
        if self.selector is None or not (same or other):
            return self
        # A selector names one of `same` only once the API server has merged it. An author may name `other`.
        named = {each.key for each in self.selector.requirements}
        same = tuple(key for key in same if key not in named)
        return replace(self, selector=self.selector.narrowed(labels, same=same, other=other))


Rule = Constraint | AffinityTerm


class HostPort(msgspec.Struct, frozen=True, gc=False):
    port: int
    protocol: str
    address: str


class DeviceClaim(msgspec.Struct, frozen=True, gc=False):
    """An entry of `spec.resourceClaims`. With a template, `claim` is empty until the claim is created."""

    name: str
    claim: str = ""
    template: str = ""
    extended: bool = False  # Not in the spec: the scheduler creates it for the pod's extended resources.

    def for_new_pod(self) -> Self:
        """The entry as a replacement would have it: a claim that was created for this pod is not reused."""
        return replace(self, claim="") if self.template or self.extended else self


class Volumes(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True, gc=False):
    claims: tuple[str, ...] = ()
    ephemeral: tuple[str, ...] = ()  # Volume names; each claim is called POD-VOLUME.
    in_tree: tuple[str, ...] = ()  # Types of disks that are attached without a claim.
    disk_dirs: tuple[str, ...] = ()  # Names of the emptyDirs that are not in memory.
    data_dirs: tuple[str, ...] = ()  # Those of them that are not scratch.
    empty_dir: bool = False  # It has one, on disk or in memory.
    host_path: bool = False


class Spec(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    requests: Mapping[str, int]  # What the pod needs to be scheduled. cpu is in thousandths; no zeros.
    held: Mapping[str, int]  # What it occupies on its node: more than `requests` during a resize down.
    node_selector: Selector
    node_terms: tuple[NodeTerm, ...] | None  # Required node affinity: any one term must match.
    node_preferences: tuple[NodePreference, ...]
    tolerations: tuple[Toleration, ...]
    constraints: tuple[Constraint, ...]
    affinity: tuple[AffinityTerm, ...]  # The required terms, then the preferred ones.
    anti_affinity: tuple[AffinityTerm, ...]
    host_ports: tuple[HostPort, ...]
    scheduler_name: str
    runtime_class: str
    priority: int
    grace_period: int
    limits: Mapping[str, int] = {}  # As a ResourceQuota counts them.
    node_features: tuple[str, ...] = ()  # What a node must list in `status.declaredFeatures`.
    os: str = ""  # The kubelet of any other operating system rejects the pod.
    pod_group: str | None = None
    eviction_responders: tuple[str, ...] = ()
    preempts: bool = True  # Its preemptionPolicy is not Never.

    def node_requirements(self) -> tuple[Requirement, ...]:
        """All that the pod requires or prefers of a node's labels."""
        terms = (*(self.node_terms or ()), *(each.preference for each in self.node_preferences))
        return (*self.node_selector.requirements, *(it for term in terms for it in term.match_expressions))

    def resolved(self, labels: Labels) -> Self:
        """The spec with `matchLabelKeys` merged into its selectors, for a new pod with these labels."""
        if not (self.constraints or self.affinity or self.anti_affinity):
            return self
        return replace(
            self,
            constraints=tuple(each.resolved(labels) for each in self.constraints),
            affinity=tuple(each.resolved(labels) for each in self.affinity),
            anti_affinity=tuple(each.resolved(labels) for each in self.anti_affinity),
        )
