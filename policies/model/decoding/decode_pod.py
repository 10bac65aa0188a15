"""Converts the API's pod into the model's Pod. To save memory, siblings share the values that are equal."""

import sys
from collections.abc import Hashable, Mapping
from datetime import datetime
from functools import lru_cache
from itertools import filterfalse

import msgspec

from podspread.policies import names
from podspread.policies.kinds import qualified
from podspread.policies.model.decoding import wire
from podspread.policies.model.decoding.node_features import drop_plain_mounts, features_needed_by
from podspread.policies.model.decoding.requests import held_by, pod_limits, pod_requests
from podspread.policies.model.decoding.scratch import may_hold_data
from podspread.policies.model.objects import OwnerRef, Pod
from podspread.policies.model.selectors import Labels, Selector
from podspread.policies.model.spec import AffinityTerm, Constraint, DeviceClaim, HostPort, Spec, Volumes

KEPT_ANNOTATIONS = frozenset(
    {
        names.ACCEPT_RISK,
        names.AFFINITY_TERMS,
        names.APPLIED,
        names.DELETION_COST,
        names.DO_NOT_DISRUPT,
        names.DO_NOT_EVICT,
        names.EXCLUDE,
        names.EXTRA_SKEW,
        names.LEAVING,
        names.MIN_ON_DEMAND,
        names.MIRROR,
        names.NEEDS,
        names.OWN_DELETION_COST,
        names.PAUSED,
        names.PREFER_NO_EVICTION,
        names.QUORUM,
        names.SAFE_LOCAL_VOLUMES,
        names.SAFE_TO_EVICT,
        *names.DAEMON_MARKS,
    }
)
IN_TREE_DISKS = frozenset(
    {
        "awsElasticBlockStore",
        "azureDisk",
        "azureFile",
        "cinder",
        "gcePersistentDisk",
        "iscsi",
        "portworxVolume",
        "rbd",
        "vsphereVolume",
    }
)
_VOLUME_TYPES = IN_TREE_DISKS | {"emptyDir", "ephemeral", "hostPath", "persistentVolumeClaim"}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_NO_ANNOTATIONS: Mapping[str, str] = {}
_NO_VOLUMES = Volumes()
_ANY_NODE = Selector()
_encode = msgspec.json.Encoder().encode
_WireVolumes = tuple[dict[str, msgspec.Raw], ...]
_SpecSource = tuple[wire.PodSpec, wire.Allocated]
_decode_source = msgspec.json.Decoder(_SpecSource).decode
_decode_labels = msgspec.json.Decoder(dict[str, str] | None).decode
_COMMON_PARTS = ("node_selector", "node_terms", "tolerations", "scheduler_name")  # Interned on their own.
_UNCHECKED_BY_LOAD_BALANCER = ("LoadBalancerNegWithoutHealthCheck", "LoadBalancerNegTimeout")  # On GKE.
_LONGEST_NAME = 253
_SHARED = 8192  # Siblings come together in a list, so this need not be the number of workloads.


def pod_from(
    metadata: wire.Metadata,
    spec: wire.PodSpec,
    status: wire.PodStatus,
    *,
    share: bool = True,
    share_volumes: bool = False,
) -> Pod:
    """Modifies `spec`. Pass `share=False` for a short-lived pod, so that it does not fill the caches."""
    namespace = metadata.namespace or "default"
    ready_since, unready_at, unschedulable, infeasible, unchecked = _conditions(status)
    node, claims, gates = spec.node_name, spec.resource_claims, spec.scheduling_gates
    volumes = _volumes(spec, share=share or share_volumes)
    drop_plain_mounts(spec)
    spec.node_name, spec.volumes, spec.resource_claims, spec.scheduling_gates = "", (), (), ()
    statuses = status.container_statuses + status.init_container_statuses
    source = (spec, wire.Allocated(statuses, status.resources, status.allocated_resources, infeasible))
    return Pod(
        metadata.name,
        sys.intern(namespace) if share else namespace,
        metadata.uid,
        _shared_labels(_encode(metadata.labels)) if share else metadata.labels,
        kept_annotations(metadata, share=share),
        controller_of(metadata, share=share),
        _shared_spec(_encode(source)) if share else _spec(*source),
        volumes,
        _device_claims(claims, status) if claims or status.extended_resource_claim_status else (),
        tuple(gate.name for gate in gates) if gates else (),
        sys.intern(node) if share else node,
        status.nominated_node_name,
        seconds(metadata.creation_timestamp),
        ready_since,
        unschedulable,
        metadata.deletion_timestamp is not None,
        status.phase in ("Succeeded", "Failed"),
        seconds(status.start_time) or None if names.DO_NOT_DISRUPT in metadata.annotations else None,
        unchecked,
        seconds(metadata.deletion_timestamp or unready_at),
        status.phase == "Pending",
    )


def seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0.0


def selector_from(selector: wire.LabelSelector | None) -> Selector | None:
    return None if selector is None else Selector.of(selector.match_labels, selector.match_expressions)


def controller_of(metadata: wire.Metadata, *, share: bool = True) -> OwnerRef | None:
    for each in metadata.owner_references:
        if each.controller:
            make = owner_ref if share else _unshared_owner_ref
            return make(metadata.namespace, each.api_version, each.kind, each.name)
    return None


@lru_cache(maxsize=_SHARED)
def owner_ref(namespace: str, api_version: str, kind: str, name: str) -> OwnerRef:
    ref = _unshared_owner_ref(namespace, api_version, kind, name)
    return OwnerRef(ref.namespace, sys.intern(ref.kind), ref.name)


def _unshared_owner_ref(namespace: str, api_version: str, kind: str, name: str) -> OwnerRef:
    # The API server does not bound these, and they reach the ledger, which all tenants share.
    return OwnerRef(
        namespace or "default", qualified(api_version, kind)[:_LONGEST_NAME], name[:_LONGEST_NAME]
    )


def kept_annotations(metadata: wire.Metadata, *, share: bool = True) -> Mapping[str, str]:
    if KEPT_ANNOTATIONS.isdisjoint(metadata.annotations):
        return _NO_ANNOTATIONS
    kept = {key: value for key, value in metadata.annotations.items() if key in KEPT_ANNOTATIONS}
    return _shared_labels(_encode(kept)) if share else kept


@lru_cache(maxsize=_SHARED)
def _shared_labels(json: bytes) -> Labels:
    return {sys.intern(key): sys.intern(value) for key, value in (_decode_labels(json) or {}).items()}


@lru_cache(maxsize=_SHARED // 2)  # Its keys are long.
def _shared_spec(json: bytes) -> Spec:
    spec = _spec(*_decode_source(json))
    return msgspec.structs.replace(spec, **{part: _shared(getattr(spec, part)) for part in _COMMON_PARTS})


@lru_cache(maxsize=1024)
def _shared(value: Hashable) -> Hashable:
    """Interns the value: equal arguments return the same object."""
    return value


def _conditions(status: wire.PodStatus) -> tuple[float | None, datetime | None, bool, bool, bool]:
    ready_since, unready_at, unschedulable, infeasible, unchecked = None, None, False, False, False
    for condition in status.conditions:
        if condition.reason:
            unschedulable |= (condition.type, condition.reason) == ("PodScheduled", "Unschedulable")
            infeasible |= (condition.type, condition.reason) == ("PodResizePending", "Infeasible")
            unchecked |= condition.reason in _UNCHECKED_BY_LOAD_BALANCER
        if condition.type == "Ready":
            if condition.status == "True":
                ready_since = seconds(condition.last_transition_time)
            else:
                unready_at = condition.last_transition_time
    return ready_since, unready_at, unschedulable, infeasible, unchecked


def _spec(spec: wire.PodSpec, allocated: wire.Allocated) -> Spec:
    affinity = spec.affinity or wire.Affinity()
    nodes = affinity.node_affinity or wire.NodeAffinity()
    requests = pod_requests(spec)
    return Spec(
        requests=requests,
        held=held_by(spec, allocated, requests),
        limits=pod_limits(spec),
        node_selector=Selector.of(spec.node_selector) if spec.node_selector else _ANY_NODE,
        node_terms=nodes.required.node_selector_terms if nodes.required else None,
        node_preferences=nodes.preferred,
        tolerations=spec.tolerations,
        constraints=tuple(map(_constraint, spec.topology_spread_constraints)),
        affinity=_terms(affinity.pod_affinity),
        anti_affinity=_terms(affinity.pod_anti_affinity),
        host_ports=_host_ports(spec),
        scheduler_name=spec.scheduler_name or "default-scheduler",
        runtime_class=spec.runtime_class_name,
        priority=spec.priority or _SYSTEM_PRIORITIES.get(spec.priority_class_name, 0),
        preempts=spec.preemption_policy != "Never",
        grace_period=spec.termination_grace_period_seconds,
        node_features=features_needed_by(spec),
        os=spec.os.name if spec.os else "",
        pod_group=_pod_group(spec),
        eviction_responders=tuple(each.name for each in spec.eviction_responders),
    )


def _pod_group(spec: wire.PodSpec) -> str | None:
    if spec.scheduling_group:
        return spec.scheduling_group.pod_group_name
    return spec.workload_ref.name if spec.workload_ref else None


def _constraint(constraint: wire.SpreadConstraint) -> Constraint:
    return Constraint(
        topology_key=constraint.topology_key,
        required=constraint.when_unsatisfiable == "DoNotSchedule",
        max_skew=constraint.max_skew,
        selector=selector_from(constraint.label_selector),
        min_domains=constraint.min_domains,
        honors_affinity=constraint.node_affinity_policy == "Honor",
        honors_taints=constraint.node_taints_policy == "Honor",
        match_label_keys=constraint.match_label_keys,
    )


def _terms(affinity: wire.PodAffinity | None) -> tuple[AffinityTerm, ...]:
    if affinity is None:
        return ()
    required = (_term(term, None) for term in affinity.required)
    return (*required, *(_term(each.pod_affinity_term, each.weight) for each in affinity.preferred))


def _term(term: wire.PodAffinityTerm, weight: int | None) -> AffinityTerm:
    return AffinityTerm(
        topology_key=term.topology_key,
        selector=selector_from(term.label_selector),
        weight=weight,
        namespaces=term.namespaces,
        namespace_selector=selector_from(term.namespace_selector),
        match_label_keys=term.match_label_keys,
        mismatch_label_keys=term.mismatch_label_keys,
    )


def _host_ports(spec: wire.PodSpec) -> tuple[HostPort, ...]:
    # Sidecars' ports count from Kubernetes 1.33. Before, counting them only errs on the safe side.
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    return tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or "0.0.0.0")
        for container in (*sidecars, *spec.containers)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )


