"""The default `drill`, compared with `plan` on the same dump."""

from collections.abc import Iterator
from itertools import chain

import msgspec

from tests.bench.clusters import BigCluster
from tests.bench.dumps import NODES, plan, write
from tests.bench.usage import PODSPREAD, Row, in_turns, memory_row, ratio_row
from tests.policies.drills.gates import add_webhook, configuration, exempting
from tests.policies.scenes import Scene
from tests.sandbox.processes import scratch_folder


class _Failure(msgspec.Struct):
    workloads: list[msgspec.Raw]


class _Result(msgspec.Struct):
    failures: list[_Failure]


def run() -> Iterator[Row]:
    yield from _with_room_to_spare()
    yield _placing_each_pod("required spread", BigCluster(600, hard=True))
    yield _placing_each_pod("too little room", BigCluster(600, tight=True))
    yield _with_webhooks(BigCluster(600))


def _with_room_to_spare() -> Iterator[Row]:
    with scratch_folder() as folder:
        path = write(BigCluster(NODES), folder / "cluster.json")
        drill = [PODSPREAD, "drill", "--cluster", path]
        forms = {"as a table": drill, "as JSON": [*drill, "-o", "json"], "as a page": [*drill, "-o", "html"]}
        used = in_turns({"plan": plan(path), **forms}, rounds=3)

    failures = msgspec.json.decode(used["as JSON"].output, type=_Result).failures
    assert sum(bool(each.workloads) for each in failures) == 3 + NODES
    for name in ("as a table", "as JSON"):
        yield ratio_row(f"drill {name}: CPU", used[name], used["plan"], "plan", 2)
        yield memory_row(f"drill {name}: peak", used[name].megabytes, 450)
    # A page holds a plan, and a drill before and after it.
    yield ratio_row("drill as a page: CPU", used["as a page"], used["plan"], "plan", 4)
    yield memory_row("drill as a page: peak", used["as a page"].megabytes, 450)


def _placing_each_pod(case: str, cluster: BigCluster) -> Row:
    """Counting cannot show that these pods fit."""
    with scratch_folder() as folder:
        path = write(cluster, folder / "cluster.json")
        drill = [PODSPREAD, "drill", "--cluster", path, "-o", "json"]
        used = in_turns({"plan": plan(path), "drill": drill}, rounds=3)

    assert b'"stuck": [\n' in used["drill"].output
    return ratio_row(f"drill with {case}: CPU", used["drill"], used["plan"], "plan", 2)


def _with_webhooks(cluster: BigCluster) -> Row:
    """Of thirty that check every pod, ten go down with one node and come back. Another is down already."""
    scene, names = Scene(), [f"gate{number}" for number in range(30)]
    for number, name in enumerate(names):
        nodes = cluster.nodes[300 + 7 * number :][: 1 if number < 10 else 2]
        add_webhook(scene, name, dict.fromkeys(nodes, 1), cpu="1m", namespaceSelector=exempting(*names))
    scene.add(configuration("gone", objectSelector={"matchLabels": {"inject": "yes"}}))
    with scratch_folder() as folder:
        path = write(chain(cluster, scene.objects), folder / "cluster.json")
        drill = [PODSPREAD, "drill", "--cluster", path, "-o", "json"]
        used = in_turns({"plan": plan(path), "drill": drill}, rounds=3)

    assert used["drill"].output.count(b'"WebhookDown"') == 2 * 10
    return ratio_row("drill with 31 webhooks: CPU", used["drill"], used["plan"], "plan", 2)
