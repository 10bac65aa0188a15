"""What the reconciler does for a floor off spot once a rollout has ended. Admission keeps no floor."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

from podspread.policies.config.schema import Mode
from podspread.policies.drills.after_plan import after_moves
from podspread.policies.model import OwnerRef
from podspread.policies.planner.results.report import Plan
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import minimum_of
from podspread.policies.workloads.surges import pods_under

Planner = Callable[[Callable[[OwnerRef], bool]], Plan]  # Plans the snapshot as it stands, for some workloads.


def after_moves_for_floors(
    tops: Iterable[OwnerRef], scope: Scope, planner: Planner
) -> AbstractContextManager[object]:
    """Within the block, those of the workloads that have a floor are as their plan would leave them."""
    if enforced := {top for top in tops if _has_enforced_floor(top, scope)}:
        return after_moves(planner(enforced.__contains__), scope.snapshot)
    return nullcontext()


def _has_enforced_floor(top: OwnerRef, scope: Scope) -> bool:
    policy = next(map(scope.policy_of, pods_under(top, scope.snapshot)), None)
    is_enforced = policy and policy.mode is Mode.ENFORCE and scope.config.reconciler.enabled
    return bool(is_enforced and minimum_of(top, policy, scope.snapshot))
