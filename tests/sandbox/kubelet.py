"""A stand-in for every node's kubelet and for the node controller. It reports on pods, and runs nothing."""

import math
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

from tests.sandbox import objects
from tests.sandbox.client import ApiError, Client, Unreachable
from tests.sandbox.informer import Informer
from tests.sandbox.network import Network

# Pod annotations, in seconds or "never". Without them a pod is Ready, and gone, at once.
READY_AFTER = "sandbox.test/ready-after"
GONE_AFTER = "sandbox.test/gone-after"

# The pods of this node really run; see runtime.py.
CHART_NODE = "sandbox-chart"

_CORDONED, _NOT_READY = "node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready"


@dataclass
class _Life:
    """What the kubelet remembers of one pod."""

    address: str
    delays: dict
    started: float = field(default_factory=time.monotonic)
    deleted: float | None = None

    def delay(self, pod: dict, annotation: str) -> float:
        value = pod["metadata"].get("annotations", {}).get(annotation, self.delays.get(annotation, 0))
        return math.inf if value == "never" else float(value)


class Kubelet:
    def __init__(self, api: Client, network: Network):
        self._api, self._network = api, network
        self._pods = Informer(api, "Pod", fields="spec.nodeName!=", changed=self._pod_changed)
        self._nodes = Informer(api, "Node", changed=self._node_changed)
        self._node_ready: dict[str, bool] = {}
        self._lives: dict[str, _Life] = {}
        self._delays: dict[str, dict] = {}
        self._due: dict[tuple, float] = {}
        self._wake = threading.Condition()
        self._stopped = False

    def delay(self, namespace: str, *, ready_after=0, gone_after=0) -> None:
        """Set the delays of the pods that start in a namespace from now on, with no change to a template."""
        self._delays[namespace] = {READY_AFTER: ready_after, GONE_AFTER: gone_after}

    def reset(self) -> None:
        self._delays.clear()

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self._nodes)
            stack.enter_context(self._pods)
            self._stack = stack.pop_all()
        threading.Thread(target=self._work, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stack.close()
        with self._wake:
            self._stopped = True
            self._wake.notify()

    def _pod_changed(self, pod: dict) -> None:
        if pod["spec"]["nodeName"] != CHART_NODE:
            self._schedule(self._sync_pod, pod["metadata"]["uid"])

    def _node_changed(self, node: dict) -> None:
        name, ready = node["metadata"]["name"], objects.holds(node, "Ready")
        self._schedule(self._sync_node, node["metadata"]["uid"])
        was_ready, self._node_ready[name] = self._node_ready.get(name, True), ready
        if ready != was_ready:
            for pod in self._pods.values():
                self._pod_changed(pod)

    def _schedule(self, sync, uid: str, at: float = 0) -> None:
        with self._wake:
            self._due[sync, uid] = min(at, self._due.get((sync, uid), math.inf))
            self._wake.notify()

    def _take_due(self) -> list[tuple]:
        with self._wake:
            while not self._stopped:
                now = time.monotonic()
                if due := [task for task, at in self._due.items() if at <= now]:
                    self._due = {task: at for task, at in self._due.items() if at > now}
                    return due
                self._wake.wait(min([*self._due.values(), now + 60]) - now)
            return []

    def _work(self) -> None:
        while due := self._take_due():
            for sync, uid in due:
                try:
                    sync(uid)
                except (ApiError, Unreachable):
                    self._schedule(sync, uid, time.monotonic() + 0.2)

    def _sync_node(self, uid: str) -> None:
        if (node := self._nodes.objects.get(uid)) and (taints := taints_for(node)) != node["spec"].get(
            "taints", []
        ):
            patch = {"metadata": _unchanged(node), "spec": {"taints": taints}}
            self._api.patch("Node", node["metadata"]["name"], patch)

    def _sync_pod(self, uid: str) -> None:
        if (pod := self._pods.objects.get(uid)) is None:
            self._lives.pop(uid, None)
            return
        if uid not in self._lives:
            self._lives[uid] = _Life(
                self._address_for(pod), self._delays.get(pod["metadata"]["namespace"], {})
            )
        life, node_ready = self._lives[uid], self._node_ready.get(pod["spec"]["nodeName"], True)
        if objects.is_terminating(pod):
            life.deleted = life.deleted or time.monotonic()
            if node_ready and self._reached(uid, life.deleted + life.delay(pod, GONE_AFTER)):
                remove(self._api, pod)
        elif pod["status"]["phase"] in ("Pending", "Running"):
            ready = node_ready and self._reached(uid, life.started + life.delay(pod, READY_AFTER))
            report(self._api, pod, address=life.address, ready=ready)

    def _address_for(self, pod: dict) -> str:
        """The reconciler may call a pod that declares a port, so such a pod stays on loopback, DNS aside."""
        has_port = any(each.get("ports") for each in pod["spec"]["containers"])
        is_dns = pod["metadata"].get("labels", {}).get("k8s-app") == "kube-dns"
        return (
            self._network.next_address() if has_port and not is_dns else self._network.next_endpoint_address()
        )

    def _reached(self, uid: str, moment: float) -> bool:
        if time.monotonic() >= moment:
            return True
        self._schedule(self._sync_pod, uid, moment)
        return False


def taints_for(node: dict) -> list[dict]:
    """The node's own taints, and those that Kubernetes gives to a cordoned or unready node."""
    taints = [it for it in node["spec"].get("taints", []) if it["key"] not in (_CORDONED, _NOT_READY)]
    if node["spec"].get("unschedulable"):
        taints.append({"key": _CORDONED, "effect": "NoSchedule"})
    # Only the real node controller taints a node that is unreachable, whose Ready is Unknown.
    if any((it["type"], it["status"]) == ("Ready", "False") for it in node["status"].get("conditions", [])):
        taints += [{"key": _NOT_READY, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
    return taints


def report(api: Client, pod: dict, *, address: str, ready: bool, phase="Running", restarts=0) -> None:
    """Write a pod's status, if it has changed."""
    wanted = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    old = {it["type"]: it["status"] for it in pod["status"].get("conditions", [])}
    changed = [
        objects.condition(kind, holds) for kind, holds in wanted.items() if old.get(kind) != str(holds)
    ]
    old_restarts = sum(it["restartCount"] for it in pod["status"].get("containerStatuses", [])[:1])
    if not changed and (phase, restarts) == (pod["status"]["phase"], old_restarts):
        return
    started = pod["status"].get("startTime") or objects.now()
    state = {"running": {"startedAt": started}}
    if phase != "Running":
        state = {"terminated": {"exitCode": int(phase == "Failed"), "finishedAt": objects.now()}}
    container = {"ready": ready, "restartCount": restarts, "imageID": "", "state": state}
    status = {
        "phase": phase,
        "startTime": started,
        "podIP": pod["status"].get("podIP", address),
        "conditions": [it | {"reason": None, "message": None} for it in changed],
        "containerStatuses": [
            container | {"name": it["name"], "image": it["image"]} for it in pod["spec"]["containers"]
        ],
    }
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    patch = {"metadata": _unchanged(pod), "status": status}
    api.patch("Pod", name, patch, namespace, subresource="status", strategic=True)


def remove(api: Client, pod: dict) -> None:
    metadata = pod["metadata"]
    if metadata.get("deletionGracePeriodSeconds") != 0:  # Else only a finalizer keeps it.
        api.delete("Pod", metadata["name"], metadata["namespace"], grace=0, uid=metadata["uid"])


def _unchanged(item: dict) -> dict:
    return {"resourceVersion": item["metadata"]["resourceVersion"]}
