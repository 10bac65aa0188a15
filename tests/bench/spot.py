"""Floors under the real chart, through seeded reclaims, shortages, rollouts, scaling and consolidation.

A seed fixes the changes, but not the scheduler's choices. SPOT_SEEDS="3 4" chooses other seeds. Odd seeds
label their nodes as GKE does, and even ones as Karpenter does.
"""

import os
from collections import Counter
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, count
from random import Random
from typing import NamedTuple

from tests.bench.usage import Row
from tests.e2e.spot.apps import App, Floor
from tests.e2e.spot.fleet import VALUES, Fleet
from tests.sandbox.cluster import own_cluster

ROUNDS = 3


class Rollout(NamedTuple):
    moves: int
    fewest: int
    what: str


class Run:
    def __init__(self, fleet: Fleet, seed: int):
        self.fleet, self.random, self._versions = fleet, Random(seed), count(2)
        self.rollouts: list[Rollout] = []
        self.changes = 0

    def play(self) -> None:
        self.fleet.deploy_every_kind_of_floor()
        self.fleet.rest()
        for _ in range(ROUNDS):
            changes = [self.reclaim, self.reclaim_in_a_shortage, self.roll, self.scale, self.consolidate]
            for change in self.random.sample(changes, len(changes)):
                change()
                self.fleet.rest()
                self.changes += 1

    def reclaim(self) -> None:
        spot = [name for name, is_spot in self.fleet.nodes().items() if is_spot]
        doomed = self.random.sample(spot, len(spot) // 2)
        self.fleet.autoscaler.reclaim(*doomed)
        self.fleet.rest()
        self.fleet.add_spot_nodes(name[0] for name in doomed)

    def reclaim_in_a_shortage(self) -> None:
        with self.fleet.autoscaler.shortage():
            self.reclaim()

    def scale(self) -> None:
        """Half of more than six would crowd the three on-demand nodes, which no floor may do."""
        for name in ("two", "share", "annotated"):
            self.fleet.apps[name].scale(self.random.randint(1, 6))

    def consolidate(self) -> None:
        self.fleet.autoscaler.consolidates = True
        self.fleet.rest()
        self.fleet.autoscaler.consolidates = False

    def roll(self) -> None:
        fleet, version = self.fleet, str(next(self._versions))
        before = {name: app.moves() for name, app in fleet.apps.items()}
        for app in fleet.apps.values():
            app.roll(version)
        for app in fleet.apps.values():
            fleet.cluster.wait_until_whole(app.workload)
        fleet.rest()
        for name, app in fleet.apps.items():
            moves, fewest = app.moves() - before[name], fewest_moves(app, version, fleet.nodes())
            what = f"{name} took {moves} from {sorted(app.rolled_to(version))} to {sorted(app.nodes())}"
            self.rollouts.append(Rollout(moves, fewest, what))


def fewest_moves(app: App, version: str, spot: dict[str, bool]) -> int:
    """From where the rollout left the pods, to the floor and a spread as even as they have now.

    It tries every move, and takes every node to have room.
    """

    def skews(placed) -> list[int]:
        zones, hosts = Counter(node[0] for node in placed), Counter(placed)
        counts = [zones[zone] for zone in "abc"], [hosts[node] for node in spot]
        return [max(1, max(each) - min(each)) for each in counts]

    def is_as_good(placed) -> bool:
        has_floor = sum(not spot[node] for node in placed) >= app.floor
        return has_floor and all(one <= other for one, other in zip(skews(placed), reached, strict=True))

    start, reached = app.rolled_to(version), skews(app.nodes())
    assert len(start) == app.replicas
    return next(
        moves
        for moves in range(len(start) + 1)
        for kept in combinations(start, len(start) - moves)
        for new in combinations_with_replacement(spot, moves)
        if is_as_good(kept + new)
    )


def run() -> Iterator[Row]:
    for seed in map(int, os.environ.get("SPOT_SEEDS", "1 2").split()):
        with own_cluster() as cluster:
            provider = "gke" if seed % 2 else "karpenter"
            with Fleet(cluster, cluster.install(VALUES), provider, timeout=200) as fleet:
                (played := Run(fleet, seed)).play()
                fleet.deploy("no-floor", fleet.add_spot_nodes("abc"), Floor())
                yield from _rows(f"spot, seed {seed}", played)
                fleet.stage.check_health()


def _rows(what: str, played: Run) -> Iterator[Row]:
    fleet = played.fleet
    ours, others = fleet.our_dips(), sum(app.other_dips for app in fleet.apps.values())
    figure = f"{len(ours)} in {fleet.moves()} moves; {others} by reclaims and consolidation {' '.join(ours)}"
    yield Row(f"{what}: dips by podspread in {played.changes} changes", figure.strip(), "none", not ours)

    made, fewest = sum(it.moves for it in played.rollouts), sum(it.fewest for it in played.rollouts)
    figure = "; ".join(
        [f"{made} against {fewest}", *(it.what for it in played.rollouts if it.moves > it.fewest)]
    )
    yield Row(f"{what}: moves after {len(played.rollouts)} rollouts", figure, "the fewest", made <= fewest)

    fleet.rest()
    survivors = fleet.lose_all_spot()
    met = all(it.foretold == it.serving >= fleet.apps[name].floor for name, it in survivors.items())
    figure = ", ".join(f"{name} {it.serving} ({it.foretold} foretold)" for name, it in survivors.items())
    target = "each floor, and none without one"
    yield Row(f"{what}: serving without spot", figure, target, met and not survivors["no-floor"].serving)
