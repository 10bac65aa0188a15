"""The workloads that a drill passes over. That they have no finding does not mean that they are safe."""

from collections.abc import Iterable

from podspread.policies.findings.values import NotDrilled, WhyNotDrilled
from podspread.policies.model import NodeSet
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.owners import owners_without_pods
from podspread.policies.workloads.workload import Workload


def not_drilled(workloads: Iterable[Workload], zoned: NodeSet, snapshot: Snapshot) -> tuple[NotDrilled, ...]:
    """`zoned` are the nodes that some zone's loss takes. If there are none, no zone is drilled at all."""
    podless = (Workload(each, [], 0, is_dns=False) for each in owners_without_pods(snapshot))
    found = (
        NotDrilled(workload=each.owner, why=why, accepted=accepted_risk(each.owner, each.replicas, snapshot))
        for each in (*workloads, *podless)
        if not each.is_job and (why := _why(each, zoned))
    )
    return tuple(sorted(found, key=lambda each: each.workload))


def _why(workload: Workload, zoned: NodeSet) -> WhyNotDrilled | None:
    if workload.runs_nowhere:
        return WhyNotDrilled.NO_POD
    nodes = [pod.node for pod in workload.replicas if pod.node]
    if zoned and nodes and not any(each in zoned for each in nodes):
        return WhyNotDrilled.NO_ZONE
    return None
