"""What the leader's drills add to the reconciler of `steady`, on its cluster and under its churn.

Two reconcilers, with a Lease each, watch one API server, so both meet the same changes and noise.
Only one drills. The measure runs from the end of its first drill to the end of its second.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from itertools import chain, count, pairwise, takewhile

import psutil
import urllib3

from tests import builders as make
from tests.bench import steady
from tests.bench.clusters import BigCluster
from tests.bench.loaded import serving
from tests.bench.usage import Row
from tests.policies.drills.gates import configuration
from tests.sandbox import objects
from tests.sandbox.audit import AuditLog
from tests.sandbox.processes import Process
from tests.sandbox.waiting import wait_for

NODES = int(os.environ.get("DRILLING_NODES", steady.NODES))
_JOBS, _DAEMON_SETS, _WEBHOOKS = NODES // 2, 30, 30


class _Reconciler:
    def __init__(self, stack: ExitStack, control_plane, kubeconfig, name: str, **drill):
        self.name, self.address = name, control_plane.network.next_address()
        command = steady.reconciler(control_plane, kubeconfig, name, **drill)
        environment = os.environ | {"PODSPREAD_ADDRESS": self.address}
        self.process = stack.enter_context(
            Process(command, log=control_plane.folder / f"{name}.log", env=environment)
        )

    def cpu(self) -> float:
        return sum(psutil.Process(self.process.pid).cpu_times()[:2])

    def records(self, event: str) -> list[dict]:
        lines = self.process.output().split("\n")[:-1]
        found = [json.loads(line) for line in lines if f'"event":"{event}"' in line]
        return [each | {"time": datetime.fromisoformat(each["time"]).timestamp()} for each in found]

    def scrape(self) -> bytes:
        return urllib3.request("GET", f"http://{self.address}:8080/metrics", timeout=60).data


def run() -> Iterator[Row]:
    cluster = BigCluster(NODES, full=True)
    with serving(chain(cluster, _only_for_drills())) as control_plane, ExitStack() as stack:
        kubeconfig = steady.administrator(control_plane)
        plain = _Reconciler(stack, control_plane, kubeconfig, "plain", enabled=False)
        # With so short an interval, only the pace holds the drills back.
        drilling = _Reconciler(stack, control_plane, kubeconfig, "drilling", interval="1s")
        both = plain, drilling
        wait_for(lambda: drilling.records("drilled"), "the first drill", timeout=1200)
        for each in both:
            wait_for(lambda it=each: it.process.output().count('"NoRoom"') >= cluster.skewed, timeout=600)

        audit, drills = AuditLog(control_plane.folder / "audit.log"), len(drilling.records("drilled"))
        began, before = time.monotonic(), [each.cpu() for each in both]
        probes = _churn(
            control_plane.api, cluster, both, until=lambda: len(drilling.records("drilled")) > drills
        )
        took = time.monotonic() - began
        shares = [(each.cpu() - cpu) / took for each, cpu in zip(both, before, strict=True)]
        time.sleep(3)  # For the renewal after the drill.
        earlier, drill = drilling.records("drilled")[drills - 1 : drills + 1]
        assert b"podspread_workload_at_risk{" in drilling.scrape()

        yield _cpu_row(shares, took, earlier, drill)
        without, with_drills = (steady.peak_of(each.process) for each in both)
        added = with_drills - without
        figure = f"{added:.0f} MB ({with_drills:.0f} against {without:.0f})"
        yield Row("Drills in the cluster: added peak", figure, "at most 100 MB", added <= 100)
        during = drill["time"] - drill["seconds"], drill["time"]
        yield _delay_row("a turn's answer to a change", *(_answers(each, probes, *during) for each in both))
        yield _delay_row("renewing the Lease", *(_renewals(each, audit, *during) for each in both))
        yield _writes_row(audit, drilling)


def _only_for_drills() -> Iterator[dict]:
    template = objects.template("job", restartPolicy="Never")
    for number in range(_JOBS):
        job = make.named("batch/v1", "Job", f"job-{number}", "team-000", spec={"template": template})
        yield make.with_metadata(job, uid=f"job-{number}")
    yield from (objects.daemon_set(f"agent-{number}", "team-000") for number in range(_DAEMON_SETS))
    for number in range(_WEBHOOKS):
        yield configuration(f"gate{number}", objectSelector={"matchLabels": {"inject": "yes"}})


def _churn(api, cluster: BigCluster, reconcilers, *, until) -> dict[str, float]:
    """Each second, a Job changes too, and a namespace gets a wrong label. Returns when each label was set.

    A leader logs such a label in its next turn, which is also what takes a move's next step.
    """
    pods, nodes = steady.changes_to_pods(api, cluster), steady.changes_to_nodes(api, cluster)
    api.create(objects.namespace("probe"))
    began, probes = time.monotonic(), {}
    for second in takewhile(lambda _: not until(), count()):
        for each in reconcilers if second % steady.SCRAPE_EVERY == 0 else ():
            each.scrape()
        api.patch("Job", f"job-{second % _JOBS}", {"status": {"active": 1}}, "team-000", subresource="status")
        api.patch("Namespace", "probe", {"metadata": {"labels": {objects.POLICY: f"none-{second}"}}})
        probes[f"=none-{second} "] = time.time()
        for made in range(steady.CHANGES_A_SECOND):
            next(pods)
            if made % (steady.CHANGES_A_SECOND // steady.NODE_CHANGES_A_SECOND) == 0:
                next(nodes)
            time.sleep(max(0, began + second + (made + 1) / steady.CHANGES_A_SECOND - time.monotonic()))
    return probes


def _cpu_row(shares: list[float], took: float, earlier: dict, drill: dict) -> Row:
    """What a drill costs decides the pause after it. The rest is the drills' watches and series."""
    period = (drill["time"] - drill["seconds"]) - (earlier["time"] - earlier["seconds"])
    cost = earlier["cpuSeconds"]
    added = cost / period + (shares[1] - shares[0] - drill["cpuSeconds"] / took)
    figure = (
        f"{added:.3f} of a core, on top of {shares[0]:.3f}; {cost:.1f} s for a drill, {period:.0f} s apart"
    )
    return Row("Drills in the cluster: added CPU", figure, "at most 0.05", added <= 0.05)


