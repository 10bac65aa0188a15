"""The findings. `domains` are always the zones or nodes of which each one's loss has that result."""

from collections.abc import Mapping
from enum import StrEnum

import msgspec

from podspread.policies.config.schema import LossKind
from podspread.policies.drills.cluster import ClusterReason
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.stuck import Stuck
from podspread.policies.workloads.health import Quorum


class Risk(StrEnum):
    """Worst first."""

    DOWN = "down"
    QUORUM = "quorum"
    BUDGET = "budget"
    STUCK = "stuck"


class AtRisk(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """One risk of one workload, in one kind of loss. The details are those of the worst such loss."""

    workload: OwnerRef
    loss: LossKind
    risk: Risk
    domains: tuple[str, ...]  # The worst first, and then by name.
    replicas: int
    surviving: int  # The Ready replicas on other nodes.
    recovered: int  # Those, and the pods that get a node.
    together: tuple[OwnerRef, ...]  # Some or all of the others that it is judged with.
    quorum: Quorum | None
    budget: str | None  # A PodDisruptionBudget that it falls below.
    stuck: tuple[tuple[Stuck, int], ...]  # With numbers of replicas. The words may name other namespaces.
    contended: bool  # Another order of events may give other figures.
    lone: bool  # It is one replica, and is judged with no other.
    accepted: str | None  # The reason for which its owners accept the risk.
    advice: str  # It may repeat that of a stuck replica. Empty if it only falls below a budget.


class NeedsService(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A workload that keeps running, but needs a Service that goes down."""

    workload: OwnerRef
    loss: LossKind
    domains: tuple[str, ...]
    service: str  # NAMESPACE/NAME
    declared: bool  # Otherwise it is a guess, from an address in an env value or an argument.
    accepted: str | None


class BlocksDrain(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """A workload with pods that no drain could evict. The words name only its own namespace."""

    workload: OwnerRef
    reason: str  # As in `preflight`: DisruptionBudget or TwoBudgets.
    budget: str
    message: str
    advice: str
    accepted: str | None


class ClusterAtRisk(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The words may name any namespace."""

    loss: LossKind
    reason: ClusterReason
    name: str
    domains: tuple[str, ...]
    workloads: tuple[OwnerRef, ...]  # Those that serve the DNS or the webhook.
    passing: bool  # It is a webhook that surely comes back.
    accepted: bool
    message: str
    advice: str


class WhyNotDrilled(StrEnum):
    NO_POD = "NoPod"  # It wants replicas, and none has a node.
    NO_ZONE = "NoZone"  # None of its nodes has a zone.


class NotDrilled(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    workload: OwnerRef
    why: WhyNotDrilled
    accepted: str | None


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    """The same cluster gives the same findings, in the same order. Jobs have none."""

    losses: Mapping[LossKind, int]  # How many sets of nodes were lost, of each kind that was asked for.
    at_risk: tuple[AtRisk, ...] = ()
    needs: tuple[NeedsService, ...] = ()
    blocks_drain: tuple[BlocksDrain, ...] = ()
    cluster: tuple[ClusterAtRisk, ...] = ()
    not_drilled: tuple[NotDrilled, ...] = ()
    lacks_room: tuple[LossKind, ...] = ()  # For a workload of several replicas whose risk is not accepted.
    has_autoscaler: bool = False  # One that adds nodes. A provider's own may not show.
    warnings: tuple[str, ...] = ()  # Those of `drill`. They may name any namespace.
