"""Whether all of a workload's replicas are present and Ready, and since when."""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.kinds import OWNERS_BY_NAME
from podspread.policies.model import Node, Owner, OwnerRef, Pod
from podspread.policies.model.nodes.draining import is_being_removed
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.reasons import Block, Reason, cannot_predict, clock_time, not_settled
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.workloads.owners import available_since, controllers_under, has_revision_pending
from podspread.policies.workloads.surges import surged_pods

_CORDON_HOLDS_FOR = 3600
_DRAIN_CHECKED_EVERY = 60
_WORTH_WAITING = 3600


def why_not_ready(group: SiblingGroup, context: Context, *, evacuating: bool = False) -> Block | None:
    """The first thing that is missing or under way, among all the pods of the workload's owners."""
    return next((block for top in group.owners for block in _problems(top, group, context, evacuating)), None)


def under_way(move: MoveRecord) -> Block:
    if not (move.request and move.phase is Phase.WAITING):
        return not_settled("a move is under way")
    said = move.request.said or "no autoscaler has said anything yet"
    waits = f"waits for {move.request.place} until {clock_time(move.deadline)}"
    message = f"the replacement of pod {move.pod} {waits}; {said}"
    return Block(
        Reason.WAITING_FOR_ROOM, message, "Wait. If no node comes, give the autoscaler a node group there."
    )


def ready_since(group: SiblingGroup, context: Context) -> float:
    """Since when all replicas have been available, for a workload that is ready."""
    lost = (context.lost_pod_at.get(top, 0.0) for top in group.owners)
    return max((*lost, *(available_since(pod, context.snapshot) or 0.0 for pod in group.pods)))


def replacement_troubles(owner: Owner, pods: list[Pod]) -> Iterator[str]:
    """Why the owner might not replace one of these pods with an identical one."""
    if owner.terminating:
        yield f"{owner.ref} is being deleted"
    if not owner.observed:
        yield f"{owner.ref} has changed, and its controller has yet to act"
    if has_revision_pending(owner, pods):
        yield f"{owner.ref} has a revision pending, which an eviction would roll out"


def _problems(top: OwnerRef, group: SiblingGroup, context: Context, evacuating: bool) -> Iterator[Block]:
    snapshot = context.snapshot
    controllers = controllers_under(top, snapshot)
    for each in controllers:
        if each.kind in OWNERS_BY_NAME and not snapshot.owner(each):
            yield cannot_predict(f"{each} is not among the objects that were read")
    if move := context.ledger.move_of(top):
        yield under_way(move)
    for pod in surged_pods(top, snapshot):
        yield not_settled(
            f"pod {pod.name} is {'terminating' if pod.terminating else 'out of its ReplicaSet'}"
        )

    owners = [owner for each in controllers if (owner := snapshot.owner(each))]
    pods = [pod for each in controllers for pod in snapshot.pods.controlled_by(each)]
    pods += [pod for pod in group.pods if pod.controller is None]
    # The snapshot may show a Pending pod on the node where room is reserved for it.
    pending = [pod for pod in group.pods if not pod.node]
    down = (pod for pod in chain(pending, pods) if not _is_serving(pod))
    yield from filter(None, (_lasting_trouble(pod, context) for pod in down))
    revisions = {pod.controller for pod in pods if pod.controller}
    revisions |= {owner.ref for owner in owners if owner.template}
    if len(revisions) > 1:
        message, newest = (
            f"{top} has {len(revisions)} revisions running",
            max((it.created for it in pods), default=0),
        )
        yield _waiting_since(
            newest, message, "Its rollout is paused or stuck. Finish it, or undo it.", context
        )
    for owner in owners:
        yield from _owner_troubles(owner, top, pods, context)
    if not owners:
        yield from _still_short(top, len(pods), context)

    for pod in chain(pending, pods):
        if trouble := _pod_trouble(pod, snapshot):
            yield _waiting_since(
                _troubled_since(pod, snapshot), f"pod {pod.name} {trouble}", _remedy(pod), context
            )
        elif not evacuating and (node := snapshot.node(pod.node)):
            yield from _possible_drain(pod, node, context)


def _still_short(top: OwnerRef, replicas: int, context: Context) -> Iterator[Block]:
    """We cannot read how many pods an operator wants, so after a failed move we expect as many as before."""
    last = context.ledger.last_move_of(top)
    if last and replicas < last.replicas_before and context.now < (until := last.short_until):
        had = f"{replicas} of the {last.replicas_before} replicas that it had before a move"
        yield not_settled(f"{top} has {had}; no move until it has them, or until {clock_time(until)}", until)


