"""Deletion costs under which a ReplicaSet that scales in, to any size, keeps the most even spread.

Where that leaves a choice, a replica on a spot node goes first. The last to go is therefore one off spot.
A floor on on-demand nodes comes before the spread.
"""

import heapq
import math
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import count

from podspread.policies import names
from podspread.policies.config.pods_or_share import MinOnDemand
from podspread.policies.config.schema import Mode
from podspread.policies.model import REPLICA_SET, REPLICATION_CONTROLLER, OwnerRef, Pod
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.planner.upkeep.floor_pace import FloorPace, Seat
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout
from podspread.policies.skew.split import minimums_of
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import unreadable_minimum
from podspread.policies.workloads.surges import surged_pods

_OUR_COST = re.compile(r"-[0-9]{1,10}")
# Karpenter weighs a pod as 1 + cost / 2**27, and deletes a node whose pods weigh nothing without simulating.
_PER_LEVEL = 256
_LOWEST = -9_999_999

# A domain of the first key and one of the second, or "" if there is no such key. Then whether it is spot.
_Cell = tuple[str, str, bool]
_Rank = tuple[int, int, float, float, _Cell]  # How full those are, then the next pod's present cost and age.


def cost_changes(group: SiblingGroup, layout: Layout, scope: Scope) -> Iterator[tuple[Pod, int | None]]:
    """The pods whose cost is to change, and to what. None removes our cost."""
    policy, snapshot = group.policy, scope.snapshot
    if policy.mode is Mode.OBSERVE or any(surged_pods(top, snapshot) for top in group.owners):
        return
    minimums = minimums_of(group, snapshot)
    managed = {}
    if minimums or policy.rebalance.manage_deletion_cost:
        for controller in filter(None, dict.fromkeys(pod.controller for pod in group.pods)):
            minimum = minimums.get(top_owner(controller, snapshot))
            if minimum or policy.rebalance.manage_deletion_cost:
                managed[controller] = minimum
    for controller, minimum in managed.items():
        for pod, cost in _costs(controller, minimum, group, partial(_cell_of, layout, scope), snapshot):
            if pod.annotations.get(names.DELETION_COST) != str(cost):
                yield pod, cost
    keeps_its_costs = cache(partial(_keeps_its_costs, snapshot=snapshot))
    for pod in (each for each in group.pods if each.annotations and has_our_cost(each.annotations)):
        if pod.controller not in managed and not keeps_its_costs(pod.controller):
            yield pod, None


def _costs(
    controller: OwnerRef,
    minimum: MinOnDemand | None,
    group: SiblingGroup,
    cell_of: Callable[[Pod], _Cell],
    snapshot: Snapshot,
) -> Iterable[tuple[Pod, int]]:
    owner, replicas = snapshot.owner(controller), group.replicas
    own = [pod for pod in replicas if pod.controller == controller]
    # While it scales in, new costs would only race its choice.
    if not (owner and owner.ref.kind in (REPLICA_SET, REPLICATION_CONTROLLER) and len(own) <= owner.replicas):
        return ()
    ours = [pod for pod in own if not has_foreign_cost(pod)]
    kept = list(filter(_means_to_stay, own))
    staying = [*kept, *(pod for pod in replicas if pod.controller != controller)]
    held = Counter(domain for pod in staying for domain in cell_of(pod)[:2] if domain)

    def seats(pods: list[Pod]) -> list[Seat]:
        return [Seat(zone, spot) for zone, _, spot in map(cell_of, pods)]

    return _Filling(
        ours, held, cell_of, FloorPace(minimum, seats(ours), seats(kept), held) if minimum else None
    )


def _keeps_its_costs(controller: OwnerRef | None, snapshot: Snapshot) -> bool:
    """A mistyped floor is not taken for none."""
    is_mistyped = controller and unreadable_minimum(top_owner(controller, snapshot), snapshot)
    return bool(is_mistyped) or _is_scaling_in(controller, snapshot)


def _is_scaling_in(controller: OwnerRef | None, snapshot: Snapshot) -> bool:
    """After a surge is rolled back, the ReplicaSet is about to choose a pod by the cost that we gave it."""
    owner = snapshot.owner(controller) if controller else None
    return bool(
        owner and sum(not pod.terminating for pod in snapshot.pods.controlled_by(owner.ref)) > owner.replicas
    )


def cost_annotations(pod: Pod, cost: int | None) -> dict[str, str | None]:
    """As a merge patch; empty if the pod's cost is someone else's."""
    if has_foreign_cost(pod):
        return {}
    if cost is None:
        return {names.DELETION_COST: None, names.OWN_DELETION_COST: None}
    return {**our_cost(cost)}


def cost_below(pods: Iterable[Pod]) -> int:
    """A cost at which a ReplicaSet deletes a pod before any of these, but for one that is set to go first."""
    texts = (pod.annotations.get(names.DELETION_COST, "") for pod in pods)
    return max(_LOWEST, min((int(text) for text in texts if _OUR_COST.fullmatch(text)), default=0) - 1)


def our_cost(cost: int) -> dict[str, str]:
    """The annotations that set a cost, and say that it is ours."""
    return {
        names.DELETION_COST: str(cost),
        names.OWN_DELETION_COST: f"{names.OWN_DELETION_COST_PREFIX}{cost}",
    }


