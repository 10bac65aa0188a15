"""The least that serves OpenReports' Report or PolicyReport."""

from podspread.policies.kinds import Kind
from tests.sandbox.waiting import wait_for


def serve(cluster, kind: Kind) -> None:
    group, version = kind.api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    named = {"kind": "CustomResourceDefinition", "metadata": {"name": f"{kind.plural}.{group}"}}
    made = cluster.create({"apiVersion": "apiextensions.k8s.io/v1", "spec": spec} | named)
    wait_for(lambda: cluster.refresh(made)["status"]["acceptedNames"]["kind"])
    wait_for(lambda: f"{kind.plural}.{group}" in cluster.kubectl("api-resources", "-o", "name"))
