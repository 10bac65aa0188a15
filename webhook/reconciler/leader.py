"""What a replica does while it leads. A new leader rebuilds all that this remembers."""

import math
from collections.abc import Callable

from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.config.schema import Mode
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.reclaims import reclaimed_at
from podspread.policies.model import Namespace
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.past_moves import LastMove
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.forecast import namespace_mistake
from podspread.policies.planner.new_nodes.lost import without_old_requests
from podspread.policies.planner.survey import Survey, survey
from podspread.policies.reasons import Block, degraded
from podspread.policies.skew.groups import SiblingGroup
from podspread.webhook.reconciler.balancer import Balancer
from podspread.webhook.reconciler.cache import Changes
from podspread.webhook.reconciler.drains import Drains
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.events import Reporter
from podspread.webhook.reconciler.moves.executor import Executor
from podspread.webhook.reconciler.moves.history_writer import HistoryWriter
from podspread.webhook.reconciler.moves.tracker import Tracker
from podspread.webhook.reconciler.moves.webhook_check import WebhookCheck
from podspread.webhook.reconciler.pods.annotations import Annotator
from podspread.webhook.reconciler.pods.leftovers import Leftovers
from podspread.webhook.reconciler.pods.scheduling_gates import AffinityGates
from podspread.webhook.reconciler.pods.stranded import StrandedPods
from podspread.webhook.reconciler.queue import WorkQueue
from podspread.webhook.reconciler.state import ContextSource
from podspread.webhook.reconciler.sweep import Sweep

_ASK_AGAIN = 2.0


class Writers:
    """The parts that write to the cluster. A dry run has none."""

    def __init__(
        self,
        env: Environment,
        contexts: ContextSource,
        reporter: Reporter,
        webhooks: WebhookCheck,
        wake: Callable[[], None],
    ) -> None:
        self.moves = Tracker(env, contexts, Executor(env, contexts, webhooks), reporter, wake)
        self.drains = Drains(env.runtime, webhooks, contexts)
        self.annotator = Annotator(env)
        self.affinity_gates = AffinityGates(env)
        self.stranded = StrandedPods(env, contexts, reporter)
        self.leftovers = Leftovers(env, contexts)
        self.history = HistoryWriter(env, contexts.ledger)

    @property
    def idle(self) -> bool:
        queues = self.annotator.queue, self.affinity_gates.queue, self.leftovers.queue
        return all(part.idle for part in (self.moves, self.stranded, self.history, *queues))


