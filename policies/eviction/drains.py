"""Which pods a drain is waiting for.

A cordon does not say that, since an upgrade may cordon a whole group and then drain its nodes in any order.
"""

import math
from collections.abc import Iterable

from podspread.policies.eviction.context import Context
from podspread.policies.model import Pod
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.budgets import budgets_of


def is_held(pod: Pod, snapshot: Snapshot) -> bool:
    """Whether a PodDisruptionBudget would refuse the pod's eviction now."""
    return not pod.terminating and any(not budget.allowed for budget in budgets_of(pod, snapshot))


def blocks_a_drain(pod: Pod, context: Context) -> bool:
    node = context.snapshot.node(pod.node) if pod.node in context.drain_began else None
    return bool(node and is_draining(node) and is_held(pod, context.snapshot))


def is_awaited(pod: Pod, context: Context) -> bool:
    """Whether it blocks a drain that still evicts in its namespace. Only such a pod may pass a hold.

    So one tenant's evictions do not lift another's holds, and a drain that was given up lifts none.
    """
    return (pod.node, pod.namespace) in context.evicting and blocks_a_drain(pod, context)


def awaited_since(pods: Iterable[Pod], context: Context) -> float:
    return blocking_since((pod for pod in pods if is_awaited(pod, context)), context)


def blocking_since(pods: Iterable[Pod], context: Context) -> float:
    """When the earliest of the drains that these pods block began. Infinite if they block none."""
    if not context.drain_began:
        return math.inf
    return min((context.drain_began[it.node] for it in pods if blocks_a_drain(it, context)), default=math.inf)
