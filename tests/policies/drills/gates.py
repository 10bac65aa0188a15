"""Admission webhooks for a `Scene`, or for a real cluster."""

from tests import builders as make
from tests.sandbox import objects

NAME_LABEL = "kubernetes.io/metadata.name"


def rule(*resources, operations=("CREATE",), **fields) -> dict:
    core = {"apiGroups": [""], "apiVersions": ["v1"]}
    return core | {"operations": list(operations), "resources": list(resources)} | fields


def exempting(*namespaces) -> dict:
    """A namespaceSelector."""
    return {"matchExpressions": [{"key": NAME_LABEL, "operator": "NotIn", "values": list(namespaces)}]}


def configuration(name, *, kind="Validating", **fields) -> dict:
    """By default it checks every new pod, fails closed, and calls the Service NAME in the namespace NAME."""
    webhook = {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule("pods")],
        "clientConfig": {"service": {"namespace": name, "name": name, "port": 80}},
    }
    api_version = "admissionregistration.k8s.io/v1"
    return make.named(api_version, f"{kind}WebhookConfiguration", name, webhooks=[webhook | fields])


def add_webhook(scene, name, placed, *, cpu="500m", **fields) -> dict:
    scene.add(objects.namespace(name))
    scene.deployment(name, placed, name, cpu=cpu)
    scene.add(objects.service(name, name))
    return scene.add(configuration(name, **fields))
