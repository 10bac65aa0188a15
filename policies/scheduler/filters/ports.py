"""Whether the host ports that a pod asks for are free on a node."""

from collections import Counter, defaultdict

from podspread.policies.model import HostPort, NodeSet, Pod
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView

_EVERY_ADDRESS = "0.0.0.0"  # To the scheduler, `::` is an address like any other.


class HostPorts(LastingFilter):
    reads_status = False

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._users: Counter[tuple[HostPort, str]] = Counter()
        self._taken: defaultdict[tuple[int, str], dict[str, NodeSet]] = defaultdict(dict)  # Then by address.
        for pod in snapshot.placed_pods():
            if pod.spec.host_ports:
                self.placed(pod)

    def placed(self, pod: Pod) -> None:
        for port in pod.spec.host_ports:
            self._users[port, pod.node] += 1
            node, taken = self.snapshot.nodes.named([pod.node]), self._taken[port.port, port.protocol]
            taken[port.address] = taken.get(port.address, node) | node

    def removed(self, pod: Pod) -> None:
        for port in pod.spec.host_ports:
            self._users[port, pod.node] -= 1
            if not self._users[port, pod.node]:
                del self._users[port, pod.node]
                self._taken[port.port, port.protocol][port.address] -= self.snapshot.nodes.named([pod.node])

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for port in pod.spec.host_ports:
            nodes = self._with_free(port, nodes)
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        port = next(port for port in pod.spec.host_ports if self._with_free(port, nodes) != nodes)
        return f"already has host port {port.port}/{port.protocol} in use"

    def _with_free(self, port: HostPort, nodes: NodeSet) -> NodeSet:
        for address, taken in self._taken.get((port.port, port.protocol), {}).items():
            if address == port.address or _EVERY_ADDRESS in (address, port.address):
                nodes -= taken
        return nodes
