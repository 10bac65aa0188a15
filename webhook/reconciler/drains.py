"""Finds out which of the cordoned nodes are being drained, from the evictions that the webhook has seen."""

from collections import deque
from contextlib import suppress

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import is_held
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.model.annotations.leaving import leaving_of
from podspread.policies.model.nodes.draining import is_draining
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.reconciler.moves.webhook_check import WebhookCheck
from podspread.webhook.reconciler.state import ContextSource
from podspread.webhook.runtime import Runtime

_ASK_EVERY = 5.0
_GIVEN_UP_AFTER = 300.0


class Drains:
    """A drain counts from the first eviction on a node, until the node is uncordoned or gone."""

    def __init__(self, runtime: Runtime, webhooks: WebhookCheck, contexts: ContextSource) -> None:
        """Keeps `drain_began` and `evicting` of the contexts up to date."""
        self._runtime, self._webhooks = runtime, webhooks
        self._began, self._evicting = contexts.drain_began, contexts.evicting
        self._heard: deque[str] = deque()
        self._asking, self._ask_at = False, 0.0

    def review(self, context: Context) -> set[OwnerRef]:
        """Returns the controllers of the pods on the nodes where evictions have just begun or ceased."""
        if not any(policy.rebalance.evacuate for policy in context.config.policies.values()):
            return set()
        pods, now = context.snapshot.pods, context.now
        draining = {node.name for node in context.snapshot.nodes.having(is_draining)}
        for name in self._began.keys() - draining:
            del self._began[name]
        before = set(self._evicting)
        for pod in self._pods_heard_of(context):
            if pod.node in draining:
                self._began.setdefault(pod.node, now)
                self._evicting[pod.node, pod.namespace] = now
        for (name, namespace), heard_at in list(self._evicting.items()):
            if name not in draining or now > heard_at + _GIVEN_UP_AFTER:
                del self._evicting[name, namespace]
        if not self._asking and now >= self._ask_at:
            self._ask_at = now + _ASK_EVERY
            if any(_would_block(pod, context) for name in draining for pod in pods.on(name)):
                self._asking = True
                self._runtime.spawn("evictions", self._ask)
        changed = {name for name, _ in before ^ self._evicting.keys()}
        return {pod.controller for name in changed for pod in pods.on(name) if pod.controller}

    def _pods_heard_of(self, context: Context) -> list[Pod]:
        """A pod that is terminating or surged does not count, as its eviction may have been our own."""
        heard = [self._heard.popleft().partition("/") for _ in range(len(self._heard))]
        pods = (context.snapshot.pods.get(namespace, name) for namespace, _, name in heard)
        return [pod for pod in pods if pod and not pod.terminating and not leaving_of(pod)]

    def _ask(self) -> None:
        try:
            with suppress(ClusterError):  # No move can start then either, and its workload says why.
                self._heard.extend(self._webhooks.recent_evictions())
        finally:
            self._asking = False


def _would_block(pod: Pod, context: Context) -> bool:
    policy = context.policy_of(pod)
    return bool(policy and policy.rebalance.evacuate and is_held(pod, context.snapshot))
