"""Annotations on running pods: the daemon marks and deletion costs."""

from collections.abc import Mapping
from functools import partial

from podspread.policies.model import Pod
from podspread.policies.planner.upkeep.deletion_costs import cost_annotations
from podspread.policies.selection.daemons import missing_marks
from podspread.webhook.cluster.pods.patching import FreshPod, patch_pod
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.pods.patch_queue import PatchQueue

_PER_SECOND = 20


class Annotator:
    def __init__(self, env: Environment) -> None:
        self._env = env
        self.queue = PatchQueue(env, "annotations", per_second=_PER_SECOND, longest_pause=300)

    def mark(self, pod: Pod) -> None:
        if missing_marks(pod, self._env.config) and not pod.terminating:
            self.queue.submit(pod, self._mark)

    def set_cost(self, pod: Pod, cost: int | None) -> None:
        self.queue.submit(pod, partial(self._set_cost, cost))

    def _mark(self, fresh: FreshPod) -> None:
        if self._annotate(fresh, missing_marks(fresh.pod, self._env.config)):
            log("daemon pod marked", namespace=fresh.pod.namespace, pod=fresh.pod.name)

    def _set_cost(self, cost: int | None, fresh: FreshPod) -> None:
        self._annotate(fresh, cost_annotations(fresh.pod, cost))

    def _annotate(self, fresh: FreshPod, annotations: Mapping[str, str | None]) -> bool:
        new = {key: value for key, value in annotations.items() if fresh.pod.annotations.get(key) != value}
        if not new or fresh.pod.terminating or not self._env.leading():
            return False
        patch_pod(self._env.api, fresh, {"metadata": {"annotations": new}})
        return True
