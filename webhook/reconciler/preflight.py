"""The last look before an eviction: read what it depends on from the API server, and decide again."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.backoff import Backoff
from podspread.policies.eviction.context import Context
from podspread.policies.kinds import OWNERS_BY_NAME, Kind
from podspread.policies.model import Node, Object, Pod, Selector
from podspread.policies.model.decoding.decode import decode
from podspread.policies.moves.facts import Action, ActionResult
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.observation import is_outdated, old_pod, replacement
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.balance.starting import decide_again
from podspread.policies.planner.decide import Decision, decide, needs_a_move
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.methods.next_step import method_of, next_step
from podspread.policies.planner.purposes.judging import purpose_of
from podspread.policies.planner.reservations import reserved
from podspread.policies.planner.upkeep.stranded import why_not_evict
from podspread.policies.reasons import Block, not_settled
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup, group_of
from podspread.policies.skew.layout import layout_of
from podspread.webhook.cluster.api import PAGE_SIZE
from podspread.webhook.cluster.pods.patching import FreshPod, get_pod, list_pods
from podspread.webhook.cluster.pods.surged_pods import surge_move_of
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.evictor import Clearance
from podspread.webhook.reconciler.state import ContextSource

_CATCH_UP, _ATTEMPTS = Backoff(first=0.2), 3  # For the cache to show what was read.
_GOOD_FOR = 5.0  # And a second for each page of objects read.
_CHANGED = not_settled("the cluster has changed since the move was planned")
_CACHE_DIFFERS = not_settled("podspread's watches have yet to show a change in the cluster")


class _Live(NamedTuple):
    """What the API server says now."""

    siblings: list[FreshPod]
    neighbours: list[Pod]  # On the target node.
    others: list[Object | None]
    good_until: float


class Preflight:
    """Decisions are made on the cache, so each check first compares the cache with what was read."""

    def __init__(self, env: Environment, contexts: ContextSource) -> None:
        self._api, self._runtime = env.api, env.runtime
        self._contexts, self._cache = contexts, contexts.cache

    def check_move(self, move: MoveRecord) -> Clearance | Block:
        """Whether the move is still the one to make."""
        for pause in islice(_CATCH_UP.pauses(), _ATTEMPTS):
            with self._contexts.locked() as context:
                if not (group := _group_of(move, context)):
                    return not_settled(f"pod {move.pod} is gone, or no longer chosen")
                selector = _selector_of(group, move, context.snapshot)
            live = self._read(move, group, selector)
            with self._contexts.locked() as context:
                group = _group_of(move, context)
                if group and self._cache.current and _agrees(live, move, group, context.snapshot):
                    pod = next(each for each in live.siblings if each.pod.uid == move.uid)
                    return _objection(move, group, context) or Clearance(pod, live.good_until)
            self._runtime.sleep(pause)
        return _CACHE_DIFFERS

    def check_surged(self, move: MoveRecord) -> Clearance | Block:
        """Whether the old pod of a surge is still to be evicted."""
        good_until = self._runtime.monotonic() + _GOOD_FOR
        with self._contexts.locked() as context:
            owner, new = context.snapshot.owner(move.workload), replacement(move, context.snapshot)
            if not (owner and new and (group := group_of(new, context))):
                return _CACHE_DIFFERS
        listed = list_pods(self._api, namespace=group.namespace, labels=str(owner.selector))
        others = [self._get(kinds.NODE, new.node), *self._read_owners(group)]
        old = next((each for each in listed if each.pod.uid == move.uid), None)
        if not (old and surge_move_of(old.pod) == move.id):
            return not_settled(f"pod {move.pod} is no longer out of its ReplicaSet")
        with self._contexts.locked() as context:
            snapshot, live = context.snapshot, {each.pod.uid for each in listed}
            agrees = all(pod.uid in live for pod in snapshot.pods.controlled_by(move.controller))
            if not (agrees and _all_cached([*(each.pod for each in listed), *others], snapshot)):
                return _CACHE_DIFFERS
            step = next_step(move, ActionResult(), context)
        return Clearance(old, good_until) if step and step.action is Action.EVICT_SURGED else _CHANGED

    def check_stranded(self, pod: Pod, ledger: Ledger) -> Clearance | Block:
        """Whether the pod is still to be evicted. `ledger` is from before this eviction was counted."""
        good_until = self._runtime.monotonic() + _GOOD_FOR
        with self._contexts.locked() as context:
            group = group_of(pod, context)
        fresh = get_pod(self._api, pod.namespace, pod.name, uid=pod.uid)
        if not (group and fresh and fresh.pod == pod):
            return not_settled(f"pod {pod.name} has changed")
        owners = list(self._read_owners(group))
        with self._contexts.locked() as context:
            if not (self._cache.current and _all_cached([pod, *owners], context.snapshot)):
                return _CACHE_DIFFERS
            return why_not_evict(pod, replace(context, ledger=ledger)) or Clearance(fresh, good_until)

    def _read(self, move: MoveRecord, group: SiblingGroup, selector: Selector) -> _Live:
        api, began = self._api, self._runtime.monotonic()
        neighbours = [each.pod for each in list_pods(api, node=move.target)] if move.target else []
        # A drain or an outage elsewhere counts too. One page has all the nodes, or else a fair sample.
        others: list[Object | None] = [
            decode(kinds.NODE, it) for it in islice(api.list(kinds.NODE), PAGE_SIZE)
        ]
        listed = {each.name for each in others if isinstance(each, Node)}
        others += [
            self._get(kinds.NODE, name) for name in (move.source, move.target) if name and name not in listed
        ]
        siblings = list_pods(api, namespace=group.namespace, labels=str(selector))
        others += self._read_owners(group)
        return _Live(
            siblings, neighbours, others, began + _GOOD_FOR + (len(siblings) + len(others)) / PAGE_SIZE
        )

    def _read_owners(self, group: SiblingGroup) -> Iterator[Object | None]:
        """The workload's owners and its namespace."""
        for ref in sorted({*group.owners, *(pod.controller for pod in group.pods if pod.controller)}):
            if ref.kind in OWNERS_BY_NAME:
                yield self._get(OWNERS_BY_NAME[ref.kind], ref.name, ref.namespace)
        yield self._get(kinds.NAMESPACE, group.namespace)

    def _get(self, kind: Kind, name: str, namespace: str = "") -> Object | None:
        json = self._api.get(kind, name, namespace=namespace)
        return decode(kind, json) if json else None


