"""One pass over 500 nodes and 15,000 pods on a real API server, compared with only listing those pods."""

import sys
from collections.abc import Iterator

from tests.bench import dumps, listing
from tests.bench.clusters import BigCluster
from tests.bench.loaded import serving
from tests.bench.usage import PODSPREAD, Row, in_turns, memory_row, ratio_row


def run() -> Iterator[Row]:
    cluster = BigCluster(500)
    with serving(cluster) as control_plane:
        access = ["--kubeconfig", control_plane.kubeconfig]
        ours = {
            "plan": [PODSPREAD, "plan", "-o", "json", *access],
            "reconcile --once --dry-run": [PODSPREAD, "reconcile", "--once", "--dry-run", *access],
        }
        used = in_turns(ours | {"listing": [sys.executable, listing.__file__, control_plane.kubeconfig]}, 5)
    assert int(used["listing"].output) == cluster.pod_count
    assert dumps.count(used["plan"]) == (cluster.skewed, 0)
    assert used["reconcile --once --dry-run"].output.count(b"would move") == cluster.skewed
    for name, most in zip(ours, (1.25, 1.1), strict=True):
        yield ratio_row(f"{name}, 15,000 pods: CPU", used[name], used["listing"], "the listing", most)
        yield memory_row(f"{name}, 15,000 pods: peak", used[name].megabytes, 128)
