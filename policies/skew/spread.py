"""How a sibling group's replicas lie over the domains of one key, and how far that is from allowed."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Self

import msgspec

from podspread.policies import names

Histogram = tuple[tuple[int, int], ...]  # A number of replicas, and how many domains hold that many. Rising.


class Spread(msgspec.Struct, frozen=True, gc=False):
    key: str
    bound: int  # maxSkew + extraSkew
    min_domains: int
    open_domains: frozenset[str]  # Those with a node that could take a replica, were it empty.
    counts: Mapping[str, int]  # Only domains that hold a replica, open or not.
    histogram: Histogram
    replicas: int  # Includes those on a node without the key.

    @classmethod
    def of(
        cls, key: str, bound: int, min_domains: int, domains: frozenset[str], held: Collection[str | None]
    ) -> Self:
        """`held` has the domain of each replica."""
        counts: dict[str, int] = {}
        for domain in held:
            if domain is not None:
                counts[domain] = counts.get(domain, 0) + 1
        return cls(key, bound, min_domains, domains, counts, _histogram(counts, domains), len(held))

    @property
    def domains(self) -> int:
        return sum(dict(self.histogram).values())

    @property
    def fewest(self) -> int | None:
        """What the emptiest domain holds, if there is any domain."""
        return self.histogram[0][0] if self.histogram else None

    @property
    def skew(self) -> int:
        return self.histogram[-1][0] - self.histogram[0][0] if self.histogram else 0

    @property
    def skewed(self) -> bool:
        return self.skew > self.bound

    @property
    def excess(self) -> int:
        return excess(self.histogram, self.bound)

    @property
    def crowding(self) -> int:
        """The pairs of replicas that share a domain. Unlike the excess, a new domain does not raise it."""
        return sum(domains * count * (count - 1) // 2 for count, domains in self.histogram)

    def change(self, source: int | None, target: int | None) -> int:
        """What a move between domains with these counts adds to the excess. None: a node without the key."""
        change = _change(self.histogram, self.bound, source, target)
        return max(change, 0) if target is None else change  # A node without the key never helps.

    def moves_left(self, source: int | None, target: int | None) -> int:
        """The fewest moves that would bring the key within its bound, after a move between these counts."""
        return _moves_left(self.histogram, self.bound, source, target)

    def moved(self, source: str | None, target: str | None) -> Self:
        counts, levels = dict(self.counts), dict(self.histogram)
        for domain, step in ((target, 1), (source, -1)):
            if domain is None:
                continue
            before = counts.pop(domain, 0)
            if after := before + step:
                counts[domain] = after
            for count, change in ((before, -1), (after, 1)):
                if count or domain in self.open_domains:
                    levels[count] = levels.get(count, 0) + change
        histogram = tuple(sorted(level for level in levels.items() if level[1]))
        return msgspec.structs.replace(self, counts=counts, histogram=histogram)

    def place(self, domain: str) -> str:
        """The domain's name for a message, such as "zone c"."""
        return f"{'node' if self.key == names.HOSTNAME else self.key.rpartition('/')[2]} {domain}"


def excess(histogram: Histogram, bound: int) -> int:
    """The sum, over all pairs of domains, of how far their difference passes the bound."""
    pairs = combinations(histogram, 2)
    return sum(lows * highs * max(0, high - low - bound) for (low, lows), (high, highs) in pairs)


def _histogram(counts: Mapping[str, int], domains: frozenset[str]) -> Histogram:
    return _histogram_of(len(domains) - len(domains.intersection(counts)), *counts.values())


@lru_cache(maxsize=128)  # Most groups are small and alike, so they share a few histograms.
def _histogram_of(empty: int, *counts: int) -> Histogram:
    return tuple(sorted((Counter(counts) + Counter({0: empty})).items()))


@lru_cache(maxsize=4096)
def _change(histogram: Histogram, bound: int, source: int | None, target: int | None) -> int:
    return excess(_after(histogram, source, target), bound) - excess(histogram, bound)


@lru_cache(maxsize=4096)
def _moves_left(histogram: Histogram, bound: int, source: int | None, target: int | None) -> int:
    """Every count must come to lie between some floor and `bound` above it."""
    after = _after(histogram, source, target)

    def lacking(floor: int) -> int:
        return sum(domains * (floor - count) for count, domains in after if count < floor)

    def surplus(floor: int) -> int:
        return sum(domains * (count - floor - bound) for count, domains in after if count > floor + bound)

    floors = range(after[-1][0] if after else 0)
    crossing = bisect_left(floors, True, key=lambda floor: lacking(floor) >= surplus(floor))
    return min(max(lacking(floor), surplus(floor)) for floor in (crossing - 1, crossing))


def _after(histogram: Histogram, source: int | None, target: int | None) -> Histogram:
    after = Counter(dict(histogram))
    for count, step in ((source, -1), (target, 1)):
        if count is not None:
            after[count] -= 1
            after[count + step] += 1
    return tuple(sorted(after.items()))
