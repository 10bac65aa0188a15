"""The search for a move between spot and on demand."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.planner.attempt import Attempt, with_room_advice
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.methods.surge import SURGE
from podspread.policies.planner.purposes.floor import FLOOR
from podspread.policies.planner.purposes.move_back import MOVE_BACK
from podspread.policies.planner.purposes.purpose import Leaving
from podspread.policies.planner.purposes.transfer import Transfer
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.occupancy import Kin, Occupancy, kin_of
from podspread.policies.reasons import Block, Reason, not_settled
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.split import Split

_TRANSFERS = FLOOR, MOVE_BACK
# These come from the targets, so they hold for the pod's kin in the same domains too.
_OF_THE_TARGETS = (Reason.NO_ROOM, Reason.NOT_SETTLED, Reason.CLUSTER_DEGRADED, Reason.BACKING_OFF)


def transfers_wanted(group: SiblingGroup, splits: Iterable[Split]) -> list[Transfer]:
    """The floor first."""
    wanted = {each for split in splits for each in _TRANSFERS if each.is_wanted(split, group.policy)}
    return [each for each in _TRANSFERS if each in wanted]


def best_transfer(
    purpose: Transfer, occupancy: Occupancy, context: Context, reservations: Reservations
) -> Move | list[Block]:
    """From the most crowded node that has such a move, as that leaves most targets for the next.

    A surge for the floor that cannot be pinned comes last.
    """
    blocks: dict[Reason, Block] = {}
    unpinned: Move | None = None
    for found in _Search(purpose, occupancy, context, reservations).outcomes():
        if isinstance(found, Block):
            blocks.setdefault(found.reason, found)
        elif purpose is FLOOR and found.method is SURGE and not found.pin:
            unpinned = unpinned or found
        else:
            return found
    if unpinned:
        return unpinned
    if not blocks and not occupancy.nodes - purpose.targets(context):
        # The other replicas are on nodes that `plan` has asked for, or in another group, which says why.
        waiting = not_settled("the replicas that could move next have yet to get their new nodes")
        return [waiting] if occupancy.new_nodes else []
    lacking = (Reason.NO_ROOM, Reason.WOULD_WORSEN) if purpose is FLOOR else ()
    return [
        with_room_advice(block, occupancy.group.policy) if block.reason in lacking else block
        for block in blocks.values() or [purpose.why_none_serves(occupancy.layout, context)]
    ]


def serving_both(move: Move, occupancy: Occupancy, context: Context, reservations: Reservations) -> Move:
    """A move that helps the spread as much as this one, and spares a transfer. Or else this one."""
    group = occupancy.group
    for purpose in transfers_wanted(group, reservations.spot.splits(group)):
        targets = purpose.targets(context)
        if move.source.cordoned or (move.source.name not in targets and move.target.name in targets):
            break
        for found in _Search(purpose, occupancy, context, reservations, rival=move).outcomes():
            if isinstance(found, Move):
                return replace(found, purpose=move.purpose)
    return move


class _Search:
    """With a `rival`, only moves that help the spread as much as that one count."""

    def __init__(
        self,
        purpose: Transfer,
        occupancy: Occupancy,
        context: Context,
        reservations: Reservations,
        rival: Move | None = None,
    ) -> None:
        self._purpose, self._occupancy, self._rival = purpose, occupancy, rival
        self._context, self._reservations = context, reservations

    def outcomes(self) -> Iterator[Move | Block]:
        """Pinned pods come last: they are the ones that an autoscaler leaves on demand."""
        purpose, group = self._purpose, self._occupancy.group
        targets = purpose.targets(self._context)
        for kin, hosts in sorted(self._occupancy.by_kin.items(), key=lambda item: item[0].pinned):
            split = self._reservations.spot.split_of(kin.controller, group)
            if not (split and purpose.is_wanted(split, group.policy) and (sources := hosts - targets)):
                continue
            sample = self._pods_on(next(iter(sources)), kin)[0]
            if block := purpose.why_left_alone(sample, self._context):
                yield block
            else:
                yield from self._leaving(sources, kin)

    def _leaving(self, sources: NodeSet, kin: Kin) -> Iterator[Move | Block]:
        occupancy, reservations = self._occupancy, self._reservations
        gains, hopeless = occupancy.gains(), [occupancy.nodes - sources]
        for lower_bound, source in gains.most_crowded_first(hopeless, reservations.zones.sources(sources)):
            if self._rival and lower_bound > self._rival.change:
                break
            for pod in self._pods_on(source, kin):
                leaving = Leaving(pod, gains.leaving(source), occupancy, self._context)
                found = Attempt(self._purpose, leaving, reservations).outcome(None)
                if isinstance(found, Move) and not self._is_good_enough(found):
                    found = None
                yield from filter(None, [found])
                if not isinstance(found, Block) or found.reason in _OF_THE_TARGETS:
                    # The nodes that are still to come are no more crowded, so they have no other targets.
                    hopeless += filter(None, [None if source.cordoned else occupancy.beside(source)])

    def _pods_on(self, node: Node, kin: Kin) -> list[Pod]:
        pods = (pod for pod in reversed(self._occupancy.on(node.name)) if kin_of(pod) == kin)
        return list({pod.equivalence_key(): pod for pod in pods}.values())

    def _is_good_enough(self, move: Move) -> bool:
        if not (rival := self._rival):
            return True
        as_gentle = move.method is rival.method or move.method is SURGE
        return as_gentle and move.change <= rival.change and self._moves_left(move) <= self._moves_left(rival)

    def _moves_left(self, move: Move) -> list[int]:
        def held(spread: Spread, node: Node) -> int | None:
            domain = failure_domain(node, spread.key)
            return None if domain is None else spread.counts.get(domain, 0)

        return [
            each.moves_left(held(each, move.source), held(each, move.target))
            if failure_domain(move.source, each.key) != failure_domain(move.target, each.key)
            else each.moves_left(None, None)
            for each in self._occupancy.layout.spreads
        ]
