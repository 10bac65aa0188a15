"""Kubernetes Events: ours written in the background and dropped on failure, and an autoscaler's."""

import contextlib
import math
import queue
import uuid
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from podspread.policies.kinds import Kind
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.logs import log
from podspread.webhook.runtime import Runtime

_EVENT = Kind("v1", "Event", "events")
_LONGEST_MESSAGE = 1000
_KARPENTER = ("karpenter", "eks-auto-mode/compute")
_PER_SECOND = 50
_MOST_WAITING = 5000


class Subject(NamedTuple):
    kind: Kind
    namespace: str
    name: str
    uid: str


class EventWriter:
    def __init__(self, api: Api, runtime: Runtime) -> None:
        self._api, self._runtime = api, runtime
        self._waiting: queue.Queue[tuple[str, dict[str, object]]] = queue.Queue(_MOST_WAITING)
        self._wake = runtime.repeat("events", self._send_next)

    @property
    def idle(self) -> bool:
        return not self._waiting.unfinished_tasks

    def write(self, subject: Subject, reason: str, message: str, *, warning: bool = False) -> None:
        now = datetime.fromtimestamp(self._runtime.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        event: dict[str, object] = {
            "metadata": {"name": f"{subject.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}"},
            "involvedObject": {
                "apiVersion": subject.kind.api_version,
                "kind": subject.kind.name,
                "namespace": subject.namespace,
                "name": subject.name,
                "uid": subject.uid,
            },
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            # `kubectl describe` prints this to a terminal, and parts of it come from tenants.
            "message": "".join(c if c.isprintable() else "?" for c in message[:_LONGEST_MESSAGE]),
            "source": {"component": "podspread"},
            "reportingComponent": "podspread",
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        with contextlib.suppress(queue.Full):
            self._waiting.put_nowait((subject.namespace, event))
        self._wake()

    def _send_next(self) -> float:
        if self._waiting.empty():
            return math.inf
        namespace, event = self._waiting.get()
        try:
            self._api.create(_EVENT, event, namespace=namespace)
        except ClusterError as error:
            log("event not written", level="warning", namespace=namespace, error=str(error))
            self._runtime.sleep(error.retry_after)
        self._waiting.task_done()
        self._runtime.sleep(1 / _PER_SECOND)
        return 0


class _Source(msgspec.Struct):
    component: str = ""


class _Event(msgspec.Struct, rename="camel"):
    reason: str = ""
    message: str = ""
    source: _Source = msgspec.field(default_factory=_Source)
    reporting_component: str = ""
    last_timestamp: str | None = None
    event_time: str | None = None

    @property
    def is_autoscalers(self) -> bool:
        """Karpenter uses the scheduler's reason FailedScheduling too."""
        if self.reason == "FailedScheduling":
            return (self.source.component or self.reporting_component) in _KARPENTER
        return self.reason in ("TriggeredScaleUp", "NotTriggerScaleUp", "FailedScaleUp", "Nominated")


def autoscaler_says(api: Api, namespace: str, uid: str) -> str:
    """The latest of an autoscaler's Events on a pod. Empty if there is none."""
    listed = api.list(_EVENT, namespace=namespace, fields=f"involvedObject.uid={uid}")
    events = [event for json in listed if (event := read_as(_Event, json)).is_autoscalers]
    latest = max(
        reversed(events), key=lambda each: each.last_timestamp or each.event_time or "", default=None
    )
    return f"the autoscaler says {latest.reason}: {latest.message[:300]}" if latest else ""
