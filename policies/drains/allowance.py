"""How many pods a PodDisruptionBudget lets go, worked out as the disruption controller does."""

from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.model import DEPLOYMENT, JOB, Budget, NodeSet, Owner, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.owners import controllers_under

_WITHOUT_SCALE = (JOB, "DaemonSet.apps")


class Allowance(NamedTuple):
    """A pod that runs and is not Ready is taken to stay so."""

    budget: Budget
    pods: int
    healthy: int
    desired: int  # It keeps so many pods healthy.
    least: int  # So many Ready pods may surely be gone at once. Negative if it is not met now.
    most: int  # Likewise, if every pod that is yet to start turns Ready.
    broken: str = ""  # Why it allows nothing whatever its pods do, to follow "it".

    def guards(self, pod: Pod) -> bool:
        """Whether the pod's eviction may have to wait for the budget to allow a disruption."""
        if pod.ready_since is not None:
            return True
        if pod.phase_pending:  # It goes freely now, but it may have started by the time of the drain.
            return self.least < 0
        return not (self.budget.evicts_unready or self.healthy >= self.desired > 0)

    def surely_refuses(self, pod: Pod) -> bool:
        if pod.ready_since is not None:
            return self.most <= 0
        return not pod.phase_pending and (self.most < 0 or self.most == self.desired == 0)


def has_spec(budget: Budget) -> bool:
    return budget.min_available is not None or budget.max_unavailable is not None


def allowance_of(budget: Budget, drained: NodeSet, snapshot: Snapshot) -> Allowance:
    pods = [pod for pod in snapshot.pods.matching(budget.namespace, budget.selector) if not pod.terminating]
    unready = [pod for pod in pods if pod.ready_since is None]
    healthy = len(pods) - len(unready)
    # Its controller also counts pods that have ended, such as a finished Job's, which a snapshot lacks.
    if budget.sync_failed or not has_spec(budget):
        return _from_status(budget, len(pods), healthy)
    controllers = Counter(pod.controller for pod in pods if pod.controller)
    scales = {each: _scale_of(each, snapshot) for each in controllers}
    wanted = {owner.ref: owner.replicas for owner in scales.values() if owner}
    expected = sum(wanted.values())
    if isinstance(budget.min_available, int):
        desired = budget.min_available
    elif unscaled := next((each for each in controllers if each.kind in _WITHOUT_SCALE), None):
        return _broken(budget, len(pods), healthy, f"cannot count the pods of a {unscaled.bare_kind}")
    elif not all(scales.values()):  # Only the disruption controller has read this owner's scale.
        return _from_status(budget, len(pods), healthy)
    elif not expected:
        return _broken(budget, len(pods), healthy, "counts only pods whose owner wants replicas")
    elif budget.max_unavailable is not None:
        desired = max(0, expected - _rounded_up(budget.max_unavailable, expected))
    else:
        desired = _rounded_up(budget.min_available or 0, expected)

    if budget.observed:
        desired = max(desired, budget.desired)
    present: Counter[OwnerRef] = Counter()
    for controller, owner in scales.items():
        if owner:
            present[owner.ref] += controllers[controller]
    surplus = sum(max(0, present[each] - replicas) for each, replicas in wanted.items())  # As in a rollout.
    short = (each for each, replicas in wanted.items() if present[each] < replicas)
    missing = sum(max(0, wanted[each] - _replicas_of(each, snapshot)) for each in short)
    now = Allowance(budget, len(pods), healthy, desired, healthy - desired, healthy - desired)
    starting = sum(
        pod.phase_pending or not pod.node or (pod.node in drained and not now.guards(pod)) for pod in unready
    )
    lasting = min(healthy, len(pods) - surplus)
    return now._replace(least=lasting - desired, most=now.most + missing + starting)


def first_status(budget: Budget, snapshot: Snapshot) -> Budget:
    """For a budget that no controller has seen. An owner of unknown scale counts as its pods."""
    pods = [pod for pod in snapshot.pods.matching(budget.namespace, budget.selector) if not pod.terminating]
    if budget.max_unavailable is not None:
        desired = max(0, len(pods) - _rounded_up(budget.max_unavailable, len(pods)))
    else:
        desired = _rounded_up(budget.min_available or 0, len(pods))
    return replace(budget, allowed=max(0, sum(pod.ready_since is not None for pod in pods) - desired))


def _from_status(budget: Budget, pods: int, healthy: int) -> Allowance:
    """The status may have been written while any number of the pods were Ready, so assume the worst."""
    if budget.sync_failed:
        why = "has the condition SyncFailed, as an owner is gone or has no scale, such as a finished Job"
        return _broken(budget, pods, healthy, why)
    if not (budget.observed and budget.computed):
        return Allowance(budget, pods, healthy, 0, 0, max(pods, 1))
    if budget.desired:
        return Allowance(
            budget, pods, healthy, budget.desired, healthy - budget.desired, pods - budget.desired
        )
    unready = pods - healthy
    desired = max(0, healthy - budget.allowed)
    return Allowance(budget, pods, healthy, desired, budget.allowed - unready, budget.allowed + unready)


def _broken(budget: Budget, pods: int, healthy: int, why: str) -> Allowance:
    return Allowance(budget, pods, healthy, 0, 0, 0, why)


def _scale_of(controller: OwnerRef, snapshot: Snapshot) -> Owner | None:
    owner = snapshot.owner(controller)
    if owner and owner.controller and owner.controller.kind == DEPLOYMENT:
        return snapshot.owner(owner.controller)
    return owner


def _replicas_of(owner: OwnerRef, snapshot: Snapshot) -> int:
    """A budget may select only some of them."""
    controllers = controllers_under(owner, snapshot)
    return sum(not pod.terminating for each in controllers for pod in snapshot.pods.controlled_by(each))


def _rounded_up(amount: int | str, total: int) -> int:
    return amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * total // 100)