def has_our_cost(annotations: Mapping[str, str]) -> bool:
    """A cost that differs from our note of it was set by someone else since."""
    cost, note = annotations.get(names.DELETION_COST), annotations.get(names.OWN_DELETION_COST)
    return cost is not None and note == f"{names.OWN_DELETION_COST_PREFIX}{cost}"


def has_foreign_cost(pod: Pod) -> bool:
    return names.DELETION_COST in pod.annotations and not has_our_cost(pod.annotations)


class _Filling:
    """Adds pods to those that stay, each in the emptiest domains of the first two keys. Scale-in undoes it.

    A cost says how full the pod's domains were by then, not its rank, and among equals a pod that has the
    cost already keeps it. So one pod that comes or goes costs a few writes, not one for each sibling.
    Under a floor the cost is the rank, as pods in equally full domains are then not interchangeable.
    """

    def __init__(
        self, pods: list[Pod], held: Counter[str], cell_of: Callable[[Pod], _Cell], floor: FloorPace | None
    ) -> None:
        """`held` counts the pods that stay in each domain."""
        self._held, self._floor = held, floor
        self._left: dict[_Cell, dict[str, Pod]] = defaultdict(dict)  # The next to be added comes last.
        self._holders: dict[float, list[tuple[_Cell, str]]] = defaultdict(list)
        for pod in sorted(pods, key=lambda pod: (-_present_cost(pod), pod.created, pod.name), reverse=True):
            self._left[cell := cell_of(pod)][pod.name] = pod
            self._holders[_present_cost(pod)].append((cell, pod.name))
        # One heap for each zone and kind of node, so that adding a pod reorders only that zone.
        self._cells: dict[tuple[str, bool], list[_Rank]] = defaultdict(list)
        for cell in sorted(self._left):
            self._cells[cell[0], cell[2]].append((-1, 0, 0, 0, cell))

    def __iter__(self) -> Iterator[tuple[Pod, int]]:
        floor = self._floor
        on_demand: list[_Rank] = []
        on_spot: list[_Rank] = []
        for zone, spot in sorted(self._cells):
            (on_spot if spot else on_demand).append((-1, 0, 0, 0, (zone, "", spot)))
        for rank in count(1):
            best = _least(on_demand, self._domain_rank)
            if not (best and floor and floor.needs_on_demand):
                best = min(filter(None, (best, _least(on_spot, self._domain_rank))), default=None)
            if not best:
                return
            cost = -rank if floor else self._cost_in(best[-1])
            cell, name = self._keeper(cost, best) or (best[-1], next(reversed(self._left[best[-1]])))
            self._held.update(filter(None, cell[:2]))
            if floor:
                floor.take(Seat(cell[0], cell[2]))
            yield self._left[cell].pop(name), cost

    def _keeper(self, cost: int, best: _Rank) -> tuple[_Cell, str] | None:
        while self._holders[cost]:  # Cells only fill, so one that is too full now stays so.
            cell, name = self._holders[cost].pop()
            is_as_good = (self._held[cell[0]], self._level(cell)) == best[:2] and not self._must_wait(cell)
            if name in self._left[cell] and is_as_good:
                return cell, name
        return None

    def _must_wait(self, cell: _Cell) -> bool:
        """Whether the cell is on spot, and its zone must take an on-demand pod first."""
        return bool(cell[2] and self._floor and self._floor.is_due(cell[0], self._held[cell[0]]))

    def _cost_in(self, cell: _Cell) -> int:
        return max(
            _LOWEST, -1 - self._held[cell[0]] * _PER_LEVEL - min(self._level(cell), _PER_LEVEL - 2 + cell[2])
        )

    def _level(self, cell: _Cell) -> int:
        """Orders the cells whose domains of the first key are equally full."""
        return 2 * self._held[cell[1]] + cell[2]

    def _domain_rank(self, any_cell: _Cell) -> _Rank | None:
        zone, _, spot = any_cell
        best = _least(self._cells[zone, spot], self._cell_rank)
        return best and (self._held[zone], sys.maxsize if self._must_wait(any_cell) else best[1], *best[2:])

    def _cell_rank(self, cell: _Cell) -> _Rank | None:
        pod = next(reversed(self._left[cell].values()), None)
        return (0, self._level(cell), _present_cost(pod), pod.created, cell) if pod else None


def _least(heap: list[_Rank], rank: Callable[[_Cell], _Rank | None]) -> _Rank | None:
    """Ranks only rise, so an outdated one is mended when it comes to the top. None: it has no pod left."""
    while heap and (present := rank(heap[0][-1])) != heap[0]:
        if present:
            heapq.heapreplace(heap, present)
        else:
            heapq.heappop(heap)
    return heap[0] if heap else None


def _cell_of(layout: Layout, scope: Scope, pod: Pod) -> _Cell:
    node = scope.snapshot.node(pod.node)
    domains = (f"{each.key}={node and failure_domain(node, each.key)}" for each in layout.spreads)
    return next(domains, ""), next(domains, ""), bool(node and is_spot(node, scope.config.spot_nodes))


def _present_cost(pod: Pod) -> float:
    cost = pod.annotations.get(names.DELETION_COST, "")
    return int(cost) if _OUR_COST.fullmatch(cost) else -math.inf


def _means_to_stay(pod: Pod) -> bool:
    """Ours are negative, so that a pod to which someone else gives any other cost goes last."""
    return has_foreign_cost(pod) and not pod.annotations[names.DELETION_COST].startswith("-")
