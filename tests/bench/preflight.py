"""`preflight` on every node, compared with `plan` on the same dump."""

from collections.abc import Iterator

import msgspec

from tests.bench.clusters import BigCluster
from tests.bench.dumps import NODES, plan, write
from tests.bench.usage import PODSPREAD, Row, in_turns, memory_row, ratio_row
from tests.sandbox.processes import scratch_folder


class _Result(msgspec.Struct):
    nodes: list[msgspec.Raw]
    workloads: list[msgspec.Raw]


def run(nodes: int = NODES, rounds: int = 3) -> Iterator[Row]:
    cluster = BigCluster(nodes)
    with scratch_folder() as folder:
        path = write(cluster, folder / "cluster.json")
        preflight = [PODSPREAD, "preflight", "--cluster", path, "-o", "json", "--replace"]
        commands = {replace: [*preflight, replace] for replace in ("surge", "in-place")}
        used = in_turns({"plan": plan(path)} | commands, rounds=rounds, exits=(0, 1))

    for replace in commands:
        result = msgspec.json.decode(used[replace].output, type=_Result)
        assert (len(result.nodes), len(result.workloads) >= cluster.workloads) == (nodes, True)
        yield ratio_row(f"preflight --replace {replace}: CPU", used[replace], used["plan"], "plan", 3)
        yield memory_row(f"preflight --replace {replace}: peak", used[replace].megabytes, 450)
