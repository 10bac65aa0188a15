"""The fewest nodes, like ones that are left, that give room to the pods that lack it.

Packing gives a guess. The loss is then simulated again with those nodes: more are added while pods still lack
room, and then as many are taken away as can be spared.
"""

from bisect import bisect_left
from collections import Counter
from itertools import count
from typing import Any, NamedTuple

from podspread.policies.model import NodeSet, OwnerRef
from podspread.policies.simulation.new_nodes import new_node_name
from podspread.policies.simulation.remedies.allowance import SHORT_OF_ROOM, Allowance
from podspread.policies.simulation.remedies.packing import pack
from podspread.policies.simulation.remedies.pools import Pools, in_words, new_node
from podspread.policies.simulation.settle import simulating
from podspread.policies.simulation.settled import Settled
from podspread.policies.workloads.scope import Scope

_MOST_ROUNDS = 6


class NodesToAdd(NamedTuple):
    like: str  # A node that is left.
    number: int
    message: str  # As in "2 m6i.xlarge in pool data, zone b".
    contended: bool = False  # The scheduler's choices may make them too few, or they were not simulated.

    def to_dict(self) -> dict[str, Any]:
        return {"like": self.like, "count": self.number, "message": self.message, "contended": self.contended}


class Shortage(NamedTuple):
    """The pods that lack room after a loss. It outlasts its simulation."""

    lost: list[str]
    owners: set[OwnerRef]
    pods: int
    guess: Counter[str]  # How many more nodes to add like each of these.
    contended: bool

    @classmethod
    def of(
        cls, settled: Settled, lost: NodeSet, left: NodeSet, pools: Pools, earlier: "Shortage | None" = None
    ) -> "Shortage":
        """A pod that lacked room `earlier` still counts if it is now stuck for a rule about other pods."""
        owners = {each.queued.workload.owner for each in settled.without_room}
        owners |= earlier.owners if earlier else set()
        batches = [each for each in settled.crowded_out if each.queued.workload.owner in owners]
        pods, guess = sum(each.left_over for each in batches), pack(batches, left, pools) if batches else {}
        doubts = (it.contended for workload, it in settled.recoveries.items() if workload.owner in owners)
        contended = settled.may_lack_room or any(doubts)
        return cls([node.name for node in lost], owners, pods, Counter(guess), contended)


def nodes_to_add(
    shortage: Shortage, scope: Scope, allowance: Allowance, *, nodes_removed: bool
) -> list[NodesToAdd]:
    """Call it outside any simulation."""
    search = _Search(shortage, scope, allowance, nodes_removed=nodes_removed)
    counts, contended = search.fewest() if shortage.guess else (Counter(), False)
    models = filter(None, map(scope.snapshot.node, sorted(counts)))
    return [NodesToAdd(it.name, counts[it.name], in_words(it, counts[it.name]), contended) for it in models]


class _Search:
    def __init__(
        self, shortage: Shortage, scope: Scope, allowance: Allowance, *, nodes_removed: bool
    ) -> None:
        self._shortage, self._scope, self._allowance = shortage, scope, allowance
        self._nodes_removed = nodes_removed
        self._tried: dict[frozenset[tuple[str, int]], Shortage] = {frozenset(): shortage}

    def fewest(self) -> tuple[Counter[str], bool]:
        """And whether they are in doubt."""
        counts: Counter[str] = Counter()
        best = counts, (after := self._shortage)
        for _ in range(_MOST_ROUNDS):  # A round may seem not to help, as Pending pods take new room first.
            counts = counts + after.guess
            if not (tried := self._with(counts)):
                return counts, True
            if (after := tried).pods < best[1].pods:
                best = counts, after
            if not after.guess:
                break
        counts, after = best
        for name in list(counts):
            counts = self._with_fewest(name, counts, after.pods)
        return counts, (self._with(counts) or after).contended or bool(after.guess)

    def _with_fewest(self, name: str, counts: Counter[str], lacking: int) -> Counter[str]:
        def keeping(number: int) -> Counter[str]:
            return counts - Counter({name: counts[name] - number})

        def will_do(number: int) -> bool:
            after = self._with(keeping(number))
            return after is not None and after.pods <= lacking

        fewer = counts[name] - 1
        return keeping(bisect_left(range(fewer), True, key=will_do)) if will_do(fewer) else counts

    def _with(self, counts: Counter[str]) -> Shortage | None:
        """What still lacks room. None if the allowance is spent."""
        key, snapshot = frozenset(counts.items()), self._scope.snapshot
        # Half a pass reads the cluster, and each pod that is lost is placed up to three times.
        share = len(self._shortage.lost) / len(snapshot.nodes)
        if key not in self._tried and self._allowance.spend(SHORT_OF_ROOM * (0.5 + 3 * share)):
            self._tried[key] = self._simulated(counts)
        return self._tried.get(key)

    def _simulated(self, counts: Counter[str]) -> Shortage:
        scope, snapshot, numbers = self._scope, self._scope.snapshot, count(1)
        names = (name for name in map(new_node_name, numbers) if not snapshot.node(name))
        models = filter(None, map(snapshot.node, counts.elements()))
        added = [each for model in models for each in new_node(model, next(names), scope)]
        with snapshot.assuming(added), simulating(scope, nodes_removed=self._nodes_removed) as simulation:
            lost = snapshot.nodes.named(self._shortage.lost)
            settled = simulation.lose(lost).settled
            return Shortage.of(settled, lost, snapshot.nodes - lost, Pools(scope), self._shortage)
