"""100 skewed workloads under the real chart: how many move at once, and how soon a free slot is used."""

import json
import statistics
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate

from tests.bench.usage import Row
from tests.sandbox import objects
from tests.sandbox.cluster import own_cluster
from tests.sandbox.waiting import wait_for

WORKLOADS, SLOTS = 100, 10


def run() -> Iterator[Row]:
    with own_cluster() as cluster:
        cluster.add_nodes("a1", cpu=200, pods=500)
        namespaces = [cluster.add_namespace(f"team-{number}", policy="default") for number in range(5)]
        made = [objects.deployment(f"w{n}", namespaces[n % 5], replicas=2) for n in range(WORKLOADS)]
        for workload in list(map(cluster.create, made)):
            cluster.wait_until_whole(workload)
        for namespace in namespaces:
            cluster.kubelet.delay(namespace, ready_after=3)
        cluster.add_nodes("b1", cpu=200, pods=500)
        release = cluster.install({"reconciler": {"maxConcurrentMoves": SLOTS}})
        wait_for(
            lambda: release.metric("podspread_moves_total", result="succeeded") == WORKLOADS, timeout=600
        )

        assert len(cluster.evictions()) == WORKLOADS
        lines = [json.loads(line) for line in release.leader().process.output().splitlines()]

    def times(key: str, value: str) -> list[float]:
        return sorted(datetime.fromisoformat(it["time"]).timestamp() for it in lines if it.get(key) == value)

    started, ended = times("event", "pod detached"), times("result", "succeeded")  # A surge evicts last.
    assert len(started) == len(ended) == WORKLOADS
    steps = sorted([*((at, 1) for at in started), *((at, -1) for at in ended)])
    most = max(accumulate(step for _, step in steps))
    yield Row(f"{WORKLOADS} skewed workloads: moves at once", str(most), str(SLOTS), most == SLOTS)
    gaps = [start - freed for freed, start in zip(ended, started[SLOTS:], strict=False)]
    figure = f"median {statistics.median(gaps):.2f} s, longest {max(gaps):.2f} s"
    yield Row("From a slot's release to the next surge", figure, "at most 1 s", max(gaps) <= 1)
