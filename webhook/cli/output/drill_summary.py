"""What a drill's table and page both say: the verdict, the counts, and each workload's worst loss."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import groupby
from typing import NamedTuple, Self

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.report import Failure, Impact, Outcome
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.stuck import StuckReason
from podspread.policies.workloads.workload import Workload
from podspread.webhook.cli.output.terminal import counted, key_noun, some

IMPACTS = {Impact.DOWN: "Down", Impact.BELOW_BUDGET: "Below PDB", Impact.DEGRADED: "Degraded"}

_MOST_NAMED = 3
_SHORT_NAME = range(6, 19)


class Risk(Enum):
    """The headings that workloads are listed under, worst first, and their colours."""

    ONE_NODE = "Down, with every Ready replica on one node", "red"
    ONE_ZONE = "Down, with every Ready replica in one zone", "red"
    DOWN = "Down, with every Ready replica on the lost nodes", "red"
    NOT_READY = "Down already, with no Ready replica", "red"
    BELOW_BUDGET = "Below a PodDisruptionBudget", "yellow"
    STUCK = "Degraded, and not recovering", "yellow"
    LONE = "Lone replicas, down with their node", "yellow"
    DEGRADED = "Degraded until rescheduled", "green"


_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


class Case(NamedTuple):
    """One workload in one loss."""

    failure: Failure
    outcome: Outcome

    def severity(self) -> tuple[int, ...]:
        """Of the losses that take a workload down, the smallest is the likeliest, and so the worst."""
        outcome, nodes = self.outcome, self.failure.nodes
        if outcome.surviving:
            return 1 if outcome.budget else 2, outcome.surviving, -len(outcome.stuck), -nodes
        return 0, nodes, self.failure.key != names.HOSTNAME

    def risk(self, *, stuck: bool) -> Risk:
        failure, outcome = self
        if outcome.replicas == 1:
            return Risk.LONE
        if outcome.surviving:
            return Risk.BELOW_BUDGET if outcome.budget else Risk.STUCK if stuck else Risk.DEGRADED
        nodes = {each.pod.node for each in outcome.workload.replicas if each.pod.ready_since is not None}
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
        stuck = min((each for each in cases if each.outcome.stuck), key=Case.severity, default=None)
        return cls(workload, cases, worst, stuck, worst.risk(stuck=bool(stuck)))

    @property
    def heading(self) -> tuple[str, str]:
        """Its title and colour."""
        title, colour = self.risk.value
        return f"Cluster DNS: {title[0].lower()}{title[1:]}" if self.workload.is_dns else title, colour

    def urgency(self) -> tuple[bool, int, bool, bool, float, OwnerRef]:
        workload, outcome = self.workload, self.worst.outcome
        is_sure, share = not outcome.contended, outcome.surviving / outcome.replicas
        return not workload.is_dns, _RANKS[self.risk], not self.stuck, is_sure, share, workload.owner


class Tally(NamedTuple):
    """Numbers of workloads. A lone replica is not counted as `down` too, but may be `stuck`."""

    down: int
    lone: int
    below_budget: int
    degraded: int
    stuck: int

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> Self:
        impacts = Counter(each.impact for each in outcomes if each.replicas > 1)
        lone, stuck = len(outcomes) - impacts.total(), sum(bool(each.stuck) for each in outcomes)
        return cls(impacts[Impact.DOWN], lone, impacts[Impact.BELOW_BUDGET], impacts[Impact.DEGRADED], stuck)

    @classmethod
    def at_worst(cls, found: list[Exposure]) -> Self:
        worst = cls.of([each.worst.outcome for each in found])
        return worst._replace(stuck=sum(bool(each.stuck) for each in found))

    def severity(self) -> tuple[int, ...]:
        return -self.down, -self.below_budget, -self.stuck, -self.lone, -self.degraded


def exposures(failures: Iterable[Failure]) -> list[Exposure]:
    """Cluster DNS, then the worst."""
    cases = defaultdict(list)
    for failure in failures:
        for outcome in failure.outcomes:
            cases[outcome.workload].append(Case(failure, outcome))
    return sorted((Exposure.of(*each) for each in cases.items()), key=Exposure.urgency)


def by_heading(found: list[Exposure]) -> list[tuple[tuple[str, str], list[Exposure]]]:
    return [(heading, list(group)) for heading, group in groupby(found, key=lambda each: each.heading)]


def worst_by_key(drill: Drill) -> dict[str, list[tuple[Failure, Tally]]]:
    """The losses of each topology key, worst first. One that takes cluster DNS down is the worst."""
    grouped = defaultdict(list)
    for failure in drill.failures:
        grouped[failure.key].append((failure, Tally.of(failure.outcomes)))
    for losses in grouped.values():
        losses.sort(key=lambda it: (not takes_dns(it[0]), it[1].severity()))
    return grouped


def takes_dns(failure: Failure) -> bool:
    return any(each.workload.is_dns and not each.surviving for each in failure.outcomes)


def dns_verdict(found: list[Exposure]) -> str | None:
    """What takes cluster DNS down, if anything."""
    for each in found:
        if each.workload.is_dns and not each.worst.outcome.surviving:
            lost = f"Losing {loss_name(each.worst.failure)} takes cluster DNS down."
            return lost if each.workload.ready else "Cluster DNS has no Ready replica."
    return None


def verdict(found: list[Exposure], workloads: int) -> str:
    if not found:
        return "No workload has a pod on the lost nodes."
    tally = Tally.at_worst(found)
    counts = {
        "down": tally.down,
        "below a PDB": tally.below_budget,
        "with a lone replica": tally.lone,
        "stuck": tally.stuck,
    }
    risks = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    return f"{counted(workloads, 'workload')}, at worst: {risks or 'degraded until rescheduled'}."


def side_effects(failure: Failure) -> Iterator[tuple[str, str]]:
    """What a loss means beyond the workloads that it touches: a title, and the facts."""
    if failure.lacking:
        amounts = [f"{amount} {name}" for name, amount in failure.lacking_quantities().items()]
        whose, total = some(_without_room(failure), most=1), some(amounts, most=len(amounts))
        yield "Lacking room", f"the pods of {whose} that fit nowhere request {total}"
    if failure.preemption:
        by, victims = (some(list(map(name_of, it)), most=_MOST_NAMED) for it in failure.preemption)
        yield "Preemption", f"{by} may preempt pods of {victims}"
    for warning in failure.warnings:
        yield "Warning", warning


def _without_room(failure: Failure) -> list[str]:
    stuck = (it for it in failure.outcomes if any(why.reason is StuckReason.NO_ROOM for why in it.stuck))
    return [name_of(each.workload.owner) for each in stuck]


def all_find_room(drill: Drill, found: list[Exposure]) -> bool:
    doubts = (StuckReason.NO_ROOM, StuckReason.CANNOT_PREDICT)
    reasons = (why.reason for each in found if each.stuck for it in each.cases for why in it.outcome.stuck)
    return not (
        any(it.lacking or it.preemption for it in drill.failures) or set(reasons).intersection(doubts)
    )


def pods(outcome: Outcome) -> tuple[str, ...]:
    """Now, surviving, and once rescheduled."""
    return f"{outcome.replicas}", f"{outcome.surviving}", f"{'~' * outcome.contended}{outcome.recovered}"


def node_model(drill: Drill) -> str:
    return "Lost nodes are deleted." if drill.nodes_removed else "Lost nodes stay, unreachable."


def loss_name(failure: Failure) -> str:
    keys, values = failure.key.split(","), failure.domain.split(",")
    keys *= len(values) if len(keys) == 1 else 1
    return some([f"{key_noun(key)} {it}" for key, it in zip(keys, values, strict=False)], most=_MOST_NAMED)


def short_name(failure: Failure) -> str:
    """For a narrow column. A host loses its DNS domain, and a name that is still long is left out."""
    if "," in failure.domain:
        return "those nodes"
    host, noun = failure.domain.partition(".")[0], key_noun(failure.key)
    name = host if failure.key == names.HOSTNAME and not host.isdecimal() else failure.domain
    if len(name) in _SHORT_NAME:
        return name
    return f"{noun} {name}" if len(name) < _SHORT_NAME.start else f"one {noun}"


def name_of(owner: OwnerRef) -> str:
    return f"{owner.namespace}/{owner.name}"
