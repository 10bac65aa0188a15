"""Undoes what is left of a surge: puts the old pod back, and removes pinned pods that have no node.

It goes by the pods themselves, so it does not matter how a move ended, or whether the ledger was lost.
"""

from collections.abc import Iterable

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model import Pod
from podspread.policies.model.annotations.leaving import leaving_of
from podspread.policies.moves.observation import old_pod, replacement
from podspread.policies.moves.record import MoveRecord
from podspread.webhook.cluster.pods.patching import FreshPod
from podspread.webhook.cluster.pods.surged_pods import can_undo, replica_set_of, surge_move_of, undo
from podspread.webhook.logs import log
from podspread.webhook.reconciler.environment import Environment
from podspread.webhook.reconciler.pods.patch_queue import PatchQueue
from podspread.webhook.reconciler.state import ContextSource

_PER_SECOND = 50


class Leftovers:
    def __init__(self, env: Environment, contexts: ContextSource) -> None:
        self._env, self._contexts = env, contexts
        self.queue = PatchQueue(env, "undoing a surge", per_second=_PER_SECOND, longest_pause=15)

    def review(self, surged: Iterable[Pod], context: Context) -> None:
        # Old pods go first, since a ReplicaSet that gets one back deletes its pinned replacement by itself.
        for pod in sorted(surged, key=lambda pod: names.LEAVING not in pod.annotations):
            if _is_left_over(pod, context):
                self.queue.submit(pod, self._undo)

    def _undo(self, fresh: FreshPod) -> None:
        pod = fresh.pod
        with self._contexts.locked() as context:
            due = _is_left_over(pod, context)
        if due and self._env.leading() and (done := undo(self._env.api, fresh, can_wait=True)):
            log("surge undone", namespace=pod.namespace, pod=pod.name, message=done)


def overdue(surged: Iterable[Pod], context: Context) -> list[Pod]:
    """The pods that are out of their ReplicaSet although their move has ended or run out of time."""
    old = ((pod, _move_of(pod, context)) for pod in surged if leaving_of(pod))
    return [pod for pod, move in old if not move or context.now > move.deadline]


def _move_of(pod: Pod, context: Context) -> MoveRecord | None:
    move = context.ledger.moves.get(surge_move_of(pod) or "")
    return move if move and move.workload.namespace == pod.namespace else None


def _is_left_over(pod: Pod, context: Context) -> bool:
    snapshot, replica_set = context.snapshot, replica_set_of(pod)
    if not (replica_set and surge_move_of(pod) and can_undo(pod, snapshot.owner(replica_set))):
        return False
    if not (move := _move_of(pod, context)):
        return True
    if move.steers or pod.uid == move.uid:  # While a move steers, a removed pod would come back pinned.
        return False
    # A scale-up may have created a second pinned pod. And once the old pod has gone, the workload is a
    # replica short, which must not last until the move's end has been stored.
    old, new = old_pod(move, snapshot), replacement(move, snapshot)
    return not (old and not old.terminating and new and new.uid == pod.uid)
