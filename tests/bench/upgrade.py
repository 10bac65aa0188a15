"""An upgrade of 30 nodes as EKS does it, on the virtual clock and under the default limits."""

import os
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout

from tests.bench.usage import Row
from tests.webhook.reconciler.upgrading import DRAIN_TIMEOUT, Upgrade


def run() -> Iterator[Row]:
    upgrade = Upgrade(nodes=30, pods_per_node=20, seed=1)
    with open(os.devnull, "w") as logs, redirect_stdout(logs), redirect_stderr(logs):
        longest = max(upgrade.run())
    yield Row("longest drain", f"{longest:.0f} s", f"{DRAIN_TIMEOUT} s", longest <= DRAIN_TIMEOUT)
    down = upgrade.went_down()
    yield Row("workloads that had a replica down", str(len(down)), "0", not down)
