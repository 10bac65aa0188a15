"""A preflight's result: what blocks each node, and how low each workload may dip."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from podspread.policies.drains.roll import Replace
from podspread.policies.drills.report import Impact
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.health import Peers
from podspread.policies.workloads.workload import Workload

NEVER_OPENS, TWO_BUDGETS = "DisruptionBudget", "TwoBudgets"

_RANKS = {impact: rank for rank, impact in enumerate(Impact)}


class Cause(NamedTuple):
    reason: str  # One of the two above, or a StuckReason.
    message: str
    advice: str
    budget: str | None = None
    fix: Fix | None = None  # For the budget.
    stuck: Stuck | None = None  # What keeps the budget shut. It may do so to others too.


class Blocked(NamedTuple):
    """A pod that keeps its node's drain from ending."""

    replica: Replica
    cause: Cause
    contended: bool = False  # It depends on the order of nodes, the scheduler's choices or a pod's start.

    @property
    def owner(self) -> OwnerRef:
        return self.replica.variant.workload.owner

    def root_cause(self) -> tuple[object, ...]:
        """Equal for the blocks that one remedy lifts."""
        cause = self.cause
        if cause.stuck:
            return cause.stuck.message, cause.advice, self.contended
        return self.owner.namespace if cause.budget else "", cause.reason, cause.message

    def to_dict(self) -> dict[str, Any]:
        cause = self.cause
        return _named(self.owner) | {
            "pod": self.replica.pod.name,
            "budget": cause.budget,
            "reason": cause.reason,
            "contended": self.contended,
            "message": cause.message,
            "advice": cause.advice,
            "fix": cause.fix.patch if cause.fix else None,
        }


class Finding(NamedTuple):
    """All that one cause blocks."""

    blocked: list[Blocked]
    nodes: list[str]
    contended: bool

    @property
    def message(self) -> str:
        cause = self.blocked[0].cause
        budgets = {(each.owner.namespace, each.cause.budget) for each in self.blocked}
        if cause.stuck and len(budgets) > 1:
            stay = "may stay" if self.contended else "stay"
            return f"{len(budgets):,} budgets {stay} shut, waiting for a replacement: {cause.stuck.message}"
        return cause.message


class Dip(msgspec.Struct, gc=False):
    workload: Workload
    peers: Peers
    impact: Impact  # On all the peers. The other fields are the workload's own.
    fewest_ready: int
    only_if_slow: bool  # It stops only if further nodes are drained before its replacements are Ready.
    stuck: tuple[Stuck, ...]  # One for each replica whose replacement would never get a node.
    contended: bool  # It may lose pods in a way that no budget stops, and so dip lower.
    accepted: str | None

    @property
    def stops(self) -> bool:
        return self.impact is not Impact.DEGRADED

    @property
    def is_lone(self) -> bool:
        return self.peers.replicas == 1

    def urgency(self) -> tuple[bool, bool, bool, bool, int, OwnerRef]:
        workload = self.workload
        return (
            not self.stops,
            not workload.is_dns,
            self.is_lone,
            self.only_if_slow,
            _RANKS[self.impact],
            workload.owner,
        )

    def to_dict(self) -> dict[str, Any]:
        return _named(self.workload.owner) | {
            "replicas": len(self.workload.replicas),
            "fewestReady": self.fewest_ready,
            "impact": self.impact.value,
            "onlyIfSlow": self.only_if_slow,
            "contended": self.contended,
            "acceptedRisk": self.accepted,
            "stuck": [
                {"replicas": count, "reason": it.reason.value, "message": it.message, "advice": it.advice}
                for it, count in Counter(self.stuck).items()
            ],
        }


class Remark(NamedTuple):
    owner: OwnerRef
    what: str  # A flag, an annotation or a topology key.
    pods: int


class Preflight(msgspec.Struct, frozen=True, kw_only=True):
    """What draining some nodes would do. Only `finishes` and `to_dict` are public."""

    nodes: list[str]
    replace: Replace
    at_once: int
    namespace: str | None  # Only its pods are judged.
    blocked: list[Blocked]
    dips: list[Dip]  # Worst first.
    evacuated: list[OwnerRef]
    flags: list[Remark]
    autoscaler_holds: list[Remark]
    stacked: list[Remark]
    knows_budgets: bool
    warnings: list[str]

    @property
    def finishes(self) -> bool:
        """Whether every drain surely ends."""
        return self.knows_budgets and not self.blocked

    def findings(self) -> list[Finding]:
        """What is sure comes first, and then what blocks the most nodes."""
        by_cause = defaultdict(list)
        for each in self.blocked:
            by_cause[each.root_cause()].append(each)
        found = (
            Finding(them, sorted({it.replica.pod.node for it in them}), all(it.contended for it in them))
            for them in by_cause.values()
        )
        return sorted(found, key=lambda it: (it.contended, -len(it.nodes), it.blocked[0].owner))

    def to_dict(self) -> dict[str, Any]:
        """What `podspread preflight -o json` prints."""
        return {
            "finishes": self.finishes,
            "warnings": self.warnings,
            "nodes": list(self._nodes()),
            "workloads": [each.to_dict() for each in self.dips],
            "evacuated": list(map(_named, self.evacuated)),
            "flags": _remarks(self.flags, "flag"),
            "autoscalerHolds": _remarks(self.autoscaler_holds, "annotation"),
            "stacked": _remarks(self.stacked, "topologyKey"),
        }

    def _nodes(self) -> Iterator[dict[str, Any]]:
        by_node: dict[str, list[dict[str, Any]]] = {name: [] for name in self.nodes}
        for each in self.blocked:
            by_node[each.replica.pod.node].append(each.to_dict())
        for name, blocked in by_node.items():
            yield {"name": name, "drains": self.knows_budgets and not blocked, "blocked": blocked}


def _remarks(remarks: list[Remark], key: str) -> list[dict[str, Any]]:
    return [_named(each.owner) | {key: each.what, "pods": each.pods} for each in remarks]


def _named(owner: OwnerRef) -> dict[str, Any]:
    return {"namespace": owner.namespace, "kind": owner.bare_kind, "name": owner.name}
