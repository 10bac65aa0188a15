"""What one of the reconciler's drills costs on 5,000 nodes, in memory, with no API server. Linux only."""

import ctypes
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from podspread.policies import kinds
from podspread.policies.config.load import load_config
from podspread.policies.eviction.context import Context
from podspread.policies.findings import Findings, find_risks
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cli.input.files import read_cluster_files
from podspread.webhook.reconciler.drills.driller import one_full_collection
from tests.bench.clusters import BigCluster
from tests.bench.dumps import NODES, write
from tests.bench.usage import MB, Row, measure
from tests.sandbox.processes import scratch_folder

_SHAPES = {"one zone full": {"full": True}, "short of room everywhere": {"tight": True}}


def run() -> Iterator[Row]:
    for shape, options in _SHAPES.items():
        with scratch_folder() as folder:
            path = write(BigCluster(NODES, **options), folder / "cluster.json")
            added, cpu = map(float, measure(sys.executable, "-m", __name__, path).output.split())
        figure = f"{added:.0f} MB, in {cpu:.1f} s of CPU"
        yield Row(f"A drill in memory, {shape}: added peak", figure, "at most 100 MB", added <= 100)


def _drill(cached: Snapshot) -> Findings:
    """On a snapshot of its own, as in the reconciler."""
    snapshot, config = Snapshot(), load_config()
    for kind in kinds.distinct((*cached.kinds, *kinds.FOR_DRILL)):
        for each in cached.stored(kind):
            snapshot.put(each)
    snapshot.programs = cached.programs
    context = Context(snapshot=snapshot, config=config, now=time.time())
    return find_risks(context, config.reconciler.drill.lose)


def _peak() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / MB


def _main(path: str) -> None:
    cached, _, _ = read_cluster_files([path], also=kinds.FOR_DRILL, programs=True)
    ctypes.CDLL(None).malloc_trim(
        0
    )  # Otherwise what reading has freed would hide some of the drill's memory.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is resident.
    before, began = _peak(), time.process_time()
    with one_full_collection():
        assert _drill(cached).at_risk
    print(_peak() - before, time.process_time() - began)


if __name__ == "__main__":
    _main(sys.argv[1])
