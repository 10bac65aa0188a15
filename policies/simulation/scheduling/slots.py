"""Whether some pods of one size still fit on a few nodes, however other pods are placed there.

A slot is room for one such pod. In any order, the pods get as many nodes as the others leave them slots.
`headroom` takes the others for an amount that can be split at will. This also knows that they come whole.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from operator import floordiv, itemgetter, sub, truediv

Amounts = tuple[int, ...]  # One for each resource that the pods need, always in the same order.
_Free = tuple[Amounts, ...]  # On each node.
_Others = tuple[tuple[Amounts, int], ...]  # What each needs and how many there are, largest first.


@dataclass(kw_only=True)
class Slots:
    need: Amounts  # None is zero.
    wanted: int
    most_on_a_node: int
    closed: int  # The others may also rule out so many nodes, by other means than taking their room.
    tries: int  # How many more pods it may try on each node.
    _proven: set[tuple[_Free, _Others]] = field(default_factory=set)

    def surely_remain(self, free: Sequence[Amounts], others: Sequence[tuple[Amounts, int]]) -> bool:
        """False also if it runs out of tries."""
        present = (each for each in others if each[1])
        largest_first = sorted(present, key=lambda it: sum(map(truediv, it[0], self.need)), reverse=True)
        return self._remain(tuple(sorted(free)), tuple(largest_first))

    def _remain(self, free: _Free, others: _Others) -> bool:
        """Where counting does not show it, tries the largest of the others on each node, and on none."""
        if (free, others) in self._proven or self._at_least(free, others) >= self.wanted:
            return True
        if not others or self.tries <= 0:
            return False
        self.tries -= 1
        (size, count), *smaller = others
        rest = ((size, count - 1), *smaller) if count > 1 else tuple(smaller)
        for at, room in enumerate(free):
            left = tuple(map(sub, room, size))
            if min(left) >= 0 and not self._remain(tuple(sorted((*free[:at], left, *free[at + 1 :]))), rest):
                return False
        if holds := self._remain(free, tuple(smaller)):
            self._proven.add((free, others))
        return holds

    def _at_least(self, free: _Free, others: _Others) -> int:
        slots = [min(self.most_on_a_node, *map(floordiv, room, self.need)) for room in free]

        def taken(amount: Callable[[Amounts], int], room: Callable[[Amounts], int], need: int) -> int:
            spare = [(room(it) - count * need, count) for it, count in zip(free, slots, strict=True) if count]
            return _taken_by(sum(amount(size) * count for size, count in others), need, spare)

        by_resource = [taken(itemgetter(at), itemgetter(at), need) for at, need in enumerate(self.need)]
        most = sum(by_resource)
        if len(scarce := [(at, self.need[at]) for at, count in enumerate(by_resource) if count]) > 1:
            # The sum counts a slot twice if it runs out of two resources. So also take them as one.
            unit = prod(need for _, need in scarce)

            def in_units(amounts: Amounts) -> list[int]:
                return [amounts[at] * (unit // need) for at, need in scarce]

            most = min(most, taken(lambda it: max(in_units(it)), lambda it: min(in_units(it)), unit))
        return sum(sorted(slots, reverse=True)[self.closed :]) - most


def _taken_by(amount: int, need: int, nodes: list[tuple[int, int]]) -> int:
    """The most slots that an amount of one resource takes. `nodes` has what each can spare, and its slots."""
    within_reach = sum(slots for spare, slots in nodes if spare < amount)
    taken = 0
    for spare, _ in sorted(nodes):  # A node's first slot goes with just more than it can spare.
        if spare >= amount or (taken and spare >= need):
            break
        amount, taken = amount - spare - 1, taken + 1
    return min(within_reach, taken + amount // need)
