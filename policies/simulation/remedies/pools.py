"""The kinds of node that a cluster could get more of, and what a new node of each would be."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property, reduce
from operator import or_

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import Node, NodeSet, Object, Pod
from podspread.policies.model.decoding.decode import from_dict
from podspread.policies.model.nodes.domains import is_virtual, zone_of
from podspread.policies.scheduler.filters.resources import needs_of
from podspread.policies.scheduler.filters.volumes.drivers import CSI_NODE
from podspread.policies.selection.daemons import is_daemon
from podspread.policies.simulation.new_nodes import is_new, node_like
from podspread.policies.workloads.scope import Scope

_POOL_LABELS = (
    *names.KARPENTER_POOLS,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "vke.vultr.com/node-pool",
    "ibm-cloud.kubernetes.io/worker-pool-name",
    "alibabacloud.com/nodepool-id",
    "worker.gardener.cloud/pool",
    "hypershift.openshift.io/nodePool",
    "hcloud/node-group",
    "nodepool",  # OVHcloud
)
_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")


class Pools:
    """Holds for as long as the snapshot's nodes stay the same."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._room: dict[str, Counter[str]] = {}

    def models(self, nodes: NodeSet) -> list[Node]:
        """One of each kind among the nodes: alike in pool, type, zone, taints and size."""
        return [next(iter(kind & nodes)) for kind in self._kinds_among(nodes)]

    def kindred(self, nodes: NodeSet) -> NodeSet:
        """All the nodes that are of the same kind as one of these."""
        return reduce(or_, self._kinds_among(nodes), nodes.none())

    def _kinds_among(self, nodes: NodeSet) -> list[NodeSet]:
        return [kind for kind in self._kinds if kind.bits & nodes.bits]

    def room_on_a_new(self, model: Node) -> Counter[str]:
        """What its daemons leave."""
        if model.name not in self._room:
            room = self._room[model.name] = Counter(model.allocatable)
            for pod in _daemons_on(model, self._scope):
                room.subtract(needs_of(pod))
        return self._room[model.name]

    @cached_property
    def _kinds(self) -> list[NodeSet]:
        nodes = self._scope.snapshot.nodes
        kinds: dict[Hashable, list[str]] = {}
        for node in nodes:
            if node.ready and not (is_virtual(node) or is_new(node)):
                size = node.allocatable.get("cpu"), node.allocatable.get("memory", 0) >> 30, *node.allocatable
                kinds.setdefault((_traits(node), node.taints, size), []).append(node.name)
        return list(map(nodes.named, kinds.values()))


def new_node(model: Node, name: str, scope: Scope) -> Iterator[Object]:
    """A node like the model, with its storage drivers and its daemon pods."""
    # A label that names the node, as a local volume's topology key does, would name the new one.
    labels = {key: name if value == model.name else value for key, value in model.labels.items()}
    yield node_like(replace(model, labels=labels), name)
    if drivers := scope.snapshot.get(CSI_NODE, model.name):
        yield from_dict(drivers | {"metadata": drivers["metadata"] | {"name": name}})
    for pod in _daemons_on(model, scope):  # They take room, but are not counted on to serve anything.
        yield replace(
            pod, name=f"{pod.name} {name}", node=name, controller=None, annotations={}, ready_since=None
        )


def in_words(model: Node, count: int) -> str:
    """Such as "2 m6i.xlarge in pool data, zone b"."""
    pool, instance_type, zone = _traits(model)
    what = instance_type or ("node" if count == 1 else "nodes")
    like = "" if pool and instance_type else f" like {model.name}"
    where = ", ".join(f"{noun} {name}" for noun, name in (("pool", pool), ("zone", zone)) if name)
    return f"{count:,} {what}{like}{' in ' * bool(where)}{where}"


def _traits(node: Node) -> tuple[str | None, str | None, str | None]:
    def first(keys: tuple[str, ...]) -> str | None:
        return next(filter(None, map(node.labels.get, keys)), None)

    return first(_POOL_LABELS), first(_TYPE_LABELS), zone_of(node)


def _daemons_on(node: Node, scope: Scope) -> list[Pod]:
    running = (pod for pod in scope.snapshot.pods.on(node.name) if not pod.terminating)
    return [pod for pod in running if names.MIRROR in pod.annotations or is_daemon(pod, scope.config)]
