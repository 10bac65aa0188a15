"""Changes to pods, made in the background at a bounded rate, each on a fresh read of its pod."""

import math
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import NamedTuple

from podspread.policies.backoff import Backoff
from podspread.policies.model import Pod
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.patching import FreshPod, get_pod
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment

Edit = Callable[[FreshPod], None]


class _Task(NamedTuple):
    pod: Pod
    edit: Edit
    failures: int = 0
    not_before: float = 0


class PatchQueue:
    """A pod has one task at most, the latest. One that fails is tried again until the pod is gone.

    Namespaces take turns, so that one tenant's thousand pods keep nobody else's waiting.
    """

    def __init__(self, env: Environment, purpose: str, *, per_second: float, longest_pause: float) -> None:
        self._api, self._runtime, self._purpose = env.api, env.runtime, purpose
        self._interval, self._backoff = 1 / per_second, Backoff(first=0.1, longest=longest_pause)
        self._tasks: dict[str, dict[str, _Task]] = {}  # By namespace and uid, the next in turn first.
        self._lock = threading.Lock()
        self._wake = env.runtime.repeat(purpose, self._run_next)

    @property
    def idle(self) -> bool:
        """Every task has been tried."""
        with self._lock:
            return all(task.failures for task in self._in_turn())

    def submit(self, pod: Pod, edit: Edit) -> None:
        with self._lock:
            tasks = self._tasks.setdefault(pod.namespace, {})
            before = tasks.get(pod.uid)
            tasks[pod.uid] = before._replace(edit=edit) if before else _Task(pod, edit)
        self._wake()

    def _run_next(self) -> float:
        """Returns the seconds until another task is due."""
        started = self._runtime.monotonic()
        with self._lock:
            if not (task := next((each for each in self._in_turn() if each.not_before <= started), None)):
                return min((each.not_before - started for each in self._in_turn()), default=math.inf)
        self._requeue(task, done=self._attempt(task))
        self._runtime.sleep(max(0, started + self._interval - self._runtime.monotonic()))
        return 0

    def _requeue(self, task: _Task, *, done: bool) -> None:
        """Sends the namespace to the back of the queue. The task stays if it failed or has been replaced."""
        with self._lock:
            tasks = self._tasks.pop(task.pod.namespace)
            latest = tasks.pop(task.pod.uid)
            if not done:
                failures = task.failures + 1
                not_before = self._runtime.monotonic() + self._backoff.after(failures)
                latest = latest._replace(failures=failures, not_before=not_before)
            if latest is not task:
                tasks[task.pod.uid] = latest
            if tasks:
                self._tasks[task.pod.namespace] = tasks

    def _in_turn(self) -> Iterator[_Task]:
        return (task for tasks in self._tasks.values() for task in tasks.values())

    def _attempt(self, task: _Task) -> bool:
        pod = task.pod
        try:
            if fresh := get_pod(self._api, pod.namespace, pod.name, uid=pod.uid):
                task.edit(fresh)
        except Exception as error:
            if not (isinstance(error, ApiError) and error.status in (404, 409)):
                why = str(error) if isinstance(error, ClusterError) else traceback.format_exc()
                where = {"namespace": pod.namespace, "pod": pod.name}
                log("pod not changed", level="warning", purpose=self._purpose, error=why, **where)
            return False
        return True