def _owner_troubles(owner: Owner, top: OwnerRef, pods: list[Pod], context: Context) -> Iterator[Block]:
    own = [pod for pod in pods if pod.controller == owner.ref or (pod.controller and owner.ref == top)]
    for message in replacement_troubles(owner, own):
        if owner.terminating or not owner.observed:
            yield not_settled(message)
        else:  # With a partition, or the strategy OnDelete, a revision stays pending until someone acts.
            newest = max((pod.created for pod in own), default=0)
            yield _waiting_since(newest, message, "Finish its update, or undo it.", context)
    if (live := sum(not pod.terminating for pod in own)) != owner.replicas:
        message = f"{owner.ref} has {live} of {owner.replicas} replicas"
        if owner.cannot_create:
            advice = "Remove what refuses its pods. Its Events say what that is."
            yield Block(Reason.NOT_SETTLED, f"{message}, and cannot create a pod", advice)
        else:
            yield not_settled(message)


def _waiting_since(since: float, message: str, remedy: str, context: Context) -> Block:
    """The advice is to wait, until that has gone on for too long. A time of zero is unknown."""
    if not since:
        return not_settled(message)
    if context.now < (until := since + _WORTH_WAITING):
        return replace(not_settled(message), until=until)
    return Block(Reason.NOT_SETTLED, f"{message}, since {clock_time(since)}", remedy)


def _lasting_trouble(pod: Pod, context: Context) -> Block | None:
    """Such a pod is named first, because it is why a rollout or scaling does not end."""
    since, trouble = _troubled_since(pod, context.snapshot), _pod_trouble(pod, context.snapshot)
    block = _waiting_since(since, f"pod {pod.name} {trouble}", _remedy(pod), context)
    return block if since and not block.until else None


def _is_serving(pod: Pod) -> bool:
    return pod.ready_since is not None and not pod.terminating


def _troubled_since(pod: Pod, snapshot: Snapshot) -> float:
    if not _is_serving(pod):
        return pod.down_at or pod.created
    return node.ready_changed if (node := snapshot.node(pod.node)) else 0


def _remedy(pod: Pod) -> str:
    if pod.terminating:
        return "Find what keeps it: a finalizer, or a node that is gone."
    if not pod.node:
        return "Make room for it, or scale its workload down. Its Events say what it lacks."
    if pod.ready_since is not None:
        return "Repair the node, or delete it."
    return "Repair or delete it. If it is a standby that is never Ready, move a replica yourself."


def _pod_trouble(pod: Pod, snapshot: Snapshot) -> str:
    if pod.terminating:
        return "is terminating"
    if not pod.node:
        return "is not scheduled"
    if pod.ready_since is None:
        return "is not Ready"
    if not (node := snapshot.node(pod.node)) or not node.ready:
        return f"is on node {pod.node}, which is not Ready"
    return ""


def _possible_drain(pod: Pod, node: Node, context: Context) -> Iterator[Block]:
    """A cordon usually means that a drain follows. After an hour, it counts only while pods are leaving."""
    if is_being_removed(node):
        message = f"pod {pod.name} is on node {node.name}, which is being removed"
        yield Block(Reason.NOT_SETTLED, message, "Wait. If the node stays, find what blocks its drain.")
    if not node.cordoned:
        return
    cordoned = f"pod {pod.name} is on node {node.name}, which is cordoned"
    if not node.cordoned_at:
        message = f"{cordoned}, and has neither a dated taint nor managedFields to say since when"
        advice = "If this is a file, make it again with `podspread dump`. Else uncordon or drain the node."
        yield Block(Reason.NOT_SETTLED, message, advice)
    elif context.now < (until := node.cordoned_at + _CORDON_HOLDS_FOR):
        yield not_settled(f"{cordoned}; no move until {clock_time(until)}", until)
    elif leaving := [each for each in context.snapshot.pods.on(node.name) if each.terminating]:
        first = min(f"{each.namespace}/{each.name}" for each in leaving)
        message = f"{cordoned} and may be draining: pod {first} is terminating there"
        # The end of another workload's pod does not wake this workload, so look again by the clock.
        advice = "Wait. If that pod stays, find what keeps it, or uncordon the node."
        yield Block(Reason.NOT_SETTLED, message, advice, context.now + _DRAIN_CHECKED_EVERY)
