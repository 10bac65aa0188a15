"""A drill's result: for each loss, what it does to each workload that it touches."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from podspread.policies import names
from podspread.policies.drills.cluster import ClusterFinding
from podspread.policies.model import OwnerRef
from podspread.policies.model.quantity import format_units
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.remedies.more_nodes import NodesToAdd
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.health import Peers, Quorum
from podspread.policies.workloads.needs import Need
from podspread.policies.workloads.workload import Workload

_MOST_VICTIMS = _MOST_PEERS = 100


class Impact(StrEnum):
    """Worst first."""

    DOWN = "Down"
    NO_QUORUM = "NoQuorum"
    BELOW_BUDGET = "BelowBudget"
    DEGRADED = "Degraded"


_RANKS = {impact: rank for rank, impact in enumerate(Impact)}


class Effect(msgspec.Struct, gc=False):
    workload: Workload
    peers: Peers
    impact: Impact  # On all the peers. The other fields are the workload's own.
    surviving: int  # The Ready replicas on other nodes.
    recovered: int  # Those, and the pods that get a node.
    stuck: tuple[Stuck, ...] = ()  # One for each replica.
    budget: str | None = None  # A PodDisruptionBudget that it falls below.
    contended: bool = False
    accepted: str | None = None  # The reason for which its owners accept the risk.
    advice: str = ""  # About the impact. Each stuck replica has its own. Empty if there is nothing to do.
    fix: Fix | None = None  # For the workload's owner.

    @property
    def replicas(self) -> int:
        return len(self.workload.replicas)

    @property
    def is_down(self) -> bool:
        return self.impact is Impact.DOWN

    @property
    def stops(self) -> bool:
        return self.impact is Impact.DOWN or self.impact is Impact.NO_QUORUM

    @property
    def is_lone(self) -> bool:
        return self.impact is Impact.DOWN and self.peers.replicas == 1

    def together(self) -> list[str]:
        """The names of the other peers."""
        others = (each.owner.name for each in self.peers.workloads if each is not self.workload)
        return list(islice(others, _MOST_PEERS)) if len(self.peers.workloads) > 1 else []

    def severity(self) -> tuple[int, int, int]:
        """Sorts the worst of a workload's effects first."""
        return _RANKS[self.impact], -len(self.stuck), self.surviving

    def urgency(self) -> tuple[bool, int, bool, int, OwnerRef]:
        """Sorts workloads: cluster DNS, then the worst."""
        workload = self.workload
        return not workload.is_dns, _RANKS[self.impact], self.is_lone, -len(self.stuck), workload.owner

    def stuck_counts(self) -> tuple[tuple[Stuck, int], ...]:
        return _counted(self.stuck) if self.stuck else ()

    def to_dict(self) -> dict[str, Any]:
        owner = self.workload.owner
        return {
            "namespace": owner.namespace,
            "kind": owner.bare_kind,
            "name": owner.name,
            "replicas": self.replicas,
            "surviving": self.surviving,
            "impact": self.impact.value,
            "together": self.together(),
            "quorum": _quorum(self.peers.quorum) if self.peers.quorum else None,
            "acceptedRisk": self.accepted,
            "budget": self.budget,
            "recovered": self.recovered,
            "contended": self.contended,
            "advice": self.advice,
            "fix": self.fix.patch if self.fix else None,
            "stuck": [
                {"replicas": count, "reason": it.reason.value, "message": it.message, "advice": it.advice}
                for it, count in self.stuck_counts()
            ],
        }


class Affected(NamedTuple):
    """A workload that needs a Service that is down."""

    need: Need
    accepted: str | None

    @property
    def service(self) -> str:
        return f"{self.need.service.namespace}/{self.need.service.name}"

    def urgency(self) -> tuple[bool, OwnerRef]:
        """Sorts what is declared before what is guessed."""
        return not self.need.declared, self.need.workload.owner

    def to_dict(self) -> dict[str, Any]:
        facts = {"needs": self.service, "declared": self.need.declared, "acceptedRisk": self.accepted}
        return _named(self.need.workload.owner) | facts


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
    affected: list[Affected]
    lacking: Mapping[str, int]  # The requests of the pods that are stuck for room.
    preemption: Preemption | None
    warnings: list[str]
    cluster: list[ClusterFinding]  # Worst first.
    nodes_to_add: Sequence[NodesToAdd] = ()  # All of them together.

    @property
    def is_spot(self) -> bool:
        return self.key == names.SPOT

    def lacking_quantities(self) -> dict[str, str]:
        return {name: format_units(name, amount) for name, amount in sorted(self.lacking.items())}

    def to_dict(self) -> dict[str, Any]:
        return {
            "topologyKey": self.key,
            "domain": self.domain,
            "nodes": self.nodes,
            "cluster": [each.to_dict() for each in self.cluster],
            "lacking": self.lacking_quantities(),
            "nodesToAdd": [each.to_dict() for each in self.nodes_to_add],
            "preemption": self.preemption.to_dict() if self.preemption else None,
            "warnings": self.warnings,
            "workloads": [each.to_dict() for each in self.effects],
            "affected": [each.to_dict() for each in self.affected],
        }


class Drill(msgspec.Struct, frozen=True):
    """What each loss of nodes would do to the workloads. Only `to_dict` is public."""

    failures: list[Failure]
    workloads: list[Workload]
    warnings: list[str]
    zones: Mapping[str, str]  # By node.
    spot_nodes: frozenset[str]
    nodes_removed: bool  # Spot nodes that are lost together always are.

    def to_dict(self) -> dict[str, Any]:
        """What `podspread drill -o json` prints."""
        return {"failures": [each.to_dict() for each in self.failures], "warnings": self.warnings}


@lru_cache(maxsize=1024)  # Thousands of a large cluster's workloads are stuck alike, and findings keep these.
def _counted(stuck: tuple[Stuck, ...]) -> tuple[tuple[Stuck, int], ...]:
    return tuple(Counter(stuck).most_common())


def _quorum(quorum: Quorum) -> dict[str, Any]:
    return {"members": quorum.members, "needed": quorum.needed, "sure": quorum.sure, "message": str(quorum)}


def _named(owner: OwnerRef) -> dict[str, str]:
    return {"namespace": owner.namespace, "kind": owner.bare_kind, "name": owner.name}
