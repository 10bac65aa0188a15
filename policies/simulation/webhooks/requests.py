"""The requests to the API server that it takes to remove a pod, and to replace it."""

from contextlib import suppress
from typing import NamedTuple

from podspread.policies.errors import InputError
from podspread.policies.model import Labels, Pod
from podspread.policies.model.decoding.decode import template_labels
from podspread.policies.scheduler.snapshot import Snapshot


class Request(NamedTuple):
    operation: str
    resource: str  # Of the core API group, with any subresource after a slash.
    purpose: str  # It follows "blocks".
    namespace: str = ""  # Empty for a cluster-scoped object.
    labels: tuple[Labels, ...] = ()  # Each set of labels that the object may have. Empty if that is unknown.
    is_retried: bool = True


TAINTING = (
    Request("UPDATE", "nodes/status", "marking the node as unreachable"),
    Request("UPDATE", "nodes", "the taint that evicts the old pod"),
)


def deletion(pod: Pod, *, node_removed: bool) -> tuple[Request, ...]:
    """A controller gives the pod the condition DisruptionTarget, and deletes it only if that worked.

    The pod garbage collector keeps trying. Eviction for a taint gives up within a second.
    """
    purpose = "the old pod's deletion" + ("" if node_removed else ", which Kubernetes does not try again")
    return (
        Request("UPDATE", "pods/status", purpose, pod.namespace, (pod.labels,), is_retried=node_removed),
        Request("DELETE", "pods", purpose, pod.namespace, (pod.labels,), is_retried=node_removed),
    )


def eviction(pod: Pod) -> Request:
    """A webhook sees the Eviction, which has none of the pod's labels."""
    return Request("CREATE", "pods/eviction", "the pod's eviction", pod.namespace, ({},))


def creation(old: Pod, snapshot: Snapshot) -> Request:
    """A webhook may see the template's labels alone, or also those that others added to the old pod."""
    labels = [old.labels]
    with suppress(InputError):  # Simulating the replacement reports it.
        if old.controller and (owner := snapshot.owner(old.controller)) and owner.template:
            labels.append(template_labels(owner.template))
    return Request("CREATE", "pods", "the new pod's creation", old.namespace, tuple(labels))


def binding(pod: Pod) -> Request:
    """A webhook sees the Binding, which has none of the pod's labels."""
    return Request("CREATE", "pods/binding", "the new pod's scheduling", pod.namespace, ({},))
