"""The reconciler's evictions. Those of moves and of stranded pods pass the same last checks."""

from collections.abc import Callable
from typing import NamedTuple

from podspread.policies import kinds, names
from podspread.policies.eviction.holds import paused
from podspread.policies.model import Namespace
from podspread.policies.model.decoding.decode import decode
from podspread.policies.reasons import Block, Reason, degraded, not_settled, unreachable
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods import eviction
from podspread.webhook.cluster.pods.eviction import Answer
from podspread.webhook.cluster.pods.patching import FreshPod
from podspread.webhook.reconciler.environment import Environment

_EMERGENCY_STOP_HOLDS_AFTER = 2.0


class Clearance(NamedTuple):
    """The result of checking an eviction against the live cluster."""

    pod: FreshPod
    good_until: float  # By the monotonic clock. Later, too much may have happened unseen.
    still_wanted: Callable[[], bool] = lambda: True
    evacuation: bool = False


class Evictor:
    def __init__(self, env: Environment) -> None:
        self._env, self._home = env, env.installation.namespace

    def dry_run(self, namespace: str, name: str, *, budget_will_open: bool = False) -> Block | None:
        """Shows whether the eviction would be granted, and whether the API server reaches our webhook."""
        try:
            warnings = eviction.dry_run_warnings(self._env.api, namespace, name)
        except ApiError as error:
            # Admission runs before the budget is asked.
            if not (budget_will_open and error.status == 429 and eviction.answer_to(error) is Answer.BUDGET):
                return _refusal(error, name)
            warnings = error.warnings
        if names.PROBE_ANSWER not in warnings:
            return unreachable(f"the API server does not reach the webhook for namespace {namespace}")
        return None

    def evict(self, cleared: Clearance) -> Block | None:
        """Raises ClusterError if the pod may or may not have been evicted."""
        if block := self.last_objection(cleared):
            return block
        pod, version = cleared.pod.pod, cleared.pod.resource_version
        try:
            # If this process freezes here, the next leader fences the pod, and this version no longer holds.
            eviction.evict(self._env.api, pod.namespace, pod.name, uid=pod.uid, resource_version=version)
        except ApiError as error:
            return _refusal(error, pod.name)
        return None

    def last_objection(self, cleared: Clearance) -> Block | None:
        """Reads the emergency stop as late as possible, then checks what takes no request."""
        deadline = min(cleared.good_until, self._env.runtime.monotonic() + _EMERGENCY_STOP_HOLDS_AFTER)
        try:
            json = self._env.api.get(kinds.NAMESPACE, self._home)
        except ClusterError as error:
            return degraded(str(error))
        if json and isinstance(home := decode(kinds.NAMESPACE, json), Namespace):
            subject = f"namespace {self._home}"
            for block in paused(subject, home.paused, evacuation=cleared.evacuation, everywhere=True):
                return block
        if self._env.runtime.monotonic() > deadline:
            return not_settled("the checks before the eviction took too long, so they may be out of date")
        if not (cleared.still_wanted() and self._env.leading()):
            return not_settled("the move's record or the Lease was lost")
        return None


def _refusal(error: ApiError, pod: str) -> Block:
    """Raises the error again if it does not say whether the pod was evicted."""
    message = f"the API server would not evict pod {pod}: {error.message or error}"
    match eviction.answer_to(error):
        case Answer.BUDGET:
            advice = "See which PodDisruptionBudgets select the pod, and what they allow."
            return Block(Reason.DISRUPTION_BUDGET, message, advice)
        case Answer.CHANGED:
            return not_settled(message)
        case Answer.THROTTLED:
            return degraded(message)
        case Answer.REFUSED:
            advice = "Check podspread's RBAC, and any admission control on evictions."
            return Block(Reason.PROTECTED, message, advice)
    raise error
