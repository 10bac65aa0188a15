"""What a snapshot says about an open move."""

from functools import reduce
from operator import or_
from typing import NamedTuple

from podspread.policies.model import OwnerRef, Pod
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.facts import NOTHING, Fact, Outcome
from podspread.policies.moves.ledger import MoveRecord
from podspread.policies.reasons import Block
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import group_of
from podspread.policies.skew.layout import layout_of
from podspread.policies.workloads.owners import available_since
from podspread.policies.workloads.scope import Scope


class Observation(NamedTuple):
    facts: Fact = NOTHING
    refusal: Block | None = None  # Why the last action did not work, or why the move is HELD.
    replacement: Pod | None = None
    available_at: float | None = None  # Set once the replacement is Ready.
    crowding: tuple[int, ...] = ()  # The workload's, once the replacement is Ready.
    news: str = ""


def observe(move: MoveRecord, scope: Scope, last: Outcome, hold: Block | None = None) -> Observation:
    snapshot = scope.snapshot
    old, new, owner = old_pod(move, snapshot), replacement(move, snapshot), snapshot.owner(move.controller)
    seen = {
        Fact.HELD: hold,
        Fact.OWNER_CHANGED: owner_changed(move, snapshot),
        Fact.OLD_POD_GONE: not old,
        Fact.OLD_POD_GOING: not old or old.terminating,
        Fact.OLD_POD_UNREADY: old and old.ready_since is None,
        Fact.CANNOT_CREATE: owner and owner.cannot_create,
        Fact.CREATED: new,
        Fact.UNSCHEDULED_FOR_ROOM: new and not new.node and move.room,
        Fact.SCHEDULED: new and new.node,
    }
    facts = reduce(or_, (fact for fact, holds in seen.items() if holds), last.fact)
    observed = Observation(facts, hold or last.block, new, news=last.news)
    if not new or new.ready_since is None:
        return observed
    effect, crowding = _effect(move, new, scope)
    return observed._replace(
        facts=facts | effect, available_at=_available_at(move, new, snapshot), crowding=crowding
    )


def old_pod(move: MoveRecord, snapshot: Snapshot) -> Pod | None:
    pod = snapshot.pods.get(move.controller.namespace, move.pod)
    return pod if pod and pod.uid == move.uid else None


def replacement(move: MoveRecord, snapshot: Snapshot) -> Pod | None:
    return move.replacement_among(snapshot.pods.controlled_by(move.controller))


def generation_of(top: OwnerRef, controller: OwnerRef, snapshot: Snapshot) -> int:
    return sum(owner.generation for ref in {top, controller} if (owner := snapshot.owner(ref)))


def owner_changed(move: MoveRecord, snapshot: Snapshot) -> bool:
    return generation_of(move.workload, move.controller, snapshot) != move.generation


def is_outdated(move: MoveRecord, snapshot: Snapshot) -> bool:
    """For a move that has not begun: whether its steering would end at once, and miss the replacement."""
    return owner_changed(move, snapshot) or bool(replacement(move, snapshot))


def _available_at(move: MoveRecord, new: Pod, snapshot: Snapshot) -> float | None:
    """When the replacement is available. A surge waits for all the ReplicaSet's pods, not only that one."""
    pods = (
        [pod for pod in snapshot.pods.controlled_by(move.controller) if not pod.terminating]
        if move.surge
        else [new]
    )
    times = [since for pod in pods if (since := available_since(pod, snapshot)) is not None]
    owner = snapshot.owner(move.controller) if move.surge else None
    return max(times) if len(times) >= max(len(pods), owner.replicas if owner else 0) else None


def _effect(move: MoveRecord, new: Pod, scope: Scope) -> tuple[Fact, tuple[int, ...]]:
    """BETTER or NO_BETTER, and the crowding. Neither fact if the policy or one of the nodes is gone."""
    snapshot = scope.snapshot
    group, source, target = group_of(new, scope), snapshot.node(move.source), snapshot.node(new.node)
    if move.surge and target and (is_draining(target) or not target.ready):
        return Fact.NO_BETTER, ()  # The replacement will not last, so the old pod had better stay.
    if move.evacuation and group and target:
        return Fact.BETTER, ()
    if not (group and source and target):
        return NOTHING, ()
    after = layout_of(group, snapshot)
    better = after.excess < after.moved(target, source).excess
    return Fact.BETTER if better else Fact.NO_BETTER, after.crowding
