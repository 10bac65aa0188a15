"""A workload's replicas on and off spot, now and after a plan, as users see them."""

from collections.abc import Iterable
from typing import Any

from podspread.policies.config.schema import Policy
from podspread.policies.model import Node, OwnerRef
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import Split, minimum_of, split_of


def split_entry(
    top: OwnerRef, policy: Policy, moves: Iterable[tuple[Node, Node]], scope: Scope
) -> dict[str, Any]:
    """Each move is a source and a target."""
    now = planned = split_of(top, minimum_of(top, policy, scope.snapshot), scope)
    selectors = scope.config.spot_nodes
    for source, target in moves:
        planned = planned.moved(from_spot=is_spot(source, selectors), to_spot=is_spot(target, selectors))
    return {"floor": now.floor, "now": _counts(now), "planned": _counts(planned)}


def is_below_floor(entry: dict[str, Any], when: str = "now") -> bool:
    """For a workload as in `plan -o json`."""
    split = entry["split"]
    return bool(split and split[when]["onDemand"] < split["floor"])


def _counts(split: Split) -> dict[str, int]:
    return {"onDemand": split.on_demand, "spot": split.spot}
