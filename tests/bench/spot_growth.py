"""What floors, the way back and a drill of spot cost on ten times the size, timed within this process."""

import gc
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from podspread import policies
from tests.bench.usage import Row, Usage, ratio_row
from tests.policies.scenes import NOW, Scene
from tests.policies.spot_scenes import mixed, spot_config

ROUNDS, MOST = 3, 12


def small_workloads(workloads: int, on: str, full="") -> Scene:
    """Each has a replica in each zone. `on` and `full` are kinds of node: `s` for spot, `o` for on demand."""
    scene, nodes = _nodes(workloads // 10, full), workloads // 10
    for number in range(workloads):
        scene.deployment(f"app-{number}", {f"{zone}{on}{number % nodes}": 1 for zone in "abc"})
    return scene


def one_workload(replicas: int, on: str, full="") -> Scene:
    scene = _nodes(replicas // 3, full)
    scene.deployment("web", {f"{zone}{on}{number}": 1 for zone in "abc" for number in range(replicas // 3)})
    return scene


def every_purpose(workloads: int) -> Scene:
    """In turn: stacked, below its floor, above it, and two that leave zone c empty."""
    scene, nodes = _nodes(workloads // 10), workloads // 10
    ways = ["as as ao", "as bs", "ao bo", "ao bs", "as bo"]
    for number in range(workloads):
        placed = Counter(f"{place}{number % nodes}" for place in ways[number // nodes % len(ways)].split())
        scene.deployment(f"app-{number}", placed)
    return scene


def _nodes(each: int, full="") -> Scene:
    names = [f"{zone}{kind}{number}" for zone in "abc" for kind in "so" for number in range(each)]
    return mixed(*names, full=[name for name in names if name[1] == full])


def moves(snapshot, configuration) -> int:
    plan = policies.plan(snapshot, configuration, now=NOW).to_dict()
    return sum(len(each["moves"]) for each in plan["workloads"])


def without_room(snapshot, configuration) -> int:
    """The replicas of the workloads that are blocked so."""
    workloads = policies.plan(snapshot, configuration, now=NOW).to_dict()["workloads"]
    return sum(it["replicas"] for it in workloads if "NoRoom" in [each["reason"] for each in it["blocked"]])


def lost(snapshot, configuration) -> int:
    [failure] = policies.drill(snapshot, configuration, lose=["spot"], now=NOW).to_dict()["failures"]
    return sum(each["replicas"] - each["surviving"] for each in failure["workloads"])


class Shape(NamedTuple):
    what: str  # With {} for the size.
    build: Callable[[int], Scene]
    size: int  # The smaller of the two that are compared.
    settings: dict
    count: Callable  # Does the work, and counts what shows that it was done.
    least: float  # What that count must reach, for each unit of size.


_ON_SPOT, _ON_DEMAND = partial(small_workloads, on="s"), partial(small_workloads, on="o")
_ONE_ON_SPOT, _ONE_ON_DEMAND = partial(one_workload, on="s"), partial(one_workload, on="o")
_FLOOR, _SHARE, _BACK, _ASK = {"floor": 1}, {"floor": "30%"}, {"back": True}, {"requestRoom": True}
_ALL = _FLOOR | _BACK | {"top": {"reconciler": {"zoneBalance": {"enabled": True, "tolerance": "2%"}}}}
_MANY, _ONE = "plan, {} workloads", "plan, {} replicas of one Deployment"
SHAPES = [
    Shape(f"{_MANY} below their floor", _ON_SPOT, 200, _FLOOR, moves, 1),
    Shape(f"{_MANY} with no room on demand", partial(_ON_SPOT, full="o"), 200, _FLOOR, without_room, 3),
    Shape(f"{_MANY} that ask for room on demand", partial(_ON_SPOT, full="o"), 200, _FLOOR | _ASK, moves, 1),
    Shape(f"{_ONE} below its floor", _ONE_ON_SPOT, 300, _SHARE, moves, 0.3),
    Shape(f"{_ONE} with no room on demand", partial(_ONE_ON_SPOT, full="o"), 300, _SHARE, without_room, 1),
    Shape(f"{_MANY} that move back", _ON_DEMAND, 200, _FLOOR | _BACK, moves, 2),
    Shape(f"{_MANY} with no room on spot", partial(_ON_DEMAND, full="s"), 200, _BACK, without_room, 3),
    Shape(f"{_ONE} that moves back", _ONE_ON_DEMAND, 150, _SHARE | _BACK, moves, 0.7),
    Shape(f"{_ONE} with no room on spot", partial(_ONE_ON_DEMAND, full="s"), 300, _BACK, without_room, 1),
    Shape(f"{_MANY} with every purpose on", every_purpose, 200, _ALL, moves, 0.8),
    Shape("drill --lose spot, {} workloads", _ON_SPOT, 200, _FLOOR, lost, 3),
    Shape("drill --lose spot, {} workloads with no room", partial(_ON_SPOT, full="o"), 200, _FLOOR, lost, 3),
    Shape("drill --lose spot, {} replicas of one Deployment", _ONE_ON_SPOT, 300, _SHARE, lost, 1),
]


def run() -> Iterator[Row]:
    return map(compare, SHAPES)


def compare(shape: Shape) -> Row:
    cases = [(shape.build(size), size) for size in (shape.size, 10 * shape.size)]
    rounds = [[_cost(shape, *case) for case in cases] for _ in range(ROUNDS)]
    small, large = (sorted(runs)[ROUNDS // 2] for runs in zip(*rounds, strict=True))
    return ratio_row(shape.what.format(f"{10 * shape.size:,}"), large, small, "a tenth", MOST)


def _cost(shape: Shape, scene: Scene, size: int) -> Usage:
    configuration = spot_config(**shape.settings)
    gc.collect()
    gc.disable()  # As the command does.
    began = time.process_time()
    count = shape.count(scene.snapshot(), configuration)
    cpu = time.process_time() - began
    gc.enable()
    assert count >= round(shape.least * size), f"only {count} for {shape.what.format(size)}"
    return Usage(cpu, 0, b"")
