"""ValidatingAdmissionPolicies that stand in for a cluster's policy engine."""

from tests.sandbox import objects
from tests.sandbox.cluster import Cluster
from tests.sandbox.waiting import wait_for

DENIED = "the sandbox's policy denies this pod"
_PROBE = "policy-probe"


def deny_pods(cluster: Cluster, namespace: str, *, when: str = "true") -> None:
    """Deny the creations and updates of a namespace's pods for which a CEL expression holds."""
    allow_pods(cluster, namespace)
    rule = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods"],
    }
    here = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    allowed = f"object.metadata.name != '{_PROBE}' && !({when})"
    spec = {
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": allowed, "message": DENIED}],
    }
    named = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    cluster.create(named | {"kind": "ValidatingAdmissionPolicy", "spec": spec})
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    cluster.create(named | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
    wait_for(lambda: not _admits_probe(cluster, namespace), "the policy to take effect")


def allow_pods(cluster: Cluster, namespace: str) -> None:
    for kind in ("ValidatingAdmissionPolicyBinding", "ValidatingAdmissionPolicy"):
        cluster.api.delete(kind, namespace)
    wait_for(lambda: _admits_probe(cluster, namespace), "the policy to be gone")


def _admits_probe(cluster: Cluster, namespace: str) -> bool:
    return not cluster.api.refusal(objects.pod(_PROBE, namespace))