def _group_of(move: MoveRecord, context: Context) -> SiblingGroup | None:
    pod = old_pod(move, context.snapshot)
    return group_of(pod, context) if pod else None


def _selector_of(group: SiblingGroup, move: MoveRecord, snapshot: Snapshot) -> Selector:
    if isinstance(group.siblings, Selector):
        return group.siblings
    owner = snapshot.owner(move.workload) or snapshot.owner(move.controller)
    return owner.selector if owner else Selector()


def _all_cached(objects: Iterable[Object | None], snapshot: Snapshot) -> bool:
    return all(each and snapshot.counterpart(each) == each for each in objects)


def _agrees(live: _Live, move: MoveRecord, group: SiblingGroup, snapshot: Snapshot) -> bool:
    siblings = [each.pod for each in live.siblings]
    # A neighbour that has left or turned unready takes no room that we counted on.
    room = {pod.uid: pod.spec for pod in snapshot.pods.on(move.target)}
    return (
        {pod.uid for pod in group.pods} <= {pod.uid for pod in siblings}
        and _all_cached([*siblings, *live.others], snapshot)
        and all(room.get(pod.uid) == pod.spec for pod in live.neighbours)
    )


def _objection(move: MoveRecord, group: SiblingGroup, context: Context) -> Block | None:
    context = replace(context, ledger=context.ledger.without_move(move))
    layout = layout_of(group, context.snapshot)
    wanted = move.zones or needs_a_move(group, layout, context)
    if wanted and not is_outdated(move, context.snapshot):
        with reserved(context, again=move) as reservations:
            if move.zones:
                again = decide_again(move, Decision(group, layout), context, reservations)
            else:
                [again] = decide([Decision(group, layout)], context, reservations)
        if again.blocks:
            return again.blocks[0]
        if again.move and _is_the_same(again.move, move):
            return None
    return _CHANGED


def _is_the_same(move: Move, record: MoveRecord) -> bool:
    same_way = (move.method, move.purpose.name, move.request, move.pin) == (
        method_of(record),
        purpose_of(record).name,
        record.request,
        record.pin,
    )
    return same_way and move.pod.uid == record.uid and (bool(move.request) or record.target in move.places)
