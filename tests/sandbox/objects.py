"""Builders of Kubernetes objects, as plain dicts that a test may change further before creating them."""

from datetime import UTC, datetime

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
POLICY = "podspread.dev/policy"

FROM_NAME = object()


def node(
    name, *, zone=FROM_NAME, labels=None, annotations=None, taints=(), cpu="16", memory="64Gi", pods=110
):
    """A Ready node. Its zone is the first letter of its name, unless given; None is no zone."""
    zone = name[0] if zone is FROM_NAME else zone
    standard = {HOSTNAME: name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    labels = standard | ({ZONE: zone} if zone else {}) | (labels or {})
    room = {"cpu": str(cpu), "memory": memory, "pods": str(pods), "ephemeral-storage": "100Gi"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations or {}},
        "spec": {"taints": list(taints)},
        "status": {"capacity": room, "allocatable": dict(room), "conditions": [condition("Ready", True)]},
    }


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def namespace(name, *, policy=None, labels=None, annotations=None):
    labels = (labels or {}) | ({POLICY: policy} if policy else {})
    metadata = {"name": name, "labels": labels, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def template(name, *, cpu="500m", labels=None, annotations=None, **spec):
    """A pod template labelled `app: NAME`. Other keywords go into its spec: `nodeSelector={...}`."""
    container = {
        "name": "main",
        "image": "example.invalid/app:1",
        "resources": {"requests": {"cpu": str(cpu)}},
    }
    return {
        "metadata": {"labels": {"app": name} | (labels or {}), "annotations": annotations or {}},
        "spec": {"containers": [container]} | spec,
    }


def pod(name, namespace="default", **options):
    """A pod without an owner. This and the builders below take the keywords of `template`."""
    made = template(name, **options)
    made["metadata"] |= {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod"} | made


def deployment(name, namespace="default", *, replicas=1, **options):
    return _workload("Deployment", name, namespace, options, replicas=replicas)


def stateful_set(name, namespace="default", *, replicas=1, **options):
    return _workload("StatefulSet", name, namespace, options, replicas=replicas, serviceName=name)


def daemon_set(name, namespace="default", **options):
    return _workload("DaemonSet", name, namespace, options)


def budget(name, namespace="default", *, app=None, **spec):
    """A PodDisruptionBudget for `app: APP` (or NAME): `budget("web", "shop", maxUnavailable=1)`."""
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": app or name}}} | spec,
    }


def service(name, namespace="default", *, selector=None):
    """A Service for `app: NAME`. It is headless, as the sandbox has few addresses for Services."""
    spec = {"selector": selector or {"app": name}, "ports": [{"port": 80}], "clusterIP": "None"}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def spread(app, key, *, when="ScheduleAnyway", max_skew=1):
    """An item of `topologySpreadConstraints`."""
    selector = {"matchLabels": {"app": app}}
    return {"topologyKey": key, "maxSkew": max_skew, "whenUnsatisfiable": when, "labelSelector": selector}


def condition(kind: str, holds: bool):
    return {"type": kind, "status": str(holds), "lastTransitionTime": now()}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def holds(item: dict, kind: str) -> bool:
    """Whether this condition of a pod or node is True."""
    return any(it["type"] == kind and it["status"] == "True" for it in item["status"].get("conditions", []))


def is_terminating(item: dict) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_ready(item: dict) -> bool:
    return holds(item, "Ready") and not is_terminating(item)


def is_unschedulable(pod: dict) -> bool:
    return any(it.get("reason") == "Unschedulable" for it in pod["status"].get("conditions", []))


def required_node_terms(pod: dict) -> list[dict]:
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    return affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [])


def selector_of(workload: dict) -> str:
    selector = workload["spec"]["selector"]
    return ",".join(f"{key}={value}" for key, value in selector.get("matchLabels", selector).items())


def _workload(kind, name, namespace, options, **spec):
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template(name, **options)} | spec,
    }
