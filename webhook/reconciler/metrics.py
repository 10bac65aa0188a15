"""The reconciler's metrics. Series are made at each scrape, so they go when their workload goes."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.facts import Need, Result
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.reasons import Reason
from podspread.policies.skew.zones.shares import Shares
from podspread.policies.workloads.workload import is_job
from podspread.webhook.reconciler.drills.exported import Exported

# These are written as text here: for 15,000 workloads, prometheus_client takes eight times the CPU (0.6 s).
_GAUGES = {
    "workload_skew": "Replicas in the fullest domain, less those in the emptiest.",
    "workload_allowed_skew": "The skew that is left alone.",
    "workload_stacked": "1 while all replicas are in one domain although there are others.",
    "workload_blocked": "1 for each reason that keeps a move from being made.",
    "workload_repairable": "1 while a move would help.",
    "workload_below_floor": "How many more of its replicas should be off spot, if any.",
    "workload_risk_accepted": "1 while it has the annotation podspread.dev/accept-risk.",
    "zone_share": "A zone's share of the chosen pods, or of the room, from 0 to 1.",
    "workload_at_risk": "1 if a loss would leave it down, without a quorum, below its budget or stuck.",
    "workload_single_replica": "1 if it is at risk, and is one replica that is judged with no other.",
    "workload_blocks_drain": "1 if its PodDisruptionBudgets would block every drain.",
    "workload_not_drilled": "1 if it has no pod on a node, or none in a zone, so no such loss touches it.",
    "cluster_lacks_room": "1 if a loss would leave a workload of several replicas without room for them all.",
    "cluster_at_risk": "1 if a loss would take the cluster's DNS, its control plane or a webhook.",
    "drill_losses": "How many sets of nodes the last drill lost in turn.",
    "drill_omitted_series": "How many series of the last drill the bound on their number left out.",
    "drill_timestamp_seconds": "When the last drill ended, or 0 until this leader's first has.",
    "leaving_pod_overdue": "1 for a pod that is out of its ReplicaSet although its move is over.",
    "gated_pod_age_seconds": "The age of the oldest pod behind a scheduling gate of ours.",
}
_Series = tuple[str, str, float]  # A gauge, its labels and its value.


class Metrics:
    def __init__(self) -> None:
        self.statuses: Mapping[OwnerRef, WorkloadStatus] = {}
        self.gated_since: Mapping[str, float] = {}
        self.zones = Shares()
        self.overdue: Sequence[Pod] = ()
        self.drill: Callable[[], Exported | None] = lambda: None
        self._registry = registry = CollectorRegistry()
        self.moves = Counter("podspread_moves", "Moves that have ended.", ["result"], registry=registry)
        self.open = Gauge("podspread_moves_open", "Moves under way.", registry=registry)
        self.halted = Gauge("podspread_moves_halted", "1 while faults stop all moves.", registry=registry)
        self.leader = Gauge("podspread_leader", "1 on the replica that holds the Lease.", registry=registry)
        self.paused = Gauge("podspread_paused", "1 while its namespace is paused.", registry=registry)
        self.evacuation_paused = Gauge(
            "podspread_evacuation_paused", "1 while that pause stops evacuation too.", registry=registry
        )
        self.errors = Counter(
            "podspread_reconcile_errors",
            "Turns that failed, and bugs met in a move or a plugin.",
            registry=registry,
        )
        for result in Result:
            self.moves.labels(result.value)
        ProcessCollector(registry=registry)

    def render(self) -> bytes:
        """In Prometheus' text format."""
        lines = {
            name: [f"# HELP podspread_{name} {text}\n# TYPE podspread_{name} gauge\n"]
            for name, text in _GAUGES.items()
        }
        for name, labels, value in self._series():
            lines[name].append(f"podspread_{name}{labels and f'{{{labels}}}'} {value}\n")
        # A plan and a drill may both report an accepted risk. Owners' kinds may differ only in their group.
        text = "".join("".join(dict.fromkeys(each)) for each in lines.values())
        return generate_latest(self._registry) + text.encode()

    def _series(self) -> Iterator[_Series]:
        for top, status in list(self.statuses.items()):
            if not is_job(top):  # A series for each run would swamp Prometheus, and none is ever moved.
                yield from _workload_series(top, status)
        for zone in (zones := self.zones).room:
            for of, share in (("pods", zones.of_pods(zone)), ("room", zones.of_room(zone))):
                yield "zone_share", f"{_label('zone', zone)},{_label('of', of)}", share
        if drill := self.drill():
            yield from _drill_series(drill)
        for pod in self.overdue:
            yield "leaving_pod_overdue", f"{_label('namespace', pod.namespace)},{_label('pod', pod.name)}", 1
        for namespace, since in self.gated_since.items():
            yield "gated_pod_age_seconds", _label("namespace", namespace), max(0.0, time.time() - since)


def _workload_series(top: OwnerRef, status: WorkloadStatus) -> Iterator[_Series]:
    named, policy = _named(top), _label("policy", status.policy)
    for key in status.keys:
        keyed = f"{named},{_label('topology_key', key.topology_key)}"
        yield "workload_skew", keyed, key.skew
        yield "workload_allowed_skew", keyed, key.allowed
        if key.stacked:
            yield "workload_stacked", f"{keyed},{policy}", 1
    for reason in (reasons := status.reasons):
        yield "workload_blocked", f"{named},{_label('reason', reason)}", 1
    if status.below_floor:
        yield "workload_below_floor", named, status.below_floor
    if status.risk_accepted:
        yield "workload_risk_accepted", named, 1
    if status.need is not Need.OPTIONAL and (status.move or Reason.BACKING_OFF in reasons):
        yield "workload_repairable", f"{named},{policy}", 1


def _drill_series(drill: Exported) -> Iterator[_Series]:
    yield "drill_timestamp_seconds", "", drill.at
    if drill.at:
        yield "drill_omitted_series", "", drill.omitted
    for loss, count in drill.losses.items():
        yield "drill_losses", f'loss="{loss}"', count
    for loss, reason in drill.cluster:
        yield "cluster_at_risk", f'loss="{loss}",reason="{reason}"', 1
    for loss in drill.lacks_room:
        yield "cluster_lacks_room", f'loss="{loss}",autoscaler="{str(drill.has_autoscaler).lower()}"', 1
    for top, reason in drill.not_drilled:
        yield "workload_not_drilled", f'{_named(top)},reason="{reason}"', 1
    for top, loss, risk in drill.at_risk:
        yield "workload_at_risk", f'{_named(top)},loss="{loss}",risk="{risk}"', 1
    for top, reason in drill.blocks_drain:
        yield "workload_blocks_drain", f'{_named(top)},reason="{reason}"', 1
    yield from (("workload_single_replica", _named(top), 1) for top in drill.lone)
    yield from (("workload_risk_accepted", _named(top), 1) for top in drill.accepted)


def _named(top: OwnerRef) -> str:
    return (
        f"{_label('namespace', top.namespace)},{_label('kind', top.bare_kind)},{_label('workload', top.name)}"
    )


def _label(name: str, value: str) -> str:
    """An owner's kind and name are whatever a tenant wrote."""
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'
