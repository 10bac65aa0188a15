"""Reports what the reconciler does: a log line when a decision changes, and an Event once it has lasted."""

import math
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from podspread.policies import kinds
from podspread.policies.eviction.readiness import under_way
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.facts import Ending, Result
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.methods.next_step import method_of
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.planner.upkeep.affinity_gates import Resolution
from podspread.policies.reasons import Block, Reason
from podspread.policies.workloads.workload import is_job
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.events import EventWriter, Subject
from podspread.webhook.logs import log
from podspread.webhook.reconciler.cache import ClusterCache

if TYPE_CHECKING:  # A dry run logs its decisions here, and need not load prometheus_client.
    from podspread.webhook.reconciler.metrics import Metrics

_LASTING = 3.0
# Every rollout and every queue passes through these.
_LASTING_LONGER = {Reason.NOT_SETTLED: 600.0, Reason.MOVE_BUDGET: 600.0}
_EXPECTED = {
    Reason.WAITING_FOR_ROOM,
    Reason.NOT_ENFORCED,
    Reason.OUTSIDE_WINDOW,
    Reason.PAUSED,
    Reason.AUTHOR_PREFERS,
}


@dataclass
class _Episode:
    """From a workload's first block until it has none and is even."""

    status: WorkloadStatus
    due: dict[Reason, float] = field(default_factory=dict)
    reported: set[Reason] = field(default_factory=set)


