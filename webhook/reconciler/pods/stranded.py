"""Evicts released pods that are held to where their partners no longer are, so that new ones are created."""

from functools import partial

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.rate_limits import namespace_waits
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.back_off import with_stranded_evicted
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner.upkeep.stranded import stranded_pods
from podspread.policies.reasons import Block
from podspread.policies.workloads.owners import top_owner
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.evictor import Evictor
from podspread.webhook.reconciler.preflight import Preflight
from podspread.webhook.reconciler.state import ContextSource

_LEAST_INTERVAL = 5.0


class StrandedPods:
    """Such pods are Pending, so nothing goes down, and all of one owner's can be evicted together."""

    def __init__(self, env: Environment, contexts: ContextSource, reporter: Reporter) -> None:
        self._preflight, self._evictor = Preflight(env, contexts), Evictor(env)
        self._ledger, self._reporter, self._runtime = contexts.ledger, reporter, env.runtime
        self._not_before = 0.0
        self.idle = True

    def review(self, context: Context, *, may_start: bool) -> list[tuple[Pod, Block]]:
        """Starts on the pods that may be evicted. Returns the others, each with the reason."""
        blocked = []
        due: dict[OwnerRef, list[Pod]] = {}
        spending = context
        for pod, held in stranded_pods(context):
            if block := held or next(namespace_waits(pod.namespace, spending), None):
                blocked.append((pod, block))
                continue
            assert pod.controller
            due.setdefault(top_owner(pod.controller, context.snapshot), []).append(pod)
            spending = replace(spending, ledger=spending.ledger.with_eviction(pod.namespace, context.now))
        if due and may_start and self.idle and context.now >= self._not_before:
            self._not_before, self.idle = context.now + _LEAST_INTERVAL, False
            self._runtime.spawn("stranded", partial(self._run, due))
        return blocked

    def _run(self, due: dict[OwnerRef, list[Pod]]) -> None:
        for top, pods in due.items():
            try:
                if block := self._evict_all(top, pods):
                    log("pods not replaced", level="warning", workload=str(top), error=block.message)
            except Exception as error:
                self._reporter.failed("pods not replaced", error, workload=str(top))
        self.idle = True

    def _evict_all(self, top: OwnerRef, pods: list[Pod]) -> Block | None:
        """The evictions are counted before they are made, but only once the first has passed every check."""
        before = self._ledger.current()
        # Without the webhook, the new pod would have Kubernetes' meaning of its terms, and never start.
        if block := self._evictor.dry_run(top.namespace, pods[0].name):
            return block
        cleared = self._preflight.check_stranded(pods[0], before)
        if block := cleared if isinstance(cleared, Block) else self._evictor.last_objection(cleared):
            return block
        self._ledger.write(lambda ledger: with_stranded_evicted(ledger, top, pods, self._runtime.now()))
        refusals = [block for pod in pods if (block := self._evict(pod, top, before))]
        return refusals[0] if refusals else None

    def _evict(self, pod: Pod, top: OwnerRef, ledger: Ledger) -> Block | None:
        cleared = self._preflight.check_stranded(pod, ledger)
        if not (block := cleared if isinstance(cleared, Block) else self._evictor.evict(cleared)):
            self._reporter.stranded_evicted(pod, top)
        return block
