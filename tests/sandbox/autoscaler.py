"""A stand-in for a node autoscaler, and for the provider that takes spot nodes back."""

import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from tests.sandbox import objects
from tests.sandbox.client import ApiError, Client, Unreachable
from tests.sandbox.informer import Informer
from tests.sandbox.provisioning import Packing, can_do_without, fits, is_spot, name_of, wants_a_node

_SCAN_INTERVAL = 0.2
_UNNEEDED_TIME = 2  # As Cluster Autoscaler's --scale-down-unneeded-time, in seconds.


class Autoscaler:
    """A context manager that adds nodes for a namespace's unschedulable pods, and tells each by an Event.

    A group is a node from `objects.node`, and its new nodes are copies with a number after the name.
    A pod gets a spot node if it may have one, and there is no shortage.
    """

    def __init__(self, api: Client, namespace: str, groups: list[dict]):
        self.added: list[str] = []
        self.consolidated: list[str] = []
        self.disrupted: set[str] = set()  # The names of the pods that were evicted or reclaimed.
        self.consolidates = False  # Whether to remove those of its own nodes that it can do without.
        self._api, self._groups, self._sizes = api, groups, Counter()
        self._pods, self._nodes = Informer(api, "Pod", namespace), Informer(api, "Node")
        self._told: set[str] = set()
        self._unneeded_since: dict[str, float] = {}
        self._shortage, self._booting, self._stopped = False, threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._scan, daemon=True)

    def __enter__(self):
        self._pods.__enter__()
        self._nodes.__enter__()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        self._pods.__exit__()
        self._nodes.__exit__()

    @contextmanager
    def slow(self):
        """A node that is asked for joins only when this ends."""
        with self._booting:
            yield

    @contextmanager
    def shortage(self):
        """No spot node is to be had."""
        self._shortage = True
        try:
            yield
        finally:
            self._shortage = False

    def reclaim(self, *nodes: str) -> None:
        """These nodes go without notice, and their pods with them."""
        self._disrupt(*nodes)  # First, as a pod may lose its endpoint as soon as its Node has gone.
        for node in nodes:
            self._api.delete("Node", node)
        for pod in self._disrupt(*nodes):
            self._api.delete("Pod", name_of(pod), pod["metadata"]["namespace"], grace=0)

    @property
    def is_idle(self) -> bool:
        """Whether it has no node to add, and none that it is about to remove."""
        return not any(map(wants_a_node, self._pods.values())) and not self._unneeded()

    def _disrupt(self, *nodes: str) -> list[dict]:
        """Notes the pods of these nodes as disrupted, and returns them."""
        pods = [pod for node in nodes for pod in self._api.list("Pod", fields=f"spec.nodeName={node}")]
        self.disrupted.update(map(name_of, pods))
        return pods

    def _scan(self) -> None:
        while not self._stopped.wait(_SCAN_INTERVAL):
            with suppress(ApiError, Unreachable):  # The next scan tries again.
                self._scale_up()
                self._scale_down()

    def _offered(self) -> list[dict]:
        """The cheapest first, and then the smallest."""
        groups = (group for group in self._groups if not (self._shortage and is_spot(group)))
        return sorted(groups, key=lambda group: (not is_spot(group), self._sizes[name_of(group)]))

    def _scale_up(self) -> None:
        pods = self._pods.values()
        if not (waiting := list(filter(wants_a_node, pods))):
            return
        # The watch may not have the last new node yet.
        nodes = [_once_ready(node) for node in self._api.list("Node")]
        packing = Packing(nodes, pods)
        for pod in waiting:
            if packing.place(pod):
                continue
            if group := next((each for each in self._offered() if fits(pod, each)), None):
                self._tell(pod, "TriggeredScaleUp", f"pod triggered scale-up: {name_of(group)}")
                packing.add(self._add_node(group), pod)
            else:
                self._tell(pod, "NotTriggerScaleUp", "pod didn't trigger scale-up: no node group fits")

    def _add_node(self, group: dict) -> dict:
        with self._booting:
            name = f"{name_of(group)}{len(self.added) + 1}"
            labels = group["metadata"]["labels"] | {objects.HOSTNAME: name}
            status = group["status"] | {"conditions": [objects.condition("Ready", True)]}
            node = group | {"metadata": {"name": name, "labels": labels}, "status": status}
            self.added.append(name)
            self._sizes[name_of(group)] += 1
            self._api.create(node)
        return node

    def _unneeded(self) -> list[str]:
        """The emptiest first."""
        nodes, pods = self._nodes.values(), self._pods.values()
        held = Counter(pod["spec"].get("nodeName") for pod in pods)
        own = [node for node in nodes if self.consolidates and name_of(node) in self.added]
        own.sort(key=lambda node: held[name_of(node)])
        return [name_of(node) for node in own if can_do_without(node, nodes, pods, self._offered())]

    def _scale_down(self) -> None:
        """One node at a time, and only while every pod is Ready."""
        now, is_calm = time.monotonic(), all(map(objects.is_ready, self._pods.values()))
        self._unneeded_since = {name: self._unneeded_since.get(name, now) for name in self._unneeded()}
        due = [name for name, since in self._unneeded_since.items() if now >= since + _UNNEEDED_TIME]
        if due and is_calm:
            self._remove(due[0])

    def _remove(self, node: str) -> None:
        self._api.patch("Node", node, {"spec": {"taints": [objects.taint("ToBeDeletedByClusterAutoscaler")]}})
        while not self._stopped.wait(_SCAN_INTERVAL):
            if not (pods := self._disrupt(node)):
                self._api.delete("Node", node)
                self.consolidated.append(node)
                return
            for pod in pods:
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name_of(pod)}}
                path = self._api.path("Pod", name_of(pod), pod["metadata"]["namespace"], "eviction")
                with suppress(ApiError):  # It is gone, or its budget says to wait.
                    self._api.call("POST", path, eviction)

    def _tell(self, pod: dict, reason: str, message: str) -> None:
        if (told := f"{pod['metadata']['uid']} {reason}") in self._told:
            return
        self._told.add(told)
        about = {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"generateName": f"{about['name']}.", "namespace": about["namespace"]},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod"} | about,
            "source": {"component": "cluster-autoscaler"},
            "type": "Normal",
            "reason": reason,
            "message": message,
            "lastTimestamp": objects.now(),
        }
        self._api.create(event)


def _once_ready(node: dict) -> dict:
    taints = [it for it in node["spec"].get("taints", []) if it["key"] != "node.kubernetes.io/not-ready"]
    return node | {"spec": {"taints": taints}} if objects.holds(node, "Ready") else node
