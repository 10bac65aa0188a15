"""A plan as users see it: one entry for each top owner."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from podspread.policies import names
from podspread.policies.model import Node, OwnerRef, Pod
from podspread.policies.planner.decide import Decision
from podspread.policies.planner.results.splits import split_entry
from podspread.policies.planner.results.status import blocks_of, by_owner, reason_for_risk, stacked_keys
from podspread.policies.planner.results.warnings import GroupWarnings, missing_label_warnings
from podspread.policies.planner.results.zones import ZoneReport
from podspread.policies.skew.layout import Layout, as_authored
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import spot_nodes, unreadable_minimum
from podspread.policies.workloads.workload import is_job
from podspread.policies.workloads.zone_sets import covered_by_peers


class PlannedMove(NamedTuple):
    owner: OwnerRef
    old: Pod
    new: Pod  # The replacement, as placed.
    source: Node
    target: Node  # With `room`, a made-up node.
    room: str | None  # A node that is yet to come, in words.
    method: str
    purpose: str

    def to_dict(self) -> dict[str, Any]:
        target = {"to": None, "room": self.room} if self.room else {"to": self.target.name}
        return {
            "pod": self.old.name,
            "from": self.source.name,
            **target,
            "method": self.method,
            "purpose": self.purpose,
        }


class Forecast(Decision, frozen=True, kw_only=True, gc=False):
    """Where all its moves would bring a sibling group. `layout` is where it is now."""

    planned: Layout
    moves: tuple[PlannedMove, ...] = ()
    if_resumed: "Forecast | None" = None  # For a paused group.


class Placement(NamedTuple):
    """The node of each replica of a top owner, in all its revisions, whatever keys its policy has."""

    owners: tuple[OwnerRef, ...]  # This owner, and any whose pods count as its siblings.
    now: list[Node]
    planned: list[Node]  # With any pause lifted.
    pending: int
    is_job: bool
    covered: bool  # It is in one zone by design, and its peers go on working without that zone.


class Plan:
    """What is skewed, which moves would be made, and why the rest would not."""

    def __init__(
        self,
        forecasts: Iterable[Forecast],
        warnings: Iterable[str],
        namespace: str | None,
        scope: Scope,
        zones: ZoneReport,
    ) -> None:
        self._snapshot, self._zones = scope.snapshot, zones
        self._forecasts = [each for each in forecasts if namespace in (None, each.group.namespace)]
        self._warnings = [*warnings, *missing_label_warnings(self._forecasts, scope.snapshot)]
        self._scope, self._has_spot = scope, bool(spot_nodes(scope))
        self._owners_warnings: dict[OwnerRef, list[str]] = {}
        self._stacked = {
            owner: keys
            for owner, several in by_owner(self._forecasts).items()
            if (keys := stacked_keys(owner, several, scope))
        }
        self._covered = covered_by_peers(as_authored(each.group.pods[0] for each in self._forecasts), scope)
        find = GroupWarnings(scope, self._covered)
        for each in self._forecasts:
            for warning in find.about(each.group, each.layout):
                for owner in each.group.owners:
                    self._owners_warnings.setdefault(owner, []).append(warning)

    def to_dict(self) -> dict[str, Any]:
        """What `podspread plan -o json` prints."""
        result = as_stream(self)
        return result | {"workloads": list(result["workloads"])}


def as_stream(plan: Plan) -> dict[str, Any]:
    """Like `to_dict`, but each workload is made as it is read. All at once, 15,000 take 30 MB."""
    grouped = by_owner(plan._forecasts)
    entries = (_entry(each, grouped[each], plan) for each in sorted(grouped))
    return {"workloads": entries, "zoneBalance": plan._zones.to_dict(), "warnings": plan._warnings}


def stacked_past_bound(plan: Plan) -> list[OwnerRef]:
    """Leaves out what has been accepted: stacking within the allowed skew, and a risk that has a reason."""
    grouped = by_owner(plan._forecasts)
    return [
        owner
        for owner, keys in plan._stacked.items()
        if any(keys.get(it.key, 0) > it.bound for it in grouped[owner][0].layout.spreads)
        and not reason_for_risk(owner, grouped[owner], plan._snapshot)
    ]


def with_unreadable_floor(plan: Plan) -> list[OwnerRef]:
    """Nothing says that these meet the floor that was meant. Leaves out a risk that has a reason."""
    snapshot = plan._snapshot
    return [
        owner
        for owner, forecasts in by_owner(each for each in plan._forecasts if each.blocks).items()
        if unreadable_minimum(owner, snapshot) and not reason_for_risk(owner, forecasts, snapshot)
    ]


def moves_of(plan: Plan) -> list[PlannedMove]:
    """Each group's are in the order in which they would be made."""
    return [move for forecast in plan._forecasts for move in forecast.moves]


