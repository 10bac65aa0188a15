"""The parts of the control plane that run on the cluster's own nodes. A managed one has none."""

from collections.abc import Iterator
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.model import NodeSet, Pod, Selector
from podspread.policies.scheduler.snapshot import Snapshot

_ETCD, _EVENTS, _API_SERVER = "etcd", "the etcd of events", "kube-apiserver"
_ALIKE = (_API_SERVER, "kube-controller-manager", "kube-scheduler")

# Each part's static pods, by their namespace and a label.
_PODS = (
    *((part, "kube-system", "component", part) for part in (_ETCD, *_ALIKE)),  # kubeadm, RKE2
    *((part, "kube-system", "k8s-app", part) for part in _ALIKE),  # kOps
    (_ETCD, "kube-system", "k8s-app", "etcd-manager-main"),
    (_EVENTS, "kube-system", "k8s-app", "etcd-manager-events"),
)
# Where a part has no such pod, as on k3s, the roles of the nodes that run it.
_ROLES = {_ETCD: ("etcd",), _API_SERVER: ("control-plane", "master", "controlplane")}


class Part(NamedTuple):
    name: str
    members: int
    working: NodeSet  # The nodes of the members that are Ready.

    @property
    def needed(self) -> int:
        return self.members // 2 + 1 if self.name in (_ETCD, _EVENTS) else 1


class ControlPlane:
    def __init__(self, snapshot: Snapshot) -> None:
        self._parts = list(_parts(snapshot))

    def failing(self, lost: NodeSet) -> list[Part]:
        """The parts that the loss leaves with too few members. `working` has those that are left."""
        hit = (part._replace(working=part.working - lost) for part in self._parts if part.working & lost)
        return [part for part in hit if len(part.working) < part.needed]

    def may_lose_unseen_etcd(self, lost: NodeSet) -> bool:
        """Whether no etcd shows, and one with a member beside each API server would lose its majority."""
        parts = {part.name: part for part in self._parts}
        if _ETCD in parts or not (servers := parts.get(_API_SERVER)) or not servers.working & lost:
            return False
        return 0 < len(servers.working - lost) <= servers.members // 2


def _parts(snapshot: Snapshot) -> Iterator[Part]:
    static: dict[str, dict[str, Pod]] = {name: {} for name, *_ in _PODS}
    for name, namespace, key, value in _PODS:
        pods = snapshot.pods.matching(namespace, Selector.of({key: value}))
        static[name] |= {pod.node: pod for pod in pods if names.MIRROR in pod.annotations}
    nodes = snapshot.nodes
    for name, by_node in static.items():
        hosts = nodes.named(node for node, pod in by_node.items() if pod.ready_since is not None)
        for role in () if by_node else _ROLES.get(name, ()):
            hosts |= nodes.labelled(f"node-role.kubernetes.io/{role}")
        if hosts:
            yield Part(name, len(by_node) or len(hosts), hosts.where(lambda node: node.ready))
