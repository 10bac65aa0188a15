"""Ranks a drill's workloads and losses by risk, so that every report puts the same ones first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple, Self

from podspread.policies import names
from podspread.policies.drills.cluster import ClusterReason
from podspread.policies.drills.report import Affected, Drill, Effect, Failure, Impact
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.stuck import StuckReason
from podspread.policies.workloads.workload import Workload


class Risk(StrEnum):
    """Worst first."""

    ONE_NODE = "Down, with every Ready replica on one node"
    ONE_ZONE = "Down, with every Ready replica in one zone"
    DOWN = "Down, with every Ready replica on the lost nodes"
    NOT_READY = "Down already, with no Ready replica"
    NO_QUORUM = "Without a quorum"
    BELOW_BUDGET = "Below a PodDisruptionBudget"
    STUCK = "Degraded, and not recovering"
    LONE = "Lone replicas, down with their node"
    DEGRADED = "Degraded until rescheduled"


_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


class Case(NamedTuple):
    """One workload in one loss."""

    failure: Failure
    effect: Effect

    def severity(self) -> tuple[int, ...]:
        """Of the losses that take a workload down, the smallest is the likeliest, and so the worst."""
        effect, nodes = self.effect, self.failure.nodes
        if not effect.stops:
            return 3 if effect.impact is Impact.DEGRADED else 2, effect.surviving, -len(effect.stuck), -nodes
        return 0 if effect.is_down else 1, nodes, self.failure.key != names.HOSTNAME

    def risk(self, *, stuck: bool) -> Risk:
        failure, effect = self
        if effect.is_lone:
            return Risk.LONE
        if effect.impact is Impact.DEGRADED:
            return Risk.STUCK if stuck else Risk.DEGRADED
        if not effect.is_down:
            return Risk.NO_QUORUM if effect.stops else Risk.BELOW_BUDGET
        replicas = (pod for each in effect.peers.desired for pod in each.replicas)
        nodes = {each.node for each in replicas if each.ready_since is not None}
        if len(nodes) <= 1:
            return Risk.ONE_NODE if nodes else Risk.NOT_READY
        return Risk.ONE_ZONE if failure.key == names.ZONE and "," not in failure.domain else Risk.DOWN


class Exposure(NamedTuple):
    """One workload in every loss that touches it."""

    workload: Workload
    cases: list[Case]
    worst: Case
    stuck: Case | None  # The worst in which a replica does not come back.
    risk: Risk

    @classmethod
    def of(cls, workload: Workload, cases: list[Case]) -> Self:
        worst = min(cases, key=Case.severity)
        stuck = min((each for each in cases if each.effect.stuck), key=Case.severity, default=None)
        return cls(workload, cases, worst, stuck, worst.risk(stuck=bool(stuck)))

    def urgency(self) -> tuple[bool, int, bool, bool, float, OwnerRef]:
        workload, effect = self.workload, self.worst.effect
        is_sure, share = not effect.contended, effect.surviving / effect.replicas
        return not workload.is_dns, _RANKS[self.risk], not self.stuck, is_sure, share, workload.owner


class Tally(NamedTuple):
    """Numbers of workloads. A lone replica is not counted as `down` too, but may be `stuck`."""

    down: int
    no_quorum: int
    lone: int
    below_budget: int
    degraded: int
    stuck: int

    @classmethod
    def of(cls, effects: list[Effect]) -> Self:
        impacts = Counter(each.impact for each in effects if not each.is_lone)
        lone, stuck = len(effects) - impacts.total(), sum(bool(each.stuck) for each in effects)
        down, no_quorum, below_budget, degraded = (impacts[each] for each in Impact)
        return cls(down, no_quorum, lone, below_budget, degraded, stuck)

    @classmethod
    def at_worst(cls, found: list[Exposure]) -> Self:
        worst = cls.of([each.worst.effect for each in found])
        return worst._replace(stuck=sum(bool(each.stuck) for each in found))

    def severity(self) -> tuple[int, ...]:
        return -self.down, -self.no_quorum, -self.below_budget, -self.stuck, -self.lone, -self.degraded


def exposures(failures: Iterable[Failure]) -> list[Exposure]:
    """Cluster DNS, then the worst."""
    cases = defaultdict(list)
    for failure in failures:
        for effect in failure.effects:
            cases[effect.workload].append(Case(failure, effect))
    return sorted((Exposure.of(*each) for each in cases.items()), key=Exposure.urgency)


def worst_affected(failures: Iterable[Failure]) -> list[tuple[Affected, Failure]]:
    """Each affected workload with the smallest loss that hits it. Declared needs come before guesses."""
    found: dict[Workload, tuple[Affected, Failure]] = {}
    hits = [(each, failure) for failure in failures for each in failure.affected]
    for hit in sorted(hits, key=lambda it: (it[0].urgency(), it[1].nodes)):
        found.setdefault(hit[0].need.workload, hit)
    return list(found.values())


def worst_by_key(drill: Drill) -> dict[str, list[tuple[Failure, Tally]]]:
    """The losses of each topology key, worst first. What the whole cluster loses counts most."""
    grouped = defaultdict(list)
    for failure in drill.failures:
        grouped[failure.key].append((failure, Tally.of(failure.effects)))
    for losses in grouped.values():
        losses.sort(key=lambda it: (_cluster_severity(it[0]), it[1].severity()))
    return grouped


def takes_dns(failure: Failure) -> bool:
    return any(each.reason is ClusterReason.DNS_DOWN for each in failure.cluster)


def _cluster_severity(failure: Failure) -> list[bool]:
    lasting = {each.reason for each in failure.cluster if not each.passing}
    return [reason not in lasting for reason in ClusterReason]


def all_find_room(drill: Drill, found: list[Exposure]) -> bool:
    doubts = (
        StuckReason.NO_ROOM,
        StuckReason.CANNOT_PREDICT,
        StuckReason.WEBHOOK_DOWN,
        StuckReason.CONTROL_PLANE_DOWN,
    )
    reasons = (why.reason for each in found if each.stuck for it in each.cases for why in it.effect.stuck)
    return not (
        any(it.lacking or it.preemption for it in drill.failures) or set(reasons).intersection(doubts)
    )
