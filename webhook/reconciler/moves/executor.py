"""Performs the actions that a move's state machine asks for. It decides nothing."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

from podspread.policies import names
from podspread.policies.errors import InputError
from podspread.policies.moves.facts import Action, ActionResult, Fact
from podspread.policies.moves.observation import replacement
from podspread.policies.moves.record import MoveRecord
from podspread.policies.reasons import Block, Reason, cannot_predict, degraded, not_settled
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.events import autoscaler_says
from podspread.webhook.cluster.pods.eviction import Answer, answer_to
from podspread.webhook.cluster.pods.patching import FreshPod, get_pod, list_pods, patch_pod
from podspread.webhook.cluster.pods.surged_pods import detach, surge_move_of, undo
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.evictor import Clearance, Evictor
from podspread.webhook.reconciler.moves.denials import MissingRight, why_refused
from podspread.webhook.reconciler.moves.webhook_check import WebhookCheck
from podspread.webhook.reconciler.preflight import Preflight
from podspread.webhook.reconciler.state import ContextSource

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Executor:
    def __init__(self, env: Environment, contexts: ContextSource, webhooks: WebhookCheck) -> None:
        self._api, self._cache, self._ledger = env.api, contexts.cache, contexts.ledger
        self._webhooks, self._preflight, self._evictor = webhooks, Preflight(env, contexts), Evictor(env)
        self._performers: dict[Action, Callable[[MoveRecord], ActionResult]] = {
            Action.WAIT_FOR_WEBHOOKS: self._wait_for_webhooks,
            Action.DRY_RUN_EVICTION: self._dry_run_eviction,
            Action.EVICT: self._evict,
            Action.FENCE: self._fence,
            Action.READ_REPLACEMENT: self._read_replacement,
            Action.DRY_RUN_SURGE: self._dry_run_surge,
            Action.DETACH: self._detach,
            Action.REMOVE_IF_FAILED: self._remove_if_failed,
            Action.READ_EVENTS: self._read_events,
            Action.EVICT_SURGED: self._evict_surged,
        }

    def perform(self, action: Action, move: MoveRecord) -> ActionResult:
        """Raises ClusterError if it is unknown how the action went."""
        return self._performers[action](move)

    def _wait_for_webhooks(self, move: MoveRecord) -> ActionResult:
        return _unless(_reading(self._webhooks.wait_until_known, move.id), Fact.WEBHOOKS_KNOW)

    def _dry_run_eviction(self, move: MoveRecord) -> ActionResult:
        return _unless(_reading(self._dry_run, move, self._why_denied), Fact.DRY_RUN_PASSED)

    def _dry_run_surge(self, move: MoveRecord) -> ActionResult:
        detaching = partial(self._detach_pod, dry_run=True)
        return _unless(_reading(self._dry_run, move, detaching, budget_will_open=True), Fact.DRY_RUN_PASSED)

    def _dry_run(
        self,
        move: MoveRecord,
        change: Callable[[FreshPod, MoveRecord], Block | None],
        *,
        budget_will_open: bool = False,
    ) -> Block | None:
        namespace = move.workload.namespace
        if not (old := get_pod(self._api, namespace, move.pod, uid=move.uid)):
            return not_settled(f"pod {move.pod} is gone")
        return self._evictor.dry_run(namespace, move.pod, budget_will_open=budget_will_open) or change(
            old, move
        )

    def _why_denied(self, old: FreshPod, move: MoveRecord) -> Block | None:
        """An eviction does not show the pod to a policy engine, which may not accept its like any more."""
        try:
            patch_pod(self._api, old, _touch(old, move), dry_run=True)
        except ApiError as error:
            block = why_refused(error, move.pod, Reason.PROTECTED)
            return None if isinstance(block, MissingRight) else block
        return None

    def _evict(self, move: MoveRecord) -> ActionResult:
        return _unless(self._if_cleared(self._preflight.check_move, self._evictor.evict, move), Fact.EVICTED)

    def _evict_surged(self, move: MoveRecord) -> ActionResult:
        return _unless(
            self._if_cleared(self._preflight.check_surged, self._evictor.evict, move), Fact.EVICTED
        )

    def _detach(self, move: MoveRecord) -> ActionResult:
        def patch(cleared: Clearance) -> Block | None:
            return self._evictor.last_objection(cleared) or self._detach_pod(cleared.pod, move)

        return _unless(self._if_cleared(self._preflight.check_move, patch, move), Fact.DETACHED)

    def _if_cleared(
        self,
        check: Callable[[MoveRecord], Clearance | Block],
        change: Callable[[Clearance], Block | None],
        move: MoveRecord,
    ) -> Block | None:
        if isinstance(cleared := _reading(check, move), Block):
            return cleared
        still_wanted = partial(self._ledger.is_stored, move)
        return change(cleared._replace(still_wanted=still_wanted, evacuation=move.evacuation))

    def _detach_pod(self, old: FreshPod, move: MoveRecord, *, dry_run: bool = False) -> Block | None:
        with self._cache.locked():
            deployment = self._cache.snapshot.owner(move.workload)
        if not deployment or old.pod.controller != move.controller:
            return not_settled(f"the owner of pod {move.pod} has changed")
        try:
            detach(self._api, old, deployment, move.id, dry_run=dry_run)
        except ApiError as error:
            return why_refused(error, move.pod, Reason.CANNOT_SURGE)
        return None

    def _remove_if_failed(self, move: MoveRecord) -> ActionResult:
        old = get_pod(self._api, move.workload.namespace, move.pod, uid=move.uid)
        if old and old.pod.finished:
            try:
                undo(self._api, old)
            except ApiError as error:  # A failed pod takes no room, so a refusal must not keep the move open.
                if answer_to(error) is not Answer.REFUSED:
                    raise
        return ActionResult(Fact.REMOVED)

    def _read_events(self, move: MoveRecord) -> ActionResult:
        with self._cache.locked():
            new = replacement(move, self._cache.snapshot)
        said = autoscaler_says(self._api, new.namespace, new.uid) if new else ""
        is_news = said and move.request and said != move.request.said
        return (
            ActionResult(Fact.EVENTS_READ | Fact.NEWS, news=said)
            if is_news
            else ActionResult(Fact.EVENTS_READ)
        )

    def _fence(self, move: MoveRecord) -> ActionResult:
        old = get_pod(self._api, move.workload.namespace, move.pod, uid=move.uid)
        if old is None or old.pod.terminating:
            return ActionResult(Fact.EVICTED)
        if surge_move_of(old.pod) == move.id:
            return ActionResult(Fact.DETACHED)
        try:
            patch_pod(self._api, old, _touch(old, move))
        except ClusterError as error:
            return ActionResult(Fact.NOT_FENCED, degraded(str(error)))
        return ActionResult(Fact.FENCED)

    def _read_replacement(self, move: MoveRecord) -> ActionResult:
        with self._cache.locked():
            owner, cached = (
                self._cache.snapshot.owner(move.controller),
                replacement(move, self._cache.snapshot),
            )
        listed = list_pods(
            self._api, namespace=move.controller.namespace, labels=str(owner.selector) if owner else ""
        )
        new = move.replacement_among(each.pod for each in listed if each.pod.controller == move.controller)
        if new and new.ready_since is not None and new != cached:
            return ActionResult(
                Fact.CACHE_LAGS, degraded(f"pod {new.name} is Ready, but our watch has yet to show it")
            )
        return ActionResult(Fact.CACHE_CONFIRMED)


def _touch(old: FreshPod, move: MoveRecord) -> dict[str, object]:
    return {"metadata": {"annotations": {names.TOUCHED: f"{move.id} {old.resource_version}"}}}


def _reading(check: Callable[_P, _T], *arguments: _P.args, **keywords: _P.kwargs) -> _T | Block:
    """Runs a check that changes nothing, so that an error in it is only a refusal."""
    try:
        return check(*arguments, **keywords)
    except ClusterError as error:
        return degraded(str(error))
    except InputError as error:
        return cannot_predict(f"an object that the move depends on is unreadable: {error}")


def _unless(block: Block | None, fact: Fact) -> ActionResult:
    return ActionResult(Fact.REFUSED, block) if block else ActionResult(fact)
