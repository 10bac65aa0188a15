"""A drill's result: for each loss, what it does to each workload that it touches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from podspread.policies.drills.cluster import ClusterFinding
from podspread.policies.model import OwnerRef
from podspread.policies.model.quantity import format_units
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.workload import Workload

_MOST_VICTIMS = 100


class Impact(StrEnum):
    """Worst first."""

    DOWN = "Down"
    BELOW_BUDGET = "BelowBudget"
    DEGRADED = "Degraded"


_RANKS = {impact: rank for rank, impact in enumerate(Impact)}


class Effect(msgspec.Struct, gc=False):
    workload: Workload
    surviving: int  # The Ready replicas on other nodes.
    recovered: int  # Those, and the pods that get a node.
    stuck: tuple[Stuck, ...] = ()  # One for each replica.
    budget: str | None = None  # A PodDisruptionBudget that it falls below.
    contended: bool = False

    @property
    def replicas(self) -> int:
        return len(self.workload.replicas)

    @property
    def is_down(self) -> bool:
        return self.workload.is_down(ready=self.surviving)

    @property
    def impact(self) -> Impact:
        return Impact.DOWN if self.is_down else Impact.BELOW_BUDGET if self.budget else Impact.DEGRADED

    def severity(self) -> tuple[int, int, int]:
        """Sorts the worst of a workload's effects first."""
        return _RANKS[self.impact], -len(self.stuck), self.surviving

    def urgency(self) -> tuple[bool, int, bool, int, OwnerRef]:
        """Sorts workloads: cluster DNS, then the worst."""
        workload = self.workload
        return not workload.is_dns, _RANKS[self.impact], self.replicas == 1, -len(self.stuck), workload.owner

    def stuck_counts(self) -> list[tuple[Stuck, int]]:
        return Counter(self.stuck).most_common() if self.stuck else []

    def to_dict(self) -> dict[str, Any]:
        owner = self.workload.owner
        return {
            "namespace": owner.namespace,
            "kind": owner.bare_kind,
            "name": owner.name,
            "replicas": self.replicas,
            "surviving": self.surviving,
            "impact": self.impact.value,
            "budget": self.budget,
            "recovered": self.recovered,
            "contended": self.contended,
            "stuck": [
                {"replicas": count, "reason": it.reason.value, "message": it.message, "advice": it.advice}
                for it, count in self.stuck_counts()
            ],
        }


class Preemption(NamedTuple):
    by: list[OwnerRef]
    victims: list[OwnerRef]  # Any of these may lose a pod.

    def to_dict(self) -> dict[str, Any]:
        victims = list(map(_named, self.victims[:_MOST_VICTIMS]))
        return {"by": list(map(_named, self.by)), "mayHurt": victims, "mayHurtCount": len(self.victims)}


class Failure(NamedTuple):
    key: str
    domain: str
    nodes: int
    effects: list[Effect]
    lacking: Mapping[str, int]  # The requests of the pods that are stuck for room.
    preemption: Preemption | None
    warnings: list[str]
    cluster: Sequence[ClusterFinding] = ()  # Worst first.

    def lacking_quantities(self) -> dict[str, str]:
        return {name: format_units(name, amount) for name, amount in sorted(self.lacking.items())}

    def to_dict(self) -> dict[str, Any]:
        return {
            "topologyKey": self.key,
            "domain": self.domain,
            "nodes": self.nodes,
            "cluster": [each.to_dict() for each in self.cluster],
            "lacking": self.lacking_quantities(),
            "preemption": self.preemption.to_dict() if self.preemption else None,
            "warnings": self.warnings,
            "workloads": [each.to_dict() for each in self.effects],
        }


class Drill(msgspec.Struct, frozen=True):
    """What each loss of nodes would do to the workloads. Only `to_dict` is public."""

    failures: list[Failure]
    workloads: list[Workload]
    warnings: list[str]
    zones: Mapping[str, str]  # By node.
    nodes_removed: bool

    def to_dict(self) -> dict[str, Any]:
        """What `podspread drill -o json` prints."""
        return {"failures": [each.to_dict() for each in self.failures], "warnings": self.warnings}


def _named(owner: OwnerRef) -> dict[str, str]:
    return {"namespace": owner.namespace, "kind": owner.bare_kind, "name": owner.name}
