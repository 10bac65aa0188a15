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
from podspread.webhook.runtime import Runtime

_ASK_EVERY = 5.0


class Drains:
    """A drain counts from the first eviction on a node, until the node is uncordoned or gone."""

    def __init__(self, runtime: Runtime, webhooks: WebhookCheck, began: dict[str, float]) -> None:
        """Keeps `began` up to date, by node."""
        self._runtime, self._webhooks, self._began = runtime, webhooks, began
        self._heard: deque[str] = deque()
        self._asking, self._ask_at = False, 0.0

    def review(self, context: Context) -> set[OwnerRef]:
        """Returns the controllers of the pods on the nodes whose drain has just been noticed."""
        if not any(policy.rebalance.evacuate for policy in context.config.policies.values()):
            return set()
        pods = context.snapshot.pods
        draining = {node.name for node in context.snapshot.nodes.having(is_draining)}
        for name in self._began.keys() - draining:
            del self._began[name]
        noticed = (self._nodes_heard_of(context) & draining) - self._began.keys()
        self._began.update(dict.fromkeys(noticed, context.now))
        if not self._asking and context.now >= self._ask_at:
            self._ask_at = context.now + _ASK_EVERY
            others = (pod for name in draining - self._began.keys() for pod in pods.on(name))
            if any(_would_block(pod, context) for pod in others):
                self._asking = True
                self._runtime.spawn("evictions", self._ask)
        return {pod.controller for name in noticed for pod in pods.on(name) if pod.controller}

    def _nodes_heard_of(self, context: Context) -> set[str]:
        """A pod that is terminating or surged does not count, as its eviction may have been our own."""
        heard = [self._heard.popleft().partition("/") for _ in range(len(self._heard))]
        pods = (context.snapshot.pods.get(namespace, name) for namespace, _, name in heard)
        return {pod.node for pod in pods if pod and not pod.terminating and not leaving_of(pod)}

    def _ask(self) -> None:
        try:
            with suppress(ClusterError):  # No move can start then either, and its workload says why.
                self._heard.extend(self._webhooks.recent_evictions())
        finally:
            self._asking = False


def _would_block(pod: Pod, context: Context) -> bool:
    policy = context.policy_of(pod)
    return bool(policy and policy.rebalance.evacuate and is_held(pod, context.snapshot))
