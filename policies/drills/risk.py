"""Ranks a drill's workloads and losses by risk, so that every report puts the same ones first."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Self

import msgspec

from podspread.policies import names
from podspread.policies.drills.cluster import ClusterReason
from podspread.policies.drills.report import Affected, Drill, Effect, Failure, Impact
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.stuck import StuckReason
from podspread.policies.workloads.workload import Workload


class LossRisk(StrEnum):
    """Worst first."""

    ONE_NODE = "Down, with every Ready replica on one node"
    ONE_ZONE = "Down, with every Ready replica in one zone"
    ON_SPOT = "Down, with every Ready replica on spot nodes"
    DOWN = "Down, with every Ready replica on the lost nodes"
    NOT_READY = "Down already, with no Ready replica"
    NO_QUORUM = "Without a quorum"
    BELOW_BUDGET = "Below a PodDisruptionBudget"
    STUCK = "Degraded, and not recovering"
    LONE = "Lone replicas, down with their node"
    DEGRADED = "Degraded until rescheduled"


_RANKS = {risk: rank for rank, risk in enumerate(LossRisk)}


class Case(msgspec.Struct, frozen=True, gc=False):
    """One workload in one loss. It takes half a tuple's memory, and there is one for nearly every pod."""

    failure: Failure
    effect: Effect

    def __iter__(self) -> Iterator[Any]:
        return iter((self.failure, self.effect))

    def severity(self) -> tuple[int, ...]:
        """Of the losses that take a workload down, the smallest is the likeliest, and so the worst."""
        effect, nodes = self.effect, self.failure.nodes
        if not effect.stops:
            return 3 if effect.impact is Impact.DEGRADED else 2, effect.surviving, -len(effect.stuck), -nodes
        return 0 if effect.is_down else 1, nodes, self.failure.key != names.HOSTNAME

    def risk(self, *, stuck: bool) -> LossRisk:
        failure, effect = self
        if effect.is_lone:
            return LossRisk.LONE
        if effect.impact is Impact.DEGRADED:
            return LossRisk.STUCK if stuck else LossRisk.DEGRADED
        if not effect.is_down:
            return LossRisk.NO_QUORUM if effect.stops else LossRisk.BELOW_BUDGET
        replicas = (pod for each in effect.peers.workloads for pod in each.replicas)
        nodes = {each.node for each in replicas if each.ready_since is not None}
        if nodes and failure.is_spot:
            return LossRisk.ON_SPOT
        if len(nodes) <= 1:
            return LossRisk.ONE_NODE if nodes else LossRisk.NOT_READY
        return LossRisk.ONE_ZONE if failure.key == names.ZONE and "," not in failure.domain else LossRisk.DOWN


class Exposure(NamedTuple):
    """One workload in every loss that touches it."""

    workload: Workload
    cases: list[Case]
    worst: Case
    stuck: Case | None  # The worst in which a replica does not come back.
    risk: LossRisk

    @classmethod
    def of(cls, workload: Workload, cases: list[Case]) -> Self:
        worst = min(cases, key=Case.severity)
        stuck = min((each for each in cases if each.effect.stuck), key=Case.severity, default=None)
        return cls(workload, cases, worst, stuck, worst.risk(stuck=bool(stuck)))

    def urgency(self) -> tuple[bool, int, bool, bool, float, OwnerRef]:
        workload, effect = self.workload, self.worst.effect
        is_sure, share = not effect.contended, effect.surviving / effect.replicas
        return not workload.is_dns, _RANKS[self.risk], not self.stuck, is_sure, share, workload.owner

    def advice(self) -> list[str]:
        """For each bad impact, that of its widest loss, and that for spot, against which no spread helps.

        What a stuck replica advises is not repeated.
        """
        widest_last = sorted(self.cases, key=lambda it: (it.failure.nodes, it.failure.key != names.HOSTNAME))
        found = {(it.effect.impact, it.failure.is_spot): it.effect.advice for it in widest_last}
        said = {"", *(why.advice for each in self.cases for why in each.effect.stuck)}
        bad = [each for each in Impact if each is not Impact.DEGRADED]
        advice = (found.get((impact, is_spot), "") for is_spot in (False, True) for impact in bad)
        return [each for each in dict.fromkeys(advice) if each not in said]

    def outcomes(self) -> list[list[Case]]:
        """The cases that end alike, worst first. Those that only degrade it for a while are left out."""
        alike = defaultdict(list)
        for case in sorted(self.cases, key=Case.severity):
            alike[case.effect.impact, frozenset(why.reason for why in case.effect.stuck)].append(case)
        return [cases for outcome, cases in alike.items() if outcome != (Impact.DEGRADED, frozenset())]


