"""The webhooks that fail closed and that a roll may take down: what they then refuse."""

from collections.abc import Hashable, Iterator

from podspread.policies.drains.availability import gone_at_once
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.report import Blocked, Cause
from podspread.policies.drains.roll import Replace
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.scheduling.batches import Batch
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.simulation.webhooks import requests
from podspread.policies.simulation.webhooks.admission import Backend, WebhookRefusal, Webhooks
from podspread.policies.simulation.webhooks.requests import Request

_CORDON = Request("UPDATE", "nodes", "a node's cordon")


class WebhookRisks:
    """Create it while every pod is still on its node."""

    def __init__(self, evictions: Evictions) -> None:
        self._evictions, self.webhooks = evictions, Webhooks(evictions.snapshot)
        # Each with its Ready pods, which may all be gone at once. One that has none is down already.
        self._at_risk: dict[Backend, list[Replica]] = {}
        self._refusals: dict[Hashable, WebhookRefusal | None] = {}
        for backend in self.webhooks.backends:
            ready = {it.name: it for it in self.webhooks.pods_of(backend) if it.ready_since is not None}
            workloads = evictions.index.workloads_with(ready.values())
            own = [it for each in workloads for it in evictions.of.get(each, ()) if it.pod.name in ready]
            if len(list(gone_at_once(own, evictions))) == len(ready):
                self._at_risk[backend] = own

    def that_may_stay_down(self, prospects: Prospects) -> list[Backend]:
        """Those of which no pod is sure to come back: it may find no node, or need a webhook that is down."""

        def comes_back(replica: Replica) -> bool:
            batch = self._evictions.batch_of(replica)
            has_a_node = prospects[batch].has_own_place or prospects.is_placed_at_once(batch)
            return has_a_node and not any(self._of_replacement(each, replica) for each in self._at_risk)

        return [backend for backend, own in self._at_risk.items() if not any(map(comes_back, own))]

    def deadlocking(self) -> list[str]:
        """The webhooks that are up now, and would refuse the replacements of their own pods."""
        found = (self._of_replacement(backend, own[0]) for backend, own in self._at_risk.items() if own)
        return [each.webhook.name for each in found if each]

    def refused_replacements(self, staying_down: list[Backend]) -> dict[Batch, Stuck]:
        """A controller keeps trying, so only a webhook that stays down counts."""
        return {
            batch: refusal.stuck()
            for backend in staying_down
            for batch in self._evictions.batches
            if (refusal := self._of_replacement(backend, batch.replicas[0]))
        }

    def refused_drains(self, replicas: list[Replica], staying_down: list[Backend]) -> Iterator[Blocked]:
        """kubectl gives up at the first error. It waits, though, for a kubelet to delete a pod."""
        for backend, own in self._at_risk.items():
            cordons = [] if own and self._evictions.roll.replace is Replace.NONE else [_CORDON]
            for each in replicas:
                needed = [] if own == [each] else [requests.eviction(each.pod), *cordons]
                if backend in staying_down:
                    needed.append(
                        Request(
                            "DELETE", "pods", "the pod's deletion", each.pod.namespace, (each.pod.labels,)
                        )
                    )
                if refusal := self._refusal(backend, each, needed):
                    why = refusal.stuck()
                    when = "once its own pods are evicted" if own else "as it has no Ready pod"
                    cause = Cause(why.reason.value, f"{why.message} {when}", why.advice)
                    yield Blocked(each, cause, contended=bool(own) or not refusal.sure)
                    if own:  # Which pod it is depends on the order.
                        break

    def _of_replacement(self, backend: Backend, replica: Replica) -> WebhookRefusal | None:
        needed = [requests.creation(replica.pod, self._evictions.snapshot), requests.binding(replica.pod)]
        return self._refusal(backend, replica, needed)

    def _refusal(self, backend: Backend, replica: Replica, needed: list[Request]) -> WebhookRefusal | None:
        reads_the_object = any(each.reads_the_object for each in backend.webhooks)
        subject = replica.variant if reads_the_object else replica.pod.namespace
        if (key := (backend, subject, *(each.purpose for each in needed))) not in self._refusals:
            refusals = self.webhooks.refusals_by(backend, needed)
            self._refusals[key] = max(refusals, key=lambda each: each.sure, default=None)
        return self._refusals[key]
