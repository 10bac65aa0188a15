"""Nodes that an autoscaler is yet to add. Each is taken to be like one that exists."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Config
from podspread.policies.model import Node, NodeSet, Pod, Requirement
from podspread.policies.model.selectors import NodeTerm
from podspread.policies.model.spec import CORDON
from podspread.policies.scheduler.filters.affinity import InterPodAffinity
from podspread.policies.scheduler.filters.resources import needs_of
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.selection.daemons import belongs_to_node
from podspread.policies.simulation.preemption import fits_without

_SAMPLE = 20  # A new node is taken to resemble one of this many nodes of its kind.


def new_node_name(number: int) -> str:
    """No real node can have such a name."""
    return f"(new node {number})"


def is_new(node: Node) -> bool:
    return node.name.startswith("(")


def node_like(model: Node, name: str, *, meeting: Iterable[Requirement] = ()) -> Node:
    """An empty, Ready and schedulable copy of a node, with its labels changed to meet these rules."""
    labels = {**model.labels, names.HOSTNAME: name}
    for unmet in (it for it in meeting if not it.accepts(model.labels.get(it.key))):
        if unmet.accepts(None):
            labels.pop(unmet.key, None)
        else:
            labels[unmet.key] = unmet.values[0] if unmet.values else ""
    return replace(
        model,
        name=name,
        labels=labels,
        taints=tuple(each for each in model.taints if each != CORDON),
        cordoned=False,
        cordoned_at=0,
        terminating=False,
        ready=True,
        ready_changed=0,
    )


def made_for(pod: Pod, node: Node) -> Node:
    """The node as an autoscaler adds it for one pod. Its size is unknown, so it has room for no other."""
    tolerated = (taint for taint in node.taints if any(it.tolerates(taint) for it in pod.spec.tolerations))
    return replace(node, taints=tuple(tolerated), allocatable=needs_of(pod))


def closed_domains(pod: Pod, coming: Sequence[Node], snapshot: Snapshot) -> tuple[Requirement, ...]:
    """What required anti-affinity and spread ask of a new node. Each of `coming` will hold such a pod."""
    repelled = snapshot.filter(InterPodAffinity).closed_domains(pod)
    crowded = snapshot.filter(TopologySpread).closed_domains(pod, coming)
    return (*repelled, *crowded)


def could_come_for(pod: Pod, required: Iterable[Requirement]) -> bool:
    """Whether any labels would meet both these rules and the pod's own on nodes."""
    always = (*required, *pod.spec.node_selector.requirements)
    return any(
        _a_new_node_could_meet((*always, *term.match_expressions))
        for term in pod.spec.node_terms or [NodeTerm()]
        if all(each.operator != "In" for each in term.match_fields)
    )


def _a_new_node_could_meet(rules: Sequence[Requirement]) -> bool:
    """Its hostname is one that no rule names. `Gt` and `Lt` are taken to be met."""

    def has_a_value(key: str) -> bool:
        on_key = [it for it in rules if it.key == key and it.operator not in ("Gt", "Lt")]
        named = [] if key == names.HOSTNAME else [value for it in on_key for value in it.values]
        return any(all(it.accepts(value) for it in on_key) for value in (None, new_node_name(0), *named))

    return all(map(has_a_value, {each.key for each in rules}))


def fits_a_new_node(pod: Pod, like: NodeSet, snapshot: Snapshot, config: Config) -> bool:
    """Whether the pod would fit beside the daemons of a node like one of these. Raises CannotPredict."""
    if not like:  # There is no node to try, so rule out what could tie the pod to the existing ones.
        return not (pod.volumes.claims or pod.spec.affinity or pod.device_claims)

    def fits(node: Node) -> bool:
        others = (
            it for it in snapshot.pods.on(node.name) if it.terminating or not belongs_to_node(it, config)
        )
        return fits_without(others, pod, node, snapshot)

    return any(map(fits, islice(like, _SAMPLE)))


@contextmanager
def with_nodes(nodes: Iterable[Node], snapshot: Snapshot) -> Iterator[None]:
    """A fork in which the cluster has these nodes too. Enter it outside any other fork."""
    with ExitStack() as stack:
        for node in nodes:
            snapshot.put(node)
            stack.callback(snapshot.drop, node)
        with snapshot.fork():
            yield
