"""Follows the webhooks through a loss: which go down, whose replacements they block, and which come back."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from podspread.policies.model import NodeSet, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.replicas import ReplicaIndex, Variant
from podspread.policies.simulation.settled import Recovery
from podspread.policies.simulation.webhooks import requests
from podspread.policies.simulation.webhooks.admission import Backend, WebhookRefusal, Webhooks, surest
from podspread.policies.simulation.webhooks.requests import Request
from podspread.policies.simulation.webhooks.webhook import Answer, Webhook
from podspread.policies.workloads.health import Health, Peers, Quorum
from podspread.policies.workloads.peers import find_peers
from podspread.policies.workloads.workload import Workload

_Refusals = dict[Backend, tuple[WebhookRefusal, ...]]


class Backends:
    """Where the webhooks' pods run before any loss, and what each would block. Found once for all losses."""

    def __init__(self, snapshot: Snapshot, replicas: ReplicaIndex, *, nodes_removed: bool) -> None:
        self._snapshot, self._nodes_removed = snapshot, nodes_removed
        self.webhooks = webhooks = Webhooks(snapshot)
        self.down_already = webhooks.down(self._is_ready)
        self.workloads = {it: replicas.workloads_with(webhooks.pods_of(it)) for it in webhooks.backends}
        # A backend goes down only with all of its nodes, so it is filed under any one of them.
        self._by_node: defaultdict[str, list[tuple[Backend, set[str]]]] = defaultdict(list)
        for backend in webhooks.backends:
            if nodes := {pod.node for pod in webhooks.pods_of(backend) if self._is_ready(pod)}:
                self._by_node[min(nodes)].append((backend, nodes))
        self.quorums = _quorums(self.workloads, replicas, snapshot)
        self._selectors = {
            each.objects for it in webhooks.backends for each in it.webhooks if each.objects.requirements
        }
        self._with_conditions = {
            it for it in webhooks.backends if any(each.match_conditions for each in it.webhooks)
        }
        # Replicas that no selector tells apart share their refusals. A match condition may read any label.
        self._by_traits: dict[Hashable, _Refusals] = {}
        self._shared: dict[Variant, _Refusals] = {}
        self._own: defaultdict[Variant, _Refusals] = defaultdict(dict)

    def lost_with(self, lost: NodeSet) -> list[Backend]:
        filed = (each for node in lost for each in self._by_node.get(node.name, ())) if self._by_node else ()
        found = [backend for backend, nodes in filed if all(name in lost for name in nodes)]
        return found + [
            it for it, peers in self.quorums.items() if it not in found and peers.stop_without(lost)
        ]

    def refusals(self, backends: Iterable[Backend], variant: Variant) -> list[WebhookRefusal]:
        """What keeps such a replica from a node while the backends are down."""
        if (shared := self._shared.get(variant)) is None:
            shared = self._shared[variant] = self._by_traits.setdefault(self._traits(variant.sample), {})
        found: list[WebhookRefusal] = []
        for backend in backends:
            known = self._own[variant] if backend in self._with_conditions else shared
            if backend not in known:
                known[backend] = tuple(self.webhooks.refusals_by(backend, self._requests_for(variant.sample)))
            found += known[backend]
        return found

    def _traits(self, pod: Pod) -> Hashable:
        """All that a webhook without match conditions can tell about the pod's requests."""
        labels = requests.creation(pod, self._snapshot).labels if self._selectors else ()
        return pod.namespace, not pod.node, *(each.matches(it) for each in self._selectors for it in labels)

    def _requests_for(self, pod: Pod) -> list[Request]:
        if not pod.node:
            return [requests.binding(pod)]
        return [
            requests.creation(pod, self._snapshot),
            requests.binding(pod),
            *requests.deletion(pod, node_removed=self._nodes_removed),
            *(() if self._nodes_removed else requests.TAINTING),
        ]

    def _is_ready(self, pod: Pod) -> bool:
        return pod.ready_since is not None and self._snapshot.node(pod.node) is not None


