"""A search of all sequences of moves, for one workload in a small cluster where every node has room."""

import random
from collections import Counter
from itertools import combinations, permutations
from typing import NamedTuple

from tests.policies.scenes import TIGHT
from tests.policies.spot_scenes import is_spot, mixed, routes, spot_config


class Case(NamedTuple):
    nodes: tuple[str, ...]
    placed: tuple[str, ...]
    floor: int
    back: bool
    by_host: bool

    @classmethod
    def seeded(cls, seed):
        dice = random.Random(seed)
        nodes = tuple(f"{zone}{dice.choice('sso')}{it}" for zone in "abc" for it in range(dice.randint(1, 3)))
        placed = sorted(dice.choices(dice.sample(nodes, dice.randint(1, len(nodes))), k=dice.randint(1, 6)))
        return cls(
            nodes,
            tuple(placed),
            dice.randint(1, min(3, len(placed))),
            dice.random() < 0.5,
            dice.random() < 0.5,
        )

    def planned(self):
        """The placement after each of the plan's moves."""
        scene = mixed(*self.nodes)
        scene.deployment("web", Counter(self.placed))
        spread = TIGHT if self.by_host else {"zone": TIGHT["zone"]}
        steps = [self.placed]
        for route in routes(scene.plan(spot_config(self.floor, back=self.back, spread=spread))["web"]):
            steps.append(_moved(steps[-1], *route))
        return steps

    def fewest(self):
        """How many allowed moves it takes to leave nothing to repair. None if none do."""
        level, moves = {self.placed}, 0
        while level and all(any(self.faults(each)) for each in level):
            after = (
                (each, _moved(each, *it))
                for each in level
                for it in permutations(self.nodes, 2)
                if it[0] in each
            )
            level, moves = {new for old, new in after if self.allows(old, new)}, moves + 1
        return moves if level else None

    def faults(self, placed):
        """The excess of each key, the replicas short of the floor, and those above it that should go back."""
        excess = (sum(max(0, abs(a - b) - 1) for a, b in combinations(it, 2)) for it in self._counts(placed))
        above = _on_demand(placed) - self.floor
        return *excess, max(0, -above), max(0, above) * self.back

    def allows(self, old, new):
        if _on_demand(new) < min(_on_demand(old), self.floor if self.back else len(old)):
            return False
        before, after = self.faults(old), self.faults(new)
        pairs = zip(self._counts(old), self._counts(new), strict=True)
        no_more_crowded = all(sum(n * n for n in now) <= sum(n * n for n in then) for then, now in pairs)
        return after[:-2] < before[:-2] or (after < before and no_more_crowded)

    def _counts(self, placed):
        zones = [sum(node[0] == zone for node in placed) for zone in "abc"]
        return [zones, [placed.count(node) for node in self.nodes]] if self.by_host else [zones]


def _on_demand(placed):
    return sum(not is_spot(node) for node in placed)


def _moved(placed, source, target):
    return tuple(sorted((Counter(placed) - Counter([source]) + Counter([target])).elements()))
