"""Counts the chosen pods and the room in each zone, and follows the cluster one change at a time."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from operator import attrgetter

from podspread.policies import names
from podspread.policies.model import Namespace, Node, Object, Pod, Taint
from podspread.policies.model.annotations.leaving import leaving_of
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.model.nodes.draining import (
    is_ailing,
    is_draining,
    is_passing,
    is_shifted_away,
    takes_moves,
)
from podspread.policies.model.nodes.node_set import BLOCKING
from podspread.policies.model.nodes.spot import PROVIDERS_SPOT_KEYS
from podspread.policies.skew.zones.shares import Shares
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import is_job

_COUNTED_BY = attrgetter("node", "terminating", "finished", "controller", "labels", "annotations")
_OUT_ABOVE = 5  # A zone is out if more than one in so many of its CPUs is.


def counted_zone(node: Node | None) -> str | None:
    """The node's zone, if its room and its pods count: any pod may use it, and it is going to stay."""
    if not node or _is_out(node) or not takes_moves(node) or is_ailing(node):
        return None
    return _general_zone(node)


def counts(node: Node) -> bool:
    return counted_zone(node) is not None


class ZoneTally:
    """Making one reads every pod. After that, a change costs only as much as what changed."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._by_node: Counter[str] = Counter()  # Also for nodes that do not count, as they may come to.
        self._pods: Counter[str] = Counter()
        self._room: Counter[str] = Counter()
        self._out: Counter[str] = Counter()  # The room of nodes that are down, or being drained.
        self._by_node.update(self._nodes_of(scope.snapshot.pods))
        for node in scope.snapshot.nodes:
            self._count_node(node, 1)

    @property
    def shares(self) -> Shares:
        room = dict(sorted(self._room.items()))
        return Shares({zone: self._pods[zone] for zone in room}, room)

    @property
    def zones_out(self) -> list[str]:
        """The zones of which more than a fifth is down, or being drained."""
        return sorted(zone for zone, out in self._out.items() if out * _OUT_ABOVE > out + self._room[zone])

    def zone_of(self, pod: Pod | None) -> str | None:
        """Where the pod is counted, if anywhere."""
        is_counted = pod and any(self._nodes_of([pod]))
        return counted_zone(self._scope.snapshot.node(pod.node)) if pod and is_counted else None

    @contextmanager
    def following(self, old: Object | None, new: Object | None) -> Iterator[None]:
        """Change the snapshot from `old` to `new` within the block."""
        if isinstance(old, Pod) and isinstance(new, Pod) and _COUNTED_BY(old) == _COUNTED_BY(new):
            old = new = None  # Most changes are to a pod's readiness.
        choosing = (old or new) if _policy_label(old) != _policy_label(new) else None
        self._count(old, choosing, -1)
        yield
        self._count(new, choosing, 1)

    def _count(self, obj: Object | None, choosing: Object | None, step: int) -> None:
        if isinstance(obj, Node):
            self._count_node(obj, step)
        elif isinstance(obj, Pod) and not obj.finished:
            self._count_pods([obj], step)
        elif isinstance(choosing, Namespace):
            self._count_pods(self._scope.snapshot.pods.within(choosing.name), step)

    def _count_pods(self, pods: Iterable[Pod], step: int) -> None:
        for name in self._nodes_of(pods):
            _add(self._by_node, name, step)
            if zone := counted_zone(self._scope.snapshot.node(name)):
                _add(self._pods, zone, step)

    def _count_node(self, node: Node, step: int) -> None:
        cpu = node.allocatable.get("cpu", 0)
        if zone := counted_zone(node):
            _add(self._room, zone, step * cpu)
            _add(self._pods, zone, step * self._by_node[node.name])
        elif _is_out(node) and (zone := _general_zone(node)):
            _add(self._out, zone, step * cpu)

    def _nodes_of(self, pods: Iterable[Pod]) -> Iterator[str]:
        """The node of each pod that counts."""
        last_key: Hashable = None
        is_chosen = False
        for pod in pods:
            if pod.node and not pod.terminating:
                if (key := pod.equivalence_key()) != last_key:  # Most pods are like the one before.
                    last_key, is_chosen = key, self._is_chosen(pod)
                if is_chosen:
                    yield pod.node

    def _is_chosen(self, pod: Pod) -> bool:
        """A Job's pods come and go, and a surged pod is counted by its replacement."""
        lasts = pod.controller and not is_job(pod.controller) and not leaving_of(pod)
        return bool(lasts and self._scope.policy_of(pod))


def _general_zone(node: Node) -> str | None:
    """None for a node that a taint sets aside, as for GPUs or the control plane."""
    return None if any(map(_sets_aside, node.taints)) else failure_domain(node, names.ZONE)


def _sets_aside(taint: Taint) -> bool:
    """A taint that only says "spot" does not: AKS puts one on every spot node, where most pods may run."""
    return taint.effect in BLOCKING and not is_passing(taint) and taint.key not in PROVIDERS_SPOT_KEYS


def _is_out(node: Node) -> bool:
    return not node.ready or (bool(node.taints) and is_shifted_away(node)) or is_draining(node)


def _policy_label(obj: Object | None) -> str | None:
    return obj.labels.get(names.POLICY) if isinstance(obj, Namespace) else None


def _add(counter: Counter[str], key: str, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]
