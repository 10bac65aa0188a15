"""What each namespace's team is told of the findings, and how loudly.

A message holds nothing that changes while its finding lasts: no node, no amount and no count of replicas.
Nor does it repeat why a replica is stuck in the drill's words, which may name what another namespace runs.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from enum import Enum
from itertools import chain

import msgspec

from podspread.policies import names
from podspread.policies.config.schema import LossKind
from podspread.policies.drains.report import TWO_BUDGETS
from podspread.policies.drills.cluster import ClusterReason
from podspread.policies.findings.values import (
    AtRisk,
    BlocksDrain,
    Findings,
    NeedsService,
    NotDrilled,
    Risk,
    WhyNotDrilled,
)
from podspread.policies.model import OwnerRef
from podspread.policies.reasons import listed
from podspread.policies.simulation.stuck import Stuck, StuckReason


class Level(Enum):
    """A result and its severity, worst first."""

    CLUSTER_STOPS = "fail", "critical"
    STOPS = "fail", "high"
    SUFFERS = "fail", "medium"
    NOTABLE = "warn", "medium"
    MINOR = "warn", "low"
    ACCEPTED = "skip", "info"


class Result(msgspec.Struct, frozen=True, gc=False):
    workload: OwnerRef
    policy: str
    rule: str
    subject: str  # Tells a workload's results apart where policy and rule do not.
    level: Level
    message: str
    accepted: str | None

    @property
    def identity(self) -> Hashable:
        return self.workload, self.policy, self.rule, self.subject


_RANKS = {level: rank for rank, level in enumerate(Level)}
_LOSSES = {LossKind.ZONE: "one zone", LossKind.NODE: "one node", LossKind.SPOT: "the spot nodes"}
_ASK = "ask whoever runs the cluster"
_A_POD, _A_NODE = re.compile(r"\bas pod \S+"), re.compile(r"\bon node \S+")  # In why a pod is never moved.
_WHY_STUCK = {
    StuckReason.NO_ROOM: "The other nodes have no room for it.",
    StuckReason.VOLUME_PINNED: "No other node can use its volume.",
    StuckReason.NO_MATCHING_NODE: "No other node matches what the pod asks for.",
    StuckReason.TOPOLOGY_SPREAD: "Its required spread allows no other node.",
    StuckReason.POD_AFFINITY: "A pod affinity or anti-affinity, its own or another pod's, forbids it.",
    StuckReason.WAITS_FOR_NODE: "It is not replaced while the unreachable Node exists.",
    StuckReason.WAITS_FOR_POD: "It waits for an earlier pod of the StatefulSet.",
    StuckReason.NOT_EVICTED: "Kubernetes does not evict the lost pod.",
    StuckReason.NO_OWNER: "It has no controller to replace it.",
    StuckReason.WEBHOOK_DOWN: "The webhook {webhook} is down too, and fails closed.",
    StuckReason.CONTROL_PLANE_DOWN: "The control plane is down too.",
    StuckReason.CANNOT_PREDICT: "podspread cannot simulate its replacement.",
}
_ADVICE_FOR_A_TEAM = {  # Where the drill's own is for an administrator.
    StuckReason.NO_ROOM: f"Lower its requests if they are too high, or {_ASK} for spare nodes.",
    StuckReason.WAITS_FOR_NODE: f"Run enough replicas to do without it, or {_ASK} to delete lost Nodes.",
    StuckReason.WEBHOOK_DOWN: f"To avoid that, {_ASK} to spread the webhook's pods, or to exempt yours.",
    StuckReason.CONTROL_PLANE_DOWN: f"To avoid that, {_ASK} to spread it.",
    StuckReason.CANNOT_PREDICT: f"For the cause, {_ASK} to run `podspread drill`.",
}
_NOT_ALARMING = {StuckReason.WAITS_FOR_NODE, StuckReason.CANNOT_PREDICT}  # Every StatefulSet has the first.


def results_of(findings: Findings) -> Iterator[Result]:
    drains, passed_over = map(_blocks_drain, findings.blocks_drain), map(_not_drilled, findings.not_drilled)
    return chain(_at_risk(findings), _needs(findings), drains, passed_over)


def by_namespace(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Each list has the worst first."""
    found = defaultdict(list)
    for each in results:
        found[each.workload.namespace].append(each)
    for of_one in found.values():
        of_one.sort(key=lambda it: (_RANKS[it.level], it.workload, it.policy, it.rule, it.subject))
    return dict(found)