class Concern(StrEnum):
    """What puts a workload at risk. It may have several."""

    DOWN = "Down"
    NO_QUORUM = "No quorum"
    BELOW_BUDGET = "Below a PDB"
    STUCK = "Stuck"
    LONE = "Lone"
    AFFECTED = "Affected"
    PROBABLY_AFFECTED = "Probably affected"
    PREEMPTED = "May be preempted"


_CONCERNS = {
    Impact.DOWN: Concern.DOWN,
    Impact.NO_QUORUM: Concern.NO_QUORUM,
    Impact.BELOW_BUDGET: Concern.BELOW_BUDGET,
}


class Outlook(NamedTuple):
    """All that some losses may do to a workload, whether or not it has a pod on the lost nodes."""

    exposure: Exposure | None = None
    needs: Sequence[tuple[Affected, Failure]] = ()  # Each Service, with the smallest loss that takes it.
    preempted: Failure | None = None  # The smallest loss in which it may lose a pod to another workload.

    @property
    def accepted(self) -> str | None:
        if self.exposure:
            return self.exposure.worst.effect.accepted
        return self.needs[0][0].accepted if self.needs else None

    def concerns(self) -> list[Concern]:
        """Empty if it is at no risk."""
        found = {Concern.AFFECTED if it.need.declared else Concern.PROBABLY_AFFECTED for it, _ in self.needs}
        if self.exposure and (worst := self.exposure.worst.effect).impact in _CONCERNS:
            found.add(Concern.LONE if worst.is_lone else _CONCERNS[worst.impact])
        if self.exposure and self.exposure.stuck:
            found.add(Concern.STUCK)
        if self.preempted:
            found.add(Concern.PREEMPTED)
        return [each for each in Concern if each in found] if found else []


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


def outlooks(failures: Sequence[Failure]) -> dict[OwnerRef, Outlook]:
    """Of each workload that the losses reach. Those at risk come first, and of those the worst."""
    exposed = {each.workload.owner: each for each in exposures(failures)}
    needs: dict[OwnerRef, dict[str, tuple[Affected, Failure]]] = {}
    preempted: dict[OwnerRef, Failure] = {}
    for failure in sorted(failures, key=lambda each: each.nodes):
        for each in failure.affected:
            needs.setdefault(each.need.workload.owner, {}).setdefault(each.service, (each, failure))
        for victim in failure.preemption.victims if failure.preemption else ():
            preempted.setdefault(victim, failure)
    found = {
        owner: Outlook(exposed.get(owner), list(needs.get(owner, {}).values()), preempted.get(owner))
        for owner in (*exposed, *needs, *preempted)
    }
    return dict(sorted(found.items(), key=lambda it: not it[1].concerns()))


def by_concern(found: Mapping[OwnerRef, Outlook]) -> dict[Concern, list[OwnerRef]]:
    owners: dict[Concern, list[OwnerRef]] = {each: [] for each in Concern}
    for owner, outlook in found.items():
        for concern in outlook.concerns():
            owners[concern].append(owner)
    return owners


def worst_by_key(drill: Drill) -> dict[str, list[tuple[Failure, Tally]]]:
    """The losses of each topology key, worst first. What the whole cluster loses counts most."""
    grouped = defaultdict(list)
    for failure in drill.failures:
        grouped[failure.key].append((failure, Tally.of(failure.effects)))
    for losses in grouped.values():
        losses.sort(key=lambda it: (_cluster_severity(it[0]), it[1].severity()))
    return grouped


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
