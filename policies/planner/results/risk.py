"""Ranks a plan's workloads by risk: where the replicas of each are, and how bad that is."""

from collections import Counter
from collections.abc import Collection
from enum import StrEnum
from typing import Any, NamedTuple, Self

from podspread.policies.model import Node
from podspread.policies.model.nodes.domains import NO_ZONE, is_virtual, zone_of
from podspread.policies.planner.results.report import Placement
from podspread.policies.planner.results.splits import is_below_floor


class Risk(StrEnum):
    """Worst first."""

    ONE_NODE = "Every replica on one node"
    ONE_ZONE = "Every replica in one zone"
    ONE_DOMAIN = "Every replica in one domain of another key"
    NO_NODE = "No replica has a node"
    BELOW_FLOOR = "Fewer replicas off spot than its floor"
    SKEWED = "Skewed"
    OTHER = "Not skewed, but in need of attention"
    LONE = "Lone replicas, down with their node"
    JOB = "Jobs, whose pods are not moved"
    COVERED = "In one zone by design, with peers in other zones"
    ONLY_ZONE = "Spread as their policies ask, but in the cluster's only zone"
    EVEN = "Spread as evenly as their policies ask"


_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


class Counts(NamedTuple):
    """A workload's replicas at one time."""

    by_zone: Counter[str]
    most_on_a_node: int

    @classmethod
    def of(cls, nodes: list[Node]) -> Self:
        by_zone = Counter(zone_of(node) or NO_ZONE for node in nodes)
        by_node = Counter(node.name for node in nodes if not is_virtual(node))  # There, each pod is alone.
        return cls(by_zone, max(by_node.values(), default=min(len(nodes), 1)))

    @property
    def most_in_a_zone(self) -> int:
        return max(self.by_zone.values(), default=0)

    @property
    def only_zone(self) -> str | None:
        return next(iter(self.by_zone)) if len(self.by_zone) == 1 else None


class Ranked(NamedTuple):
    """A workload of a plan, with its risk."""

    entry: dict[str, Any]  # As in `plan -o json`.
    placement: Placement
    now: Counts
    planned: Counts  # For a paused workload, once it is resumed.
    by_spread: Risk  # Its risk, leaving spot aside.

    @property
    def risk(self) -> Risk:
        is_worse = is_below_floor(self.entry) and _RANKS[Risk.BELOW_FLOOR] < _RANKS[self.by_spread]
        return Risk.BELOW_FLOOR if is_worse else self.by_spread

    @property
    def name(self) -> str:
        return f"{self.entry['namespace']}/{self.entry['name']}"

    @property
    def paused(self) -> bool:
        return self.entry["ifResumed"] is not None

    @property
    def outcome(self) -> dict[str, Any]:
        """Its `spread`, `split`, `moves` and `blocked`. For a paused workload, once it is resumed."""
        return self.entry["ifResumed"] or self.entry

    @property
    def blocks(self) -> list[dict[str, str]]:
        """What holds it now, then what would still hold it without a pause."""
        now: list[dict[str, str]] = self.entry["blocked"]
        return now + [each for each in self.outcome["blocked"] if each not in now]


def worst_first(
    entries: list[dict[str, Any]], placements: list[Placement], zones: Collection[str]
) -> list[Ranked]:
    """Within a risk: the cluster's own workloads, then the most crowded, then those that no move helps."""

    def order(each: Ranked) -> tuple[int, bool, float, bool]:
        share = each.now.most_in_a_zone / max(len(each.placement.now), 1)
        return _RANKS[each.risk], each.entry["namespace"] != "kube-system", -share, bool(each.entry["moves"])

    return sorted((_workload(*pair, zones) for pair in zip(entries, placements, strict=True)), key=order)


def _workload(entry: dict[str, Any], placement: Placement, zones: Collection[str]) -> Ranked:
    now = Counts.of(placement.now)
    risk = _confinement(entry, placement, now, zones) or _lesser_risk(entry, placement, now, zones)
    return Ranked(entry, placement, now, Counts.of(placement.planned), risk)


def _confinement(
    entry: dict[str, Any], placement: Placement, now: Counts, zones: Collection[str]
) -> Risk | None:
    """Unlike skew, this holds even where the replicas have nowhere else to go, or the policy allows it."""
    if placement.is_job:
        return None
    if not placement.now:
        return Risk.NO_NODE
    if placement.covered:
        return None
    if len(placement.now) + placement.pending == 1:
        return Risk.LONE
    if now.most_on_a_node == len(placement.now):
        return Risk.ONE_NODE
    if len(zones) > 1 and now.only_zone in zones:
        return Risk.ONE_ZONE
    return Risk.ONE_DOMAIN if entry["stacked"] else None


def _lesser_risk(entry: dict[str, Any], placement: Placement, now: Counts, zones: Collection[str]) -> Risk:
    if entry["skewed"]:
        return Risk.SKEWED
    if placement.is_job:
        return Risk.JOB
    if entry["moves"] or entry["blocked"] or entry["warnings"] or placement.pending:
        return Risk.OTHER
    if placement.covered:
        return Risk.COVERED
    return Risk.ONLY_ZONE if now.only_zone in zones else Risk.EVEN