class WebhookOutage:
    """The webhooks during one loss. One that was down before it stays down."""

    def __init__(self, backends: Backends, lost: NodeSet) -> None:
        self._backends, self._nodes = backends, lost
        self.lost = backends.lost_with(lost)
        # Whether each is down for good, as far as the loss has been followed. Those that are back are gone.
        self.down = backends.down_already | dict.fromkeys(self.lost, Answer.YES)
        self.blocked: defaultdict[Webhook, dict[Workload, WebhookRefusal]] = defaultdict(dict)  # At any time.

    def refusal(self, variant: Variant) -> WebhookRefusal | None:
        """What blocks such a replica's replacement now. A sure refusal comes before a possible one."""
        found = self._backends.refusals(self.down, variant)
        if self.lost:  # One that is back may have been down at the one moment at which it was asked.
            found += (
                it for it in self._backends.refusals(self._back(), variant) if not it.request.is_retried
            )
        if not found:
            return None
        for each in found:
            blocked = self.blocked[each.webhook]
            if variant.workload not in blocked or each.sure > blocked[variant.workload].sure:
                blocked[variant.workload] = each
        return surest(found, self.down)

    def workloads_of(self, backend: Backend) -> set[Workload]:
        return self._backends.workloads[backend]

    def quorum_of(self, backend: Backend) -> Quorum | None:
        return peers.quorum if (peers := self._backends.quorums.get(backend)) else None

    def returned(self) -> set[Workload]:
        """The workloads of the backends that are back."""
        return {each for backend in self._back() for each in self.workloads_of(backend)}

    def _back(self) -> list[Backend]:
        return [backend for backend in self.lost if backend not in self.down]

    def follow(self, recoveries: Mapping[Workload, Recovery]) -> bool:
        """Brings back the backends whose pods got a node. Says whether that changes any pod's lot."""
        changed = False
        for backend in filter(self.down.__contains__, self.lost):
            stays_down = self._stays_down(backend, recoveries)
            if stays_down < self.down[backend]:
                changed |= any(webhook in self.blocked for webhook in backend.webhooks)
                self.down[backend] = stays_down
        self.down = {backend: answer for backend, answer in self.down.items() if answer}
        return changed

    def _stays_down(self, backend: Backend, recoveries: Mapping[Workload, Recovery]) -> Answer:
        if peers := self._backends.quorums.get(backend):
            return _stays_without_quorum(peers, self._nodes, recoveries)
        own = (recoveries[it] for it in self.workloads_of(backend) if it in recoveries)
        answers = (Answer.MAYBE if it.contended else Answer.NO if it.placed else Answer.YES for it in own)
        return min(answers, default=Answer.YES)


def _quorums(
    workloads: Mapping[Backend, set[Workload]], replicas: ReplicaIndex, snapshot: Snapshot
) -> dict[Backend, Peers]:
    """The backends whose pods are all members of one quorum, and so answer only while it holds."""
    namespaces = {each.namespace for each in workloads}
    peers = find_peers(
        (it for it in replicas.workloads.values() if it.owner.namespace in namespaces), snapshot
    )
    behind = ((backend, {peers[each] for each in own}) for backend, own in workloads.items())
    return {backend: it for backend, found in behind for it in found if len(found) == 1 and it.quorum}


def _stays_without_quorum(peers: Peers, lost: NodeSet, recoveries: Mapping[Workload, Recovery]) -> Answer:
    def surely_ready(workload: Workload) -> int:
        recovery = recoveries.get(workload, Recovery())
        return workload.ready_without(lost) + (0 if recovery.contended else recovery.placed)

    if peers.health(surely_ready) is Health.WORKING:
        return Answer.NO
    is_contended = any(recoveries[each].contended for each in peers.workloads if each in recoveries)
    return Answer.YES if peers.quorum and peers.quorum.sure and not is_contended else Answer.MAYBE
