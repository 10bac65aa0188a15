"""Places new pods with the best luck, or the worst, that the rules and the room allow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from enum import Enum, auto

from msgspec.structs import replace

from podspread.policies.applying.volumes import bound_at, unbound_claims
from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, OwnerRef, Pod
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.simulation.replacement import require_known_scheduler
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import owner_of

_LONG_AGO = 1.0
Risk = str | NodeSet  # A topology key, of which any one domain may be lost, or nodes that are lost at once.


class Luck(Enum):
    SPREAD = auto()
    STACKED = auto()


class Placer:
    """Of the `risks`, the first counts most. Closing `stack` reverts its changes.

    For nodes that are lost at once, the best luck is off them, and the worst is on them.
    """

    def __init__(self, scope: Scope, luck: Luck, risks: Sequence[Risk], stack: ExitStack) -> None:
        self._scope, self._snapshot, self._luck, self._risks = scope, scope.snapshot, luck, risks
        self._stack = stack
        self._counts: defaultdict[tuple[OwnerRef, str], Counter[str]] = defaultdict(Counter)
        self.new_claims: list[str] = []

    @property
    def takes_turns(self) -> bool:
        """Whether one workload's luck must not use up the safe room before another has had any."""
        return isinstance(self._risks[0], NodeSet)

    def keep(self, pods: Sequence[Pod], most: int) -> list[Pod]:
        """Deletes the others, as a scale-in does: first those that are not Ready."""
        kept = list(pods)
        for pod in kept:
            self._count(pod, 1)
        while len(kept) > most:
            kept.remove(victim := max(kept, key=self._expendability))
            self._count(victim, -1)
            self._snapshot.drop(victim)
        return kept

    def place(self, pod: Pod) -> bool:
        """A pod that gets a node is Ready at once."""
        if not (nodes := self._choices(pod)):
            return False
        for risk in self._risks:
            nodes = self._luckiest(pod, risk, nodes)
        node = self._snapshot.filter(Resources).roomiest(pod, nodes)
        if claims := unbound_claims(pod, self._snapshot):
            volumes = [
                each for name in claims for each in bound_at(node, name, pod.namespace, self._snapshot)
            ]
            self._stack.enter_context(self._snapshot.assuming(volumes))
            self.new_claims += (f"{pod.namespace}/{name}" for name in claims)
        self._snapshot.put(placed := running_on(node.name, pod))
        self._count(placed, 1)
        return True

    def obstacle(self, pod: Pod) -> str | None:
        """Why the pod fits nowhere, if it does not."""
        try:
            trial, nodes = self._trial(pod)
            if (fit := self._snapshot.fit(trial, nodes)).nodes:
                return None
            if not fit.refusal:
                return f"there is no node {pod.node}"
            return f"every node that is left for it {self._snapshot.explain(trial, fit.refusal)}"
        except CannotPredict as error:
            return f"no node can be predicted, as {error}"

    def _choices(self, pod: Pod) -> NodeSet:
        try:
            return self._snapshot.fit(*self._trial(pod)).nodes
        except CannotPredict:
            return self._snapshot.nodes.none()

    def _trial(self, pod: Pod) -> tuple[Pod, NodeSet]:
        """The pod without the volumes that would be made wherever it goes, and the nodes to try."""
        require_known_scheduler(pod, self._scope)
        if pod.gates:
            raise CannotPredict(f"it waits behind the scheduling gate {pod.gates[0]}")
        unbound, nodes = unbound_claims(pod, self._snapshot), self._snapshot.nodes
        bound = tuple(each for each in pod.volumes.claims if each not in unbound)
        trial = replace(pod, node="", volumes=replace(pod.volumes, claims=bound, ephemeral=()))
        return trial, nodes.named([pod.node]) if pod.node else nodes

    def _luckiest(self, pod: Pod, risk: Risk, nodes: NodeSet) -> NodeSet:
        if isinstance(risk, NodeSet):
            return (nodes - risk if self._luck is Luck.SPREAD else nodes & risk) or nodes
        counts = +self._counts[owner_of(pod, self._snapshot), risk]
        if self._luck is Luck.SPREAD and (unused := nodes.labelled(risk) - nodes.labelled(risk, counts)):
            return unused
        for number in sorted(set(counts.values()), reverse=self._luck is Luck.STACKED):
            if found := nodes.labelled(risk, [domain for domain, it in counts.items() if it == number]):
                return found
        return nodes

    def _expendability(self, pod: Pod) -> tuple[int, ...]:
        owner, sign = owner_of(pod, self._snapshot), 1 if self._luck is Luck.SPREAD else -1

        def by(risk: Risk) -> int:
            if isinstance(risk, NodeSet):
                return sign * (pod.node in risk)
            return sign * self._counts[owner, risk][self._snapshot.domain_of(pod, risk) or ""]

        return not pod.node, pod.ready_since is None, *map(by, self._risks)

    def _count(self, pod: Pod, step: int) -> None:
        for key in self._risks:
            if isinstance(key, str) and (domain := self._snapshot.domain_of(pod, key)):
                self._counts[owner_of(pod, self._snapshot), key][domain] += step


def running_on(node: str, pod: Pod) -> Pod:
    return replace(pod, node=node, created=_LONG_AGO, ready_since=_LONG_AGO)
