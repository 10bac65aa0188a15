"""A pod outlasts its deleted Node by about a minute, still Ready. Then it is deleted too, and replaced."""

from contextlib import suppress

from msgspec.structs import replace

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Pod
from podspread.policies.simulation.controllers.owners import never_replaced
from podspread.policies.simulation.replacement import acting_policy, admitted, recreated
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload, owner_of


def replace_pods_of_deleted_nodes(scope: Scope) -> list[Pod]:
    """Returns the replicas that were on such nodes. Each gives way to a Pending pod, if one is foreseen."""
    snapshot = scope.snapshot
    deleted = [name for name in snapshot.pods.node_names() if not snapshot.node(name)]
    pods = [pod for name in deleted for pod in snapshot.pods.on(name)]
    replicas = [pod for pod in pods if Workload.of(owner_of(pod, snapshot), [pod], scope).replicas]
    for pod in (each for each in replicas if not never_replaced(each, snapshot)):
        with suppress(CannotPredict):
            policy = scope.policy_of(pod)
            new = admitted(recreated(pod, policy, scope), acting_policy(policy), scope)
            snapshot.remove(pod)
            snapshot.place(replace(new, ready_since=None))
    return replicas