def placements(plan: Plan) -> list[Placement]:
    """One for each workload of `to_dict`, in the same order."""
    grouped = by_owner(plan._forecasts)
    return [_placement(owner, grouped[owner], plan) for owner in sorted(grouped)]


def _placement(owner: OwnerRef, forecasts: list[Forecast], plan: Plan) -> Placement:
    pods = _live_pods(forecasts)
    now = [node for pod in pods if (node := plan._snapshot.node(pod.node))]
    planned = _after(_resumed(forecasts), now)
    owners, pending = forecasts[0].group.owners, len(pods) - len(now)
    return Placement(owners, now, planned, pending, is_job(owner), owner in plan._covered)


def _live_pods(forecasts: list[Forecast]) -> list[Pod]:
    return [pod for each in forecasts for pod in each.group.pods if not pod.terminating]


def _after(forecasts: list[Forecast], nodes: list[Node]) -> list[Node]:
    if not (moves := [move for each in forecasts for move in each.moves]):
        return nodes
    named = {node.name: node for node in (*nodes, *(move.target for move in moves))}
    counts = Counter(node.name for node in nodes)
    counts.update(move.target.name for move in moves)
    counts.subtract(move.source.name for move in moves)
    return [named[name] for name in counts.elements()]


def _resumed(forecasts: list[Forecast]) -> list[Forecast]:
    return [each.if_resumed or each for each in forecasts]


def _entry(owner: OwnerRef, forecasts: list[Forecast], plan: Plan) -> dict[str, Any]:
    shown, is_paused = forecasts[0], any(each.if_resumed for each in forecasts)
    return {
        "namespace": owner.namespace,
        "kind": owner.bare_kind,
        "name": owner.name,
        "policy": shown.group.policy.name,
        "replicas": len(_live_pods(forecasts)),
        "skewed": shown.layout.skewed,
        "stacked": owner in plan._stacked,
        "acceptedRisk": reason_for_risk(owner, forecasts, plan._snapshot),
        **_outcome(owner, forecasts, plan),
        "warnings": list(dict.fromkeys(plan._owners_warnings.get(owner, ()))),
        "ifResumed": _outcome(owner, _resumed(forecasts), plan) if is_paused else None,
    }


def _outcome(owner: OwnerRef, forecasts: list[Forecast], plan: Plan) -> dict[str, Any]:
    shown, moves = forecasts[0], [move for each in forecasts for move in each.moves if move.owner == owner]
    routes = ((move.source, move.target) for move in moves)
    return {
        "spread": [_spread(*pair) for pair in zip(shown.layout.spreads, shown.planned.spreads, strict=True)],
        "split": split_entry(owner, shown.group.policy, routes, plan._scope) if plan._has_spot else None,
        "moves": [move.to_dict() for move in moves],
        "blocked": [block.to_dict() for block in blocks_of(forecasts)],
    }


def _spread(now: Spread, planned: Spread) -> dict[str, Any]:
    counts = _counts(now)
    return {
        "topologyKey": now.key,
        "allowedSkew": now.bound,
        "skew": now.skew,
        "domains": now.domains,
        "now": counts,
        "planned": counts.copy() if planned is now else _counts(planned),
    }


def _counts(spread: Spread) -> dict[str, int]:
    counts = (
        spread.counts
        if spread.key == names.HOSTNAME
        else {**dict.fromkeys(spread.open_domains, 0), **spread.counts}
    )
    return {domain: counts[domain] for domain in sorted(counts)}
