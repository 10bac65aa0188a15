"""What a plan costs on ten times the size, for each of `shapes`. It is timed within this process."""

import gc
import time
from collections.abc import Iterator

from msgspec.structs import replace

from podspread import policies
from tests.bench.shapes import SHAPES, Shape
from tests.bench.usage import Row, Usage, ratio_row
from tests.policies.scenes import NOW, Scene, config

ROUNDS = 3


def run() -> Iterator[Row]:
    for shape in SHAPES:
        cases = [(shape.build(size), _config(shape, size)) for size in (shape.size, 10 * shape.size)]
        rounds = [[_plan(*case, shape) for case in cases] for _ in range(ROUNDS)]
        small, large = (sorted(runs)[ROUNDS // 2] for runs in zip(*rounds, strict=True))
        yield ratio_row(f"plan, {10 * shape.size:,} {shape.what}", large, small, "a tenth", shape.most)


def _config(shape: Shape, size: int):
    if shape.policies:
        return config({"policies": shape.policies(size)})
    return config({"reconciler": {"zoneBalance": {"enabled": shape.balances}}}, rebalance=shape.rebalance)


def _plan(scene: Scene, configuration, shape: Shape) -> Usage:
    configuration = replace(configuration)  # A copy has not indexed its policies yet.
    gc.collect()
    gc.disable()  # As the command does.
    began = time.process_time()
    plan = policies.plan(scene.snapshot(), configuration, now=NOW).to_dict()
    cpu = time.process_time() - began
    gc.enable()
    skewed = [each for each in plan["workloads"] if each["skewed"] or shape.balances]
    assert sum(bool(each["moves"]) for each in skewed) > len(skewed) / (3 if shape.balances else 2), (
        f"few moves for {shape.what}"
    )
    return Usage(cpu, 0, b"")
