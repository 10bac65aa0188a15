"""What moving a pod from one node to each other would do to the excess, for whole sets of nodes at once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import product
from operator import attrgetter, methodcaller, or_, sub
from typing import NamedTuple

from podspread.policies.model import Node, NodeSet
from podspread.policies.model.nodes.domains import failure_domain
from podspread.policies.model.nodes.node_set import is_cordoned
from podspread.policies.skew.spread import Spread

Change = tuple[int, ...]  # In the excess of each key. Lower is better, an earlier key first.
Levels = dict[int | None, NodeSet]  # The nodes by how many replicas their domain holds. None: in no domain.


class _Option(NamedTuple):
    """Targets that are alike on one key."""

    excess: int
    moves_left: Callable[[], int]  # Costly, and needed only in a tie.
    unevenness: int  # Within the bound, the emptier domain is still the better.
    no_worse: bool  # The key is no more skewed, and no more crowded.
    nodes: NodeSet


# Each measure is applied to all keys before the next one breaks the remaining ties.
_Measure = Callable[[_Option], int]
_MEASURES: tuple[_Measure, ...] = (attrgetter("excess"), methodcaller("moves_left"), attrgetter("unevenness"))


class Gains:
    """The effects of all moves in one layout. Get one from `Occupancy`."""

    def __init__(self, spreads: tuple[Spread, ...], occupied: NodeSet, levels: list[Levels]) -> None:
        self.spreads, self._occupied, self._levels = spreads, occupied, levels

    def most_crowded_first(
        self, hopeless: Sequence[NodeSet] = (), tiers: Sequence[NodeSet] = ()
    ) -> Iterator[tuple[Change, Node]]:
        """The occupied nodes, each with a lower bound on the change that a move from it brings.

        A cordoned node comes first if it is as crowded as any on the first key that a move could improve.
        The caller may add to `hopeless` as it goes, and those nodes are then passed over at no cost.
        Equally crowded nodes come in the order of `tiers`.
        """
        alike = self._alike()
        bounds = {counts: self._lower_bound(counts) for counts in alike}
        order = sorted(alike, key=lambda counts: (bounds[counts], [-(n or 0) for n in counts]))
        early = self._occupied.none()
        if cordoned := self._occupied.having(is_cordoned):
            best = bounds[order[0]]
            keys = next((position + 1 for position, each in enumerate(best) if each), 0)
            for counts in (each for each in order if bounds[each][:keys] == best[:keys]):
                early |= alike[counts] & cordoned
        for nodes in filter(None, (early, self._occupied - early)):
            for counts, tier in product(order, tiers or [nodes]):
                yield from ((bounds[counts], it) for it in _except(alike[counts] & nodes & tier, hopeless))

    def fullest_first(self, position: int, among: NodeSet) -> Iterator[Node]:
        """The occupied nodes, by how full their domain is on one key, and then on the last."""
        alike = self._alike()
        for counts in sorted(alike, key=lambda it: (it[position] or 0, it[-1] or 0), reverse=True):
            yield from alike[counts] & among

    def _alike(self) -> dict[tuple[int | None, ...], NodeSet]:
        """The occupied nodes, by how many replicas their domain holds on each key."""
        alike: dict[tuple[int | None, ...], NodeSet] = {(): self._occupied}
        for levels in self._levels:
            pairs = product(alike.items(), levels.items())
            alike = {(*counts, n): both for (counts, nodes), (n, level) in pairs if (both := nodes & level)}
        return alike

    def _lower_bound(self, counts: tuple[int | None, ...]) -> Change:
        return tuple(
            min(0, spread.change(count, spread.fewest))
            for spread, count in zip(self.spreads, counts, strict=True)
        )

    def leaving(self, source: Node) -> "Departure":
        pairs = zip(self.spreads, self._levels, strict=True)
        return Departure(
            source, self.spreads, [list(_options(each, levels, source)) for each, levels in pairs]
        )


class Departure:
    """The moves that start at one node."""

    def __init__(self, source: Node, spreads: tuple[Spread, ...], options: list[list[_Option]]) -> None:
        self.source, self._spreads, self._options = source, spreads, options

    def helping(self, nodes: NodeSet) -> NodeSet:
        """The targets that lower the vector of excesses."""
        helping = nodes.none()
        for options in self._options:
            undecided = nodes.none()
            for option in options:
                if option.excess < 0:
                    helping |= nodes & option.nodes
                elif option.excess == 0:
                    undecided |= nodes & option.nodes
            nodes = undecided
        return helping

    def no_worse(self, nodes: NodeSet) -> NodeSet:
        """The targets that leave every key no more skewed and no more crowded, even within its bound."""
        for options in self._options:
            nodes &= reduce(or_, (each.nodes for each in options if each.no_worse), nodes.none())
        return nodes

    def helping_key(self, position: int, nodes: NodeSet) -> bool:
        return any(option.excess < 0 and option.nodes & nodes for option in self._options[position])

    def helps_beyond(self, key: str, nodes: NodeSet) -> bool:
        """Whether any of the targets would help on another key than this one."""
        return any(each.key != key and self.helping_key(at, nodes) for at, each in enumerate(self._spreads))

    def best(self, nodes: NodeSet) -> tuple[Change, NodeSet]:
        """The equally good best of some targets, and the change that they bring."""
        left = list(self._options)
        for measure, position in product(_MEASURES, range(len(left))):
            if len(left[position]) > 1:
                left[position], nodes = _least(left[position], nodes, measure)
        return tuple(options[0].excess for options in left), nodes

    def best_domain(self, nodes: NodeSet) -> tuple[str, NodeSet]:
        """Of targets that help, the domain that helps most, in words, and those of them that are in it."""
        change, best = self.best(nodes)
        spread = next(spread for spread, each in zip(self._spreads, change, strict=True) if each < 0)
        domain = next(iter(best)).labels[spread.key]
        return spread.place(domain), nodes.labelled(spread.key, [domain])


def _except(nodes: NodeSet, unwanted: Sequence[NodeSet]) -> Iterator[Node]:
    """Starts over with the rest of the nodes whenever `unwanted` has grown."""
    known = 0
    while nodes := reduce(sub, unwanted[known:], nodes):
        known, given = len(unwanted), []
        for node in nodes:
            yield node
            given.append(node.name)
            if len(unwanted) > known:
                break
        nodes -= nodes.named(given)


def _least(options: list[_Option], nodes: NodeSet, measure: _Measure) -> tuple[list[_Option], NodeSet]:
    """The options that measure least of those that have any of the nodes, and their share of the nodes."""
    present = [(measure(option), option) for option in options if option.nodes & nodes]
    least = min(value for value, _ in present)
    kept = [option for value, option in present if value == least]
    return kept, nodes & reduce(or_, (option.nodes for option in kept))


def _options(spread: Spread, levels: Levels, source: Node) -> Iterator[_Option]:
    domain = failure_domain(source, spread.key)
    count = None if domain is None else spread.counts[domain]
    for level, nodes in levels.items():
        if level == count:
            same = nodes if domain is None else nodes.labelled(spread.key, [domain])
            yield _Option(0, partial(spread.moves_left, None, None), 0, True, same)
            nodes -= same
        if nodes:
            moves_left = partial(spread.moves_left, count, level)
            excess, unevenness = spread.change(count, level), (level or 0) - (count or 0) + 1
            no_worse = excess <= 0 and level is not None and level < (count or 1)
            yield _Option(excess, moves_left, unevenness, no_worse, nodes)