def relevant_volumes(volumes: _WireVolumes) -> _WireVolumes:
    return tuple(filterfalse(_VOLUME_TYPES.isdisjoint, volumes))


def _volumes(spec: wire.PodSpec, *, share: bool) -> Volumes:
    if not (relevant := relevant_volumes(spec.volumes)):
        return _NO_VOLUMES
    volumes = (_shared_volumes if share else _shared_volumes.__wrapped__)(_encode(relevant))
    if not (dirs := volumes.disk_dirs):
        return volumes
    mounts = []
    for containers, running in ((spec.containers, True), (spec.init_containers, False)):
        for container in containers:
            # What only an init container writes, it writes again in the next pod.
            writes = running or container.restart_policy == "Always"
            for each in container.volume_mounts:
                if each.name in dirs:
                    mounts.append((each.name, each.mount_path if writes and not each.read_only else None))
    return (_with_data_dirs if share else _with_data_dirs.__wrapped__)(volumes, tuple(mounts))


@lru_cache(maxsize=1024)
def _with_data_dirs(volumes: Volumes, mounts: tuple[tuple[str, str | None], ...]) -> Volumes:
    """Each mount is a volume's name, and the path at which it is written, if it is."""
    paths: dict[str, list[str]] = {name: [] for name, _ in mounts}
    for name, path in mounts:
        if path is not None:
            paths[name].append(path)
    data = tuple(name for name in volumes.disk_dirs if may_hold_data(name, paths.get(name)))
    return msgspec.structs.replace(volumes, data_dirs=data)


class _Source(msgspec.Struct, rename="camel"):
    claim_name: str = ""
    medium: str = ""


@lru_cache(maxsize=1024)
def _shared_volumes(json: bytes) -> Volumes:
    found: dict[str, list[tuple[str, _Source]]] = {kind: [] for kind in _VOLUME_TYPES}
    for volume in wire.without_nulls(msgspec.json.decode(json)):
        for kind in _VOLUME_TYPES.intersection(volume):
            found[kind].append((str(volume.get("name")), msgspec.convert(volume[kind], _Source)))
    return Volumes(
        claims=tuple(source.claim_name for _, source in found["persistentVolumeClaim"]),
        ephemeral=tuple(name for name, _ in found["ephemeral"]),
        in_tree=tuple(kind for kind in sorted(IN_TREE_DISKS) if found[kind]),
        disk_dirs=tuple(name for name, source in found["emptyDir"] if not source.medium),
        empty_dir=bool(found["emptyDir"]),
        host_path=bool(found["hostPath"]),
    )


def _device_claims(claims: tuple[wire.ResourceClaim, ...], status: wire.PodStatus) -> tuple[DeviceClaim, ...]:
    made = {each.name: each.resource_claim_name for each in status.resource_claim_statuses}
    sources = ((each.name, each.source or each) for each in claims)
    found = [
        DeviceClaim(
            name, source.resource_claim_name or made.get(name, ""), source.resource_claim_template_name
        )
        for name, source in sources
    ]
    if extended := status.extended_resource_claim_status:
        found.append(DeviceClaim("", extended.resource_claim_name, extended=True))
    return tuple(found)
