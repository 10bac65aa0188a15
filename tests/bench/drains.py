"""How often `preflight` foretells what `kubectl drain` does on a real control plane."""

import sys
from collections.abc import Iterator

from tests.bench.usage import Row
from tests.e2e.preflight import real_drains
from tests.sandbox.cluster import own_cluster

ROUNDS, POOLS_A_ROUND = 3, 34


def run() -> Iterator[Row]:
    compared = []
    for first in range(0, ROUNDS * POOLS_A_ROUND, POOLS_A_ROUND):
        with own_cluster() as cluster:
            compared += real_drains.compare(cluster, range(first, first + POOLS_A_ROUND))
    mistakes = [mistake for each in compared for mistake in each.mistakes]
    for each in mistakes:
        print(each, file=sys.stderr)
    finishing = sum(each.forecast["finishes"] for each in compared)
    workloads = sum(len(each.forecast["workloads"]) for each in compared)
    what = f"{len(compared)} pools drained, {finishing} said to finish: {workloads} workloads"
    yield Row(what, f"{len(mistakes)} wrong", "0 wrong", not mistakes)
    blocks = [block for each in compared for block in each.blocks]
    contended = sum(each["contended"] for each in blocks)
    yield Row(
        f"{len(blocks)} blocks", f"{contended} contended", "at most a fifth", contended <= len(blocks) / 5
    )