def _answers(reconciler: _Reconciler, probes: dict[str, float], start: float, end: float) -> list[float]:
    """A later label's line also answers for those that a slow turn has passed over."""
    logged = reconciler.records("label chooses no policy")
    labels, waits = list(probes), []
    for at, label in enumerate(labels):
        if start - 1 <= probes[label] <= end:
            times = (it["time"] for it in logged if any(later in it["message"] for later in labels[at:]))
            waits.append(next(times, time.time()) - probes[label])
    return waits


def _renewals(reconciler: _Reconciler, audit: AuditLog, start: float, end: float) -> list[float]:
    ours = (it for it in audit.writes() if (it.resource, it.name) == ("leases", reconciler.name))
    times = [each.time.timestamp() for each in ours]
    return [after - before for before, after in pairwise(times) if after >= start and before <= end]


def _delay_row(what: str, without: list[float], with_drills: list[float]) -> Row:
    added = max(with_drills) - max(without)
    figure = f"{added:.2f} s (at longest {max(with_drills):.2f} against {max(without):.2f})"
    return Row(f"A drill delays {what} by", figure, "at most 1 s", added <= 1)


def _writes_row(audit: AuditLog, drilling: _Reconciler) -> Row:
    """Events are about the churn."""
    assert audit.writes()
    assert not drilling.records("drill failed")
    writes = [each for each in audit.writes() if each.resource not in ("leases", "events")]
    return Row("Drills in the cluster: writes", str(len(writes)), "none", not writes)