def _at_risk(findings: Findings) -> Iterator[Result]:
    """Every loss takes a lone replica, so it is told of only once."""
    serves = {
        (workload, each.loss): "cluster DNS" if each.reason is ClusterReason.DNS_DOWN else "a webhook"
        for each in findings.cluster
        if not each.passing
        for workload in each.workloads
    }
    told = set()
    for each in sorted(findings.at_risk, key=lambda it: list(LossKind).index(it.loss)):
        if each.lone and (each.risk is Risk.BUDGET or (each.workload, each.risk) in told):
            continue
        told.add((each.workload, each.risk))
        level, message = _stuck(each) if each.risk is Risk.STUCK else _at_once(each)
        if each.risk in (Risk.DOWN, Risk.QUORUM) and (served := serves.get((each.workload, each.loss))):
            level, message = Level.CLUSTER_STOPS, f"It serves {served} that the cluster needs. {message}"
        yield _result(each, f"{each.loss}-loss", each.risk.value, "", level, message)


def _at_once(finding: AtRisk) -> tuple[Level, str]:
    lost = _LOSSES[finding.loss]
    if finding.risk is Risk.BUDGET:
        advice = "Spread its pods more evenly, add replicas, or let the budget allow more."
        return (
            Level.SUFFERS,
            f"Losing {lost} can take it below PodDisruptionBudget {finding.budget}. {advice}",
        )
    advice = next((_on_stuck(it) for it, _ in finding.stuck if it.advice == finding.advice), finding.advice)
    advice = _A_NODE.sub("on its node", _A_POD.sub("as a pod", advice))
    if finding.lone:
        return Level.MINOR, f"Losing {lost} can take it down. {advice}"
    if finding.loss is LossKind.ZONE:
        lost = (
            f"{'any one of the zones' if len(finding.domains) > 1 else 'zone'} {listed(finding.domains, 5)}"
        )
    what = "take it down" if finding.risk is Risk.DOWN else f"cost it its quorum: {finding.quorum}"
    return Level.STOPS, f"Losing {lost} can {what}. {advice}"


def _stuck(finding: AtRisk) -> tuple[Level, str]:
    reasons = {each.reason for each, _ in finding.stuck}
    is_minor = finding.lone or finding.contended or reasons <= _NOT_ALARMING
    is_sure = not finding.contended and reasons != {StuckReason.CANNOT_PREDICT}
    what = f"After losing {_LOSSES[finding.loss]}, a replica {'does' if is_sure else 'may'} not come back."
    whys = sorted({_on_stuck(each) for each, _ in finding.stuck})
    return Level.MINOR if is_minor else Level.SUFFERS, " ".join([what, *whys])


def _on_stuck(stuck: Stuck) -> str:
    advice = _ADVICE_FOR_A_TEAM.get(stuck.reason) or stuck.general_advice or stuck.advice
    return f"{_WHY_STUCK[stuck.reason].format(webhook=stuck.webhook)} {advice}"


def _needs(findings: Findings) -> Iterator[Result]:
    """Each need is told of once, as the remedy is the same for every loss."""
    widest: dict[tuple[OwnerRef, str], NeedsService] = {}
    for each in sorted(findings.needs, key=lambda it: list(LossKind).index(it.loss)):
        widest.setdefault((each.workload, each.service), each)
    for each in widest.values():
        message = (
            f"Losing {_LOSSES[each.loss]} can take down the Service {each.service}, which it "
            f"{'needs' if each.declared else 'seems to need'}. Tell that Service's owners, or make it work "
            f"without the Service and say so in {names.NEEDS}."
        )
        level = Level.NOTABLE if each.declared else Level.MINOR
        yield _result(each, f"{each.loss}-loss", "needs", each.service, level, message)


def _blocks_drain(finding: BlocksDrain) -> Result:
    if finding.reason == TWO_BUDGETS:
        rule, why = "two-budgets", "and another one select the same pods, so none can be evicted"
    else:
        rule, why = "budget", "lets none of its pods be evicted"
    message = (
        f"It blocks every drain of its nodes: PodDisruptionBudget {finding.budget} {why}. {finding.advice}"
    )
    return _result(finding, "drain", rule, finding.budget, Level.SUFFERS, message)


def _not_drilled(finding: NotDrilled) -> Result:
    if finding.why is WhyNotDrilled.NO_POD:
        message = "It is down already, as it has no pod on a node, so no loss is drilled. Its Events say why."
        return _result(finding, "drill", "no-pod", "", Level.NOTABLE, message)
    message = (
        f"None of its nodes has a zone, so no zone's loss is drilled. If they have one, {_ASK} for labels."
    )
    return _result(finding, "drill", "no-zone", "", Level.MINOR, message)


def _result(
    finding: AtRisk | NeedsService | BlocksDrain | NotDrilled,
    policy: str,
    rule: str,
    subject: str,
    level: Level,
    text: str,
) -> Result:
    if finding.accepted:
        level, text = Level.ACCEPTED, f"Accepted risk: {finding.accepted.rstrip('.')}. {text}"
    message = sys.intern(text)  # Thousands of workloads get the same words.
    return Result(finding.workload, sys.intern(policy), rule, subject, level, message, finding.accepted)
