"""The splits and floors of a sibling group's owners. `workloads/split.py` says what those are."""

from podspread.policies import names
from podspread.policies.config.pods_or_share import MinOnDemand
from podspread.policies.model import OwnerRef
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.workloads.annotations import annotation
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import Split, minimum_of, split_of, unreadable_minimum


def splits_of(group: SiblingGroup, scope: Scope) -> dict[OwnerRef, Split]:
    """The split of each of the group's owners that has a floor or `moveBack`. Most groups have none."""
    minimums = minimums_of(group, scope.snapshot)
    return {
        top: split_of(top, minimums.get(top, MinOnDemand()), scope)
        for top in (group.owners if group.policy.spot.move_back else minimums)
    }


def may_have_splits(group: SiblingGroup, snapshot: Snapshot) -> bool:
    """Cheaper than `splits_of`. It misses an annotation that only another revision's pods have."""
    if (spot := group.policy.spot).move_back or spot.min_on_demand:
        return True
    return any(annotation(names.MIN_ON_DEMAND, top, group.pods, snapshot) for top in group.owners)


def minimums_of(group: SiblingGroup, snapshot: Snapshot) -> dict[OwnerRef, MinOnDemand]:
    """What each of the group's owners asks for, if it asks for any."""
    return {top: minimum for top in group.owners if (minimum := minimum_of(top, group.policy, snapshot))}


def has_unreadable_minimum(group: SiblingGroup, snapshot: Snapshot) -> bool:
    """Someone wants a floor, and none is kept. That must be told, even where the group is even."""
    return any(unreadable_minimum(top, snapshot) for top in group.owners)
