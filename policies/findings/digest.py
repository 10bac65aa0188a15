"""Folds a drill's failures into findings, one failure at a time, so that none has to be kept."""

from collections.abc import Hashable, Iterator
from itertools import chain
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from podspread.policies.config.schema import LossKind
from podspread.policies.drills.cluster import ClusterFinding
from podspread.policies.drills.report import Affected, Effect, Failure, Impact
from podspread.policies.findings.values import AtRisk, ClusterAtRisk, NeedsService, Risk
from podspread.policies.simulation.stuck import StuckReason

_MOST_PEERS = 10
_Finding = TypeVar("_Finding", AtRisk, NeedsService, ClusterAtRisk)


class _Entry(msgspec.Struct, Generic[_Finding], gc=False):
    severity: tuple[int, ...]
    worst: _Finding
    domains: list[str]

    def with_every_domain(self) -> _Finding:
        return replace(self.worst, domains=tuple(dict.fromkeys((*self.worst.domains, *self.domains))))


class _Worst(Generic[_Finding]):
    """For each key, the finding of the worst loss, and the domains of all."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[_Finding]] = {}
        self._severities: dict[tuple[int, ...], tuple[int, ...]] = {}  # Shared, to save memory.

    def add(self, key: Hashable, finding: _Finding, severity: tuple[int, ...] = ()) -> None:
        severity = self._severities.setdefault(severity, severity)
        entry = self._entries.setdefault(key, _Entry(severity, finding, []))
        entry.domains += finding.domains
        if severity < entry.severity:
            entry.severity, entry.worst = severity, finding

    def __iter__(self) -> Iterator[_Finding]:
        return map(_Entry.with_every_domain, self._entries.values())


class Digest:
    def __init__(self) -> None:
        self._at_risk = {(loss, risk): _Worst[AtRisk]() for loss in LossKind for risk in Risk}
        self._needs = _Worst[NeedsService]()
        self._cluster = _Worst[ClusterAtRisk]()
        self.lacks_room: set[LossKind] = set()
        self.warnings: list[str] = []

    def add(self, loss: LossKind, failure: Failure) -> None:
        self.warnings += failure.warnings
        domains = (failure.domain,)
        for effect in failure.effects:
            for risk in _risks(effect):
                severity = (-len(effect.stuck),) if risk is Risk.STUCK else effect.severity()
                at_risk = _at_risk(effect, risk, loss, domains)
                self._at_risk[loss, risk].add(at_risk.workload, at_risk, (*severity, effect.contended))
                if _lacks_room(at_risk):
                    self.lacks_room.add(loss)
        for affected in failure.affected:
            if not affected.need.workload.is_job:
                needs = _needs(affected, loss, failure.domain)
                self._needs.add((needs.workload, loss, needs.service), needs)
        for each in failure.cluster:
            key = loss, each.reason, each.name, each.passing, each.accepted
            self._cluster.add(key, _cluster_at_risk(each, loss, failure.domain))

    def at_risk(self) -> tuple[AtRisk, ...]:
        found = chain.from_iterable(self._at_risk.values())
        return tuple(sorted(found, key=lambda it: (it.workload, it.loss, it.risk)))

    def needs(self) -> tuple[NeedsService, ...]:
        return tuple(sorted(self._needs, key=lambda it: (it.workload, it.loss, it.service)))

    def cluster(self) -> tuple[ClusterAtRisk, ...]:
        return tuple(sorted(self._cluster, key=lambda it: (it.reason, it.name, it.loss, it.passing)))


def _risks(effect: Effect) -> Iterator[Risk]:
    if effect.workload.is_job:
        return
    if effect.stops:
        yield Risk.DOWN if effect.impact is Impact.DOWN else Risk.QUORUM
    if effect.budget:
        yield Risk.BUDGET
    if effect.stuck:
        yield Risk.STUCK


def _lacks_room(finding: AtRisk) -> bool:
    is_excused = finding.lone or finding.accepted
    return not is_excused and any(each.reason is StuckReason.NO_ROOM for each, _ in finding.stuck)


def _at_risk(effect: Effect, risk: Risk, loss: LossKind, domains: tuple[str, ...]) -> AtRisk:
    others = (each.owner for each in effect.peers.workloads if each is not effect.workload)
    stuck = effect.stuck_counts()
    return AtRisk(
        workload=effect.workload.owner,
        loss=loss,
        risk=risk,
        domains=domains,
        replicas=effect.replicas,
        surviving=effect.surviving,
        recovered=effect.recovered,
        together=tuple(sorted(others)[:_MOST_PEERS]),
        quorum=effect.peers.quorum,
        budget=effect.budget,
        stuck=stuck,
        contended=effect.contended,
        lone=effect.peers.replicas <= 1,
        accepted=effect.accepted,
        advice=stuck[0][0].advice if risk is Risk.STUCK else effect.advice,
    )


def _needs(affected: Affected, loss: LossKind, domain: str) -> NeedsService:
    return NeedsService(
        workload=affected.need.workload.owner,
        loss=loss,
        domains=(domain,),
        service=affected.service,
        declared=affected.need.declared,
        accepted=affected.accepted,
    )


def _cluster_at_risk(finding: ClusterFinding, loss: LossKind, domain: str) -> ClusterAtRisk:
    return ClusterAtRisk(
        loss=loss,
        reason=finding.reason,
        name=finding.name,
        domains=(domain,),
        workloads=tuple(sorted(each.owner for each in finding.workloads)),
        passing=finding.passing,
        accepted=finding.accepted,
        message=finding.message,
        advice=finding.advice,
    )
