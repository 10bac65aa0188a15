"""What Kubernetes does about nodes that stop answering, and to the pods on them."""

from collections import defaultdict

from podspread.policies import names
from podspread.policies.model import Node, NodeSet, Spec, Taint, Toleration
from podspread.policies.model.nodes.domains import OLDER_ZONE
from podspread.policies.scheduler.snapshot import Snapshot

UNREACHABLE = "node.kubernetes.io/unreachable"
NO_SCHEDULE = Taint(UNREACHABLE, "NoSchedule")

_NO_EXECUTE = Taint(UNREACHABLE, "NoExecute")
# Of each pair of labels, the node controller prefers the older one.
_REGION = ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region")
_ZONE = (OLDER_ZONE, names.ZONE)
# The defaults of kube-controller-manager's --unhealthy-zone-threshold and --large-cluster-size-threshold.
_UNHEALTHY_SHARE = 0.55
_LARGEST_SMALL_ZONE = 50
# The defaults of Cluster Autoscaler's --max-total-unready-percentage and --ok-total-unready-count.
_AUTOSCALER_SHARE = 0.45
_AUTOSCALER_COUNT = 3


class NodeController:
    def __init__(self, snapshot: Snapshot) -> None:
        self._nodes = snapshot.nodes
        self._unready = self._nodes - self._nodes.having(_is_ready)
        zones = defaultdict(list)
        for node in self._nodes:
            zones[_label(node, *_REGION), _label(node, *_ZONE)].append(node.name)
        self._small_zones = [self._nodes.named(it) for it in zones.values() if len(it) <= _LARGEST_SMALL_ZONE]

    def halted(self, lost: NodeSet) -> NodeSet:
        """The lost nodes whose pods are never evicted: most of a small zone is down, but not all of it."""
        halted, down = lost.none(), lost | self._unready
        for zone in self._small_zones:
            if 2 < (count := len(zone & down)) < len(zone) and count / len(zone) >= _UNHEALTHY_SHARE:
                halted |= zone & lost
        return halted

    def never_evicts(self, spec: Spec) -> bool:
        """Whether the pod tolerates an unreachable node with no time limit."""
        found = _toleration(spec)
        return found is not None and found.seconds is None

    def stops_autoscaler(self, lost: NodeSet) -> bool:
        down = len(lost | self._unready)
        return down > _AUTOSCALER_COUNT and down > _AUTOSCALER_SHARE * len(self._nodes)


def _toleration(spec: Spec) -> Toleration | None:
    """The first that matches is the one that counts."""
    return next((each for each in spec.tolerations if each.tolerates(_NO_EXECUTE)), None)


def _label(node: Node, preferred: str, otherwise: str) -> str | None:
    return node.labels.get(preferred, node.labels.get(otherwise))


def _is_ready(node: Node) -> bool:
    return node.ready