class Reporter:
    """Without `events` it only logs. Moves and errors may be reported from any thread."""

    def __init__(self, cache: ClusterCache, metrics: "Metrics", events: EventWriter | None) -> None:
        self._cache, self._metrics, self._events = cache, metrics, events
        self._episodes: dict[OwnerRef, _Episode] = {}
        self._unreported: dict[OwnerRef, _Episode] = {}
        self._mistakes: dict[OwnerRef | str, str] = {}
        self._waiting: dict[str, str] = {}

    @property
    def idle(self) -> bool:
        return not self._events or self._events.idle

    @property
    def due_at(self) -> float:
        return min((at for each in self._unreported.values() for at in each.due.values()), default=math.inf)

    def forget(self) -> None:
        """For a replica that becomes leader again: workloads have come and gone in the meantime."""
        for each in (self._episodes, self._unreported, self._mistakes, self._waiting):
            each.clear()

    def status_changed(self, top: OwnerRef, status: WorkloadStatus | None, now: float) -> None:
        episode = self._episodes.pop(top, None)
        self._unreported.pop(top, None)
        if not status or not (status.skewed or status.reasons):
            if episode and status:
                log("decision", **about(top), policy=status.policy, skewed=False)
            return
        if not episode or _summary(episode.status) != _summary(status):
            log_decision(top, status)
        episode = self._episodes[top] = episode or _Episode(status)
        episode.status = status
        if is_job(top):  # None is ever moved, so a warning for each run would only be noise.
            return
        episode.due = {
            reason: episode.due.get(reason, now + _LASTING_LONGER.get(reason, _LASTING))
            for reason in status.reasons - episode.reported
        }
        if episode.due:
            self._unreported[top] = episode

    def report_lasting(self, now: float) -> None:
        for top, episode in list(self._unreported.items()):
            for block in episode.status.blocks:
                if episode.due.get(block.reason, math.inf) <= now:
                    del episode.due[block.reason]
                    episode.reported.add(block.reason)
                    self._report_block(top, episode.status, block)
            if not episode.due:
                del self._unreported[top]

    def label_mistake(self, where: OwnerRef | str, mistake: str | None) -> None:
        """What is wrong with the policy label of a top owner's pods, or of a namespace."""
        if mistake is None:
            self._mistakes.pop(where, None)
        elif self._mistakes.get(where) != mistake:
            self._mistakes[where] = mistake
            log("label chooses no policy", level="warning", message=mistake)
            if isinstance(where, OwnerRef):
                self._write(self._owner(where), "UnknownPolicy", mistake, warning=True)

    def pods_wait(self, *, gated: Iterable[Resolution], stranded: Iterable[tuple[Pod, Block]]) -> None:
        """All the pods that are kept from their partners."""
        waiting = [(each.pod, "WaitingForPartners", each.unmet) for each in gated]
        waiting += [
            (pod, it.reason.value, f"its partners have moved, but {it.message}") for pod, it in stranded
        ]
        before, self._waiting = self._waiting, {}
        for pod, reason, message in waiting:
            self._waiting[pod.uid] = message
            if before.get(pod.uid) != message:
                log("pod waits", namespace=pod.namespace, pod=pod.name, reason=reason, message=message)
                self._write([_subject(pod)], reason, message, warning=True)

    def began(self, move: MoveRecord) -> None:
        """The old pod has been evicted, or for a surge taken out of its ReplicaSet."""
        method = method_of(move)
        _log_pod(method.began, move)
        target = move.request.place if move.request else f"{move.target} or an equally good node"
        message = method.announcement.format(pod=move.pod, source=move.source, target=target)
        old = Subject(kinds.POD, move.workload.namespace, move.pod, move.uid)
        self._write([old, *self._owner(move.workload, move.controller)], "Moving", message + _reason(move))

    def replacement_seen(self, move: MoveRecord) -> None:
        with self._cache.locked():
            new = self._cache.snapshot.pods.get(move.workload.namespace, move.replacement)
        if new:
            message = f"Created to replace pod {move.pod}, which podspread moves from {move.source}"
            self._write([_subject(new)], "Replacing", message + _reason(move))

    def surged_pod_evicted(self, move: MoveRecord) -> None:
        _log_pod("pod evicted", move)

    def waiting(self, move: MoveRecord) -> None:
        """The autoscaler has said something new."""
        block = under_way(move)
        self._write(self._owner(move.workload), block.reason.value, f"{block.message}. {block.advice}")

    def ended(self, move: MoveRecord, ending: Ending) -> None:
        result, message = ending.result, ending.message
        bad = result in (Result.FAILED, Result.MISSED, Result.ROLLED_BACK)
        self._metrics.moves.labels(result.value).inc()
        level = "warning" if bad else "info"
        log("move ended", level=level, **about(move.workload), move=move.id, result=result, message=message)
        if result is not Result.ABANDONED:
            subjects = self._owner(move.workload, move.controller)
            self._write(subjects, f"Move{result.title().replace('_', '')}", message, warning=bad)

    def stranded_evicted(self, pod: Pod, top: OwnerRef) -> None:
        log("pod evicted", **about(top), pod=pod.name, message="its partners have moved")
        message = f"Evicted the Pending pod {pod.name}, because its partners have moved"
        self._write([_subject(pod), *self._owner(top, pod.controller)], "PartnersMoved", message)

    def failed(self, event: str, error: Exception, **fields: object) -> None:
        self._metrics.errors.inc()
        if isinstance(error, ClusterError):
            log(event, level="warning", error=str(error), **fields)
        else:
            log(event, level="error", traceback="".join(traceback.format_exception(error)), **fields)

    def _report_block(self, top: OwnerRef, status: WorkloadStatus, block: Block) -> None:
        pod = self._cache.snapshot.pods.get(top.namespace, status.pod)
        subjects = [_subject(pod), *self._owner(top, pod.controller)] if pod else self._owner(top)
        reason, message = block.reason.value, f"{block.message}. {block.advice}"
        if block.reason is Reason.NOT_ENFORCED:
            reason, message = "WouldMove", f"Would move {status.move}, but {message}"
        self._write(subjects, reason, message, warning=block.reason not in _EXPECTED)

    def _owner(self, *candidates: OwnerRef | None) -> list[Subject]:
        """The first whose uid we know. An Argo Rollout's Events go to its ReplicaSet."""
        with self._cache.locked():
            owners = [self._cache.snapshot.owner(ref) for ref in candidates if ref]
        if not (owner := next(filter(None, owners), None)):
            return []
        return [Subject(kinds.OWNERS_BY_NAME[owner.ref.kind], owner.ref.namespace, owner.ref.name, owner.uid)]

    def _write(
        self, subjects: Iterable[Subject], reason: str, message: str, *, warning: bool = False
    ) -> None:
        if self._events:
            for subject in subjects:
                self._events.write(subject, reason, message, warning=warning)


def log_decision(top: OwnerRef, status: WorkloadStatus) -> None:
    log(
        "decision",
        **about(top),
        policy=status.policy,
        skewed=status.skewed,
        skew={key.topology_key: key.skew for key in status.keys},
        move=status.move or None,
        blocked={block.reason.value: block.message for block in status.blocks},
    )


def about(top: OwnerRef) -> dict[str, str]:
    """The fields of a log line that name a workload, as the metrics' labels do."""
    return {"namespace": top.namespace, "kind": top.bare_kind, "workload": top.name}


def _log_pod(event: str, move: MoveRecord) -> None:
    where = {"pod": move.pod, "from": move.source, "to": move.target or None}
    log(event, level="info", **about(move.workload), move=move.id, **where)


def _reason(move: MoveRecord) -> str:
    return f" ({move.why})" if move.why else ""


def _summary(status: WorkloadStatus) -> object:
    return status.reasons, status.pod if status.move else None


def _subject(pod: Pod) -> Subject:
    return Subject(kinds.POD, pod.namespace, pod.name, pod.uid)
