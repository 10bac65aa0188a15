"""Chooses which of a drill's findings become series."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from podspread.policies.config.schema import LossKind
from podspread.policies.findings import AtRisk, BlocksDrain, Findings, NotDrilled, Risk
from podspread.policies.model import OwnerRef

MOST_SERIES = 10_000  # Of workload_at_risk, workload_blocks_drain and workload_not_drilled together.

_Finding = AtRisk | BlocksDrain | NotDrilled
_RANKS = {risk: rank for rank, risk in enumerate(Risk)}


class Exported(NamedTuple):
    """By default, that of a leader that has finished no drill."""

    at: float = 0
    losses: Mapping[LossKind, int] = {}
    at_risk: tuple[tuple[OwnerRef, LossKind, Risk], ...] = ()
    blocks_drain: tuple[tuple[OwnerRef, str], ...] = ()  # With the reason.
    not_drilled: tuple[tuple[OwnerRef, str], ...] = ()  # Likewise.
    lone: tuple[OwnerRef, ...] = ()
    accepted: tuple[OwnerRef, ...] = ()
    cluster: tuple[tuple[LossKind, str], ...] = ()
    lacks_room: tuple[LossKind, ...] = ()
    has_autoscaler: bool = False
    omitted: int = 0


def exported(findings: Findings, *, at: float) -> Exported:
    ranked = sorted(_distinct(findings), key=_urgency)
    kept = ranked[:MOST_SERIES]
    at_risk = [each for each in kept if isinstance(each, AtRisk)]
    # No label could mark these, so leaving them out is what keeps them from firing an alert.
    lasting = (each for each in findings.cluster if not (each.passing or each.accepted))
    return Exported(
        at=at,
        losses=findings.losses,
        at_risk=tuple((each.workload, each.loss, each.risk) for each in at_risk),
        blocks_drain=tuple((it.workload, it.reason) for it in kept if isinstance(it, BlocksDrain)),
        not_drilled=tuple((it.workload, it.why.value) for it in kept if isinstance(it, NotDrilled)),
        lone=tuple(dict.fromkeys(each.workload for each in at_risk if each.lone)),
        accepted=tuple(dict.fromkeys(each.workload for each in kept if each.accepted)),
        cluster=tuple(dict.fromkeys((each.loss, each.reason.value) for each in lasting)),
        lacks_room=findings.lacks_room,
        has_autoscaler=findings.has_autoscaler,
        omitted=len(ranked) - len(kept),
    )


def _distinct(findings: Findings) -> Iterator[_Finding]:
    yield from findings.at_risk
    yield from findings.not_drilled
    yield from {(each.workload, each.reason): each for each in findings.blocks_drain}.values()


def _urgency(finding: _Finding) -> tuple[bool, int, OwnerRef]:
    """What fires an alert comes first. No count plays a part, so the choice does not flap as pods move."""
    if isinstance(finding, NotDrilled):
        return True, len(_RANKS), finding.workload
    if isinstance(finding, BlocksDrain):
        return bool(finding.accepted), _RANKS[Risk.QUORUM], finding.workload
    is_quiet = bool(finding.accepted) or finding.lone
    rank = len(_RANKS) if finding.risk is Risk.BUDGET else _RANKS[finding.risk]
    return is_quiet, rank, finding.workload
