"""Empties a cluster between tests, much faster than its own controllers would."""

from contextlib import suppress
from functools import partial

from tests.sandbox.client import ApiError, Client
from tests.sandbox.kubelet import CHART_NODE
from tests.sandbox.waiting import wait_for

LASTING_NAMESPACES = {"default", "kube-system", "kube-public", "kube-node-lease"}

# Owners come before what they own, or it would be made again.
_WORKLOADS = ["Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicationController", "ReplicaSet", "Pod"]
_LEFT_BY_CONTROLLERS = ["ControllerRevision", "PersistentVolumeClaim", "Event"]
_LEFT_BY_HELM = [
    "ConfigMap",
    "Lease",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
]


def sweep(api: Client, *, keep: set[str]) -> None:
    """Remove what `api` created, all nodes and all workloads, except in the namespaces of `keep`."""
    names = {it["metadata"]["name"] for it in api.list("Namespace")} - keep
    doomed = names - LASTING_NAMESPACES
    created, api.created = api.created, []
    for reference in reversed(created):
        if reference["kind"].split(".")[0] not in ["Namespace", "Node", *_WORKLOADS]:
            _remove(api, **reference)
    kinds = [*_WORKLOADS, *_LEFT_BY_CONTROLLERS, *(["ResourceClaim"] if "ResourceClaim" in api.kinds else [])]
    wait_for(lambda: not sum(_empty(api, kind, names) for kind in kinds), "the cluster to empty")
    for name in doomed:
        with suppress(ApiError):  # Terminating already.
            api.delete("Namespace", name)
    for kind in ["Event", *_LEFT_BY_HELM, "EndpointSlice"] if doomed else []:
        _empty(api, kind, doomed)
    _finalize(api, sorted(doomed))
    for name in LASTING_NAMESPACES - keep:
        _strip(api, name)
    api.delete_all("Node", fields=f"metadata.name!={CHART_NODE}" if keep else "")


def _empty(api: Client, kind: str, namespaces: set[str]) -> int:
    """Delete a kind from these namespaces, and say how many there were."""
    found = [it["metadata"] for it in api.list(kind) if it["metadata"]["namespace"] in namespaces]
    for namespace in {it["namespace"] for it in found}:
        api.delete_all(kind, namespace)
    for metadata in found:
        if metadata.get("finalizers"):
            _remove(api, kind=kind, name=metadata["name"], namespace=metadata["namespace"])
    return 0 if kind == "Event" else len(found)  # Events keep coming for a while.


def _remove(api: Client, *, kind: str, name: str, namespace: str) -> None:
    if not api.delete(kind, name, namespace, grace=0):
        return
    if kind.startswith("CustomResourceDefinition"):  # Its finalizer removes the custom objects.
        wait_for(lambda: not api.get(kind, name))
        return
    with suppress(ApiError):  # Gone, as it had no finalizer.
        api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)


def _finalize(api: Client, names: list[str]) -> None:
    """Admission's cache must drop them too, or it would call the next namespace of that name terminating."""
    for name in names:
        body = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        api.call("PUT", api.path("Namespace", name, subresource="finalize"), body | {"spec": {}})
    if names:
        cached = partial(api.call, "GET", api.path("Namespace"), resourceVersion="0")
        wait_for(lambda: {it["metadata"]["name"] for it in cached()["items"]}.isdisjoint(names))
        probe = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": names[-1]}}
        wait_for(lambda: "not found" in api.refusal(probe), "admission to see that the namespaces are gone")


def _strip(api: Client, name: str) -> None:
    metadata = api.get("Namespace", name)["metadata"]
    if len(metadata["labels"]) > 1 or metadata.get("annotations"):
        api.patch("Namespace", name, {"metadata": {"labels": None, "annotations": None}})
