"""A drain also waits for each pod to vanish. These are the pods that may not, whatever their budgets say."""

from collections.abc import Iterator

from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.report import Blocked, Cause
from podspread.policies.drains.roll import is_left_in_place
from podspread.policies.simulation.stuck import StuckReason

_OVERDUE_AFTER = 60
_OR_SKIP = "or give kubectl drain --skip-wait-for-delete-timeout."
_NOT_READY = Cause(
    StuckReason.WAITS_FOR_NODE.value,
    "the node is not Ready, and a drain waits for its kubelet to end the evicted pods",
    f"Repair or delete the node first, {_OR_SKIP}",
)
_OVERDUE = Cause(
    StuckReason.WAITS_FOR_POD.value,
    "a pod is terminating beyond its grace period, and a drain waits for it to go",
    f"Find what keeps it, such as a finalizer, {_OR_SKIP}",
)


def lingering(evictions: Evictions, namespace: str | None, now: float) -> Iterator[Blocked]:
    """The first such pod of each node."""
    for node in evictions.roll.nodes:
        for pod in evictions.snapshot.pods.on(node.name):
            is_overdue = pod.terminating and now > pod.down_at + _OVERDUE_AFTER
            if (
                (is_overdue or not node.ready)
                and namespace in (None, pod.namespace)
                and not is_left_in_place(pod)
            ):
                yield Blocked(
                    evictions.as_replica(pod), _OVERDUE if node.ready else _NOT_READY, contended=True
                )
                break