class Leader:
    def __init__(
        self, env: Environment, contexts: ContextSource, reporter: Reporter, writers: Writers | None
    ) -> None:
        self._contexts, self._cache, self._ledger = contexts, contexts.cache, contexts.ledger
        self._reporter, self._writers, self._runtime = reporter, writers, env.runtime
        # A dry run records no moves, so only within one turn does it count them against the limits.
        self.queue = WorkQueue(sliced=bool(writers))
        self._pending = Sweep(share=0.03, least_pause=0.1)
        self._pending.wanted = True
        self._pending_alarm = math.inf
        self._last_ledger = Ledger()
        balances = env.config.reconciler.zone_balance.enabled
        self._balancer = Balancer(env.runtime, reporter, self._refusal) if balances else None
        reporter.forget()
        with contexts.locked() as context:
            namespaces = context.snapshot.stored(kinds.NAMESPACE)
            self._check_labels({each.name for each in namespaces if isinstance(each, Namespace)}, context)
            if writers:
                for pod in context.snapshot.pods:
                    writers.annotator.mark(pod)

    @property
    def due_at(self) -> float:
        balancer = self._balancer.due_at if self._balancer else math.inf
        return min(self.queue.due_at, self._pending.due_at, self._reporter.due_at, balancer)

    @property
    def sweeping(self) -> bool:
        """Some workloads have yet to be looked at."""
        return self.queue.sweeping or bool(self._balancer and self._balancer.searching)

    def follow(self) -> None:
        """Takes the open moves on, and undoes what ended ones have left."""
        if self._writers:
            self._writers.moves.follow()
            self._writers.history.review()
            with self._contexts.locked() as context:
                self._writers.leftovers.review(self._cache.surged.values(), context)

    def look(self) -> None:
        """Decides on what has changed, and starts what is due."""
        # Before the ledger is read, which then has all that these moves wrote.
        finished = self._writers.moves.take_finished() if self._writers else set()
        with self._contexts.locked() as context:
            changes = self._cache.take_changes()
            changes.controllers |= finished
            if self._writers:
                changes.controllers |= self._writers.drains.review(context)
            changes.placements |= bool(finished)  # A move may have held room, and ended, between two turns.
            self._note_ledger(context.ledger, changes)
            self._check_labels(changes.namespaces, context)
            self._review_pending(changes, context)  # First, as pods are waiting for it.
            found = self._survey(changes, context)
            found.moves += self._balance(changes, context, others_start=bool(found.moves))
            self._reporter.report_lasting(context.now)
            reclaim_at = _unrecorded_reclaim_at(context) if changes.nodes else 0
            stale = without_old_requests(context.ledger, context) != context.ledger
        if self._writers:
            self._carry_out(found, context, self._writers)
            if reclaim_at and not self._ledger.store.problem:
                self._ledger.write(lambda ledger: replace(ledger, reclaimed_at=reclaim_at))
            if stale:
                self._ledger.write(lambda ledger: without_old_requests(ledger, context))

    def _survey(self, changes: Changes, context: Context) -> Survey:
        began = self._runtime.cpu_time()
        found = survey(self.queue.take(changes, context), context, self._refusal)
        for top, status in found.statuses.items():
            self.queue.put(top, status, found.pools.get(top, ()))
            self._reporter.status_changed(top, status, context.now)
            self._reporter.label_mistake(top, found.label_mistakes.get(top))
            if status is None:
                self._cache.lost_pod_at.pop(top, None)
        if found.errors:  # They are nearly always the same error, once for each pod.
            self._reporter.failed("simulation failed", found.errors[0], errors=len(found.errors))
        self.queue.done(context.now, self._runtime.cpu_time() - began)
        return found

    def _balance(self, changes: Changes, context: Context, *, others_start: bool) -> list[MoveRecord]:
        """It comes last, and so only once it is known that no workload has another move to make.

        The moves that start in this turn are not in the context yet, so it could take their pods or room.
        """
        if not self._balancer:
            return []
        if changes != Changes():
            self._balancer.note_change(context.now)
        if others_start or self.queue.sweeping:
            return []
        return self._balancer.look(context, self.queue.unsettled())

    def _refusal(self, group: SiblingGroup) -> Block | None:
        if problem := self._ledger.store.problem or (
            not self._cache.current and "our watches of the cluster are broken"
        ):
            return degraded(problem, self._runtime.now() + _ASK_AGAIN)
        return self._writers.moves.refusals.of(group) if self._writers else None

    def _carry_out(self, found: Survey, context: Context, writers: Writers) -> None:
        for pod, cost in found.costs:
            writers.annotator.set_cost(pod, cost)
        outage_at = _unrecorded_outage_at(context)
        try:
            if (found.undone or outage_at) and not self._ledger.store.problem:
                self._ledger.write(lambda ledger: _remembering(ledger, found.undone, outage_at))
        finally:  # If the ledger cannot be written, each move finds that out, and its workload says so.
            for move in found.moves:
                writers.moves.start(move)

    def _note_ledger(self, ledger: Ledger, changes: Changes) -> None:
        """Adds to `changes` the owners that a change in the ledger affects."""
        before, self._last_ledger = self._last_ledger, ledger
        if (before.halted_until, before.outage_at) != (ledger.halted_until, ledger.outage_at):
            self.queue.look_at_everything()
        for move in before.moves.keys() - ledger.moves.keys():
            changes.controllers.add(before.moves[move].workload)
            changes.placements = True  # The room that it held is free.
        if before.last_moves is not ledger.last_moves:
            differing = (
                each for key, each in before.last_moves.items() if ledger.last_moves.get(key) != each
            )
            changes.controllers.update(each.workload for each in differing)

    def _check_labels(self, namespaces: set[str], context: Context) -> None:
        for name in namespaces:
            namespace = context.snapshot.namespace(name)
            self._reporter.label_mistake(
                name, namespace_mistake(namespace, context.config) if namespace else None
            )

    def _review_pending(self, changes: Changes, context: Context) -> None:
        writers, began = self._writers, self._runtime.cpu_time()
        if not writers or context.config.mode is Mode.OBSERVE:
            self._pending.wanted = False
            return
        self._pending.wanted |= changes.placements or context.now >= self._pending_alarm
        if not self._pending.begin(context.now):
            return
        self._reporter.pods_wait(
            gated=writers.affinity_gates.review(context.snapshot),
            stranded=writers.stranded.review(context, may_start=self._cache.current),
        )
        self._pending_alarm = context.now + _ASK_AGAIN if context.snapshot.pods.pending() else math.inf
        self._pending.end(context.now, self._runtime.cpu_time() - began)


def _unrecorded_outage_at(context: Context) -> float:
    """The time of an outage that holds moves up now and is not yet in the ledger. Otherwise zero."""
    at = context.outage.at if context.outage else 0
    holding = at <= context.now < at + context.config.reconciler.outage_hold
    return at if holding and at > context.ledger.outage_at else 0


def _unrecorded_reclaim_at(context: Context) -> float:
    """Likewise for a reclaim of spot nodes, which holds up only the moves back to spot."""
    if not any(policy.spot.move_back for policy in context.config.policies.values()):
        return 0
    at = reclaimed_at(context, context.node_losses, context.now)
    return at if at > context.ledger.reclaimed_at else 0


def _remembering(ledger: Ledger, undone: list[LastMove], outage_at: float) -> Ledger:
    for last in undone:
        ledger = ledger.with_last_move(last)
    return replace(ledger, outage_at=max(ledger.outage_at, outage_at))
