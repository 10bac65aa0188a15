"""A test's handle on the sandbox. Everything that the test creates is removed when it ends."""

import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tests.sandbox import objects
from tests.sandbox.audit import AuditLog, Request
from tests.sandbox.availability import Availability
from tests.sandbox.client import ApiError
from tests.sandbox.control_plane import ControlPlane
from tests.sandbox.endpoints import Endpoints
from tests.sandbox.helm import Values
from tests.sandbox.kubelet import READY_AFTER, Kubelet, taints_for
from tests.sandbox.release import Release
from tests.sandbox.sweeping import sweep
from tests.sandbox.tools import FRUGAL_GO, tool
from tests.sandbox.waiting import reporting, wait_for


class Cluster:
    """A context manager. A `workload` is the dict of a Deployment, StatefulSet or the like."""

    def __init__(self, control_plane: ControlPlane, kubelet: Kubelet, *, keep=()):
        self.control_plane, self.kubelet, self._keep = control_plane, kubelet, set(keep)
        self.api, self.kubeconfig = control_plane.api, control_plane.kubeconfig
        self.audit = AuditLog(control_plane.folder / "audit.log")
        self._stack = ExitStack()

    def __enter__(self):
        self.control_plane.check_alive()
        self._stack.callback(self.sweep)
        self._stack.enter_context(reporting(self.describe))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def sweep(self) -> None:
        self.kubelet.reset()
        sweep(self.api, keep=self._keep)

    def install(self, *values: Values, wait=True, **options) -> Release:
        """Install the chart for this test alone. Takes the keywords of `Release`."""
        release = self._stack.enter_context(Release(self.control_plane, **options))
        release.upgrade(*values, wait=wait)
        return release

    def create(self, body: dict) -> dict:
        return self.api.create(body)

    def add_nodes(self, *names: str, **options) -> None:
        """Takes the keywords of `objects.node`."""
        for name in names:
            self.create(objects.node(name, **options))

    def add_namespace(self, name: str, **options) -> str:
        """Takes the keywords of `objects.namespace`."""
        self.create(objects.namespace(name, **options))
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        with suppress(ApiError):  # Its controller was faster.
            self.api.call("POST", self.api.path("ServiceAccount", "", name), account)
        return name

    def add_priority_class(self, name: str, value: int) -> str:
        kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        self.create(kind | {"metadata": {"name": name}, "value": value})
        wait_for(lambda: not self.api.refusal(objects.pod("probe", priorityClassName=name)))
        return name

    def add_account(self, name: str, rules: list[dict]) -> Path:
        """The kubeconfig of a new account in `default`, once the authorizer knows of these rights."""
        account = {"name": name, "namespace": "default"}
        self.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        self.create(rbac | {"kind": "ClusterRole", "rules": rules})
        role, subject = {"kind": "ClusterRole", "name": name}, account | {"kind": "ServiceAccount"}
        self.create(rbac | {"kind": "ClusterRoleBinding", "roleRef": role, "subjects": [subject]})
        verb, group, resource = (rules[0][key][0] for key in ("verbs", "apiGroups", "resources"))
        asked = {"verb": verb, "group": group, "resource": resource}
        review = {"spec": {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": asked}}
        path = self.api.path("SubjectAccessReview")
        wait_for(lambda: self.api.call("POST", path, review)["status"]["allowed"])
        return self.control_plane.kubeconfig_for("default", name)

    def opt_in(self, namespace: str, policy: str | None = "default") -> None:
        self.api.patch("Namespace", namespace, {"metadata": {"labels": {objects.POLICY: policy}}})

    def place(self, workload: dict, counts: dict[str, int], *, ready=True) -> dict:
        """Create a workload and bind the given number of replicas to each node. Its template is unchanged."""
        nodes = list(Counter(counts).elements())
        with self.control_plane.scheduler_paused():
            made = self.create(workload | {"spec": workload["spec"] | {"replicas": len(nodes)}})
            self.bind(made, nodes)
        return self.wait_until_whole(made) if ready else made

    def bind(self, workload: dict, nodes: list[str]) -> None:
        """Bind the workload's next pods to these nodes. The scheduler must be paused or unable to."""
        nodes = list(nodes)
        while nodes:
            for pod in wait_for(lambda: self._unbound(workload), "the workload's next pods")[: len(nodes)]:
                self.bind_pod(pod, nodes.pop(0))

    def bind_pod(self, pod: dict, node: str) -> None:
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": name},
            "target": {"name": node},
        }
        self.api.call("POST", self.api.path("Pod", name, namespace, "binding"), binding)

    def scale(self, workload: dict, replicas: int) -> dict:
        return self.patch(workload, {"spec": {"replicas": replicas}})

    def patch(self, item: dict, patch: dict | list) -> dict:
        return self.api.patch(
            item["kind"], item["metadata"]["name"], patch, item["metadata"].get("namespace", "")
        )

    def annotate(self, item: dict, annotations: dict) -> dict:
        return self.patch(item, {"metadata": {"annotations": annotations}})

    def refresh(self, item: dict) -> dict | None:
        return self.api.get(item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", ""))

    def set_ready(self, node: str, ready: bool) -> None:
        """Set a node's Ready condition. An unready node is tainted and its pods turn unready."""
        status = {"conditions": [objects.condition("Ready", ready)]}
        self.api.patch("Node", node, {"status": status}, subresource="status", strategic=True)
        self._wait_for_taints(node)

    def cordon(self, node: str, cordoned=True) -> None:
        self.api.patch("Node", node, {"spec": {"unschedulable": cordoned}})
        self._wait_for_taints(node)

    def kubectl(self, *words: str) -> str:
        """Run the real kubectl. Raises CalledProcessError."""
        environment = FRUGAL_GO | {"HOME": str(self.control_plane.folder), "KUBECONFIG": str(self.kubeconfig)}
        command = [tool("kubectl"), *words]
        return subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT, text=True)

    def set_pod_ready(self, pod: dict, ready: bool) -> None:
        self.annotate(pod, {READY_AFTER: "0" if ready else "never"})
        wait_for(lambda: objects.is_ready(self.refresh(pod)) == ready)

    def pods(self, workload: dict, *, terminating=False) -> list[dict]:
        pods = self.api.list("Pod", workload["metadata"]["namespace"], labels=objects.selector_of(workload))
        return [pod for pod in pods if terminating or not objects.is_terminating(pod)]

    def by_node(self, workload: dict) -> dict[str, int]:
        """Count the Ready replicas on each node that has any."""
        return dict(Counter(pod["spec"]["nodeName"] for pod in self.pods(workload) if objects.is_ready(pod)))

    def by_zone(self, workload: dict) -> dict[str, int]:
        """Count the Ready replicas in each zone that has any."""
        zones = {
            it["metadata"]["name"]: it["metadata"]["labels"].get(objects.ZONE) for it in self.api.list("Node")
        }
        return dict(Counter(zones[node] for node in Counter(self.by_node(workload)).elements()))

    def wait_until_whole(self, workload: dict) -> dict:
        """Wait until the workload has exactly its replicas, all are Ready, and its status says so."""
        return wait_for(lambda: self._whole(workload), f"{workload['metadata']['name']} to be whole")

    def record_availability(self, workload: dict) -> Availability:
        return self._stack.enter_context(Availability(self.api, workload))

    def record_endpoints(self, workload: dict, **options) -> Endpoints:
        """Give the workload a Service of its name. Unless it is DNS, it must declare no port."""
        name, namespace = workload["metadata"]["name"], workload["metadata"]["namespace"]
        service = objects.service(name, namespace, selector=workload["spec"]["selector"]["matchLabels"])
        return self._stack.enter_context(Endpoints(self.api, self.create(service), **options))

    def evictions(self, namespace="") -> list[Request]:
        """The evictions granted during this test, from the audit log."""
        return self.audit.evictions(namespace)

    def events(self, namespace="", *, reason="") -> list[dict]:
        return self.api.list("Event", namespace, fields=f"reason={reason}" if reason else "")

    def describe(self) -> str:
        pods = [_summary(pod) for pod in self.api.list("Pod")[:60]]
        warnings = [
            f"  {it['reason']}: {it.get('message')}"
            for it in self.events()
            if it["type"] == "Warning"
            and it["reason"] != "FailedToUpdateEndpointSlices"  # The chart's pods are on loopback.
        ]
        evicted = [f"  {it.namespace}/{it.name}: {it.status}" for it in self.audit.eviction_attempts()]
        refused = sorted({f"  {it.user} {it.verb} {it.uri}" for it in self.audit.forbidden()})
        sections = {
            "Pods": pods,
            "Warnings": warnings[-10:],
            "Evictions": evicted[-30:],
            "Forbidden": refused[:10],
        }
        return "\n".join(f"{title}:\n" + "\n".join(lines) for title, lines in sections.items() if lines)

    def _whole(self, workload: dict) -> dict | None:
        current, pods = self.refresh(workload), self.pods(workload, terminating=True)
        status, replicas = current["status"], current["spec"]["replicas"]
        counts = {len(pods), sum(map(objects.is_ready, pods)), status.get("availableReplicas", 0)}
        observed = status.get("observedGeneration") == current["metadata"]["generation"]
        rolling = current["kind"] == "Deployment" and status.get("updatedReplicas", 0) != replicas
        return current if observed and counts == {replicas} and not rolling else None

    def _unbound(self, workload: dict) -> list[dict]:
        return [pod for pod in self.pods(workload) if "nodeName" not in pod["spec"]]

    def _wait_for_taints(self, name: str) -> None:
        wait_for(lambda: (node := self.api.get("Node", name))["spec"].get("taints", []) == taints_for(node))


@contextmanager
def own_cluster(version: str | None = None, **options):
    """Start a new control plane, and yield a `Cluster` on it. Takes the keywords of `ControlPlane`."""
    with (
        ControlPlane(version, **options) as control_plane,
        Kubelet(control_plane.api, control_plane.network) as kubelet,
        Cluster(control_plane, kubelet) as cluster,
    ):
        yield cluster


def _summary(pod: dict) -> str:
    state = "Terminating" if objects.is_terminating(pod) else pod["status"]["phase"]
    state = "Ready" if objects.is_ready(pod) else state
    return "  {namespace}/{name} {} {}".format(state, pod["spec"].get("nodeName", ""), **pod["metadata"])
