"""What a snapshot says about an open move."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from podspread.policies.kinds import OWNERS_BY_NAME
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.moves.facts import NOTHING, ActionResult, Fact, Mark
from podspread.policies.moves.record import MoveRecord
from podspread.policies.reasons import Block
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.owners import available_since, has_revision_pending
from podspread.policies.workloads.scope import Scope


class Observation(NamedTuple):
    facts: Fact = NOTHING
    refusal: Block | None = None  # Why the last action did not work, or why the move is HELD.
    replacement: Pod | None = None
    available_at: float | None = None  # Set once the replacement is Ready.
    marks: Mapping[str, Mark] = {}  # By purpose, once the replacement is Ready.
    news: str = ""
    cannot_create: str = ""  # What the ReplicaSet says of its failure to create a pod.


def observe(move: MoveRecord, scope: Scope, last: ActionResult) -> Observation:
    snapshot = scope.snapshot
    old, new, owner = old_pod(move, snapshot), replacement(move, snapshot), snapshot.owner(move.controller)
    seen = {
        Fact.SUPERSEDED: is_superseded(move, snapshot),
        Fact.OLD_POD_GONE: not old,
        Fact.OLD_POD_GOING: not old or old.terminating,
        Fact.OLD_POD_UNREADY: old and old.ready_since is None,
        Fact.CANNOT_CREATE: owner and owner.cannot_create,
        Fact.CREATED: new,
        Fact.UNSCHEDULED: new and not new.node,
        Fact.SCHEDULED: new and new.node,
        Fact.PINNED_OUT: move.pin and new and new.unschedulable and not new.node,
        Fact.READY: new and new.ready_since is not None,
        Fact.WAS_READY: move.ready_at,
    }
    facts = reduce(or_, (fact for fact, holds in seen.items() if holds), last.fact)
    observed = Observation(
        facts, last.block, new, news=last.news, cannot_create=owner.cannot_create if owner else ""
    )
    if not new or new.ready_since is None:
        return observed
    return observed._replace(available_at=available_since(new, snapshot))


def old_pod(move: MoveRecord, snapshot: Snapshot) -> Pod | None:
    pod = snapshot.pods.get(move.controller.namespace, move.pod)
    return pod if pod and pod.uid == move.uid else None


def replacement(move: MoveRecord, snapshot: Snapshot) -> Pod | None:
    return move.replacement_among(snapshot.pods.controlled_by(move.controller))


def generation_of(top: OwnerRef, controller: OwnerRef, snapshot: Snapshot) -> int:
    return sum(owner.generation for ref in {top, controller} if (owner := snapshot.owner(ref)))


def is_superseded(move: MoveRecord, snapshot: Snapshot) -> bool:
    """Whether a rollout, scaling down or a deletion has begun. An annotation or scaling up ends no move."""
    for ref in {move.workload, move.controller}:
        owner = snapshot.owner(ref)
        if ref.kind in OWNERS_BY_NAME and not (
            owner and not owner.terminating and owner.replicas >= move.replicas
        ):
            return True
    if (controller := snapshot.owner(move.controller)) and controller.revision:
        return has_revision_pending(controller, snapshot.pods.controlled_by(move.controller))
    revisions = (each for each in snapshot.owned_by(move.workload) if each.ref.kind == move.controller.kind)
    return any(each.replicas for each in revisions if each.ref != move.controller)


def has_grown(move: MoveRecord, snapshot: Snapshot) -> bool:
    """Whether more of the controller's pods have a node than when the move began. Its own watch may lag."""
    pods = snapshot.pods.controlled_by(move.controller)
    return sum(bool(pod.node) and not pod.terminating for pod in pods) > move.replicas


def is_outdated(move: MoveRecord, snapshot: Snapshot) -> bool:
    """For a move that has not begun: whether its steering would end at once, and miss the replacement."""
    return is_superseded(move, snapshot) or bool(replacement(move, snapshot))
