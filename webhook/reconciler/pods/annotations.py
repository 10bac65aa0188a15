"""Annotations on running pods: the daemon marks and deletion costs."""

from collections.abc import Callable, Mapping
from functools import partial

from podspread.policies.config.schema import Config
from podspread.policies.model import Pod
from podspread.policies.planner.upkeep.deletion_costs import cost_annotations
from podspread.policies.selection.daemons import missing_marks
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.pods.patching import FreshPod, patch_pod
from podspread.webhook.logs import log
from podspread.webhook.reconciler.pods.patch_queue import PatchQueue
from podspread.webhook.runtime import Runtime

_PER_SECOND = 20


class Annotator:
    def __init__(self, api: Api, config: Config, leading: Callable[[], bool], runtime: Runtime) -> None:
        self._api, self._config, self._leading = api, config, leading
        self._queue = PatchQueue(api, runtime, "annotations", per_second=_PER_SECOND, longest_pause=300)

    @property
    def idle(self) -> bool:
        return self._queue.idle

    def mark(self, pod: Pod) -> None:
        if missing_marks(pod, self._config) and not pod.terminating:
            self._queue.submit(pod, self._mark)

    def set_cost(self, pod: Pod, cost: int | None) -> None:
        self._queue.submit(pod, partial(self._set_cost, cost))

    def _mark(self, fresh: FreshPod) -> None:
        if self._annotate(fresh, missing_marks(fresh.pod, self._config)):
            log("daemon pod marked", namespace=fresh.pod.namespace, pod=fresh.pod.name)

    def _set_cost(self, cost: int | None, fresh: FreshPod) -> None:
        self._annotate(fresh, cost_annotations(fresh.pod, cost))

    def _annotate(self, fresh: FreshPod, annotations: Mapping[str, str | None]) -> bool:
        new = {key: value for key, value in annotations.items() if fresh.pod.annotations.get(key) != value}
        if not new or fresh.pod.terminating or not self._leading():
            return False
        patch_pod(self._api, fresh, {"metadata": {"annotations": new}})
        return True
